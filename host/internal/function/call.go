package function

import (
	"bytes"
	"hash/maphash"
	"math"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/match"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// Arg is an argument in each row of a block. It has the members of its parameter's type.
type Arg struct {
	// Literal says that row 0 stands for every row.
	Literal bool
	// Numbers, Strings and Bools are the rows that have a value of that type.
	Numbers, Strings, Bools bitmap.Bits

	// Floats has the nearest float64 to each number, and Exact the numbers themselves.
	// The two may differ in the rows of Inexact. Integers are rows that were stored as such.
	Floats            []float64
	Exact             interface{ At(row int) number.Number }
	Inexact, Integers bitmap.Bits

	Texts match.Column
	True  bitmap.Bits

	// Millis are times. Those of Dates are the midnight of a day in DateZone.
	Millis   []int64
	Dates    bitmap.Bits
	DateZone human.Zone
}

func (a *Arg) index(row int) int {
	if a.Literal {
		return 0
	}
	return row
}

func (a *Arg) text(row int) []byte          { return a.Texts.Row(a.index(row)) }
func (a *Arg) float(row int) float64        { return a.Floats[a.index(row)] }
func (a *Arg) number(row int) number.Number { return a.Exact.At(a.index(row)) }
func (a *Arg) inexact(row int) bool         { return a.Inexact.Has(a.index(row)) }

// integer returns a number if it is whole. One past the range of exact integers is brought within it.
func (a *Arg) integer(row int) (int, bool) {
	v := a.float(row)
	return int(min(max(v, -number.MaxExact), number.MaxExact)), v == math.Trunc(v)
}

// Wide is a result that float64 cannot hold.
type Wide struct {
	Row    int
	Number number.Number
}

// Bound limits a row's text to Factor times the sum of Extra and that row's bytes in Texts. The zero value is no limit.
type Bound struct {
	Factor, Extra int
	Texts         match.Column
}

// Call runs entries on blocks of rows, for one goroutine. Results live in Arena.
type Call struct {
	// Stack is for memory that is dead when Run returns.
	Arena, Stack *arena.Arena
	Kernels      kernel.Backend
	Scratch      *match.Scratch
	// Zone is that of the calendar.
	Zone human.Zone

	Len  int
	Args []Arg
	// Pattern is the compiled literal of an entry that takes one.
	Pattern *match.Groups
	// Bound is for [Replace], which refuses a row that would pass it.
	Bound Bound
	// Rows are those to compute. Run leaves those that have a result.
	Rows bitmap.Bits
	// Open are the rows in which an argument hangs on a failure. A kernel may remove
	// those that would have no result anyway.
	Open bitmap.Bits
	// Refused are the rows that are past the entry's Limit. It lives in Stack.
	Refused bitmap.Bits

	// The results, by the entry's type. A row of Wides is not in Floats.
	Floats []float64
	Wides  []Wide
	True   bitmap.Bits
	Texts  match.Column

	// out has the text so far. A kernel appends a row's result to it.
	out      []byte
	repeats  *repeats
	distance distanceScratch
}

// Run computes an entry.
func (c *Call) Run(e *Entry) {
	c.Wides, c.out, c.Refused = c.Wides[:0], c.out[:0], nil
	steps := c.rowSteps(e)
	switch e.Result {
	case Number:
		c.Floats = arena.Make[float64](c.Arena, c.Len)
	case Boolean:
		c.True = c.Arena.None(c.Len)
	}
	if e.Column != nil && e.Column(c) {
		c.Scratch.Spend(steps * c.Len)
		return
	}
	remember := e.Cost >= Dear && c.startRepeats()
	if e.Result == Text {
		c.runTexts(e, remember, steps)
		return
	}
	for row := range c.Rows.Rows() {
		c.Scratch.Spend(steps)
		if remember {
			if earlier := c.earlier(row); earlier >= 0 {
				c.repeat(e, row, earlier)
				continue
			}
		}
		if !e.Row(c, row) {
			c.Rows.Clear(row)
		}
	}
}

// rowSteps returns the work of an average row, each of which reads all of a literal. A
// kernel whose work can grow faster than its text spends that itself.
func (c *Call) rowSteps(e *Entry) int {
	steps := e.Cost
	for i := range c.Args {
		if a := &c.Args[i]; a.Literal {
			steps += len(a.Texts.Data)
		} else {
			steps += len(a.Texts.Data) / c.Len
		}
	}
	return steps/4 + 1
}

func (c *Call) runTexts(e *Entry, remember bool, steps int) {
	offsets, next := arena.Make[int32](c.Arena, c.Len+1), 0
	c.Texts.Offsets = offsets
	for row := range c.Rows.Rows() {
		c.Scratch.Spend(steps)
		for ; next <= row; next++ {
			offsets[next] = int32(len(c.out))
		}
		if remember {
			if earlier := c.earlier(row); earlier >= 0 {
				c.repeat(e, row, earlier)
				continue
			}
		}
		if !e.Row(c, row) {
			c.Rows.Clear(row)
			c.out = c.out[:offsets[row]]
		}
	}
	for ; next <= c.Len; next++ {
		offsets[next] = int32(len(c.out))
	}
	c.Texts.Data = arena.Clone(c.Arena, c.out)
}

// refuse notes that a row is past the entry's Limit, and so has no result.
func (c *Call) refuse(row int) bool {
	if c.Refused == nil {
		c.Refused = c.Stack.None(c.Len)
	}
	c.Refused.Set(row)
	return false
}

// putFloat gives a row its result, unless that is an infinity or NaN.
func (c *Call) putFloat(row int, v float64) bool {
	c.Floats[row] = v
	return math.Abs(v) <= math.MaxFloat64
}

func (c *Call) putNumber(row int, n number.Number) bool {
	if _, isWhole := n.Bits(); isWhole && math.Abs(n.Float64()) >= number.MaxExact {
		c.Wides = append(c.Wides, Wide{row, n})
		return true
	}
	return c.putFloat(row, n.Float64())
}

func (c *Call) putBool(row int, v bool) bool {
	if v {
		c.True.Set(row)
	}
	return true
}

func (c *Call) putText(text []byte) bool {
	c.out = append(c.out, text...)
	return true
}

// repeats finds, for a row, an earlier one of the same run that had the same arguments.
type repeats struct {
	// rows has one more than the last row that hashed to each slot.
	rows        [1 << 13]int32
	tries, hits int
}

const (
	// fewestRepeats is the number of rows from which clearing the table pays.
	fewestRepeats = 64
	// After trialRepeats rows, the search goes on only while one row in repeatShare is found.
	trialRepeats = 1024
	repeatShare  = 8
)

var repeatSeed = maphash.MakeSeed()

// startRepeats reports whether it is worth looking for repeated arguments.
func (c *Call) startRepeats() bool {
	for i := range c.Args {
		if a := &c.Args[i]; !a.Literal && a.Strings == nil {
			return false
		}
	}
	if c.Kernels.Count(c.Rows) < fewestRepeats {
		return false
	}
	if c.repeats == nil {
		c.repeats = new(repeats)
	}
	*c.repeats = repeats{}
	return true
}

// earlier returns a row that had the same arguments, or -1.
func (c *Call) earlier(row int) int {
	r := c.repeats
	if r.tries >= trialRepeats && r.hits < r.tries/repeatShare {
		return -1
	}
	r.tries++
	var hash uint64
	for i := range c.Args {
		if a := &c.Args[i]; !a.Literal {
			hash = 31*hash + maphash.Bytes(repeatSeed, a.Texts.Row(row))
		}
	}
	slot := &r.rows[hash%uint64(len(r.rows))]
	earlier := int(*slot) - 1
	*slot = int32(row + 1)
	for i := 0; earlier >= 0 && i < len(c.Args); i++ {
		if a := &c.Args[i]; !a.Literal && !bytes.Equal(a.Texts.Row(row), a.Texts.Row(earlier)) {
			return -1
		}
	}
	if earlier >= 0 {
		r.hits++
	}
	return earlier
}

// repeat gives a row the result of an earlier one.
func (c *Call) repeat(e *Entry, row, earlier int) {
	switch {
	case c.Refused.Has(earlier):
		c.Refused.Set(row)
		c.Rows.Clear(row)
	case !c.Rows.Has(earlier):
		c.Rows.Clear(row)
	case e.Result == Text:
		c.putText(c.out[c.Texts.Offsets[earlier]:c.Texts.Offsets[earlier+1]])
	case e.Result == Boolean:
		c.putBool(row, c.True.Has(earlier))
	default:
		c.Floats[row] = c.Floats[earlier]
	}
}
