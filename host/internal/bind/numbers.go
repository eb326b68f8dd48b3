package bind

import (
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// Lane holds the values of one type. Values has an element for every row of the
// table, which means nothing outside Rows. A lane with no rows is all nil.
type Lane[T arena.Plain] struct {
	Rows   bitmap.Bits
	Values []T
}

// merge adds rows to the lane. It writes to no memory that it was given.
func (l *Lane[T]) merge(b *Binder, rows bitmap.Bits, values []T) {
	switch {
	case !rows.Any():
	case l.Rows == nil:
		l.Rows, l.Values = rows, values
	default:
		l.Rows, l.Values = b.union(l.Rows, rows, len(values)), arena.Clone(b.Arena, l.Values)
		for row := range rows.Rows() {
			l.Values[row] = values[row]
		}
	}
}

// Put sets one row of a lane that only Put has filled, in a table of n rows.
func (l *Lane[T]) Put(b *Binder, row int, v T, n int) {
	if l.Rows == nil {
		l.Rows, l.Values = b.Arena.None(n), arena.Make[T](b.Arena, n)
	}
	l.Rows.Set(row)
	l.Values[row] = v
}

// Numbers keeps each number in a lane that holds it exactly, so that a kernel
// can run on each lane and no integer is ever rounded.
type Numbers struct {
	Ints Lane[int64]
	// Uints are above math.MaxInt64.
	Uints  Lane[uint64]
	Floats Lane[float64]
	// Singles are widened from float32, and are compared in it.
	Singles Lane[float64]
}

// Has reports whether a row has a number.
func (v *Numbers) Has(row int) bool {
	return v.Ints.Rows.Has(row) || v.Floats.Rows.Has(row) || v.Singles.Rows.Has(row) || v.Uints.Rows.Has(row)
}

// At returns the number in a row that has one.
func (v *Numbers) At(row int) number.Number {
	switch {
	case v.Ints.Rows.Has(row):
		return number.Int(v.Ints.Values[row])
	case v.Floats.Rows.Has(row):
		return number.Float(v.Floats.Values[row])
	case v.Singles.Rows.Has(row):
		return number.Float(v.Singles.Values[row])
	}
	return number.Uint(v.Uints.Values[row])
}

// Put sets one row of numbers that only Put has filled, in a table of n rows.
func (b *Binder) Put(v *Numbers, row int, value number.Number, n int) {
	f := value.Float64()
	bits, whole := value.Bits()
	if !whole || f > -number.MaxExact && f < number.MaxExact {
		v.Floats.Put(b, row, f, n)
	} else if i, ok := value.Int64(); ok {
		v.Ints.Put(b, row, i, n)
	} else {
		v.Uints.Put(b, row, bits, n)
	}
}

// Merge adds the rows of more, which v must lack, to v.
func (b *Binder) Merge(v, more *Numbers) {
	v.Ints.merge(b, more.Ints.Rows, more.Ints.Values)
	v.Uints.merge(b, more.Uints.Rows, more.Uints.Values)
	v.Floats.merge(b, more.Floats.Rows, more.Floats.Values)
	v.Singles.merge(b, more.Singles.Rows, more.Singles.Values)
}

// Rows returns the rows that have a number, which may be nil.
func (b *Binder) Rows(v *Numbers, n int) bitmap.Bits {
	return b.union(b.union(v.Ints.Rows, v.Uints.Rows, n), b.union(v.Floats.Rows, v.Singles.Rows, n), n)
}

// Widen returns the nearest float64 to each number, in a table of n rows.
func (b *Binder) Widen(v *Numbers, n int) []float64 {
	wide := v.Floats
	wide.merge(b, v.Singles.Rows, v.Singles.Values)
	widen(b, &wide, v.Ints)
	widen(b, &wide, v.Uints)
	if wide.Rows == nil {
		return arena.Make[float64](b.Arena, n)
	}
	return wide.Values
}

func widen[T int64 | uint64](b *Binder, wide *Lane[float64], lane Lane[T]) {
	if lane.Rows == nil {
		return
	}
	values := arena.Make[float64](b.Arena, len(lane.Values))
	for row, v := range lane.Values {
		values[row] = float64(v)
	}
	wide.merge(b, lane.Rows, values)
}
