// Command gen writes the assembly of the JSON decoder's members function.
package main

import (
	"github.com/mmcloughlin/avo/attr"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sluice-rules/sluice/codecs/internal/asmgen"
	"github.com/sluice-rules/sluice/codecs/internal/column"
)

type generator struct {
	asmgen.File
	// pos is where the current value starts, and end where it ends.
	text, pos, end, key, col, row reg.GPVirtual
	// Vectors of one byte each.
	quotes, backslashes, spaces reg.VecVirtual
	// weights multiply neighbouring groups of one, two and four digits.
	weights [3]op.Mem
}

func main() { asmgen.Main(func(f asmgen.File) { (&generator{File: f}).members() }) }

func (g *generator) at(i reg.Register) op.Mem { return asmgen.Index(g.text, i, 1) }

// The values of the decoder's type stage.
const atKey, atValue, afterValue = 0, 1, 2

func (g *generator) members() {
	g.Function("members")
	g.Attributes(attr.NOSPLIT)
	g.SignatureExpr("func(text *byte, i int, sc, k *byte, row int, untidy *bool) (next int, last *byte, reached int)")
	g.text, g.pos, g.end, g.key, g.col, g.row = g.GP64(), g.GP64(), g.GP64(), g.GP64(), g.GP64(), g.GP64()
	g.quotes, g.backslashes, g.spaces = g.YMM(), g.YMM(), g.YMM()
	g.Load(g.Param("text"), g.text)
	g.Load(g.Param("i"), g.pos)
	g.Load(g.Param("k"), g.key)
	g.Load(g.Param("row"), g.row)
	g.VMOVDQU(g.Vector("quotes", '"'*asmgen.Ones), g.quotes)
	g.VMOVDQU(g.Vector("backslashes", '\\'*asmgen.Ones), g.backslashes)
	g.VMOVDQU(g.Vector("spaces", ' '*asmgen.Ones), g.spaces)
	g.weights = g.DigitWeights()

	g.nextKey()

	g.Label("value")
	g.MOVQ(asmgen.Field(g.key, "const_keyColumn", 0), g.col)
	first := g.GP32()
	g.MOVBLZX(g.at(g.pos), first)
	g.CMPL(first, op.U8('"'))
	g.JB(op.LabelRef("spaceBeforeValue"))
	g.CMPB(asmgen.Field(g.key, "const_keyComplex", 0), op.U8(0))
	g.JNE(op.LabelRef("leave"))
	g.CMPL(first, op.U8('"'))
	g.JE(op.LabelRef("string"))
	g.CMPL(first, op.U8('9'))
	g.JA(op.LabelRef("literal"))
	g.number(first)
	g.Label("literal")
	g.literal()
	g.Label("string")
	g.plainString()
	g.Label("comma")
	g.CMPB(g.at(g.end), op.U8(','))
	g.JNE(op.LabelRef("spaceBeforeComma"))
	g.LEAQ(op.Mem{Base: g.end, Disp: 1}, g.pos)
	g.JMP(op.LabelRef("key"))

	g.Label("spaceBeforeValue")
	g.space(g.pos, "leave")
	g.JMP(op.LabelRef("value"))
	g.Label("spaceBeforeComma")
	g.space(g.end, "done")
	g.JMP(op.LabelRef("comma"))
	g.Label("spaceBeforeKey")
	g.space(g.pos, "leaveKey")
	g.JMP(op.LabelRef("key"))
	g.lookUpKey()

	g.Label("leaveKey")
	g.result(g.pos, atKey)
	g.Label("leave")
	g.result(g.pos, atValue)
	g.Label("done")
	g.result(g.end, afterValue)
}

func (g *generator) result(next reg.Register, stage uint32) {
	g.Store(next, g.Return("next"))
	g.Store(g.key, g.Return("last"))
	g.Store(g.Copy(op.U32(stage)), g.Return("reached"))
	g.VZEROUPPER()
	g.RET()
}

// space passes one byte of white space, and jumps away at any other.
func (g *generator) space(i reg.Register, otherwise string) {
	c := g.GP64()
	g.MOVBQZX(g.at(i), c)
	g.CMPQ(c, op.U8(' '))
	g.JA(op.LabelRef(otherwise))
	g.BTQ(c, g.Copy(op.U64(1<<' '|1<<'\t'|1<<'\n'|1<<'\r')))
	g.JCC(op.LabelRef(otherwise))
	g.MOVB(op.U8(1), op.Mem{Base: g.Load(g.Param("untidy"), g.GP64())})
	g.INCQ(i)
}

// ifUnused jumps when the key has no column.
func (g *generator) ifUnused(label string) {
	g.TESTQ(g.col, g.col)
	g.JZ(op.LabelRef(label))
}

// unsetKind returns the row's kind. It leaves the member to the caller if the row has
// a value already.
func (g *generator) unsetKind() op.Mem {
	cell := asmgen.Index(g.Copy(asmgen.Field(g.col, "const_columnKinds", 0)), g.row, 1)
	g.CMPB(cell, op.U8(0))
	g.JNE(op.LabelRef("leave"))
	return cell
}

// claim sets the row's kind and returns its slot.
func (g *generator) claim(kind byte) op.Mem {
	g.MOVB(op.U8(kind), g.unsetKind())
	return asmgen.Index(g.Copy(asmgen.Field(g.col, "const_columnSlots", 0)), g.row, 8)
}

// stops loads 32 bytes and finds the first that ends a plain string. It sets the
// carry flag if there is none. As signed bytes, those past ASCII are below ' '.
func (g *generator) stops(from op.Mem) (reg.VecVirtual, reg.GPVirtual) {
	y, found, other, offset := g.YMM(), g.YMM(), g.YMM(), g.GP64()
	g.VMOVDQU(from, y)
	g.VPCMPEQB(y, g.quotes, found)
	g.VPCMPEQB(y, g.backslashes, other)
	g.VPOR(other, found, found)
	g.VPCMPGTB(y, g.spaces, other)
	g.VPOR(other, found, found)
	g.VPMOVMSKB(found, offset.As32())
	g.TZCNTL(offset.As32(), offset.As32())
	return y, offset
}

// plainString copies as it scans, into the spare capacity of the column's text.
// It falls through at the end.
func (g *generator) plainString() {
	closing := func() {
		g.CMPB(g.at(g.end), op.U8('"'))
		g.JNE(op.LabelRef("leave"))
		g.INCQ(g.end)
	}
	g.LEAQ(op.Mem{Base: g.pos, Disp: 1}, g.end)
	g.TESTQ(g.col, g.col)
	g.JNZ(op.LabelRef("copyString"))
	g.Label("skipVector")
	_, offset := g.stops(g.at(g.end))
	g.LEAQ(asmgen.Index(g.end, offset, 1), g.end)
	g.JC(op.LabelRef("skipVector"))
	closing()
	g.JMP(op.LabelRef("comma"))

	g.Label("copyString")
	data, used := g.Copy(asmgen.Field(g.col, "const_columnText", 0)), g.Copy(asmgen.Field(g.col, "const_columnText", asmgen.Length))
	g.Label("copyVector")
	needed := g.GP64()
	g.LEAQ(op.Mem{Base: used, Disp: 32}, needed)
	g.CMPQ(needed, asmgen.Field(g.col, "const_columnText", asmgen.Capacity))
	g.JA(op.LabelRef("leave"))
	y, offset := g.stops(g.at(g.end))
	g.VMOVDQU(y, asmgen.Index(data, used, 1))
	g.LEAQ(asmgen.Index(g.end, offset, 1), g.end)
	g.LEAQ(asmgen.Index(used, offset, 1), used)
	g.JC(op.LabelRef("copyVector"))
	closing()
	slot, size := g.claim(column.KindText), g.Copy(used)
	g.SUBQ(asmgen.Field(g.col, "const_columnText", asmgen.Length), size)
	g.MOVQ(used, asmgen.Field(g.col, "const_columnText", asmgen.Length))
	g.MOVQ(size, slot)
}

func (g *generator) literal() {
	word, truth := g.GP32(), g.GP64()
	g.MOVL(g.at(g.pos), word)
	g.LEAQ(op.Mem{Base: g.pos, Disp: 4}, g.end)
	g.CMPL(word, op.U32('n'|'u'<<8|'l'<<16|'l'<<24))
	g.JNE(op.LabelRef("notNull"))
	g.ifUnused("comma")
	g.unsetKind()
	g.JMP(op.LabelRef("comma"))
	g.Label("notNull")
	g.MOVL(op.U32(1), truth.As32())
	g.CMPL(word, op.U32('t'|'r'<<8|'u'<<16|'e'<<24))
	g.JE(op.LabelRef("boolean"))
	g.CMPL(word, op.U32('f'|'a'<<8|'l'<<16|'s'<<24))
	g.JNE(op.LabelRef("leave"))
	g.CMPB(g.at(g.end), op.U8('e'))
	g.JNE(op.LabelRef("leave"))
	g.INCQ(g.end)
	g.MOVL(op.U32(0), truth.As32())
	g.Label("boolean")
	g.ifUnused("comma")
	g.MOVQ(truth, g.claim(column.KindBool))
	g.JMP(op.LabelRef("comma"))
}

// number takes a number of up to 15 bytes with no exponent. Its digits and its
// power of ten are then exact as floats, so one division rounds correctly.
func (g *generator) number(first reg.GPVirtual) {
	sign, digits, isDigit, others := g.GP64(), g.XMM(), g.XMM(), g.GP64()
	g.XORL(sign.As32(), sign.As32())
	g.CMPL(first, op.U8('-'))
	g.SETEQ(sign.As8())
	g.VMOVDQU(g.at(g.pos), digits)
	g.VPSUBB(g.Vector("zeros", '0'*asmgen.Ones), digits, digits)
	g.VPMINUB(g.Vector("nines", 9*asmgen.Ones), digits, isDigit)
	g.VPCMPEQB(digits, isDigit, isDigit)
	g.VPMOVMSKB(isDigit, others.As32())
	g.Comment("The sign counts as a leading zero.")
	g.VPAND(isDigit, digits, digits)
	g.ORL(sign.As32(), others.As32())
	g.NOTL(others.As32())
	point, start, lead := g.GP64(), g.GP64(), g.GP32()
	g.TZCNTL(others.As32(), point.As32())
	g.CMPQ(point, sign)
	g.JE(op.LabelRef("leave"))
	g.Comment("A '0' must not be followed by a digit.")
	g.LEAQ(g.at(g.pos), start)
	g.MOVWLZX(asmgen.Index(start, sign, 1), lead)
	g.ANDL(op.U32(0xf0ff), lead)
	g.CMPL(lead, op.U32(0x3030))
	g.JE(op.LabelRef("leave"))
	g.CMPB(asmgen.Index(start, point, 1), op.U8('.'))
	g.JE(op.LabelRef("decimal"))

	g.endNumber(point)
	value := g.digitsValue(digits, point, point)
	g.NEGQ(sign)
	g.XORQ(sign, value)
	g.SUBQ(sign, value)
	g.MOVQ(value, g.claim(column.KindInt))
	g.JMP(op.LabelRef("comma"))

	g.Label("decimal")
	size, places := g.GP64(), g.GP64()
	g.BLSRL(others.As32(), others.As32())
	g.TZCNTL(others.As32(), size.As32())
	g.LEAQ(op.Mem{Base: size, Disp: -1}, places)
	g.SUBQ(point, places)
	g.JZ(op.LabelRef("leave"))
	g.endNumber(size)
	value = g.digitsValue(digits, point, size)
	f, scale, powers := g.XMM(), g.XMM(), g.GP64()
	g.LEAQ(op.NewDataAddr(op.Symbol{Name: "·powersOfTen"}, 0), powers)
	g.VCVTSI2SDQ(value, g.spaces.AsX(), f)
	g.VCVTSI2SDQ(asmgen.Index(powers, places, 8), g.spaces.AsX(), scale)
	g.VDIVSD(scale, f, f)
	g.VMOVQ(f, value)
	g.SHLQ(op.U8(63), sign)
	g.ORQ(sign, value)
	g.MOVQ(value, g.claim(column.KindFloat))
	g.JMP(op.LabelRef("comma"))
}

// endNumber checks that a number ends after size bytes, and goes on only if its
// value is wanted.
func (g *generator) endNumber(size reg.Register) {
	g.CMPQ(size, op.U8(15))
	g.JA(op.LabelRef("leave"))
	g.LEAQ(asmgen.Index(g.pos, size, 1), g.end)
	after := g.GP32()
	g.MOVBLZX(g.at(g.end), after)
	g.ORL(op.U8(0x20), after)
	g.CMPL(after, op.U8('e'))
	g.JE(op.LabelRef("leave"))
	g.ifUnused("comma")
}

// digitsValue joins the digits in twos, fours and eights, and then the two halves.
func (g *generator) digitsValue(digits reg.VecVirtual, point, size reg.Register) reg.GPVirtual {
	table, entry, x := g.GP64(), g.Copy(point), g.XMM()
	g.LEAQ(op.NewDataAddr(op.Symbol{Name: "·digitShuffles"}, 0), table)
	g.SHLQ(op.U8(4), entry)
	g.ADDQ(size, entry)
	g.SHLQ(op.U8(4), entry)
	g.VPSHUFB(asmgen.Index(table, entry, 1), digits, x)
	g.VPMADDUBSW(g.weights[0], x, x)
	g.VPMADDWD(g.weights[1], x, x)
	g.VPACKUSDW(x, x, x)
	g.VPMADDWD(g.weights[2], x, x)
	value, low := g.GP64(), g.GP64()
	g.VMOVD(x, value.As32())
	g.VPEXTRD(op.U8(1), x, low.As32())
	g.IMUL3Q(op.U32(1e8), value, value)
	g.ADDQ(low, value)
	return value
}
