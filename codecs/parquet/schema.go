package parquet

import (
	"bytes"
	"encoding/base64"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/arrowipc"
	"github.com/sluice-rules/sluice/codecs/internal/cache"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

const required, optional, repeated = 0, 1, 2

// element is a node of the schema as it is stored.
type element struct {
	name              string
	repetition        int
	physical          physical
	length            int
	annotation        annotation
	parent            *element
	children          []*element
	hasPhysical, used bool
}

// path is built on demand, since the paths of a schema can dwarf its names.
func (e *element) path() string {
	if e.parent == nil || e.parent.parent == nil {
		return e.name
	}
	return e.parent.path() + "." + e.name
}

// levels place a node in the streams of levels of any leaf below it.
type levels struct {
	// An entry starts a value of the node if its repetition level is at most rep
	// and its definition level at least slot. From def on, that value is not null.
	rep, slot, def byte
}

// node is a field as Arrow sees it: a struct, a list, a map or a leaf. The child
// of a map is the struct of its entries.
type node struct {
	levels
	name     string
	nullable bool
	kind     arrow.Type // STRUCT, LIST or MAP, unless leaf is set
	children []*node
	leaf     *leaf
	// json marks a leaf of text that holds JSON, and variant a struct that is read as such text.
	json, variant bool
}

// leaf is a stored column.
type leaf struct {
	levels
	*element
	valueType
	index int
}

type schema struct {
	root   *node
	leaves []*leaf
	arrow  *arrow.Schema
}

// storedSchema is what a footer says of its columns' types.
type storedSchema struct {
	// elements is Parquet's own schema, and hint the Arrow schema, if there is one.
	elements, hint []byte
	// int96InUTC says that the writer is Spark or Hive, which turn their times to
	// UTC. Impala and others store the wall clock, and the type itself does not tell.
	int96InUTC bool
}

// schemas remembers schemas by their stored form. A nil pointer to it remembers nothing.
type schemas map[string]*schema

const maxCachedSchemas, maxCachedSchemaBytes = 64, 1 << 20

func (known *schemas) get(stored storedSchema) *schema {
	if known == nil || len(stored.elements)+len(stored.hint) > maxCachedSchemaBytes {
		return parseSchema(stored)
	}
	key := strconv.FormatBool(stored.int96InUTC) + string(stored.elements) + string(stored.hint)
	return cache.Get(known, maxCachedSchemas, key, func() *schema { return parseSchema(stored) })
}

func parseSchema(stored storedSchema) *schema {
	if len(stored.elements) == 0 {
		fail("there is no schema")
	}
	s := &schema{}
	s.root = &node{kind: arrow.STRUCT, children: s.fields(parseElements(stored.elements), levels{})}
	for _, l := range s.leaves {
		if stored.int96InUTC && l.physical == physicalInt96 && l.typ.ID() == arrow.TIMESTAMP {
			l.typ = arrow.FixedWidthTypes.Timestamp_us
		}
	}
	// The Arrow schema that some writers add is advice, and readers do without it.
	if message, err := base64.StdEncoding.AppendDecode(nil, stored.hint); err == nil && len(message) > 0 {
		if original, err := arrowipc.ReadSchema(message); err == nil {
			s.root.restore(arrow.StructOf(original.Fields()...))
		}
	}
	s.arrow = arrow.NewSchema(s.root.dataType().(*arrow.StructType).Fields(), nil)
	return s
}

// parseElements builds the tree that is stored depth first.
func parseElements(stored []byte) (root *element) {
	type group struct {
		*element
		missing int
	}
	var open []group
	t, count := &thrift{input: stored, kind: thriftList}, 0
	t.list(func() {
		e, children := parseElement(t)
		count++
		switch {
		case count > maxFields:
			fail("the schema has more than %d fields", maxFields)
		case len(open) > maxNesting:
			fail("the schema nests more than %d deep", maxNesting)
		case root == nil:
			root = e
		case len(open) == 0:
			fail("field %.200q lies outside the schema", e.name)
		default:
			last := &open[len(open)-1]
			e.parent, last.children = last.element, append(last.children, e)
			last.missing--
		}
		// A group with no leaves stores nothing, not even whether it is null.
		for up := e; children == 0 && e.hasPhysical && up != nil; up = up.parent {
			up.used = true
		}
		open = append(open, group{e, children})
		for len(open) > 0 && open[len(open)-1].missing == 0 {
			open = open[:len(open)-1]
		}
	})
	if root == nil || len(open) > 0 {
		fail("the schema lacks some of its fields")
	}
	return root
}

func parseElement(t *thrift) (e *element, children int) {
	e = &element{}
	var name []byte
	var length, converted, scale, precision int64 = 0, -1, 0, 0
	t.read(into{
		1: func() { e.physical, e.hasPhysical = physical(t.count()), true },
		2: &length, 3: &e.repetition, 4: &name, 5: &children, 6: &converted, 7: &scale, 8: &precision,
		10: func() { e.annotation = parseLogicalType(t) },
	})
	e.name, e.length = string(bytes.ToValidUTF8(name, []byte("\uFFFD"))), int(length)
	if e.annotation.kind == 0 {
		e.annotation = convertedTypes[converted]
		e.annotation.scale, e.annotation.precision = int(scale), int(precision)
	}
	if e.repetition > repeated {
		fail("field %.200q has the unknown repetition %d", e.name, e.repetition)
	}
	return e, children
}

func (s *schema) fields(group *element, at levels) (nodes []*node) {
	for _, e := range group.children {
		if e.used {
			nodes = append(nodes, s.field(e, at))
		}
	}
	return nodes
}

// inside returns the levels of the elements of a list.
func (l levels) inside() levels { return levels{rep: l.rep + 1, slot: l.def + 1, def: l.def + 1} }

func (s *schema) field(e *element, at levels) *node {
	switch e.repetition {
	case repeated:
		return &node{name: e.name, levels: at, kind: arrow.LIST, children: []*node{s.value(e, at.inside())}}
	case optional:
		at.def++
	}
	n := s.value(e, at)
	n.nullable = e.repetition == optional
	return n
}

// value reads an element apart from its repetition. The shapes of lists and maps
// are those of the backward-compatibility rules in Parquet's LogicalTypes.md.
func (s *schema) value(e *element, at levels) *node {
	n := &node{name: e.name, levels: at, kind: arrow.STRUCT}
	if len(e.children) == 0 {
		n.leaf = &leaf{levels: at, element: e, valueType: typeOf(e), index: len(s.leaves)}
		s.leaves, n.json = append(s.leaves, n.leaf), e.annotation.kind == logicalJSON
		return n
	}
	kind, inner := e.annotation.kind, e.children[0]
	if kind != logicalList && kind != logicalMap || len(e.children) != 1 || inner.repetition != repeated {
		n.children, n.variant = s.fields(e, at), kind == logicalVariant
		return n
	}
	n.kind = arrow.LIST
	switch wrapper := len(inner.children) == 1; {
	case kind == logicalMap && len(inner.children) == 2:
		entries := &node{name: inner.name, levels: at.inside(), kind: arrow.STRUCT, children: s.fields(inner, at.inside())}
		n.children = []*node{entries}
		if len(entries.children) == 2 {
			n.kind = arrow.MAP
		}
	case wrapper && (kind == logicalMap ||
		inner.children[0].repetition != repeated && inner.name != "array" && inner.name != e.name+"_tuple"):
		n.children = s.fields(inner, at.inside())
	default:
		n.children = []*node{s.value(inner, at.inside())}
	}
	return n
}

// restore takes from the writer's Arrow type what Parquet has no words for.
func (n *node) restore(original arrow.DataType) {
	switch t := original.(type) {
	case *arrow.DictionaryType:
		n.restore(t.ValueType)
	case *arrow.DurationType:
		if n.leaf != nil && n.leaf.typ.ID() == arrow.INT64 {
			n.leaf.typ = t
		}
	case *arrow.StringType:
		// Libraries from before Parquet's UUID type store only the bytes of arrow.uuid.
		if n.leaf != nil && n.leaf.typ.ID() == arrow.FIXED_SIZE_BINARY && n.leaf.stored == scalar.UUIDBytes {
			n.leaf.valueType = n.leaf.through(t, scalar.UUIDTextBytes, convertUUID)
		}
	case *arrow.BooleanType:
		if n.leaf != nil && n.leaf.typ.ID() == arrow.INT8 {
			n.leaf.valueType = n.leaf.through(t, 1, convertBool8)
		}
	case *arrow.TimestampType:
		if n.leaf == nil {
			return
		}
		if stored, ok := n.leaf.typ.(*arrow.TimestampType); ok && t.TimeZone != "" && (stored.TimeZone != "" || n.leaf.physical == physicalInt96) {
			n.leaf.typ = &arrow.TimestampType{Unit: stored.Unit, TimeZone: t.TimeZone}
		}
	case arrow.NestedType:
		if fields := t.Fields(); len(fields) == len(n.children) {
			for i, f := range fields {
				if n.kind != arrow.STRUCT || n.children[i].name == f.Name || f.Name == "key" || f.Name == "value" {
					n.children[i].restore(f.Type)
					n.children[i].json = n.children[i].json || columnar.HoldsJSON(f.Metadata)
				}
			}
		}
	}
}

// dataType gives a variant the null type, since no other describes how it prints.
func (n *node) dataType() arrow.DataType {
	if n.leaf != nil {
		return n.leaf.typ
	} else if n.variant {
		return arrow.Null
	}
	return n.typeOver(func(i int) arrow.DataType { return n.children[i].dataType() })
}

func (n *node) field(t arrow.DataType) arrow.Field {
	f := arrow.Field{Name: n.name, Type: t, Nullable: n.nullable || t.ID() == arrow.NULL}
	if n.variant {
		f.Metadata = columnar.VariantMetadata
	} else if n.json {
		f.Metadata = columnar.JSONMetadata
	}
	return f
}

// typeOver returns the type of a nested node, given those of its children.
func (n *node) typeOver(child func(int) arrow.DataType) arrow.DataType {
	fields := make([]arrow.Field, len(n.children))
	for i, c := range n.children {
		fields[i] = c.field(child(i))
	}
	switch n.kind {
	case arrow.LIST:
		return arrow.ListOfField(fields[0])
	case arrow.MAP:
		entries := fields[0].Type.(*arrow.StructType)
		return arrow.MapOfWithMetadata(entries.Field(0).Type, arrow.Metadata{}, entries.Field(1).Type, entries.Field(1).Metadata)
	}
	return arrow.StructOf(fields...)
}

// projection is the part of a schema that a decoder loads.
type projection struct {
	root   *node
	leaves []*leaf // in stored order
}

func project(s *schema, want columnar.Selection) *projection {
	p := &projection{}
	p.root = &node{kind: arrow.STRUCT, children: p.reached(s.root.children, want)}
	return p
}

func (p *projection) reached(nodes []*node, want columnar.Selection) (kept []*node) {
	for _, n := range nodes {
		if below := want.Field(n.name); below.Reaches(n.field(n.dataType())) {
			kept = append(kept, p.prune(n, below))
		}
	}
	return kept
}

// prune narrows structs, in lists too. A path may end at any value of a map, since
// a key can hold dots, so a map stays whole.
func (p *projection) prune(n *node, want columnar.Selection) *node {
	out := *n
	switch {
	case n.leaf != nil:
		p.leaves = append(p.leaves, n.leaf)
	case n.variant:
		out.children = p.reached(n.children, columnar.Everything())
	case n.kind == arrow.MAP:
		out.children = []*node{p.prune(n.children[0], columnar.Everything())}
	case n.kind == arrow.LIST:
		out.children = []*node{p.prune(n.children[0], want.Element())}
	default:
		// Only the levels of a leaf tell the nulls and lengths of what lies above it.
		out.children = p.reached(n.children, want)
		if len(out.children) == 0 {
			out.children = []*node{p.prune(n.children[0], columnar.Selection{})}
		}
	}
	return &out
}
