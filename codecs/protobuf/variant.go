package protobuf

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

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

// treeBytes is the most that a byte of JSON takes once it is decoded into maps and slices.
const treeBytes = 64

// writeVariant writes what a variant holds. To a damaged one, every path gives an
// object, which rules report as a mismatch.
func (p *projector) writeVariant(v value, node *column.Node, row int) {
	// The tree lives only during this call, so it must fit, but is not paid for.
	most := p.allowance.Left() / treeBytes
	text, err := p.printVariant(v, min(most, codecs.MaxRecordBytes))
	excess := 0
	if len(text) > most {
		excess = len(text) * treeBytes
	}
	// Spending nothing still ends a decoding that was cancelled.
	p.allowance.Spend(excess)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var held any
	if err != nil || decoder.Decode(&held) != nil {
		node.SetObjects(row)
		return
	}
	writeJSON(held, node, row)
}

func writeJSON(v any, node *column.Node, row int) {
	col := node.Column
	if members, ok := v.(map[string]any); ok {
		if col != nil {
			col.SetObject(row)
		}
		// A key with dots may spell the path of a nested one, and then the order counts.
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if child := node.Child([]byte(key)); child != nil {
				writeJSON(members[key], child, row)
			}
		}
	}
	if col == nil {
		return
	}
	switch v := v.(type) {
	case bool:
		col.SetBool(row, v)
	case string:
		col.SetText(row, []byte(v))
	case json.Number:
		if whole, err := strconv.ParseInt(string(v), 10, 64); err == nil {
			col.SetInt(row, whole)
		} else {
			setFloat(col, row, []byte(v))
		}
	case []any:
		if !col.SetList(row) {
			return
		}
		for _, element := range v {
			at := col.AddElement(row)
			if col.Elements == nil {
				return
			}
			writeJSON(element, col.Elements.Root, at)
		}
	}
}
