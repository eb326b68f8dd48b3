// Package meter rewrites a WebAssembly module so that it counts its own work
// and reports to the host at intervals.
//
// Invariants of a rewritten module:
//
//   - It computes what the original computes.
//   - It spends a unit of fuel at each function entry and loop head, and on any
//     path at least once in maxStretch instructions. Bulk instructions pay by
//     length, before they run.
//   - When the fuel in its Counter is negative, it calls the host's tick
//     function before it spends more. That returns a new Counter or ends the call.
//   - The guest cannot name anything that the rewriter adds: each index is
//     validated against the original module before it is written. Added code
//     leaves the operand stack as it finds it, so the type check of the result,
//     which the runtime does, is also that of the original.
//
// Within a function the Counter is a local. It passes through an exported
// global at calls and returns.
package meter

import "fmt"

// Version changes whenever Rewrite's result does, so that stored results expire.
const Version = 2

// The names that a rewritten module gains.
const (
	// TickModule and TickName name the imported function (Counter) -> Counter.
	TickModule = "sluice:meter"
	TickName   = "tick"
	// CounterExport names the mutable global that holds the Counter. It starts at zero.
	CounterExport = "sluice:counter"
)

// MaxGrant is the most fuel that a Counter may be given. With maxLocals it
// keeps the stack half from overflowing between two ticks.
const MaxGrant = 20_000

const (
	maxStretch = 100

	// These bound what the runtime needs to decode, validate and instantiate a module,
	// which it does for each load, even of machine code from a cache.
	maxLocals        = 50_000
	maxModuleLocals  = 8 << 20
	maxNesting       = 100_000
	maxEntries       = 1 << 17 // of any one vector
	maxTypes         = 1 << 14
	maxArity         = 1000
	maxTypeValues    = 1 << 17 // the parameters and results of all types
	maxWideValues    = 1 << 20 // the sum of signature.wide over all instructions
	maxGlobals       = 10_000
	maxTables        = 8
	maxTableElements = 1 << 18
	maxElements      = 1 << 19 // of all segments
)

// What the runtime keeps, in bytes, rounded up.
const (
	entryBytes   = 256 // for a function, type, export, segment or the like
	elementBytes = 64  // for an element of a segment, once in the module and again in each instance
	segmentBytes = 24  // for a segment, in each instance
	valueBytes   = 8   // for a local, or a place in a table
)

// Counter holds the fuel that is left until the next tick in its low half and
// the size of the call stack in its high half, so one addition updates both.
type Counter uint64

// Fuel returns the fuel that is left, which is negative once it is overdrawn.
func (c Counter) Fuel() int64 { return int64(int32(c)) }

// WithFuel returns c with its fuel replaced by one of at most MaxGrant.
func (c Counter) WithFuel(fuel int64) Counter { return c + Counter(fuel-c.Fuel()) }

// StackBytes returns an estimate of the size of the call stack.
func (c Counter) StackBytes() int64 { return int64(c.WithFuel(0)>>32) * 8 }

// Module is a rewritten module.
type Module struct {
	Wasm []byte
	Needs
}

// Needs is the memory that a module takes.
type Needs struct {
	// MemoryBytes is the size that its memory has at the start.
	MemoryBytes int64
	// CodeBytes estimates what the runtime keeps of it beside its bytes and its machine
	// code, and InstanceBytes the most that an instance takes beside its memory and stack.
	CodeBytes, InstanceBytes int64
}

// Rewrite meters a module of WebAssembly 2.0 that imports only functions. It
// also gives every table a maximum size, and drops custom sections.
func Rewrite(wasm []byte) (m Module, err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case refusal:
			err = fmt.Errorf("at byte %d of the module: %s", p.offset, p.why)
		default:
			panic(p)
		}
	}()
	if len(wasm) < len(header) || string(wasm[:4]) != header[:4] {
		return Module{}, fmt.Errorf("not a WebAssembly module: it starts with %.8q", wasm)
	}
	if string(wasm[:len(header)]) != header {
		return Module{}, fmt.Errorf("not a core WebAssembly module: its version is %x; components are not supported", wasm[4:len(header)])
	}
	w := rewriter{reader: reader{data: wasm, pos: len(header)}, referenceOf: map[uint32]uint32{}}
	w.readSections()
	return Module{Wasm: w.assemble(), Needs: w.needs()}, nil
}
