package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

func compile(t testing.TB, wasm []byte, opts Options) *Module {
	t.Helper()
	m, err := Compile(t.Context(), wasm, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m
}

func newCaller(t testing.TB, m *Module) *Caller {
	c := m.NewCaller()
	t.Cleanup(func() { c.Close() })
	return c
}

var sharedGuest *Module

// goGuest returns wasmtest.Guest with 50 brands, compiled once for all tests.
func goGuest(t testing.TB) *Module {
	t.Helper()
	if sharedGuest == nil {
		var brands []string
		for i := range 50 {
			brands = append(brands, fmt.Sprintf(`"brandname%02d"`, i))
		}
		config := `{"brands":[` + strings.Join(brands, ",") + `]}`
		m, err := Compile(context.Background(), wasmtest.BuildGo(t, wasmtest.Guest), Options{Name: "guest", Config: []byte(config)})
		if err != nil {
			t.Fatal(err)
		}
		sharedGuest = m
	}
	return sharedGuest
}

func bitmap(n int, set func(i int) bool) []uint64 {
	b := make([]uint64, words(n))
	for i := range n {
		if set(i) {
			b[i/64] |= 1 << (i % 64)
		}
	}
	return b
}

func all(n int) []uint64 { return bitmap(n, func(int) bool { return true }) }

func ints(n int, value func(i int) int64) *Column {
	c := &Column{Type: abi.Int64, Len: n}
	for i := range n {
		c.Ints = append(c.Ints, value(i))
	}
	return c
}

// texts returns a column whose offsets do not start at 0.
func texts(n int, value func(i int) string) *Column {
	c := &Column{Type: abi.String, Len: n, Bytes: []byte("aaa"), Offsets: []int32{3}}
	for i := range n {
		c.Bytes = append(c.Bytes, value(i)...)
		c.Offsets = append(c.Offsets, int32(len(c.Bytes)))
	}
	return c
}

func index(c *Caller, name string) int {
	return slices.IndexFunc(c.module.Manifest().Functions, func(f abi.Function) bool { return f.Name == name })
}

// callAll calls a function on all rows of a new batch.
func callAll(t testing.TB, c *Caller, name string, args ...*Column) *Output {
	t.Helper()
	n := args[0].Len
	out := newOutput(n)
	c.NextBatch()
	if err := c.Call(t.Context(), index(c, name), args, n, all(n), out); err != nil {
		t.Fatal(err)
	}
	return out
}

// checkBlame checks that just the bad rows of the first function failed, for
// the given reason, and that of the others just the odd ones are true.
func checkBlame(t *testing.T, c *Caller, out *Output, bad func(int) bool, reason string) {
	t.Helper()
	for i := range out.Floats {
		got := c.Reason(0, i)
		if bit(out.Failed, i) != bad(i) || bit(out.Valid, i) == bad(i) || bit(out.Bits, i) != (!bad(i) && i%2 == 1) {
			t.Fatalf("row %d: failed %v, valid %v, value %v, reason %q", i, bit(out.Failed, i), bit(out.Valid, i), bit(out.Bits, i), got)
		}
		if bad(i) && !strings.Contains(got, reason) || !bad(i) && got != "" {
			t.Fatalf("row %d has the reason %q; bad rows should have %q", i, got, reason)
		}
	}
}

// signs is an argument for wasmtest.Plugin that suits checkBlame.
func signs(n int, bad func(int) bool) *Column {
	return ints(n, func(i int) int64 {
		if bad(i) {
			return -1
		}
		return int64(i % 2)
	})
}

// orders is an argument for the Go guest's act that suits checkBlame.
func orders(n int, bad func(int) bool, order string) *Column {
	return texts(n, func(i int) string {
		if bad(i) {
			return order
		}
		return []string{"no", "yes"}[i%2]
	})
}

func every(int) bool        { return true }
func none(int) bool         { return false }
func handful(i int) bool    { return i == 0 || i == 777 || i == 778 || i == 6001 || i == 9999 }
func onePercent(i int) bool { return i%100 == 37 }
