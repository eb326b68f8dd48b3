package main

import (
	"github.com/mmcloughlin/avo/attr"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sluice-rules/sluice/codecs/internal/asmgen"
)

// splitRow takes 64 bytes at a time, as masks with a bit for each byte.
func (g generator) splitRow() {
	g.Function("splitRow")
	g.Attributes(attr.NOSPLIT)
	g.SignatureExpr("func(text *byte, size int, separator byte, cells *byte, most int) (count int, ascii bool)")
	text, out := g.param("text"), g.param("cells")
	pos, start, count, inside := g.GP64(), g.GP64(), g.GP64(), g.GP64()
	separatorBytes, quoteBytes, spaceBytes, all, seen := g.YMM(), g.YMM(), g.YMM(), g.YMM(), g.YMM()
	g.VMOVD(g.Load(g.Param("separator"), g.GP32()), separatorBytes.AsX())
	g.VPBROADCASTB(separatorBytes.AsX(), separatorBytes)
	g.VMOVDQU(g.Vector("quotes", '"'*asmgen.Ones), quoteBytes)
	g.VMOVDQU(g.Vector("spaces", ' '*asmgen.Ones), spaceBytes)
	g.VPCMPEQB(quoteBytes, quoteBytes, all)
	g.VPXOR(quoteBytes, quoteBytes, seen)
	for _, r := range []reg.GPVirtual{pos, start, count, inside} {
		g.MOVL(op.U32(0), r.As32())
	}
	lastSeparator, lastClosing, lastBlank := g.AllocLocal(8), g.AllocLocal(8), g.AllocLocal(8)
	g.MOVQ(op.U32(1), lastSeparator)
	g.MOVQ(op.U32(0), lastClosing)
	g.MOVQ(op.U32(0), lastBlank)

	g.Label("block")
	block := [2]reg.VecVirtual{g.YMM(), g.YMM()}
	for i, half := range block {
		g.VMOVDQU(asmgen.Index(text, pos, 1).Offset(32*i), half)
		g.VPOR(half, seen, seen)
	}
	quotes := g.mask(block, func(half, found reg.VecVirtual) { g.VPCMPEQB(half, quoteBytes, found) })
	separators := g.mask(block, func(half, found reg.VecVirtual) { g.VPCMPEQB(half, separatorBytes, found) })
	blanks := g.mask(block, func(half, found reg.VecVirtual) {
		g.VPMINUB(half, spaceBytes, found)
		g.VPCMPEQB(half, found, found)
	})
	g.ANDNQ(blanks, separators, blanks)
	g.Comment("A carry-less product with ones marks the bytes after an odd number of quotes.")
	product, odd := g.XMM(), g.GP64()
	g.VMOVQ(quotes, product)
	g.VPCLMULQDQ(op.U8(0), all.AsX(), product, product)
	g.VMOVQ(product, odd)
	g.SARQ(op.U8(63), inside)
	g.XORQ(odd, inside)
	g.ANDNQ(separators, inside, separators)

	g.Comment("No cell ends or starts with a blank.")
	g.TESTQ(g.after(blanks, lastBlank), separators)
	g.JNZ(op.LabelRef("untidy"))
	starts := g.after(separators, lastSeparator)
	g.TESTQ(starts, blanks)
	g.JNZ(op.LabelRef("untidy"))
	g.Comment("A quote opens only at the start of a cell, and closes only at the end.")
	g.ANDNQ(quotes, starts, starts)
	g.TESTQ(starts, inside)
	g.JNZ(op.LabelRef("untidy"))
	g.ANDNQ(quotes, inside, quotes)
	g.ANDNQ(g.after(quotes, lastClosing), separators, quotes)
	g.JNZ(op.LabelRef("untidy"))

	found := g.GP64()
	g.POPCNTQ(separators, found)
	g.JZ(op.LabelRef("next"))
	g.ADDQ(found, count)
	g.CMPQ(count, g.param("most"))
	g.JA(op.LabelRef("untidy"))
	g.Label("cell")
	end, quoted := g.GP64(), g.GP64()
	g.TZCNTQ(separators, end)
	g.ADDQ(pos, end)
	g.MOVL(op.U32(0), quoted.As32())
	g.CMPB(asmgen.Index(text, start, 1), op.U8('"'))
	g.SETEQ(quoted.As8())
	g.ADDQ(quoted, start)
	g.MOVL(start.As32(), asmgen.Field(out, "cell_start", 0))
	g.LEAQ(op.Mem{Base: end, Disp: 1}, start)
	g.SUBQ(quoted, end)
	g.MOVL(end.As32(), asmgen.Field(out, "cell_end", 0))
	g.Comment("This clears escaped too.")
	g.MOVW(quoted.As16(), asmgen.Field(out, "cell_quoted", 0))
	g.LEAQ(asmgen.Field(out, "cell__size", 0), out)
	g.BLSRQ(separators, separators)
	g.JNZ(op.LabelRef("cell"))
	g.Label("next")
	g.ADDQ(op.U8(64), pos)
	g.CMPQ(pos, g.param("size"))
	g.JB(op.LabelRef("block"))
	g.TESTQ(inside, inside)
	g.JS(op.LabelRef("untidy"))

	high, ascii := g.GP32(), g.GP8()
	g.Label("done")
	g.VPMOVMSKB(seen, high)
	g.TESTL(high, high)
	g.SETEQ(ascii)
	g.Store(count, g.Return("count"))
	g.Store(ascii, g.Return("ascii"))
	g.VZEROUPPER()
	g.RET()
	g.Label("untidy")
	g.MOVL(op.U32(0), count.As32())
	g.VMOVDQU(all, seen)
	g.JMP(op.LabelRef("done"))
}

// mask has a bit for each byte of the block that test finds.
func (g generator) mask(block [2]reg.VecVirtual, test func(half, found reg.VecVirtual)) reg.GPVirtual {
	bits := [2]reg.GPVirtual{g.GP64(), g.GP64()}
	for i, half := range block {
		found := g.YMM()
		test(half, found)
		g.VPMOVMSKB(found, bits[i].As32())
	}
	g.SHLQ(op.U8(32), bits[1])
	g.ORQ(bits[1], bits[0])
	return bits[0]
}

// after marks the bytes that follow those of a mask. The last bit of each block
// waits in carry for the next.
func (g generator) after(mask reg.GPVirtual, carry op.Mem) reg.GPVirtual {
	moved, last := g.Copy(carry), g.Copy(mask)
	g.LEAQ(asmgen.Index(moved, mask, 2), moved)
	g.SHRQ(op.U8(63), last)
	g.MOVQ(last, carry)
	return moved
}
