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
		tr.trim(now - span)
		if now%97 != 0 {
			continue
		}
		needed := int64(slices.IndexFunc(times, func(at int64) bool { return at > now-span }))
		if tr.from > needed || tr.from < needed-span/20 || len(tr.marks) > maxMarks {
			t.Fatalf("at %d the trail starts at %d with %d marks, and the windows at %d", now, tr.from, len(tr.marks), needed)
		}
		through, noted := checkpoint{offset: now + 1, note: tr.note("id", now+1)}.forgotten()
		if noted != (tr.from > 0) || noted && through != slices.Max(times[:tr.from]) {
			t.Fatalf("at %d the trail starts at %d, and has forgotten up to %d", now, tr.from, through)
		}
	}
}

func FuzzNote(f *testing.F) {
	f.Add(noteOf("id", 5), int64(9))
	f.Add(noteOf("", 10), int64(9))
	f.Add("sluice.windows.v1 from=-2", int64(9))
	f.Fuzz(func(t *testing.T, note string, offset int64) {
		c := checkpoint{offset: offset, note: note}
		from, known := c.from()
		again := checkpoint{offset: offset, note: noteOf(c.field("topic"), from)}
		if same, _ := again.from(); known && (from < 0 || from > offset || same != from) || again.field("topic") != c.field("topic") {
			t.Errorf("%q at offset %d gives %d", note, offset, from)
		}
	})
}

func TestANoteOfVersion1HoldsInAnyTopic(t *testing.T) {
	c := checkpoint{offset: 9, note: "sluice.windows.v1 from=5"}.within("id")
	if from, known := c.from(); c.offset != 9 || from != 5 || !known {
		t.Errorf("got %+v", c)
	}
}
