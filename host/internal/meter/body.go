package meter

const (
	bytesShift    = 5 // 32 bytes of memory for a unit of fuel
	elementsShift = 2 // 4 elements of a table
	// growFuel is the price of leaving compiled code, as the grow instructions do.
	growFuel = 32
	// frameWords is what a stack frame takes beside its locals.
	frameWords = 4
)

// label is an open block, loop or if.
type label struct {
	op byte
	// atElse and atEnd are the longest unpaid paths that lead to those places.
	atElse, atEnd int
	// added counts the added loops around this label, which a branch must also cross.
	added uint32
	// wide is that of the block's signature.
	wide int
}

// body rewrites function bodies, one after another.
type body struct {
	*rewriter
	out     []byte
	copied  int    // the input up to here is in out
	bodies  uint32 // how many are done
	labels  []label
	stretch int    // instructions on the longest path here since fuel was last spent
	counter uint32 // the first added local; the next one holds a bulk length
	frame   int64  // what this function adds to the Counter while it runs
}

func (b *body) rewrite(out []byte) []byte {
	b.sized(func() {
		b.prologue(&b.types[b.functions[b.imports+b.bodies]])
		for len(b.labels) > 0 {
			b.instruction()
		}
		b.copyTo(b.pos)
		b.leave()
		b.out = append(b.out, opEnd)
	})
	b.bodies++
	return appendSized(out, b.out)
}

// prologue declares the added locals and opens a block around the body, so
// that a branch out of the function passes the code that leave writes.
func (b *body) prologue(sig *signature) {
	groups := b.count("groups of locals", maxLocals)
	b.copied = b.pos
	locals := int64(sig.params)
	for range groups {
		locals += int64(b.u32())
		b.valueType()
	}
	b.locals += locals
	if locals > maxLocals || b.locals > maxModuleLocals {
		b.refuse("it has too many locals; the limit is %d in a function and %d in all", maxLocals, maxModuleLocals)
	}
	b.out = appendU32(b.out[:0], groups+2)
	b.copyTo(b.pos)
	b.out = append(b.out, 1, typeI64, 1, typeI32)

	b.counter, b.frame = uint32(locals), (frameWords+locals)<<32
	b.move(sig.wide())
	b.emit(opGlobalGet, b.globals)
	b.settle(b.frame - 1 - locals/maxStretch)
	b.out = append(append(b.out, opBlock), b.blockTypeOf(sig)...)
	b.labels = append(b.labels, label{op: opBlock, wide: sig.wide()})
}

func (b *body) blockTypeOf(sig *signature) []byte {
	switch {
	case len(sig.results) == 0:
		return []byte{typeEmpty}
	case len(sig.results) == 1:
		return sig.results
	case sig.blockType == nil:
		t := b.sections[sectionType].add(appendSized([]byte{typeFunction, 0}, sig.results)...)
		sig.blockType = appendSigned(nil, int64(t))
	}
	return sig.blockType
}

func (b *body) instruction() {
	start := b.pos
	if b.stretch >= maxStretch {
		b.copyTo(start)
		b.spend(1)
	}
	b.stretch++
	switch op := b.byte(); op {
	case opLocalGet, opLocalSet, opLocalTee:
		b.index("local", b.counter)
	case opGlobalGet, opGlobalSet:
		b.index("global", b.globals)
	case opBlock, opLoop, opIf:
		b.open(op, start)
	case opElse:
		l := &b.labels[len(b.labels)-1]
		if l.op != opIf {
			b.refuse("an else has no if")
		}
		l.op, l.atEnd, b.stretch = opElse, max(l.atEnd, b.stretch), l.atElse
	case opEnd:
		l := b.labels[len(b.labels)-1]
		b.labels = b.labels[:len(b.labels)-1]
		b.stretch--
		if l.op == opIf {
			b.stretch = max(b.stretch, l.atElse)
		}
		if l.op == opLoop {
			b.copyTo(b.pos)
			b.out = append(b.out, opEnd) // of the added loop
		} else {
			b.stretch = max(b.stretch, l.atEnd)
		}
	case opBrIf:
		b.branch()
	case opBrTable:
		for range b.count("branch targets", maxEntries) {
			b.branch()
		}
		fallthrough
	case opBr:
		b.branch()
		b.stretch = 0
	case opReturn:
		b.move(b.labels[0].wide)
		b.copyTo(start)
		b.leave()
		b.stretch = 0
	case opUnreachable:
		b.stretch = 0
	case opCall, opCallIndirect:
		b.call(op, start)
	case opRefFunc:
		b.reference(start)
	case opMemoryGrow:
		b.skipMemory()
		b.copyTo(start)
		b.spend(growFuel)
	case prefixMisc:
		b.misc(start)
	default:
		b.skipImmediates(op)
	}
}

func (b *body) open(op byte, start int) {
	if len(b.labels) > maxNesting {
		b.refuse("blocks are nested more than %d deep", maxNesting)
	}
	wide := 0
	if t := b.byte(); t != typeEmpty && !isValueType(t) {
		b.pos--
		wide = b.types[b.typeIndex()].wide()
		b.move(wide)
		if b.data[b.pos-1]&0x40 != 0 { // negative, as the signed integer that it is
			b.refuse("block type 0x%02x is not supported", t)
		}
	}
	added := b.labels[len(b.labels)-1].added
	switch op {
	case opBlock:
		b.stretch-- // it is no work, and Go opens hundreds in a row
	case opLoop:
		b.loop(start)
		added++
	}
	b.labels = append(b.labels, label{op: op, atElse: b.stretch, added: added, wide: wide})
}

// move counts the values that an instruction with a wide signature passes.
func (b *body) move(wide int) {
	b.addToTotal(&b.wideValues, wide, maxWideValues, "values in calls and branches that pass many at once")
}

// loop writes the loop that opens at start inside another, which calls the
// host. A call in the loop itself, even one that is skipped, would make the
// compiler store the loop's variables on every turn.
func (b *body) loop(start int) {
	b.copyTo(b.pos)
	b.emit(opLocalGet, b.counter)
	b.tickIfOverdrawn()
	b.out = append(b.out, b.since(start)...)
	b.emit(opLocalGet, b.counter)
	if b.data[start+1] == typeEmpty {
		// This compiles to a straighter path than br_if, but cannot pass a loop's parameters.
		b.out = append(b.out, opI32WrapI64, opI32Const, 0, opI32GeS, opIf, typeEmpty, opElse, opBr, 2, opEnd)
	} else {
		b.out = append(b.out, opI32WrapI64, opI32Const, 0, opI32LtS, opBrIf, 1)
	}
	b.emit(opLocalGet, b.counter)
	b.add(-1)
	b.emit(opLocalSet, b.counter)
	b.stretch = 0
}

func (b *body) branch() {
	b.copyTo(b.pos)
	top, depth := len(b.labels)-1, b.index("label", uint32(len(b.labels)))
	l := &b.labels[top-int(depth)]
	b.out, b.copied = appendU32(b.out, depth+b.labels[top].added-l.added), b.pos
	l.atEnd = max(l.atEnd, b.stretch)
	b.move(l.wide)
}

func (b *body) call(op byte, start int) {
	b.copyTo(start)
	b.emit(opLocalGet, b.counter)
	b.emit(opGlobalSet, b.globals)
	if op == opCall {
		f := b.index("function", uint32(len(b.functions)))
		b.move(b.types[b.functions[f]].wide())
		b.emit(opCall, b.moved(f))
		b.copied = b.pos
	} else {
		b.move(b.types[b.typeIndex()].wide())
		b.u32()
		b.copyTo(b.pos)
	}
	b.emit(opGlobalGet, b.globals)
	b.emit(opLocalSet, b.counter)
}

// reference replaces ref.func with a read of a constant global, because the
// runtime keeps a new host object for each ref.func that it executes.
func (b *body) reference(start int) {
	b.copyTo(start)
	f := b.function()
	b.copied = b.pos
	place, ok := b.referenceOf[f]
	if !ok {
		place = uint32(len(b.references))
		b.referenceOf[f], b.references = place, append(b.references, f)
	}
	b.emit(opGlobalGet, b.globals+1+place)
}

func (b *body) misc(start int) {
	switch op := b.subOpcode(); op {
	case miscMemoryInit:
		b.u32()
		fallthrough
	case miscMemoryFill:
		b.skipMemory()
		b.spendByLength(start, bytesShift, 1)
	case miscMemoryCopy:
		b.skipMemory()
		b.skipMemory()
		b.spendByLength(start, bytesShift, 1)
	case miscTableInit, miscTableCopy:
		b.u32()
		fallthrough
	case miscTableFill:
		b.u32()
		b.spendByLength(start, elementsShift, 1)
	case miscTableGrow:
		b.growsTables = true
		b.u32()
		b.spendByLength(start, elementsShift, growFuel)
	case miscDataDrop, miscElemDrop, miscTableSize:
		b.u32()
	default:
		if op > miscLastTruncate {
			b.refuse("opcode 0xfc 0x%02x is not supported", op)
		}
	}
}

// copyTo copies the input up to end, so that what is written next follows it.
func (b *body) copyTo(end int) {
	b.out = append(b.out, b.data[b.copied:end]...)
	b.copied = end
}

func (b *body) emit(op byte, index uint32) { b.out = appendU32(append(b.out, op), index) }

func (b *body) add(delta int64) {
	b.out = append(appendSigned(append(b.out, opI64Const), delta), opI64Add)
}

func (b *body) spend(fuel int64) {
	b.emit(opLocalGet, b.counter)
	b.settle(-fuel)
}

// spendByLength charges the instruction at start, whose last operand is a length.
func (b *body) spendByLength(start int, shift byte, fuel int64) {
	b.copyTo(start)
	b.emit(opLocalTee, b.counter+1)
	b.emit(opLocalGet, b.counter)
	b.emit(opLocalGet, b.counter+1)
	b.out = append(b.out, opI32Const, shift, opI32ShrU, opI64ExtendU, opI64Sub)
	b.settle(-fuel)
}

// settle adds delta to the Counter on the operand stack, keeps it in the local,
// and calls the host if it is overdrawn.
func (b *body) settle(delta int64) {
	b.add(delta)
	b.emit(opLocalTee, b.counter)
	b.tickIfOverdrawn()
	b.stretch = 0
}

// tickIfOverdrawn takes a copy of the local Counter from the operand stack.
func (b *body) tickIfOverdrawn() {
	b.out = append(b.out, opI32WrapI64, opI32Const, 0, opI32LtS, opIf, typeEmpty)
	b.emit(opLocalGet, b.counter)
	b.emit(opCall, b.imports)
	b.emit(opLocalSet, b.counter)
	b.out = append(b.out, opEnd)
}

// leave hands the Counter back to the caller, less this function's frame.
func (b *body) leave() {
	b.emit(opLocalGet, b.counter)
	b.add(-b.frame)
	b.emit(opGlobalSet, b.globals)
}
