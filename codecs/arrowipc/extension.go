package arrowipc

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

// extensions are the canonical extension types that mean something other than
// their storage. They are read as Parquet's types of the same meaning are.
var extensions = map[string]struct{ storage, read arrow.DataType }{
	"arrow.uuid":  {&arrow.FixedSizeBinaryType{ByteWidth: scalar.UUIDBytes}, arrow.BinaryTypes.String},
	"arrow.bool8": {arrow.PrimitiveTypes.Int8, arrow.FixedWidthTypes.Boolean},
}

// extend gives f the type of the extension that its metadata names, if any, or marks it as JSON.
func (p *schemaParser) extend(f *field, metadata vector) error {
	id := f.Type.ID()
	isText := id == arrow.STRING || id == arrow.LARGE_STRING || id == arrow.STRING_VIEW
	if !isText && id != arrow.FIXED_SIZE_BINARY && id != arrow.INT8 && id != arrow.STRUCT {
		return nil
	}
	// Fields can share one vector, so each entry counts as a byte of the schema.
	p.textBytes += metadata.len
	if p.textBytes > maxMetadataBytes {
		return fmt.Errorf("more than %d MiB of metadata", maxMetadataBytes>>20)
	}
	name := metadata.valueOf(columnar.ExtensionKey)
	switch e, known := extensions[name]; {
	case isText && name == columnar.JSONExtension:
		f.Metadata = columnar.JSONMetadata
	case id == arrow.STRUCT && (name == "arrow.parquet.variant" || name == "parquet.variant"):
		f.Type, f.storage, f.Metadata = arrow.BinaryTypes.String, f.Type, columnar.VariantMetadata
	case known && arrow.TypeEqual(f.Type, e.storage):
		f.Type, f.storage = e.read, e.storage
	}
	return nil
}

// extension loads a field that has a storage type, and converts its values.
func (l *loader) extension(f *field, n node, rows span, validity []byte, nulls int) (arrow.ArrayData, error) {
	if f.storage.ID() == arrow.STRUCT {
		return l.variants(f, rows, validity, nulls)
	}
	stored, err := l.fixed(f.storage, n.first+1, rows)
	if err != nil {
		return nil, err
	}
	count := int(rows.len)
	if f.Type.ID() == arrow.BOOL {
		bits := l.arena.alloc((count + 7) / 8)
		clear(bits)
		for i, b := range stored {
			bitutil.SetBitTo(bits, i, b != 0)
		}
		return array.NewData(f.Type, count, columnar.Wrap(validity, bits), nil, nulls, 0), nil
	}
	if err := l.charge(rows.len * (scalar.UUIDTextBytes + 4)); err != nil {
		return nil, err
	}
	offsets, text := l.arena.alloc(4*(count+1)), l.arena.alloc(scalar.UUIDTextBytes * count)[:0]
	ends := arrow.GetData[int32](offsets)
	ends[0] = 0
	for i := range count {
		text = scalar.AppendUUID(text, stored[i*scalar.UUIDBytes:])
		ends[i+1] = int32(len(text))
	}
	return array.NewData(f.Type, count, columnar.Wrap(validity, offsets, text), nil, nulls, 0), nil
}

// variants loads a field of variants as text that holds JSON.
func (l *loader) variants(f *field, rows span, validity []byte, nulls int) (arrow.ArrayData, error) {
	children, err := l.arrays(f.children, rows)
	if err != nil {
		return nil, err
	}
	return columnar.Variants(array.NewData(f.storage, int(rows.len), columnar.Wrap(validity), children, nulls, 0), l.charge)
}
