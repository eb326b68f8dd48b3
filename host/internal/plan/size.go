package plan

import (
	"runtime"
	"strings"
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
	return bytes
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
		perWorker = 512
		// One that costs nothing is a literal, or a field that is bound already.
		if part.cost > 0 {
			c.rowBits[part.scope] += 2 * 64
		}
	case *argument:
		perWorker = 512
		c.rowBits[c.scope()] += 2 * 64
	case *field:
		// A decoder has a column for the field, and a map for each part of its path. It has
		// them again for each way in which indexes and lone objects let the path be read.
		once, perWorker = 1024+len(c.Fields[part.report])<<part.from.lone, 3072+512*strings.Count(part.path.Name, ".")
		brackets := bracketsIn(part.path.Name)
		perWorker *= (1 + brackets*brackets + len(part.path.JSON)) << part.from.lone
	}
	c.inputs.Account.Charge(once+perWorker*runtime.GOMAXPROCS(0), "the plan of the rules")
}
