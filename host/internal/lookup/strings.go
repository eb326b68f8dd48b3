package lookup

import (
	"math/bits"

	"github.com/sluice-rules/sluice/host/internal/match"
)

// Strings is a set of byte strings. It takes about 20 bytes for each value, beside the text.
type Strings struct {
	index
	positions []uint32 // by slot
	offsets   []int    // value i is data[offsets[i]:offsets[i+1]]
	data      []byte
	// filter has three bits of one word set for each value, and so turns down all but
	// about one in a hundred of the others without a branch.
	filter   []uint64
	distinct int
	// HasLongNumbers says that a file has entries that a spreadsheet would round.
	HasLongNumbers bool
	// mends says that Match looks for what mend makes of a text.
	mends bool
}

// NewStrings returns the set of values, which may repeat.
func NewStrings(values []string) *Strings {
	size := 0
	for _, v := range values {
		size += len(v)
	}
	data, offsets := make([]byte, 0, size), make([]int, 1, len(values)+1)
	for _, v := range values {
		data = append(data, v...)
		offsets = append(offsets, len(data))
	}
	return indexStrings(data, offsets)
}

func indexStrings(data []byte, offsets []int) *Strings {
	s := &Strings{index: newIndex(len(offsets) - 1), offsets: offsets, data: data}
	s.positions = make([]uint32, s.slots())
	s.filter = make([]uint64, len(s.tags))
	for i := range len(offsets) - 1 {
		value := s.value(i)
		if hash := s.hashText(value); s.find(value, hash) < 0 {
			s.positions[s.add(hash)] = uint32(i)
			s.filter[s.home(hash)] |= marks(hash)
			s.distinct++
		}
	}
	return s
}

func marks(hash uint64) uint64 { return 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) }

func (s *Strings) value(i int) []byte { return s.data[s.offsets[i]:s.offsets[i+1]] }

func (s *Strings) find(b []byte, hash uint64) int {
	for group := s.home(hash); ; group = s.after(group) {
		tags := s.tags[group]
		for c := candidates(tags, hash); c != 0; c &= c - 1 {
			if i := int(s.positions[slot(group, c)]); string(s.value(i)) == string(b) {
				return i
			}
		}
		if !full(tags) {
			return -1
		}
	}
}

// Index returns the position of the first value that equals b, or -1.
func (s *Strings) Index(b []byte) int { return s.find(b, s.hashText(b)) }

// Len returns the number of distinct values.
func (s *Strings) Len() int { return s.distinct }

// Match implements match.Matcher.
func (s *Strings) Match(dst, need []uint64, col match.Column, _ *match.Scratch) {
	for w, word := range need {
		for word = s.sift(word, col, w*64); word != 0; word &= word - 1 {
			text := col.Row(w*64 + bits.TrailingZeros64(word))
			if s.mends && !isSound(text) {
				text = mend(text)
			}
			if s.Index(text) >= 0 {
				dst[w] |= word & -word
			}
		}
	}
}

// sift returns those of 64 rows from first that the filter lets through.
func (s *Strings) sift(rows uint64, col match.Column, first int) (passed uint64) {
	for ; rows != 0; rows &= rows - 1 {
		i := bits.TrailingZeros64(rows)
		text := col.Row(first + i)
		if s.mends && !isSound(text) {
			text = mend(text)
		}
		var hash uint64
		// The usual length of a key is spared a call.
		if len(text) >= 8 && len(text) <= 16 {
			hash = s.hashWords(text)
		} else {
			hash = s.hashText(text)
		}
		missing := marks(hash) &^ s.filter[s.home(hash)]
		passed |= ^(missing | -missing) >> 63 << (i & 63)
	}
	return passed
}
