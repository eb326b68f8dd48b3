package plan

import (
	"math"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// NoTime is an entry of Step.Times for a row whose message has none.
const NoTime = math.MinInt64

// Step places a batch in its stream; see host.Step.
type Step struct {
	Store          *window.Store
	Times, Records []int64
	Payload        func(dst []byte, row int) []byte
	Turn           interface {
		Enter() error
		Leave()
	}
	DryRun, Replay, Journal bool
	Pacer                   sandbox.Pacer
}

// Note is a way in which a row took no part in a window, or got no answer from it.
type Note uint8

// The notes.
const (
	Untimed Note = iota
	NoEntity
	Late
	notes
)

// mostRows returns how many rows the next block may have. With several stages that
// depends on the store, and so waits for the batch's turn.
func (m *Machine) mostRows() int {
	if m.plan.stages == 1 || m.step.DryRun || !m.enterTurn() {
		return maxBlockRows
	}
	return m.step.Store.Rows(m.plan.Layout)
}

// enterTurn reports whether the evaluation goes on.
func (m *Machine) enterTurn() bool {
	if m.err == nil && !m.entered && m.step.Turn != nil {
		m.entered, m.err = true, m.step.Turn.Enter()
	}
	return m.err == nil
}

// count gives a block's rows to the store, a stage at a time. All that can be done before
// the batch's turn is, since only one batch of a stream has that at a time.
func (m *Machine) count(n int, last bool) {
	m.startCount(n)
	m.readTimes(n)
	m.fillStage(0, n)
	m.fillTimes(n)
	if !m.enterTurn() {
		return
	}
	present, reach := time.Now().Unix(), m.plan.replayReach()
	if !m.step.Replay {
		m.step.Store.EndReplay(reach, present)
	}
	m.apply(0)
	m.rejectUncounted()
	for stage := 1; stage < m.plan.stages; stage++ {
		m.closeStage(stage-1, n)
		m.fillStage(stage, n)
		if m.err != nil {
			return
		}
		m.apply(stage)
	}
	m.noteHorizon(present)
	if last && m.step.Turn != nil {
		m.step.Turn.Leave()
	}
	m.closeStage(m.plan.stages-1, n)
	m.reportCounted(n)
	m.reportSuppressed()
}

func (m *Machine) noteHorizon(present int64) {
	if now, ok := m.step.Store.Now(); ok {
		// A horizon in the future would leave a restored state unknown until that date.
		m.out.Horizon = min(now, present) - m.plan.replayReach()
	}
	m.noteWaits()
}

func (m *Machine) startCount(n int) {
	b, layout := &m.counted, m.plan.Layout
	b.Layout, b.Rows, b.Lateness, b.Disorder = layout, n, m.plan.lateness, m.plan.disorder
	b.Duplicate, b.Refused, m.late = m.arena.None(n), m.arena.None(n), m.arena.None(n)
	b.Keys, b.Values, b.Answers = grown(b.Keys, len(layout.Entities)), grown(b.Values, len(layout.Inputs)), grown(b.Answers, len(layout.Series))
	m.strays, m.windows = grown(m.strays, len(layout.Entities)), grown(m.windows, len(m.plan.Windows))
	for i := range b.Answers {
		a := &b.Answers[i]
		a.Late, a.Values, a.Text = m.arena.None(n), grown(a.Values, n), a.Text[:0]
	}
	m.startPatterns(n)
}

func (m *Machine) apply(stage int) {
	start := time.Now()
	switch {
	case m.step.DryRun:
		m.trial = m.step.Store.Try(&m.counted, stage, m.trial)
	case m.step.Journal:
		m.step.Store.Apply(&m.counted, stage, &m.out.Journal)
	default:
		m.step.Store.Apply(&m.counted, stage, nil)
	}
	m.out.WindowTime += time.Since(start)
}

// replayReach is how many seconds before the stream's time a replay must start.
func (p *Plan) replayReach() int64 {
	reach := p.lateness + p.longest
	// A replay takes a duplicate for a first when its original lies before the
	// horizon. That must be too long ago to count, or to hide a later record.
	if len(p.Layout.Inputs) > 0 && p.Layout.Inputs[0].Fold == window.Once {
		reach += p.Layout.Series[0].Seconds
	}
	return reach
}

// measureWindows sets the number of stages, and how far back an answer may depend on records.
// Whether a record counts in one stage depends on the windows that it had in those before.
func (p *Plan) measureWindows() {
	p.stages = p.Layout.Stages()
	longest := make([]int64, p.stages)
	for _, w := range p.Windows {
		longest[w.stage] = max(longest[w.stage], w.Seconds)
	}
	for _, seconds := range longest {
		p.longest += seconds
	}
}

func grown[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func (m *Machine) fillTimes(n int) {
	b := &m.counted
	b.Timed = m.arena.Copy(m.live, n)
	if m.plan.clock != nil {
		dated := m.views[m.plan.clock.id].Ints.Rows
		m.note(Untimed, m.arena.Copy(m.live, n).Remove(dated))
		b.Timed.Keep(m.arena.Copy(dated, n))
	}
	for row := range b.Timed.Rows() {
		b.Seconds[row] = window.SecondOf(b.Seconds[row])
		m.out.Latest = max(m.out.Latest, b.Seconds[row])
	}
}

// readTimes puts each row's milliseconds where fillTimes will round them to seconds.
func (m *Machine) readTimes(n int) {
	b := &m.counted
	b.Seconds = arena.Make[int64](&m.arena, n)
	if m.plan.clock != nil {
		copy(b.Seconds, m.views[m.plan.clock.id].Ints.Values)
	} else {
		for row := range n {
			b.Seconds[row] = m.now
			if m.step.Times != nil && m.step.Times[m.start+row] != NoTime {
				b.Seconds[row] = m.step.Times[m.start+row]
			}
		}
	}
	m.fillMillis(n)
}

func (m *Machine) note(note Note, rows bitmap.Bits) {
	for row := range rows.Rows() {
		m.out.Notes[note].add(m.start+row, "")
	}
}

func (m *Machine) rejectUncounted() {
	b := &m.counted
	for row := range b.Duplicate.Rows() {
		m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: Duplicate, Reason: "an earlier record had the same key"})
	}
	for row := range b.Refused.Rows() {
		m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: StateFull, Reason: "the windows have reached their limit of memory, so this record could not be counted"})
	}
	m.live.Remove(b.Duplicate).Remove(b.Refused)
}

func (m *Machine) reportCounted(n int) {
	b := &m.counted
	counted := m.arena.Copy(b.Timed, n).Keep(m.live)
	for i, w := range m.plan.Windows {
		keys, hashes := &b.Keys[w.entity], m.out.Entities(i)[m.start:][:n]
		if i > 0 && m.plan.Windows[i-1].entity == w.entity {
			copy(hashes, m.out.Entities(i - 1)[m.start:])
			continue
		}
		clear(hashes)
		mark := m.stack.Mark()
		for row := range m.stack.Copy(counted, n).Keep(keys.Rows).Rows() {
			hashes[row] = keys.Hashes[row]
		}
		m.stack.Rewind(mark)
	}
	m.note(NoEntity, m.lackingEntity(counted, n))
	m.note(Late, m.late)
}

// lackingEntity returns those of rows that some window would count if they had its entity.
// No plugin or model is called only to tell that.
func (m *Machine) lackingEntity(rows bitmap.Bits, n int) bitmap.Bits {
	all := m.arena.Copy(m.unnamed, n).Keep(rows)
	for i := range m.plan.counted {
		in, mark := &m.plan.counted[i], m.stack.Mark()
		lacking := m.stack.Copy(rows, n).Remove(m.counted.Keys[in.entity].Rows).Remove(m.strays[in.entity])
		if in.where != nil && in.where.cost < costPlugin && lacking.Any() {
			lacking.Keep(m.truth(in.where, lacking).yes)
		}
		all.Add(lacking)
		m.stack.Rewind(mark)
	}
	return all
}
