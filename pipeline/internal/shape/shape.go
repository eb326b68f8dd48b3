// Package shape finds the types of records from their JSON and from what their
// format declares, and builds Arrow columns of those types.
package shape

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/csv"
	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/pipeline"
)

const (
	// MaxKeys is the most distinct keys of a nested object. With more it is a map.
	MaxKeys = 1000
	// MaxFields is the most fields of all the records together, at any depth.
	MaxFields = 20_000
	// maxDepth keeps columns within the nesting that Arrow readers accept.
	maxDepth = 20
)

// ErrTooWide is the refusal past [MaxFields].
var ErrTooWide = fmt.Errorf("the records have more than %d distinct fields", MaxFields)

// Kind is a type of JSON value.
type Kind int

// The kinds.
const (
	Boolean Kind = iota
	Integer
	Float
	String
	List
	Object
	// Opaque is a number past float64, or an array or object past the depth limit.
	Opaque
	kinds
)

func (k Kind) String() string {
	return [kinds]string{"boolean", "integer", "float", "text", "list", "object", "json"}[k]
}

// Node is all that is known of the values at one place in the records.
type Node struct {
	Name string
	// Counts has the number of values of each kind. Nulls are of none.
	Counts [kinds]int64
	// Declared is the type that the format gives every value here, or nil.
	// Disputed says that the input's parts do not agree on one.
	Declared arrow.DataType
	Disputed bool
	// Fields are the members of the objects, in order of appearance. For a map,
	// Values stands for all of them.
	Fields []*Node
	Values *Node
	// Elements stands for the elements of the arrays.
	Elements *Node
	// Slots counts the values here, with the explicit nulls.
	Slots int64

	index    map[string]*Node
	members  []objectMember // of the object being taken in
	place    int            // in the parent's members
	repeated bool           // some object gave two values here
	untyped  bool           // values came from cells, whose type is only their spelling
	negative bool
	// far says that some text is a time that nanoseconds cannot count to, and
	// fine that some is a time with digits past the microsecond.
	far, fine bool
	width     width // of the widest integer
}

// width orders integers by the narrowest type that holds them exactly.
type width int

const (
	fitsFloat width = iota
	fitsInt64
	fitsUint64
	fitsDecimal
)

// Filled counts the values that are not null.
func (n *Node) Filled() (sum int64) {
	for _, count := range n.Counts {
		sum += count
	}
	return sum
}

// Field returns the member of that name, which it adds if need be.
func (n *Node) Field(name string) *Node {
	if n.Values != nil {
		return n.Values
	}
	field := n.index[name]
	if field == nil {
		if n.index == nil {
			n.index = map[string]*Node{}
		}
		field = &Node{Name: name}
		n.index[name], n.Fields = field, append(n.Fields, field)
	}
	return field
}

// Observe takes in one value of a field.
func (n *Node) Observe(value []byte) { n.observe(value, 1) }

func (n *Node) observe(value []byte, depth int) {
	switch first := value[0]; {
	case first == '{' && depth < maxDepth:
		n.Counts[Object]++
		n.observeMembers(value, depth)
	case first == '[' && depth < maxDepth:
		n.Counts[List]++
		elements := n.elements()
		for element := range jsontext.Elements(value) {
			elements.Slots++
			elements.observe(element, depth+1)
		}
	case first == '{' || first == '[':
		n.Counts[Opaque]++
	case first == '"':
		n.Counts[String]++
		n.observeTime(value)
	case first != 'n':
		kind, w := kindOf(value)
		n.Counts[kind]++
		n.width, n.negative = max(n.width, w), n.negative || kind == Integer && first == '-'
	}
}

// observeMembers takes in the members of an object, of equal keys only the last.
func (n *Node) observeMembers(object []byte, depth int) {
	n.members = n.members[:0]
	for key, value := range jsontext.Members(object) {
		key = jsontext.Unescape(key)
		field := n.index[string(key)]
		if field == nil {
			field = n.Field(string(key))
		}
		if n.Values == nil && field.place < len(n.members) && n.members[field.place].field == field {
			field.repeated, n.members[field.place].value = true, value
			continue
		}
		field.place, n.members = len(n.members), append(n.members, objectMember{field, value})
		if len(n.Fields) > MaxKeys && depth > 0 {
			n.makeMap()
		}
	}
	for _, m := range n.members {
		field := cmp.Or(n.Values, m.field)
		field.Slots++
		field.observe(m.value, depth+1)
	}
	clear(n.members)
}

type objectMember struct {
	field *Node
	value []byte
}

// observeTime takes in a JSON string, which may be a printed timestamp.
func (n *Node) observeTime(value []byte) {
	if len(value) < len(`"2006-01-02T15:04:05"`) || value[5] != '-' || value[11] != 'T' {
		return
	}
	n.fine = n.fine || len(bytes.TrimRight(value, `Z"`)) > len(`"2006-01-02T15:04:05.999999`)
	if year := value[1:5]; !n.far && (string(year) <= "1677" || string(year) >= "2262") {
		t, err := parseTimestamp(string(jsontext.Text(value)))
		n.far = err == nil && !fitsNanoseconds(t)
	}
}

// parseTimestamp reads a printed instant, or a wall clock as if it were in UTC.
func parseTimestamp(text string) (time.Time, error) {
	if clock := text[min(len(text), len(time.DateOnly)):]; !strings.ContainsAny(clock, "Z+-") {
		text += "Z"
	}
	return time.Parse(time.RFC3339Nano, text)
}

func fitsNanoseconds(t time.Time) bool { return time.Unix(0, t.UnixNano()).Equal(t) }

func isInfinity(value []byte) bool {
	return string(bytes.TrimPrefix(value, []byte("-"))) == jsontext.Infinity
}

// kindOf returns the kind of a value that is not null, and the width of an integer.
func kindOf(value []byte) (Kind, width) {
	switch value[0] {
	case '{':
		return Object, 0
	case '[':
		return List, 0
	case '"':
		return String, 0
	case 't', 'f':
		return Boolean, 0
	}
	const exactDigits, finiteDigits, decimalDigits = 15, 300, 38
	point, exponent := false, false
	for _, b := range value {
		point, exponent = point || b == '.', exponent || b|0x20 == 'e'
	}
	if point || exponent {
		if exponent || len(value) > finiteDigits {
			if f, _ := strconv.ParseFloat(string(value), 64); math.IsInf(f, 0) && !isInfinity(value) {
				return Opaque, 0
			}
		}
		return Float, 0
	}
	if len(value) <= exactDigits {
		return Integer, fitsFloat
	}
	if i, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		if -1<<53 <= i && i <= 1<<53 {
			return Integer, fitsFloat
		}
		return Integer, fitsInt64
	}
	if _, err := strconv.ParseUint(string(value), 10, 64); err == nil {
		return Integer, fitsUint64
	}
	if len(bytes.TrimPrefix(value, []byte("-"))) <= decimalDigits {
		return Integer, fitsDecimal
	}
	return Opaque, 0
}

func (n *Node) elements() *Node {
	if n.Elements == nil {
		n.Elements = new(Node)
	}
	return n.Elements
}

// makeMap pools the members, for keys that are data and not names.
func (n *Node) makeMap() {
	if n.Values == nil {
		n.Values = new(Node)
	}
	for _, field := range n.Fields {
		n.Values.merge(field, 1)
	}
	n.Fields, n.index = nil, nil
}

// Merge adds what other knows of later records.
func (n *Node) Merge(other *Node) error {
	n.merge(other, 0)
	if n.size() > MaxFields {
		return ErrTooWide
	}
	return nil
}

func (n *Node) merge(other *Node, depth int) {
	switch {
	case other.Declared == nil && other.Filled() == 0:
	case n.Declared == nil && n.Filled() == 0 && !n.Disputed:
		n.Declared = other.Declared
	case n.Declared == nil && other.Declared == nil:
	case !arrow.TypeEqual(n.Declared, other.Declared):
		n.Declared, n.Disputed = nil, true
	}
	n.Disputed = n.Disputed || other.Disputed
	if n.Disputed {
		n.Declared = nil
	}
	for kind, count := range other.Counts {
		n.Counts[kind] += count
	}
	n.Slots, n.untyped = n.Slots+other.Slots, n.untyped || other.untyped
	n.width, n.negative, n.repeated = max(n.width, other.width), n.negative || other.negative, n.repeated || other.repeated
	n.far, n.fine = n.far || other.far, n.fine || other.fine
	if other.Elements != nil {
		n.elements().merge(other.Elements, depth+1)
	}
	for _, field := range other.Fields {
		n.Field(field.Name).merge(field, depth+1)
	}
	if other.Values != nil || len(n.Fields) > MaxKeys && depth > 0 {
		n.makeMap()
	}
	if other.Values != nil {
		n.Values.merge(other.Values, depth+1)
	}
}

func (n *Node) size() int {
	if n == nil {
		return 0
	}
	size := 1 + n.Elements.size() + n.Values.size()
	for _, field := range n.Fields {
		size += field.size()
	}
	return size
}

// declareField is declare, unless the field is a variant, whose text is not what was printed.
func (n *Node) declareField(f arrow.Field, depth int) {
	if f.Metadata.FindKey("sluice.variant") < 0 {
		n.declare(f.Type, depth)
	}
}

// declare records the type that all of the node's values were printed from.
func (n *Node) declare(t arrow.DataType, depth int) {
	if _, nested := t.(arrow.NestedType); nested && depth >= maxDepth {
		return
	}
	switch t := t.(type) {
	case *arrow.NullType, arrow.UnionType:
	case arrow.ExtensionType:
		n.declare(t.StorageType(), depth)
	case *arrow.DictionaryType:
		n.declare(t.ValueType, depth)
	case *arrow.RunEndEncodedType:
		n.declare(t.Encoded(), depth)
	case *arrow.StructType:
		for _, field := range t.Fields() {
			n.Field(field.Name).declareField(field, depth+1)
		}
	case *arrow.MapType:
		n.makeMap()
		n.Values.declareField(t.ItemField(), depth+1)
	case arrow.ListLikeType:
		n.elements().declareField(t.ElemField(), depth+1)
	case *arrow.Decimal32Type, *arrow.Decimal64Type:
		n.Declared = &arrow.Decimal128Type{Precision: t.(arrow.DecimalType).GetPrecision(), Scale: t.(arrow.DecimalType).GetScale()}
	case *arrow.LargeStringType, *arrow.StringViewType:
		n.Declared = arrow.BinaryTypes.String
	case *arrow.LargeBinaryType, *arrow.BinaryViewType:
		n.Declared = arrow.BinaryTypes.Binary
	default:
		n.Declared = t
	}
}

// Survey appends a batch's records to lines, as JSON, and returns their shape.
// It stops after limit records.
func Survey(lines []byte, b *pipeline.Batch, limit int) (_ []byte, _ *Node, err error) {
	typed, _ := b.Rows.(codecs.TypedRows)
	var schema *arrow.Schema
	if stored, ok := b.Rows.(codecs.StoredRows); ok && len(b.Spans) > 0 {
		record, err := stored.Stored()
		if err != nil {
			return lines, nil, err
		}
		schema, typed = record.Schema(), nil
	}
	var schemas []*arrow.Schema
	roots := map[*arrow.Schema]*Node{}
	for _, span := range b.Spans {
		for row := span.Start; row < span.End && limit > 0; row, limit = row+1, limit-1 {
			if typed != nil {
				schema = typed.Schema(row)
			}
			root := roots[schema]
			if root == nil {
				root = new(Node)
				roots[schema], schemas = root, append(schemas, schema)
			}
			start := len(lines)
			if lines, err = b.Rows.AppendJSON(lines, row); err != nil {
				return lines[:start], nil, fmt.Errorf("%s: %w", b.Locate(row, span.Row+int64(row-span.Start)), err)
			}
			root.observe(lines[start:], 0)
			lines = append(lines, '\n')
			if len(root.Fields) > MaxFields {
				return lines, nil, ErrTooWide
			}
		}
	}
	all := new(Node)
	_, cells := b.Work.Format.(*csv.Format)
	for _, schema := range schemas {
		for _, field := range roots[schema].Fields {
			field.untyped = cells
		}
		if schema != nil {
			for _, field := range schema.Fields() {
				roots[schema].Field(field.Name).declareField(field, 1)
			}
		}
		if err := all.Merge(roots[schema]); err != nil {
			return lines, nil, err
		}
	}
	return lines, all, nil
}
