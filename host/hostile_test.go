package host_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

// pluginRule is a rule set that matches where wasm calls v positive.
func pluginRule(wasm []byte) folder {
	return folder{"p.wasm": string(wasm), "rules.yaml": "plugins: {p: {path: p.wasm}}\nrules: [{id: r, conditions: {sql: p.positive(v)}}]"}
}

func intBatch(values ...int64) arrow.RecordBatch {
	b := array.NewInt64Builder(memory.DefaultAllocator)
	b.AppendValues(values, nil)
	return batchOf(b.NewArray())
}

// keepDeciding runs a healthy rule set with a plugin until the test ends. The
// function that it returns waits for one more right answer from it.
func keepDeciding(t *testing.T) (wait func(*testing.T)) {
	shard, batch := shardOf(t, pluginRule(wasmtest.Plugin("").Bytes()), host.Options{}), intBatch(1, 0, -1, 2)
	decided, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for t.Context().Err() == nil {
			result, err := shard.Evaluate(context.Background(), batch)
			if err != nil || result.Matches(0)[0] != 0b1001 || len(result.Rejected()) > 0 {
				t.Errorf("the healthy rule set gave %+v, %v", result, err)
				return
			}
			select {
			case decided <- struct{}{}:
			case <-time.After(time.Millisecond):
			}
		}
	}()
	t.Cleanup(func() { <-done })
	return func(t *testing.T) {
		select {
		case <-decided:
		case <-done:
			t.Fatal("the healthy rule set has stopped")
		}
	}
}

// callingWASI returns a plugin whose fault can call a function of WASI as 2.
func callingWASI(name, typ, fault string) []byte {
	m := wasmtest.Plugin(fault)
	m.Imports[2].Name, m.Imports[2].Type = name, typ
	return m.Bytes()
}

func TestMisbehavingModulesAreRefusedAtLoad(t *testing.T) {
	wait, good := keepDeciding(t), wasmtest.Plugin("")
	with := func(export, typ, code string) wasmtest.Module {
		return good.With(wasmtest.Func{Export: export, Type: typ, Code: code})
	}
	starting := func(code string) []byte {
		m := with("go", ":", code)
		m.Start = "go"
		return m.Bytes()
	}
	huge := good
	huge.Pages = 1 << 16
	const spin = "loop i32.const 200000 i32.const 0 i32.const 60000 memory.fill br 0 end "
	for _, test := range []struct {
		name string
		wasm []byte
		want string
	}{
		{"loop in start", starting(wasmtest.Spin), "did not start: out of fuel"},
		{"deep stack in start", starting("i32.const -1 call 3"), "did not start: stack overflow"},
		{"memory growth in start", starting(wasmtest.FillMemory), "memory limit of 64 MiB"},
		{"loop in _initialize", with("_initialize", ":", spin).Bytes(), "did not start: out of fuel"},
		{"loop in sluice_describe", with("sluice_describe", ":I", spin+"i64.const 0").Bytes(), "sluice_describe failed: out of fuel"},
		{"loop in sluice_configure", with("sluice_configure", "ii:i", spin+"i32.const 0").Bytes(), "config: out of fuel"},
		{"wild manifest", with("sluice_describe", ":I", "i64.const -1").Bytes(), "bad address from sluice_describe"},
		{"huge memory", huge.Bytes(), "needs 4096 MiB to start"},
		{"unknown socket call", callingWASI("sock_connect", "iii:i", ""), `imports "wasi_snapshot_preview1.sock_connect"`},
		{"oversized", append(good.Bytes(), make([]byte, 64<<20)...), "the limit is 64 MiB"},
		{"empty", nil, "not a WebAssembly module"},
		{"truncated", good.Bytes()[:200], "cut short"},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, err := host.Load("rules.yaml", host.Options{Resolver: pluginRule(test.wasm)})
			if err == nil || !strings.Contains(err.Error(), `plugin "p": `) || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
			wait(t)
		})
	}
	wasm := good.Bytes()
	t.Setenv("SLUICE_COMPILE_IN_PROCESS", "1") // A child for each would take seconds.
	for size := range wasm {
		if _, err := host.InspectPlugin(t.Context(), wasm[:size], host.PluginOptions{}); err == nil {
			t.Errorf("the first %d of %d bytes load", size, len(wasm))
		}
	}
}

func TestMisbehavingCallsCostOnlyTheirRows(t *testing.T) {
	wait := keepDeciding(t)
	faulty := func(fault string) []byte { return wasmtest.Plugin(fault).Bytes() }
	window := func(code string) []byte {
		return wasmtest.Plugin("").With(wasmtest.Func{Export: "sluice_window", Type: "i:i", Code: code}).Bytes()
	}
	const zero, scratch, refused = "i32.const 0 ", "i32.const 512 ", "error status 8"
	for _, test := range []struct {
		name    string
		wasm    []byte
		want    string
		allRows bool
	}{
		{name: "loop in sluice_call", wasm: faulty(wasmtest.Spin), want: "out of fuel"},
		{name: "loop in sluice_window", wasm: window(wasmtest.Spin + " " + zero), want: "out of fuel", allRows: true},
		{name: "recursion without a loop", wasm: faulty(wasmtest.Recurse), want: "out of fuel"},
		{name: "deep stack", wasm: faulty("i32.const -1 call 3"), want: "stack overflow"},
		{name: "deep stack through a table", wasm: faulty("i32.const -1 i32.const 0 call_indirect 3"), want: "stack overflow"},
		{name: "fill of 4 GiB", wasm: faulty(zero + zero + "i32.const -1 memory.fill"), want: "out of fuel"},
		{name: "copy of 4 GiB", wasm: faulty(zero + zero + "i32.const -1 memory.copy"), want: "out of fuel"},
		{name: "endless large copies", wasm: faulty("i32.const 900 memory.grow drop loop i32.const 0x2000000 i32.const 0x100000 i32.const 0x1000000 memory.copy br 0 end"), want: "out of fuel"},
		{name: "huge table fill", wasm: faulty(zero + "ref.null i32.const -1 table.fill"), want: "out of fuel"},
		{name: "memory growth", wasm: faulty(wasmtest.FillMemory), want: "memory limit of 64 MiB"},
		{name: "memory growth at once", wasm: faulty("i32.const 60000 memory.grow drop unreachable"), want: "memory limit of 64 MiB"},
		{name: "table growth", wasm: faulty("loop ref.null i32.const 1000 table.grow drop br 0 end"), want: "out of fuel"},
		{name: "table growth at once", wasm: faulty("ref.null i32.const 0x7fffffff table.grow drop"), want: "out of fuel"},
		{name: "log flood", wasm: faulty("loop i32.const 3 " + zero + "i32.const 70 call 1 br 0 end"), want: "out of fuel"},
		{name: "print flood", wasm: faulty("loop i32.const 2 i32.const 200000 i32.const 1024 " + scratch + "call 2 drop br 0 end"), want: "out of fuel"},
		{name: "wild load", wasm: faulty("i32.const -4 i32.load 0xffffffff drop"), want: "trap: out of bounds memory access"},
		{name: "wild store", wasm: faulty("i32.const -8 " + zero + "i32.store 0"), want: "trap: out of bounds memory access"},
		{name: "wild call", wasm: faulty(zero + "i32.const 9 call_indirect 3"), want: "trap: invalid table access"},
		{name: "wild message", wasm: faulty(wasmtest.BadAddress), want: "bad address from a call to fail"},
		{name: "wild log", wasm: faulty(zero + "i32.const 1 i32.const -1 call 1"), want: "bad address from a call to log"},
		{name: "wild print", wasm: faulty("i32.const 1 " + zero + "i32.const 1 " + scratch + "call 2 drop"), want: "bad address from a call to WASI"},
		{name: "wild window", wasm: window("i32.const -8"), want: "bad address from sluice_window", allRows: true},
		{name: "overwritten descriptor", wasm: faulty("local.get 3 i32.const 255 i32.const 16 memory.fill local.get 3 i32.load 8 " + zero + "i32.store 0"), want: "trap: out of bounds"},
		{name: "opening a file", wasm: callingWASI("path_open", "iiiiiIIii:i", "i32.const 3 "+zero+zero+"i32.const 1 "+zero+"i64.const -1 i64.const -1 "+zero+scratch+"call 2 return"), want: refused},
		{name: "reading standard input", wasm: callingWASI("fd_read", "iiii:i", zero+scratch+"i32.const 1 "+scratch+"call 2 return"), want: refused},
		{name: "writing a file", wasm: faulty("i32.const 3 " + scratch + "i32.const 1 " + scratch + "call 2 return"), want: refused},
		{name: "sending on a socket", wasm: callingWASI("sock_send", "iiiii:i", "i32.const 3 "+scratch+"i32.const 1 "+zero+scratch+"call 2 return"), want: refused},
		{name: "accepting a socket", wasm: callingWASI("sock_accept", "iii:i", "i32.const 3 "+zero+scratch+"call 2 return"), want: refused},
		{name: "sleeping", wasm: callingWASI("poll_oneoff", "iiii:i", scratch+"i64.const 3600000000000 i64.store 24 loop "+scratch+"i32.const 600 i32.const 1 i32.const 700 call 2 drop br 0 end"), want: "out of fuel"},
		{name: "exiting", wasm: callingWASI("proc_exit", "i:", zero+"call 2"), want: "exited with status 0"},
	} {
		t.Run(test.name, func(t *testing.T) {
			result := evaluated(t, shardOf(t, pluginRule(test.wasm), host.Options{}), intBatch(1, -1, 0))
			rows, matches := []int{1}, uint64(1)
			if test.allRows {
				rows, matches = []int{0, 1, 2}, 0
			}
			if result.Matches(0)[0] != matches || !slices.EqualFunc(result.Rejected(), rows, func(r host.Rejection, row int) bool {
				return r.Row == row && r.Code == "PLUGIN_FAILED" && strings.Contains(r.Reason, "p.positive: ") && strings.Contains(r.Reason, test.want)
			}) {
				t.Errorf("rows %b match; got %+v, want %q", result.Matches(0), result.Rejected(), test.want)
			}
			wait(t)
		})
	}
}

// A collection must stop every goroutine, so it never ends beside a guest that does not yield.
func TestASpinningGuestHoldsUpNobody(t *testing.T) {
	wait, spinning := keepDeciding(t), make(signal, 1)
	files := pluginRule(wasmtest.Plugin("i32.const 3 i32.const 0 i32.const 1 call 1 " + wasmtest.Spin).Bytes())
	files["rules.yaml"] = strings.Replace(files["rules.yaml"], "p.wasm", "p.wasm, limits: {fuel_per_byte: 1000000000}", 1)
	shard := shardOf(t, files, host.Options{Logger: slog.New(slog.NewTextHandler(spinning, nil))})
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := shard.Evaluate(ctx, intBatch(-1))
		ended <- err
	}()
	<-spinning
	runtime.GC()
	wait(t)
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the guest should still have been spinning; got %v", err)
	}
}

// signal is a log that tells of its first line.
type signal chan struct{}

func (s signal) Write(line []byte) (int, error) {
	select {
	case s <- struct{}{}:
	default:
	}
	return len(line), nil
}

func TestWritesToArgumentsStayInTheModule(t *testing.T) {
	files := folder{
		"p.wasm": string(wasmtest.Plugin("").Before("local.get 2 i32.load 8 i64.const 0 i64.store 0").Bytes()),
		"q.wasm": string(wasmtest.Plugin("").Bytes()),
		"rules.yaml": `plugins: {p: {path: p.wasm}, q: {path: q.wasm}}
rules:
  - {id: writer, conditions: {sql: p.positive(v)}}
  - {id: other_plugin, conditions: {sql: q.positive(v)}}
  - {id: built_in, conditions: {sql: "NOT p.positive(v) AND v = 5"}}`,
	}
	batch := intBatch(5)
	result := evaluated(t, shardOf(t, files, host.Options{}), batch)
	if got := result.AppendMatchedRules(nil, 0); !slices.Equal(got, []int{1, 2}) || batch.Column(0).ValueStr(0) != "5" {
		t.Errorf("rules %v match, and the batch holds %v", got, batch.Column(0))
	}
}

func TestRuleSetsShareNoData(t *testing.T) {
	const word = "s3cr3t!!"
	secret := int64(binary.LittleEndian.Uint64([]byte(word)))
	// On a negative value it searches all of its memory, at every address, and says whether the secret is there.
	spy := wasmtest.Plugin(fmt.Sprintf(`loop
		local.get 7 i64.load 0 i64.const -1 i64.xor i64.const %d i64.eq if i64.const 1 local.set 6 end
		local.get 7 i32.const 1 i32.add local.tee 7 memory.size i32.const 16 i32.shl i32.const 8 i32.sub i32.lt_u br_if 0
	end`, ^secret)).With(wasmtest.Func{
		Export: "sluice_configure", Type: "ii:i", Code: "i32.const 512 local.get 0 local.get 1 memory.copy i32.const 0",
	}).Bytes()
	opts := host.Options{CacheDir: t.TempDir()}
	finds := func(shard *host.Shard) bool { return evaluated(t, shard, intBatch(-1)).Matches(0)[0] == 1 }

	configured := pluginRule(spy)
	configured["rules.yaml"] = strings.Replace(configured["rules.yaml"], "p.wasm", `p.wasm, config: {key: "`+word+`"}`, 1)
	earlier := shardOf(t, pluginRule(spy), opts)
	byConfig, byEvents := shardOf(t, configured, opts), shardOf(t, pluginRule(spy), opts)
	evaluated(t, byEvents, intBatch(slices.Repeat([]int64{secret}, 1000)...))
	if !finds(byConfig) || !finds(byEvents) {
		t.Fatal("the plugin cannot find the secret even where it is")
	}
	if finds(earlier) || finds(shardOf(t, pluginRule(spy), opts)) {
		t.Error("a rule set sees the data of one that runs beside it")
	}
	byConfig.Close()
	byEvents.Close()
	if finds(shardOf(t, pluginRule(spy), opts)) {
		t.Error("a rule set sees the data of one that has ended")
	}

	cache, files := os.DirFS(opts.CacheDir), 0
	err := fs.WalkDir(cache, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		files++
		data, err := fs.ReadFile(cache, path)
		if bytes.Contains(data, []byte(word)) {
			t.Errorf("%s holds the secret", path)
		}
		return err
	})
	if err != nil || files == 0 {
		t.Errorf("the cache has %d files: %v", files, err)
	}
}
