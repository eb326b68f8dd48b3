package plan

import (
	"math/bits"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/lookup"
	"github.com/sluice-rules/sluice/host/internal/match"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// The number of tests on one field from which a single pass that serves them
// all costs less than a pass for each.
const (
	manyEqualities = 48
	manySubstrings = 12
	manyThresholds = 96
)

// group fills many sets of rows in one pass, once a block.
type group struct {
	id, size int
	scope    *scope
	// fill adds rows to the sets, which start empty. If they are to be served, it also
	// notes the words that they occupy.
	fill func(*Machine, *groupState)
}

type groupState struct {
	block uint64
	sets  []bitmap.Bits
	// occupied runs parallel to sets. It means something only in the scope of the records.
	occupied []occupancy
	// words holds the same sets, in the form that package match takes.
	words [][]uint64
}

func (s *groupState) add(set, row int) {
	s.sets[set].Set(row)
	s.occupied[set].add(row / 64)
}

// serve makes one of the sets the result of a node.
func (s *groupState) serve(set int, out *truth) {
	out.yes, out.occupied = s.sets[set], &s.occupied[set]
}

func (c *compiler) group(size int, fill func(*Machine, *groupState)) *group {
	return &group{id: next(&c.groups), size: size, scope: c.scope(), fill: fill}
}

func (g *group) state(m *Machine) *groupState {
	s := &m.groups[g.id]
	if s.block != m.block {
		s.block, s.sets = m.block, s.sets[:0]
		for range g.size {
			s.sets = append(s.sets, m.arena.None(m.len(g.scope)))
		}
		s.occupied = grown(s.occupied, g.size)
		clear(s.occupied)
		g.fill(m, s)
	}
	return s
}

// member is one set of a group.
type member struct {
	group *group
	set   int
}

func (op *member) run(m *Machine, _ bitmap.Bits, out *truth) { op.group.state(m).serve(op.set, out) }

// index finds the fields that many tests read, and serves those tests together.
func (c *compiler) index() {
	type key struct {
		subject any
		kind    string
	}
	var order []key
	members := map[key][]*node{}
	for _, n := range c.leaves {
		var k key
		// A test of a computed field joins a group, which computes every row, unless that would make calls.
		if op, ok := n.op.(*onComputed); ok && !op.fields[0].value.infallible && n.cost >= costPlugin {
			continue
		}
		switch op := n.test().(type) {
		case equalText:
			k = key{op.view, "equal"}
		case *contains:
			k = key{op.view, "contains"}
		case *threshold:
			if !op.infallible || number.Float(op.limit.Float64()) != op.limit {
				continue
			}
			k = key{op.value, "threshold"}
		}
		members[k] = append(members[k], n)
		if len(members[k]) == 1 {
			order = append(order, k)
		}
	}
	for _, k := range order {
		nodes := members[k]
		c.path = []*scope{nodes[0].scope}
		switch {
		case k.kind == "equal" && len(nodes) >= manyEqualities:
			c.indexEqualities(k.subject.(*view), nodes)
		case k.kind == "contains" && len(nodes) >= manySubstrings:
			c.indexSubstrings(k.subject.(*view), nodes)
		case k.kind == "threshold" && len(nodes) >= manyThresholds:
			c.indexThresholds(k.subject.(*value), nodes)
		}
	}
}

// test returns the operation of a leaf, whether or not its field is computed.
func (n *node) test() operation {
	if op, ok := n.op.(*onComputed); ok {
		return op.test
	}
	return n.op
}

// serve makes each node the set of g at its own position.
func (g *group) serve(nodes []*node) {
	for i, n := range nodes {
		if op, ok := n.op.(*onComputed); ok && !op.fields[0].value.infallible {
			op.test, op.dense = &member{g, i}, true
		} else {
			n.lazy, n.op = false, &member{g, i}
		}
	}
}

func (c *compiler) indexEqualities(v *view, nodes []*node) {
	values := make([]string, len(nodes))
	for i, n := range nodes {
		values[i] = n.test().(equalText).text
	}
	set := lookup.NewStrings(values)
	c.group(len(nodes), func(m *Machine, state *groupState) {
		texts := &m.wholeView(v).Texts
		for row := range texts.Rows.Rows() {
			if i := set.Index(texts.At(row)); i >= 0 {
				state.add(i, row)
			}
		}
	}).serve(nodes)
}

func (c *compiler) indexSubstrings(v *view, nodes []*node) {
	patterns := make([]string, len(nodes))
	for i, n := range nodes {
		patterns[i] = n.test().(*contains).text
	}
	c.inputs.Account.Charge(match.SubstringsBytes(patterns), "the texts to search for")
	automaton := match.NewSubstrings(patterns)
	c.group(len(nodes), func(m *Machine, state *groupState) {
		state.words = state.words[:0]
		for _, set := range state.sets {
			state.words = append(state.words, set)
		}
		if texts := &m.wholeView(v).Texts; texts.Rows != nil {
			automaton.Match(state.words, texts.Rows, texts.Column, &m.scratch)
		}
		for i, set := range state.sets {
			state.occupied[i] = occupied(set)
		}
	}).serve(nodes)
}

// ladder serves the thresholds of one value with a search for each row. Rank 2i
// stands for the rows at or above limit i, and rank 2i+1 for those above it.
type ladder struct {
	*group
	value  *value
	limits []float64
	// steps has, at one more than a rank, the last set of the group that stands for
	// that rank or a lower one. Only the ranks that tests read have a set; set 0
	// takes the rows below them all.
	steps []int32
}

func (c *compiler) indexThresholds(v *value, nodes []*node) {
	l := &ladder{value: v}
	for _, n := range nodes {
		l.limits = append(l.limits, n.op.(*threshold).limit.Float64())
	}
	slices.Sort(l.limits)
	l.limits = slices.Compact(l.limits)
	l.steps = make([]int32, 2*len(l.limits)+1)
	for _, n := range nodes {
		op := n.op.(*threshold)
		op.ladder, n.lazy = l, false
		op.rung, _ = slices.BinarySearch(l.limits, op.limit.Float64())
		// A test reads the ranks at which its answer changes.
		for i, accepted := range accepts[op.order][1:] {
			if accepted != accepts[op.order][i] {
				l.steps[2*op.rung+i+1] = 1
			}
		}
	}
	for i := range l.steps[1:] {
		l.steps[i+1] += l.steps[i]
	}
	l.group = c.group(int(l.steps[len(l.steps)-1])+1, l.climb)
}

func (l *ladder) climb(m *Machine, state *groupState) {
	s := m.value(l.value, m.table(l.scope).All)
	floats, _ := m.wide(s, m.len(l.scope))
	var lows [64]int
	for w, word := range s.rows {
		if word == 0 {
			continue
		}
		values := floats[w*64 : min(w*64+64, m.len(l.scope))]
		search(lows[:len(values)], l.limits, values)
		for ; word != 0; word &= word - 1 {
			i := bits.TrailingZeros64(word)
			limit := l.limits[lows[i]]
			state.add(int(l.steps[2*lows[i]+bit(limit <= values[i])+bit(limit < values[i])]), w*64+i)
		}
	}
	for i := len(state.sets) - 2; i > 0; i-- {
		m.kernels.Or(state.sets[i], state.sets[i], state.sets[i+1])
		bitmap.Bits(state.occupied[i][:]).Add(state.occupied[i+1][:])
	}
}

// search finds for each value the last limit that is not above it, or else the first.
// The searches go in step, so that none waits for its own last load, and have no branch
// on the data, which could not be predicted.
func search(lows []int, limits, values []float64) {
	clear(lows)
	for n := len(limits); n > 1; n -= n / 2 {
		half := n / 2
		for i, v := range values[:len(lows)] {
			lows[i] += half & -bit(limits[lows[i]+half] <= v)
		}
	}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// answer sets out to the rows in order o to a limit, unless the block holds a
// number that cannot be compared in float64.
func (l *ladder) answer(m *Machine, rung int, o kernel.Order, out *truth) bool {
	s, n := m.value(l.value, m.table(l.scope).All), m.len(l.scope)
	if _, inexact := m.wide(s, n); s.Singles.Rows != nil || s.rows == nil || inexact.Any() {
		return false
	}
	state := l.state(m)
	atOrAbove, above := int(l.steps[2*rung+1]), int(l.steps[2*rung+2])
	without := func(rows bitmap.Bits, set int) {
		out.yes = m.arena.Bits(n)
		m.kernels.AndNot(out.yes, rows, state.sets[set])
	}
	switch o {
	case kernel.Greater:
		state.serve(above, out)
	case kernel.GreaterEqual:
		state.serve(atOrAbove, out)
	case kernel.Less:
		without(s.rows, atOrAbove)
	case kernel.LessEqual:
		without(s.rows, above)
	case kernel.Equal:
		without(state.sets[atOrAbove], above)
	default:
		without(s.rows, atOrAbove)
		out.yes.Add(state.sets[above])
	}
	return true
}
