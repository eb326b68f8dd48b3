package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/host/internal/budget"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

// withFunction returns a plugin that has one more function, of one parameter.
func withFunction(locals, globals int, code string) []byte {
	m := wasmtest.Plugin("").With(wasmtest.Func{Export: "odd", Type: "i:", Locals: strings.Repeat("i", locals), Code: code})
	m.Globals += globals
	return m.Bytes()
}

// merging sets n locals within n ifs, so the compiler has n values to merge at each end.
func merging(n int) []byte {
	var set, use strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&set, "local.get 0 local.set %d ", i)
		fmt.Fprintf(&use, "local.get %d global.set 0 ", i)
	}
	return withFunction(n, 0, strings.Repeat("local.get 0 if ", n)+set.String()+strings.Repeat("end ", n)+use.String())
}

// nested takes the compiler minutes, and little memory.
func nested() []byte {
	return withFunction(0, 0, strings.Repeat("block ", 99_000)+strings.Repeat("end ", 99_000))
}

func needChild(t *testing.T) {
	if os.Getenv(inProcessVariable) != "" {
		t.Skip(inProcessVariable, "is set, as under an emulator, so compiling has no limits")
	}
}

func TestCompilingEndsAtItsLimits(t *testing.T) {
	needChild(t)
	small, quick := compileOrder{Memory: 64 << 20, Time: time.Hour}, compileOrder{Memory: 1 << 30, Time: 200 * time.Millisecond}
	for name, test := range map[string]struct {
		wasm  []byte
		order compileOrder
		want  string
	}{
		"locals times blocks": {merging(6000), small, "limit of 64 MiB of memory"},
		"globals times calls": {withFunction(0, 9000, strings.Repeat("local.get 0 call 3 ", 20_000)), small, "limit of 64 MiB of memory"},
		"the meter's output":  {withFunction(0, 0, "unreachable "+strings.Repeat("loop end ", 800_000)), small, "limit of 64 MiB of memory"},
		"deep nesting":        {nested(), quick, "seconds of processor time"},
	} {
		test.order.Bytes = len(test.wasm)
		if err := compileWithin(t.Context(), test.wasm, test.order); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestAnAbandonedCompileLeavesNothingBehind(t *testing.T) {
	needChild(t)
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		// The child writes the metered module before it compiles.
		for ctx.Err() == nil {
			if found, _ := filepath.Glob(filepath.Join(dir, "*", "*", meteredFile)); len(found) > 0 {
				cancel()
			}
			time.Sleep(time.Millisecond)
		}
	}()
	if _, err := Compile(ctx, nested(), Options{CacheDir: dir}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	_, places := compilers()
	if left, _ := filepath.Glob(filepath.Join(dir, "*", "*")); len(left) > 0 || len(places) > 0 {
		t.Errorf("%d children and the folders %q are left", len(places), left)
	}
}

func TestReadingTheCacheNeverCompiles(t *testing.T) {
	wasm, opts := wasmtest.Plugin("").Bytes(), Options{CacheDir: t.TempDir()}
	compile(t, wasm, opts)
	entry := cacheEntryFor(opts.CacheDir, wasm)
	machineCode, _ := filepath.Glob(filepath.Join(string(entry), "*", "*"))
	if err := os.Remove(machineCode[0]); err != nil {
		t.Fatal(err)
	}
	memory := budget.New(1 << 30)
	m := &Module{opts: Options{Account: memory.Open(t.Context())}}
	err := m.readCode(entry)
	if used, _ := memory.Bytes(); !errors.Is(err, errNotCached) || used != 0 {
		t.Errorf("got %v, with %d bytes charged", err, used)
	}
}

func TestAModuleLoadsWithNoFolderOrNoChild(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for variable, value := range map[string]string{"TMPDIR": missing, inProcessVariable: "1"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, value)
			c := newCaller(t, compile(t, wasmtest.Plugin("").Bytes(), Options{}))
			checkBlame(t, c, callAll(t, c, "positive", signs(10, none)), none, "")
		})
	}
}

func TestCodeAndTablesAreCharged(t *testing.T) {
	m := wasmtest.Plugin("")
	m.Data, m.Pages = m.Data+strings.Repeat(" ", 2<<20), 40
	_, err := Compile(t.Context(), m.Bytes(), Options{Account: budget.New(2 << 20).Open(t.Context())})
	if err == nil || !strings.Contains(err.Error(), "not enough memory for the compiled module") {
		t.Errorf("2 MiB of data: got %v", err)
	}
	quota := &Quota{Budget: budget.New(1 << 30)}
	compile(t, wasmtest.Plugin("ref.null i32.const 1 table.grow drop").Bytes(), Options{Memory: 1 << 20, Quota: quota})
	if used, _ := quota.Budget.Bytes(); used != 3<<20 {
		t.Errorf("an instance of 1 MiB whose table can grow to 2 MiB counts as %d bytes", used)
	}
}
