// Package match tests columns of text against literals and regular expressions.
//
// Matchers are immutable and safe for concurrent use. Text may be invalid UTF-8. Bitmaps keep row i
// in bit i%64 of word i/64.
package match

import (
	"math/bits"

	"github.com/sluice-rules/sluice/host/internal/kernel"
)

// Column is text in Arrow's layout. Offsets never fall, and need not start at zero.
type Column struct {
	Offsets []int32
	Data    []byte
}

// Row returns the text of row i.
func (c Column) Row(i int) []byte {
	return c.Data[c.Offsets[i]:c.Offsets[i+1]]
}

// word returns the offsets of the 64 rows from first, or of as many as there are.
func (c Column) word(first int) []int32 {
	return c.Offsets[first:min(first+65, len(c.Offsets))]
}

// span returns the bytes that some rows hold between them.
func span(offsets []int32) int { return int(offsets[len(offsets)-1] - offsets[0]) }

// Matcher is one test on text.
type Matcher interface {
	// Match sets in dst the rows of need that pass, and touches no other bit. need has no bit past
	// the column's last row.
	Match(dst, need []uint64, col Column, s *Scratch)
}

// Scratch is one goroutine's working memory, for any number of matchers. The zero value is ready.
type Scratch struct {
	// Scalar keeps matchers from using the SIMD kernels.
	Scalar bool
	// Pauser, if set, is called about every millisecond. It may panic to end the work.
	Pauser interface{ Pause() }

	steps int // since the last pause
	memo  *memo
	// tried and branches belong to Groups.
	tried    []uint64
	branches []branch
}

// pauseSteps is the work between pauses. A step takes a few nanoseconds at most.
const pauseSteps = 1 << 17

// Spend counts steps of work, and pauses once they add up.
func (s *Scratch) Spend(steps int) {
	s.steps += steps
	if s.steps > pauseSteps {
		s.pause()
	}
}

func (s *Scratch) pause() {
	s.steps = 0
	if s.Pauser != nil {
		s.Pauser.Pause()
	}
}

var best = kernel.Best()

func (s *Scratch) backend() kernel.Backend {
	if s.Scalar {
		return kernel.Scalar
	}
	return best
}

// filter returns the rows of one word of a bitmap that pass test. The word starts at row first.
func filter(word uint64, first int, test func(row int) bool) uint64 {
	for rest := word; rest != 0; rest &= rest - 1 {
		if !test(first + bits.TrailingZeros64(rest)) {
			word ^= rest & -rest
		}
	}
	return word
}
