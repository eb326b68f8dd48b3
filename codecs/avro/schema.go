package avro

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/internal/connect"
)

const (
	maxSchemaBytes = 16 << 20
	maxSchemaTypes = 100_000
	maxSchemaDepth = 256
)

type kind uint8

const (
	kindNull kind = iota
	kindBoolean
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindBytes
	kindString
	kindRecord
	kindEnum
	kindFixed
	kindArray
	kindMap
	kindUnion
)

var kindNames = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "fixed", "array", "map"}

// A shape is an Avro type. All uses of a name share one, and none changes once
// its schema is parsed.
type shape struct {
	kind kind
	meaning
	name     string
	fields   []field
	symbols  [][]byte
	size     int
	item     *shape
	branches []*shape

	// depth is the nesting of a value that does not recur.
	depth int
	// empty says that a value takes no bytes.
	empty bool
	// recursive marks a record that its own definition names. Every cycle has one.
	recursive bool

	describe  sync.Once
	described *arrow.Schema
}

type field struct {
	// name is what paths call the field. It differs from declared in a file of Sluice's, where Avro does not allow it.
	name, declared string
	shape          *shape
	// tags are what the rules of a registered schema know the field by.
	tags []string
}

// isObject reports whether a value has members that paths can name.
func (s *shape) isObject() bool {
	return s.kind == kindMap || s.kind == kindRecord && s.logical == plain
}

// schema is a writer's schema.
type schema struct {
	declared *shape
	// root has the same encoding, and is an object or a union of objects and null.
	root *shape
}

type parser struct {
	named map[string]*shape
	// own holds the names that the current text defines, and open the records
	// whose definitions have not ended.
	own  map[string]bool
	open map[*shape]bool
	// imported holds the texts of the references met so far.
	imported map[string]bool
	types    int
	// fromDebezium says that the schema is that of a change event.
	fromDebezium bool
}

func parseSchema(source *confluent.Schema) (*schema, error) {
	p := parser{named: map[string]*shape{}, open: map[*shape]bool{}, imported: map[string]bool{}}
	p.fromDebezium = connect.FromDebezium(source.Text) ||
		slices.ContainsFunc(source.References, func(r confluent.Reference) bool { return r.Schema != nil && connect.FromDebezium(r.Schema.Text) })
	s, err := p.source(source)
	if err != nil {
		return nil, fmt.Errorf("invalid Avro schema: %w", err)
	}
	scalar := func(b *shape) bool { return !b.isObject() && b.kind != kindNull }
	if s.isObject() || slices.ContainsFunc(s.branches, (*shape).isObject) && !slices.ContainsFunc(s.branches, scalar) {
		return &schema{s, s}, nil
	}
	return &schema{s, &shape{kind: kindRecord, fields: []field{{name: "value", shape: s}}, empty: s.empty}}, nil
}

func (p *parser) source(source *confluent.Schema) (*shape, error) {
	for _, ref := range source.References {
		if ref.Schema == nil || p.imported[ref.Schema.Text] {
			continue
		}
		p.imported[ref.Schema.Text] = true
		if _, err := p.source(ref.Schema); err != nil {
			return nil, fmt.Errorf("reference %q: %w", clip(ref.Name), err)
		}
	}
	if len(source.Text) > maxSchemaBytes {
		return nil, fmt.Errorf("it is longer than the limit of %d MiB", maxSchemaBytes>>20)
	}
	var tree any
	text := strictJSON(strings.TrimPrefix(source.Text, "\ufeff"))
	if err := json.Unmarshal(text, &tree); err != nil {
		var syntax *json.SyntaxError
		if errors.As(err, &syntax) {
			return nil, fmt.Errorf("it is not JSON at line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte{'\n'}), err)
		}
		return nil, err
	}
	p.own = map[string]bool{}
	return p.parse(tree, "", 0)
}

var errDeepSchema = fmt.Errorf("types are nested deeper than the limit of %d", maxSchemaDepth)

func (p *parser) parse(tree any, namespace string, level int) (s *shape, err error) {
	p.types++
	if p.types > maxSchemaTypes {
		return nil, fmt.Errorf("it has more than the limit of %d types", maxSchemaTypes)
	}
	if level > maxSchemaDepth {
		return nil, errDeepSchema
	}
	switch tree := tree.(type) {
	case string:
		return p.lookUp(tree, namespace)
	case []any:
		s, err = p.union(tree, namespace, level+1)
	case map[string]any:
		s, err = p.object(tree, namespace, level+1)
	default:
		return nil, errors.New("a type is missing, or is not a name, an object or a union")
	}
	if err == nil && s.depth > maxSchemaDepth {
		return nil, errDeepSchema
	}
	return s, err
}

func (p *parser) lookUp(name, namespace string) (*shape, error) {
	if k := slices.Index(kindNames[:kindRecord], name); k >= 0 {
		return &shape{kind: kind(k), empty: kind(k) == kindNull}, nil
	}
	s := p.named[fullName(name, namespace)]
	if s == nil {
		s = p.named[name]
	}
	if s == nil {
		return nil, fmt.Errorf("unknown type %q", clip(name))
	}
	if p.open[s] {
		s.recursive = true
	}
	return s, nil
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (p *parser) union(branches []any, namespace string, level int) (*shape, error) {
	s := &shape{kind: kindUnion}
	for _, tree := range branches {
		branch, err := p.parse(tree, namespace, level)
		if err != nil {
			return nil, err
		}
		if branch.kind == kindUnion {
			return nil, errors.New("a union cannot hold another union")
		}
		s.branches, s.depth = append(s.branches, branch), max(s.depth, branch.depth)
	}
	return s, nil
}

func (p *parser) object(tree map[string]any, namespace string, level int) (s *shape, err error) {
	name, _ := tree["type"].(string)
	if name == "error" {
		name = "record"
	}
	k := slices.Index(kindNames, name)
	if k < 0 {
		return p.parse(tree["type"], namespace, level)
	}
	s = &shape{kind: kind(k), empty: kind(k) == kindNull}
	switch s.kind {
	case kindArray:
		err = p.collection(s, tree["items"], namespace, level)
	case kindMap:
		err = p.collection(s, tree["values"], namespace, level)
	case kindRecord, kindEnum, kindFixed:
		err = p.define(s, tree, namespace, level)
	}
	if err != nil {
		return nil, err
	}
	s.meaning = meaningOf(s, tree, p.fromDebezium)
	return s, nil
}

func (p *parser) collection(s *shape, item any, namespace string, level int) (err error) {
	s.item, err = p.parse(item, namespace, level)
	if err == nil {
		s.depth = s.item.depth + 1
	}
	return err
}

func (p *parser) define(s *shape, tree map[string]any, namespace string, level int) error {
	name, ok := tree["name"].(string)
	if !ok {
		return fmt.Errorf("a type %q has no name", kindNames[s.kind])
	}
	if own, ok := tree["namespace"].(string); ok {
		namespace = own
	}
	const maxNameBytes = 1024
	s.name = fullName(name, namespace)
	if len(s.name) > maxNameBytes {
		return fmt.Errorf("the name %q is longer than the limit of %d bytes", clip(s.name), maxNameBytes)
	}
	if p.own[s.name] {
		return fmt.Errorf("the type %q is defined twice", s.name)
	}
	p.named[s.name], p.own[s.name] = s, true
	switch s.kind {
	case kindFixed:
		size, ok := integer(tree["size"])
		if !ok || size < 0 || size > codecs.MaxRecordBytes {
			return fmt.Errorf("fixed %q needs a size from 0 to %d", s.name, codecs.MaxRecordBytes)
		}
		s.size, s.empty = size, size == 0
	case kindEnum:
		symbols, ok := tree["symbols"].([]any)
		for i := 0; ok && i < len(symbols); i++ {
			var symbol string
			symbol, ok = symbols[i].(string)
			s.symbols = append(s.symbols, []byte(symbol))
		}
		if !ok {
			return fmt.Errorf("enum %q needs a list of strings as its symbols", s.name)
		}
	default:
		return p.record(s, tree, level)
	}
	return nil
}

// fieldError is a fault in the type of a field. Only the innermost field is named.
type fieldError struct{ error }

func (p *parser) record(s *shape, tree map[string]any, level int) error {
	fields, ok := tree["fields"].([]any)
	if !ok {
		return fmt.Errorf("record %q has no list of fields", s.name)
	}
	p.open[s] = true
	defer delete(p.open, s)
	namespace := s.name[:max(0, strings.LastIndexByte(s.name, '.'))]
	seen, empty, depth := map[string]bool{}, true, 0
	for i, entry := range fields {
		attributes, _ := entry.(map[string]any)
		name, ok := attributes["name"].(string)
		if !ok {
			return fmt.Errorf("field %d of record %q has no name", i+1, s.name)
		}
		if seen[name] {
			return fmt.Errorf("record %q has two fields named %q", s.name, clip(name))
		}
		seen[name] = true
		value, err := p.parse(attributes["type"], namespace, level)
		if err != nil {
			if !errors.As(err, new(fieldError)) {
				err = fieldError{fmt.Errorf("field %q of record %q: %w", clip(name), s.name, err)}
			}
			return err
		}
		original, renamed := attributes["sluice.name"].(string)
		if !renamed {
			original = name
		}
		s.fields = append(s.fields, field{original, name, value, confluent.Strings(attributes["confluent:tags"])})
		empty, depth = empty && value.empty, max(depth, value.depth)
	}
	s.empty, s.depth = empty, depth+1
	return nil
}

// integer reads an attribute that is a 32-bit integer, or one in quotes.
func integer(attribute any) (int, bool) {
	if text, ok := attribute.(string); ok && json.Unmarshal([]byte(text), &attribute) != nil {
		return 0, false
	}
	n, ok := attribute.(float64)
	return int(n), ok && n == math.Trunc(n) && math.Abs(n) <= math.MaxInt32
}
