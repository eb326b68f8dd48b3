package job

import (
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

func TestReadersThatFetchAheadTakeTurnsWithinTheBuffer(t *testing.T) {
	const mib = 1 << 20
	w := newWorld(t)
	w.SetBufferLimit(16 * mib)
	var readers [4]connect.Allowance
	for i := range readers {
		readers[i] = w.NewAllowance()
		defer readers[i].Close()
	}
	a, b, c, small := readers[0], readers[1], readers[2], readers[3]
	equal(w, "one reader may hold more than half", a.Hold(9*mib, connect.Delivering), true)
	equal(w, "a second may not", b.Hold(2*mib, connect.Delivering), false)
	equal(w, "an equal share needs no turn", small.Hold(mib, connect.Delivering), true)
	equal(w, "the bytes that are shown", w.Buffered(), 10*mib)

	equal(w, "starts without room", b.Start() || c.Start(), false)
	equal(w, "a stalled reader keeps its turn from those that wait", a.Hold(9*mib, connect.Stalled), false)
	equal(w, "the reader that gave way starts ahead of them", a.Start(), false)
	equal(w, "both start", b.Start() && c.Start(), true)

	equal(w, "starts without room", a.Start(), false)
	b.(*allowance).since = time.Now().Add(-2 * turnLength)
	equal(w, "a busy reader outlasts its turn", b.Hold(2*mib, connect.Delivering), false)
	c.Hold(0, connect.CaughtUp)
	equal(w, "starts once the others are done", a.Start(), true)
	equal(w, "the bytes that are shown", w.Buffered(), mib)

	equal(w, "starts without room", b.Start() || c.Start(), false)
	b.Hold(0, connect.CaughtUp)
	a.Hold(0, connect.CaughtUp)
	equal(w, "starts behind one that has stopped waiting", c.Start() && !b.(*allowance).hasTurn(), true)
}
