// Gen writes the AVX2 kernels. Run it with go generate in the package above.
//
// Every function takes a whole, positive number of its blocks; the Go side checks the lengths.
package main

import (
	"strconv"
	"strings"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func main() {
	asm.ConstraintExpr("amd64,!purego")
	comparisons()
	arithmetic()
	bitmaps()
	prefixKeys()
	affix()
	candidate()
	parseIPv4s()
	prefetch()
	asm.Generate()
}

func prefetch() {
	asm.TEXT("Prefetch", asm.NOSPLIT, "func(a, b *uint64)")
	asm.Pragma("noescape")
	asm.Doc("Prefetch starts to load two cache lines, and does not wait for them.")
	for _, name := range []string{"a", "b"} {
		asm.PREFETCHT0(operand.Mem{Base: asm.Load(asm.Param(name), asm.GP64())})
	}
	asm.RET()
}

func function(name, signature, doc string) {
	asm.TEXT(name+"AVX2", asm.NOSPLIT, signature)
	asm.Pragma("noescape")
	asm.Doc(strings.Split(name+"AVX2 "+doc, "\n")...)
}

func finish() {
	asm.VZEROUPPER()
	asm.RET()
}

func base(slice string) operand.Mem {
	return operand.Mem{Base: asm.Load(asm.Param(slice).Base(), asm.GP64())}
}

func length(slice string) reg.Register {
	return asm.Load(asm.Param(slice).Len(), asm.GP64())
}

func load(from operand.Mem) reg.VecVirtual {
	v := asm.YMM()
	asm.VMOVDQU(from, v)
	return v
}

func address(param string) operand.Mem {
	p, err := asm.Param(param).Resolve()
	if err != nil {
		panic(err)
	}
	return p.Addr
}

// broadcast copies a 64-bit parameter to every lane.
func broadcast(param string) reg.VecVirtual {
	v := asm.YMM()
	asm.VPBROADCASTQ(address(param), v)
	return v
}

// constant copies a value to every 64-bit lane.
func constant(value uint64) reg.VecVirtual {
	r, v := asm.GP64(), asm.YMM()
	asm.MOVQ(operand.U64(value), r)
	asm.VMOVQ(r, v.AsX())
	asm.VPBROADCASTQ(v.AsX(), v)
	return v
}

var labels int

func label(name string) operand.LabelRef {
	labels++
	return operand.LabelRef(name + strconv.Itoa(labels))
}

// loop runs body until n, which falls by step each time, is zero.
func loop(n reg.Register, step uint8, body func()) {
	top := label("loop")
	asm.Label(string(top))
	body()
	asm.SUBQ(operand.U8(step), n)
	asm.JNZ(top)
}

func advance(bytes uint32, pointers ...operand.Mem) {
	for _, p := range pointers {
		asm.ADDQ(operand.U32(bytes), p.Base)
	}
}

// byOp emits body once for each value of the parameter op. The last value takes any other too.
func byOp(values []byte, body func(i int)) {
	op := asm.GP8()
	asm.MOVB(address("op"), op)
	for i, value := range values[:len(values)-1] {
		next := label("next")
		asm.CMPB(op, operand.U8(value))
		asm.JNE(next)
		body(i)
		asm.Label(string(next))
	}
	body(len(values) - 1)
}
