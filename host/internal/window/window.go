// Package window remembers what each entity did lately. It knows no rules: a
// [Block] brings keys, times and values, and takes an answer for each row.
package window

import (
	"crypto/sha256"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"unsafe"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// Fold is what a series makes of its values.
type Fold uint8

// The folds. Their numbers are stored in journals.
const (
	// Sum adds values that [Term] made.
	Sum Fold = iota
	Max
	// Distinct counts the different values, each as [One].
	Distinct
	// Once marks a row as a duplicate if an earlier row of its entity, itself no
	// duplicate, is dated less than the span away, on either side.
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
func (k *Key) Hash() uint64 { return k.mix(&salts) }

func (k *Key) mix(salts *[4]uint64) uint64 {
	high, low := bits.Mul64(k[0]^salts[0], k[1]^salts[1])
	high, low = bits.Mul64(high^low^salts[2], k[2]^salts[3])
	return (high^low)*0x9e3779b97f4a7c15 | 1
}

// DefaultDisorder is the [Block.Disorder] that stands for each series' span, or five minutes if that is more.
const DefaultDisorder = -1

// Block is a run of records in input order. Its sets of rows are never nil, and
// those that [Store.Apply] fills start empty.
type Block struct {
	Rows int
	// Timed are the rows that take part, and Seconds their times.
	Timed   bitmap.Bits
	Seconds []int64
	// History is kept for a record that is up to Lateness seconds behind the stream
	// and up to Disorder seconds behind its entity.
	Lateness, Disorder int64
	// Columns has one entry for each series. One that folds by Once comes first.
	Columns []Column

	// Duplicate and Refused rows, the latter for want of room, change no series.
	Duplicate, Refused bitmap.Bits
}

// Column is what a block holds for one series.
type Column struct {
	Spec
	// Votes says that these entities have a say in the stream's time. One column
	// for each kind of entity is enough.
	Votes bool
	// Keyed are the rows that have an entity, in Keys and Hashes.
	Keyed  bitmap.Bits
	Keys   []Key
	Hashes []uint64
	// Counted are the rows that add their entry of Values.
	Counted bitmap.Bits
	Values  []Value

	// Answered are the rows that have an entry in Answers. Late rows have none,
	// because history that they need was let go.
	Answered, Late bitmap.Bits
	Answers        []Value
}
