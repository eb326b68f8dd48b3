package window

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
)

var errDamaged = errors.New("it is damaged")

// reader gives the least value that was asked for once it has failed.
type reader struct {
	data []byte
	err  error
}

func (r *reader) fail(err error) {
	r.data = nil
	if r.err == nil {
		r.err = err
	}
}

// take returns the next n bytes, or none.
func (r *reader) take(n int) []byte {
	if n > len(r.data) {
		r.fail(errDamaged)
		return nil
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) fill(dst []byte) { copy(dst, r.take(len(dst))) }

func (r *reader) byte() byte {
	var b [1]byte
	r.fill(b[:])
	return b[0]
}

func (r *reader) int(least, most int64) int64 {
	v, n := binary.Varint(r.data)
	if n <= 0 || v < least || v > most {
		r.fail(errDamaged)
		return least
	}
	r.data = r.data[n:]
	return v
}

func (r *reader) second() int64 { return r.int(-maxSeconds, maxSeconds) }

// secondAfter reads a second that is written as a step from another.
func (r *reader) secondAfter(last int64) int64 {
	return last + r.int(-maxSeconds-last, maxSeconds-last)
}

// time is second, or else beforeAll or afterAll.
func (r *reader) time() int64 { return r.int(beforeAll, afterAll) }

func (r *reader) word() uint64 {
	word, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.fail(errDamaged)
		return 0
	}
	r.data = r.data[n:]
	return word
}

// count reads the number of some items that take at least size bytes each.
func (r *reader) count(size int) int { return int(r.int(0, int64(len(r.data)/size))) }

// place reads an index into some items.
func (r *reader) place(items int) int { return int(r.int(0, int64(items-1))) }

func (r *reader) id() (id ID) {
	r.fill(id[:])
	return id
}

func (r *reader) key() (k Key) {
	b := k.bytes()
	b[0] = r.byte()
	r.fill(b[1:min(int(b[0])+1, len(b))])
	return k
}

func (r *reader) value() Value {
	return Value{math.Float64frombits(bits.ReverseBytes64(r.word())), math.Float64frombits(bits.ReverseBytes64(r.word()))}
}
