package pipeline

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/scalar"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// Field is a value that all the records of a [Work] share, such as the key of a
// partition folder. A record that has a value of that name keeps its own.
type Field struct {
	Name, Text string
	// Integer says that the field is a 64-bit integer, which Text spells as JSON does.
	Integer bool
	// Null says that the field has no value, whatever Text is.
	Null bool
}

func (f *Field) appendJSON(dst []byte) []byte {
	switch {
	case f.Null:
		return append(dst, "null"...)
	case f.Integer:
		return append(dst, f.Text...)
	}
	return jsontext.AppendString(dst, f.Text)
}

// appendColumn adds the field to the columns of a batch, as an integer or as text.
func (f *Field) appendColumn(fields []arrow.Field, columns []arrow.Array, rows int64, integer bool) ([]arrow.Field, []arrow.Array, error) {
	var value scalar.Scalar = scalar.NewStringScalar(f.Text)
	if integer {
		n, _ := strconv.ParseInt(f.Text, 10, 64)
		value = scalar.NewInt64Scalar(n)
	}
	if f.Null {
		value = scalar.MakeNullScalar(value.DataType())
	}
	column, err := scalar.MakeArrayFromScalar(value, int(rows), memory.DefaultAllocator)
	return append(fields, arrow.Field{Name: f.Name, Type: value.DataType(), Nullable: true}), append(columns, column), err
}

// withFields returns a batch that has the shared fields too, and lives as long as decoded.
// Their columns come last, and the host takes a value from the first column that has one.
func withFields(decoded *codecs.Batch, shared []Field, keep []string) (_ *codecs.Batch, err error) {
	if len(shared) == 0 || decoded.Columns.NumRows() == 0 {
		return decoded, nil
	}
	joined, record := *decoded, decoded.Columns
	fields, columns := record.Schema().Fields(), slices.Clone(record.Columns())
	for _, f := range shared {
		views, isRead := decoded.Views.FieldsByName(f.Name)
		if !isRead {
			continue
		}
		asNumber := slices.ContainsFunc(views, func(view arrow.Field) bool { return arrow.IsFloating(view.Type.ID()) })
		if fields, columns, err = f.appendColumn(fields, columns, record.NumRows(), f.Integer && asNumber); err != nil {
			return nil, err
		}
	}
	if len(columns) > int(record.NumCols()) {
		joined.Columns = array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, record.NumRows())
	}
	rows := &fieldRows{Rows: decoded.Rows, shared: shared, keep: keep}
	joined.Rows = rows
	if _, ok := decoded.Rows.(codecs.StoredRows); ok {
		joined.Rows = storedFieldRows{rows}
	}
	return &joined, nil
}

// fieldRows prints records with their shared fields.
type fieldRows struct {
	codecs.Rows
	shared []Field
	keep   []string
	key    []byte
}

func (r *fieldRows) AppendKept(dst []byte, row, field int) ([]byte, error) {
	out, err := r.Rows.AppendKept(dst, row, field)
	if err != nil || string(out[len(dst):]) != "null" {
		return out, err
	}
	for i := range r.shared {
		if r.shared[i].Name == r.keep[field] {
			return r.shared[i].appendJSON(out[:len(dst)]), nil
		}
	}
	return out, nil
}

func (r *fieldRows) AppendJSON(dst []byte, row int) ([]byte, error) {
	start := len(dst)
	dst, err := r.Rows.AppendJSON(dst, row)
	if err != nil {
		return dst, err
	}
	for i := range r.shared {
		f := &r.shared[i]
		r.key = jsontext.AppendString(r.key[:0], f.Name)
		if end, isNull := findMember(dst[start:], r.key, f.Name); isNull {
			dst = slices.Replace(dst, start+end-len("null"), start+end, f.appendJSON(nil)...)
		} else if end == 0 {
			dst = bytes.TrimRight(dst[:bytes.LastIndexByte(dst, '}')], " \t")
			if dst[len(dst)-1] != '{' {
				dst = append(dst, ',')
			}
			dst = append(f.appendJSON(append(append(dst, r.key...), ':')), '}')
		}
	}
	return dst, nil
}

// findMember returns where the value of a name ends in a valid JSON object, or 0.
// Most objects lack the key, which is the name as JSON, and are not parsed.
func findMember(object, key []byte, name string) (end int, isNull bool) {
	if !bytes.Contains(object, key) && !bytes.Contains(object, []byte(`\u`)) {
		return 0, false
	}
	members := json.NewDecoder(bytes.NewReader(object))
	var value json.RawMessage
	for _, err := members.Token(); err == nil && members.More(); {
		found, _ := members.Token()
		err = members.Decode(&value)
		if found == name {
			end, isNull = int(members.InputOffset()), string(value) == "null"
		}
	}
	return end, isNull
}

// Schema implements [codecs.TypedRows]. It is nil when the format declares no types.
func (r *fieldRows) Schema(row int) *arrow.Schema {
	if typed, ok := r.Rows.(codecs.TypedRows); ok {
		return typed.Schema(row)
	}
	return nil
}

// NonFinite implements [codecs.LossyRows].
func (r *fieldRows) NonFinite() int {
	if lossy, ok := r.Rows.(codecs.LossyRows); ok {
		return lossy.NonFinite()
	}
	return 0
}

type storedFieldRows struct{ *fieldRows }

// Stored implements [codecs.StoredRows].
func (r storedFieldRows) Stored() (arrow.RecordBatch, error) {
	record, err := r.Rows.(codecs.StoredRows).Stored()
	if err != nil {
		return nil, err
	}
	schema := record.Schema()
	fields, columns := schema.Fields(), slices.Clone(record.Columns())
	for _, f := range r.shared {
		if schema.HasField(f.Name) {
			continue
		}
		if fields, columns, err = f.appendColumn(fields, columns, record.NumRows(), f.Integer); err != nil {
			return nil, err
		}
	}
	metadata := schema.Metadata()
	return array.NewRecordBatch(arrow.NewSchema(fields, &metadata), columns, record.NumRows()), nil
}
