package replay

import (
	"slices"

	"github.com/sluice-rules/sluice/host"
)

// maxMarks bounds a trail. A restore reads about a hundredth more than it needs.
const maxMarks = 256

// Start says from where a log must be read to rebuild its windows. It is stored with the log's position.
type Start struct {
	From int64
	// Forgotten is the latest time, in epoch seconds, of a record before From, if Forgot is set.
	Forgotten int64
	Forgot    bool
}

// Trail moves the Start of one log along: no record before it is later than the windows' horizon.
type Trail struct {
	Start
	// End is the offset after the work that the marks stand for.
	End   int64
	marks []mark
}

// mark is a stretch of the log that ends where the next starts. Neither it nor any
// before it has a record later than latest.
type mark struct{ start, latest int64 }

// extend adds the work up to an offset, given its latest time.
func (t *Trail) extend(end, latest int64) {
	switch n := len(t.marks); {
	case end == t.End || latest == host.NoTime:
	case n == 0 || latest > t.marks[n-1].latest:
		t.marks = append(t.marks, mark{t.End, latest})
	}
	t.End = end
	if len(t.marks) <= maxMarks {
		return
	}
	// To join the shortest neighbours keeps the stretches alike in length.
	length := func(i int) int64 { return t.marks[i+2].start - t.marks[i].start }
	shortest := 0
	for i := range len(t.marks) - 2 {
		if length(i) < length(shortest) {
			shortest = i
		}
	}
	t.marks[shortest].latest = t.marks[shortest+1].latest
	t.marks = slices.Delete(t.marks, shortest+1, shortest+2)
}

// trim moves From up to a horizon. It leaves one stretch that lies behind, whose
// records show a restored window that it is warm.
func (t *Trail) trim(horizon int64) {
	behind := 0
	for horizon != host.NoTime && behind < len(t.marks) && t.marks[behind].latest <= horizon {
		behind++
	}
	passed := behind
	if behind < len(t.marks) {
		passed = max(behind-1, 0)
	}
	if passed > 0 {
		t.forget(t.marks[passed-1].latest)
	}
	if passed == len(t.marks) {
		t.From, t.marks = t.End, t.marks[:0]
		return
	}
	t.marks = slices.Delete(t.marks, 0, passed)
	t.From = t.marks[0].start
}

func (t *Trail) forget(through int64) {
	if !t.Forgot || through > t.Forgotten {
		t.Forgotten, t.Forgot = through, true
	}
}
