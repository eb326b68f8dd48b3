package plan

import (
	"runtime"
	"strings"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

const (
	maxBlockRows = 16384
	// maxBlockBytes bounds the bitmaps of a block's records, and apart from them the
	// rest of its scratch memory, unless the block is one row.
	maxBlockBytes = 64 << 20
)

// blockRows returns how many rows to run at once. Large blocks spread the cost
// of visiting a node, up to a bound on the memory of all their bitmaps.
func (p *Plan) blockRows() int {
	return min(max(8*maxBlockBytes/(p.nodes+1)&^1023, 1024), maxBlockRows)
}

// blockBytes returns the scratch memory that a block of n rows may take.
func (p *Plan) blockBytes(n int) int {
	if n == 1 {
		return p.inputs.RowBytes
	}
	return min(maxBlockBytes, p.inputs.RowBytes/2)
}

// scratchBytes returns the most that evaluating the block that is bound adds to the arena.
func (m *Machine) scratchBytes() (bytes int) {
	for _, s := range m.plan.scopes {
		if table := m.table(s); table != nil {
			bytes += table.Len * m.plan.rowBits[s] / 8
		}
	}
	text := 0
	for use, factor := range m.plan.builtText {
		text += int(factor * float64(m.textBytes(use)))
	}
	if text > bind.MaxTextBytes {
		panic(bind.ErrTooLarge)
	}
	return bytes + text
}

// textUse is a decoded view whose text the rows of a scope read. A named value brings
// that of a record to each element of its array.
type textUse struct {
	view  *view
	scope *scope
}

// textBytes adds up the text that each row reads.
func (m *Machine) textBytes(use textUse) (bytes int) {
	table, offsets := m.table(use.scope), m.views[use.view.id].Texts.Offsets
	switch {
	case table == nil || offsets == nil:
		return 0
	case use.view.field.scope == use.scope:
		return int(offsets[len(offsets)-1] - offsets[0])
	}
	m.spend(table.Len)
	for row := range table.Len {
		record := m.record(use.scope, row)
		bytes += int(offsets[record+1] - offsets[record])
	}
	return bytes
}

// textSize bounds the text of a value in one row. It has a factor for the bytes of each
// decoded view that the text is made from and, under nil, a number of bytes.
type textSize map[*view]float64

const (
	// usualText stands for text whose size is not known at load, such as a table's cell or a spelled number.
	usualText = 64
	// These bound what functions can make of a record's text.
	maxGrowth    = 1 << 16
	maxAddedText = 1 << 20
)

func (v *value) textSize() textSize {
	switch {
	case v.isConstant():
		return textSize{nil: float64(len(v.text))}
	case len(v.size) == 0 && v.typ != function.Time:
		return textSize{nil: usualText}
	}
	return v.size
}

func (c *compiler) checkGrowth(at syntax.Pos, size textSize) {
	for source, bytes := range size {
		if source != nil && bytes > maxGrowth || bytes > maxAddedText {
			c.problem(at, "", "this could build text of more than %d times a field's size, or add more than %d MiB to it", maxGrowth, maxAddedText>>20)
			// What is made of this text is not blamed too.
			clear(size)
		}
	}
}

// built is compiler.value for a value that copies its operands' rows or text, which a block must have room for.
func (c *compiler) built(key test, v value) *value {
	if _, known := c.shared[key]; !known {
		c.rowBits[c.scope()] += 4 * len(v.operands)
		c.reserveText(v.typ, v.size)
	}
	return c.value(key, v)
}

// reserveText makes room for a copy of a value's text in each row of the current scope.
func (c *compiler) reserveText(typ function.Type, size textSize) {
	if typ != function.Text && typ != function.Any {
		return
	}
	for source, bytes := range size {
		if source == nil {
			c.rowBits[c.scope()] += 8 * int(bytes)
		} else {
			c.builtText[textUse{source, c.scope()}] += bytes
		}
	}
}

// charge pays for a part of the plan, and for what each worker keeps for it.
func (c *compiler) charge(part any) {
	once, perWorker := 384, 128
	switch part := part.(type) {
	case *node:
		if part.scope.list != nil {
			c.rowBits[part.scope] += 3
		}
		if _, widens := part.op.(comparison); widens {
			c.rowBits[part.scope] += 2 * 64
		}
	case *value:
		perWorker = 768
		// One that costs nothing is a literal, or a field that is bound already.
		if part.cost > 0 {
			c.rowBits[part.scope] += 2 * 64
		}
	case *argument:
		perWorker = 512
		c.rowBits[c.scope()] += 2 * 64
	case *field:
		if part.value != nil {
			perWorker = 2048
			// The column of a constant repeats its text.
			c.rowBits[part.scope] += 2*64 + 8*len(part.value.text)
			break
		}
		// A decoder has a column for the field, and a map for each part of its path. It has
		// them again for each way in which indexes and lone objects let the path be read.
		once, perWorker = 1024+len(c.Fields[part.report])<<part.from.lone, 3072+512*strings.Count(part.path.Name, ".")
		brackets := bracketsIn(part.path.Name)
		perWorker *= (1 + brackets*brackets + len(part.path.JSON)) << part.from.lone
	}
	c.inputs.Account.Charge(once+perWorker*runtime.GOMAXPROCS(0), "the plan of the rules")
}
