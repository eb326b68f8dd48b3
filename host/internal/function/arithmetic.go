package function

import (
	"math"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/number"
)

var (
	_ = add(arithmetic("+", "The sum."))
	_ = add(arithmetic("-", "The difference."))
	_ = add(arithmetic("*", "The product."))
	_ = add(arithmetic("/", "The quotient: `7 / 2` is 3.5. Unknown if `y` is 0."))
	_ = add(Entry{
		Name: "%", Form: Operator, Params: []Param{numeric("x"), numeric("y")}, Result: Number, Cost: Simple, Row: remainder,
		Doc: "The remainder, with the sign of `x`. Unknown if `y` is 0.",
	})
)

// arithmetic describes an operator that gives what [number.Calculate] does.
func arithmetic(op, doc string) Entry {
	return Entry{
		Name: op, Form: Operator, Params: []Param{numeric("x"), numeric("y")}, Result: Number, Cost: Cheap, Doc: doc,
		Column: func(c *Call) bool {
			c.calculate(op[0])
			return true
		},
	}
}

// chunkRows is how many rows a kernel takes at once, and so how often a literal is repeated for it.
const chunkRows = 1024

func (c *Call) calculate(op byte) {
	left, right := &c.Args[0], &c.Args[1]
	x, y := c.chunks(left), c.chunks(right)
	slow, test := c.Stack.None(c.Len), c.Stack.Bits(chunkRows)
	for start := 0; start < c.Len; start += chunkRows {
		end := min(start+chunkRows, c.Len)
		first, last := start/64, bitmap.Words(end)
		rows, test := c.Rows[first:last], test[:last-first]
		x, y, results := x.rows(start, end), y.rows(start, end), c.Floats[start:end]
		c.Kernels.Arithmetic(results, x, y, op)
		if op == '/' {
			c.Kernels.CompareFloat(test, y, kernel.Equal, 0)
			rows.Remove(test)
		}
		// Below 2^53 the kernel's answer is the exact one. NaN is not below it.
		for _, floats := range [...][]float64{results, x, y} {
			c.Kernels.AbsBelow(test, floats, number.MaxExact)
			c.Kernels.AndNot(test, rows, test)
			slow[first:last].Add(test)
		}
	}
	if op == '+' || op == '-' {
		c.addAmounts(op)
	}
	for row := range slow.Rows() {
		// An overflow is an infinity here, which compares as the largest number.
		if result, ok := number.Calculate(op, left.number(row), right.number(row)); ok {
			c.putNumber(row, result)
		} else {
			c.Rows.Clear(row)
		}
	}
	for row := range c.Open.Rows() {
		if op == '/' && right.Numbers.Has(right.index(row)) && right.float(row) == 0 {
			c.Open.Clear(row)
		}
	}
}

// chunked gives the kernels a column or a literal alike.
type chunked struct {
	floats  []float64
	literal bool
}

func (c *Call) chunks(a *Arg) chunked {
	if a.Literal {
		return chunked{arena.Repeat(c.Stack, a.Floats[0], min(c.Len, chunkRows)), true}
	}
	return chunked{floats: a.Floats}
}

func (c chunked) rows(start, end int) []float64 {
	if c.literal {
		return c.floats[:end-start]
	}
	return c.floats[start:end]
}

// addAmounts redoes sums or differences as decimal arithmetic would, unless both sides are integers.
func (c *Call) addAmounts(op byte) {
	left, right, sign := &c.Args[0], &c.Args[1], 1.0
	if op == '-' {
		sign = -1
	}
	integers := c.Stack.Copy(c.Rows, c.Len)
	for _, a := range [...]*Arg{left, right} {
		if !a.Literal {
			integers.Keep(a.Integers)
		} else if a.Floats[0] != math.Trunc(a.Floats[0]) {
			clear(integers)
		}
	}
	for row := range c.Stack.Copy(c.Rows, c.Len).Remove(integers).Rows() {
		c.Floats[row] = number.Add(left.float(row), sign*right.float(row))
	}
}

func remainder(c *Call, row int) bool {
	left, right := &c.Args[0], &c.Args[1]
	x, y := left.float(row), right.float(row)
	switch {
	case y == 0:
		return false
	case left.inexact(row) || right.inexact(row):
		a, okA := magnitude(left.number(row))
		b, okB := magnitude(right.number(row))
		if okA && okB {
			return c.putSigned(row, a%b, x < 0)
		}
	case x == math.Trunc(x) && y == math.Trunc(y) && max(math.Abs(x), math.Abs(y)) < number.MaxExact:
		return c.putFloat(row, float64(int64(x)%int64(y)))
	}
	return c.putFloat(row, math.Mod(x, y))
}

// magnitude returns an integer without its sign.
func magnitude(n number.Number) (uint64, bool) {
	bits, isWhole := n.Bits()
	if n.Float64() < 0 {
		bits = -bits
	}
	return bits, isWhole
}

// putSigned gives a row an integer, unless that is below the least int64.
func (c *Call) putSigned(row int, magnitude uint64, negative bool) bool {
	if !negative {
		return c.putNumber(row, number.Uint(magnitude))
	}
	return magnitude <= 1<<63 && c.putNumber(row, number.Int(int64(-magnitude)))
}
