// Command gen writes the assembly of the CSV decoder: splitRow and setCells.
package main

import (
	"flag"
	"log"
	"os"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type generator struct{ *build.Context }

func main() {
	set := flag.NewFlagSet("gen", flag.ExitOnError)
	flags := build.NewFlags(set)
	if err := set.Parse(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
	g := generator{build.NewContext()}
	g.ConstraintExpr("!purego")
	g.splitRow()
	g.setCells()
	file, err := g.Result()
	if err != nil {
		log.Fatal(err)
	}
	file.Includes = append(file.Includes, "go_asm.h")
	os.Exit(build.Main(flags.Config(), g.Context))
}

const ones = 0x0101010101010101

// field addresses a field by a name from go_asm.h.
func field(base reg.Register, name string, offset int) op.Mem {
	return op.Mem{Symbol: op.Symbol{Name: name}, Base: base, Disp: offset}
}

func index(base, i reg.Register, scale uint8) op.Mem {
	return op.Mem{Base: base, Index: i, Scale: scale}
}

func (g generator) load(from op.Op) reg.GPVirtual {
	r := g.GP64()
	g.MOVQ(from, r)
	return r
}

func (g generator) param(name string) reg.GPVirtual {
	r := g.GP64()
	g.Load(g.Param(name), r)
	return r
}

// vector declares 32 bytes that repeat some words.
func (g generator) vector(name string, words ...uint64) op.Mem {
	g.StaticGlobal(name)
	g.DataAttributes(attr.RODATA | attr.NOPTR)
	for i := range 4 {
		g.AddDatum(8*i, op.U64(words[i%len(words)]))
	}
	return op.NewDataAddr(op.NewStaticSymbol(name), 0)
}
