package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// call is a plugin function with its arguments.
type call struct {
	// plugin indexes Plan.Plugins, and function that plugin's manifest.
	plugin, function int
	name             string
	arguments        []*argument
	// computed are those of the arguments that are values.
	computed []*value
	result   function.Type
}

// call checks e against the plugin's manifest. With returns "", any type will do.
func (c *compiler) call(e *syntax.Call, returns abi.Type) *value {
	op := &call{plugin: slices.Index(c.Plugins, e.Plugin), name: e.Plugin.Name + "." + e.Function, result: cmp.Or(c.resultOf(e), function.Number)}
	var ids []int
	if signature, ok := c.signature(e, op, returns); ok {
		for i, arg := range e.Args {
			op.arguments = append(op.arguments, c.argument(arg, signature.Args[i], op.name))
			ids = append(ids, op.arguments[i].id)
			if v := op.arguments[i].computed; v != nil {
				op.computed = append(op.computed, v)
			}
		}
	}
	s := c.scope()
	return c.value(test{"call", s, fmt.Sprint(op.plugin, op.function, ids)}, value{
		typ: op.result, cost: costPlugin, lazy: true, call: op, operands: op.computed,
		compute: func(m *Machine, need bitmap.Bits, out *valueState) { op.run(m, need, out, m.len(s)) },
	})
}

// resultOf returns the type that a call's function has in the manifest, or Any if it is not there.
func (c *compiler) resultOf(e *syntax.Call) function.Type {
	if module := c.inputs.Plugins[e.Plugin]; module != nil {
		for _, f := range module.Manifest().Functions {
			if f.Name == e.Function {
				return argumentTypes[f.Returns]
			}
		}
	}
	return function.Any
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
		c.problem(e.Pos, human.Nearest(e.Function, names), "plugin %q has no function %q; it has %q", e.Plugin.Name, e.Function, names)
		return abi.Function{}, false
	}
	signature := functions[op.function]
	switch {
	case len(signature.Args) != len(e.Args):
		c.problem(e.Pos, "", "%s takes the arguments %v, but is given %d", op.name, signature.Args, len(e.Args))
	case returns == abi.Bool && signature.Returns != returns:
		c.problem(e.Pos, "", "%s returns a number: compare it, with op and value", op.name)
	case returns == abi.Float64 && signature.Returns != returns:
		c.problem(e.Pos, "", "%s returns a boolean: use it as a condition, without a comparison", op.name)
	default:
		return signature, true
	}
	return signature, false
}

func (op *call) run(m *Machine, need bitmap.Bits, out *valueState, n int) {
	need, open := m.operandRows(op.computed, need, true)
	m.fail(out, open, n)
	// A computed argument may itself make calls, so all are filled before this one is set up.
	for _, arg := range op.arguments {
		m.argument(arg)
	}
	m.output = sandbox.Output{Failed: m.stack.None(n)}
	if op.result == function.Boolean {
		if out.Bools.Rows == nil {
			out.Bools = bind.Bools{Rows: m.arena.None(n), True: m.arena.None(n)}
		}
		m.output.Valid, m.output.Bits = out.Bools.Rows, out.Bools.True
	} else {
		if out.Floats.Rows == nil {
			out.Floats = bind.Lane[float64]{Rows: m.arena.None(n), Values: arena.Make[float64](&m.arena, n)}
		}
		m.output.Valid, m.output.Floats = out.Floats.Rows, out.Floats.Values
	}
	m.columnsOfCall = m.columnsOfCall[:0]
	for _, arg := range op.arguments {
		m.columnsOfCall = append(m.columnsOfCall, m.argument(arg))
	}
	failed, caller := bitmap.Bits(m.output.Failed), m.callers[op.plugin]
	caller.Pace(m.step.Pacer)
	start := caller.Now()
	err := caller.Call(m.ctx, op.function, m.columnsOfCall, n, need, &m.output)
	m.out.Plugins[op.plugin].Time += caller.Now().Sub(start)
	caller.Pace(nil)
	if err != nil {
		m.err = err
		return
	}
	out.Bools.True.Keep(out.Bools.Rows)
	if !failed.Any() {
		return
	}
	m.fail(out, failed, n)
	var cause, reason string
	for row := range failed.Rows() {
		if next := caller.Reason(op.function, row); next != cause || reason == "" {
			cause, reason = next, op.name+": "+next
		}
		out.setReason(row, reason)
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
		out.yes.Add(answered.Keep(s.Bools.True))
	} else {
		out.yes.Add(answered.Remove(s.Bools.True))
	}
	m.doubt(out, m.temp(s.failed, need).Keep(need))
}
