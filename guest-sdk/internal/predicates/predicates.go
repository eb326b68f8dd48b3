// Package predicates holds the reference predicates as ordinary Go, which knows
// nothing of plugins. The reference plugin of every language gives the same bits.
// A number that is NaN is unknown.
package predicates

import (
	"errors"
	"slices"
	"time"
)

// IsPositive is the least work that a predicate can do.
func IsPositive(v int64) bool { return v > 0 }

// Above compares two columns, row by row.
func Above(a, b []float64, out []bool) {
	for row := range out {
		out[row] = a[row] > b[row]
	}
}

// IsWeekend reports whether it is Saturday or Sunday in UTC.
func IsWeekend(t time.Time) bool {
	day := t.UTC().Weekday()
	return day == time.Saturday || day == time.Sunday
}

// Sum adds the values in order.
func Sum(values []float64) float64 {
	sum := 0.0
	for _, v := range values {
		sum += v
	}
	return sum
}

// HasTag reports whether some tag equals the wanted one.
func HasTag[T comparable](tags []T, wanted T) bool { return slices.Contains(tags, wanted) }

// Differ reports whether just one of the two is true.
func Differ(a, b bool) bool { return a != b }

// Checked is IsPositive, but logs for 7, returns an error for 13 and panics for 666.
func Checked(v int64, log func(string)) (bool, error) {
	switch v {
	case 7:
		log("checking")
	case 13:
		return false, errors.New("refused: 13")
	case 666:
		panic("unlucky")
	}
	return IsPositive(v), nil
}
