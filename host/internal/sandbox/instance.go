package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host/internal/meter"
)

const (
	// startFuel is for starting an instance, and again for configuring it.
	startFuel = 400_000_000
	// maxCallTime stops a guest whose work is far slower than its fuel suggests.
	maxCallTime   = 10 * time.Second
	maxStackBytes = 8 << 20
)

// failure is why a guest gave no answer.
type failure struct {
	reason string
	// orderly means that the guest itself reported it and returned, so the
	// instance is still usable.
	orderly bool
}

func failf(format string, args ...any) *failure {
	return &failure{reason: fmt.Sprintf(format, args...)}
}

// errStopped unwinds a guest from a host function; instance.stopped has the cause.
var errStopped = errors.New("stopped by the host")

type instanceKey struct{}

// instance is one running copy of a plugin. It is not used after a failure
// that is not orderly.
type instance struct {
	module  *Module
	clock   *clock          // of the Caller that had it last
	bound   context.Context // leads host functions to this instance
	guest   api.Module
	memory  linearMemory
	counter api.MutableGlobal
	call    api.Function
	stack   [4]uint64
	random  uint64 // the state of the guest's random numbers
	used    bool   // it has been given rows

	// The window starts at base, which is aligned for buffers.
	base, capacity int64

	// The state of one piece of work, which begin resets.
	ctx      context.Context
	limit    int64 // its fuel
	reserve  int64 // the part of limit that the guest's counter has not had yet
	deadline time.Time
	stopped  *failure
	message  string // from the fail import
	console  console
}

func newInstance(m *Module, clock *clock) *instance {
	in := &instance{module: m, clock: clock}
	in.bound = context.WithValue(context.Background(), instanceKey{}, in)
	in.console.log = m.log
	return in
}

// start runs the module's start function and _initialize.
func (in *instance) start(ctx context.Context) *failure {
	if err := in.memory.reserve(in.module.opts.Memory); err != nil {
		return failf("the host has no memory for an instance: %v", err)
	}
	in.begin(ctx, startFuel)
	guest, err := in.module.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.bound, &in.memory),
		in.module.compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil {
		return in.explain(err)
	}
	in.guest = guest
	in.counter = guest.ExportedGlobal(meter.CounterExport).(api.MutableGlobal)
	in.call = guest.ExportedFunction(abi.ExportCall)
	if initialize := guest.ExportedFunction(abi.ExportInitialize); initialize != nil {
		return in.invoke(initialize)
	}
	return nil
}

// dropStack frees the call stack, which the runtime otherwise keeps at the largest size that it had.
func (in *instance) dropStack() { in.call = in.guest.ExportedFunction(abi.ExportCall) }

// describe returns the manifest, which lies in the guest's memory.
func (in *instance) describe() ([]byte, *failure) {
	if f := in.invoke(in.guest.ExportedFunction(abi.ExportDescribe)); f != nil {
		return nil, f
	}
	address, length := uint32(in.stack[0]>>32), uint32(in.stack[0])
	text, ok := in.memory.slice(int64(address), int64(length))
	if !ok {
		return nil, badAddress(abi.ExportDescribe, address, int64(length))
	}
	return text, nil
}

func (in *instance) configure() *failure {
	configure := in.guest.ExportedFunction(abi.ExportConfigure)
	config := in.module.opts.Config
	if configure == nil {
		if text := string(config); text != "" && text != "null" && text != "{}" {
			return failf("it is given a config, but does not export %s to take one", abi.ExportConfigure)
		}
		return nil
	}
	in.begin(in.ctx, startFuel)
	if f := in.growWindow(int64(len(config))); f != nil {
		return f
	}
	copy(in.memory.data[in.base:], config)
	return in.invokeForStatus(configure, in.base, int64(len(config)))
}

// growWindow replaces the window with one that holds size bytes.
func (in *instance) growWindow(size int64) *failure {
	in.capacity = 0
	asked := size + abi.BufferAlignment - abi.WindowAlignment
	if asked > in.module.opts.Memory {
		return failf("%s of input does not fit the memory limit of %s", byteSize(size), byteSize(in.module.opts.Memory))
	}
	if f := in.invoke(in.guest.ExportedFunction(abi.ExportWindow), asked); f != nil {
		return f
	}
	address := uint32(in.stack[0])
	if address == 0 {
		return failf("the plugin has no room for %s of input (its memory limit is %s)", byteSize(size), byteSize(in.module.opts.Memory))
	}
	if _, ok := in.memory.slice(int64(address), asked); !ok {
		return badAddress(abi.ExportWindow, address, asked)
	}
	if address%abi.WindowAlignment != 0 {
		return failf("bad address from %s: %#x is not a multiple of %d", abi.ExportWindow, address, abi.WindowAlignment)
	}
	in.base, in.capacity = padded(int64(address)), size
	return nil
}

func badAddress(from string, address uint32, length int64) *failure {
	return failf("bad address from %s: %d bytes at %#x lie outside the plugin's memory", from, length, address)
}

// begin starts a piece of work: the invocations that follow share its fuel.
func (in *instance) begin(ctx context.Context, fuel int64) {
	in.ctx, in.limit, in.reserve = ctx, fuel, fuel
	in.deadline, in.message, in.memory.refused = time.Time{}, "", false
	in.console.forget()
}

// spent returns the fuel used since begin. After a trap it is rounded up to a grant.
func (in *instance) spent() int64 { return in.limit - max(in.reserve, 0) }

// invoke calls an export, and leaves its result in stack[0].
func (in *instance) invoke(export api.Function, params ...int64) *failure {
	for i, p := range params {
		in.stack[i] = uint64(p)
	}
	in.counter.Set(uint64(in.grant(0)))
	err := export.CallWithStack(in.bound, in.stack[:])
	in.console.flush()
	if err != nil {
		return in.explain(err)
	}
	in.reserve += meter.Counter(in.counter.Get()).Fuel()
	return nil
}

func (in *instance) invokeForStatus(export api.Function, params ...int64) *failure {
	if f := in.invoke(export, params...); f != nil {
		return f
	}
	switch status := int32(in.stack[0]); {
	case status == 0:
		return nil
	case in.memory.refused:
		return in.outOfMemory()
	case in.message == "":
		in.message = fmt.Sprintf("the plugin returned error status %d", status)
	}
	return &failure{reason: in.message, orderly: true}
}

// grant moves fuel from the reserve to a counter.
func (in *instance) grant(c meter.Counter) meter.Counter {
	fuel := min(max(in.reserve, 0), meter.MaxGrant)
	in.reserve -= fuel
	return c.WithFuel(fuel)
}

// tick runs each time that the guest has used up a grant. Being a Go function,
// it also lets the scheduler and the collector stop this goroutine.
func (in *instance) tick(c meter.Counter) meter.Counter {
	if c.StackBytes() > maxStackBytes {
		in.stop(failf("stack overflow: the plugin's calls nest deeper than %s", byteSize(maxStackBytes)))
	}
	in.charge(-c.Fuel())
	return in.grant(c)
}

// charge takes fuel from the reserve, and stops a guest that may not go on.
func (in *instance) charge(fuel int64) {
	in.reserve -= fuel
	if in.reserve < 0 {
		in.stop(failf("out of fuel: the plugin did not finish within %d units", in.limit))
	}
	in.clock.yield()
	if err := in.ctx.Err(); err != nil {
		in.stop(failf("%v", err))
	}
	if now := in.clock.now(); in.deadline.IsZero() {
		in.deadline = now.Add(maxCallTime)
	} else if now.After(in.deadline) {
		in.stop(failf("out of time: the plugin did not finish within %v", maxCallTime))
	}
}

// stop ends the guest's call from within a host function.
func (in *instance) stop(f *failure) {
	in.stopped = f
	panic(errStopped)
}

func (in *instance) outOfMemory() *failure {
	return failf("the plugin reached its memory limit of %s", byteSize(in.module.opts.Memory))
}

// explain words an error of the runtime, with the guest's last words if it had any.
func (in *instance) explain(err error) *failure {
	if in.memory.refused {
		return in.outOfMemory()
	}
	f := in.stopped
	if f == nil {
		trap, _, _ := strings.Cut(err.Error(), "\n")
		f = failf("trap: %s", printable([]byte(strings.Replace(trap, "wasm error: ", "", 1))))
	}
	if in.message != "" {
		return failf("%s (%s)", in.message, f.reason)
	}
	if words := in.console.lastWords(); words != "" {
		return failf("%s (%s)", words, f.reason)
	}
	return f
}

func (in *instance) close() error {
	var err error
	if in.guest != nil {
		err = in.guest.Close(context.Background())
	}
	return errors.Join(err, in.memory.release())
}
