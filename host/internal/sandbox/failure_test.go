package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

const batchRows = 10_000

func TestBadRowsCostOnlyThemselves(t *testing.T) {
	for _, test := range []struct {
		name, fault string
		bad         func(int) bool
		reason      string
	}{
		{"spin", wasmtest.Spin, handful, "out of fuel"},
		{"recursion without a loop", wasmtest.Recurse, handful, "out of fuel"},
		{"deep stack", "i32.const -1 call 3", handful, "stack overflow"},
		{"fill memory", wasmtest.FillMemory, handful, "memory limit of 64 MiB"},
		{"bulk memory", "loop i32.const 200000 i32.const 0 i32.const 60000 memory.fill br 0 end", handful, "out of fuel"},
		{"table growth", "loop ref.null i32.const 1000 table.grow drop br 0 end", handful, "out of fuel"},
		{"references", "loop ref.func 3 drop br 0 end", handful, "out of fuel"},
		{"log flood", "loop i32.const 1 i32.const 0 i32.const 200000 call 1 br 0 end", handful, "out of fuel"},
		{"print flood", "loop i32.const 1 i32.const 200000 i32.const 1024 i32.const 512 call 2 drop br 0 end", handful, "out of fuel"},
		{"wild store", "i32.const -8 i32.const 0 i32.store 0", handful, "trap: out of bounds memory access"},
		{"bad address", wasmtest.BadAddress, handful, "bad address"},
		{"many traps", wasmtest.Trap, onePercent, "trap: unreachable"},
		{"many errors", wasmtest.Fail, func(i int) bool { return i%3 == 0 }, "positive"},
		{"bare status", "i32.const 7 return", handful, "error status 7"},
		{"an error that poisons the instance", `i32.const 1 global.set 0 i32.const 9 return
			end global.get 0 if i32.const 9 return`, onePercent, "error status 9"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCaller(t, compile(t, wasmtest.Plugin(test.fault).Bytes(), Options{}))
			checkBlame(t, c, callAll(t, c, "positive", signs(batchRows, test.bad)), test.bad, test.reason)
			checkBlame(t, c, callAll(t, c, "positive", signs(batchRows, none)), none, "")
		})
	}
}

func TestBadRowsOfAGoGuest(t *testing.T) {
	m := goGuest(t)
	for _, test := range []struct {
		order  string
		bad    func(int) bool
		reason string
	}{
		{"spin", handful, "out of fuel"},
		{"recurse", handful, ""}, // whichever limit comes first
		{"fill", handful, "memory limit"},
		{"sleep", handful, "out of fuel"},
		{"odd panic", handful, "panic: 42"},
		{"panic", onePercent, "panic: no  [31mluck"},
		{"error", onePercent, "the card is cursed"},
		{"exit", handful, "exited with status 3"},
	} {
		t.Run(test.order, func(t *testing.T) {
			c := newCaller(t, m)
			checkBlame(t, c, callAll(t, c, "act", orders(batchRows, test.bad, test.order)), test.bad, test.reason)
		})
	}
}

func TestGoodRowsAreAnsweredAfterAnyNumberOfFailures(t *testing.T) {
	const rows = 300
	most := func(i int) bool { return i < 250 }
	for reason, fault := range map[string]string{"out of fuel": "i32.const 0 i32.const 0 i32.const -1 memory.fill", "trap": wasmtest.Trap, "positive": wasmtest.Fail} {
		t.Run(reason, func(t *testing.T) {
			var log bytes.Buffer
			m := compile(t, wasmtest.Plugin(fault).Bytes(), Options{Name: "broken", Logger: slog.New(slog.NewTextHandler(&log, nil))})
			c := newCaller(t, m)
			for range 4 {
				checkBlame(t, c, callAll(t, c, "positive", signs(30, every)), every, reason)
			}
			checkBlame(t, c, callAll(t, c, "positive", signs(rows, most)), most, reason)
			if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "plugin=broken function=positive reason=") {
				t.Errorf("the log is %q", text)
			}
		})
	}
}

// busy returns a plugin that uses some fuel on each negative value.
func busy(fuel int) wasmtest.Module {
	return wasmtest.Plugin(fmt.Sprintf("i32.const %d local.set 7 loop local.get 7 i32.const 1 i32.sub local.tee 7 br_if 0 end", fuel))
}

func TestRowsThatEachStayJustWithinTheirFuel(t *testing.T) {
	c := newCaller(t, compile(t, busy(baseFuel).Bytes(), Options{}))
	if out := callAll(t, c, "positive", signs(64, every)); out.Valid[0] != lowBits(64) {
		t.Errorf("only rows %b are answered; the last has the reason %q", out.Valid[0], c.Reason(0, 63))
	}
}

func TestARowGetsNoFuelFromItsNeighbours(t *testing.T) {
	// The plugin reads the bytes of all rows as numbers, and the first is negative.
	m := busy(8_000_000)
	m.Data = strings.Replace(m.Data, "int64", "bytes", 1)
	c := newCaller(t, compile(t, m.Bytes(), Options{}))
	column := texts(2, func(i int) string { return []string{strings.Repeat("\xff", 8), strings.Repeat("a", 2000)}[i] })
	column.Type = abi.Bytes
	if out := callAll(t, c, "positive", column); out.Failed[0] != 0b01 || out.Valid[0] != 0b10 {
		t.Errorf("rows %b fail, and rows %b are answered", out.Failed[0], out.Valid[0])
	}
}

func TestWhatARowLeavesBehindBlamesNoOther(t *testing.T) {
	// -1 fails. -2 is answered, and every later row of its instance then fails.
	for name, fail := range map[string]string{"trap": wasmtest.Trap, "error": wasmtest.Fail} {
		fault := fmt.Sprintf("local.get 6 i64.const -1 i64.eq global.get 0 i32.or if %s end i32.const 1 global.set 0 else global.get 0 if %[1]s end", fail)
		c := newCaller(t, compile(t, wasmtest.Plugin(fault).Bytes(), Options{}))
		out := callAll(t, c, "positive", ints(64, func(i int) int64 {
			if i < 32 {
				return int64(i%2*2 - 1)
			}
			return int64(i%2*3 - 2)
		}))
		if out.Failed[0] != 0x5555_5555 || out.Bits[0] != 0xaaaa_aaaa_aaaa_aaaa {
			t.Errorf("%s: rows %b fail, and rows %b are true", name, out.Failed[0], out.Bits[0])
		}
	}
}

func TestErrorsThatSpoilOtherRowsBlameNone(t *testing.T) {
	// -1 and -2 return errors, and -2 also sets a flag. Then comes what the flag does to the other rows.
	const fault = "local.get 6 i64.const -2 i64.eq if i32.const 1 global.set 0 end " + wasmtest.Fail + " else global.get 0 if %s end"
	const nextRow, largeRows = "i32.const 0 global.set 0 " + wasmtest.Fail, "local.get 6 i64.const 1 i64.gt_s if " + wasmtest.Fail + " end"
	for name, test := range map[string]struct {
		spoil string
		// from is the first row that may set the flag.
		from int
	}{
		"the next row":                 {nextRow, 0},
		"the next row, after trust":    {nextRow, 16 * checkedErrors},
		"every later row, after trust": {wasmtest.Fail, 16 * checkedErrors},
		"some later rows":              {largeRows, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCaller(t, compile(t, wasmtest.Plugin(fmt.Sprintf(fault, test.spoil)).Bytes(), Options{}))
			bad := func(i int) bool { return i%4 == 1 }
			checkBlame(t, c, callAll(t, c, "positive", ints(test.from+200, func(i int) int64 {
				if bad(i) && i >= test.from {
					return -2
				}
				return []int64{0, -1, 0, 2}[i%4]
			})), bad, "positive")
		})
	}
}

func TestTrueErrorsCostFewInstances(t *testing.T) {
	c := newCaller(t, compile(t, wasmtest.Plugin(wasmtest.Fail).Bytes(), Options{}))
	odd := func(i int) bool { return i%2 == 1 }
	checkBlame(t, c, callAll(t, c, "positive", signs(batchRows, odd)), odd, "positive")
	if most := checkedErrors + batchRows/2/checkedErrors; c.progress.restarts > most {
		t.Errorf("%d instances were replaced; want at most %d", c.progress.restarts, most)
	}
}

func TestAnInstanceThatCannotStartBlamesNoRow(t *testing.T) {
	m := compile(t, wasmtest.Plugin("").Bytes(), Options{Name: "p"})
	m.opts.Config = []byte("1") // which the plugin refuses
	err := newCaller(t, m).Call(t.Context(), 0, []*Column{signs(3, none)}, 3, all(3), newOutput(3))
	if err == nil || !strings.Contains(err.Error(), `plugin "p": the plugin did not start`) {
		t.Errorf("got %v", err)
	}
}

// slowLog makes each line that a guest logs take a second.
type slowLog struct{}

func (slowLog) Write(line []byte) (int, error) {
	time.Sleep(time.Second)
	return len(line), nil
}

func TestTimeRunsOutBeforeFuel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wasm := wasmtest.Plugin("loop i32.const 3 i32.const 0 i32.const 1 call 1 br 0 end").Bytes()
		c := newCaller(t, compile(t, wasm, Options{Logger: slog.New(slog.NewTextHandler(slowLog{}, nil))}))
		began := time.Now()
		checkBlame(t, c, callAll(t, c, "positive", signs(1, every)), every, "out of time")
		if took := time.Since(began); took < maxCallTime || took > maxCallTime+time.Second {
			t.Errorf("the call took %v", took)
		}
		firstTen := func(i int) bool { return i < 10 }
		checkBlame(t, c, callAll(t, c, "positive", signs(20, firstTen)), firstTen, "out of time")
	})
}

func BenchmarkFailuresOfAGoGuest(b *testing.B) {
	for _, order := range []string{"error", "exit", "spin"} {
		for name, bad := range map[string]func(int) bool{"every row": every, "every other": func(i int) bool { return i%2 == 0 }} {
			b.Run(order+"/"+name, func(b *testing.B) {
				c, column := newCaller(b, goGuest(b)), orders(20, bad, order)
				failed := 0
				for b.Loop() {
					failed += bits.OnesCount64(callAll(b, c, "act", column).Failed[0])
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(failed), "µs/failure")
			})
		}
	}
}

func TestAGuestThatWearsOutBlamesNoRow(t *testing.T) {
	const wear = "end global.get 0 i32.const 1 i32.add global.set 0 global.get 0 i32.const 500 i32.eq if unreachable"
	c := newCaller(t, compile(t, wasmtest.Plugin(wear).Bytes(), Options{}))
	checkBlame(t, c, callAll(t, c, "positive", signs(batchRows, none)), none, "")
}

func TestBadWindows(t *testing.T) {
	for code, reason := range map[string]string{
		"i32.const -8":                 "bad address",
		"i32.const 1028":               "not a multiple of 8",
		"i32.const 0":                  "no room",
		wasmtest.Spin + " i32.const 0": "out of fuel",
	} {
		plugin := wasmtest.Plugin("").With(wasmtest.Func{Export: "sluice_window", Type: "i:i", Code: code})
		c := newCaller(t, compile(t, plugin.Bytes(), Options{}))
		checkBlame(t, c, callAll(t, c, "positive", signs(3, none)), every, reason)
	}
}

func TestOverwrittenDescriptorsAreNotRead(t *testing.T) {
	c := newCaller(t, compile(t, wasmtest.Plugin("local.get 3 i32.const 255 i32.const 16 memory.fill").Bytes(), Options{}))
	out := callAll(t, c, "positive", ints(3, func(i int) int64 { return int64(i - 1) }))
	if out.Valid[0] != 0b111 || out.Bits[0] != 0b100 {
		t.Errorf("got %+v", out)
	}
}

func TestCancellationStopsAGuest(t *testing.T) {
	m := compile(t, wasmtest.Plugin(wasmtest.Spin).Bytes(), Options{FuelPerRow: maxFuelRate, FuelPerByte: maxFuelRate})
	c := newCaller(t, m)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	out := newOutput(1)
	err := c.Call(ctx, 0, []*Column{signs(1, handful)}, 1, all(1), out)
	if !errors.Is(err, context.DeadlineExceeded) || strings.Contains(c.Reason(0, 0), "out of") {
		t.Fatalf("got %v, with the reason %q", err, c.Reason(0, 0))
	}
	checkBlame(t, c, callAll(t, c, "positive", signs(10, none)), none, "")
}

func TestLogsAreNamedAndBounded(t *testing.T) {
	var log bytes.Buffer
	opts := Options{Name: "noisy", Logger: slog.New(slog.NewTextHandler(&log, nil))}
	c := newCaller(t, compile(t, wasmtest.Plugin("i32.const 2 i32.const 0 i32.const 5000 call 1").Bytes(), opts))
	callAll(t, c, "positive", ints(1000, func(int) int64 { return -1 }))
	text := log.String()
	if !strings.Contains(text, "level=WARN") || !strings.Contains(text, "plugin=noisy") || !strings.Contains(text, "logs too fast") ||
		strings.Count(text, "\n") > 10*maxLinesPerSecond || strings.Index(text, "\n") > 4*maxTextBytes {
		t.Errorf("the log has %d lines: %.2000s", strings.Count(text, "\n"), text)
	}
}
