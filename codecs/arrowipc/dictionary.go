package arrowipc

import (
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// dictionary is one version of a dictionary: a stored batch, added to an earlier
// version if it is a delta. The first worker that needs it loads it for all.
// Locks are taken from later versions to earlier ones, and from outer types to
// inner ones.
type dictionary struct {
	stored int64 // bytes, with those of earlier versions

	mu sync.Mutex
	// earlier and added are dropped once values is set.
	earlier *dictionary
	added   *batch
	values  arrow.Array
	loaded  int64 // the bytes that values was charged
}

// load returns the dictionary's values, checked as parent checks its own.
func (d *dictionary) load(parent *loader) (arrow.Array, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.values != nil {
		return d.values, nil
	}
	l := loader{validation: parent.validation, allowance: parent.allowance}
	var parts []arrow.Array
	batches := []*batch{d.added}
	for version := d.earlier; version != nil; {
		version.mu.Lock()
		earlier := version.earlier
		if version.values != nil {
			parts, l.loaded = append(parts, version.values), version.loaded
		} else {
			batches = append(batches, version.added)
		}
		version.mu.Unlock()
		version = earlier
	}
	for _, b := range slices.Backward(batches) {
		l.batch = b
		data, err := l.array(b.layout.columns[0], span{0, b.rows})
		if err != nil {
			return nil, fmt.Errorf("dictionary of %w", err)
		}
		parts = append(parts, array.MakeFromData(data))
	}
	values, err := columnar.Concatenate(parts)
	if err != nil {
		return nil, fmt.Errorf("a delta cannot be added to the dictionary: %w", err)
	}
	d.values, d.loaded, d.earlier, d.added = values, l.loaded, nil, nil
	return values, nil
}

// dictionaryValues returns the dictionary of a column. A stream may put off
// sending one for as long as the column is all null.
func (l *loader) dictionaryValues(f *field) (arrow.Array, error) {
	if d := l.batch.dictionaries[f.slot]; d != nil {
		return d.load(l)
	}
	return array.MakeArrayOfNull(memory.DefaultAllocator, f.Type.(*arrow.DictionaryType).ValueType, 0), nil
}

func (l *loader) encoded(f *field, n node, rows span, validity []byte, nulls int) (arrow.ArrayData, error) {
	values, err := l.dictionaryValues(f)
	if err != nil {
		return nil, err
	}
	index := f.Type.(*arrow.DictionaryType).IndexType.(arrow.FixedWidthDataType)
	indexes, err := l.values(n.first+1, rows, index.Bytes())
	if err != nil {
		return nil, err
	}
	if l.batch.dictionaries[f.slot] == nil && int64(nulls) < rows.len {
		return nil, errNoDictionary
	}
	if l.validation != Trusted {
		check := checkIndexes[uint64]
		switch index.Bytes() {
		case 1:
			check = checkIndexes[uint8]
		case 2:
			check = checkIndexes[uint16]
		case 4:
			check = checkIndexes[uint32]
		}
		size := uint64(values.Len())
		if arrow.IsSignedInteger(index.ID()) {
			size = min(size, 1<<(index.BitWidth()-1))
		}
		if indexes, err = check(l, indexes, validity, size); err != nil {
			return nil, err
		}
	}
	return array.NewDataWithDictionary(f.Type, int(rows.len), columnar.Wrap(validity, indexes), nulls, 0, values.Data().(*array.Data)), nil
}

// checkIndexes also zeroes stray indexes under nulls, so that a kernel may gather
// without looking at validity.
func checkIndexes[T uint8 | uint16 | uint32 | uint64](l *loader, raw, validity []byte, size uint64) ([]byte, error) {
	indexes := arrow.GetData[T](raw)
	var highest T
	for _, index := range indexes {
		highest = max(highest, index)
	}
	if uint64(highest) < size {
		return raw, nil
	}
	raw = l.clone(raw)
	indexes = arrow.GetData[T](raw)
	for i, index := range indexes {
		if isNull(validity, i) {
			indexes[i] = 0
		} else if uint64(index) >= size {
			return nil, fmt.Errorf("index %d is outside a dictionary of %d values", index, size)
		}
	}
	return raw, nil
}
