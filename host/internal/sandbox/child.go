package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sluice-rules/sluice/host/internal/budget"
)

// The compiler's time and memory can grow with the square of a function's size, or
// faster, and nothing stops it within a function. So it runs in a child process:
// this program again, which childVariable turns into a compiler before main starts.
const (
	childVariable = "SLUICE_PLUGIN_COMPILER"
	// inProcessVariable is for a program that cannot start itself, and trusts its plugins.
	inProcessVariable = "SLUICE_COMPILE_IN_PROCESS"

	// The child exits with these when it refuses the module, and when it cannot write to its folder.
	exitRefused, exitNotCached = 3, 4
)

// A module's limits grow with its size, so that a small one that is contrived ends early.
const (
	baseCompileMemory, compileMemoryPerByte = 512 << 20, 64
	baseCompileTime, compileTimePerMiB      = 10 * time.Second, 20 * time.Second
	// No child has more than a quarter of the process's memory, taken within these bounds.
	minCompileMemory, maxCompileMemory = 192 << 20, 2 << 30
)

// compileOrder is what a child is told. The module follows on its standard input.
type compileOrder struct {
	Entry cacheEntry
	Bytes int
	// Memory limits the child's bytes, and Time its use of the processors.
	Memory int64
	Time   time.Duration
}

// compilers has the most memory that a child may use, and a place for each child that
// may run at once. There are at least two, since a tenant loads one module at a time.
var compilers = sync.OnceValues(func() (int64, chan struct{}) {
	total := budget.ProcessLimit()
	memory := min(max(total/4, minCompileMemory), maxCompileMemory)
	return memory, make(chan struct{}, max(min(total/2/memory, int64(runtime.GOMAXPROCS(0)/2)), 2))
})

func newCompileOrder(entry cacheEntry, size int) compileOrder {
	most, _ := compilers()
	return compileOrder{
		Entry: entry, Bytes: size,
		Memory: min(baseCompileMemory+compileMemoryPerByte*int64(size), most),
		Time:   baseCompileTime + compileTimePerMiB*time.Duration(size)/(1<<20),
	}
}

// canStartChild is false in a shared library, whose executable is another program.
var canStartChild = sync.OnceValue(func() bool {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-buildmode" {
				return setting.Value == "exe" || setting.Value == "pie"
			}
		}
	}
	return true
})

// compileWithin does what compileInto does, within the limits of an order. When it
// returns, the work has stopped.
func compileWithin(ctx context.Context, wasm []byte, order compileOrder) error {
	if os.Getenv(inProcessVariable) != "" || !canStartChild() {
		return compileInto(ctx, wasm, order.Entry)
	}
	_, places := compilers()
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
	case <-ctx.Done():
		return ctx.Err()
	}
	output, err := runChild(ctx, wasm, order)
	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil || ctx.Err() != nil:
		return ctx.Err()
	case !ran:
		return fmt.Errorf("cannot start a process to compile it: %w; set %s=1 if you trust your plugins", err, inProcessVariable)
	case exit.ExitCode() == exitRefused:
		return errors.New(string(output[bytes.LastIndexByte(output, '\n')+1:]))
	case exit.ExitCode() == exitNotCached:
		return errNotCached
	}
	cause, _, _ := bytes.Cut(exit.Stderr, []byte("\n"))
	return errors.New(strings.TrimSuffix(fmt.Sprintf("the compiler ended with %v: %s", exit, printable(cause)), ": "))
}

func runChild(ctx context.Context, wasm []byte, order compileOrder) (output []byte, err error) {
	// This path is the running program even after an upgrade has replaced its file.
	self := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	text, err := json.Marshal(order)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Args[0], cmd.Env = "sluice-plugin-compiler", append(os.Environ(), childVariable+"="+string(text))
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// The pipe stays open, so that the child can tell when this process has ended.
	// If the write fails, the child's exit says why.
	go func() { _, _ = stdin.Write(wasm) }()
	return cmd.Output()
}

func init() {
	if text := os.Getenv(childVariable); text != "" {
		exitChild(runOrder(text))
	}
}

// runOrder is the life of a child.
func runOrder(text string) error {
	var order compileOrder
	if err := json.Unmarshal([]byte(text), &order); err != nil {
		return fmt.Errorf("%s is for Sluice's own use: %w", childVariable, err)
	}
	// If Linux runs out of memory all the same, it is to end this process and not its parent.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	// Each worker keeps the memory of its largest function, and the watch needs a turn beside them.
	runtime.GOMAXPROCS(min(max(runtime.GOMAXPROCS(0), 2), 4))
	debug.SetGCPercent(100)
	debug.SetMemoryLimit(order.Memory * 3 / 4)
	go func() { exitChild(order.watch()) }()

	wasm := make([]byte, order.Bytes)
	if _, err := io.ReadFull(os.Stdin, wasm); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		exitChild(errors.New("the parent process has ended"))
	}()
	return compileInto(context.Background(), wasm, order.Entry)
}

// watch returns when the process has passed a limit.
func (o compileOrder) watch() error {
	const advice = "; make it or its largest functions smaller"
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for {
		time.Sleep(5 * time.Millisecond)
		metrics.Read(samples)
		if int64(samples[0].Value.Uint64()-samples[1].Value.Uint64()) > o.Memory {
			return fmt.Errorf("compiling the module needs more than its limit of %s of memory%s", byteSize(o.Memory), advice)
		}
		if processorTime() > o.Time {
			return fmt.Errorf("compiling the module needs more than its limit of %.0f seconds of processor time%s", o.Time.Seconds(), advice)
		}
	}
}

// exiting lets one goroutine say why the child ends.
var exiting sync.Mutex

// exitChild skips the hooks of os.Exit, with which the race detector waits for a second.
func exitChild(err error) {
	exiting.Lock()
	switch {
	case err == nil:
		syscall.Exit(0)
	case errors.Is(err, errNotCached):
		syscall.Exit(exitNotCached)
	}
	// Other packages may have printed as they were initialised, so the reason is the last line.
	fmt.Print("\n", printable([]byte(err.Error())))
	syscall.Exit(exitRefused)
}
