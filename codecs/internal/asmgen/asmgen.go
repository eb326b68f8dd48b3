// Package asmgen has what the generators of the decoders' assembly share.
package asmgen

import (
	"flag"
	"log"
	"os"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The offsets within a slice.
const (
	Length   = 8
	Capacity = 16
)

// Ones repeats the byte that it is multiplied by.
const Ones = 0x0101010101010101

// File is an assembly file that is being built.
type File struct{ *build.Context }

// Main writes the file that emit builds, where the command line says, and exits.
func Main(emit func(File)) {
	set := flag.NewFlagSet("gen", flag.ExitOnError)
	flags := build.NewFlags(set)
	_ = set.Parse(os.Args[1:]) // It exits on an error.
	f := File{build.NewContext()}
	f.ConstraintExpr("!purego")
	emit(f)
	file, err := f.Result()
	if err != nil {
		log.Fatal(err)
	}
	file.Includes = append(file.Includes, "go_asm.h")
	os.Exit(build.Main(flags.Config(), f.Context))
}

// Field addresses a field by a name from go_asm.h.
func Field(base reg.Register, name string, offset int) op.Mem {
	return op.Mem{Symbol: op.Symbol{Name: name}, Base: base, Disp: offset}
}

// Index addresses an element of scale bytes.
func Index(base, i reg.Register, scale uint8) op.Mem {
	return op.Mem{Base: base, Index: i, Scale: scale}
}

// Copy returns a new register that holds from.
func (f File) Copy(from op.Op) reg.GPVirtual {
	r := f.GP64()
	f.MOVQ(from, r)
	return r
}

// Vector declares 32 bytes that repeat some words.
func (f File) Vector(name string, words ...uint64) op.Mem {
	f.StaticGlobal(name)
	f.DataAttributes(attr.RODATA | attr.NOPTR)
	for i := range 4 {
		f.AddDatum(8*i, op.U64(words[i%len(words)]))
	}
	return op.NewDataAddr(op.NewStaticSymbol(name), 0)
}

// DigitWeights declares what multiplies neighbouring groups of one, two and four digits.
func (f File) DigitWeights() [3]op.Mem {
	return [3]op.Mem{
		f.Vector("tens", 0x010a010a010a010a),
		f.Vector("hundreds", (1<<16|100)*(1<<32|1)),
		f.Vector("myriads", (1<<16|10000)*(1<<32|1)),
	}
}
