package arrowipc

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/endian"
)

// Slots of the tables in Arrow's Schema.fbs.
const (
	schemaEndianness, schemaFields = 0, 1

	fieldName, fieldNullable, fieldTypeTag, fieldType, fieldDictionary, fieldChildren, fieldMetadata = 0, 1, 2, 3, 4, 5, 6

	pairKey, pairValue = 0, 1

	encodingID, encodingIndexType, encodingOrdered = 0, 1, 2
)

// schema is a parsed schema message. It does not change once built.
type schema struct {
	record layout
	arrow  *arrow.Schema
	// dictionaries are indexed by slot, and slots maps the stored ids to them.
	dictionaries []*layout
	slots        map[int64]int
	swapped      bool // values are not in this machine's byte order
}

// layout describes the body of a record batch or of a dictionary batch.
type layout struct {
	columns []*field
	nodes   []*field // the columns and all below them, in stored order
}

// field is a stored array and its place in a layout.
type field struct {
	arrow.Field
	path     string
	node     int
	children []*field
	slot     int // of the dictionary, if the type is one
	// storage is the stored type of an extension that is read as another type.
	storage arrow.DataType
}

type schemaParser struct {
	*schema
	fields, textBytes int
}

func parseSchema(t table) (*schema, error) {
	p := schemaParser{schema: &schema{
		slots:   map[int64]int{},
		swapped: (t.int(schemaEndianness, 2, 0) == 1) != endian.IsBigEndian,
	}}
	columns, err := p.children(t.vector(schemaFields, 4), "", 0)
	if !t.present() || t.buf.damaged {
		return nil, errors.New("the schema is damaged")
	}
	if err != nil {
		return nil, fmt.Errorf("schema: %w", err)
	}
	p.record.add(columns)
	p.record.columns = columns
	p.arrow = arrow.NewSchema(arrowFields(columns), nil)
	return p.schema, nil
}

func (l *layout) add(fields []*field) {
	for _, f := range fields {
		f.node = len(l.nodes)
		l.nodes = append(l.nodes, f)
		l.add(f.children)
	}
}

func (p *schemaParser) children(v vector, prefix string, depth int) ([]*field, error) {
	// Tables can be shared, so a small message can spell a huge schema.
	p.fields += v.len
	if p.fields > maxFields {
		return nil, fmt.Errorf("more than %d fields", maxFields)
	}
	if v.len > 0 && depth >= maxNesting {
		return nil, fmt.Errorf("types nest more than %d deep", maxNesting)
	}
	fields := make([]*field, v.len)
	for i := range fields {
		var err error
		if fields[i], err = p.field(v.table(i), prefix, depth); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

func (p *schemaParser) field(t table, prefix string, depth int) (*field, error) {
	name := t.text(fieldName)
	p.textBytes += len(prefix) + len(name)
	if p.textBytes > maxMetadataBytes {
		return nil, fmt.Errorf("more than %d MiB of names", maxMetadataBytes>>20)
	}
	f := &field{path: prefix + string(name)}
	f.Name, f.Nullable = f.path[len(prefix):], t.bool(fieldNullable)
	var err error
	if f.children, err = p.children(t.vector(fieldChildren, 4), f.path+".", depth+1); err != nil {
		return nil, err
	}
	f.Type, err = parseType(t.int(fieldTypeTag, 1, 0), t.table(fieldType), f.children)
	if err == nil {
		err = p.extend(f, t.vector(fieldMetadata, 4))
	}
	if encoding := t.table(fieldDictionary); err == nil && encoding.present() {
		err = p.encode(f, encoding)
	}
	if err != nil {
		return nil, f.blame(err)
	}
	return f, nil
}

// encode turns f into a column of indexes, and moves its type to a dictionary.
func (p *schemaParser) encode(f *field, encoding table) (err error) {
	t := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: f.Type, Ordered: encoding.bool(encodingOrdered)}
	if index := encoding.table(encodingIndexType); index.present() {
		if t.IndexType, err = parseInt(index); err != nil {
			return err
		}
	}
	id := encoding.int(encodingID, 8, 0)
	slot, shared := p.slots[id]
	if !shared {
		values := *f
		l := &layout{columns: []*field{&values}}
		l.add(l.columns)
		slot = len(p.dictionaries)
		p.slots[id], p.dictionaries = slot, append(p.dictionaries, l)
	} else if !arrow.TypeEqual(p.dictionaries[slot].columns[0].Type, f.Type) {
		// This also rules out a dictionary that contains itself.
		return fmt.Errorf("dictionary %d has another type in an earlier column", id)
	}
	f.Type, f.storage, f.children, f.slot = t, nil, nil, slot
	return nil
}

// columnError is a fault that has been traced to the innermost column.
type columnError struct {
	path  string
	cause error
}

func (e *columnError) Error() string { return fmt.Sprintf("column %.200q: %v", e.path, e.cause) }
func (e *columnError) Unwrap() error { return e.cause }

func (f *field) blame(err error) error {
	if _, blamed := errors.AsType[*columnError](err); blamed {
		return err
	}
	return &columnError{f.path, err}
}
