// Package window remembers what each entity did lately. It knows no rules: a
// [Block] brings keys, times and values, and takes an answer for each row.
package window

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"
	"unsafe"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// Fold is what a series makes of its values.
type Fold uint8

// The folds. Their numbers are stored in journals.
const (
	Sum Fold = iota
	Max
	// Distinct counts the different values.
	Distinct
	// Once marks a row as a duplicate if its entity was first seen within the span.
	Once
)

// Spec describes a series: one fold over one kind of entity.
type Spec struct {
	// ID is equal for two series only if they count the same records in the same way.
	ID      [16]byte
	Fold    Fold
	Seconds int64
	// Current puts a record in its own window.
	Current bool
}

// Key names an entity. Up to 23 bytes are held as they are; a longer name is held
// as that much of its SHA-256, so no one can make two entities collide.
type Key [3]uint64

const keyBytes = 24

func (k *Key) bytes() *[keyBytes]byte { return (*[keyBytes]byte)(unsafe.Pointer(k)) }

func (k *Key) is(other *Key) bool { return k[0]^other[0]|(k[1]^other[1])|(k[2]^other[2]) == 0 }

const digested = 0xff

// The hashes are keyed by these, so that no one can choose entities that crowd an index.
var (
	seed  = maphash.MakeSeed()
	salts = [...]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}
)

// Set makes k the key of name.
func (k *Key) Set(name []byte) {
	*k = Key{}
	b := k.bytes()
	if len(name) < keyBytes {
		b[0] = byte(copy(b[1:], name))
		return
	}
	sum := sha256.Sum256(name)
	b[0] = digested
	copy(b[1:], sum[:])
}

// Hash is never 0, and differs between processes.
func (k *Key) Hash() uint64 {
	high, low := bits.Mul64(k[0]^salts[0], k[1]^salts[1])
	high, low = bits.Mul64(high^low^salts[2], k[2]^salts[3])
	return (high^low)*0x9e3779b97f4a7c15 | 1
}

// Value is the unevaluated sum Hi + Lo, whose 106 bits hold any int64, and the sum
// of any ordinary amounts, exactly. For Distinct its bits are a digest.
type Value struct{ Hi, Lo float64 }

// ValueOf converts a number without loss.
func ValueOf(n number.Number) Value {
	word, whole := n.Bits()
	if !whole {
		return Value{Hi: n.Float64()}
	}
	high := float64(word &^ math.MaxUint32)
	if _, signed := n.Int64(); signed {
		high = float64(int64(word &^ math.MaxUint32))
	}
	return twoSum(high, float64(uint32(word)))
}

// Number rounds v, unless it is an integer that int64 holds.
func (v Value) Number() number.Number {
	if v.Lo != 0 && v.Lo == math.Trunc(v.Lo) && math.Abs(v.Hi) <= 1<<63 {
		half := int64(v.Hi / 2)
		if n := half + int64(v.Lo) + half; n < 0 == (v.Hi < 0) {
			return number.Int(n)
		}
	}
	return number.Float(v.Hi)
}

// Digest returns what stands for one value of one entity in a Distinct series.
func Digest(entity *Key, value []byte) Value {
	var key Key
	var both [2 * keyBytes]byte
	key.Set(value)
	copy(both[copy(both[:], entity.bytes()[:]):], key.bytes()[:])
	sum := sha256.Sum256(both[:])
	// Without the top bit of its exponent a float is no NaN, and so equals itself.
	const finite = ^uint64(1 << 62)
	return Value{
		math.Float64frombits(binary.LittleEndian.Uint64(sum[:]) & finite),
		math.Float64frombits(binary.LittleEndian.Uint64(sum[8:]) & finite),
	}
}

// Negated returns -v.
func (v Value) Negated() Value { return Value{-v.Hi, -v.Lo} }

func (v Value) above(w Value) bool { return v.Hi > w.Hi || v.Hi == w.Hi && v.Lo > w.Lo }

func twoSum(a, b float64) Value {
	sum := a + b
	part := sum - a
	return Value{sum, (a - (sum - part)) + (b - part)}
}

// plus returns v + w, and how far that may be from the exact sum.
func (v Value) plus(w Value) (sum Value, drift float64) {
	high := twoSum(v.Hi, w.Hi)
	if high.Hi-high.Hi != 0 {
		return Value{Hi: high.Hi}, math.Inf(1)
	}
	low := twoSum(v.Lo, w.Lo)
	middle := twoSum(high.Lo, low.Hi)
	return twoSum(high.Hi, middle.Hi), math.Abs(low.Lo) + math.Abs(middle.Lo)
}

// Block is a run of records in input order. Its sets of rows are never nil, and
// those that [Store.Apply] fills start empty.
type Block struct {
	Rows int
	// Timed are the rows that take part, and Seconds their times.
	Timed   bitmap.Bits
	Seconds []int64
	// Lateness is how long after its window an idle entity is kept.
	Lateness int64
	// Columns has one entry for each series. One that folds by Once comes first.
	Columns []Column

	// Duplicate and Refused rows, the latter for want of room, change no series.
	// Late rows are more than Lateness behind the watermark.
	Duplicate, Refused, Late bitmap.Bits
}

// Column is what a block holds for one series.
type Column struct {
	Spec
	// Keyed are the rows that have an entity, in Keys and Hashes.
	Keyed  bitmap.Bits
	Keys   []Key
	Hashes []uint64
	// Counted are the rows that add their entry of Values.
	Counted bitmap.Bits
	Values  []Value

	// Answered are the rows that have an entry in Answers.
	Answered bitmap.Bits
	Answers  []Value
	// Moved are the rows that lie a whole span or more before their entity's clock.
	Moved bitmap.Bits
}
