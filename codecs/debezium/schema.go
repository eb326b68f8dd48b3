package debezium

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	"github.com/sluice-rules/sluice/codecs/internal/connect"
)

const (
	// maxSchemaBytes bounds the text of the schemas that a decoder remembers.
	maxSchemaBytes = 16 << 20
	maxScale       = 1 << 16
)

// kind says how Kafka Connect's JSON spells a value.
type kind uint8

const (
	kindNested kind = iota
	kindBytes
	kindFloat32
	kindDecimal
	// kindVariableDecimal is an object of a scale and a value.
	kindVariableDecimal
	kindTime
)

// shape describes a value that needs converting, or holds one that does. Every
// other value has the nil shape.
type shape struct {
	kind  kind
	scale int
	time  connect.TimeType
	// fields belong to a struct, and each to every value of an array or a map.
	fields map[string]*shape
	each   *shape
}

// isScalar reports whether an object of this shape stands for one value.
func (s *shape) isScalar() bool {
	return s != nil && (s.kind == kindVariableDecimal || s.kind == kindTime)
}

// field returns the shape of an object's member.
func (s *shape) field(name []byte) *shape {
	switch {
	case s == nil:
		return nil
	case s.each != nil:
		return s.each
	}
	return s.fields[string(name)]
}

func (s *shape) element() *shape {
	if s == nil {
		return nil
	}
	return s.each
}

// find returns the shape at a dotted path, whose dots may be part of a name.
func (s *shape) find(path []byte) *shape {
	if s == nil || len(path) == 0 {
		return s
	}
	for i, c := range path {
		if c == '.' {
			if found := s.field(path[:i]).find(path[i+1:]); found != nil {
				return found
			}
		}
	}
	return s.field(path)
}

// schema has the shapes of the rows that a record can give.
type schema struct {
	text                []byte
	flat, after, before *shape
	err                 error
}

var noSchema schema

// schemas compiles each distinct schema once.
type schemas struct {
	opField  string
	known    map[string]*schema
	bytes    int
	last     *schema
	lastText []byte
}

func (s *schemas) compile(text []byte) *schema {
	if string(text) == string(s.lastText) {
		return s.last
	}
	s.last = s.known[string(text)]
	if s.last == nil {
		s.bytes += len(text)
		if s.known == nil || s.bytes > maxSchemaBytes {
			s.known, s.bytes = map[string]*schema{}, len(text)
		}
		s.last = s.newSchema(text)
		s.known[string(text)] = s.last
	}
	s.lastText = s.last.text
	return s.last
}

func (s *schemas) newSchema(text []byte) *schema {
	out := &schema{text: append([]byte(nil), text...)}
	var root declaration
	err := json.Unmarshal(text, &root)
	if err == nil {
		out.flat, err = root.shape(connect.FromDebezium(string(text)))
	}
	if err != nil {
		out.err = fmt.Errorf("the event's schema cannot be used: %w", err)
	} else if out.flat != nil {
		out.after, out.before = s.rowShape(out.flat, "after"), s.rowShape(out.flat, "before")
	}
	return out
}

func (s *schemas) rowShape(envelope *shape, image string) *shape {
	row := &shape{fields: map[string]*shape{}}
	if own := envelope.fields[image]; own != nil {
		maps.Copy(row.fields, own.fields)
	}
	row.fields[s.opField], row.fields[beforeField], row.fields[sourceField] = nil, envelope.fields["before"], envelope.fields["source"]
	return row
}

// declaration is a schema as Kafka Connect's JSON converter writes it.
type declaration struct {
	Type, Name, Field string
	Parameters        struct{ Scale json.Number }
	Fields            []declaration
	Items, Values     *declaration
	Keys              *declaration
}

func (d *declaration) shape(fromDebezium bool) (*shape, error) {
	if d == nil {
		return nil, nil
	}
	if t, ok := connect.TimeTypeOf(d.Name, fromDebezium); ok {
		return &shape{kind: kindTime, time: t}, nil
	}
	switch {
	case d.Name == "io.debezium.data.VariableScaleDecimal":
		return &shape{kind: kindVariableDecimal}, nil
	case d.Name == "org.apache.kafka.connect.data.Decimal":
		scale, ok := parseScale([]byte(d.Parameters.Scale))
		if !ok {
			return nil, fmt.Errorf("the decimal %q needs a scale from %d to %d", d.Field, -maxScale, maxScale)
		}
		return &shape{kind: kindDecimal, scale: scale}, nil
	case d.Type == "bytes":
		return &shape{kind: kindBytes}, nil
	case d.Type == "float":
		return &shape{kind: kindFloat32}, nil
	case d.Type == "array":
		return d.Items.collection(fromDebezium)
	case d.Type == "map" && d.Keys != nil && d.Keys.Type == "string":
		return d.Values.collection(fromDebezium)
	}
	fields := map[string]*shape{}
	for i := range d.Fields {
		field, err := d.Fields[i].shape(fromDebezium)
		if err != nil {
			return nil, err
		}
		if field != nil {
			fields[d.Fields[i].Field] = field
		}
	}
	if len(fields) == 0 {
		return nil, nil
	}
	return &shape{fields: fields}, nil
}

// collection returns the shape of an array or a map of such values.
func (d *declaration) collection(fromDebezium bool) (*shape, error) {
	each, err := d.shape(fromDebezium)
	if each == nil {
		return nil, err
	}
	return &shape{each: each}, nil
}

func parseScale(text []byte) (int, bool) {
	scale, err := strconv.Atoi(string(text))
	return scale, err == nil && scale >= -maxScale && scale <= maxScale
}
