// Package window remembers what each entity did lately. It knows no rules: a
// [Block] brings keys, times and values, and takes an answer for each row.
//
// A store has a table for each kind of entity, with one entry for each entity. A table has
// a list for each choice of records, and an entry has a slot for each list. A list
// has a column for each input, and keeps for each entity a bucket for each second.
// A series reads one column over its span. A pattern keeps single records, in order.
package window

import (
	"crypto/sha256"
	"math/bits"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// ID is a digest of a definition.
type ID [16]byte

// Layout describes all that a rule set asks of a store, and never changes.
// If an input folds by [Once], it is the first, as are its entity and its series.
type Layout struct {
	Entities []Entity
	Inputs   []Input
	Series   []Series
	Patterns []Pattern
}

// Entity is a way to name entities. All the series that use it share one table.
type Entity struct {
	// Stage says when its keys and values are known: after the earlier stages have answered.
	Stage int
	// Votes says that these entities have a say in the stream's time. Only those of stage 0 can.
	Votes bool
}

// Input is what some records add to their entity, and how that is folded.
type Input struct {
	// Entity indexes Layout.Entities.
	Entity int
	// Records stands for the time, the entity and the choice of records, and Value for what they add.
	Records, Value ID
	Fold           Fold
}

// Series folds an input over a span of time.
type Series struct {
	// ID is equal for two series only if they count the same records in the same way.
	// FormerID is what journals before version 3 call the series, if they can have it.
	ID, FormerID ID
	// Input indexes Layout.Inputs.
	Input   int
	Seconds int64
	// Current puts a record in its own window.
	Current bool
}

// Stages returns the number of stages.
func (l *Layout) Stages() int {
	last := 0
	for _, e := range l.Entities {
		last = max(last, e.Stage)
	}
	return last + 1
}

func (l *Layout) equal(other *Layout) bool {
	return l == other || other != nil &&
		slices.Equal(l.Entities, other.Entities) && slices.Equal(l.Inputs, other.Inputs) && slices.Equal(l.Series, other.Series) &&
		slices.EqualFunc(l.Patterns, other.Patterns, Pattern.equal)
}

// Key names an entity or a distinct value. Up to 23 bytes are held as they are; a longer name is held
// as that much of its SHA-256, so no one can make two entities collide.
type Key [3]uint64

const keyBytes = 24

func (k *Key) bytes() *[keyBytes]byte { return (*[keyBytes]byte)(unsafe.Pointer(k)) }

func (k *Key) is(other *Key) bool { return k[0]^other[0]|(k[1]^other[1])|(k[2]^other[2]) == 0 }

const digested = 0xff

// salts key the hashes, so that no one can choose entities that crowd an index.
var salts = [...]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}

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

// DefaultDisorder is the [Block.Disorder] that stands for a window's span, or five minutes if that is more.
const DefaultDisorder = -1

// Block is a run of records in input order. Its sets of rows are never nil, and
// those that [Store.Apply] fills start empty.
type Block struct {
	Layout *Layout
	Rows   int
	// Timed are the rows that take part, and Seconds their times.
	Timed   bitmap.Bits
	Seconds []int64
	// History is kept for a record that is up to Lateness seconds behind the stream
	// and up to Disorder seconds behind its entity.
	Lateness, Disorder int64
	// These run parallel to the layout's Entities, Inputs and Series.
	Keys    []Keys
	Values  []Values
	Answers []Answers

	// Only a layout that has patterns needs these. Patterns runs parallel to its own. Millis has the rows'
	// times, and Records, unless it is nil, the caller's numbers for them.
	Patterns        []PatternRows
	Millis, Records []int64
	// No timer fires in a Replay. Trace asks for [StepRows.Met].
	Replay, Trace bool
	// Timers, unless it is nil, gains those that fire. LateExpects are the rows that would have closed one.
	Timers      *Timers
	LateExpects bitmap.Bits

	// Duplicate and Refused rows, the latter for want of room, change no series.
	Duplicate, Refused bitmap.Bits

	// Stage 0 leaves in these the rows that it admitted, for the later stages.
	admitted []int32
	parts    []part
}

// Keys are the entities of some rows.
type Keys struct {
	Rows   bitmap.Bits
	Keys   []Key
	Hashes []uint64
}

// Values are what some rows, all of which have an entity, add to it.
type Values struct {
	Rows bitmap.Bits
	// Values is not read under [Count] and [Once]. Under [Distinct] it has the [Digest] of each of Keys.
	Values []Value
	Keys   []Key
	// Text has the bytes of the values that [PickText] made.
	Text []byte
}

// Answers has the fold of its window for each row that has a time and an entity, and is
// no duplicate, not refused and not late.
type Answers struct {
	// Late rows need history that was let go.
	Late   bitmap.Bits
	Values []Value
	// Text has the bytes of the values that are text.
	Text []byte
}
