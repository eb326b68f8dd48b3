// Command gen writes the assembly of the CSV decoder: splitRow and setCells.
package main

import (
	"github.com/mmcloughlin/avo/reg"

	"github.com/sluice-rules/sluice/codecs/internal/asmgen"
)

type generator struct{ asmgen.File }

func main() {
	asmgen.Main(func(f asmgen.File) {
		generator{f}.splitRow()
		generator{f}.setCells()
	})
}

func (g generator) param(name string) reg.GPVirtual {
	r := g.GP64()
	g.Load(g.Param(name), r)
	return r
}
