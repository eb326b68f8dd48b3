package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// maxWindows bounds the work of the ordered step, which only one batch of a stream is in at a time.
const maxWindows = 1000

// Window is a window that some rules share.
type Window struct {
	*syntax.Window
	// Rule is the id of the first of them.
	Rule string
	// Series index Plan.Layout.Series. The first are the parts of the function.
	Series []int
	// Pattern indexes Plan.Layout.Patterns, or is NoPattern.
	Pattern int
	// entity indexes Plan.entities. The stage is one more than that of any window that it reads.
	entity, stage int
	// counter is the series that counts the records for min_count, or noSeries.
	counter int
	// doubts count the records that might belong in the window, but for a late window that it reads.
	doubts []int
}

const noSeries = -1

// entity says how a block names the entities of one table of the store.
type entity struct {
	// Without parts, every row has the same entity.
	parts []*view
	needs
}

// needs are the operands of an entity or an input that can fail.
type needs struct {
	// present has a node for each, which is true where it has a value.
	present []*node
	// rules are those that read the windows. A failure is theirs.
	rules []int
}

// addend is what a row adds to an input.
type addend string

// The addends. Their names are stored in journals.
const (
	// addsOne counts the rows that have the input's operand, if it has one.
	addsOne     addend = "one"
	addsKey     addend = "key"
	addsTerm    addend = "term"
	addsNumber  addend = "number"
	addsNegated addend = "negated"
	// These are the two parts of window.Square.
	addsSquareHigh addend = "square high"
	addsSquareLow  addend = "square low"
	addsValue      addend = "value"
	// addsDoubt counts the rows that a late window keeps from being told in or out, and
	// addsStray, under one entity for all, those whose entity it keeps from being told.
	addsDoubt addend = "doubt"
	addsStray addend = "stray"
)

var foldOf = map[addend]window.Fold{
	addsOne: window.Count, addsDoubt: window.Count, addsStray: window.Count, addsKey: window.Distinct,
	addsTerm: window.Sum, addsSquareHigh: window.Sum, addsSquareLow: window.Sum, addsNumber: window.Max, addsNegated: window.Max,
}

// input says what a block gives to one input of the store.
type input struct {
	adds addend
	// entity is that of the window, which the store's input has too, but for addsStray.
	entity int
	// where, if set, picks the rows that count.
	where *node
	// The operand, if there is one, is read as a value or as a key.
	value *value
	key   *view
	needs
}

// DedupeRule stands for de-duplication where a rule's id is expected.
const DedupeRule = ""

// noRule stands for de-duplication where a rule's place is expected.
const noRule = -1

// dedupe must come before the rules, so that its series is the first.
func (c *compiler) dedupe() {
	if len(c.inputs.DedupeKeys) == 0 {
		return
	}
	w := &syntax.Window{Function: function.Count, Seconds: c.inputs.DedupeSeconds}
	for _, name := range c.inputs.DedupeKeys {
		w.Entity = append(w.Entity, c.file.Operand(name))
	}
	id := c.file.IdentityOf(w)
	if len(id.Windows) > 0 {
		c.problem(id.Windows[0].Pos, "", "a de-duplication key cannot depend on this window, since duplicates are found before any window counts")
		return
	}
	id.Entity, id.State = "once "+id.Entity, "once "+id.State
	p := c.plannedWindow(w, id)
	c.entities[p.shared().entity].rules = []int{noRule}
	p.series("once", window.Once, input{adds: addsOne}, "")
}

// windowPlanner adds the parts of one window to the layout.
type windowPlanner struct {
	*compiler
	syntax *syntax.Window
	id     syntax.Identity
	// place is in Plan.Windows.
	place int
	where *node
}

// plannedWindow finds or adds a window, which has no series at first.
func (c *compiler) plannedWindow(w *syntax.Window, id syntax.Identity) *windowPlanner {
	stage := c.leastStage(w)
	for _, inner := range id.Windows {
		stage = max(stage, c.Windows[c.windowPlaces[c.window(inner)]].stage+1)
	}
	p := &windowPlanner{compiler: c, syntax: w, id: id}
	p.place = share(c, test{"window", id.State, c.owner(w, id)}, func() int {
		if len(c.Windows) == maxWindows {
			c.problem(w.Pos, "", "the rules have more than %d different windows", maxWindows)
		}
		if c.file.TimeField != "" {
			c.clock = c.read(&syntax.Field{Path: c.file.TimeField}, bind.Time)
		}
		entity := c.entity(id.Entity, w.Entity, stage)
		c.Layout.Entities[entity].Votes = stage == 0
		c.Windows = append(c.Windows, Window{Window: w, Rule: c.rule, Pattern: NoPattern, entity: entity, stage: stage, counter: noSeries})
		return len(c.Windows) - 1
	})
	c.entities[p.shared().entity].readBy(len(c.rules))
	if w.Where != nil {
		p.where = c.cond(w.Where, false)
	}
	return p
}

func (p *windowPlanner) shared() *Window { return &p.Windows[p.place] }

func (n *needs) readBy(rule int) {
	if len(n.rules) == 0 || n.rules[len(n.rules)-1] != rule {
		n.rules = append(n.rules, rule)
	}
}

// need notes an operand, which is nil for a decoded field.
func (c *compiler) need(n *needs, v *value) {
	if v != nil && !v.infallible {
		present := c.hasValue(v)
		// A node with several uses keeps its rows, and may be asked again.
		present.uses += 2
		n.present = append(n.present, present)
	}
}

// entity returns a place in Plan.entities.
func (c *compiler) entity(id string, parts []syntax.Expr, stage int) int {
	return share(c, test{"entity", id, stage}, func() int {
		var e entity
		for _, part := range parts {
			v := c.read(part, bind.Key)
			e.parts = append(e.parts, v)
			c.need(&e.needs, v.field.value)
		}
		if len(c.entities) == 1 && len(c.inputs.DedupeKeys) > 0 {
			// Every record brings its own key, so those tell the time only if nothing else does.
			c.Layout.Entities[0].Votes = false
		}
		c.entities = append(c.entities, e)
		c.Layout.Entities = append(c.Layout.Entities, window.Entity{Stage: stage, Votes: stage == 0})
		return len(c.entities) - 1
	})
}

func digest(text string) window.ID {
	sum := sha256.Sum256([]byte(text))
	return window.ID(sum[:])
}

// series adds one part of the window, and returns its place in the layout. The operand of in has some identity.
func (p *windowPlanner) series(part string, fold window.Fold, in input, operand string) int {
	w, layout := p.shared(), p.Layout
	spec := window.Input{Entity: w.entity, Records: digest(p.id.Records), Value: digest(string(in.adds) + " " + operand), Fold: fold}
	if in.adds == addsStray {
		spec.Entity = p.entity("everyone", nil, w.stage)
	}
	at := share(p.compiler, spec, func() int {
		in.entity, in.where = w.entity, p.where
		if in.where != nil {
			in.where.uses += 2
		}
		if in.key != nil {
			p.need(&in.needs, in.key.field.value)
		}
		p.need(&in.needs, in.value)
		p.counted, layout.Inputs = append(p.counted, in), append(layout.Inputs, spec)
		return len(layout.Inputs) - 1
	})
	p.counted[at].readBy(len(p.rules))
	series := window.Series{ID: digest(part + " " + p.id.State), Input: at, Seconds: w.Seconds, Current: w.IncludeCurrent}
	return share(p.compiler, series.ID, func() int {
		series.FormerID = p.formerID(part)
		layout.Series, w.Series = append(layout.Series, series), append(w.Series, len(layout.Series))
		return len(layout.Series) - 1
	})
}

// formerID returns what journals before version 3 call a part of the window, if they can have it.
func (p *windowPlanner) formerID(part string) window.ID {
	w := p.syntax
	var paths []string
	for _, e := range append(slices.Clip(w.Entity), w.Value, w.Divisor) {
		switch e := e.(type) {
		case nil:
			paths = append(paths, "")
		case *syntax.Field:
			paths = append(paths, e.Path)
		default:
			return window.ID{}
		}
	}
	// Only avg had a count of its values, which no other window may take from it.
	if w.Where != nil && w.WhereText == "" || part == "values" && w.Function != function.Average {
		return window.ID{}
	}
	n := len(w.Entity)
	return digest(fmt.Sprintf("%s %q %q %q %q %q %d %t", part, p.file.TimeField, paths[:n], paths[n], paths[n+1], w.WhereText, w.Seconds, w.IncludeCurrent))
}

// window is planned once for each rule, which learns from it what it reads.
func (c *compiler) window(w *syntax.Window) *value {
	return c.once(w, function.Any, func() *value {
		standIn := c.standIn
		c.standIn = noStandIn
		defer func() { c.standIn = standIn }()
		p := c.plannedWindow(w, c.file.IdentityOf(w))
		c.windowsOf[len(c.rules)] = append(c.windowsOf[len(c.rules)], p.place)
		v := p.answers(p.parts())
		c.windowPlaces[v] = p.place
		return v
	})
}

// parts adds the window's series, and returns its operand.
func (p *windowPlanner) parts() *value {
	w, name := p.syntax, p.syntax.Function.Name
	var operand input
	switch {
	case w.Steps != nil:
		p.pattern()
		return nil
	case w.Function == function.DistinctCount:
		operand.key = p.read(w.Value, bind.Key)
	case w.Picks():
		operand.value = p.held(w.Value)
	case w.Value != nil:
		operand.value = p.expr(w.Value)
	}
	add := func(part string, adds addend) int {
		operand.adds = adds
		if operand.key != nil {
			// More rows have a key than a number, so the two share no count.
			return p.series(part, foldOf[adds], operand, "key "+p.id.Value)
		}
		return p.series(part, foldOf[adds], operand, p.id.Value)
	}
	var divisor input
	switch w.Function {
	case function.Count:
		p.shared().counter = add(name, addsOne)
	case function.DistinctCount:
		add(name, addsKey)
	case function.Sum:
		add(name, addsTerm)
	case function.Minimum:
		add(name, addsNegated)
	case function.Maximum:
		add(name, addsNumber)
	case function.Average:
		add(name, addsTerm)
		add("values", addsOne)
	case function.Ratio:
		add(name, addsTerm)
		divisor = input{adds: addsTerm, value: p.expr(w.Divisor)}
		p.series("divisor", window.Sum, divisor, p.id.Divisor)
	case function.Deviation:
		add(name, addsTerm)
		add("values", addsOne)
		add("squares high", addsSquareHigh)
		add("squares low", addsSquareLow)
	case function.First:
		p.series(name, window.First, input{adds: addsValue, value: operand.value}, p.id.Value)
	case function.Last:
		p.series(name, window.Last, input{adds: addsValue, value: operand.value}, p.id.Value)
	}
	if w.MinCount > 0 && w.Function != function.Count {
		p.shared().counter = add("values", addsOne)
	}
	var doubts []int
	if len(p.id.Windows) > p.id.InEntity {
		doubts = append(doubts, add("doubts", addsDoubt))
		if divisor.value != nil {
			divisor.adds = addsDoubt
			doubts = append(doubts, p.series("divisor doubts", window.Count, divisor, p.id.Divisor))
		}
	}
	if p.id.InEntity > 0 {
		doubts = append(doubts, p.series("strays", window.Count, input{adds: addsStray}, ""))
	}
	p.shared().doubts = doubts
	return operand.value
}
