package window

import (
	"crypto/sha256"
	"encoding/binary"
	"math"

	"github.com/sluice-rules/sluice/host/internal/number"
)

// Value is the unevaluated sum Hi + Lo, whose 106 bits hold any int64, and the sum
// of any ordinary amounts, exactly. For Distinct its bits are a digest.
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

// Digest returns what stands for one value of one entity in a Distinct series.
func Digest(entity *Key, value []byte) Value {
	var key Key
	var both [2 * keyBytes]byte
	key.Set(value)
	copy(both[copy(both[:], entity.bytes()[:]):], key.bytes()[:])
	sum := sha256.Sum256(both[:])
	// Without the top bit of its exponent a float is no NaN, and so equals itself.
	const finite = ^uint64(1 << 62)
	return Value{
		math.Float64frombits(binary.LittleEndian.Uint64(sum[:]) & finite),
		math.Float64frombits(binary.LittleEndian.Uint64(sum[8:]) & finite),
	}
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

// One is the [Term] of 1.
func One() Value { return Value{Hi: one} }

// Term returns what a number adds to a sum. [Quotient] by [One] gives the number back.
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

// empty returns the fold of no values.
func (f Fold) empty() Value {
	if f == Max {
		return Value{Hi: math.NaN()}
	}
	return Value{}
}

// combine returns the fold of two folds. It never needs to be undone, so a value
// that has left a window leaves no rounding behind.
func (f Fold) combine(v, w Value) Value {
	switch {
	case f != Max:
		return v.plus(w)
	case w.above(v) || math.IsNaN(v.Hi):
		return w
	}
	return v
}
