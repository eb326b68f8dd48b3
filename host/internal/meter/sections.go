package meter

import "slices"

const header = "\x00asm\x01\x00\x00\x00"

const (
	sectionCustom = iota
	sectionType
	sectionImport
	sectionFunction
	sectionTable
	sectionMemory
	sectionGlobal
	sectionExport
	sectionStart
	sectionElement
	sectionCode
	sectionData
	sectionDataCount
)

var sectionOrder = []byte{
	sectionType, sectionImport, sectionFunction, sectionTable, sectionMemory, sectionGlobal,
	sectionExport, sectionStart, sectionElement, sectionDataCount, sectionCode, sectionData,
}

const (
	typeI32       = 0x7f
	typeI64       = 0x7e
	typeV128      = 0x7b
	typeFuncref   = 0x70
	typeExternref = 0x6f
	typeFunction  = 0x60
	typeEmpty     = 0x40

	kindFunction = 0
	kindGlobal   = 3

	pageBytes = 1 << 16
)

// section is a section of the result. The start and data count sections are a
// single number, which count holds.
type section struct {
	present bool
	count   uint32
	entries []byte
}

// add counts one more entry, of which b is the start, and returns its index.
func (s *section) add(b ...byte) uint32 {
	s.present = true
	s.entries = append(s.entries, b...)
	s.count++
	return s.count - 1
}

type signature struct {
	params    uint32
	results   []byte
	blockType []byte // of a block that yields the results; made on first use
}

// wide returns how many values an instruction with this signature moves, or 0 if they
// are so few that its bytes are a fair measure of the work to validate it.
func (s *signature) wide() int {
	if s.params <= 32 && len(s.results) <= 1 {
		return 0
	}
	return int(s.params) + len(s.results)
}

// rewriter adds its types, globals and locals after those of the module. The
// tick function follows the imports, so the module's own functions move up by one.
type rewriter struct {
	reader
	sections [sectionDataCount + 1]section

	types       []signature
	functions   []uint32 // the type of each function, imports first
	imports     uint32   // also the index of the tick function
	globals     uint32   // also the index of the counter
	locals      int64
	memoryBytes int64
	// These count towards limits and Needs. Tables start with tableSlots, and may grow to tableRoom.
	typeValues, wideValues, elements int
	tableSlots, tableRoom            int64
	growsTables                      bool

	references  []uint32          // the functions that ref.func instructions name
	referenceOf map[uint32]uint32 // their places in references
}

func (w *rewriter) readSections() {
	last := -1
	for w.more() {
		id := w.byte()
		if id == sectionCustom {
			w.name()
			continue
		}
		place := slices.Index(sectionOrder, id)
		if place <= last {
			w.refuse("section %d is out of order or not supported", id)
		}
		last = place
		w.sized(func() { w.readSection(id) })
	}
	if bodies := w.sections[sectionCode].count; bodies != w.sections[sectionFunction].count {
		w.refuse("it has %d functions and %d bodies", w.sections[sectionFunction].count, bodies)
	}
}

func (w *rewriter) readSection(id byte) {
	s := &w.sections[id]
	s.present = true
	// An entry of these is copied as it is, once check has read it.
	copyEach := func(what string, limit uint32, check func()) {
		s.count = w.count(what, limit)
		start := w.pos
		for range s.count {
			check()
		}
		s.entries = slices.Clip(w.since(start))
	}
	rewriteEach := func(what string, limit uint32, rewrite func([]byte) []byte) {
		s.count = w.count(what, limit)
		for range s.count {
			s.entries = rewrite(s.entries)
		}
	}
	switch id {
	case sectionType:
		copyEach("types", maxTypes, w.checkType)
	case sectionImport:
		copyEach("imports", maxEntries, w.checkImport)
		w.imports = s.count
	case sectionFunction:
		copyEach("functions", maxEntries, w.checkFunction)
	case sectionTable:
		rewriteEach("tables", maxTables, w.table)
	case sectionMemory:
		copyEach("memories", 1, func() {
			pages, _ := w.limits()
			w.memoryBytes = int64(pages) * pageBytes
		})
	case sectionGlobal:
		rewriteEach("globals", maxGlobals, func(out []byte) []byte {
			return w.constant(append(out, w.valueType(), w.byte()))
		})
		w.globals = s.count
	case sectionExport:
		rewriteEach("exports", maxEntries, w.export)
	case sectionStart:
		s.count = w.function()
	case sectionElement:
		rewriteEach("element segments", maxEntries, w.element)
	case sectionDataCount:
		s.count = w.u32()
	case sectionCode:
		s.entries = make([]byte, 0, (len(w.data)-w.pos)*3/2)
		rewriteEach("function bodies", w.sections[sectionFunction].count, (&body{rewriter: w}).rewrite)
	case sectionData:
		rewriteEach("data segments", maxEntries, w.dataSegment)
	}
}

func (w *rewriter) checkType() {
	if form := w.byte(); form != typeFunction {
		w.refuse("type 0x%02x is not supported", form)
	}
	params := w.valueTypes()
	w.types = append(w.types, signature{params: uint32(len(params)), results: w.valueTypes()})
}

func (w *rewriter) valueTypes() []byte {
	n := w.count("parameters or results", maxArity)
	w.addToTotal(&w.typeValues, int(n), maxTypeValues, "parameters and results in its types")
	start := w.pos
	for range n {
		w.valueType()
	}
	return w.since(start)
}

func (w *rewriter) checkImport() {
	module, name := w.name(), w.name()
	if w.byte() != kindFunction {
		w.refuse("it imports %.128q from %.128q, which is not a function", name, module)
	}
	if string(module) == TickModule {
		w.refuse("it imports %.128q from %q, which is reserved", name, module)
	}
	w.checkFunction()
}

func (w *rewriter) checkFunction() { w.functions = append(w.functions, w.typeIndex()) }

func (w *rewriter) typeIndex() uint32 { return w.index("type", uint32(len(w.types))) }

// function reads a function index and returns its value in the result.
func (w *rewriter) function() uint32 {
	return w.moved(w.index("function", uint32(len(w.functions))))
}

// moved returns the index that a function has in the result.
func (w *rewriter) moved(i uint32) uint32 {
	if i >= w.imports {
		i++
	}
	return i
}

func (w *rewriter) limits() (least, most uint32) {
	switch w.byte() {
	case 0:
		return w.u32(), 1<<32 - 1
	case 1:
		return w.u32(), w.u32()
	}
	w.refuse("shared and 64-bit memories and tables are not supported")
	return 0, 0
}

func (w *rewriter) table(out []byte) []byte {
	t := w.byte()
	if t != typeFuncref && t != typeExternref {
		w.refuse("table type 0x%02x is not supported", t)
	}
	least, most := w.limits()
	if least > maxTableElements {
		w.refuse("a table has %d elements; the limit is %d", least, maxTableElements)
	}
	most = min(most, maxTableElements)
	w.tableSlots, w.tableRoom = w.tableSlots+int64(least), w.tableRoom+int64(most)
	return appendU32(appendU32(append(out, t, 1), least), most)
}

// constant rewrites a constant expression. None can read a global, since only
// imported globals are constant.
func (w *rewriter) constant(out []byte) []byte {
	start := w.pos
	switch op := w.byte(); {
	case op == opRefFunc:
		out = appendU32(append(out, op), w.function())
		start = w.pos
	case op >= opI32Const && op <= opF64Const, op == opRefNull:
		w.skipImmediates(op)
	case op == prefixVector && w.byte() == vectorConst:
		w.take(16)
	default:
		w.refuse("opcode 0x%02x is not supported in a constant", op)
	}
	if w.byte() != opEnd {
		w.refuse("a constant has more than one instruction")
	}
	return append(out, w.since(start)...)
}

func (w *rewriter) export(out []byte) []byte {
	name, kind := w.name(), w.byte()
	out = append(appendSized(out, name), kind)
	switch {
	case string(name) == CounterExport:
		w.refuse("it exports %q, which is reserved", name)
	case kind == kindFunction:
		return appendU32(out, w.function())
	case kind == kindGlobal:
		return appendU32(out, w.index("global", w.globals))
	}
	return appendU32(out, w.u32())
}

func (w *rewriter) element(out []byte) []byte {
	const passive, explicit, expressions = 1, 2, 4
	flags := w.index("element segment form", 8)
	out = append(out, byte(flags))
	if flags&passive == 0 {
		if flags&explicit != 0 {
			out = appendU32(out, w.u32())
		}
		out = w.constant(out)
	}
	switch {
	case flags&(passive|explicit) == 0:
	case flags&expressions != 0:
		out = append(out, w.valueType())
	default:
		out = append(out, w.byte())
	}
	n := w.count("elements in a segment", maxTableElements)
	w.addToTotal(&w.elements, int(n), maxElements, "elements in its segments")
	out = appendU32(out, n)
	for range n {
		if flags&expressions != 0 {
			out = w.constant(out)
		} else {
			out = appendU32(out, w.function())
		}
	}
	return out
}

func (w *rewriter) dataSegment(out []byte) []byte {
	const passive, explicit = 1, 2
	flags := w.index("data segment form", 3)
	out = append(out, byte(flags))
	if flags == explicit {
		out = appendU32(out, w.u32())
	}
	if flags != passive {
		out = w.constant(out)
	}
	return appendSized(out, w.name())
}

func (w *rewriter) needs() Needs {
	entries := int64(0)
	for id, s := range w.sections {
		if id != sectionStart && id != sectionDataCount {
			entries += int64(s.count)
		}
	}
	slots, elements := w.tableSlots, int64(w.elements+len(w.references))*elementBytes
	if w.growsTables {
		slots = w.tableRoom
	}
	segments := int64(w.sections[sectionElement].count + w.sections[sectionData].count)
	return Needs{
		MemoryBytes:   w.memoryBytes,
		CodeBytes:     entries*entryBytes + elements + w.locals*valueBytes,
		InstanceBytes: slots*valueBytes + elements + segments*segmentBytes + int64(w.globals)*elementBytes,
	}
}

// assemble adds the tick function and the globals, and joins the sections.
func (w *rewriter) assemble() []byte {
	tickType := w.sections[sectionType].add(typeFunction, 1, typeI64, 1, typeI64)
	tick := append(appendSized(appendSized(nil, TickModule), TickName), kindFunction)
	w.sections[sectionImport].add(appendU32(tick, tickType)...)

	globals := &w.sections[sectionGlobal]
	counter := globals.add(typeI64, 1, opI64Const, 0, opEnd)
	for _, f := range w.references {
		globals.add(append(appendU32([]byte{typeFuncref, 0, opRefFunc}, f), opEnd)...)
	}
	w.sections[sectionExport].add(appendU32(append(appendSized(nil, CounterExport), kindGlobal), counter)...)

	size := len(header)
	for _, s := range w.sections {
		size += len(s.entries) + 11 // an id and two integers
	}
	out := append(make([]byte, 0, size), header...)
	for _, id := range sectionOrder {
		if s := w.sections[id]; s.present {
			count := appendU32(nil, s.count)
			out = appendU32(append(out, id), uint32(len(count)+len(s.entries)))
			out = append(append(out, count...), s.entries...)
		}
	}
	return out
}
