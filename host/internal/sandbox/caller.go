package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/sluice-rules/sluice/abi"
)

const (
	// baseFuel is what a row has beside the fuel that it earns.
	baseFuel = 5_000_000
	// partFuel is what a part is sized to use, which leaves most of baseFuel
	// for a costly row or a garbage collection.
	partFuel = baseFuel / 4
	// firstPartRows sizes the part that first measures a function.
	firstPartRows = 32
	// slowRestarts is how many instances one Call replaces before the log says why it is slow.
	slowRestarts = 200
	// checkedErrors is how many of a function's returned errors are checked on a fresh
	// instance at first. From then on, one in as many is.
	checkedErrors = 64
)

// Caller calls a module's functions for one goroutine. Whether a row is answered
// depends on that row alone, and failures cost only time:
//
//   - Rows go to the guest in parts, which are sized from the fuel that earlier ones
//     used. A part has no more fuel than any of its rows has alone, so no row gains from
//     its neighbours, and an endless loop is found as fast in a large batch as in a small one.
//   - When a part fails, its rows are run one at a time. Halving it would cost a new
//     instance for each level, and an instance is worth thousands of calls.
//   - A row is blamed once it has failed alone on a fresh instance. Returned errors can be
//     common, so a function whose errors have always proved true is mostly spared the
//     instance: the row must then fail both before and after another is answered.
type Caller struct {
	module    *Module
	in        *instance // nil until it is needed
	last      *instance // the one last borrowed from the module's stock
	clock     *clock
	window    window
	functions []functionState

	job            job
	progress       progress
	fuel           int64 // used by all calls so far
	needed         []uint64
	selected, head []run
	single         [1]run
}

// functionState is what a Caller knows about one function.
type functionState struct {
	partRows int      // the size of the next part, by fuel
	maxRows  int      // below the size of a part that failed though none of its rows did
	reasons  []string // by row, in this batch
	errors   int      // returned for single rows by instances that had seen others
	impure   bool     // it has returned an error for a row that it then answered
}

// trustsError counts a returned error, and reports whether it needs no fresh instance.
func (s *functionState) trustsError() bool {
	s.errors++
	return !s.impure && s.errors > checkedErrors && s.errors%checkedErrors != 0
}

// progress is how the current Call has gone so far.
type progress struct {
	// answered is the row that was last answered, or -1.
	answered int
	restarts int
	// err ends the Call: it says why no instance could be started.
	err error
}

// NewCaller returns a Caller, which starts an instance when it first needs one.
func (m *Module) NewCaller() *Caller {
	c := &Caller{module: m, clock: new(clock), functions: make([]functionState, len(m.manifest.Functions))}
	for i := range c.functions {
		c.functions[i] = functionState{partRows: firstPartRows, maxRows: math.MaxInt32}
	}
	return c
}

// NextBatch forgets placed columns and the reasons of failures. Until the next
// one, a *Column must name unchanging data.
func (c *Caller) NextBatch() {
	c.window.forget()
	for i := range c.functions {
		s := &c.functions[i]
		clear(s.reasons)
		s.reasons = s.reasons[:0]
	}
}

// Call computes the rows that are set in need, and leaves the rest of out as it
// is. Each of them ends as Valid with a value, as Failed, or as neither, which
// is unknown. args must have the types of the function's manifest entry.
//
// An error says that ctx is done or that no instance could be started. That is no
// row's fault, and out then means nothing.
func (c *Caller) Call(ctx context.Context, function int, args []*Column, rows int, need []uint64, out *Output) error {
	f := &c.module.manifest.Functions[function]
	c.job = job{index: function, numeric: f.Returns == abi.Float64, args: args, out: out}
	c.progress = progress{answered: -1}
	c.selectRows(rows, need, f.Nulls)
	if len(c.selected) > 0 {
		c.runSelected(ctx, &c.functions[function])
	}
	c.job = job{}
	return c.ended(ctx)
}

// ended returns why the Call cannot go on, or nil.
func (c *Caller) ended(ctx context.Context) error { return cmp.Or(ctx.Err(), c.progress.err) }

func (c *Caller) runSelected(ctx context.Context, s *functionState) {
	if c.module.stock != nil {
		if !c.borrow(ctx) {
			return
		}
		defer c.giveBack()
	}
	for rest := c.selected; len(rest) > 0 && c.ended(ctx) == nil; {
		p := c.nextPart(rest, min(s.partRows, s.maxRows))
		c.runPart(ctx, s, p)
		rest = dropFirst(rest, p.n)
	}
}

// selectRows clears the needed rows of the output, and selects those of them
// that the guest must see.
func (c *Caller) selectRows(rows int, need []uint64, nulls bool) {
	c.needed = append(c.needed[:0], need[:words(rows)]...)
	if rows&63 != 0 {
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
	if p.n > 1 && c.attempt(ctx, s, p) == nil {
		return
	}
	blamed := false
	for row := range each(p.rows) {
		if c.ended(ctx) != nil {
			return
		}
		if f := c.runRow(ctx, s, row); f != nil {
			c.blame(s, row, f.reason)
			blamed = true
		}
	}
	if p.n > 1 && !blamed {
		s.maxRows = p.n / 2
	}
}

// runRow runs one row alone. A failure that it returns is the row's own, and not
// the result of what earlier rows have left in the instance.
func (c *Caller) runRow(ctx context.Context, s *functionState, row int) *failure {
	fresh := c.in == nil || !c.in.used
	f := c.attempt(ctx, s, c.alone(row))
	if f == nil || fresh || c.ended(ctx) != nil {
		return f
	}
	if f.orderly && s.trustsError() && c.progress.answered >= 0 && c.attempt(ctx, s, c.alone(c.progress.answered)) == nil {
		if again := c.attempt(ctx, s, c.alone(row)); again == nil || again.orderly {
			s.impure = again == nil
			return again
		}
	}
	c.discard(f)
	again := c.attempt(ctx, s, c.alone(row))
	s.impure = s.impure || f.orderly && again == nil
	return again
}

// alone returns the part that is one row. It is valid until the next call.
func (c *Caller) alone(row int) part {
	c.single[0] = run{row, row + 1}
	return c.job.part(c.single[:])
}

// attempt makes one call into the guest.
func (c *Caller) attempt(ctx context.Context, s *functionState, p part) *failure {
	c.clock.yield()
	if f := c.ensureInstance(ctx); f != nil {
		c.progress.err = fmt.Errorf("plugin %q: %s", c.module.opts.Name, f.reason)
		c.discard(f)
		return f
	}
	fuel := baseFuel + c.module.opts.FuelPerRow
	if p.n == 1 {
		fuel = baseFuel + c.earned(p)
	}
	c.in.used = true
	c.in.begin(ctx, fuel)
	f := c.window.call(c.in, &c.job, p)
	spent := c.in.spent()
	c.fuel += spent
	if f != nil {
		if !f.orderly {
			c.discard(f)
		}
		return f
	}
	c.progress.answered = p.rows[0].lo
	s.partRows = int(min(max(partFuel*int64(p.n)/(spent+1), 1), math.MaxInt32))
	if p.n == s.maxRows {
		s.maxRows += s.maxRows/16 + 1
	}
	return nil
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

// discard drops the instance, if there is one, because of a failure.
func (c *Caller) discard(f *failure) {
	if c.in == nil {
		return
	}
	c.Close()
	c.progress.restarts++
	if c.progress.restarts == slowRestarts {
		c.module.log.warnOfRestarts(c.module.manifest.Functions[c.job.index].Name, f.reason)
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
