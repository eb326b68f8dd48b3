package function

import (
	"math"
	"math/bits"

	"github.com/sluice-rules/sluice/host/internal/number"
)

var (
	_ = add(Entry{
		Name: "abs", Params: []Param{numeric("x")}, Result: Number, Cost: Simple, NeverNegative: true,
		Doc: "`x` without its sign.", Column: onFloats(math.Abs),
		Row: func(c *Call, row int) bool {
			if x := &c.Args[0]; x.inexact(row) || x.float(row) == math.MinInt64 {
				size, _ := magnitude(x.number(row))
				// DuckDB has no result for the least int64.
				return x.number(row) != number.Int(math.MinInt64) && c.putSigned(row, size, false)
			}
			return c.putFloat(row, math.Abs(c.Args[0].float(row)))
		},
	})
	_ = add(Entry{
		Name: "round", Params: []Param{numeric("x"), whole("digits")}, Optional: 1, Result: Number, Cost: Simple, Row: round,
		Doc: "`x` rounded to `digits` decimals (default 0), with halves away from zero. Negative `digits` round to tens, hundreds and so on.",
	})
	_ = add(Entry{
		Name: "floor", Params: []Param{numeric("x")}, Result: Number, Cost: Simple, Column: onFloats(math.Floor), Row: toWhole(math.Floor),
		Doc: "The greatest whole number that is not above `x`.",
	})
	_ = add(Entry{
		Name: "ceil", Aliases: []string{"ceiling"}, Params: []Param{numeric("x")}, Result: Number, Cost: Simple, Column: onFloats(math.Ceil), Row: toWhole(math.Ceil),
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
		Row: func(c *Call, row int) bool { return c.putFloat(row, log(c.Args[0].float(row))) },
	})
	_ = add(Entry{
		Name: "pow", Aliases: []string{"power"}, Params: []Param{numeric("x"), numeric("y")}, Result: Number, Cost: PerRow,
		Doc: "`x` to the power of `y`.",
		Row: pow,
	})

	// Least and Greatest also take times, which they are given as milliseconds.
	Least = extreme("least", -1, "The least of the numbers or times. Unknown ones are left out.")
	// Greatest is the counterpart of Least.
	Greatest = extreme("greatest", 1, "The greatest of the numbers or times. Unknown ones are left out.")
)

// areSmall reports whether the arguments are, in every row that is asked for, floats below 2^53 or unknown.
func (c *Call) areSmall() bool {
	small := c.Stack.Bits(c.Len)
	for i := range c.Args {
		a := &c.Args[i]
		if a.Literal && math.Abs(a.Floats[0]) >= number.MaxExact {
			return false
		} else if !a.Literal {
			c.Kernels.AbsBelow(small, a.Floats, number.MaxExact)
			if c.Stack.Copy(c.Rows, c.Len).Keep(a.Numbers).Remove(small).Any() {
				return false
			}
		}
	}
	return true
}

// onFloats returns the column kernel of a function that has a result for every small float.
func onFloats(f func(float64) float64) func(*Call) bool {
	return func(c *Call) bool {
		if c.Args[0].Literal || !c.areSmall() {
			return false
		}
		floats := c.Args[0].Floats
		for row := range c.Rows.Rows() {
			c.Floats[row] = f(floats[row])
		}
		return true
	}
}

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
		scaled := v * scale
		return c.putFloat(row, nearest(scaled, math.FMA(v, scale, -scaled))/scale) || c.putFloat(row, v)
	}
	scale := math.Pow10(-digits)
	if math.IsInf(scale, 0) {
		return c.putFloat(row, 0)
	}
	scaled := v / scale
	return c.putFloat(row, nearest(scaled, math.FMA(-scaled, scale, v))*scale) || c.putFloat(row, v)
}

// nearest rounds a product or a quotient, given what its own rounding left out. That decides
// what only looks like a half: the float 2.675 is below 2.675, though 100 times it is 267.5.
func nearest(v, rest float64) float64 {
	if whole := math.Trunc(v); math.Abs(v-whole) == 0.5 && rest != 0 && (rest < 0) != (v < 0) {
		return whole
	}
	return math.Round(v)
}

// log is math.Log, which on amd64 is wrong below the least normal float64.
func log(v float64) float64 {
	const shift = 64
	if v < 0x1p-1022 {
		return math.Log(v*(1<<shift)) - shift*math.Ln2
	}
	return math.Log(v)
}

func pow(c *Call, row int) bool {
	x, y := c.Args[0].float(row), c.Args[1].float(row)
	if x > 0 && x < 0x1p-1022 && y != math.Trunc(y) {
		// math.Pow would take the logarithm that [log] avoids.
		return c.putFloat(row, math.Exp(y*log(x)))
	}
	return c.putFloat(row, math.Pow(x, y))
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
	_, signed := n.Int64()
	return overflow == 0 && (!signed || rounded <= math.MaxInt64) && c.putSigned(row, rounded, n.Float64() < 0)
}

// extreme adds the function that picks the argument furthest to one side.
func extreme(name string, side int, doc string) *Entry {
	return add(Entry{
		Name: name, Params: []Param{numeric("x")}, Variadic: true, Result: Number, Cost: Simple, SkipsNulls: true, Doc: doc,
		Column: func(c *Call) bool { return c.areSmall() && c.extremeFloats(float64(side)) },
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

func (c *Call) extremeFloats(side float64) bool {
	known := c.Stack.None(c.Len)
	for row := range c.Rows.Rows() {
		c.Floats[row] = -side * math.MaxFloat64
	}
	for i := range c.Args {
		a, rows := &c.Args[i], c.Stack.Copy(c.Rows, c.Len)
		if !a.Literal {
			rows.Keep(a.Numbers)
		}
		known.Add(rows)
		for row := range rows.Rows() {
			c.Floats[row] = side * max(side*c.Floats[row], side*a.float(row))
		}
	}
	c.Rows.Keep(known)
	return true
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
