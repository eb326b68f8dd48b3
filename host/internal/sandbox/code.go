package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/sluice-rules/sluice/host/internal/meter"
)

// errNotCached says that a cache entry cannot be written, or is missing or damaged.
var errNotCached = errors.New("the compiled module is not in the cache")

// code is a module's machine code, in a runtime of its own.
type code struct {
	meter.Needs
	cache    wazero.CompilationCache // nil without one
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
}

// open compiles a metered module. If the entry has its machine code, that is taken
// instead, and otherwise it is added.
func (c *code) open(ctx context.Context, metered meter.Module, entry cacheEntry) (err error) {
	config := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2).WithDebugInfoEnabled(false)
	if entry != "" {
		if c.cache, err = wazero.NewCompilationCacheWithDir(string(entry)); err != nil {
			return errNotCached
		}
		config = config.WithCompilationCache(c.cache)
	}
	c.Needs, c.runtime = metered.Needs, wazero.NewRuntimeWithConfig(context.Background(), config)
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the module cannot be compiled: %v", p)
		}
	}()
	// With only one worker the compiler does not look at ctx.
	c.compiled, err = c.runtime.CompileModule(experimental.WithCompilationWorkers(ctx, max(runtime.GOMAXPROCS(0), 2)), metered.Wasm)
	if _, onDisk := errors.AsType[*fs.PathError](err); onDisk {
		return errNotCached
	}
	if err != nil {
		return fmt.Errorf("the module is not valid: %s", printable([]byte(err.Error())))
	}
	return nil
}

func (c *code) close() (err error) {
	if c.runtime != nil {
		err = c.runtime.Close(context.Background())
	}
	if c.cache != nil {
		err = errors.Join(err, c.cache.Close(context.Background()))
	}
	return err
}

// compileInto meters and compiles a module, and fills the entry if there is one.
func compileInto(ctx context.Context, wasm []byte, entry cacheEntry) error {
	metered, err := meter.Rewrite(wasm)
	if err != nil {
		return err
	}
	if entry != "" && entry.write(metered) != nil {
		return errNotCached
	}
	var c code
	defer c.close()
	return c.open(ctx, metered, entry)
}

// loadCode takes the code from the cache, or has it compiled into the first folder
// that can be written to.
func (m *Module) loadCode(ctx context.Context, wasm []byte) error {
	entry := cacheEntryFor(m.opts.CacheDir, wasm)
	if entry != "" {
		if err := m.readCode(entry); !errors.Is(err, errNotCached) {
			entry.touch()
			return err
		}
		if err := m.compileCode(ctx, wasm, entry); !errors.Is(err, errNotCached) {
			return err
		}
	}
	if err := m.compileCode(ctx, wasm, ""); !errors.Is(err, errNotCached) {
		return err
	}
	// With no folder, all that a child can do is show that compiling stays within the limits.
	if err := compileWithin(ctx, wasm, newCompileOrder("", len(wasm))); err != nil {
		return err
	}
	metered, err := meter.Rewrite(wasm)
	if err != nil {
		return err
	}
	// Machine code is about three times the size of its source.
	if err := m.charge(keptBytes(metered, 4*int64(len(metered.Wasm)))); err != nil {
		return err
	}
	return m.open(ctx, metered, "")
}

// compileCode has the module compiled into a new folder, which then becomes the
// entry. Without an entry the folder is a temporary one.
func (m *Module) compileCode(ctx context.Context, wasm []byte, entry cacheEntry) error {
	draft, err := entry.draft()
	if err != nil {
		return errNotCached
	}
	defer os.RemoveAll(string(draft))
	if err := compileWithin(ctx, wasm, newCompileOrder(draft, len(wasm))); err != nil {
		return err
	}
	err = m.readCode(draft)
	if entry != "" && !errors.Is(err, errNotCached) {
		entry.replace(draft)
		entry.prune(maxCacheBytes)
	}
	return err
}

// readCode loads an entry, and never compiles.
func (m *Module) readCode(entry cacheEntry) error {
	// The files are read, and the runtime then makes a copy to keep.
	files := entry.bytes()
	if err := m.charge(files); err != nil {
		return err
	}
	defer m.opts.Account.Refund(int(files))
	metered, ok := entry.read()
	if !ok {
		return errNotCached
	}
	kept := keptBytes(metered, files)
	if err := m.charge(kept); err != nil {
		return err
	}
	// The runtime looks at its context only when it has to compile.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	if m.open(ended, metered, entry) != nil {
		_ = m.close() // It holds nothing yet.
		m.code = code{}
		m.opts.Account.Refund(int(kept))
		return errNotCached
	}
	return nil
}

// keptBytes is what a loaded module takes with one instance, but for that one's memory.
// files is the size of the metered module and its machine code together.
func keptBytes(metered meter.Module, files int64) int64 {
	const runtimeBytes = 128 << 10
	return runtimeBytes + files + metered.CodeBytes + metered.InstanceBytes
}

func (m *Module) charge(bytes int64) error {
	if !m.opts.Account.Try(int(bytes)) {
		return fmt.Errorf("not enough memory for the compiled module, which needs %s more; unload other rules, or give Sluice more memory", byteSize(bytes))
	}
	return nil
}
