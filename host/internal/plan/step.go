package plan

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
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
	Store *window.Store
	Times []int64
	Turn  interface {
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

// count gives a block's rows to the store. All that can be done before the
// batch's turn is, since only one batch of a stream has that at a time.
func (m *Machine) count(n int, last bool) {
	b := &m.counted
	b.Rows, b.Lateness, b.Disorder = n, m.plan.lateness, m.plan.disorder
	b.Duplicate, b.Refused = m.arena.None(n), m.arena.None(n)
	b.Columns = grown(b.Columns, len(m.plan.Series))
	for i := range m.plan.Series {
		m.fillColumn(&b.Columns[i], &m.plan.Series[i], n)
	}
	m.fillTimes(n)
	if m.err == nil && !m.entered && m.step.Turn != nil {
		m.entered, m.err = true, m.step.Turn.Enter()
	}
	if m.err != nil {
		return
	}
	start, reach := time.Now(), m.plan.replayReach()
	if !m.step.Replay {
		m.step.Store.EndReplay(reach, start.Unix())
	}
	switch {
	case m.step.DryRun:
		m.trial = m.step.Store.Try(b, m.trial)
	case m.step.Journal:
		m.step.Store.Apply(b, &m.out.Journal)
	default:
		m.step.Store.Apply(b, nil)
	}
	m.out.WindowTime += time.Since(start)
	if now, ok := m.step.Store.Now(); ok {
		// A horizon in the future would leave a restored state unknown until that date.
		m.out.Horizon = min(now, start.Unix()) - reach
	}
	if last && m.step.Turn != nil {
		m.step.Turn.Leave()
	}
	m.reportCounted(n)
}

// replayReach is how many seconds before the stream's time a replay must start.
func (p *Plan) replayReach() int64 {
	reach := p.lateness + p.longest
	// A replay takes a duplicate for a first when its original lies before the
	// horizon. That must be too long ago to count, or to hide a later record.
	if first := &p.Series[0]; first.Fold == window.Once {
		reach += first.Seconds
	}
	return reach
}

func grown[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func (m *Machine) fillTimes(n int) {
	b := &m.counted
	b.Timed, b.Seconds = m.arena.Copy(m.live, n), arena.Make[int64](&m.arena, n)
	switch {
	case m.plan.clock != nil:
		times := m.views[m.plan.clock.id].Numbers.Ints
		m.note(Untimed, m.arena.Copy(m.live, n).Remove(times.Rows))
		b.Timed.Keep(m.arena.Copy(times.Rows, n))
		copy(b.Seconds, times.Values)
	default:
		for row := range n {
			b.Seconds[row] = m.now
			if m.step.Times != nil && m.step.Times[m.start+row] != NoTime {
				b.Seconds[row] = m.step.Times[m.start+row]
			}
		}
	}
	for row := range b.Timed.Rows() {
		millis := b.Seconds[row]
		b.Seconds[row] = millis / 1000
		if millis%1000 < 0 {
			b.Seconds[row]--
		}
		m.out.Latest = max(m.out.Latest, b.Seconds[row])
	}
}

func (m *Machine) fillColumn(c *window.Column, s *Series, n int) {
	defer m.stack.Rewind(m.stack.Mark())
	c.Spec, c.Keyed, c.Answered = s.Spec, m.arena.Copy(m.live, n), m.arena.None(n)
	c.Votes, c.Late = s.votes, m.arena.None(n)
	c.Keys, c.Hashes, c.Values, c.Answers = grown(c.Keys, n), grown(c.Hashes, n), grown(c.Values, n), grown(c.Answers, n)
	for _, v := range s.entity {
		c.Keyed.Keep(m.views[v.id].Known)
	}
	if first := &m.views[s.entity[0].id]; len(s.entity) == 1 && first.Numbers.Ints.Rows == nil {
		for row := range c.Keyed.Rows() {
			c.Keys[row].Set(first.Texts.At(row))
		}
	} else {
		for row := range c.Keyed.Rows() {
			c.Keys[row].Set(m.entityName(s.entity, row))
		}
	}
	for row := range c.Keys {
		c.Hashes[row] = c.Keys[row].Hash()
	}
	c.Counted = m.arena.Copy(c.Keyed, n)
	if s.where != nil {
		m.filter(c.Counted, s, n)
	}
	switch {
	case s.distinct != nil:
		for row := range c.Counted.Keep(m.views[s.distinct.id].Known).Rows() {
			c.Values[row] = window.Digest(&c.Keys[row], m.keyText(s.distinct, row))
		}
	case s.amount == nil || s.ones:
		if s.ones {
			c.Counted.Keep(m.stack.Copy(m.value(s.amount, c.Counted).rows, n))
		}
		for row := range c.Values {
			c.Values[row] = window.One()
		}
	default:
		amounts := m.value(s.amount, c.Counted)
		floats, inexact := m.wide(amounts, n)
		for row := range c.Counted.Keep(m.stack.Copy(amounts.rows, n)).Rows() {
			v := window.Value{Hi: floats[row]}
			if inexact.Has(row) {
				v = window.ValueOf(amounts.At(row))
			}
			switch {
			case s.Fold == window.Sum:
				v = window.Term(v)
			case s.negated:
				v = v.Negated()
			}
			c.Values[row] = v
		}
	}
}

// filter keeps the rows that pass a series' where.
func (m *Machine) filter(rows bitmap.Bits, s *Series, n int) {
	result := m.truth(s.where, rows)
	passed := m.stack.Copy(result.yes, n)
	if result.maybe != nil {
		failed := m.stack.Copy(result.maybe, n).Keep(rows)
		for _, rule := range s.rules {
			m.settle(rule, s.where, failed, passed)
		}
	}
	rows.Keep(passed)
}

// keyText returns a known row of a view that is read as a key. It is valid until the next call.
func (m *Machine) keyText(v *view, row int) []byte {
	state := &m.views[v.id]
	if times := &state.Numbers.Ints; times.Rows.Has(row) {
		m.digits = strconv.AppendInt(m.digits[:0], times.Values[row], 10)
		return m.digits
	}
	return state.Texts.At(row)
}

func (m *Machine) entityName(entity []*view, row int) []byte {
	if len(entity) == 1 {
		return m.keyText(entity[0], row)
	}
	m.name = m.name[:0]
	for _, v := range entity {
		text := m.keyText(v, row)
		m.name = append(binary.AppendUvarint(m.name, uint64(len(text))), text...)
	}
	return m.name
}

func (m *Machine) note(note Note, rows bitmap.Bits) {
	for row := range rows.Rows() {
		m.out.Notes[note].add(m.start+row, "")
	}
}

func (m *Machine) reportCounted(n int) {
	b := &m.counted
	for row := range b.Duplicate.Rows() {
		m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: Duplicate, Reason: "an earlier record had the same key"})
	}
	for row := range b.Refused.Rows() {
		m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: StateFull, Reason: "the windows have reached their limit of memory, so this record could not be counted"})
	}
	m.live.Remove(b.Duplicate).Remove(b.Refused)
	counted, keyed := m.arena.Copy(b.Timed, n).Keep(m.live), m.arena.Copy(m.live, n)
	for i, w := range m.plan.Windows {
		c, hashes := &b.Columns[w.Series[0]], m.out.Entities(i)[m.start:][:n]
		clear(hashes)
		for row := range counted.Rows() {
			if c.Keyed.Has(row) {
				hashes[row] = c.Hashes[row]
			}
		}
		keyed.Keep(c.Keyed)
	}
	m.note(NoEntity, counted.Remove(keyed))
	late := m.arena.None(n)
	for i := range b.Columns {
		late.Add(b.Columns[i].Late)
	}
	m.note(Late, late)
}

// reportLate notes the rows of doubtful on which a rule lacks a window's answer. It
// returns those that are left to settle, because a failed call has a part in them.
func (m *Machine) reportLate(rule int, doubtful bitmap.Bits) bitmap.Bits {
	late := m.temp(nil, doubtful)
	for _, series := range m.plan.seriesOf[rule] {
		late.Add(m.counted.Columns[series].Late)
	}
	for row := range late.Keep(doubtful).Rows() {
		if !m.plan.shadow[rule] {
			m.out.Late.add(m.start+row, rule)
		}
		doubtful.Clear(row)
		m.plan.rules[rule].blame(m, row, func(int, string) { doubtful.Set(row) })
	}
	return doubtful
}
