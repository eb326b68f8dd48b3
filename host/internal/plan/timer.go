package plan

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// A wait keeps a run of outputs that ends with a 0, and then the caller's payload. Each output is its
// kind, its key, and its bits or the length of its text with the text. Null ones are left out. Journals
// hold these bytes, and the key lets a wait outlive a reload that changes the outputs.

// outputKey is the start of the digest of an output's name.
type outputKey [6]byte

func keyOfOutput(name string) outputKey {
	sum := digest(name)
	return outputKey(sum[:])
}

var keptTooLong = fmt.Sprintf("a wait keeps at most %d KiB of outputs and kept fields, and this record has more", window.MaxKept>>10)

// fillKept gives an absent what the waits of a block keep. A row that has too much is rejected,
// unless only shadow rules wait for it.
func (m *Machine) fillKept(rows *window.PatternRows, rules []int, n int) {
	opening := rows.Steps[0].Rows
	rows.Kept, rows.Text = grown(rows.Kept, n), rows.Text[:0]
	for i := 0; i < len(m.plan.Outputs) && opening.Any(); i++ {
		m.truth(m.plan.rules[m.plan.RuleCount+i], opening)
	}
	for row := range opening.Rows() {
		start := len(rows.Text)
		rows.Text = m.appendKept(rows.Text, row)
		if len(rows.Text)-start > window.MaxKept {
			rows.Text = append(rows.Text[:start], byte(Null))
			if m.live.Has(row) && slices.ContainsFunc(rules, func(rule int) bool { return !m.plan.shadow[rule] }) {
				m.live.Clear(row)
				m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: TooLarge, Reason: keptTooLong})
			}
		}
		rows.Kept[row] = window.PickText(start, len(rows.Text)-start)
	}
}

func (m *Machine) appendKept(dst []byte, row int) []byte {
	for i := range m.plan.Outputs {
		o, start := &m.plan.Outputs[i], len(m.out.Text)
		cell := m.cell(&o.source, row)
		if cell.Kind == Null {
			continue
		}
		if cell.hasText() {
			cell.Bits = uint64(cell.Size)
		}
		dst = binary.AppendUvarint(append(append(dst, byte(cell.Kind)), o.key[:]...), cell.Bits)
		dst, m.out.Text = append(dst, m.out.Text[start:]...), m.out.Text[:start]
	}
	dst = append(dst, byte(Null))
	if m.step.Payload != nil {
		dst = m.step.Payload(dst, m.start+row)
	}
	return dst
}

func (c Cell) hasText() bool { return c.Kind == Text || c.Kind == Array }

// readKept visits the outputs that a wait kept, and returns its payload. Damaged bytes have none.
func readKept(kept []byte, visit func(key outputKey, cell Cell, text []byte)) (payload []byte) {
	const head = 1 + len(outputKey{})
	for len(kept) > head && CellKind(kept[0]) != Null {
		cell, key := Cell{Kind: CellKind(kept[0])}, outputKey(kept[1:head])
		bits, size := binary.Uvarint(kept[head:])
		if size <= 0 || cell.Kind > Nested || cell.hasText() && bits > uint64(len(kept)-head-size) {
			return nil
		}
		cell.Bits, kept = bits, kept[head+size:]
		if cell.hasText() {
			cell.Size = uint32(bits)
		}
		visit(key, cell, kept[:cell.Size])
		kept = kept[cell.Size:]
	}
	return kept[min(1, len(kept)):len(kept):len(kept)]
}

// Timer is a wait that has run out; see host.Timer.
type Timer struct {
	Rule, After   int
	Opened, Ended int64
	Payload       []byte
}

// Timers are those of one batch.
type Timers struct {
	// List is filled by Fill.
	List []Timer
	// fired has the store's timers, the first placed of which have the row of the batch in After.
	fired  window.Timers
	placed int
	// rows is scratch of Fill.
	rows []timerRow
}

type timerRow struct {
	*window.Timer
	rule  int
	ended int64
}

func (t *Timers) emptied() Timers {
	return Timers{List: t.List[:0], fired: window.Timers{List: t.fired.List[:0], Text: t.fired.Text[:0]}, rows: t.rows}
}

// Any reports whether a timer has fired.
func (t *Timers) Any() bool { return len(t.fired.List) > 0 }

// Fill makes out the outcome that has a row for each timer of each rule.
func (t *Timers) Fill(out *Outcome, p *Plan) {
	t.rows, t.List = t.rows[:0], t.List[:0]
	for i := range t.fired.List {
		timer := &t.fired.List[i]
		for _, rule := range p.patterns[timer.Pattern].rules {
			if rule < p.RuleCount {
				t.rows = append(t.rows, timerRow{timer, rule, timer.Opened + 1000*p.Layout.Patterns[timer.Pattern].Seconds})
			}
		}
	}
	slices.SortFunc(t.rows, func(a, b timerRow) int {
		return cmp.Or(cmp.Compare(a.After, b.After), cmp.Compare(a.ended, b.ended), cmp.Compare(a.Ordinal, b.Ordinal), cmp.Compare(a.rule, b.rule))
	})
	out.reset(p, len(t.rows))
	clear(out.entities)
	for row, timer := range t.rows {
		payload := readKept(t.fired.Text[timer.Start:timer.End], func(key outputKey, cell Cell, text []byte) {
			i, ok := p.outputPlaces[key]
			if !ok || !p.Outputs[i].takes(cell.Kind) {
				return
			}
			if cell.hasText() {
				cell.Bits, out.Text = uint64(len(out.Text)), append(out.Text, text...)
			}
			out.Cells[i*out.Rows+row] = cell
		})
		t.List = append(t.List, Timer{timer.rule, timer.After, timer.Opened, timer.ended, payload})
		out.Hits = append(out.Hits, bitmap.Piece{Set: int32(timer.rule), Word: int32(row >> 6), Bits: 1 << (row & 63)})
	}
}

// Waits counts what a batch did to the waits; see host.Waits.
type Waits struct{ Open, LateExpects, Dropped int64 }

// noteWaits follows the last stage of a block, within the batch's turn.
func (m *Machine) noteWaits() {
	if m.step.DryRun {
		return
	}
	out, waits := m.out, m.step.Store.Waits()
	out.Waits.Open, out.Waits.Dropped = waits.Open, out.Waits.Dropped+waits.Dropped
	if !m.plan.HasTimers {
		return
	}
	if waits.Open > 0 && out.Horizon != NoTime {
		// A replay must open the wait again, which takes the windows that its record had.
		out.Horizon = min(out.Horizon, waits.Oldest-m.plan.longest-1)
	}
	if m.step.Replay {
		return
	}
	out.Fired = m.step.Store.AppendFired(out.Fired[:0])
	for range m.counted.LateExpects.Rows() {
		out.Waits.LateExpects++
	}
	for t := &out.Timers; t.placed < len(t.fired.List); t.placed++ {
		t.fired.List[t.placed].After += m.start
	}
}

// Passage is how time passes without records; see host.Passage.
type Passage struct {
	Idle  time.Duration
	To    time.Time
	End   bool
	Limit int
}

// Advance fills out with the timers that are due after a passage, when the clock says now.
func (m *Machine) Advance(now int64, step Step, passage Passage, out *Outcome) error {
	out.reset(m.plan, 0)
	m.err, m.step, m.entered, m.start, m.out = nil, step, false, 0, out
	defer func() { m.step = Step{} }()
	if !m.enterTurn() {
		return m.err
	}
	if step.Turn != nil {
		defer step.Turn.Leave()
	}
	if len(m.plan.Windows) == 0 {
		return nil
	}
	inner := window.Passage{End: passage.End, Idle: passage.Idle.Milliseconds(), Now: now, Limit: passage.Limit}
	if !passage.To.IsZero() {
		inner.To = new(window.ClampMillis(passage.To.UnixMilli()))
	}
	var journal *window.Journal
	if step.Journal {
		journal = &out.Journal
	}
	b := &m.counted
	b.Layout, b.Lateness, b.Disorder, b.Timers, b.LateExpects = m.plan.Layout, m.plan.lateness, m.plan.disorder, &out.Timers.fired, nil
	present := time.Now().Unix()
	step.Store.EndReplay(m.plan.replayReach(), present)
	step.Store.Advance(b, inner, journal)
	m.noteHorizon(present)
	return nil
}
