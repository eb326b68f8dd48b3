// Package sandbox runs plugins of ABI version 1 on columns, within limits of
// fuel, memory, stack and time. Whatever a guest does, the cost falls on the
// rows that made it do so.
package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero/api"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host/internal/budget"
	"github.com/sluice-rules/sluice/host/internal/meter"
)

// MaxModuleBytes is the size of the largest module that Compile takes.
const MaxModuleBytes = 64 << 20

// The defaults of [Options].
const (
	DefaultFuelPerRow  = 200_000
	DefaultFuelPerByte = 10_000
)

const (
	defaultMemory = 64 << 20
	maxMemory     = 2 << 30
	// maxFuelRate keeps the fuel for any batch within an int64.
	maxFuelRate = 1_000_000_000
)

// Options configures a plugin. A limit of zero takes its default.
type Options struct {
	// Name names the plugin in its log.
	Name string
	// Config is the JSON that each instance is configured with. Empty means null.
	Config []byte
	// Memory is the most linear memory that an instance may have, in bytes. Default 64 MiB.
	Memory int64
	// Quota, if set, pays for the instances, and may lower the default of Memory.
	Quota *Quota
	// Account, if set, pays for the compiled code. Its owner gives that back.
	Account *budget.Account
	// FuelPerRow and FuelPerByte are the fuel that a call earns for each row
	// and for each byte of its arguments. Defaults 200,000 and 10,000.
	FuelPerRow, FuelPerByte int64
	// Logger takes what the plugin logs or prints. Nil discards it.
	Logger *slog.Logger
	// CacheDir keeps machine code between runs, so only trusted users may be
	// able to write to it. If it is empty or unusable, nothing is kept.
	CacheDir string
}

// Module is a compiled plugin. It is safe for concurrent use.
type Module struct {
	opts Options
	log  *guestLog
	code
	manifest abi.Manifest
	stock    *stock // nil without a quota, when each Caller keeps an instance
}

// Compile validates, meters and compiles a module, within limits of time and memory.
// It starts one instance to read the manifest and try the configuration.
func Compile(ctx context.Context, wasm []byte, opts Options) (*Module, error) {
	if err := opts.resolve(); err != nil {
		return nil, err
	}
	if len(wasm) > MaxModuleBytes {
		return nil, fmt.Errorf("the module has %d bytes; the limit is %s", len(wasm), byteSize(MaxModuleBytes))
	}
	m := &Module{opts: opts, log: &guestLog{logger: opts.Logger, plugin: opts.Name}}
	err := m.loadCode(ctx, wasm)
	if err == nil {
		err = m.reserveMemory()
	}
	if err == nil {
		err = m.load(ctx)
	}
	if err != nil {
		m.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return m, nil
}

func (m *Module) reserveMemory() (err error) {
	opts := &m.opts
	opts.Memory = cmp.Or(opts.Memory, opts.Quota.defaultMemory(m.MemoryBytes))
	if m.MemoryBytes > opts.Memory {
		return fmt.Errorf("the module needs %s to start, and its memory limit is %s", byteSize(m.MemoryBytes), byteSize(opts.Memory))
	}
	if opts.Quota != nil {
		// Tables count in whole MiB, so that an ordinary module takes just its limit.
		m.stock, err = opts.Quota.reserve(opts.Memory + m.InstanceBytes>>20<<20)
	}
	return err
}

func (o *Options) resolve() error {
	if o.Memory < 0 || o.Memory > maxMemory {
		return fmt.Errorf("the memory limit must be positive and at most %s", byteSize(maxMemory))
	}
	if min(o.FuelPerRow, o.FuelPerByte) < 0 || max(o.FuelPerRow, o.FuelPerByte) > maxFuelRate {
		return fmt.Errorf("fuel per row and per byte must be positive and at most %d", maxFuelRate)
	}
	o.FuelPerRow = cmp.Or(o.FuelPerRow, DefaultFuelPerRow)
	o.FuelPerByte = cmp.Or(o.FuelPerByte, DefaultFuelPerByte)
	o.Config = bytes.Clone(o.Config)
	if len(o.Config) == 0 {
		o.Config = []byte("null")
	}
	return nil
}

func (m *Module) load(ctx context.Context) error {
	if err := m.link(ctx); err != nil {
		return err
	}
	if err := m.checkExports(); err != nil {
		return err
	}
	in := newInstance(m, new(clock))
	defer in.close()
	if f := in.start(ctx); f != nil {
		return fmt.Errorf("the plugin did not start: %s", f.reason)
	}
	text, f := in.describe()
	if f != nil {
		return fmt.Errorf("%s failed: %s", abi.ExportDescribe, f.reason)
	}
	var err error
	if m.manifest, err = abi.ParseManifest(text); err != nil {
		return err
	}
	if f := in.configure(); f != nil {
		return fmt.Errorf("the plugin did not take its config: %s", f.reason)
	}
	return nil
}

var guestExports = []struct {
	name     string
	sig      signature
	optional bool
}{
	{abi.ExportDescribe, ":I", false},
	{abi.ExportWindow, "i:i", false},
	{abi.ExportCall, "iiii:i", false},
	{abi.ExportInitialize, ":", true},
	{abi.ExportConfigure, "ii:i", true},
}

func (m *Module) checkExports() error {
	exported := m.compiled.ExportedFunctions()
	for _, want := range guestExports {
		switch f, ok := exported[want.name]; {
		case !ok && !want.optional:
			return fmt.Errorf("the module does not export %s, so it is not a plugin of ABI version %d", want.name, abi.Version)
		case ok && !want.sig.matches(f):
			return fmt.Errorf("the module's export %s must have the type %s", want.name, want.sig)
		}
	}
	if m.compiled.ExportedMemories()[abi.ExportMemory] == nil {
		return fmt.Errorf("the module does not export its memory as %q", abi.ExportMemory)
	}
	if exported["_start"] != nil && exported[abi.ExportInitialize] == nil {
		return errors.New("the module is a command, not a library; in Go, build it with -buildmode=c-shared")
	}
	return nil
}

// Manifest returns the plugin's functions. The caller must not change it.
func (m *Module) Manifest() abi.Manifest { return m.manifest }

// Imports returns the functions that the plugin imports, each as module.name, in order of name.
func (m *Module) Imports() []string {
	var names []string
	for _, f := range m.compiled.ImportedFunctions() {
		if module, name, _ := f.Import(); module != meter.TickModule {
			names = append(names, module+"."+name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Close frees the compiled code. Close the module's Callers first.
func (m *Module) Close() error {
	if m.stock != nil {
		m.stock.close()
	}
	return m.close()
}

// signature is a function type: parameters, a colon and results, with i for
// i32 and I for i64.
type signature string

func (s signature) types() (params, results []api.ValueType) {
	text := strings.NewReplacer("i", string(rune(api.ValueTypeI32)), "I", string(rune(api.ValueTypeI64))).Replace(string(s))
	params, results, _ = bytes.Cut([]byte(text), []byte(":"))
	return params, results
}

func (s signature) matches(f api.FunctionDefinition) bool {
	params, results := s.types()
	return slices.Equal(params, f.ParamTypes()) && slices.Equal(results, f.ResultTypes())
}

func (s signature) String() string {
	text := strings.NewReplacer("i", "i32 ", "I", "i64 ", ":", ") -> (").Replace(string(s))
	return strings.ReplaceAll("("+text+")", " )", ")")
}

func byteSize(n int64) string {
	if n >= 1<<20 {
		return fmt.Sprintf("%.4g MiB", float64(n)/(1<<20))
	}
	return fmt.Sprintf("%.4g KiB", float64(n)/(1<<10))
}
