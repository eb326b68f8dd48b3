// Package table writes record batches as an Arrow stream, a Parquet file or an Avro container.
package table

import (
	"bytes"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// A row group waits in memory, and is a reader's unit of parallel work.
const (
	groupRows  = 1 << 17
	groupBytes = 64 << 20
)

// Writer takes batches of one schema. Close ends the file, and leaves the
// underlying writer open.
type Writer interface {
	Write(arrow.RecordBatch) error
	Close() error
}

// Format is a kind of file that starts with its schema.
type Format struct {
	// Holds says whether a column that was stored or declared with a type can be written as it is.
	Holds func(arrow.DataType) bool
	// Unions says that it also takes a column that was built as a union of JSON's kinds.
	Unions bool
	// Open starts a file. warn hears of each field that changes its name.
	Open func(to io.Writer, schema *arrow.Schema, warn func(string)) (Writer, error)
}

// The formats.
var (
	Arrow   = Format{Holds: func(arrow.DataType) bool { return true }, Unions: true, Open: newArrow}
	Parquet = Format{Holds: parquetHolds, Open: newParquet}
	Avro    = Format{Holds: avroHolds, Unions: true, Open: newAvro}
)

func newArrow(to io.Writer, schema *arrow.Schema, _ func(string)) (Writer, error) {
	return ipc.NewWriter(to, ipc.WithSchema(schema)), nil
}

// Marshal returns a batch as a whole Arrow IPC stream.
func Marshal(dst []byte, record arrow.RecordBatch) ([]byte, error) {
	buffer := bytes.NewBuffer(dst)
	w := ipc.NewWriter(buffer, ipc.WithSchema(record.Schema()))
	if err := w.Write(record); err != nil {
		return dst, err
	}
	err := w.Close()
	return buffer.Bytes(), err
}

// Unmarshal undoes [Marshal], into memory of its own.
func Unmarshal(stream []byte) (arrow.RecordBatch, error) {
	r, err := ipc.NewReader(bytes.NewReader(stream))
	if err != nil {
		return nil, err
	}
	// The reader is left to the collector, since releasing it ends the batch.
	return r.Read()
}

// Schema returns the schema of the batch that [Unmarshal] would give.
func Schema(stream []byte) (*arrow.Schema, error) {
	r, err := ipc.NewReader(bytes.NewReader(stream))
	if err != nil {
		return nil, err
	}
	defer r.Release()
	return r.Schema(), nil
}

type parquetWriter struct {
	file *pqarrow.FileWriter
	to   *latch
	held uint64
}

// latch keeps a write's error from the libraries, which turn some into panics and
// reword the rest. It also hides that the writer is a file, which they would close or read.
type latch struct {
	to  io.Writer
	err error
}

func (l *latch) Write(data []byte) (int, error) {
	if l.err == nil {
		_, l.err = l.to.Write(data)
	}
	return len(data), nil
}

func (l *latch) or(err error) error {
	if l.err != nil {
		return l.err
	}
	return err
}

func newParquet(to io.Writer, schema *arrow.Schema, _ func(string)) (Writer, error) {
	w := &parquetWriter{to: &latch{to: to}}
	properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy), parquet.WithMaxRowGroupLength(groupRows))
	var err error
	w.file, err = pqarrow.NewFileWriter(schema, w.to, properties, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
	return w, w.to.or(err)
}

func (w *parquetWriter) Write(record arrow.RecordBatch) error {
	if w.held >= groupBytes {
		if err := w.file.NewBufferedRowGroupChecked(); err != nil {
			return w.to.or(err)
		}
		w.held = 0
	}
	for _, column := range record.Columns() {
		w.held += column.Data().SizeInBytes()
	}
	return w.to.or(w.file.WriteBuffered(record))
}

func (w *parquetWriter) Close() error { return w.to.or(w.file.Close()) }

func parquetHolds(t arrow.DataType) bool {
	switch id := t.ID(); id {
	case arrow.DECIMAL128, arrow.DECIMAL256:
		d := t.(arrow.DecimalType)
		return 0 <= d.GetScale() && d.GetScale() <= d.GetPrecision()
	case arrow.NULL, arrow.BOOL, arrow.STRING, arrow.LARGE_STRING, arrow.BINARY, arrow.LARGE_BINARY, arrow.FIXED_SIZE_BINARY,
		arrow.DATE32, arrow.DATE64, arrow.TIMESTAMP, arrow.TIME32, arrow.TIME64:
		return true
	default:
		return arrow.IsInteger(id) || arrow.IsFloating(id) || holdsParts(t, parquetHolds)
	}
}

// holdsParts says whether a type is JSON text, or a struct, list or map, made of types that are held.
func holdsParts(t arrow.DataType, holds func(arrow.DataType) bool) bool {
	switch t := t.(type) {
	case *arrow.StructType, *arrow.ListType, *arrow.LargeListType, *arrow.MapType:
		fields := t.(arrow.NestedType).Fields()
		return len(fields) > 0 && !slices.ContainsFunc(fields, func(f arrow.Field) bool { return !holds(f.Type) })
	case *extensions.JSONType:
		return holds(t.StorageType())
	}
	return false
}
