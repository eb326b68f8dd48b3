package replay

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestATrailCoversTheHorizonAndLittleMore(t *testing.T) {
	const span = 5000
	random := rand.New(rand.NewPCG(3, 4))
	var times []int64
	var tr Trail
	for now := range int64(10 * span) {
		times = append(times, now-random.Int64N(50))
		tr.extend(now+1, times[now])
		tr.trim(now - span)
		if now%97 != 0 {
			continue
		}
		needed := int64(slices.IndexFunc(times, func(at int64) bool { return at > now-span }))
		if tr.From > needed || tr.From < needed-span/20 || len(tr.marks) > maxMarks {
			t.Fatalf("at %d the trail starts at %d with %d marks, and the windows at %d", now, tr.From, len(tr.marks), needed)
		}
		through, noted := tr.Forgotten, tr.Forgot
		if noted != (tr.From > 0) || noted && through != slices.Max(times[:tr.From]) {
			t.Fatalf("at %d the trail starts at %d, and has forgotten up to %d", now, tr.From, through)
		}
	}
}
