package protobuf

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// meaning is what a message type stands for, beyond its fields.
type meaning uint8

const (
	ordinary meaning = iota
	// wrapper is its one scalar, and container its one map or list.
	wrapper
	container
	// variant is whichever member is set. The first stands for null.
	variant
	timestamp
	date
	dateTime
	duration
	timeOfDay
	decimal
	// encodedVariant is a value in the encoding of Parquet's VARIANT.
	encodedVariant
)

// meanings is keyed by name and fields, since a schema may use a name for anything.
var meanings = map[string]meaning{
	"google.protobuf.DoubleValue double":                                               wrapper,
	"google.protobuf.FloatValue float":                                                 wrapper,
	"google.protobuf.Int64Value int64":                                                 wrapper,
	"google.protobuf.UInt64Value uint64":                                               wrapper,
	"google.protobuf.Int32Value int32":                                                 wrapper,
	"google.protobuf.UInt32Value uint32":                                               wrapper,
	"google.protobuf.BoolValue bool":                                                   wrapper,
	"google.protobuf.StringValue string":                                               wrapper,
	"google.protobuf.BytesValue bytes":                                                 wrapper,
	"google.protobuf.Struct message*":                                                  container,
	"google.protobuf.ListValue message*":                                               container,
	"google.protobuf.Value enum? double? string? bool? message? message?":              variant,
	"google.protobuf.Timestamp int64 int32":                                            timestamp,
	"google.protobuf.Duration int64 int32":                                             duration,
	"google.type.Date int32 int32 int32":                                               date,
	"google.type.DateTime int32 int32 int32 int32 int32 int32 int32 message? message?": dateTime,
	"google.type.TimeOfDay int32 int32 int32 int32":                                    timeOfDay,
	"confluent.type.Decimal bytes uint32 int32":                                        decimal,
	"confluent.type.Variant bytes bytes":                                               encodedVariant,
}

func meaningOf(desc protoreflect.MessageDescriptor) meaning {
	var key strings.Builder
	key.WriteString(string(desc.FullName()))
	for i := range desc.Fields().Len() {
		fd := desc.Fields().Get(i)
		if int(fd.Number()) != i+1 {
			return ordinary
		}
		fmt.Fprint(&key, " ", fd.Kind())
		if fd.Cardinality() == protoreflect.Repeated {
			key.WriteByte('*')
		} else if fd.HasPresence() {
			key.WriteByte('?')
		}
	}
	return meanings[key.String()]
}

// unwrap returns what a Struct, ListValue or Value holds, and any other value as it is.
func (t *tree) unwrap(v value) value {
	for v.field != nil && v.message != nil {
		switch v.message.meaning {
		case container:
			return t.member(v, 0)
		case variant:
			var chosen value
			for i := 1; i < len(v.message.fields) && chosen.field == nil; i++ {
				chosen = t.member(v, i)
			}
			v = chosen
		default:
			return v
		}
	}
	return v
}

// The limits of a decimal, past which it is read as an ordinary message.
const (
	maxDecimalBytes = 512
	maxDecimalScale = 1000
)

// decimal returns the parts of a decimal, if v is one.
func (t *tree) decimal(v value) (unscaled []byte, scale int, ok bool) {
	if v.message.meaning != decimal {
		return nil, 0, false
	}
	unscaled, scale = t.bytes(t.member(v, 0).bits), int(int32(t.member(v, 2).bits))
	return unscaled, scale, len(unscaled) <= maxDecimalBytes && max(scale, -scale) <= maxDecimalScale
}
