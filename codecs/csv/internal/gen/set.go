package main

import (
	"encoding/binary"

	"github.com/mmcloughlin/avo/attr"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sluice-rules/sluice/codecs/internal/asmgen"
	"github.com/sluice-rules/sluice/codecs/internal/column"
)

// setter holds the registers of setCells. The cell at hand has size bytes from start.
type setter struct {
	generator
	step, row, col, start, size reg.GPVirtual
}

func (g generator) setCells() {
	g.Function("setCells")
	g.Attributes(attr.NOSPLIT)
	g.SignatureExpr("func(text, cells, from *byte, row int) (left *byte)")
	text, cells := g.param("text"), g.param("cells")
	s := setter{g, g.param("from"), g.param("row"), g.GP64(), g.GP64(), g.GP64()}

	g.Label("step")
	cell := g.Copy(asmgen.Field(s.step, "step_offset", 0))
	g.TESTQ(cell, cell)
	g.JS(op.LabelRef("leave"))
	g.ADDQ(cells, cell)
	g.MOVL(asmgen.Field(cell, "cell_start", 0), s.start.As32())
	g.MOVL(asmgen.Field(cell, "cell_end", 0), s.size.As32())
	g.SUBQ(s.start, s.size)
	g.JZ(op.LabelRef("empty"))
	g.CMPB(asmgen.Field(cell, "cell_escaped", 0), op.U8(0))
	g.JNE(op.LabelRef("leave"))
	g.ADDQ(text, s.start)
	g.MOVQ(asmgen.Field(s.step, "step_number", 0), s.col)
	g.TESTQ(s.col, s.col)
	g.JNZ(op.LabelRef("number"))
	g.MOVQ(asmgen.Field(s.step, "step_text", 0), s.col)
	g.TESTQ(s.col, s.col)
	g.JZ(op.LabelRef("leave"))
	s.text()
	g.Label("number")
	s.number()

	g.Label("empty")
	g.CMPB(asmgen.Field(cell, "cell_quoted", 0), op.U8(0))
	g.JNE(op.LabelRef("leave"))
	s.next()
	g.Label("leave")
	g.Store(s.step, g.Return("left"))
	g.VZEROUPPER()
	g.RET()
}

func (s setter) next() {
	s.LEAQ(asmgen.Field(s.step, "step__size", 0), s.step)
	s.JMP(op.LabelRef("step"))
}

// set gives the row its value, and goes on to the next step.
func (s setter) set(kind byte, slot reg.Register) {
	s.MOVB(op.U8(kind), asmgen.Index(s.Copy(asmgen.Field(s.col, "const_columnKinds", 0)), s.row, 1))
	s.MOVQ(slot, asmgen.Index(s.Copy(asmgen.Field(s.col, "const_columnSlots", 0)), s.row, 8))
	s.next()
}

// text copies whole vectors, into the spare capacity of the column's text.
func (s setter) text() {
	s.CMPB(asmgen.Field(s.step, "step_unlessList", 0), op.U8(0))
	s.JE(op.LabelRef("text"))
	s.Comment("As signed bytes, those past ASCII are below ' '.")
	s.CMPB(op.Mem{Base: s.start}, op.U8(' '))
	s.JLE(op.LabelRef("leave"))
	s.CMPB(op.Mem{Base: s.start}, op.U8('['))
	s.JE(op.LabelRef("leave"))
	s.Label("text")
	s.Comment("What starts as a database's null is left to the decoder.")
	s.CMPL(op.Mem{Base: s.start}, op.U32(binary.LittleEndian.Uint32([]byte("NULL"))))
	s.JE(op.LabelRef("leave"))
	s.CMPW(op.Mem{Base: s.start}, op.U16(binary.LittleEndian.Uint16([]byte(`\N`))))
	s.JE(op.LabelRef("leave"))
	to, needed, copied, y := s.Copy(asmgen.Field(s.col, "const_columnText", asmgen.Length)), s.GP64(), s.GP64(), s.YMM()
	s.LEAQ(asmgen.Index(to, s.size, 1).Offset(32), needed)
	s.CMPQ(needed, asmgen.Field(s.col, "const_columnText", asmgen.Capacity))
	s.JA(op.LabelRef("leave"))
	s.SUBQ(op.U8(32), needed)
	s.MOVQ(needed, asmgen.Field(s.col, "const_columnText", asmgen.Length))
	s.ADDQ(asmgen.Field(s.col, "const_columnText", 0), to)
	s.MOVL(op.U32(0), copied.As32())
	s.Label("copy")
	s.VMOVDQU(asmgen.Index(s.start, copied, 1), y)
	s.VMOVDQU(y, asmgen.Index(to, copied, 1))
	s.ADDQ(op.U8(32), copied)
	s.CMPQ(copied, s.size)
	s.JB(op.LabelRef("copy"))
	s.set(column.KindText, s.size)
}

// number follows the decoder's setShort, for up to 15 bytes after the sign. It
// works on the 16 bytes that end with the cell.
func (s setter) number() {
	sign, window, scratch := s.GP64(), s.GP64(), s.GP64()
	s.MOVL(op.U32(0), sign.As32())
	s.CMPB(op.Mem{Base: s.start}, op.U8('-'))
	s.SETEQ(sign.As8())
	s.LEAQ(asmgen.Index(s.start, s.size, 1).Offset(-16), s.start)
	s.SUBQ(sign, s.size)
	s.JZ(op.LabelRef("leave"))
	s.CMPQ(s.size, op.U8(15))
	s.JA(op.LabelRef("leave"))
	s.Comment("At offset n, the window keeps the last n bytes of a vector.")
	s.LEAQ(s.Vector("window", 0, 0, 1<<64-1, 1<<64-1), window)
	digits, x, others := s.XMM(), s.XMM(), s.GP64()
	s.VMOVDQU(op.Mem{Base: s.start}, digits)
	s.VPSUBB(s.Vector("zeros", '0'*asmgen.Ones), digits, digits)
	s.VPAND(asmgen.Index(window, s.size, 1), digits, digits)
	s.VPADDUSB(s.Vector("pastNine", (0x80-10)*asmgen.Ones), digits, x)
	s.VPMOVMSKB(x, others.As32())
	weights := s.DigitWeights()
	s.TESTL(others.As32(), others.As32())
	s.JNZ(op.LabelRef("decimal"))
	s.CMPB(s.size.As8(), asmgen.Field(s.step, "step_unlessDigits", 0))
	s.JE(op.LabelRef("leave"))
	value := s.join(digits, weights)
	s.NEGQ(sign)
	s.XORQ(sign, value)
	s.SUBQ(sign, value)
	s.set(column.KindInt, value)

	s.Label("decimal")
	s.CMPB(asmgen.Field(s.step, "step_fractions", 0), op.U8(0))
	s.JE(op.LabelRef("leave"))
	s.BLSRL(others.As32(), scratch.As32())
	s.JNZ(op.LabelRef("leave"))
	places := s.GP64()
	s.TZCNTL(others.As32(), places.As32())
	s.CMPB(asmgen.Index(s.start, places, 1), op.U8('.'))
	s.JNE(op.LabelRef("leave"))
	s.XORQ(op.U8(15), places)
	s.DECQ(s.size)
	s.CMPQ(s.size, places)
	s.JE(op.LabelRef("leave"))
	s.Comment("The digits before the point move up over it.")
	fraction, f := s.XMM(), s.XMM()
	s.VMOVDQU(asmgen.Index(window, places, 1), fraction)
	s.VPSLLDQ(op.U8(1), digits, x)
	s.VPBLENDVB(fraction, digits, x, digits)
	value = s.join(digits, weights)
	s.VCVTSI2SDQ(value, fraction, f)
	s.LEAQ(op.NewDataAddr(op.Symbol{Name: "·powersOfTen"}, 0), scratch)
	s.VDIVSD(asmgen.Index(scratch, places, 8), f, f)
	s.VMOVQ(f, value)
	s.SHLQ(op.U8(63), sign)
	s.ORQ(sign, value)
	s.set(column.KindFloat, value)
}

// join joins digits in twos, fours and eights, and then the two halves.
func (s setter) join(digits reg.VecVirtual, weights [3]op.Mem) reg.GPVirtual {
	x, value, low := s.XMM(), s.GP64(), s.GP64()
	s.VPMADDUBSW(weights[0], digits, x)
	s.VPMADDWD(weights[1], x, x)
	s.VPACKUSDW(x, x, x)
	s.VPMADDWD(weights[2], x, x)
	s.VMOVQ(x, low)
	s.MOVL(low.As32(), value.As32())
	s.SHRQ(op.U8(32), low)
	s.IMUL3Q(op.U32(1e8), value, value)
	s.ADDQ(low, value)
	return value
}
