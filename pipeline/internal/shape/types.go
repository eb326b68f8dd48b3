package shape

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/pipeline/internal/table"
)

// Target is a file format, as far as it limits types.
type Target struct {
	table.Format
	// Warn hears of each field that does not keep one plain type.
	Warn func(message string)
}

// Kinds lists the kinds of the node's values.
func (n *Node) Kinds() []Kind {
	var seen []Kind
	for kind, count := range n.Counts {
		if count > 0 {
			seen = append(seen, Kind(kind))
		}
	}
	return seen
}

// Prefer declares a scalar type, unless it is nil, some value is a list, or it would round an integer.
func (n *Node) Prefer(t arrow.DataType) {
	if n.Counts[List] == 0 && n.width == fitsFloat {
		n.Declared = t
	}
}

// Type returns a type that holds every value of the node. path names it in warnings.
func (t Target) Type(n *Node, path string) arrow.DataType {
	warn := func(format string, args ...any) { t.Warn("field " + path + " " + fmt.Sprintf(format, args...)) }
	if n.repeated {
		warn("occurs twice in some records; its last value is kept")
	}
	stamp, _ := n.Declared.(*arrow.TimestampType)
	switch {
	case n.Disputed:
		warn("has different types in different parts of the input; its type follows its values")
	case n.Declared == nil:
	case n.far && stamp != nil && stamp.Unit == arrow.Nanosecond:
		if n.fine {
			warn("has times outside the years 1678 to 2261; it is written in microseconds, and loses its finer digits")
		}
		return &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: stamp.TimeZone}
	case t.Holds(n.Declared):
		return n.Declared
	default:
		warn("is a %s, which this format lacks; it is written as it prints in JSON", n.Declared)
	}
	seen := n.Kinds()
	if n.Counts[Float] > 0 && n.width == fitsFloat {
		seen = slices.DeleteFunc(seen, func(k Kind) bool { return k == Integer })
	}
	switch {
	case n.Counts[Opaque] > 0:
		warn("holds a number too large for any type, or nests over %d deep; it is written as text", maxDepth)
		return arrow.BinaryTypes.String
	case len(seen) == 1:
		return t.typeOf(n, seen[0], path)
	case len(seen) == 0 && n.Elements != nil:
		return t.typeOf(n, List, path)
	case len(seen) == 0 && (n.Fields != nil || n.Values != nil):
		return t.typeOf(n, Object, path)
	case len(seen) == 0:
		return arrow.Null
	}
	var names []string
	for _, kind := range seen {
		names = append(names, kind.String())
	}
	if n.untyped && n.Counts[List]+n.Counts[Object] == 0 {
		warn("mixes %s cells; it is written as text", strings.Join(names, " and "))
		return arrow.BinaryTypes.String
	}
	if !t.Unions {
		warn("mixes %s values; it is written as text, with all but text as JSON", strings.Join(names, " and "))
		return arrow.BinaryTypes.String
	}
	warn("mixes %s values; it is written as a union", strings.Join(names, " and "))
	var fields []arrow.Field
	var codes []arrow.UnionTypeCode
	for i, kind := range seen {
		fields = append(fields, arrow.Field{Name: names[i], Type: t.typeOf(n, kind, path), Nullable: true})
		codes = append(codes, arrow.UnionTypeCode(i))
	}
	return arrow.DenseUnionOf(fields, codes)
}

func (t Target) typeOf(n *Node, kind Kind, path string) arrow.DataType {
	switch {
	case kind == Boolean:
		return arrow.FixedWidthTypes.Boolean
	case kind == Float:
		return arrow.PrimitiveTypes.Float64
	case kind == Integer && n.width <= fitsInt64:
		return arrow.PrimitiveTypes.Int64
	case kind == Integer && n.width == fitsUint64 && !n.negative:
		return arrow.PrimitiveTypes.Uint64
	case kind == Integer:
		return &arrow.Decimal128Type{Precision: 38}
	case kind == List:
		return arrow.ListOf(t.Type(n.Elements, path+"[]"))
	case kind == Object && n.Values != nil:
		return arrow.MapOf(arrow.BinaryTypes.String, t.Type(n.Values, path+".*"))
	case kind == Object && len(n.Fields) == 0:
		// Parquet has no struct without fields.
		return arrow.MapOf(arrow.BinaryTypes.String, arrow.BinaryTypes.String)
	case kind == Object:
		var fields []arrow.Field
		for _, field := range n.Fields {
			fields = append(fields, arrow.Field{Name: field.Name, Type: t.Type(field, path+"."+field.Name), Nullable: true})
		}
		return arrow.StructOf(fields...)
	}
	return arrow.BinaryTypes.String
}

// RowsAtOnce is how many records of this shape to build together, since a column
// takes room for a row whether or not the row has the field.
func (n *Node) RowsAtOnce() int {
	const maxCells = 1 << 21
	return max(maxCells/n.size(), 1)
}
