package main

import (
	"math"

	"github.com/mmcloughlin/avo/attr"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sluice-rules/sluice/codecs/internal/asmgen"
)

// nextKey passes the key and its colon if they are the guess, and then falls through.
func (g *generator) nextKey() {
	g.Label("key")
	g.CMPB(g.at(g.pos), op.U8(' '))
	g.JBE(op.LabelRef("spaceBeforeKey"))
	guess := g.Copy(asmgen.Field(g.key, "key_next", 0))
	size := g.Copy(asmgen.Field(guess, "key_text", asmgen.Length))
	g.CMPQ(g.sameBytes(guess), size)
	g.JB(op.LabelRef("lookup"))
	g.ADDQ(size, g.pos)
	g.MOVQ(guess, g.key)
}

// lookUpKey passes a short, plain key that the scope knows, and its colon. The
// position comes from the text and not from the table, so the value need not wait
// for the search.
func (g *generator) lookUpKey() {
	g.Label("lookup")
	g.CMPB(g.at(g.pos), op.U8('"'))
	g.JNE(op.LabelRef("leaveKey"))
	_, size := g.stops(g.at(g.pos).Offset(1))
	g.ADDQ(op.U8(2), size)
	g.CMPQ(size, op.U8(32))
	g.JA(op.LabelRef("leaveKey"))
	g.LEAQ(asmgen.Index(g.pos, size, 1), g.end)
	g.CMPB(g.at(g.end).Offset(-1), op.U8('"'))
	g.JNE(op.LabelRef("leaveKey"))
	slot := g.hashKey(size)
	scope := g.Load(g.Param("sc"), g.GP64())
	g.Label("probe")
	mask := g.Copy(asmgen.Field(scope, "scope_table", asmgen.Length))
	g.DECQ(mask)
	g.ANDQ(mask, slot)
	found := g.Copy(asmgen.Index(g.Copy(asmgen.Field(scope, "scope_table", 0)), slot, 8))
	g.INCQ(slot)
	g.TESTQ(found, found)
	g.JZ(op.LabelRef("leaveKey"))
	g.Comment("The bytes compared include the closing quote, so the key is no longer.")
	g.CMPQ(g.sameBytes(found), size)
	g.JB(op.LabelRef("probe"))

	g.Label("colon")
	g.CMPB(g.at(g.end), op.U8(':'))
	g.JNE(op.LabelRef("spaceBeforeColon"))
	g.LEAQ(op.Mem{Base: g.end, Disp: 1}, g.pos)
	g.Comment("The scope keeps its keys alive, so this store needs no write barrier.")
	g.MOVQ(found, asmgen.Field(g.key, "key_next", 0))
	g.MOVQ(found, g.key)
	g.JMP(op.LabelRef("value"))
	g.Label("spaceBeforeColon")
	g.space(g.end, "leaveKey")
	g.JMP(op.LabelRef("colon"))
}

// sameBytes counts how far the text agrees with a key's, up to 32 bytes.
func (g *generator) sameBytes(key reg.Register) reg.GPVirtual {
	y, same := g.YMM(), g.GP64()
	g.VMOVDQU(g.at(g.pos), y)
	g.VPCMPEQB(op.Mem{Base: g.Copy(asmgen.Field(key, "key_text", 0))}, y, y)
	g.VPMOVMSKB(y, same.As32())
	g.NOTQ(same)
	g.TZCNTQ(same, same)
	return same
}

// hashKey follows the decoder's function of that name, for up to 32 bytes. It
// always takes four words, as a branch on the size could not be predicted.
func (g *generator) hashKey(size reg.Register) reg.GPVirtual {
	masks, hash, word := g.GP64(), g.GP64(), g.GP64()
	g.StaticGlobal("prefixes")
	g.DataAttributes(attr.RODATA | attr.NOPTR)
	for i, word := range [8]uint64{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64} {
		g.AddDatum(8*i, op.U64(word))
	}
	g.LEAQ(op.NewDataAddr(op.NewStaticSymbol("prefixes"), 32), masks)
	g.SUBQ(size, masks)
	g.XORL(hash.As32(), hash.As32())
	for i := 0; i < 32; i += 8 {
		g.MOVQ(g.at(g.pos).Offset(i), word)
		g.ANDQ(op.Mem{Base: masks, Disp: i}, word)
		g.IMULQ(op.NewDataAddr(op.Symbol{Name: "·mixes"}, i), word)
		g.ADDQ(word, hash)
	}
	g.BSWAPQ(hash)
	return hash
}
