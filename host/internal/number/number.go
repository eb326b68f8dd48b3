// Package number is the rule language's number: an integer that is exact over
// int64 and uint64, or else a float64. What a number means depends on its value
// alone, never on how it was stored, so 12 and 12.0 cannot be told apart.
package number

import (
	"cmp"
	"math"
	"math/big"
	"strconv"
)

// MaxExact is the magnitude from which float64 no longer holds every integer.
const MaxExact = 1 << 53

type kind uint8

const (
	signed   kind = iota
	unsigned      // only above math.MaxInt64
	floating      // only where neither of the others holds the value
)

// Number is comparable: equal values are equal under ==. It is never NaN.
type Number struct {
	bits uint64
	kind kind
}

// Int returns v as a Number.
func Int(v int64) Number { return Number{bits: uint64(v)} }

// Uint returns v as a Number.
func Uint(v uint64) Number {
	if v <= math.MaxInt64 {
		return Int(int64(v))
	}
	return Number{v, unsigned}
}

// Float returns v, which must not be NaN, as a Number.
func Float(v float64) Number {
	switch {
	case v != math.Trunc(v) || v < math.MinInt64 || v >= 1<<64:
		return Number{math.Float64bits(v), floating}
	case v < 0:
		return Int(int64(v))
	}
	return Uint(uint64(v))
}

// Int64 returns the number if it is an integer that int64 holds.
func (n Number) Int64() (int64, bool) { return int64(n.bits), n.kind == signed }

// Bits returns the two's complement of the number if it is an integer.
func (n Number) Bits() (uint64, bool) { return n.bits, n.kind != floating }

// Float64 returns the nearest float64.
func (n Number) Float64() float64 {
	switch n.kind {
	case signed:
		return float64(int64(n.bits))
	case unsigned:
		return float64(n.bits)
	default:
		return math.Float64frombits(n.bits)
	}
}

// Single returns the number rounded to float32.
func (n Number) Single() Number { return Float(float64(float32(n.Float64()))) }

// Compare returns -1, 0 or 1 as a is below, equal to or above b, exactly.
func Compare(a, b Number) int {
	if c := cmp.Compare(a.Float64(), b.Float64()); c != 0 {
		return c
	}
	switch {
	case a.kind == signed && b.kind == signed:
		return cmp.Compare(int64(a.bits), int64(b.bits))
	case a.kind == b.kind:
		return cmp.Compare(a.bits, b.bits)
	}
	// Values of two kinds round to one float64 only at 2^63 and 2^64, where the
	// kinds are in the order of their values.
	return cmp.Compare(a.kind, b.kind)
}

// Parse reads a decimal number with an optional sign, fraction and exponent.
// It refuses spaces, other bases, NaN and whatever overflows float64.
func Parse(s string) (Number, bool) {
	digits, whole := false, true
	for i := range len(s) {
		switch c := s[i]; {
		case c >= '0' && c <= '9':
			digits = true
		case c == '.' || c == 'e' || c == 'E':
			whole = false
		case c != '-' && c != '+':
			return Number{}, false
		}
	}
	if !digits {
		return Number{}, false
	}
	if whole {
		if v, err := strconv.ParseInt(s, 10, 64); err == nil {
			return Int(v), true
		}
		if v, err := strconv.ParseUint(s, 10, 64); err == nil {
			return Uint(v), true
		}
	}
	v, err := strconv.ParseFloat(s, 64)
	return Float(v), err == nil
}

// Append appends the shortest decimal spelling, with no exponent.
func (n Number) Append(dst []byte) []byte {
	switch n.kind {
	case signed:
		return strconv.AppendInt(dst, int64(n.bits), 10)
	case unsigned:
		return strconv.AppendUint(dst, n.bits, 10)
	default:
		return strconv.AppendFloat(dst, n.Float64(), 'f', -1, 64)
	}
}

func (n Number) String() string { return string(n.Append(nil)) }

// Calculate applies op, one of + - * /. The result is exact when the operands
// and the result are all integers, and else that of [Add] or of float64 arithmetic.
// There is none for a zero divisor or NaN.
func Calculate(op byte, a, b Number) (Number, bool) {
	x, y := a.Float64(), b.Float64()
	var r float64
	switch op {
	case '+':
		r = Add(x, y)
	case '-':
		r = Add(x, -y)
	case '*':
		r = x * y
	default:
		if y == 0 {
			return Number{}, false
		}
		r = x / y
	}
	if math.IsNaN(r) {
		return Number{}, false
	}
	if a.kind != floating && b.kind != floating && max(math.Abs(x), math.Abs(y), math.Abs(r)) >= MaxExact {
		if exact, ok := calculateWhole(op, a, b); ok {
			return exact, true
		}
	}
	return Float(r), true
}

func calculateWhole(op byte, a, b Number) (Number, bool) {
	x, okx := a.Int64()
	y, oky := b.Int64()
	if okx && oky {
		if sum := x + y; op == '+' && (sum > x) == (y > 0) {
			return Int(sum), true
		}
		if diff := x - y; op == '-' && (diff < x) == (y > 0) {
			return Int(diff), true
		}
	}
	var r, rest big.Int
	switch p, q := a.big(), b.big(); op {
	case '+':
		r.Add(p, q)
	case '-':
		r.Sub(p, q)
	case '*':
		r.Mul(p, q)
	default:
		r.QuoRem(p, q, &rest)
	}
	if r.IsInt64() {
		return Int(r.Int64()), rest.Sign() == 0
	}
	return Uint(r.Uint64()), r.IsUint64() && rest.Sign() == 0
}

func (n Number) big() *big.Int {
	if n.kind == signed {
		return big.NewInt(int64(n.bits))
	}
	return new(big.Int).SetUint64(n.bits)
}
