package window

import (
	"math"

	"github.com/sluice-rules/sluice/host/internal/number"
)

// Value is the unevaluated sum Hi + Lo, whose 106 bits hold any int64, and the sum
// of any ordinary amounts, exactly. [Digest] and [Pick] use only its bits.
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

// Negated returns -v.
func (v Value) Negated() Value { return Value{-v.Hi, -v.Lo} }

func (v Value) above(w Value) bool { return v.Hi > w.Hi || v.Hi == w.Hi && v.Lo > w.Lo }

func twoSum(a, b float64) Value {
	sum := a + b
	part := sum - a
	return Value{sum, (a - (sum - part)) + (b - part)}
}

func (v Value) plus(w Value) Value {
	high := twoSum(v.Hi, w.Hi)
	switch {
	case high.Lo == 0 && v.Lo == 0 && w.Lo == 0:
		return Value{Hi: v.Hi + w.Hi}
	case high.Hi-high.Hi != 0:
		return Value{Hi: high.Hi}
	}
	low := twoSum(v.Lo, w.Lo)
	middle := twoSum(high.Lo, low.Hi)
	return twoSum(high.Hi, middle.Hi).plusSmall(middle.Lo + low.Lo)
}

func (v Value) plusSmall(small float64) Value { return twoSum(v.Hi, v.Lo+small) }

// twoProduct converts the product, so that no processor fuses it with a later sum.
func twoProduct(a, b float64) Value {
	product := float64(a * b)
	if product-product != 0 {
		return Value{Hi: product}
	}
	return Value{product, math.FMA(a, b, -product)}
}

func (v Value) times(factor float64) Value {
	return twoProduct(v.Hi, factor).plus(twoProduct(v.Lo, factor))
}

// Sums are counts of millionths, in which amounts are whole and so add up exactly.
// A millionth is held as 2^-20, so that no finite number overflows on its way in.
const (
	millionth = 0x1p-20
	one       = 1e6 * millionth
)

// Whole returns the [Term] of a count.
func Whole(count float64) Value { return Value{Hi: count * one} }

// Term returns what a number adds to a sum. [Quotient] by Whole(1) gives the number back.
func Term(v Value) Value {
	count, ok := number.Millionths(v.Hi)
	if !ok || v.Lo != 0 {
		return v.times(one)
	}
	high := float64(count)
	return Value{high * millionth, float64(count-int64(high)) * millionth}
}

// Quotient divides one sum by another, and rounds once. It keeps a large integer
// exact. There is none for a zero divisor or NaN.
func Quotient(v, divisor Value) (_ Value, ok bool) {
	first := v.Hi / divisor.Hi
	switch {
	case divisor.Hi == 0 || math.IsNaN(first):
		return Value{}, false
	case v.Lo == 0 && divisor.Lo == 0 && math.Abs(first) < number.MaxExact, math.IsInf(first, 0), first == 0:
		return Value{Hi: first}, true
	}
	q := twoSum(first, v.plus(divisor.times(-first)).Hi/divisor.Hi)
	if whole := math.Round(q.Lo); math.Abs(q.Hi) >= number.MaxExact && math.Abs(q.Lo-whole) < 0x1p-36 {
		return Value{q.Hi, whole}, true
	}
	return Value{Hi: q.Hi}, !math.IsNaN(q.Hi)
}

// Square returns the square of a [Term] in two parts. Summed apart, they keep some 159
// bits, so that large values that lie close together still have an exact spread.
func Square(v Value) (high, low Value) {
	top := twoProduct(v.Hi, v.Hi)
	low = Value{Hi: top.Lo}
	if v.Lo != 0 {
		low = low.plus(twoProduct(2*v.Hi, v.Lo)).plus(twoProduct(v.Lo, v.Lo))
	}
	return Value{Hi: top.Hi}, low
}

// Deviation returns the standard deviation of a sample of n terms, given their sum and the
// sums of the parts of their squares. There is none for under two, or if the squares overflow.
func Deviation(n float64, sum, high, low Value) (_ float64, ok bool) {
	// The spread is n times the squares, less the square of the sum. The largest
	// parts come first, so that they cancel before the small ones are added.
	sumHigh, sumLow := Square(sum)
	spread := twoProduct(high.Hi, n).plus(sumHigh.Negated()).plus(twoProduct(high.Lo, n)).plus(low.times(n)).plus(sumLow.Negated())
	if n < 2 || spread.Hi-spread.Hi != 0 {
		return 0, false
	}
	// So little is only the rounding of equal values.
	if spread.Hi <= high.Hi*n*0x1p-140 {
		return 0, true
	}
	variance, ok := Quotient(spread, twoProduct(n, n-1).times(one*one))
	return math.Sqrt(variance.Hi), ok
}
