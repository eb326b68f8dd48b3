package syntax

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host/internal/function"
)

// Limits of patterns.
const (
	maxSteps = 32
	maxTimes = 1_000_000
)

var (
	sequenceKeys = []string{"entity_field", "within", "steps"}
	absentKeys   = []string{"entity_field", "within", "after", "expect"}
	suppressKeys = []string{"entity_field", "duration"}
	// The steps of an absent have no times.
	waitKeys = []string{"where", "entity_field"}
	stepKeys = append(slices.Clip(waitKeys), "times")
)

// Step is a part of a pattern: the records of an entity for which Where is true, of which it takes Times.
//
// A pattern is a [Window] that has steps. Under function.Sequence it is 1 on a record that ends
// the sequence, and has the entity of the last step. Under function.Absent it is never 1, and has the
// entity of the first. A rule file has either only in a comparison with 1, which [PatternOf] knows.
type Step struct {
	Pos
	Entity []Expr
	Where  Cond
	Times  int64
}

// PatternOf returns the sequence or the absent that a condition is, or nil.
func PatternOf(c Cond) *Window {
	if compare, ok := c.(*Compare); ok {
		if w, ok := compare.Left.(*Window); ok && w.Steps != nil {
			return w
		}
	}
	return nil
}

// IsAbsent reports whether the rule decides timers, and no record.
func (r *Rule) IsAbsent() bool {
	w := PatternOf(r.Condition)
	return w != nil && w.Function == function.Absent
}

// Matching returns a condition that stands for all that decides whether the rule matches, its suppress too.
func (r *Rule) Matching() Cond {
	if r.Suppress == nil {
		return r.Condition
	}
	return r.Suppress.holds()
}

func (p *parser) sequence(pos Pos, n *yaml.Node) Cond {
	if p.scope > 0 || p.inWindow {
		return p.invalid(pos, "a sequence cannot stand inside a where; name it under values, and use the name")
	}
	before, m := len(p.problems), p.mapping(n, "sequence")
	p.only(m, sequenceKeys)
	list := p.need(m, "steps")
	steps := p.list(list, "steps")
	if list != nil && list.Kind == yaml.SequenceNode && (len(steps) == 0 || len(steps) > maxSteps) {
		return p.invalid(at(list), "a sequence must have from 1 to %d steps, not %d", maxSteps, len(steps))
	}
	w := p.steps(pos, function.Sequence, m, steps, stepKeys)
	if len(p.problems) > before || len(w.Steps) == 0 {
		return &Const{Pos: pos}
	}
	w.Entity = w.Steps[len(w.Steps)-1].Entity
	return w.holds()
}

func (p *parser) absent(pos Pos, n *yaml.Node) Cond {
	if p.depth > 1 || len(p.defining) > 0 {
		return p.invalid(pos, "absent must be a rule's whole condition, since it decides after its record has gone; put further tests in the where of after")
	}
	before, m := len(p.problems), p.mapping(n, "absent")
	p.only(m, absentKeys)
	after, expect := p.need(m, "after"), p.need(m, "expect")
	w := p.steps(pos, function.Absent, m, []*yaml.Node{after, expect}, waitKeys)
	if len(p.problems) > before || after == nil || expect == nil {
		return &Const{Pos: pos}
	}
	w.Entity = w.Steps[0].Entity
	return w.holds()
}

func (w *Window) holds() Cond { return &Compare{w.Pos, Equal, w, newLiteral(w.Pos, "1", true)} }

// steps reads a pattern, but for its entity.
func (p *parser) steps(pos Pos, kind *function.Entry, m mapping, nodes []*yaml.Node, keys []string) *Window {
	w := &Window{Pos: pos, Function: kind, Result: function.Number, Seconds: p.duration(p.need(m, "within"), "within", 1)}
	var shared []Expr
	if n := m.get("entity_field"); n != nil {
		shared = p.entity(n)
	}
	for _, n := range nodes {
		if n == nil {
			continue
		}
		if n.Kind != yaml.MappingNode {
			p.expected(n, "a step", "a map such as {where: type = 'login'}")
			continue
		}
		own, step := p.mapping(n, "a step"), Step{Pos: at(n), Entity: shared, Times: 1}
		p.only(own, keys)
		if entity := own.get("entity_field"); entity != nil {
			step.Entity = p.entity(entity)
		} else {
			p.need(m, "entity_field")
		}
		if times := own.get("times"); times != nil {
			step.Times = p.integer(times, "times", 1, maxTimes)
		}
		p.inWindow = true
		step.Where = p.condition(p.need(own, "where"))
		p.inWindow = false
		w.Steps = append(w.Steps, step)
		if first, fields := len(w.Steps[0].Entity), len(step.Entity); fields != first && min(first, fields) > 0 {
			p.errorf(step.Pos, "every step must name its entity by as many fields, or none could follow another: this has %d, and the first has %d", fields, first)
		}
	}
	return w
}

// suppress reads the suppress of a rule that is otherwise whole.
func (p *parser) suppress(r *Rule, rule mapping) {
	key, n := rule.entry("suppress")
	if n == nil {
		return
	}
	before, m := len(p.problems), p.mapping(n, "suppress")
	p.only(m, suppressKeys)
	w := &Window{Pos: at(key), Function: function.Suppress, Result: function.Number, Entity: p.entity(p.need(m, "entity_field"))}
	w.Seconds, w.Steps = p.duration(p.need(m, "duration"), "duration", 1), []Step{{w.Pos, w.Entity, r.Condition, 1}}
	switch {
	case r.Action == Block || r.Label == Block.Label():
		p.errorf(w.Pos, "a block rule cannot have suppress, which would let the next records through; add a flag rule with the same condition, and suppress that")
	case r.IsAbsent():
		p.errorf(w.Pos, "an absent rule cannot have suppress: each wait gives one timer")
	case len(p.problems) == before:
		r.Suppress = w
	}
}

// patternIdentity is [File.IdentityOf] for a pattern, whose Records stands for the time field and the steps' entities.
func (s *signer) patternIdentity(w *Window) Identity {
	entities, steps := []string{w.Function.Name, s.file.TimeField}, []string{fmt.Sprint(w.Seconds)}
	for _, step := range w.Steps {
		entities, steps = append(entities, s.entity(step.Entity)), append(steps, s.cond(step.Where, false), fmt.Sprint(step.Times))
	}
	id := Identity{Entity: s.file.EntityIdentity(w.Entity), Records: sign("entities", entities...), Windows: s.windows}
	id.State = sign("pattern", id.Records, sign("steps", steps...))
	return id
}

// EntityIdentity returns what [Identity.Entity] is for some parts.
func (f *File) EntityIdentity(parts []Expr) string { return (&signer{file: f}).entity(parts) }

func (s *signer) entity(parts []Expr) string { return sign("entity", s.exprs(parts)...) }

// OutputWindows returns the windows that the outputs read.
func (f *File) OutputWindows() []*Window {
	s := &signer{file: f}
	for _, o := range f.Outputs {
		s.expr(o.Value)
	}
	return s.windows
}

// StepName returns what messages call one of a pattern's steps.
func (w *Window) StepName(i int) string {
	if w.Function == function.Absent {
		return [...]string{"after", "expect"}[i]
	}
	return fmt.Sprintf("step %d", i+1)
}

// StepWords puts one of a pattern's steps into words.
func (w *Window) StepWords(i int) string {
	step := w.Steps[i]
	return w.StepName(i) + ": " + OutlineOf(step.Where).line() + pick(step.Times > 1, "", fmt.Sprintf(", %d times", step.Times))
}

func (s *speaker) pattern(w *Window) string {
	var entities []string
	for _, step := range w.Steps {
		entities = append(entities, spoken(step.Entity, s.expr))
	}
	return fmt.Sprintf("%s by %s within %ds", w.Function.Name, strings.Join(slices.Compact(entities), " then "), w.Seconds)
}

func entityShape(description string) shape {
	return doc(description, shape{"anyOf": []shape{aScalar, listOf(aScalar)}})
}

func stepShape(keys []string) shape {
	return with(required("where"), object(keys, map[string]shape{
		"where":        doc("The records that meet the step.", ref("condition")),
		"entity_field": entityShape("What names the entity in these records, if not the pattern's entity_field."),
		"times":        doc("How many records must meet the step. The default is 1.", with(anInt, shape{"minimum": 1, "maximum": maxTimes})),
	}))
}

// patternShapes describes sequence and absent.
func patternShapes() map[string]shape {
	shapes := map[string]shape{
		"entity_field": entityShape("The field or named value, or a list of them, that names an entity, such as a customer."),
		"within":       doc("The most time from the first record to the last, such as 90s, 15m or 12h.", duration(1)),
		"steps":        doc("What must happen, in order of time.", with(listOf(stepShape(stepKeys)), shape{"minItems": 1, "maxItems": maxSteps})),
		"after":        doc("The records that open a wait.", stepShape(waitKeys)),
		"expect":       doc("The records that close it.", stepShape(waitKeys)),
	}
	return map[string]shape{
		"sequence": doc("True on a record that meets the last step, after others of its entity have met those before.", with(object(sequenceKeys, shapes), required("within", "steps"))),
		"absent":   doc("A rule's whole condition. Gives a timer when an expected record does not come in time.", with(object(absentKeys, shapes), required("within", "after", "expect"))),
	}
}

func suppressShape() shape {
	return doc("After a match, the rule does not match the same entity again for a while. Not for a block rule.", with(required(suppressKeys...), object(suppressKeys, map[string]shape{
		"entity_field": entityShape("The field or named value, or a list of them, that names an entity, such as a device."),
		"duration":     doc("For how long, such as 90s, 15m or 12h.", duration(1)),
	})))
}
