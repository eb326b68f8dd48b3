package plan

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// Machine runs a Plan on one goroutine.
//
// Its tables are indexed by the ids of the plan's parts. An entry is current
// only while its block equals the machine's, so starting a block clears nothing.
type Machine struct {
	plan    *Plan
	kernels kernel.Backend
	binder  bind.Binder
	workspace
	// keeps says that the workspace is the machine's own, to be read after Run.
	keeps   bool
	callers []*sandbox.Caller

	block     uint64
	scopes    []scopeState
	columns   []bind.Column
	views     []viewState
	truths    []truth
	values    []valueState
	groups    []groupState
	factors   []factor
	arguments []argumentState
	// These are reused from call to call.
	spelling      bind.Column
	outer         bind.Table
	columnsOfCall []*sandbox.Column
	output        sandbox.Output
	scoring       scoringScratch
	function      function.Call
	counted       window.Block
	name, digits  []byte
	found         [64]uint64

	step Step
	// entered says that the batch has had its turn. trial is the state of a dry run.
	entered bool
	trial   *window.Store
	// windows runs parallel to the plan's, and late has the late rows of those that have run.
	// strays has for each entity the rows in which a late window keeps it from being named.
	windows []windowState
	late    bitmap.Bits
	strays  []bitmap.Bits
	// unnamed are the rows that meet a step of a pattern, and lack its entity.
	unnamed bitmap.Bits

	ctx context.Context
	// err is the first error of a plugin call or a scoring, after which results mean nothing.
	err error
	// noSecondPlan says why the second plan could not be had for this batch.
	noSecondPlan error

	now int64
	// start is the block's first row in the batch.
	start int
	out   *Outcome
	// The rows already counted, for each of the plan's Fields, and for each culprit; see fallible.
	mismatched, failed []bitmap.Bits
	// live are the rows of the block that have not been rejected.
	live bitmap.Bits
	// mistyped rows are rejected for a value that cannot be read. They leave live only when a round of checks
	// ends, since a window's where finds some earlier or not, as the other rows of the block have it.
	mistyped bitmap.Bits
	reasons  map[[2]string]string
}

type scopeState struct {
	table *bind.Table
	// parents has the row of the enclosing scope for each row.
	parents []int32
}

type viewState struct {
	bind.View
	keys      []uint64
	addresses addresses
}

// NewMachine returns a machine for p.
func (p *Plan) NewMachine() *Machine {
	callers := make([]*sandbox.Caller, len(p.Plugins))
	for i, plugin := range p.Plugins {
		callers[i] = p.inputs.Plugins[plugin].NewCaller()
	}
	m := new(Machine)
	m.init(p, callers)
	return m
}

func (m *Machine) init(p *Plan, callers []*sandbox.Caller) {
	*m = Machine{
		kernels: p.inputs.Kernels, callers: callers, reasons: map[[2]string]string{},
		mismatched: make([]bitmap.Bits, len(p.Fields)), failed: make([]bitmap.Bits, p.limitCulprit()+1),
	}
	m.scratch.Scalar = m.kernels == kernel.Scalar
	m.adopt(p)
}

// adopt makes the tables for a plan. Between blocks, one may take the place of another of the same rules.
func (m *Machine) adopt(p *Plan) {
	m.plan, m.scopes, m.columns = p, make([]scopeState, len(p.scopes)), make([]bind.Column, p.fields)
	m.views, m.truths, m.values = make([]viewState, p.views), make([]truth, p.nodes), make([]valueState, p.values)
	m.groups, m.arguments, m.factors = make([]groupState, p.groups), make([]argumentState, p.arguments), make([]factor, len(p.factors))
	m.binder = bind.Binder{Arena: &m.arena, Kernels: m.kernels, Coerce: p.inputs.Coerce}
	m.function = function.Call{Arena: &m.arena, Stack: &m.stack, Kernels: m.kernels, Scratch: &m.scratch, Zone: human.Zone{Location: p.zone}}
	m.scopes[0].table = new(bind.Table)
}

// Close ends the machine's plugin instances.
func (m *Machine) Close() (err error) {
	for _, caller := range m.callers {
		err = errors.Join(err, caller.Close())
	}
	return err
}

// Run fills out with what the rules make of batch, when the time is now.
func (m *Machine) Run(ctx context.Context, batch arrow.RecordBatch, now int64, step Step, out *Outcome) error {
	rows := int(batch.NumRows())
	out.reset(m.plan, rows)
	if !m.keeps {
		m.borrow()
		defer m.giveBack()
	}
	m.ctx, m.err, m.now, m.out = ctx, nil, now, out
	m.step, m.entered, m.scratch.Pauser = step, false, m
	defer func() { m.step, m.trial = Step{}, nil }()
	m.stack.Reset()
	m.noSecondPlan = nil
	size := m.plan.blockRows()
	for m.start = 0; m.start < rows; {
		if err := ctx.Err(); err != nil {
			return err
		}
		n := min(size, rows-m.start, m.mostRows())
		fits := m.bindColumns(batch, n)
		if fits && m.moveToSecondPlan() {
			size = m.plan.blockRows()
			continue
		}
		if fits {
			m.runBlock(n)
		} else {
			size = n / 2
			if size > 0 {
				continue
			} else {
				size = m.plan.blockRows()
				m.refuseRow()
			}
		}
		if m.err != nil {
			return m.err
		}
		m.start += n
	}
	out.finish()
	return nil
}

// bindColumns finds every field in n rows, unless they are too large together.
func (m *Machine) bindColumns(batch arrow.RecordBatch, n int) (fits bool) {
	limit := m.plan.blockBytes(n)
	m.arena.Limit = limit
	defer func() {
		m.arena.Limit = 0
		if fault := recover(); fault != nil {
			if err, _ := fault.(error); !errors.Is(err, bind.ErrTooLarge) && !errors.Is(err, arena.ErrFull) {
				panic(fault)
			}
		}
	}()
	m.block++
	m.arena.Reset()
	m.binder.Records(m.scopes[0].table, batch, m.start, n)
	for _, s := range m.plan.scopes {
		if s.list != nil && !m.enter(s) {
			continue
		}
		for _, f := range s.fields {
			table := m.table(s)
			m.spend(table.Len + m.plan.fields)
			if f.from != s {
				m.binder.Take(&m.outer, m.table(f.from), m.ancestors(s, f.from))
				table = &m.outer
			}
			m.binder.Column(&m.columns[f.id], table, &f.path)
			for _, v := range f.views {
				column := &m.columns[f.id]
				if m.binder.Spelling(&m.spelling, table, &f.path, v.reading) {
					column = &m.spelling
				}
				m.read(v, column)
			}
		}
	}
	return m.arena.Handed()+m.scratchBytes() <= limit
}

// enter sets up the elements of s, and reports whether the block has any.
func (m *Machine) enter(s *scope) bool {
	state, list := &m.scopes[s.id], &m.columns[s.list.id]
	state.table = nil
	if m.table(s.list.scope) == nil || list.Elements.Len == 0 {
		return false
	}
	state.table, state.parents = &list.Elements, arena.Make[int32](&m.arena, list.Elements.Len)
	for row := range list.Lists.Rows() {
		for e := list.Offsets[row]; e < list.Offsets[row+1]; e++ {
			state.parents[e] = int32(row)
		}
	}
	return true
}

// table returns the rows of s, or nil when it has none.
func (m *Machine) table(s *scope) *bind.Table { return m.scopes[s.id].table }

func (m *Machine) len(s *scope) int { return m.table(s).Len }

// ancestors returns, for each row of s, the row of outer that holds it.
func (m *Machine) ancestors(s, outer *scope) []int32 {
	rows := arena.Clone(&m.arena, m.scopes[s.id].parents)
	for s = s.list.scope; s != outer; s = s.list.scope {
		for i, row := range rows {
			rows[i] = m.scopes[s.id].parents[row]
		}
	}
	return rows
}

func (m *Machine) runBlock(n int) {
	for _, caller := range m.callers {
		caller.NextBatch()
	}
	clear(m.failed)
	m.live, m.mistyped = m.arena.Copy(m.table(m.plan.scopes[0]).All, n), m.arena.None(n)
	m.reportFields()
	m.live.Remove(m.mistyped)
	if m.noSecondPlan != nil {
		m.rejectArrays()
	}
	if len(m.plan.Windows) > 0 {
		m.count(n, m.start+n == m.out.Rows)
	}
	if !m.step.Replay && m.err == nil {
		m.runLastChecks()
		m.live.Remove(m.mistyped)
		m.runRules(n)
		m.runOutputs(n)
	}
}

// refuseRow rejects a row that is too large on its own.
func (m *Machine) refuseRow() {
	for window := range m.plan.Windows {
		m.out.Entities(window)[m.start] = 0
	}
	reason := fmt.Sprintf("%v, or the rules need more than %d MiB of memory for this record", bind.ErrTooLarge, m.plan.blockBytes(1)>>20)
	m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start, Cause: TooLarge, Reason: reason})
}
