// Package protobuf reads Protocol Buffers messages into columns.
//
// A file or a broker's message is one record, or with [Options.Delimited] any
// number, each after its length as a varint. Types come from a descriptor set,
// from .proto sources or from a schema registry; no generated code is needed.
package protobuf

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
)

// Options configures a [Format].
type Options struct {
	// Descriptor is the path of a .proto file, or else of a FileDescriptorSet.
	// With a registry, it and Message are not used.
	Descriptor string
	// ReadFile reads the descriptor and its imports, which are sought in its
	// folder and then in each one above that its path names. Nil means os.ReadFile.
	ReadFile func(path string) ([]byte, error)
	// Message names the records' type, in full or by its last parts. It may be
	// empty if the descriptor has one message, or if framing says which it is.
	Message string
	// Delimited says that each record follows its length as a varint.
	Delimited bool
	// Framing says whether each record starts with Confluent's header.
	Framing confluent.Framing
	// Spelling, if set, writes the settings that errors and reasons name.
	Spelling *codecs.Spelling
}

// Format is the Protobuf format.
type Format struct {
	delimited, framed bool
	spelling          *codecs.Spelling
	// Exactly one of these three gives a record's type.
	message  *message
	file     *file
	registry *registryFiles
}

var _ codecs.Format = (*Format)(nil)

// NewFormat loads the descriptor, if one is needed, and returns the format.
func NewFormat(opts Options) (*Format, error) {
	f := &Format{delimited: opts.Delimited, framed: opts.Framing.Enabled(), spelling: opts.Spelling}
	if opts.Framing.Registry != nil {
		f.registry = &registryFiles{registry: opts.Framing.Registry}
		return f, nil
	}
	if opts.Descriptor == "" {
		return nil, errors.New(f.spelling.Text("to read Protobuf, give {descriptor} (a descriptor set or a .proto file) or {schema_registry}"))
	}
	if opts.ReadFile == nil {
		opts.ReadFile = os.ReadFile
	}
	roots, err := load(opts.Descriptor, opts.ReadFile)
	if err != nil {
		return nil, fmt.Errorf("descriptor %s: %w", opts.Descriptor, err)
	}
	if f.framed && opts.Message == "" && len(roots) == 1 {
		f.file = compileFile(roots[0], nil)
		return f, nil
	}
	chosen, err := choose(roots, strings.TrimPrefix(opts.Message, "."), f.spelling)
	if err != nil {
		return nil, fmt.Errorf("descriptor %s: %w", opts.Descriptor, err)
	}
	f.message = types{}.message(chosen)
	return f, nil
}

// Open starts to read file.Stream.
func (f *Format) Open(_ context.Context, file codecs.File, opts codecs.ReadOptions) (codecs.Reader, error) {
	if !f.delimited {
		return whole.NewReader(file.Stream), nil
	}
	return &reader{format: f, stream: file.Stream, opts: opts, pending: buffers.Get().(*part)}, nil
}

// NewDecoder returns a decoder for the chunks of a file and for messages.
func (f *Format) NewDecoder(req codecs.Request) (codecs.Decoder, error) {
	d := &decoder{format: f, builder: column.NewBuilder(req.Views, req.Keep)}
	if f.registry != nil {
		d.files = confluent.Cache[*registeredFile]{Registry: f.registry.registry, Prepare: f.registry.prepare}
	}
	d.spelling = f.spelling
	d.builder.Batch.Rows, d.rows.keep = &d.rows, req.Keep
	return d, nil
}

// choose finds the message of a name, or with no name the only one.
func choose(roots []protoreflect.FileDescriptor, name string, spelling *codecs.Spelling) (protoreflect.MessageDescriptor, error) {
	var own []protoreflect.MessageDescriptor
	for _, root := range roots {
		messages := exported(root).Messages()
		for i := range messages.Len() {
			own = append(own, messages.Get(i))
		}
	}
	all := allMessages(roots)
	switch {
	case name == "" && len(own) == 1:
		return own[0], nil
	case len(all) == 0 || (name == "" && len(own) == 0):
		return nil, errors.New("it defines no message")
	case name == "":
		return nil, fmt.Errorf(spelling.Text("it has several messages; name one with {message}: %s"), listNames(own))
	}
	var matches []protoreflect.MessageDescriptor
	for _, m := range all {
		if full := string(m.FullName()); full == name {
			return m, nil
		} else if strings.HasSuffix(full, "."+name) {
			matches = append(matches, m)
		}
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	if len(matches) > 1 {
		return nil, fmt.Errorf(spelling.Text("{message} %q is ambiguous; give the full name: %s"), name, listNames(matches))
	}
	var short []string
	for _, m := range all {
		short = append(short, string(m.Name()))
	}
	if near := human.Nearest(name[strings.LastIndexByte(name, '.')+1:], short); near != "" {
		return nil, fmt.Errorf("unknown message %q; did you mean %q?", name, all[slices.Index(short, near)].FullName())
	}
	return nil, fmt.Errorf("unknown message %q; it has %s", name, listNames(all))
}

// allMessages lists the messages of the files and of all that they import.
func allMessages(files []protoreflect.FileDescriptor) (all []protoreflect.MessageDescriptor) {
	var add func(protoreflect.MessageDescriptors)
	add = func(messages protoreflect.MessageDescriptors) {
		for i := range messages.Len() {
			if m := messages.Get(i); !m.IsMapEntry() {
				all = append(all, m)
				add(m.Messages())
			}
		}
	}
	seen := map[string]bool{}
	for queue := slices.Clone(files); len(queue) > 0; queue = queue[1:] {
		if file := queue[0]; !seen[file.Path()] {
			seen[file.Path()] = true
			add(file.Messages())
			for i := range file.Imports().Len() {
				queue = append(queue, file.Imports().Get(i).FileDescriptor)
			}
		}
	}
	return all
}

func listNames(messages []protoreflect.MessageDescriptor) string {
	const most = 16
	var names []string
	for _, m := range messages[:min(len(messages), most)] {
		names = append(names, string(m.FullName()))
	}
	if len(messages) > most {
		names = append(names, fmt.Sprintf("and %d more", len(messages)-most))
	}
	return strings.Join(names, ", ")
}
