package protobuf

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

const maxSchemaBytes = 16 << 20

// source returns the contents of an imported file, or an error that is
// fs.ErrNotExist.
type source func(name string) ([]byte, error)

func noSource(string) ([]byte, error) { return nil, fs.ErrNotExist }

// load returns the files of a descriptor that no other of them imports.
func load(path string, read source) ([]protoreflect.FileDescriptor, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(filepath.Ext(path), ".proto") {
		return loadSet(data)
	}
	folder, root := filepath.Split(path)
	file, err := compile(root, func(name string) ([]byte, error) {
		if name == root {
			return data, nil
		}
		return readImport(filepath.ToSlash(folder), name, read)
	})
	return []protoreflect.FileDescriptor{file}, err
}

// readImport seeks a file in a folder and those above it, since imports are
// relative to the root of a tree of sources. The folder may be a URL.
func readImport(folder, name string, read source) ([]byte, error) {
	if !fs.ValidPath(name) {
		return nil, errors.New("an import must be a relative path with no . or .. in it")
	}
	data, nearest := read(folder + name)
	for err := nearest; err != nil; data, err = read(folder + name) {
		if folder == "" || folder == "/" {
			return nil, nearest
		}
		folder = folder[:strings.LastIndexByte(folder[:len(folder)-1], '/')+1]
		if strings.HasSuffix(folder, "://") {
			return nil, nearest
		}
	}
	return data, nil
}

func loadSet(data []byte) (roots []protoreflect.FileDescriptor, _ error) {
	var set descriptorpb.FileDescriptorSet
	if proto.Unmarshal(data, &set) != nil || len(set.File) == 0 {
		return nil, errors.New("it is not a descriptor set, such as protoc --include_imports -o FILE writes, and its name does not end in .proto")
	}
	// Sets may be concatenated, and so hold a file twice.
	present, imported := map[string]bool{}, map[string]bool{}
	set.File = slices.DeleteFunc(set.File, func(file *descriptorpb.FileDescriptorProto) bool {
		again := present[file.GetName()]
		present[file.GetName()] = true
		return again
	})
	for i := 0; i < len(set.File); i++ {
		for _, name := range set.File[i].Dependency {
			imported[name] = true
			if present[name] {
				continue
			}
			builtin, err := compile(name, noSource)
			if err != nil {
				return nil, fmt.Errorf("it lacks the import %q; write it with protoc --include_imports", name)
			}
			present[name], set.File = true, append(set.File, protodesc.ToFileDescriptorProto(builtin))
		}
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, err
	}
	for _, file := range set.File {
		if root, err := files.FindFileByPath(file.GetName()); err == nil && !imported[file.GetName()] {
			roots = append(roots, root)
		}
	}
	return roots, nil
}

// compile links a file with its imports.
func compile(root string, find source) (protoreflect.FileDescriptor, error) {
	return compileWithNotes(root, newNotes(), find)
}

// compileWithNotes takes its notes on one goroutine at a time, since the compiler
// is allowed no more.
func compileWithNotes(root string, notes *notes, find source) (protoreflect.FileDescriptor, error) {
	standard := protocompile.WithStandardImports(protocompile.CompositeResolver{})
	resolve := func(name string) (protocompile.SearchResult, error) {
		if result, err := standard.FindFileByPath(name); err == nil {
			return result, nil
		}
		text, err := find(name)
		if builtin, ok := builtins[name]; err != nil && ok {
			text, err = []byte(builtin), nil
		}
		if err != nil {
			return protocompile.SearchResult{}, fmt.Errorf("cannot import %q: %w", name, err)
		}
		return parseSource(name, text, notes)
	}
	compiler := protocompile.Compiler{Resolver: protocompile.ResolverFunc(resolve), MaxParallelism: 1}
	files, err := compiler.Compile(context.Background(), root)
	if err != nil {
		return nil, err
	}
	// The compiler trusts a serialized file, and the decoder trusts what protodesc passes.
	return validated(files[0], new(protoregistry.Files))
}

func validated(file protoreflect.FileDescriptor, done *protoregistry.Files) (protoreflect.FileDescriptor, error) {
	if known, err := done.FindFileByPath(file.Path()); err == nil {
		return known, nil
	}
	for i := range file.Imports().Len() {
		if _, err := validated(file.Imports().Get(i).FileDescriptor, done); err != nil {
			return nil, err
		}
	}
	checked, err := protodesc.NewFile(protodesc.ToFileDescriptorProto(file), done)
	if err != nil {
		return nil, err
	}
	return checked, done.RegisterFile(checked)
}

// parseSource reads a .proto file in the forms that registries hold.
func parseSource(name string, text []byte, notes *notes) (result protocompile.SearchResult, _ error) {
	if len(text) > maxSchemaBytes {
		return result, fmt.Errorf("%q is larger than the limit of %d MiB", name, maxSchemaBytes>>20)
	}
	// Some serializers register a FileDescriptorProto in base64, which no source is.
	if data, err := base64.StdEncoding.AppendDecode(nil, text); err == nil && len(data) > 0 {
		if file := new(descriptorpb.FileDescriptorProto); proto.Unmarshal(data, file) == nil {
			file.Name, result.Proto = &name, file
			notes.take(protoreflect.FullName(file.GetPackage()), file.MessageType, false)
			return result, nil
		}
	}
	tree, err := parser.Parse(name, bytes.NewReader(text), reporter.NewHandler(nil))
	if err != nil {
		return result, err
	}
	// Confluent prints a map as its entry type, with an option that protoc refuses.
	tolerant := reporter.NewReporter(func(err reporter.ErrorWithPos) error {
		if strings.Contains(err.Error(), "map_entry option should not be set explicitly") {
			return nil
		}
		return err
	}, nil)
	parsed, err := parser.ResultFromAST(tree, true, reporter.NewHandler(tolerant))
	if err != nil && !errors.Is(err, reporter.ErrInvalidSource) {
		return result, err
	}
	file := parsed.FileDescriptorProto()
	notes.take(protoreflect.FullName(file.GetPackage()), file.MessageType, true)
	dropCustomOptions(file.ProtoReflect())
	result.ParseResult = parsed
	return result, nil
}

// dropCustomOptions removes the options that extensions define. None changes the
// wire format, and registered schemas use some without importing them.
func dropCustomOptions(m protoreflect.Message) {
	m.Range(func(fd protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case fd.Message() == nil:
		case !fd.IsList():
			dropCustomOptions(v.Message())
		default:
			list, kept := v.List(), 0
			for i := range list.Len() {
				item := list.Get(i)
				option, ok := item.Message().Interface().(*descriptorpb.UninterpretedOption)
				if !ok {
					dropCustomOptions(item.Message())
				} else if option.Name[0].GetIsExtension() {
					continue
				}
				list.Set(kept, item)
				kept++
			}
			list.Truncate(kept)
		}
		return true
	})
}
