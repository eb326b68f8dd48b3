package meter

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

// machine runs a module, metered or not. Its tick gives grant units each time.
type machine struct {
	api.Module
	grant, spent, stack int64
}

func start(t testing.TB, config wazero.RuntimeConfig, wasm []byte, grant int64) *machine {
	t.Helper()
	m, r := &machine{grant: grant}, wazero.NewRuntimeWithConfig(t.Context(), config)
	t.Cleanup(func() { r.Close(context.Background()) })
	i64 := []api.ValueType{api.ValueTypeI64}
	_, err := r.NewHostModuleBuilder(TickModule).NewFunctionBuilder().WithGoFunction(api.GoFunc(func(_ context.Context, stack []uint64) {
		c := Counter(stack[0])
		m.spent, m.stack = m.spent+m.grant-c.Fuel(), max(m.stack, c.StackBytes())
		stack[0] = uint64(c.WithFuel(m.grant))
	}), i64, i64).Export(TickName).Instantiate(t.Context())
	if err == nil {
		_, err = r.NewHostModuleBuilder("env").NewFunctionBuilder().WithFunc(func(x uint32) uint32 { return ^x }).Export("not").Instantiate(t.Context())
	}
	if err == nil {
		m.Module, err = r.Instantiate(t.Context(), wasm)
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func rewrite(t testing.TB, wasm []byte) []byte {
	t.Helper()
	m, err := Rewrite(wasm)
	if err != nil {
		t.Fatal(err)
	}
	return m.Wasm
}

// generator writes random functions (i32) -> i32 that end: a loop counts down
// a local of its own, and function f calls only those before it.
type generator struct {
	*rand.Rand
	f int
}

func (g generator) value(depth int) string {
	if depth == 0 {
		return []string{"local.get 0", "local.get 1", "global.get 0", fmt.Sprint("i32.const ", g.Int32()>>g.IntN(32))}[g.IntN(4)]
	}
	a, b := g.value(depth-1), g.value(g.IntN(depth))
	switch g.IntN(9) {
	case 4: // a loop of type 0, whose parameter is its result
		return a + " i32.const 3 local.set 5 0x03 0x00 i32.const 7 i32.mul local.get 5 i32.const 1 i32.sub local.tee 5 br_if 0 end"
	case 0:
		return fmt.Sprint(a, " call ", g.IntN(g.f))
	case 1:
		return fmt.Sprintf("%s i32.const %d call_indirect 0", a, g.IntN(g.f))
	case 2:
		return a + " call 4 i32.xor" // two results
	case 3:
		return a + " i32.const 255 i32.and v128.load 3 " + b + " i32x4.splat i32x4.add i32x4.extract_lane 2"
	}
	return a + " " + b + " " + []string{"i32.add", "i32.sub", "i32.mul", "i32.xor"}[g.IntN(4)]
}

func (g generator) statements(depth int) string {
	var code []string
	small := func() string { return g.value(1) + " i32.const 255 i32.and " }
	for range 1 + g.IntN(4) {
		s := g.value(2)
		switch choice := g.IntN(12); {
		case choice == 0 && depth < 3:
			s += " i32.const 1 i32.and if " + g.statements(depth+1) + " else " + g.statements(depth+1) + " end"
		case choice <= 2 && depth < 3:
			s = fmt.Sprintf("i32.const 3 local.set %d loop %s local.get %[1]d i32.const 1 i32.sub local.tee %[1]d br_if 0 end", 2+depth, g.statements(depth+1))
		case choice == 3:
			s = "block loop block loop " + s + " i32.const 1 i32.and br_table 1 3 end end i32.const 5 global.set 0 end end"
		case choice == 4: // leaves by a branch
			s += fmt.Sprintf(" %s i32.const 7 i32.and i32.eqz br_if %d drop", g.value(1), depth)
		case choice == 5:
			s += " i32.const 7 i32.and i32.eqz if local.get 1 return end"
		case choice == 6:
			s = small() + small() + small() + []string{"memory.fill", "memory.copy"}[g.IntN(2)]
		case choice == 7:
			s = fmt.Sprintf("i32.const %d ref.func 0 table.set", g.IntN(4))
		case choice == 8:
			s = small() + s + " i32.store 1"
		default:
			s += []string{" local.set 0", " local.set 1", " global.set 0"}[g.IntN(3)]
		}
		code = append(code, s)
	}
	return strings.Join(code, " ")
}

func randomModule(seed uint64) []byte {
	r := rand.New(rand.NewPCG(seed, 0))
	m := wasmtest.Module{
		Imports: []wasmtest.Import{{Module: "env", Name: "not", Type: "i:i"}},
		Pages:   1, Globals: 1, Data: "some data", Table: []uint32{0, 1, 2, 3}, Start: "start",
	}
	for f := 1; f <= 3; f++ {
		g := generator{r, f}
		m.Funcs = append(m.Funcs, wasmtest.Func{Export: fmt.Sprint("f", f), Type: "i:i", Locals: "iiiii", Code: g.statements(0) + " " + g.value(2)})
	}
	m.Funcs = append(m.Funcs,
		wasmtest.Func{Type: "i:ii", Code: "local.get 0 i32.const 9 local.get 0 br_if 0 drop i32.const 4"},
		wasmtest.Func{Export: "start", Type: ":", Code: "i32.const 1 call 1 global.set 0"})
	return m.Bytes()
}

func TestRewrittenModulesComputeTheSame(t *testing.T) {
	for seed := range uint64(150) {
		wasm := randomModule(seed)
		original := start(t, wazero.NewRuntimeConfigInterpreter(), wasm, 0)
		metered := start(t, wazero.NewRuntimeConfig(), rewrite(t, wasm), int64(seed%7))
		for arg := range uint64(9) {
			name := fmt.Sprint("f", 1+arg%3)
			want, wantErr := original.ExportedFunction(name).Call(t.Context(), arg)
			got, err := metered.ExportedFunction(name).Call(t.Context(), arg)
			if err != nil || wantErr != nil || uint32(got[0]) != uint32(want[0]) {
				t.Fatalf("seed %d: %s(%d) = %v, %v; want %v, %v", seed, name, arg, got, err, want, wantErr)
			}
		}
		want, _ := original.Memory().Read(0, 1024)
		if got, _ := metered.Memory().Read(0, 1024); !bytes.Equal(got, want) {
			t.Fatalf("seed %d: the memories differ", seed)
		}
		if c := Counter(metered.ExportedGlobal(CounterExport).Get()); c.StackBytes() != 0 || metered.spent < 9 {
			t.Fatalf("seed %d: %d bytes of stack remain, after %d units", seed, c.StackBytes(), metered.spent)
		}
	}
}

func TestVersionFollowsTheOutput(t *testing.T) {
	sum := crc32.NewIEEE()
	for seed := range uint64(20) {
		sum.Write(rewrite(t, randomModule(seed)))
	}
	if got := fmt.Sprintf("%d:%08x", Version, sum.Sum32()); got != "2:f0ba3cd4" {
		t.Errorf("got %s; if the rewriter has changed, raise Version, then record the new value here", got)
	}
}

func single(code string) []byte {
	return wasmtest.Module{Pages: 1, Globals: 1, Funcs: []wasmtest.Func{{Export: "f", Type: "i:", Code: code}}}.Bytes()
}

func TestWorkIsPaidFor(t *testing.T) {
	const countDown = "local.get 0 i32.const 1 i32.sub local.tee 0 "
	work := strings.Repeat("local.get 0 drop ", 30)
	for _, test := range []struct {
		name, code  string
		fuel, stack int64 // at least this, and at most twice as much, for an argument of 1000
	}{
		{"loop", "loop " + countDown + "br_if 0 end", 1000, 40},
		{"loop with a parameter", "local.get 0 0x03 0x00 local.tee 0 i32.const 1 i32.sub local.get 0 br_if 0 drop end", 1000, 40},
		{"recursion", countDown + "if local.get 0 call 0 end", 1000, 40_000},
		{"straight line", strings.Repeat(work, 100), 60, 40},
		{"branches around the checks", strings.Repeat(work+"block local.get 0 br_if 0 "+work+work+"end ", 100), 60, 40},
		{"skipped ifs", strings.Repeat(work+"i32.const 0 if "+work+work+"end ", 100), 60, 40},
		{"memory.fill", "i32.const 0 i32.const 0 i32.const 64000 memory.fill", 2000, 40},
		{"memory.copy", "i32.const 0 i32.const 9 i32.const 64000 memory.copy", 2000, 40},
		{"tables", "ref.null local.get 0 table.grow ref.null local.get 0 table.fill", 500, 40},
	} {
		m := start(t, wazero.NewRuntimeConfigInterpreter(), rewrite(t, single(test.code)), 0)
		if _, err := m.ExportedFunction("f").Call(t.Context(), 1000); err != nil {
			t.Fatal(err)
		}
		// A path that pays late may run twice maxStretch before it does.
		if m.spent < test.fuel*3/4 || m.spent > 2*test.fuel || m.stack != test.stack {
			t.Errorf("%s: %d units and %d bytes of stack", test.name, m.spent, m.stack)
		}
	}
}

func TestTablesAreBounded(t *testing.T) {
	m := start(t, wazero.NewRuntimeConfig(), rewrite(t, single("ref.null local.get 0 table.grow if unreachable end")), MaxGrant)
	if _, err := m.ExportedFunction("f").Call(t.Context(), maxTableElements+1); err == nil {
		t.Error("a table grew past the limit")
	}
	if _, err := m.ExportedFunction("f").Call(t.Context(), maxTableElements); err != nil {
		t.Error(err)
	}
}

func TestRefusals(t *testing.T) {
	wide := wasmtest.Func{Type: ":" + strings.Repeat("i", maxArity), Code: "unreachable"}
	segment := string(appendSized([]byte{1, 0}, make([]byte, maxTableElements)))
	for want, wasm := range map[string][]byte{
		// Each of these indexes would name something that the rewriter adds.
		"global 1 does not exist":   single("i64.const 9 global.set 1"),
		"local 1 does not exist":    single("i64.const 9 local.set 1"),
		"label 1 does not exist":    single("br 1"),
		"type 1 does not exist":     single("i64.const 0 i32.const 0 call_indirect 1 drop"),
		"function 1 does not exist": single("call 1"),
		"global 0 does not exist":   []byte(header + "\x07\x05\x01\x01g\x03\x00"),
		"which is reserved":         wasmtest.Module{Imports: []wasmtest.Import{{Module: TickModule, Name: TickName, Type: "I:I"}}}.Bytes(),

		"opcode 0x12":                          single("0x12 0x00"), // a tail call
		"opcode 0xfe":                          single("0xfe 0x03 0x00"),
		"vector opcode 0x100":                  single("0xfd 0x80 0x02"),
		"padded opcodes":                       single("0xfd 0x8c 0x00"),
		"bytes left over":                      single("end loop br 0"),
		"too many locals":                      []byte(header + "\x01\x04\x01\x60\x00\x00\x03\x02\x01\x00\x0a\x0a\x01\x08\x01\xff\xff\xff\xff\x0f\x7f\x0b"),
		"4294967295 types":                     []byte(header + "\x01\x05\xff\xff\xff\xff\x0f"),
		"a table has 1048576":                  []byte(header + "\x04\x06\x01\x70\x00\x80\x80\x40"),
		"shared and 64-bit":                    []byte(header + "\x05\x04\x01\x03\x01\x01"),
		`"m" from "e", which is not`:           []byte(header + "\x02\x08\x01\x01e\x01m\x02\x00\x01"),
		"131073 data segments":                 []byte(header + "\x0b\x03\x81\x80\x08"),
		"parameters and results in its types":  wasmtest.Module{Funcs: slices.Repeat([]wasmtest.Func{wide}, 132)}.Bytes(),
		"pass many at once":                    wasmtest.Module{Funcs: []wasmtest.Func{wide, {Code: strings.Repeat("call 0 ", 1049)}}}.Bytes(),
		"1048576 values in calls and branches": wasmtest.Module{Funcs: []wasmtest.Func{{Type: wide.Type, Code: strings.Repeat("br 0 ", 1049)}}}.Bytes(),
		"elements in its segments":             []byte(header + "\x01\x04\x01\x60\x00\x00\x03\x02\x01\x00\x09" + string(appendSized(nil, "\x03"+strings.Repeat(segment, 3)))),
		"components":                           []byte("\x00asm\x0d\x00\x01\x00"),
	} {
		if _, err := Rewrite(wasm); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// validate reports whether the runtime takes a module.
func validate(ctx context.Context, wasm []byte) (err error) {
	r := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().WithDebugInfoEnabled(false))
	defer func() {
		r.Close(ctx)
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
	}()
	_, err = r.CompileModule(ctx, wasm)
	return err
}

// withoutCustom drops what the rewriter does not read, and so does not bound.
func withoutCustom(wasm []byte) []byte {
	out := []byte(header)
	for r := (reader{data: wasm, pos: len(header)}); r.more(); {
		start := r.pos
		id := r.byte()
		r.name()
		if id != sectionCustom {
			out = append(out, r.since(start)...)
		}
	}
	return out
}

// FuzzRewrite checks that rewriting neither spoils a valid module nor mends an invalid one.
func FuzzRewrite(f *testing.F) {
	f.Add(wasmtest.Plugin(wasmtest.FillMemory).Bytes())
	f.Add(single("loop local.get 0 br_if 0 end"))
	for seed := range uint64(3) {
		f.Add(randomModule(seed))
	}
	f.Fuzz(func(t *testing.T, wasm []byte) {
		input := slices.Clone(wasm)
		m, err := Rewrite(wasm)
		if !bytes.Equal(wasm, input) {
			t.Fatal("the input changed")
		}
		if err != nil {
			return
		}
		before, after := validate(t.Context(), withoutCustom(wasm)), validate(t.Context(), m.Wasm)
		// The global that replaces a ref.func also declares its function.
		if (before == nil) != (after == nil) && !strings.Contains(fmt.Sprint(before), "undeclared function index") {
			t.Fatalf("before: %v; after: %v", before, after)
		}
	})
}

// BenchmarkOverhead times the tightest of loops, where metering weighs most.
func BenchmarkOverhead(b *testing.B) {
	wasm := single(`loop
		local.get 0 local.get 0 i32.load8_u 0 local.get 0 i32.xor i32.store8 0
		local.get 0 i32.const 1 i32.sub local.tee 0 br_if 0 end`)
	for name, wasm := range map[string][]byte{"plain": wasm, "metered": rewrite(b, wasm)} {
		b.Run(name, func(b *testing.B) {
			f := start(b, wazero.NewRuntimeConfig(), wasm, MaxGrant).ExportedFunction("f")
			for b.Loop() {
				if _, err := f.Call(b.Context(), 60_000); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkRewriteGo(b *testing.B) {
	wasm := wasmtest.BuildGo(b, wasmtest.Cards)
	b.SetBytes(int64(len(wasm)))
	for b.Loop() {
		rewrite(b, wasm)
	}
}
