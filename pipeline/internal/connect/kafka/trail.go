//go:build cgo && !nokafka

package kafka

import (
	"slices"

	"github.com/sluice-rules/sluice/host"
)

// maxMarks bounds a trail. A restore reads about a hundredth more than it needs.
const maxMarks = 256

// trail knows from where a partition must be read to rebuild its windows: no
// record before from is later than the horizon.
type trail struct {
	from int64
	// forgotten is the latest time before from, if forgot is set.
	forgotten int64
	forgot    bool
	// end is the offset after the work that the marks stand for.
	end   int64
	marks []mark
}

// mark is a stretch of the log that ends where the next starts. Neither it nor any
// before it has a record later than latest.
type mark struct{ start, latest int64 }

// extend adds the work up to an offset, given its latest time.
func (t *trail) extend(end, latest int64) {
	switch n := len(t.marks); {
	case end == t.end || latest == host.NoTime:
	case n == 0 || latest > t.marks[n-1].latest:
		t.marks = append(t.marks, mark{t.end, latest})
	}
	t.end = end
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

// trim moves from up to a horizon. It leaves one stretch that lies behind, whose
// records show a restored window that it is warm.
func (t *trail) trim(horizon int64) {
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
		t.from, t.marks = t.end, t.marks[:0]
		return
	}
	t.marks = slices.Delete(t.marks, 0, passed)
	t.from = t.marks[0].start
}

func (t *trail) forget(through int64) {
	if !t.forgot || through > t.forgotten {
		t.forgotten, t.forgot = through, true
	}
}
