package sleep

import (
	"math/rand/v2"
	"time"
)

// Backoff gives the pauses between tries, which double from Least to Most.
type Backoff struct {
	Least, Most time.Duration
	// Jitter takes up to half off each pause, so that clients that failed together do not return together.
	Jitter bool
	last   time.Duration
}

// Next returns the pause after one more failure.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Least), b.Most)
	if b.Jitter {
		return b.last/2 + rand.N(b.last/2)
	}
	return b.last
}

// NextAfter is Next for something that began at a time and has failed. If it lasted
// for Most, the pauses start afresh.
func (b *Backoff) NextAfter(began time.Time) time.Duration {
	if time.Since(began) >= b.Most {
		b.Reset()
	}
	return b.Next()
}

// Reset makes the next pause the shortest.
func (b *Backoff) Reset() { b.last = 0 }
