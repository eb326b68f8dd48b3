package function

import (
	"math"
	"math/bits"

	"github.com/sluice-rules/sluice/host/internal/number"
)

var (
	_ = add(Entry{
		Name: "abs", Params: []Param{numeric("x")}, Result: Number, Cost: Simple, NeverNegative: true,
		Doc: "`x` without its sign.",
		Row: func(c *Call, row int) bool {
			if x := &c.Args[0]; x.inexact(row) {
				size, _ := magnitude(x.number(row))
				return c.putSigned(row, size, false)
			}
			return c.putFloat(row, math.Abs(c.Args[0].float(row)))
		},
	})
	_ = add(Entry{
		Name: "round", Params: []Param{numeric("x"), whole("digits")}, Optional: 1, Result: Number, Cost: Simple, Row: round,
		Doc: "`x` rounded to `digits` decimals (default 0), with halves away from zero. Negative `digits` round to tens, hundreds and so on.",
	})
	_ = add(Entry{
		Name: "floor", Params: []Param{numeric("x")}, Result: Number, Cost: Simple, Row: toWhole(math.Floor),
		Doc: "The greatest whole number that is not above `x`.",
	})
	_ = add(Entry{
		Name: "ceil", Aliases: []string{"ceiling"}, Params: []Param{numeric("x")}, Result: Number, Cost: Simple, Row: toWhole(math.Ceil),
		Doc: "The least whole number that is not below `x`.",
	})
	_ = add(Entry{
		Name: "sqrt", Params: []Param{numeric("x")}, Result: Number, Cost: Simple, NeverNegative: true,
		Doc: "The square root. Unknown below 0.",
		Row: func(c *Call, row int) bool { return c.putFloat(row, math.Sqrt(c.Args[0].float(row))) },
	})
	_ = add(Entry{
		Name: "ln", Params: []Param{numeric("x")}, Result: Number, Cost: PerRow,
		Doc: "The natural logarithm. Unknown at or below 0.",
		Row: func(c *Call, row int) bool { return c.putFloat(row, math.Log(c.Args[0].float(row))) },
	})
	_ = add(Entry{
		Name: "pow", Aliases: []string{"power"}, Params: []Param{numeric("x"), numeric("y")}, Result: Number, Cost: PerRow,
		Doc: "`x` to the power of `y`.",
		Row: func(c *Call, row int) bool {
			return c.putFloat(row, math.Pow(c.Args[0].float(row), c.Args[1].float(row)))
		},
	})

	// Least and Greatest also take times, which they are given as milliseconds.
	Least    = extreme("least", -1, "The least of the numbers or times. Unknown ones are left out.")
	Greatest = extreme("greatest", 1, "The greatest of the numbers or times. Unknown ones are left out.")
)

// toWhole returns the kernel of a function that leaves an integer as it is.
func toWhole(round func(float64) float64) func(*Call, int) bool {
	return func(c *Call, row int) bool {
		x := &c.Args[0]
		if x.inexact(row) {
			return c.putNumber(row, x.number(row))
		}
		return c.putFloat(row, round(x.float(row)))
	}
}

func round(c *Call, row int) bool {
	x, digits, ok := &c.Args[0], 0, true
	if len(c.Args) > 1 {
		digits, ok = c.Args[1].integer(row)
	}
	v := x.float(row)
	switch {
	case !ok || math.IsInf(v, 0):
		return false
	case digits >= 0 && v == math.Trunc(v):
		return c.putNumber(row, x.number(row))
	case x.inexact(row):
		return c.roundInteger(row, x.number(row), -digits)
	case digits >= 0:
		scale := math.Pow10(digits)
		return c.putFloat(row, math.Round(v*scale)/scale) || c.putFloat(row, v)
	}
	scale := math.Pow10(-digits)
	return c.putFloat(row, math.Round(v/scale)*scale) || c.putFloat(row, 0)
}

// roundInteger rounds away the last places of an integer, exactly.
func (c *Call) roundInteger(row int, n number.Number, places int) bool {
	const mostPlaces = 19
	if places > mostPlaces {
		return c.putFloat(row, 0)
	}
	size, _ := magnitude(n)
	scale := uint64(math.Pow10(places))
	overflow, rounded := bits.Mul64(size/scale+size%scale/(scale/2), scale)
	return overflow == 0 && c.putSigned(row, rounded, n.Float64() < 0)
}

// extreme adds the function that picks the argument furthest to one side.
func extreme(name string, side int, doc string) *Entry {
	return add(Entry{
		Name: name, Params: []Param{numeric("x")}, Variadic: true, Result: Number, Cost: Simple, SkipsNulls: true, Doc: doc,
		Row: func(c *Call, row int) bool {
			var best *Arg
			for i := range c.Args {
				a := &c.Args[i]
				if a.Numbers.Has(a.index(row)) && (best == nil || compare(a, best, row) == side) {
					best = a
				}
			}
			if best != nil && best.inexact(row) {
				return c.putNumber(row, best.number(row))
			}
			return best != nil && c.putFloat(row, best.float(row))
		},
	})
}

func compare(a, b *Arg, row int) int {
	switch x, y := a.float(row), b.float(row); {
	case x < y:
		return -1
	case x > y:
		return 1
	}
	return number.Compare(a.number(row), b.number(row))
}
