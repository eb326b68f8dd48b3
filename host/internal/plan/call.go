package plan

import (
	"fmt"
	"slices"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// call is a plugin function with its arguments.
type call struct {
	// plugin indexes Plan.Plugins, and function that plugin's manifest.
	plugin, function int
	name             string
	arguments        []*argument
}

// call checks e against the plugin's manifest. With returns "", any type will do.
func (c *compiler) call(e *syntax.Call, returns abi.Type) *value {
	op := &call{plugin: slices.Index(c.Plugins, e.Plugin), name: e.Plugin.Name + "." + e.Function}
	var ids []int
	if function, ok := c.signature(e, op, returns); ok {
		for i, arg := range e.Args {
			op.arguments = append(op.arguments, c.argument(arg, function.Args[i], op.name))
			ids = append(ids, op.arguments[i].id)
		}
	}
	s := c.scope()
	return c.value(test{"call", s, fmt.Sprint(op.plugin, op.function, ids)}, value{
		cost: costPlugin, lazy: true, call: op,
		compute: func(m *Machine, need bitmap.Bits, out *valueState) { op.run(m, need, out, m.len(s)) },
	})
}

func (c *compiler) signature(e *syntax.Call, op *call, returns abi.Type) (abi.Function, bool) {
	module := c.inputs.Plugins[e.Plugin]
	if module == nil {
		return abi.Function{}, false
	}
	functions := module.Manifest().Functions
	names := make([]string, len(functions))
	for i, f := range functions {
		names[i] = f.Name
	}
	op.function = slices.Index(names, e.Function)
	if op.function < 0 {
		c.problem(e.Pos, syntax.Nearest(e.Function, names), "plugin %q has no function %q; it has %q", e.Plugin.Name, e.Function, names)
		return abi.Function{}, false
	}
	function := functions[op.function]
	switch {
	case len(function.Args) != len(e.Args):
		c.problem(e.Pos, "", "%s takes the arguments %v, but is given %d", op.name, function.Args, len(e.Args))
	case returns == abi.Bool && function.Returns != returns:
		c.problem(e.Pos, "", "%s returns a number: compare it, with op and value", op.name)
	case returns == abi.Float64 && function.Returns != returns:
		c.problem(e.Pos, "", "%s returns a boolean: use it as a condition, without a comparison", op.name)
	default:
		return function, true
	}
	return function, false
}

func (op *call) run(m *Machine, need bitmap.Bits, out *valueState, n int) {
	if out.Floats.Rows == nil {
		out.Floats.Rows, out.Floats.Values = m.arena.None(n), arena.Make[float64](&m.arena, n)
		out.bools = m.arena.None(n)
	}
	m.columnsOfCall = m.columnsOfCall[:0]
	for _, arg := range op.arguments {
		m.columnsOfCall = append(m.columnsOfCall, m.argument(arg))
	}
	failed, caller := m.stack.None(n), m.callers[op.plugin]
	m.output = sandbox.Output{Valid: out.Floats.Rows, Bits: out.bools, Floats: out.Floats.Values, Failed: failed}
	caller.Pace(m.step.Pacer)
	start := caller.Now()
	err := caller.Call(m.ctx, op.function, m.columnsOfCall, n, need, &m.output)
	m.out.Plugins[op.plugin].Time += caller.Now().Sub(start)
	caller.Pace(nil)
	if err != nil {
		m.err = err
		return
	}
	if !failed.Any() {
		return
	}
	if out.reasons == nil {
		out.reasons = map[int]string{}
	}
	out.failed = m.arena.Copy(out.failed, n).Add(failed)
	var cause, reason string
	for row := range failed.Rows() {
		if next := caller.Reason(op.function, row); next != cause || reason == "" {
			cause, reason = next, op.name+": "+next
		}
		out.reasons[row] = reason
	}
}

// predicate is true where a call answers want.
type predicate struct {
	*value
	want bool
}

func (c *compiler) predicate(e *syntax.Call, negated bool) *node {
	op := predicate{c.call(e, abi.Bool), !negated}
	return share(c, op, func() *node { return c.node(op.cost, true, op) })
}

func (op predicate) run(m *Machine, need bitmap.Bits, out *truth) {
	s := m.value(op.value, need)
	if answered := m.temp(s.rows, need); op.want {
		out.yes.Add(answered.Keep(s.bools))
	} else {
		out.yes.Add(answered.Remove(s.bools))
	}
	m.doubt(out, m.temp(s.failed, need).Keep(need))
}
