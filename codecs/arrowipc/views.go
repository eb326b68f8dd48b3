package arrowipc

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
)

// A view is four 32-bit words: the length, then either the bytes themselves or
// their first four, the number of their data buffer and their offset in it.
const (
	viewBytes  = 16
	viewInline = 12

	viewLength, viewBuffer, viewOffset = 0, 2, 3

	// readCost is about how many bytes can be copied in the time of one read call.
	readCost = 2048
)

// views loads a string or binary view array with only the data that the range
// refers to.
func (l *loader) views(f *field, n node, rows span, validity []byte) (content, error) {
	raw, err := l.fetch(n.first+1, span{rows.start * viewBytes, rows.len * viewBytes})
	if err != nil {
		return content{}, err
	}
	raw = l.own(raw)
	words := arrow.GetData[int32](raw)
	first := n.first + 2
	covered := make([]span, n.end-first)
	var needed int64
	for i := range int(rows.len) {
		view := words[4*i:][:4]
		if isNull(validity, i) {
			clear(view)
			continue
		}
		if l.batch.schema.swapped {
			swapView(raw[viewBytes*i:], view)
		}
		length, buffer, at := view[viewLength], int(view[viewBuffer]), view[viewOffset]
		if uint32(length) <= viewInline {
			continue
		}
		if length < 0 || at < 0 || uint(buffer) >= uint(len(covered)) {
			return content{}, fmt.Errorf("a view of %d bytes at %d in data buffer %d of %d is impossible", length, at, buffer, len(covered))
		}
		covered[buffer] = cover(covered[buffer], span{int64(at), int64(length)})
		needed += int64(length)
	}
	var spread int64
	for _, s := range covered {
		spread += s.len
	}
	var data [][]byte
	if !l.inPlace() && spread-needed > min(rows.len*readCost, chunkBytes) {
		data, err = l.gatherViews(words, first)
	} else {
		data, err = l.coverViews(words, first, covered)
	}
	if err != nil {
		return content{}, fmt.Errorf("a view points past the data: %w", err)
	}
	if l.validation == Full {
		err = checkViews(raw, data, rows, l.checksText(f))
	}
	return content{buffers: append([][]byte{raw}, data...)}, err
}

func swapView(raw []byte, view []int32) {
	slices.Reverse(raw[:4])
	if view[viewLength] > viewInline {
		slices.Reverse(raw[8:12])
		slices.Reverse(raw[12:16])
	}
}

// coverViews fetches one span of each data buffer, and points the views into it.
func (l *loader) coverViews(words []int32, first int, covered []span) ([][]byte, error) {
	data := make([][]byte, len(covered))
	for i, s := range covered {
		var err error
		if data[i], err = l.fetch(first+i, s); err != nil {
			return nil, err
		}
	}
	for view := range slices.Chunk(words, 4) {
		if view[viewLength] > viewInline {
			view[viewOffset] -= int32(covered[view[viewBuffer]].start)
		}
	}
	return data, nil
}

// gatherViews fetches value by value. Sorting a table scatters its views, and
// the spans of any chunk then cover the whole of a large batch.
func (l *loader) gatherViews(words []int32, first int) ([][]byte, error) {
	var data []byte
	for view := range slices.Chunk(words, 4) {
		if view[viewLength] > viewInline {
			value, err := l.fetch(first+int(view[viewBuffer]), span{int64(view[viewOffset]), int64(view[viewLength])})
			if err != nil {
				return nil, err
			}
			view[viewBuffer], view[viewOffset] = 0, int32(len(data))
			data = append(data, value...)
		}
	}
	return [][]byte{data}, nil
}

func checkViews(raw []byte, data [][]byte, rows span, text bool) error {
	words := arrow.GetData[int32](raw)
	for i := range int(rows.len) {
		view, inline := words[4*i:][:4], raw[viewBytes*i+4:][:viewInline]
		value := inline
		if view[viewLength] > viewInline {
			value = data[view[viewBuffer]][view[viewOffset]:]
			if !bytes.HasPrefix(value, inline[:4]) {
				return fmt.Errorf("value %d does not start as its view says", rows.start+int64(i)+1)
			}
		}
		if text && !utf8.Valid(value[:view[viewLength]]) {
			return notUTF8(rows, i)
		}
	}
	return nil
}
