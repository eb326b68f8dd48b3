package protobuf

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxSchemaFields bounds the unfolding of types that share other types, which
// can double at each level. Messages past it have the null type.
const maxSchemaFields = 100_000

var scalarTypes = map[protoreflect.Kind]arrow.DataType{
	protoreflect.BoolKind:     arrow.FixedWidthTypes.Boolean,
	protoreflect.EnumKind:     arrow.BinaryTypes.String,
	protoreflect.StringKind:   arrow.BinaryTypes.String,
	protoreflect.BytesKind:    arrow.BinaryTypes.Binary,
	protoreflect.FloatKind:    arrow.PrimitiveTypes.Float32,
	protoreflect.DoubleKind:   arrow.PrimitiveTypes.Float64,
	protoreflect.Int32Kind:    arrow.PrimitiveTypes.Int32,
	protoreflect.Sint32Kind:   arrow.PrimitiveTypes.Int32,
	protoreflect.Sfixed32Kind: arrow.PrimitiveTypes.Int32,
	protoreflect.Int64Kind:    arrow.PrimitiveTypes.Int64,
	protoreflect.Sint64Kind:   arrow.PrimitiveTypes.Int64,
	protoreflect.Sfixed64Kind: arrow.PrimitiveTypes.Int64,
	protoreflect.Uint32Kind:   arrow.PrimitiveTypes.Uint32,
	protoreflect.Fixed32Kind:  arrow.PrimitiveTypes.Uint32,
	protoreflect.Uint64Kind:   arrow.PrimitiveTypes.Uint64,
	protoreflect.Fixed64Kind:  arrow.PrimitiveTypes.Uint64,
}

// meaningTypes has the null type for a decimal, since each value has its own scale,
// and for a DateTime, since each is an instant or a wall clock.
var meaningTypes = map[meaning]arrow.DataType{
	timestamp: arrow.FixedWidthTypes.Timestamp_ns,
	date:      arrow.FixedWidthTypes.Date32,
	duration:  arrow.FixedWidthTypes.Duration_ns,
	timeOfDay: arrow.FixedWidthTypes.Time64ns,
	dateTime:  arrow.Null,
	decimal:   arrow.Null,
	container: arrow.Null,
	variant:   arrow.Null,

	encodedVariant: arrow.Null,
}

// arrowSchema describes m as a record. A Struct declares no fields.
func (m *message) arrowSchema() *arrow.Schema {
	if m.isStruct() {
		return arrow.NewSchema(nil, nil)
	}
	return arrow.NewSchema(new(unfolder).fields(m), nil)
}

type unfolder struct {
	enclosing []*message
	count     int
}

func (u *unfolder) fields(m *message) []arrow.Field {
	u.enclosing, u.count = append(u.enclosing, m), u.count+len(m.fields)
	fields := make([]arrow.Field, len(m.fields))
	for i, f := range m.fields {
		fields[i] = arrow.Field{Name: f.name, Type: u.typeOf(f), Nullable: true}
	}
	u.enclosing = u.enclosing[:len(u.enclosing)-1]
	return fields
}

func (u *unfolder) typeOf(f *field) arrow.DataType {
	switch m := f.message; {
	case f.isMap:
		return arrow.MapOf(u.typeOf(f.element.message.fields[0]), u.typeOf(f.element.message.fields[1]))
	case f.element != nil:
		return arrow.ListOf(u.typeOf(f.element))
	case m == nil:
		return scalarTypes[f.kind]
	case m.meaning == wrapper:
		return u.typeOf(m.fields[0])
	case m.meaning != ordinary:
		return meaningTypes[m.meaning]
	case u.count > maxSchemaFields || slices.Contains(u.enclosing, m):
		return arrow.Null
	}
	return arrow.StructOf(u.fields(f.message)...)
}
