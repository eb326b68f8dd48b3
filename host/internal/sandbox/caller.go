package sandbox

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/abi"
)

const (
	// baseFuel is what a call has beside the fuel that one of its rows earns.
	baseFuel = 5_000_000
	// partFuel is what a part is sized to use, which leaves most of baseFuel
	// for a dear row or a garbage collection.
	partFuel = baseFuel / 4
	// firstPartRows sizes the part that first measures a function.
	firstPartRows = 32

	// The failures of one function in one batch may waste this much fuel, this
	// much more for each row, and this much time.
	wasteFuel       = 24 * baseFuel
	wasteFuelPerRow = 20_000
	wasteTime       = maxCallTime
	// maxDearFailures is how many of them may each use all of baseFuel. The
	// fuel for each row is meant for cheap failures, not for more endless loops.
	maxDearFailures = 20

	// confirmations is how many failures in a batch must recur on a fresh
	// instance before the rest are believed as they come.
	confirmations = 3

	reasonCutOff = "not evaluated: other rows of this batch used up the plugin's budget for failures; a smaller batch cuts off fewer"
	reasonNoFuel = "not evaluated: earlier rows used up the fuel of this batch; raise fuel_per_row under the plugin's limits"
)

// Caller calls a module's functions for one goroutine.
//
// Rows go to the guest in parts. A part has no more fuel than its average row
// would have alone, so an endless loop is found as fast in a large batch as in
// a small one; parts are sized from the fuel that earlier ones used. When a
// part fails its rows are run one at a time, and only a row that fails alone is
// blamed. That costs a new instance for each bad row, where halving would cost
// one for each level as well, and an instance is worth thousands of calls.
type Caller struct {
	module    *Module
	in        *instance // nil until it is needed
	last      *instance // the one last borrowed from the module's stock
	clock     *clock
	breakers  []breaker
	window    window
	functions []functionState

	job            job
	credit         int64   // the fuel that the current Call may still use
	outcome        outcome // of the current Call
	fuel           int64   // used by all calls so far
	needed         []uint64
	selected, head []run
	single         [1]run
}

// functionState is what a Caller knows about one function.
type functionState struct {
	partRows int // the size of the next part, by fuel
	maxRows  int // below the size of a part that failed though none of its rows did
	ledger
}

// ledger is the account of one function's failures in one batch.
type ledger struct {
	budget    int64 // the fuel that failures may still waste
	wasted    time.Duration
	dear      int // failures that used all of baseFuel
	confirmed int // failures that recurred on a fresh instance; negative once one did not
	reasons   []string
	// The breaker is asked once a batch, and judges the batch's calls together.
	asked, admitted, answered, crashed bool
}

// NewCaller returns a Caller, which starts an instance when it first needs one.
func (m *Module) NewCaller() *Caller {
	c := &Caller{module: m, clock: new(clock), breakers: m.breakers, functions: make([]functionState, len(m.manifest.Functions))}
	for i := range c.functions {
		c.functions[i] = functionState{partRows: firstPartRows, maxRows: math.MaxInt32}
	}
	c.NextBatch()
	return c
}

// Isolate gives the Caller breakers of its own: its calls no longer suspend or
// restore a function for others, nor theirs for it.
func (c *Caller) Isolate() { c.breakers = make([]breaker, len(c.breakers)) }

// NextBatch forgets placed columns and the reasons of failures, and renews the
// budget for failures. Until the next one, a *Column must name unchanging data.
func (c *Caller) NextBatch() {
	c.window.forget()
	for i := range c.functions {
		s := &c.functions[i]
		clear(s.reasons)
		s.ledger = ledger{budget: wasteFuel, reasons: s.reasons[:0]}
	}
}

// Call computes the rows that are set in need, and leaves the rest of out as it
// is. Each of them ends as Valid with a value, as Failed, or as neither, which
// is unknown. args must have the types of the function's manifest entry. The
// only error is that of ctx.
func (c *Caller) Call(ctx context.Context, function int, args []*Column, rows int, need []uint64, out *Output) error {
	f := &c.module.manifest.Functions[function]
	c.job = job{index: function, numeric: f.Returns == abi.Float64, args: args, out: out}
	c.selectRows(rows, need, f.Nulls)
	s, b := &c.functions[function], &c.breakers[function]
	if len(c.selected) > 0 && !s.asked {
		s.asked, s.admitted = true, b.admit()
	}
	switch {
	case len(c.selected) == 0:
	case s.admitted:
		if c.runSelected(ctx, s); ctx.Err() == nil && !s.answered {
			c.outcome.sameBatch = s.crashed
			b.record(c.outcome, c.module.log, f.Name)
			s.answered, s.crashed = c.outcome.answered, s.crashed || c.outcome.crashes > 0
		}
	default:
		for row := range each(c.selected) {
			c.blame(s, row, reasonSuspended)
		}
	}
	c.job = job{}
	return ctx.Err()
}

func (c *Caller) runSelected(ctx context.Context, s *functionState) {
	if c.module.stock != nil {
		if !c.borrow(ctx) {
			return
		}
		defer c.giveBack()
	}
	rest := c.selected
	all := c.job.part(rest)
	c.credit, c.outcome = baseFuel+c.earned(all), outcome{}
	s.budget += int64(all.n) * wasteFuelPerRow
	for len(rest) > 0 && ctx.Err() == nil {
		p := c.nextPart(rest, min(s.partRows, s.maxRows))
		c.runPart(ctx, s, p)
		rest = dropFirst(rest, p.n)
	}
}

// selectRows clears the needed rows of the output, and selects those of them
// that the guest must see.
func (c *Caller) selectRows(rows int, need []uint64, nulls bool) {
	if c.needed = append(c.needed[:0], need[:words(rows)]...); rows&63 != 0 {
		c.needed[rows>>6] &= lowBits(rows & 63)
	}
	needed, out := c.needed, c.job.out
	clearBits(out.Valid, needed)
	clearBits(out.Failed, needed)
	if !c.job.numeric {
		clearBits(out.Bits, needed)
	}
	for _, arg := range c.job.args {
		if arg.Valid != nil && !nulls {
			for i, valid := range arg.Valid[:len(needed)] {
				needed[i] &= valid
			}
		}
	}
	c.selected = appendBits(c.selected[:0], needed)
}

func (c *Caller) earned(p part) int64 {
	return int64(p.n)*c.module.opts.FuelPerRow + min(p.dataBytes, math.MaxUint32)*c.module.opts.FuelPerByte
}

// nextPart takes up to n rows, and leaves most of the guest's memory to the guest.
func (c *Caller) nextPart(rows []run, n int) part {
	for {
		c.head = appendFirst(c.head[:0], rows, n)
		p := c.job.part(c.head)
		if p.n == 1 || c.job.room(p) <= c.module.opts.Memory/8 {
			return p
		}
		n = p.n / 2
	}
}

func (c *Caller) runPart(ctx context.Context, s *functionState, p part) {
	tried := p.n > 1 && c.cutOff(s) == ""
	if tried && c.attempt(ctx, s, p) == nil {
		return
	}
	blamed := false
	for row := range each(p.rows) {
		if ctx.Err() != nil {
			return
		}
		if reason := c.runRow(ctx, s, row); reason != "" {
			c.blame(s, row, reason)
			blamed = true
		}
	}
	if tried && !blamed {
		s.maxRows = p.n / 2
	}
}

// runRow runs one row alone, and returns why it failed, or "".
func (c *Caller) runRow(ctx context.Context, s *functionState, row int) string {
	if reason := c.cutOff(s); reason != "" {
		return reason
	}
	c.single[0] = run{row, row + 1}
	p := c.job.part(c.single[:])
	used := c.in != nil && c.in.used
	f := c.attempt(ctx, s, p)
	if f == nil {
		return ""
	}
	// The fault may be that of earlier rows, through what they left behind.
	if used && s.confirmed < confirmations && c.cutOff(s) == "" && ctx.Err() == nil {
		c.discard(s)
		if f = c.attempt(ctx, s, p); f == nil {
			s.confirmed = math.MinInt
			return ""
		}
		s.confirmed++
	}
	if !f.orderly || c.in.spent() > wasteFuelPerRow {
		c.outcome.crashes++
		c.outcome.reason = f.reason
	}
	return f.reason
}

// cutOff returns why no more rows may run, or "".
func (c *Caller) cutOff(s *functionState) string {
	switch {
	case s.budget < 0 || s.wasted > wasteTime || s.dear >= maxDearFailures:
		return reasonCutOff
	case c.credit < 0:
		return reasonNoFuel
	}
	return ""
}

// attempt makes one call into the guest and keeps the accounts.
func (c *Caller) attempt(ctx context.Context, s *functionState, p part) *failure {
	c.clock.yield()
	began := c.Now()
	restart := c.in == nil
	f := c.ensureInstance(ctx)
	if f == nil {
		c.in.used = true
		c.in.begin(ctx, baseFuel+c.earned(p)/int64(p.n))
		f = c.window.call(c.in, &c.job, p)
	}
	spent := c.in.spent()
	c.fuel += spent
	if f != nil || restart {
		took := c.Now().Sub(began)
		s.wasted += took
		c.outcome.wasted += took
	}
	if f == nil {
		c.outcome.answered = true
		c.credit -= spent
		s.partRows = int(min(max(partFuel*int64(p.n)/(spent+1), 1), math.MaxInt32))
		if p.n == s.maxRows {
			s.maxRows += s.maxRows/16 + 1
		}
		return nil
	}
	// The cap lets a batch afford a few failures of rows that earn much fuel.
	s.budget -= min(spent, 2*baseFuel)
	if spent >= baseFuel {
		s.dear++
	}
	if !f.orderly {
		c.discard(s)
	}
	return f
}

func (c *Caller) ensureInstance(ctx context.Context) *failure {
	if c.in != nil {
		return nil
	}
	c.in = newInstance(c.module, c.clock)
	f := c.in.start(ctx)
	if f == nil {
		f = c.in.configure()
	}
	if f != nil {
		return failf("the plugin did not start: %s", f.reason)
	}
	return nil
}

// discard drops the instance, and charges for the one that replaces it: the
// price follows the memory, whose fresh pages are most of the cost.
func (c *Caller) discard(s *functionState) {
	const instanceFuel, bytesPerFuel = 100_000, 4
	if c.in != nil {
		s.budget -= instanceFuel + min(int64(len(c.in.memory.data))/bytesPerFuel, 2*baseFuel)
		c.Close()
	}
}

func (c *Caller) blame(s *functionState, row int, reason string) {
	c.job.out.Failed[row>>6] |= 1 << (row & 63)
	for len(s.reasons) <= row {
		s.reasons = append(s.reasons, "")
	}
	s.reasons[row] = reason
}

// Reason says why a row failed in this batch. It is empty if the row did not.
func (c *Caller) Reason(function, row int) string {
	if reasons := c.functions[function].reasons; row < len(reasons) {
		return reasons[row]
	}
	return ""
}

// NotRun reports whether a [Caller.Reason] is that of a row that the guest never saw.
func NotRun(reason string) bool {
	return strings.HasSuffix(reason, reasonCutOff) || strings.HasSuffix(reason, reasonNoFuel) || strings.HasSuffix(reason, reasonSuspended)
}

// Close frees the instance and its memory, which the collector does not.
func (c *Caller) Close() error {
	in := c.in
	if in == nil {
		return nil
	}
	c.in, c.window.memory = nil, nil
	c.window.forget()
	return in.close()
}
