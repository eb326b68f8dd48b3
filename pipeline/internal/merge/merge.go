// Package merge puts the items of several inputs into the order of their times. It knows
// nothing of what an input is, or of where an item's time comes from.
//
// An item is taken only when every input has shown its next one or is known to have none,
// so the pace at which inputs arrive does not change the order.
package merge

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// maxAhead is how far a time may be ahead of the clock. A later one counts as none, and
// so comes first, or one wrong clock would hold its input back.
const maxAhead = 10 * time.Second

// State is what is known of an input's next item.
type State uint8

const (
	// Unknown says that there may be one, which has yet to arrive. It holds up all inputs.
	Unknown State = iota
	// Idle says that there is none for now.
	Idle
	// Replay is an item that was handled before. All of those come before any that is New.
	Replay
	// New is any other item.
	New
)

// Head describes an input's next item.
type Head struct {
	State State
	// Millis is its time since the epoch, or -1.
	Millis int64
}

// Order yields the number of the input whose item comes next, which the caller then takes.
// Of items with one time, that of the lowest input comes first. The sequence ends when no
// input has an item, or one is Unknown. An input that is Idle is not asked again.
func Order(inputs int, peek func(input int) Head) iter.Seq[int] {
	type entry struct {
		Head
		input int
	}
	return func(yield func(int) bool) {
		horizon := time.Now().Add(maxAhead).UnixMilli()
		waiting := make([]entry, 0, inputs) // the next is the last
		enter := func(input int) bool {
			e := entry{peek(input), input}
			if e.Millis > horizon {
				e.Millis = -1
			}
			if e.State >= Replay {
				at, _ := slices.BinarySearchFunc(waiting, e, func(a, b entry) int {
					return cmp.Or(cmp.Compare(b.State, a.State), cmp.Compare(b.Millis, a.Millis), b.input-a.input)
				})
				waiting = slices.Insert(waiting, at, e)
			}
			return e.State != Unknown
		}
		for input := range inputs {
			if !enter(input) {
				return
			}
		}
		for len(waiting) > 0 {
			next := waiting[len(waiting)-1].input
			waiting = waiting[:len(waiting)-1]
			if !yield(next) || !enter(next) {
				return
			}
		}
	}
}
