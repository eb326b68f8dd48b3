package window

import "math"

// Fold is what a series makes of its values. No fold is ever undone, so a value that
// has left a window leaves no rounding behind.
type Fold uint8

// The folds. Their numbers are stored in journals.
const (
	// Sum adds values that [Term] made.
	Sum Fold = iota
	// Max is NaN over no values.
	Max
	// formerDistinct is Distinct as journals before version 3 have it, with other digests.
	formerDistinct
	// Once marks a row as a duplicate if an earlier row of its entity, itself no
	// duplicate, is dated less than the span away, on either side.
	Once
	// Count counts the rows.
	Count
	// Distinct counts the different values.
	Distinct
	// First and Last keep a value that [Pick] made: by time, and then by input order.
	First
	Last
	folds
)

func (f Fold) counts() bool { return f == Count || f == Once }

func (f Fold) picks() bool { return f == First || f == Last }

func (f Fold) distinct() bool { return f == Distinct || f == formerDistinct }

// serves says whether state that was folded by f can go on under wanted. Journals
// before version 3 hold counts as sums.
func (f Fold) serves(wanted Fold) bool {
	return f == wanted || f == Sum && wanted == Count || f == formerDistinct && wanted == Distinct
}

// empty returns the fold of no values.
func (f Fold) empty() Value {
	if f == Max {
		return Value{Hi: math.NaN()}
	}
	return Value{}
}

// combine returns the fold of two folds. Within a second, w came after v.
func (f Fold) combine(v, w Value) Value {
	switch f {
	case Sum:
		return v.plus(w)
	case Max:
		if w.above(v) || math.IsNaN(v.Hi) {
			return w
		}
		return v
	case First, Last:
		if f.prefers(w, v) {
			return w
		}
		return v
	}
	return Value{Hi: v.Hi + w.Hi}
}

// item is a second, and then the words of each column. It is a bucket, which is the fold
// of that second, or it sums up some buckets of which that second is the last.
type item []int64

func asFloat(word int64) float64 { return math.Float64frombits(uint64(word)) }

func asWord(f float64) int64 { return int64(math.Float64bits(f)) }

// column is the place of one fold in the items of a list. A count takes one word, and the others two.
type column struct {
	fold Fold
	at   int
}

func (c column) get(it item) Value {
	if c.fold.counts() {
		return Value{Hi: asFloat(it[c.at])}
	}
	return Value{asFloat(it[c.at]), asFloat(it[c.at+1])}
}

func (c column) set(it item, v Value) {
	it[c.at] = asWord(v.Hi)
	if !c.fold.counts() {
		it[c.at+1] = asWord(v.Lo)
	}
}

// over folds into sum a run of items that are stride words long.
func (c column) over(sum Value, items []int64, stride int) Value {
	switch c.fold {
	case Count, Once:
		for i := c.at; i < len(items); i += stride {
			sum.Hi += asFloat(items[i])
		}
	case Sum:
		// The errors of a page of amounts or integers are small and whole, so they add up exactly.
		for i := c.at + 1; i < len(items); i += stride {
			step := twoSum(sum.Hi, asFloat(items[i-1]))
			sum = Value{step.Hi, sum.Lo + (step.Lo + asFloat(items[i]))}
		}
		if sum.Hi-sum.Hi != 0 {
			return Value{Hi: sum.Hi}
		}
		return twoSum(sum.Hi, sum.Lo)
	case Max:
		for i := c.at + 1; i < len(items); i += stride {
			if v := (Value{asFloat(items[i-1]), asFloat(items[i])}); v.above(sum) || math.IsNaN(sum.Hi) {
				sum = v
			}
		}
	default:
		for i := c.at + 1; i < len(items); i += stride {
			if v := (Value{asFloat(items[i-1]), asFloat(items[i])}); c.fold.prefers(v, sum) {
				sum = v
			}
		}
	}
	return sum
}
