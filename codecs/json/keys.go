package json

import (
	"math/bits"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

// Bounds on what a decoder remembers. Other keys are looked up each time.
const (
	maxKeys     = 1 << 14
	maxKeyBytes = 256
)

// target says what becomes of a value. The zero target only validates it.
type target struct {
	col  *column.Column
	kept []int
	// fields is set if anything inside an object is wanted, and elements likewise
	// for an array.
	fields   *scope
	elements *target
	// complex says that kept or fields is set, so that the assembly leaves the value alone.
	complex bool
}

// key is a spelling of a key that has occurred in a scope.
type key struct {
	// head is the start of text, and mask covers the bytes of it that exist.
	head, mask [2]uint64
	// text is the key with its quotes and a colon. It has padding.
	text string
	// next is the key that followed this one last time.
	next *key
	// guessable is false if text must be mended before it is printed.
	guessable bool
	target
}

// scope holds the keys of the objects at one path.
type scope struct {
	node *column.Node
	// start.next is the first key of the last object.
	start key
	// stranger stands for any key that is not remembered. Each scope has its own,
	// so that its guess is never a key of another.
	stranger key
	// table is open-addressed, a power of two long, and at most a quarter full.
	table []*key
	count int
	// visit is the projector's when an object was last entered.
	visit uint64
}

// noKey matches nothing.
var noKey = &key{head: [2]uint64{1}, text: string(make([]byte, padding))}

// startsAt reports whether the first 16 bytes of the key's text are at i.
func (k *key) startsAt(p cursor, i int) bool {
	return (p.word(i)&k.mask[0]^k.head[0])|(p.word(i+8)&k.mask[1]^k.head[1]) == 0
}

// endsAt reports whether the rest of a text longer than 16 bytes is there too.
func (k *key) endsAt(p cursor, i int) bool {
	text, last := cursorOf(k.text), len(k.text)-8
	for j := 16; j < last; j += 8 {
		if p.word(i+j) != text.word(j) {
			return false
		}
	}
	return p.word(i+last) == text.word(last)
}

// mixes are odd numbers with no pattern, by which hashKey multiplies words in turn.
var mixes = [4]uint64{0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 0xd6e8feb86659fd93}

// hashKey hashes the size bytes of a quoted key. The assembly does the same.
func hashKey(p cursor, size int) int {
	var h uint64
	for i := 0; i < size; i += 8 {
		if i%32 == 0 {
			h = bits.RotateLeft64(h, 29) * mixes[0]
		}
		h += (p.word(i) & (1<<uint(8*(size-i)) - 1)) * mixes[i/8%4]
	}
	return int(bits.ReverseBytes64(h))
}

// find returns the key that is spelled as the size bytes at p, or nil.
func (sc *scope) find(p cursor, size int) *key {
	for slot := hashKey(p, size); ; slot++ {
		k := sc.table[slot&(len(sc.table)-1)]
		if k == nil {
			return nil
		}
		if len(k.text) == size+1 && (size < 16 && k.startsAt(p, 0) || k.text[:size] == string(p.slice(0, size))) {
			return k
		}
	}
}

func (sc *scope) add(quoted []byte, to *target) *key {
	text := make([]byte, len(quoted)+1, len(quoted)+1+padding)
	text[copy(text, quoted)] = ':'
	p := terminate(text)
	// The string keeps its padding, for loads of whole words and vectors.
	k := &key{text: string(text[:cap(text)])[:len(text)], next: noKey, target: *to}
	for i := range k.head {
		k.head[i] = p.word(8 * i)
		k.mask[i] = 1<<(8*max(0, len(text)-8*i)) - 1
	}
	sc.count++
	if 4*sc.count > len(sc.table) {
		old := sc.table
		sc.table = make([]*key, 2*len(old))
		for _, other := range old {
			if other != nil {
				sc.insert(other)
			}
		}
	}
	sc.insert(k)
	return k
}

func (sc *scope) insert(k *key) {
	slot := hashKey(cursorOf(k.text), len(k.text)-1)
	for sc.table[slot&(len(sc.table)-1)] != nil {
		slot++
	}
	sc.table[slot&(len(sc.table)-1)] = k
}
