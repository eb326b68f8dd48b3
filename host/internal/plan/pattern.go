package plan

import (
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// NoPattern is the [Window.Pattern] of a window that has series instead.
const NoPattern = -1

// pattern says what a block gives to one pattern of the store.
type pattern struct {
	// window is its place in Plan.Windows, and steps has the where of each.
	window int
	steps  []*node
	// Of needs it has only the rules.
	needs
}

var patternKinds = map[*function.Entry]window.PatternKind{
	function.Sequence: window.Sequence, function.Absent: window.Absent, function.Suppress: window.Suppress,
}

// leastStage returns the first stage at which all that a wait keeps is known, or all that a suppression
// must know of failures, and 0 for any other window.
func (c *compiler) leastStage(w *syntax.Window) int {
	if w.Function == function.Suppress {
		return c.suppressStage
	}
	if w.Function != function.Absent {
		return 0
	}
	return share(c, test{name: "stage after the outputs"}, func() int { return c.stageAfter(c.file.OutputWindows()) })
}

// stageAfter returns the first stage at which some windows have answered. It plans none of them.
func (c *compiler) stageAfter(windows []*syntax.Window) (stage int) {
	for _, w := range windows {
		stage = max(stage, 1+share(c, test{"stage", w, nil}, func() int { return c.stageAfter(c.file.IdentityOf(w).Windows) }))
	}
	return stage
}

// owner returns the rule that has an absent or a suppress to itself, so that a reload can edit one of two
// that are alike. A Tracer's rule reads that of the first. Any other window has no owner.
func (c *compiler) owner(w *syntax.Window, id syntax.Identity) string {
	if w.Function != function.Absent && w.Function != function.Suppress {
		return ""
	}
	first := share(c, test{"owner", id.State, nil}, func() string { return c.rule })
	if c.probing {
		return first
	}
	return c.rule
}

// pattern adds the window's pattern, and returns its place in the layout.
func (p *windowPlanner) pattern() int {
	spec := window.Pattern{ID: digest(p.id.State), Kind: patternKinds[p.syntax.Function], Seconds: p.syntax.Seconds}
	if spec.Kind != window.Sequence {
		// Open waits and recent alerts outlive an edit of their rule, as long as its entities are the same.
		spec.Name = digest(p.rule + " " + p.id.Records)
	}
	planned := pattern{window: p.place}
	for _, step := range p.syntax.Steps {
		known := len(p.entities)
		entity := p.entity(p.file.EntityIdentity(step.Entity), step.Entity, p.shared().stage)
		if entity == known {
			// The records of one step may stop, which must not stop the time.
			p.Layout.Entities[entity].Votes = false
		}
		p.entities[entity].readBy(len(p.rules))
		where := p.cond(step.Where, false)
		where.uses += 2
		spec.Steps, planned.steps = append(spec.Steps, window.Step{Entity: entity, Times: step.Times}), append(planned.steps, where)
	}
	w := p.shared()
	if w.Pattern == NoPattern {
		w.Pattern = len(p.patterns)
		p.patterns, p.Layout.Patterns = append(p.patterns, planned), append(p.Layout.Patterns, spec)
		p.HasTimers = p.HasTimers || spec.Kind == window.Absent
	}
	p.patterns[w.Pattern].readBy(len(p.rules))
	return w.Pattern
}

// startPatterns is startCount for the patterns.
func (m *Machine) startPatterns(n int) {
	b := &m.counted
	b.Patterns, b.Records, b.Timers = grown(b.Patterns, len(m.plan.patterns)), nil, nil
	if len(b.Patterns) == 0 {
		return
	}
	b.Replay, b.Trace, b.LateExpects, m.unnamed = m.step.Replay, m.keeps, m.arena.None(n), m.arena.None(n)
	if m.step.Records != nil {
		b.Records = m.step.Records[m.start:][:n]
	}
	if m.plan.HasTimers {
		b.Timers = &m.out.Timers.fired
	}
	for i := range b.Patterns {
		rows := &b.Patterns[i]
		rows.Steps, rows.Found, rows.Late = grown(rows.Steps, len(m.plan.patterns[i].steps)), m.arena.None(n), m.arena.None(n)
	}
}

// fillMillis keeps, for patterns and for first and last, the times that fillTimes is about to round.
func (m *Machine) fillMillis(n int) {
	b := &m.counted
	if len(b.Patterns) == 0 && !b.Layout.Picks() {
		return
	}
	b.Millis = arena.Make[int64](&m.arena, n)
	for row, millis := range b.Seconds {
		b.Millis[row] = window.ClampMillis(millis)
	}
}

// fillPatterns finds the rows that meet the steps of one stage's patterns.
func (m *Machine) fillPatterns(stage, n int) {
	b := &m.counted
	for i, p := range m.plan.patterns {
		if m.plan.Windows[p.window].stage != stage {
			continue
		}
		mark, spec := m.stack.Mark(), m.plan.Layout.Patterns[i]
		for k, where := range p.steps {
			entity, rows := spec.Steps[k].Entity, m.arena.Copy(m.live, n)
			keyed, strays := b.Keys[entity].Rows, m.strays[entity]
			doubts := m.arena.Copy(m.narrow(rows, where, p.rules), n).Keep(m.temp(keyed, rows).Add(strays))
			doubts.Add(m.temp(rows, rows).Keep(strays))
			if spec.Kind == window.Suppress {
				// What is not known to match raises no alert, and so suppresses none.
				clear(doubts)
			}
			m.unnamed.Add(m.temp(rows, rows).Remove(keyed).Remove(strays))
			step := &b.Patterns[i].Steps[k]
			step.Rows, step.Doubts, step.Met = rows.Keep(keyed), doubts, step.Met[:0]
		}
		if spec.Kind == window.Absent {
			m.fillKept(&b.Patterns[i], p.rules, n)
		}
		m.stack.Rewind(mark)
	}
}

// putFound is putNumbers for a pattern.
func (m *Machine) putFound(w *Window, rows bitmap.Bits, out *valueState) {
	floats, n := &out.Floats, m.counted.Rows
	if floats.Rows == nil {
		floats.Rows, floats.Values = m.arena.None(n), arena.Make[float64](&m.arena, n)
		clear(floats.Values)
		for row := range m.counted.Patterns[w.Pattern].Found.Rows() {
			floats.Values[row] = 1
		}
	}
	floats.Rows.Add(rows)
}

// reportSuppressed notes the matches of a block that were suppressed, and those that may repeat one which was let go.
func (m *Machine) reportSuppressed() {
	for i, p := range m.plan.patterns {
		if m.plan.Layout.Patterns[i].Kind != window.Suppress || m.step.Replay {
			continue
		}
		rows := &m.counted.Patterns[i]
		for _, rule := range p.rules {
			for row := range rows.Found.Rows() {
				m.out.Suppressed.add(m.start+row, rule)
			}
			for row := range rows.Late.Rows() {
				if !m.plan.shadow[rule] {
					m.out.Late.add(m.start+row, rule)
				}
			}
		}
	}
}

// Steps returns what the record made of each step of one of the file's patterns.
func (t *Tracer) Steps(f *syntax.File, w *syntax.Window) []window.StepRows {
	id := digest(f.IdentityOf(w).State)
	for i, p := range t.plan.Layout.Patterns {
		if p.ID == id {
			return t.counted.Patterns[i].Steps
		}
	}
	return nil
}
