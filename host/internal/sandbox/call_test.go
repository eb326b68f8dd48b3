package sandbox

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

// randomColumn has garbage in its null slots and past its last bit.
func randomColumn(r *rand.Rand, t abi.Type, n int) *Column {
	randomBits := func(oneIn int) []uint64 { return bitmap(words(n)*64, func(int) bool { return r.IntN(oneIn) != 0 }) }
	c := &Column{Len: n}
	switch t {
	case abi.Bool:
		c.Bits = randomBits(2)
	case abi.Int64, abi.Timestamp:
		c = ints(n, func(int) int64 { return r.Int64N(1 << 40) })
	case abi.Float64:
		for range n {
			c.Floats = append(c.Floats, r.NormFloat64())
		}
	case abi.String, abi.Bytes:
		c = texts(n, func(int) string { return strings.Repeat("a", r.IntN(4)) + strings.Repeat("é", r.IntN(3)) })
	default:
		c.Offsets = []int32{r.Int32N(70)}
		for i := range n {
			c.Offsets = append(c.Offsets, c.Offsets[i]+r.Int32N(4))
		}
		element, _ := t.Element()
		c.Child = randomColumn(r, element, int(c.Offsets[n]))
	}
	c.Type = t
	if r.IntN(2) == 0 {
		c.Valid = randomBits(2 + r.IntN(20))
	}
	return c
}

func (c *Column) null(i int) bool { return c.Valid != nil && !bit(c.Valid, i) }

func (c *Column) text(i int) string { return string(c.Bytes[c.Offsets[i]:c.Offsets[i+1]]) }

// references compute the Go guest's functions for one row.
var references = map[string]func(a []*Column, i int) (float64, bool){
	"scalars": func(a []*Column, i int) (float64, bool) {
		f := a[2].Floats[i]
		if bit(a[0].Bits, i) {
			f = -f
		}
		return float64(a[1].Ints[i]+a[3].Ints[i]) + f, !a[0].null(i) && !a[1].null(i) && !a[2].null(i) && !a[3].null(i)
	},
	"optionals": func(a []*Column, i int) (float64, bool) {
		n := strings.Count(a[2].text(i), "a") + 1000
		if !a[0].null(i) {
			n += len(a[0].text(i)) - 1000
		}
		if !a[1].null(i) {
			n += int(a[1].Ints[i])
		}
		return float64(n), !a[2].null(i)
	},
	"lists": func(a []*Column, i int) (float64, bool) {
		n, known := 0, !a[0].null(i) && !a[1].null(i)
		words, numbers := a[0].span(run{i, i + 1}), a[1].span(run{i, i + 1})
		for j := words.lo; j < words.hi; j++ {
			if a[0].Child.null(j) {
				n += 1000
			} else {
				n += (j - words.lo + 1) * strings.Count(a[0].Child.text(j), "a")
			}
		}
		for j := numbers.lo; j < numbers.hi; j++ {
			n, known = n+int(a[1].Child.Ints[j]), known && !a[1].Child.null(j)
		}
		return float64(n), known
	},
}

func TestEveryTypeReachesAGoGuest(t *testing.T) {
	c := newCaller(t, goGuest(t))
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 1))
		n := []int{0, 1, 63, 64, 65, 700}[r.IntN(6)]
		density := []float64{0.02, 0.5, 0.95, 1}[r.IntN(4)]
		need := bitmap(words(n)*64, func(int) bool { return r.Float64() < density })
		columns := map[abi.Type]*Column{} // shared by the functions
		c.NextBatch()
		for _, name := range []string{"scalars", "optionals", "lists", "scalars"} {
			var args []*Column
			for _, typ := range c.module.Manifest().Functions[index(c, name)].Args {
				if columns[typ] == nil {
					columns[typ] = randomColumn(r, typ, n)
				}
				args = append(args, columns[typ])
			}
			out := &Output{Valid: all(n), Failed: all(n), Floats: slices.Repeat([]float64{-7}, n)}
			if err := c.Call(t.Context(), index(c, name), args, n, need, out); err != nil {
				t.Fatal(err)
			}
			for i := range n {
				want, known := -7.0, true
				if bit(need, i) {
					want, known = references[name](args, i)
				}
				if bit(out.Failed, i) == bit(need, i) || bit(out.Valid, i) != known || known && out.Floats[i] != want {
					t.Fatalf("seed %d, %s, row %d: got %v, valid %v, reason %q; want %v, %v",
						seed, name, i, out.Floats[i], bit(out.Valid, i), c.Reason(index(c, name), i), want, known)
				}
			}
		}
	}
}

func TestOnlyNeededRowsReachTheGuest(t *testing.T) {
	c := newCaller(t, compile(t, wasmtest.Plugin(wasmtest.Trap).Bytes(), Options{}))
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 2))
		n, oneIn := r.IntN(500), 2+r.IntN(100)
		// Each row is in one of two calls, or null, or in neither; the last two would trap.
		turn := ints(n, func(int) int64 { return int64(min(r.IntN(oneIn), 1) * (1 + r.IntN(3))) }).Ints
		arg := ints(n, func(i int) int64 { return []int64{-1, r.Int64N(2), r.Int64N(2), -1}[turn[i]] })
		arg.Valid = bitmap(n, func(i int) bool { return turn[i] != 3 })
		out := &Output{Valid: all(n), Bits: all(n), Failed: all(n)}
		c.NextBatch()
		for _, need := range []func(int) bool{func(i int) bool { return turn[i] == 1 }, func(i int) bool { return turn[i] > 1 }} {
			if err := c.Call(t.Context(), 0, []*Column{arg}, n, bitmap(n, need), out); err != nil {
				t.Fatal(err)
			}
		}
		for i := range n {
			if bit(out.Failed, i) != (turn[i] == 0) || bit(out.Valid, i) != (turn[i] != 3) || bit(out.Bits, i) != (turn[i] == 0 || arg.Ints[i] > 0) {
				t.Fatalf("seed %d: row %d of turn %d is wrong", seed, i, turn[i])
			}
		}
		if c.functions[0].maxRows != math.MaxInt32 {
			t.Fatalf("seed %d: a call failed", seed)
		}
	}
}

func TestPlacementIsSharedWithinABatch(t *testing.T) {
	c := newCaller(t, compile(t, wasmtest.Plugin("").Bytes(), Options{}))
	arg := signs(2, none)
	out := callAll(t, c, "positive", arg)
	arg.Ints[0] = 1 // shows whether the column is copied again
	if err := c.Call(t.Context(), 0, []*Column{arg}, 2, all(2), out); err != nil || out.Bits[0] != 0b10 {
		t.Errorf("in the same batch: %b, %v", out.Bits[0], err)
	}
	out = callAll(t, c, "positive", arg)
	if out.Bits[0] != 0b11 {
		t.Errorf("in the next batch: %b", out.Bits[0])
	}
}

func TestBatchesLargerThanMemoryAreSplit(t *testing.T) {
	c := newCaller(t, compile(t, wasmtest.Plugin("").Bytes(), Options{Memory: 256 << 10}))
	checkBlame(t, c, callAll(t, c, "positive", signs(200_000, none)), none, "")

	c = newCaller(t, goGuest(t))
	huge := func(i int) bool { return i == 2 }
	checkBlame(t, c, callAll(t, c, "act", orders(5, huge, strings.Repeat("n", 65<<20))), huge, "memory limit")
	checkBlame(t, c, callAll(t, c, "act", orders(5, huge, strings.Repeat("n", 12<<20))), none, "")
}

func TestHeavyFunctionsHaveFuelToSpare(t *testing.T) {
	c := newCaller(t, goGuest(t))
	const n = 400
	arg := texts(n, func(i int) string { return fmt.Sprint("brandname", strings.Repeat("x.", i%40), "@example.com") })
	for _, name := range []string{"is_email", "brand_distance"} {
		before := c.fuel
		out := callAll(t, c, name, arg)
		if !slices.Equal(out.Valid, all(n)) {
			t.Fatalf("%s: %s", name, c.Reason(index(c, name), n-1))
		}
		if name == "brand_distance" && out.Floats[0] != 12 {
			t.Errorf("the distance is %v, want 12", out.Floats[0])
		}
		earned := c.earned(part{n: n, dataBytes: arg.dataBytes(run{0, n})})
		if spent := c.fuel - before; spent > earned/3 {
			t.Errorf("%s used %d of %d units", name, spent, earned)
		}
	}
}

func TestGoGuestAnswers(t *testing.T) {
	var log bytes.Buffer
	m := goGuest(t)
	m.log.logger = slog.New(slog.NewTextHandler(&log, nil))
	defer func() { m.log.logger = nil }()
	c := newCaller(t, m)
	out := callAll(t, c, "act", texts(4, func(i int) string { return []string{"unknown", "read", "log", "yes"}[i] }))
	if out.Valid[0] != 0b1110 || out.Bits[0] != 0b1000 || out.Failed[0] != 0 {
		t.Errorf("got %+v", out)
	}
	for _, want := range []string{`level=WARN msg="from Log" plugin=guest`, `level=INFO msg="from stdout"`} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, &log)
		}
	}
	// A string that the guest keeps outlives the window's contents.
	for i, word := range []string{"one", "two", "one"} {
		out = callAll(t, c, "seen", texts(1, func(int) string { return word }))
		if bit(out.Bits, 0) != (i == 2) {
			t.Errorf("call %d: seen(%q) = %v", i, word, bit(out.Bits, 0))
		}
	}
}

func TestMemoryStaysLevel(t *testing.T) {
	c := newCaller(t, goGuest(t))
	args, need, out := []*Column{texts(2, func(int) string { return strings.Repeat("y", 500) })}, all(2), newOutput(2)
	call := func() {
		c.NextBatch()
		if err := c.Call(t.Context(), 0, args, 2, need, out); err != nil || out.Bits[0] != 0b11 {
			t.Fatal(err, c.Reason(0, 0))
		}
	}
	for range 20_000 {
		call()
	}
	in, size := c.in, len(c.in.memory.data)
	if allocs := testing.AllocsPerRun(150_000, call); allocs > 0 {
		t.Errorf("a call allocates %v times", allocs)
	}
	if c.in != in || len(in.memory.data) > size*3/2 {
		t.Errorf("memory went from %d to %d bytes; same instance: %v", size, len(c.in.memory.data), c.in == in)
	}
}

func benchmarkCall(b *testing.B, m *Module, arg *Column) {
	c, args, need, out := newCaller(b, m), []*Column{arg}, all(arg.Len), newOutput(arg.Len)
	for b.Loop() {
		c.NextBatch()
		if err := c.Call(b.Context(), 0, args, arg.Len, need, out); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*arg.Len), "ns/row")
}

func BenchmarkTrivial(b *testing.B) {
	benchmarkCall(b, compile(b, wasmtest.Plugin("").Bytes(), Options{}), signs(8192, none))
}

func BenchmarkGoLuhn(b *testing.B) {
	benchmarkCall(b, compile(b, wasmtest.BuildGo(b, wasmtest.Cards), Options{}), texts(8192, func(i int) string { return fmt.Sprint(4111111111110000 + i) }))
}

func BenchmarkGoFailures(b *testing.B) {
	for _, order := range []string{"spin", "recurse", "fill", "exit"} {
		b.Run(order, func(b *testing.B) { benchmarkCall(b, goGuest(b), orders(batchRows, handful, order)) })
	}
}
