package protobuf

import (
	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// variantJSON returns what v holds, if it is a sound variant.
func (t *tree) variantJSON(v value) ([]byte, bool) {
	if v.message.meaning != encodedVariant {
		return nil, false
	}
	text, err := t.printVariant(v, codecs.MaxRecordBytes)
	if err != nil {
		return nil, false
	}
	return text, true
}

func (t *tree) printVariant(v value, most int) ([]byte, error) {
	return columnar.AppendEncodedVariant(nil, t.bytes(t.member(v, 0).bits), t.bytes(t.member(v, 1).bits), most)
}

// writeVariant writes what a variant holds. To a damaged one, every path gives an
// object, which rules report as a mismatch.
func (p *projector) writeVariant(v value, node *column.Node, row int) {
	// The text lives only during this call, so it must fit as it grows, but is not paid for.
	most := p.allowance.Left() / 2
	text, err := p.printVariant(v, min(most, codecs.MaxRecordBytes))
	excess := 0
	if len(text) > most {
		excess = 2 * len(text)
	}
	// Spending nothing still ends a decoding that was cancelled.
	p.allowance.Spend(excess)
	if err != nil {
		node.SetObjects(row)
	} else {
		node.SetJSON(row, text)
	}
}
