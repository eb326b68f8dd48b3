package plan

import (
	"math"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// windowState is a window in the current block, once its stage has run.
type windowState struct {
	// answered are the rows that each of its series has an answer for. late rows need history
	// that was let go, by this window or by one that it reads.
	answered, late bitmap.Bits
}

// answers is the value that the ordered step has left in a window's series. A late row counts
// as failed, by which a rule knows whether the answer could have mattered. The value is lazy,
// since only lazy nodes pass that on.
func (p *windowPlanner) answers(operand *value) *value {
	place, least := p.place, float64(p.syntax.MinCount)
	v := value{typ: function.Number, cost: costKernel, lazy: true}
	put := (*Machine).putNumbers
	switch f := p.syntax.Function; {
	case p.syntax.Steps != nil:
		put = (*Machine).putFound
	case p.syntax.Picks():
		v.typ, v.untyped, v.dateZone, put = operand.typ, operand.untyped, operand.dateZone, (*Machine).putPicked
		v.size = textSize{nil: window.MaxText}
	case (f == function.Minimum || f == function.Maximum) && p.hint(p.syntax.Value) == syntax.HintFloat32:
		put = (*Machine).putSingles
	}
	v.compute = func(m *Machine, need bitmap.Bits, out *valueState) {
		w, state := &m.plan.Windows[place], &m.windows[place]
		rows := m.temp(state.answered, need).Keep(need)
		m.fail(out, m.temp(state.late, need).Keep(need), m.counted.Rows)
		if least > 0 {
			counts := m.counted.Answers[w.counter].Values
			for row := range rows.Rows() {
				if counts[row].Hi < least {
					rows.Clear(row)
				}
			}
		}
		put(m, w, rows, out)
	}
	return p.built(test{"answers", place, least}, v)
}

// part returns the answers of one of a window's series.
func (m *Machine) part(w *Window, i int) []window.Value { return m.counted.Answers[w.Series[i]].Values }

func (m *Machine) putNumbers(w *Window, rows bitmap.Bits, out *valueState) {
	if !rows.Any() {
		return
	}
	first, n, floats := m.part(w, 0), m.counted.Rows, &out.Floats
	if floats.Rows == nil {
		floats.Rows, floats.Values = m.arena.None(n), arena.Make[float64](&m.arena, n)
	}
	floats.Rows.Add(rows)
	if w.Function == function.Count || w.Function == function.DistinctCount {
		for row, count := range first {
			floats.Values[row] = count.Hi
		}
		return
	}
	for row := range rows.Rows() {
		answer, known := first[row], true
		switch w.Function {
		case function.Sum:
			answer, known = window.Quotient(answer, window.Whole(1))
		case function.Average:
			answer, known = window.Quotient(answer, window.Whole(m.part(w, 1)[row].Hi))
		case function.Ratio:
			answer, known = window.Quotient(answer, m.part(w, 1)[row])
		case function.Deviation:
			answer.Lo = 0
			answer.Hi, known = window.Deviation(m.part(w, 1)[row].Hi, first[row], m.part(w, 2)[row], m.part(w, 3)[row])
		case function.Minimum:
			answer, known = answer.Negated(), !math.IsNaN(answer.Hi)
		case function.Maximum:
			known = !math.IsNaN(answer.Hi)
		}
		floats.Values[row] = answer.Hi
		if known && answer.Lo == 0 {
			continue
		}
		floats.Rows.Clear(row)
		if known {
			m.binder.Put(&out.Numbers, row, answer.Number(), n)
		}
	}
}

// putSingles is putNumbers for the least or greatest of a field that is read as float32.
func (m *Machine) putSingles(w *Window, rows bitmap.Bits, out *valueState) {
	for row := range rows.Rows() {
		answer := m.part(w, 0)[row].Hi
		if w.Function == function.Minimum {
			answer = -answer
		}
		if !math.IsNaN(answer) {
			out.Singles.Put(&m.binder, row, answer, m.counted.Rows)
		}
	}
}

// picked returns a row that has a value, as first and last keep it.
func picked(l *bind.Lanes, row int) window.Value {
	switch {
	case l.Texts.Rows.Has(row):
		return window.PickText(int(l.Texts.Offsets[row]), len(l.Texts.At(row)))
	case l.Floats.Rows.Has(row):
		return window.Pick(window.Float, math.Float64bits(l.Floats.Values[row]))
	case l.Ints.Rows.Has(row):
		return window.Pick(window.Int, uint64(l.Ints.Values[row]))
	case l.Singles.Rows.Has(row):
		return window.Pick(window.Single, math.Float64bits(l.Singles.Values[row]))
	case l.Uints.Rows.Has(row):
		return window.Pick(window.Uint, l.Uints.Values[row])
	case l.Bools.Rows.Has(row):
		return window.Pick(window.Bool, uint64(bit(l.Bools.True.Has(row))))
	case l.Dates.Has(row):
		return window.Pick(window.Date, uint64(l.Times.Values[row]))
	case l.WallClocks.Has(row):
		return window.Pick(window.WallClock, uint64(l.Times.Values[row]))
	}
	return window.Pick(window.Instant, uint64(l.Times.Values[row]))
}

// putPicked undoes picked.
func (m *Machine) putPicked(w *Window, rows bitmap.Bits, out *valueState) {
	answers, n, b := &m.counted.Answers[w.Series[0]], m.counted.Rows, &m.binder
	var l bind.Lanes
	var texts bitmap.Bits
	add := func(set *bitmap.Bits, row int) {
		if *set == nil {
			*set = m.arena.None(n)
		}
		set.Set(row)
	}
	for row := range rows.Rows() {
		switch kind, bits := answers.Values[row].Picked(); kind {
		case window.Text:
			add(&texts, row)
		case window.Float:
			l.Floats.Put(b, row, math.Float64frombits(bits), n)
		case window.Int:
			l.Ints.Put(b, row, int64(bits), n)
		case window.Single:
			l.Singles.Put(b, row, math.Float64frombits(bits), n)
		case window.Uint:
			l.Uints.Put(b, row, bits, n)
		case window.Bool:
			if l.Bools.Rows == nil {
				l.Bools = bind.Bools{Rows: m.arena.None(n), True: m.arena.None(n)}
			}
			l.Bools.Rows.Set(row)
			if bits != 0 {
				l.Bools.True.Set(row)
			}
		case window.Date:
			add(&l.Dates, row)
			l.Times.Put(b, row, int64(bits), n)
		case window.WallClock:
			add(&l.WallClocks, row)
			l.Times.Put(b, row, int64(bits), n)
		case window.Instant:
			l.Times.Put(b, row, int64(bits), n)
		}
	}
	if texts != nil {
		l.Texts = b.Build(texts, n, func(dst []byte, row int) []byte { return append(dst, answers.Values[row].Bytes(answers.Text)...) })
	}
	b.Join(&out.Lanes, &l, n)
}

// closeStage finds the rows that the windows of a stage have answered.
func (m *Machine) closeStage(stage, n int) {
	b := &m.counted
	for i := range m.plan.Windows {
		w := &m.plan.Windows[i]
		if w.stage != stage {
			continue
		}
		answered, late := m.arena.Copy(b.Keys[w.entity].Rows, n).Keep(b.Timed).Keep(m.live), m.arena.Copy(m.strays[w.entity], n).Keep(m.live)
		for _, series := range w.Series {
			late.Add(b.Answers[series].Late)
		}
		if w.Pattern != NoPattern {
			late.Add(b.Patterns[w.Pattern].Late)
		}
		answered.Remove(late)
		for _, series := range w.doubts {
			for row := range answered.Rows() {
				if b.Answers[series].Values[row].Hi > 0 {
					late.Set(row)
				}
			}
		}
		m.windows[i] = windowState{answered.Remove(late), late}
		m.late.Add(late)
	}
}

// reportLate notes the rows of doubtful on which a rule lacks a window's answer. It
// returns those that are left to settle, because a failed call has a part in them.
func (m *Machine) reportLate(rule int, doubtful bitmap.Bits) bitmap.Bits {
	late := m.temp(nil, doubtful)
	for _, w := range m.plan.windowsOf[rule] {
		late.Add(m.windows[w].late)
	}
	for row := range late.Keep(doubtful).Rows() {
		if !m.plan.shadow[rule] {
			m.out.Late.add(m.start+row, rule)
		}
	}
	return m.blamed(m.plan.rules[rule], doubtful, late)
}

// blamed takes from doubtful those of its late rows that no failed call has a part in.
func (m *Machine) blamed(root *node, doubtful, late bitmap.Bits) bitmap.Bits {
	for row := range late.Rows() {
		doubtful.Clear(row)
		root.blame(m, row, func(int, string) { doubtful.Set(row) })
	}
	return doubtful
}
