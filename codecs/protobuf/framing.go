package protobuf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/internal/cache"
)

// maxFiles is the number of registered schemas at which a cache starts over.
const maxFiles = 1024

// file is a schema whose messages a record picks by index.
type file struct {
	messages []*message
	// notes is nil for a local descriptor, which may differ in form from the
	// schema that the writer registered.
	notes *notes
	// unusable says why no record can be read with this schema.
	unusable error
}

func compileFile(desc protoreflect.FileDescriptor, notes *notes) *file {
	return &file{messages: types{}.messages(exported(desc).Messages()), notes: notes}
}

// exported returns the file that a file stands for: itself or, if it declares no
// type, the one that it imports publicly.
func exported(desc protoreflect.FileDescriptor) protoreflect.FileDescriptor {
	var public []protoreflect.FileDescriptor
	for i := range desc.Imports().Len() {
		if imported := desc.Imports().Get(i); imported.IsPublic {
			public = append(public, imported.FileDescriptor)
		}
	}
	if len(public) != 1 || desc.Messages().Len()+desc.Enums().Len() > 0 {
		return desc
	}
	return exported(public[0])
}

// registryFiles compiles the schemas of a registry for all decoders.
type registryFiles struct {
	registry confluent.Registry
	mu       sync.Mutex
	files    map[*confluent.Schema]*file
}

// prepare is [confluent.Cache.Prepare].
func (r *registryFiles) prepare(schema *confluent.Schema) (_ *registeredFile, fault, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := cache.Get(&r.files, maxFiles, schema, func() *file { return compileRegistered(schema) })
	return &registeredFile{file: f, encryption: &schema.Encryption}, f.unusable, nil
}

func compileRegistered(schema *confluent.Schema) *file {
	if schema.Type != "PROTOBUF" {
		return &file{unusable: fmt.Errorf("its type is %q, not PROTOBUF", schema.Type)}
	}
	const root = "the schema"
	texts := map[string]string{}
	// Breadth first, so that the nearest reference to a name picks its version.
	for queue := []confluent.Reference{{Name: root, Schema: schema}}; len(queue) > 0; queue = queue[1:] {
		if _, seen := texts[queue[0].Name]; !seen {
			texts[queue[0].Name] = queue[0].Schema.Text
			queue = append(queue, queue[0].Schema.References...)
		}
	}
	notes := newNotes()
	desc, err := compileWithNotes(root, notes, func(name string) ([]byte, error) {
		if text, ok := texts[name]; ok {
			return []byte(text), nil
		}
		return nil, fs.ErrNotExist
	})
	if err != nil {
		return &file{unusable: fmt.Errorf("it does not compile: %w", err)}
	}
	return compileFile(desc, notes)
}

// registeredFile is a registered schema as one decoder uses it.
type registeredFile struct {
	*file
	encryption *confluent.Encryption
	// checked holds the types of which the decoder's views read nothing encrypted.
	checked []*message
}

// checkViews is [confluent.CheckViews] for records of one type.
func (f *registeredFile) checkViews(m *message, views *arrow.Schema) error {
	if slices.Contains(f.checked, m) {
		return nil
	}
	if err := confluent.CheckViews(f.encryption, views, &field{message: m}, f.members); err != nil {
		return err
	}
	f.checked = append(f.checked, m)
	return nil
}

func (f *registeredFile) members(parent *field, name string) []confluent.Field[*field] {
	if parent.isMap {
		// A key may hold dots, and so go on in the next name.
		return []confluent.Field[*field]{{Type: parent.element.message.fields[1]}, {Type: parent}}
	}
	if m := cmp.Or(parent.element, parent).message; m != nil {
		if desc := m.desc.Fields().ByName(protoreflect.Name(name)); desc != nil {
			member := m.fields[desc.Index()]
			return []confluent.Field[*field]{{FullName: string(desc.FullName()), Tags: f.notes.tags[desc.FullName()], Text: member.holdsText(), Type: member}}
		}
	}
	return nil
}

func (f *field) holdsText() bool {
	switch {
	case f.isMap:
		return f.element.message.fields[1].holdsText()
	case f.element != nil:
		return f.element.holdsText()
	case f.message != nil && f.message.meaning == wrapper:
		return f.message.fields[0].holdsText()
	}
	return f.kind == protoreflect.StringKind || f.kind == protoreflect.BytesKind
}

var errIndexes = errors.New("expected Confluent's message indexes after the schema id: a count and that many indexes, as zigzag varints")

const twoCounts = "the message indexes name one type if the entries of maps are counted and another if not, and serializers differ; give {message} or {schema_registry}"

// splitIndexes returns the message indexes at the start of data, without their
// count, and the rest.
func splitIndexes(data []byte) (indexes, rest []byte, _ error) {
	count, rest := nextIndex(data)
	indexes = rest
	for ; count > 0; count-- {
		var index int64
		index, rest = nextIndex(rest)
		if index < 0 {
			return nil, nil, errIndexes
		}
	}
	if count < 0 {
		return nil, nil, errIndexes
	}
	return indexes[:len(indexes)-len(rest)], rest, nil
}

// nextIndex returns a negative number if data starts with no index.
func nextIndex(data []byte) (int64, []byte) {
	v, n := protowire.ConsumeVarint(data)
	if n < 0 {
		return -1, nil
	}
	return protowire.DecodeZigZag(v), data[n:]
}

// pick returns the type that message indexes lead to.
//
// Confluent's Java serializer counts the types that the registered text declares,
// and so leaves out the entry type of a map<K, V>. The others count by the
// descriptor, which has it. The first count settles it, unless it finds no type.
func (f *file) pick(indexes []byte, spelling *codecs.Spelling) (*message, error) {
	// No indexes are short for the first message, and the top of a file has no entries.
	first, rest := nextIndex(indexes)
	first = max(first, 0)
	if len(rest) == 0 && first < int64(len(f.messages)) {
		return f.messages[first], nil
	}
	byDescriptor := f.follow(indexes, func(*message) bool { return true })
	byText := f.follow(indexes, func(m *message) bool {
		return !m.desc.IsMapEntry() || f.notes != nil && !f.notes.implied[m.desc.FullName()]
	})
	switch {
	case byText == nil && byDescriptor == nil:
		return nil, errors.New("the message indexes name no message of the schema")
	case f.notes == nil && byText != nil && byDescriptor != nil && byText != byDescriptor:
		return nil, errors.New(spelling.Text(twoCounts))
	}
	return cmp.Or(byText, byDescriptor), nil
}

// follow returns the type at the indexes among those that count, or nil.
func (f *file) follow(indexes []byte, counts func(*message) bool) (m *message) {
	for choices := f.messages; len(indexes) > 0; choices = m.nested {
		var index int64
		index, indexes = nextIndex(indexes)
		m = nil
		for _, choice := range choices {
			if !counts(choice) {
				continue
			}
			if index == 0 {
				m = choice
				break
			}
			index--
		}
		if m == nil || m.desc.IsMapEntry() {
			return nil
		}
	}
	return m
}
