package avro

import (
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/connect"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

type logical uint8

const (
	plain logical = iota
	// countedTime is a time of Avro's own. A connectTime is also a count, but may
	// stand for infinity.
	countedTime
	connectTime
	// interval is Avro's duration.
	interval
	textTime
	structuredTime
	uuid
	// A decimal has its scale in the schema, a bigDecimal after its digits, and a
	// variableDecimal before them.
	decimal
	bigDecimal
	variableDecimal
)

const millisPerDay = 86_400_000

// meaning is what a logical type or a Kafka Connect name makes of a value.
type meaning struct {
	logical          logical
	time             connect.TimeType
	precision, scale int
}

func counted(kind scalar.TimeKind, unit arrow.TimeUnit) meaning {
	return meaning{logical: countedTime, time: connect.TimeType{Kind: kind, Unit: unit}}
}

var meanings = map[string]meaning{
	"date":                   counted(scalar.Day, arrow.Second),
	"time-millis":            counted(scalar.TimeOfDay, arrow.Millisecond),
	"time-micros":            counted(scalar.TimeOfDay, arrow.Microsecond),
	"timestamp-millis":       counted(scalar.Instant, arrow.Millisecond),
	"timestamp-micros":       counted(scalar.Instant, arrow.Microsecond),
	"timestamp-nanos":        counted(scalar.Instant, arrow.Nanosecond),
	"local-timestamp-millis": counted(scalar.WallClock, arrow.Millisecond),
	"local-timestamp-micros": counted(scalar.WallClock, arrow.Microsecond),
	"local-timestamp-nanos":  counted(scalar.WallClock, arrow.Nanosecond),
	"duration":               {logical: interval},
	"uuid":                   {logical: uuid},
	"decimal":                {logical: decimal},
	"big-decimal":            {logical: bigDecimal},

	"org.apache.kafka.connect.data.Decimal": {logical: decimal},
	"io.debezium.data.VariableScaleDecimal": {logical: variableDecimal},
}

var connectForms = [...]logical{connect.Count: connectTime, connect.Text: textTime, connect.Struct: structuredTime}

// meaningOf reads the annotations of s. As the specification asks, one that is
// unknown or does not fit its type is ignored.
func meaningOf(s *shape, tree map[string]any, fromDebezium bool) meaning {
	for _, attribute := range []any{tree["connect.name"], tree["logicalType"]} {
		name, _ := attribute.(string)
		m := meanings[name]
		if t, ok := connect.TimeTypeOf(name, fromDebezium); ok {
			m = meaning{logical: connectForms[t.Form], time: t}
		}
		if m.fits(s) && (m.logical != decimal || m.readScale(tree)) {
			return m
		}
	}
	return meaning{}
}

func (m *meaning) fits(s *shape) bool {
	switch m.logical {
	case countedTime, connectTime:
		return s.kind == kindInt && m.time.Kind >= scalar.Day || s.kind == kindLong && m.time.Kind != scalar.Day
	case interval:
		return s.kind == kindFixed && s.size == 12
	case textTime:
		return s.kind == kindString
	case structuredTime:
		return s.kind == kindRecord && !slices.ContainsFunc(s.fields, func(f field) bool { return !isTimePart(f.shape) })
	case uuid:
		return s.kind == kindFixed && s.size == scalar.UUIDBytes
	case decimal:
		return s.kind == kindFixed || s.kind == kindBytes
	case bigDecimal:
		return s.kind == kindBytes
	case variableDecimal:
		return len(s.fields) == 2 && s.fields[0].shape.kind == kindInt && s.fields[1].shape.kind == kindBytes
	}
	return false
}

// isTimePart reports whether cursor.time can read a member of a structured time.
func isTimePart(s *shape) bool {
	if s.kind == kindUnion {
		return !slices.ContainsFunc(s.branches, func(b *shape) bool { return !isTimePart(b) })
	}
	return s.kind == kindNull || s.kind == kindInt || s.kind == kindLong || s.kind == kindString
}

func (m *meaning) readScale(tree map[string]any) (ok bool) {
	scale, precision := tree["scale"], tree["precision"]
	if parameters, ok := tree["connect.parameters"].(map[string]any); ok && scale == nil {
		scale, precision = parameters["scale"], parameters["connect.decimal.precision"]
	}
	m.precision, _ = integer(precision)
	m.scale, ok = integer(scale)
	return ok || scale == nil
}

// setCount sets an int or a long that has a meaning.
func (m *meaning) setCount(col *column.Column, row int, n int64) {
	switch kind := m.time.Kind; {
	case m.logical == connectTime:
		m.time.FromCount(n).Set(col, row)
	case kind == scalar.Day:
		col.SetDate(row, n*millisPerDay)
	case m.time.Unit == arrow.Millisecond:
		scalar.SetMillis(col, row, kind, n)
	default:
		scalar.TimeOf(kind, n, m.time.Unit).Set(col, row)
	}
}

// time reads a time that is text or a record, and reports whether it is one.
func (c *cursor) time(s *shape) (scalar.Time, bool) {
	if s.logical == textTime {
		return s.time.FromText(c.bytes())
	}
	var parts connect.Parts
	for _, f := range s.fields {
		part := f.shape
		if part.kind == kindUnion {
			part = part.branches[c.long()]
		}
		if part.kind == kindString {
			parts.SetText(f.name, c.bytes())
		} else if part.kind != kindNull {
			parts.SetInt(f.name, c.long())
		}
	}
	return s.time.FromParts(&parts)
}

// convert sets the value at c, which has a meaning and is not a count.
func (m *machine) convert(col *column.Column, row int, s *shape, c cursor) {
	if s.logical >= decimal {
		if digits, scale, ok := c.decimal(s); ok {
			m.decimals.Set(col, row, digits, scale)
		} else {
			col.SetBytes(row, digits)
		}
		return
	}
	if s.logical == textTime || s.logical == structuredTime {
		ahead := c
		if t, ok := ahead.time(s); ok {
			t.Set(col, row)
			return
		}
	}
	if s.kind == kindRecord {
		col.SetObject(row)
		return
	}
	data := c.data(s)
	switch s.logical {
	case uuid:
		var text [scalar.UUIDTextBytes]byte
		col.SetText(row, scalar.AppendUUID(text[:0], data))
	case interval:
		// A month has no length in milliseconds.
		if months, days, millis := splitInterval(data); months == 0 {
			col.SetInt(row, days*millisPerDay+millis)
		} else {
			col.SetObject(row)
		}
	default:
		if utf8.Valid(data) {
			col.SetText(row, data)
		} else {
			col.SetBytes(row, data)
		}
	}
}

func splitInterval(data []byte) (months, days, millis int64) {
	order := binary.LittleEndian
	return int64(order.Uint32(data)), int64(order.Uint32(data[4:])), int64(order.Uint32(data[8:]))
}
