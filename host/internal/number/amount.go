package number

import "math"

// MaxAmount bounds amounts. An amount is the float64 that is nearest to a decimal with up to
// six places. From about two billion up, float64 tells fewer places apart, and an amount has fewer.
const MaxAmount = 1 << 42

// exactCount bounds the counts of a decimal place that rounding a product finds again.
const exactCount = 1 << 51

// Millionths returns v as a count of millionths, if v is an amount.
func Millionths(v float64) (count int64, ok bool) {
	size, scale, step := math.Abs(v), 1e6, int64(1)
	if !(size < MaxAmount) {
		return 0, false
	}
	for size*scale >= exactCount {
		scale, step = scale/10, step*10
	}
	scaled := math.RoundToEven(v * scale)
	return int64(scaled) * step, scaled/scale == v
}

// FromMillionths returns the float64 that is nearest to a count of millionths. A count
// with more digits than float64 holds may be a step off.
func FromMillionths(count int64) float64 {
	scale := 1e6
	for (count > MaxExact || count < -MaxExact) && scale > 1 && count%10 == 0 {
		count, scale = count/10, scale/10
	}
	return float64(count) / scale
}

// Add returns x + y: as decimal arithmetic gives it if both are amounts, and else as float64 does.
func Add(x, y float64) float64 {
	a, okX := Millionths(x)
	b, okY := Millionths(y)
	if okX && okY {
		return FromMillionths(a + b)
	}
	return x + y
}
