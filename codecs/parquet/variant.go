package parquet

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// variants builds a node that is a VARIANT as text that holds JSON, so that paths reach
// into it as into any other.
func (a *assembler) variants(n *node, s slots) arrow.ArrayData {
	stored := array.NewStructData(a.nest(n, s, s.length))
	var one []byte
	var text buffer[byte]
	var offsets buffer[int32]
	ends := offsets.extend(s.length + 1)
	ends[0] = 0
	for i := range s.length {
		if stored.IsValid(i) {
			one = columnar.AppendVariant(one[:0], stored, i)
			copy(text.extend(len(one)), one)
		}
		ends[i+1] = int32(len(text))
	}
	return array.NewData(arrow.BinaryTypes.String, s.length, columnar.Wrap(s.validity, a.own(offsets.bytes()), a.own(text)), nil, s.nulls, 0)
}
