package json

import (
	"bytes"
	"iter"
)

// The functions here look at a message in UTF-8 without decoding it.

func itemsOf(message []byte, path string) iter.Seq[item] {
	return func(yield func(item) bool) {
		f := framer{text: padded(nil, message), at: position{line: 1}, path: path, final: true, scanner: new(scanner)}
		for !f.starved {
			f.items = f.items[:0]
			// With one item at a time, no line is passed on unread.
			f.frame(1)
			for _, it := range f.items {
				if !yield(it) {
					return
				}
			}
		}
	}
}

// Count returns how many records, good and bad, a message holds.
func (f Format) Count(message []byte) (records int) {
	for range itemsOf(message, f.path()) {
		records++
	}
	return records
}

// Split makes a message of each object in a message or in its outermost arrays. One that
// holds anything else stays whole, for a decoder to judge.
func Split(message []byte) (messages [][]byte) {
	for it := range itemsOf(message, "") {
		if it.kind != itemObject {
			return [][]byte{message}
		}
		messages = append(messages, message[it.start:it.end])
	}
	return messages
}

// Valid reports whether a message is a sequence of JSON values.
func Valid(message []byte) bool {
	message = bytes.TrimPrefix(message, []byte(byteOrderMark))
	s, p := new(scanner), cursorAt(padded(nil, message))
	for i := s.space(p, 0); i < len(message); i = s.space(p, i) {
		i = s.skip(p, i, 0)
		if i == failed {
			return false
		}
	}
	return true
}
