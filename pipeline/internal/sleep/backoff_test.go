package sleep

import (
	"slices"
	"testing"
	"time"
)

func TestPausesDoubleAndStartAfreshAfterAHealthyStretch(t *testing.T) {
	const h = time.Hour
	b, now := Backoff{Least: h, Most: 3 * h}, time.Now()
	got := []time.Duration{b.Next(), b.Next(), b.Next(), b.NextAfter(now), b.NextAfter(now.Add(-3 * h))}
	if want := []time.Duration{h, 2 * h, 3 * h, 3 * h, h}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	b.Jitter = true
	if pause := b.Next(); pause < h || pause >= 2*h {
		t.Errorf("a pause of 2h with jitter is %v", pause)
	}
}
