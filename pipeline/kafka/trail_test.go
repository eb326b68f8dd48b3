//go:build cgo && !nokafka

package kafka

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestATrailCoversTheHorizonAndLittleMore(t *testing.T) {
	const span = 5000
	random := rand.New(rand.NewPCG(3, 4))
	var times []int64
	var tr trail
	for now := range int64(10 * span) {
		times = append(times, now-random.Int64N(50))
		tr.extend(now+1, times[now])
		if tr.trim(now - span); now%97 != 0 {
			continue
		}
		needed := int64(slices.IndexFunc(times, func(at int64) bool { return at > now-span }))
		if tr.from > needed || tr.from < needed-span/20 || len(tr.marks) > maxMarks {
			t.Fatalf("at %d the trail starts at %d with %d marks, and the windows at %d", now, tr.from, len(tr.marks), needed)
		}
	}
}

func FuzzNote(f *testing.F) {
	f.Add(noteOf(5), int64(9))
	f.Add(noteOf(10), int64(9))
	f.Add(noteOf(-2), int64(9))
	f.Fuzz(func(t *testing.T, note string, offset int64) {
		from, known := checkpoint{offset, note}.from()
		if again, _ := (checkpoint{offset, noteOf(from)}).from(); known && (from < 0 || from > offset || again != from) {
			t.Errorf("%q at offset %d gives %d", note, offset, from)
		}
	})
}
