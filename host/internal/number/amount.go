package number

import "math"

// MaxAmount is the magnitude from which float64 no longer tells millionths apart.
const MaxAmount = 1 << 32

// Millionths returns v as a count of millionths, if v is an amount: the float64 that
// is nearest to a decimal with up to six places, below MaxAmount.
func Millionths(v float64) (count int64, ok bool) {
	scaled := math.RoundToEven(v * 1e6)
	return int64(scaled), math.Abs(v) < MaxAmount && scaled/1e6 == v
}
