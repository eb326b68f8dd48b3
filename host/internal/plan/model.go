package plan

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/model"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// scoring is a model's score with its features.
type scoring struct {
	model.Score
	// model indexes Plan.Models.
	model    int
	features []*value
}

// scoringScratch is reused from one scoring to the next.
type scoringScratch struct {
	model.Buffers
	features [][]float64
	rows     []int
}

func (c *compiler) score(e *syntax.Model) *value {
	score := c.findScore(e)
	if !slices.Contains(c.Models, e.Name) {
		c.Models = append(c.Models, e.Name)
	}
	op := &scoring{Score: score, model: slices.Index(c.Models, e.Name)}
	var ids []int
	for i := range e.Features {
		op.features = append(op.features, c.feature(e.Features[i]))
		ids = append(ids, op.features[i].id)
	}
	return c.value(test{"score", score, fmt.Sprint(ids)}, value{typ: function.Number, cost: costModel, lazy: true, scoring: op, operands: op.features, compute: op.run})
}

func (c *compiler) findScore(e *syntax.Model) model.Score {
	if score, ok := c.inputs.scores[e]; ok {
		return score
	}
	score, problem := c.inputs.Score(e)
	if problem != nil {
		c.problem(e.Pos, problem.Suggestion, "%s", problem.Message)
	}
	if c.inputs.scores == nil {
		c.inputs.scores = map[*syntax.Model]model.Score{}
	}
	c.inputs.scores[e] = score
	return score
}

// feature reads a number or, where a hint or its type says so, a boolean as 0 or 1.
func (c *compiler) feature(e syntax.Expr) *value {
	if c.hint(e) != syntax.HintBool {
		return c.expr(e)
	}
	v := c.typed(e, function.Boolean)
	bits := v.like(func(m *Machine, need bitmap.Bits, out *valueState) {
		state := m.value(v, need)
		bools := state.Bools
		out.failed = state.failed
		for row := range bools.Rows.Rows() {
			out.Floats.Put(&m.binder, row, float64(bit(bools.True.Has(row))), m.len(v.scope))
		}
	})
	bits.typ = function.Number
	return c.value(test{"bit", v, nil}, bits)
}

func (op *scoring) run(m *Machine, need bitmap.Bits, out *valueState) {
	defer m.stack.Rewind(m.stack.Mark())
	n, scratch := m.len(op.features[0].scope), &m.scoring
	// A feature may be another model's score, so all are computed before the scratch is used.
	need, open := m.operandRows(op.features, need, true)
	m.fail(out, open, n)
	start := time.Now()
	if out.Singles.Rows == nil {
		out.Singles.Rows, out.Singles.Values = m.arena.None(n), arena.Repeat[float64](&m.arena, 0, n)
	}
	scratch.features, scratch.rows = scratch.features[:0], slices.AppendSeq(scratch.rows[:0], need.Rows())
	for _, feature := range op.features {
		s := m.value(feature, need)
		floats, _ := m.wide(s, n)
		if null := m.temp(need, need).Remove(s.rows); null.Any() {
			floats = arena.Clone(&m.stack, floats)
			for row := range null.Rows() {
				floats[row] = math.NaN()
			}
		}
		scratch.features = append(scratch.features, floats)
	}
	out.Singles.Rows.Add(need)
	var cause, reason string
	err := op.Compute(m.ctx, &scratch.Buffers, scratch.features, scratch.rows, out.Singles.Values, func(row int, next string) {
		if out.failed == nil {
			out.failed = m.arena.None(n)
		}
		if next != cause {
			cause, reason = next, "model "+m.plan.Models[op.model]+": "+next
		}
		out.Singles.Rows.Clear(row)
		out.failed.Set(row)
		out.setReason(row, reason)
	})
	if err != nil {
		m.err = err
	}
	m.out.ModelTime += time.Since(start)
}
