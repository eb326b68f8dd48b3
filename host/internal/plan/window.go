package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// maxSeries bounds the work of the ordered step, which only one batch of a stream is in at a time.
const maxSeries = 1000

// Window is a window that some rules share.
type Window struct {
	*syntax.Window
	// Rule is the id of the first of them.
	Rule string
	// Series index Plan.Series. A quotient has two.
	Series []int
}

// Series says what a block gives to one series of the store.
type Series struct {
	window.Spec
	entity []*view
	// where, if set, picks the rows that count. Its failures are those of the rules that read the series.
	where *node
	rules []int
	// A row adds its amount, or its distinct value, or else 1. With ones, it adds
	// 1 where it has an amount.
	amount        *value
	distinct      *view
	ones, negated bool
	// votes is set for one series of each kind of entity.
	votes bool
}

// DedupeRule stands for de-duplication where a rule's id is expected.
const DedupeRule = ""

// dedupe must come before the rules, so that its series is the first.
func (c *compiler) dedupe() {
	if len(c.inputs.DedupeKeys) == 0 {
		return
	}
	w := &syntax.Window{Seconds: c.inputs.DedupeSeconds}
	for _, path := range c.inputs.DedupeKeys {
		w.Entity = append(w.Entity, syntax.Field{Path: path})
	}
	c.series(w, "once", Series{Spec: window.Spec{Fold: window.Once}})
}

func (c *compiler) window(w *syntax.Window) *value {
	var amount *value
	if w.Function != syntax.Count && w.Function != syntax.DistinctCount {
		amount = c.expr(&w.Value)
	}
	first, highest := Series{amount: amount}, window.Spec{Fold: window.Max}
	switch w.Function {
	case syntax.Minimum, syntax.Maximum:
		first.Spec, first.negated = highest, w.Function == syntax.Minimum
	case syntax.DistinctCount:
		first.Fold, first.distinct = window.Distinct, c.read(&w.Value, bind.Key)
	}
	top, divisor := c.series(w, w.Function.String(), first), noSeries
	single := first.Spec == highest && c.hint(&w.Value) == syntax.HintFloat32
	switch w.Function {
	case syntax.Average:
		divisor = c.series(w, "values", Series{amount: amount, ones: true})
	case syntax.Ratio:
		divisor = c.series(w, "divisor", Series{amount: c.expr(&w.Divisor)})
	}
	return c.answers(top, divisor, single)
}

// series completes s as one part of w, and returns its place in Plan.Series.
func (c *compiler) series(w *syntax.Window, part string, s Series) int {
	var paths []string
	for _, f := range w.Entity {
		paths, s.entity = append(paths, f.Path), append(s.entity, c.read(&f, bind.Key))
	}
	// Saved state is found by this text, so it must stay the same in every release.
	name := fmt.Sprintf("%q %q %q %q %q %d %t", c.file.TimeField, paths, w.Value.Path, w.Divisor.Path, w.WhereText, w.Seconds, w.IncludeCurrent)
	sum := sha256.Sum256([]byte(part + " " + name))
	s.ID, s.Seconds, s.Current = [16]byte(sum[:]), w.Seconds, w.IncludeCurrent
	i := share(c, s.Spec, func() int {
		if len(c.Series) == maxSeries {
			c.problem(w.Pos, "", "the rules have more than %d different windows; avg and ratio count twice", maxSeries)
		}
		if c.file.TimeField != "" {
			c.clock = c.read(&syntax.Field{Path: c.file.TimeField}, bind.Time)
		}
		if w.Where != nil {
			s.where = c.cond(w.Where, false)
			s.where.uses++
		}
		s.votes = !slices.ContainsFunc(c.Series, func(other Series) bool { return other.votes && slices.Equal(other.entity, s.entity) })
		if len(c.Series) == 1 && c.Series[0].Fold == window.Once {
			// Every record brings its own key, so those tell the time only if nothing else does.
			c.Series[0].votes, s.votes = false, true
		}
		c.Series = append(c.Series, s)
		return len(c.Series) - 1
	})
	c.Series[i].rules = append(c.Series[i].rules, len(c.rules))
	if s.Fold != window.Once {
		c.seriesOf[len(c.rules)] = append(c.seriesOf[len(c.rules)], i)
	}
	type key struct {
		name     string
		function syntax.Aggregate
		once     bool
	}
	at := share(c, key{name, w.Function, s.Fold == window.Once}, func() int {
		c.Windows = append(c.Windows, Window{Window: w, Rule: c.rule})
		return len(c.Windows) - 1
	})
	if shared := &c.Windows[at]; !slices.Contains(shared.Series, i) {
		shared.Series = append(shared.Series, i)
	}
	return i
}

// noSeries stands for the divisor of a window that is no quotient.
const noSeries = -1

// answers is the value that the ordered step has left in a series' column, over that
// of its divisor. A late row counts as failed, by which a rule knows whether the
// answer could have mattered. The value is lazy, since only lazy nodes pass that on.
func (c *compiler) answers(series, divisor int, single bool) *value {
	return c.value(test{"window", series, divisor}, value{typ: function.Number, cost: costKernel, lazy: true, compute: func(m *Machine, need bitmap.Bits, out *valueState) {
		s, column, n := &m.plan.Series[series], &m.counted.Columns[series], m.counted.Rows
		rows, late := m.temp(column.Answered, need).Keep(need), m.temp(column.Late, need)
		var divisors []window.Value
		if divisor != noSeries {
			other := &m.counted.Columns[divisor]
			divisors = other.Answers
			rows.Keep(other.Answered)
			late.Add(other.Late)
		}
		if late.Any() && out.failed == nil {
			out.failed = m.arena.Copy(late, n)
		}
		for row := range rows.Rows() {
			answer, known := column.Answers[row], true
			switch {
			case s.negated:
				answer = answer.Negated()
			case divisors != nil:
				answer, known = window.Quotient(answer, divisors[row])
			case s.Fold != window.Max:
				answer, known = window.Quotient(answer, window.One())
			}
			switch {
			case !known:
			case single:
				out.Singles.Put(&m.binder, row, answer.Hi, n)
			case answer.Lo == 0:
				out.Floats.Put(&m.binder, row, answer.Hi, n)
			default:
				m.binder.Put(&out.Numbers, row, answer.Number(), n)
			}
		}
	}})
}
