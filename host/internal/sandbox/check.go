package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/abi"
)

const (
	checkRows    = 150
	maxCheckRows = 8192
	// checkFuel sizes a checked call, so that a dear function gets fewer rows.
	checkFuel = 4 * baseFuel
	// checkWaste is the fuel after which no more rows are tried alone.
	checkWaste = 60 * baseFuel
)

// Check is the result of one test of a function against the ABI.
type Check struct {
	Function, Name string
	Problem        string // empty if it passed
}

// checker tests a function. It first asks for each made-up row alone. Rows that
// fail are the function's own business and are set aside; the rest must keep
// their answers however they are batched.
type checker struct {
	probe
	plain, nulls []known // without a null anywhere, and with one
	// nullFault is set if the rows with a null all crashed.
	nullFault string
	maxRows   int
}

// Check tests one function against the ABI. The only error is that of ctx.
func (m *Module) Check(ctx context.Context, function int) ([]Check, error) {
	f := &m.manifest.Functions[function]
	c := checker{probe: probe{Caller: m.NewCaller(), ctx: ctx, function: function}}
	defer c.Close()
	var checks []Check
	add := func(name, problem string) { checks = append(checks, Check{f.Name, name, problem}) }

	add("single rows", c.learn(f))
	add("empty batch", c.expect(nil))
	if len(c.plain) > 0 {
		add("odd row counts", c.expect(c.batches(c.plain, 2, 3, 7, 8, 9, 31, 33, 63, 64, 65, 127, 129, 1001)...))
		if seesNulls(f) {
			add("nulls", c.checkNulls())
		}
		backwards := slices.Clone(c.cycle(c.plain, len(c.plain)))
		slices.Reverse(backwards)
		add("reordered rows", c.expect(backwards))
		same := c.cycle(c.plain[len(c.plain)/2:][:1], 70)
		add("repeated rows", c.expect(same, same, backwards, backwards))
		c.Close()
		add("fresh instance", c.expect(backwards))
		c.Close()
		add("growing window", c.expect(c.batches(c.plain, 1, 16, 128, 1024, maxCheckRows, 5)...))
		add("level memory", c.checkMemory())
	}
	add("arguments unchanged", c.wroteArgs)
	add("descriptors unchanged", c.wroteDescriptors)
	add("writes within the result", c.wroteOutside)
	return checks, ctx.Err()
}

func seesNulls(f *abi.Function) bool {
	return slices.ContainsFunc(f.Args, func(t abi.Type) bool {
		_, list := t.Element()
		return list || f.Nulls
	})
}

func hasNull(values []any) bool {
	return slices.ContainsFunc(values, func(v any) bool {
		list, _ := v.([]any)
		return v == nil || hasNull(list)
	})
}

// learn finds the answers that rows have alone.
func (c *checker) learn(f *abi.Function) string {
	var fault string
	var fuel, room int64 // of the rows that were answered
	nullsSurvive := false
	for _, args := range newSampler(true).rows(f, checkRows) {
		if c.fuel > checkWaste || c.ctx.Err() != nil {
			break
		}
		before, null := c.fuel, hasNull(args)
		answers, failed := c.ask([][]any{args})
		if failed != nil {
			fault = fmt.Sprintf("%s failed: %s", show(args), failed.reason)
			nullsSurvive = nullsSurvive || null && failed.orderly
			if null {
				c.nullFault = fault
			}
			continue
		}
		if row := (known{args, answers[0]}); null {
			c.nulls, nullsSurvive = append(c.nulls, row), true
		} else {
			c.plain = append(c.plain, row)
		}
		j := c.module.sampleJob(c.function, [][]any{args})
		fuel, room = fuel+c.fuel-before, max(room, j.part([]run{{0, 1}}).dataBytes)
	}
	if nullsSurvive {
		c.nullFault = ""
	}
	if len(c.plain) == 0 {
		return strings.TrimSuffix("no generated row got an answer, so little can be checked; "+fault, "; ")
	}
	answered := int64(len(c.plain) + len(c.nulls))
	c.maxRows = int(max(min(checkFuel*answered/(fuel+1), c.module.opts.Memory/8/(room+8)), 1))
	return ""
}

// cycle returns n rows, or as many as one call can bear, by repeating rows.
func (c *checker) cycle(rows []known, n int) []known {
	n = min(n, c.maxRows)
	return slices.Repeat(rows, n/len(rows)+1)[:n]
}

func (c *checker) batches(rows []known, sizes ...int) (batches [][]known) {
	for _, n := range sizes {
		batches = append(batches, c.cycle(rows, n))
	}
	return batches
}

func (c *checker) checkNulls() string {
	if c.nullFault != "" {
		return "every row with a null crashed; " + c.nullFault
	}
	var mixed []known
	for i, row := range c.plain {
		mixed = append(mixed, row)
		if i%3 != 1 && len(c.nulls) > 0 {
			mixed = append(mixed, c.nulls[i%len(c.nulls)])
		}
	}
	return c.expect(c.batches(mixed, 2, 9, 65, 2*len(mixed))...)
}

// checkMemory calls in rounds that double, until one leaves the memory as it
// was. A collected heap grows for a while and then stops, so growth is a leak
// only once it passes what a collector would allow.
func (c *checker) checkMemory() string {
	const slack, firstRound, callFuel, fuel = 16 << 20, 2048, 100, 10 * baseFuel
	rows := c.cycle(c.plain, 64)
	j := c.module.sampleJob(c.function, argsOf(rows))
	var first, level, spent int64
	for calls, round := 1, firstRound; spent < fuel && c.ctx.Err() == nil; calls++ {
		all, f := c.begin(&j, len(rows))
		if f == nil {
			f = c.window.call(c.in, &j, all)
		}
		if f != nil {
			c.Close()
			return fmt.Sprintf("call %d with the same %s failed: %s", calls, rowCount(len(rows)), f.reason)
		}
		spent += c.in.spent() + callFuel
		switch size := int64(len(c.in.memory.data)); {
		case calls == 1:
			first = size
		case size > 2*first+slack:
			return fmt.Sprintf("memory grew from %s to %s over %d calls with the same %s", byteSize(first), byteSize(size), calls, rowCount(len(rows)))
		case calls == round && size == level:
			return ""
		case calls == round:
			level, round = size, 2*round
		}
	}
	return ""
}
