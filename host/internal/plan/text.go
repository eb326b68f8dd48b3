package plan

import (
	"math"
	"regexp"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/lookup"
	"github.com/sluice-rules/sluice/host/internal/match"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// keyBytes is how much of a string its key holds.
const keyBytes = 7

// equalText compares keys with a kernel, then the rest of any longer string.
type equalText struct {
	view *view
	text string
	key  uint64
}

func (c *compiler) equalText(v *view, text string) *node {
	var key [1]uint64
	kernel.Scalar.PrefixKeys(key[:], []int32{0, int32(len(text))}, []byte(text))
	return c.leaf(equalText{v, text, key[0]}, v, costKernel, false)
}

// leaf shares a test that index may later serve in a group.
func (c *compiler) leaf(op operation, v *view, cost int, lazy bool) *node {
	return share(c, op, func() *node {
		n := c.testNode(cost, lazy, op, v.field)
		c.leaves = append(c.leaves, n)
		return n
	})
}

func (op equalText) run(m *Machine, _ bitmap.Bits, out *truth) {
	state, n := &m.views[op.view.id], m.len(op.view.field.scope)
	if state.Texts.Rows == nil {
		out.yes = m.arena.None(n)
		return
	}
	if state.keys == nil {
		state.keys = arena.Make[uint64](&m.arena, n)
		m.kernels.PrefixKeys(state.keys, state.Texts.Offsets, state.Texts.Data)
	}
	out.yes = m.arena.Bits(n)
	m.kernels.MaskedEqual(out.yes, state.keys, math.MaxUint64, op.key)
	if m.kernels.And(out.yes, out.yes, state.Texts.Rows) && len(op.text) > keyBytes {
		for row := range out.yes.Rows() {
			if string(state.Texts.At(row)) != op.text {
				out.yes.Clear(row)
			}
		}
	}
}

// contains searches for a substring.
type contains struct {
	view    *view
	text    string
	matcher match.Matcher
}

func (op *contains) run(m *Machine, need bitmap.Bits, out *truth) {
	m.match(op.matcher, op.view, out.yes, need)
}

func (m *Machine) match(matcher match.Matcher, v *view, yes, need bitmap.Bits) {
	texts := &m.views[v.id].Texts
	if rows := m.stack.Bits(64 * len(need)); texts.Rows != nil && m.kernels.And(rows, need, texts.Rows) {
		m.spend(len(texts.Data) / 16)
		matcher.Match(yes, rows, texts.Column, &m.scratch)
	}
}

func (c *compiler) matcher(key test, v *view, cost int, build func() match.Matcher) *node {
	return share(c, key, func() *node {
		matcher := build()
		return c.testNode(cost, true, sparse(func(m *Machine, yes, need bitmap.Bits) { m.match(matcher, v, yes, need) }), v.field)
	})
}

func (c *compiler) text(v *view, op syntax.TextOp, text string) *node {
	key := test{"text", v, [2]any{op, text}}
	switch {
	case op == syntax.HasPrefix:
		return c.matcher(key, v, costText, func() match.Matcher { return match.Prefix(text) })
	case op == syntax.HasSuffix:
		return c.matcher(key, v, costText, func() match.Matcher { return match.Suffix(text) })
	case op == syntax.EqualFold:
		return c.matcher(key, v, costRow, func() match.Matcher { return match.Fold(text) })
	case text == "":
		return c.known(v)()
	}
	return share(c, key, func() *node { return c.leaf(&contains{v, text, match.Contains(text)}, v, costRow, true) })
}

func (c *compiler) regex(v *view, pattern *regexp.Regexp) *node {
	return c.matcher(test{"regex", v, pattern.String()}, v, costRegex, func() match.Matcher { return match.Regex(pattern, c.inputs.Account) })
}

func (c *compiler) inStrings(v *view, name any, set *lookup.Strings) *node {
	return c.matcher(test{"strings", v, name}, v, costRow, func() match.Matcher { return set })
}
