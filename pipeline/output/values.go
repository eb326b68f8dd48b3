package output

import (
	"bytes"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
)

// ValuesKey is the key of a decision that holds the rule file's outputs.
const ValuesKey = "values"

func (s *selection) appendValues(dst []byte) ([]byte, error) {
	return s.batch.AppendValues(dst, s.index)
}

// appendEventWithValues appends the record, with the outputs and the mark of a timer as more members.
func (s *selection) appendEventWithValues(dst []byte) (_ []byte, err error) {
	start := len(dst)
	dst, err = s.batch.Rows.AppendJSON(dst, s.index)
	if err == nil && s.batch.OfTimers() {
		dst = append(openMember(dst, start, TimerKey), "true}"...)
	}
	if err != nil || len(s.outputs) == 0 {
		return dst, err
	}
	dst, err = s.appendValues(openMember(dst, start, ValuesKey))
	return append(dst, '}'), err
}

// openMember opens the object at dst[start:] again, and adds a key. That hides
// none of the object's: while it is taken, it gets another _ in front.
func openMember(dst []byte, start int, key string) []byte {
	underscores := 0
	for name := range jsontext.Members(dst[start:]) {
		prefix, ok := bytes.CutSuffix(jsontext.Unescape(name), []byte(key))
		if ok && len(bytes.TrimLeft(prefix, "_")) == 0 {
			underscores = max(underscores, len(prefix)+1)
		}
	}
	dst = bytes.TrimRight(dst[:bytes.LastIndexByte(dst, '}')], " \t")
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	dst = append(dst, '"')
	for range underscores {
		dst = append(dst, '_')
	}
	return append(append(dst, key...), '"', ':')
}

// columnTypes are those of the outputs that have one type in every record.
var columnTypes = map[host.Type]arrow.DataType{
	host.BooleanType: arrow.FixedWidthTypes.Boolean,
	host.NumberType:  arrow.PrimitiveTypes.Float64,
	host.TextType:    arrow.BinaryTypes.String,
	host.TimeType:    arrow.FixedWidthTypes.Timestamp_ms,
}

// streamType is the type of values in an Arrow stream, which is fixed before any record is
// seen. So an output whose type can vary is text. A field can, since it may hold an array.
func streamType(outputs []host.Output) arrow.DataType {
	fields := make([]arrow.Field, len(outputs))
	for i, output := range outputs {
		fields[i] = arrow.Field{Name: output.Name, Type: columnTypes[output.Type], Nullable: true}
		if fields[i].Type == nil || output.Field != "" {
			fields[i].Type = arrow.BinaryTypes.String
		}
	}
	return arrow.StructOf(fields...)
}

// appendStruct adds the current decision's outputs to a column of their streamType.
func (r *recorder) appendStruct(values *array.StructBuilder) (err error) {
	values.Append(true)
	for i := range r.outputs {
		v := r.batch.Result.Output(i, r.index)
		if v.Type == host.NullType {
			values.FieldBuilder(i).AppendNull()
			continue
		}
		switch column := values.FieldBuilder(i).(type) {
		case *array.BooleanBuilder:
			column.Append(v.Bool)
		case *array.TimestampBuilder:
			column.Append(arrow.Timestamp(v.Time.UnixMilli()))
		case *array.Float64Builder:
			if v.IsInt && (v.Float >= 1<<63 || int64(v.Float) != v.Int) {
				return fmt.Errorf("row %d: the float64 column of %s would round %s, which is %d; make it text with TRY_CAST(... AS VARCHAR), or use %s",
					r.row, ArrowIPC, r.outputs[i].Name, v.Int, Parquet)
			}
			column.Append(v.Float)
		case *array.StringBuilder:
			r.event, err = r.batch.AppendValue(r.event[:0], i, r.index)
			if err != nil {
				return err
			}
			column.BinaryBuilder.Append(r.unquote(r.event))
		}
	}
	return nil
}

// unquote returns what a JSON string holds, and any other JSON as it is, until the next call.
func (s *selection) unquote(value []byte) []byte {
	if value[0] != '"' {
		return value
	}
	s.unquoted = jsontext.AppendUnescaped(s.unquoted[:0], value[1:len(value)-1])
	return s.unquoted
}
