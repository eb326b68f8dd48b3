package host

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
)

// PluginOptions configure a plugin that is examined without a rule file. The
// zero value gives what a rule file that names only its path would.
type PluginOptions struct {
	// Config is the plugin's config, as JSON. The default is null.
	Config []byte
	// Memory is the limit of an instance, in bytes. The default is 64 MiB.
	Memory int64
	// CacheDir and Logger are as in [Options].
	CacheDir string
	Logger   *slog.Logger
}

func (o PluginOptions) compile(ctx context.Context, wasm []byte) (*sandbox.Module, error) {
	return sandbox.Compile(ctx, wasm, sandbox.Options{Name: "plugin", Config: o.Config, Memory: o.Memory, CacheDir: o.CacheDir, Logger: o.Logger})
}

// PluginInfo describes a plugin.
type PluginInfo struct {
	Functions []abi.Function `json:"functions"`
	// Imports are the host's functions that it may call, such as sluice.log, sorted.
	Imports []string `json:"imports"`
	Bytes   int      `json:"bytes"`
	// SHA256 is the hash, in hex, by which a rule file can pin it.
	SHA256 string `json:"sha256"`
}

// InspectPlugin loads a plugin as [Load] would, and describes it.
func InspectPlugin(ctx context.Context, wasm []byte, opts PluginOptions) (*PluginInfo, error) {
	module, err := opts.compile(ctx, wasm)
	if err != nil {
		return nil, err
	}
	defer module.Close()
	return &PluginInfo{module.Manifest().Functions, module.Imports(), len(wasm), fmt.Sprintf("%x", sha256.Sum256(wasm))}, nil
}

// PluginCheck is the result of one test of one function.
type PluginCheck struct {
	Function string `json:"function"`
	Name     string `json:"name"`
	// Problem says what went wrong. It is empty if the function passed.
	Problem string `json:"problem,omitempty"`
}

// CheckPlugin tests each function of a plugin against the ABI, on generated
// values that are the same on every run. A function may fail on some of them.
// An error means that the plugin does not load, or that ctx is done.
func CheckPlugin(ctx context.Context, wasm []byte, opts PluginOptions) ([]PluginCheck, error) {
	module, err := opts.compile(ctx, wasm)
	if err != nil {
		return nil, err
	}
	defer module.Close()
	var all []PluginCheck
	for function := range module.Manifest().Functions {
		checks, err := module.Check(ctx, function)
		if err != nil {
			return nil, err
		}
		for _, check := range checks {
			all = append(all, PluginCheck(check))
		}
	}
	return all, nil
}

// PluginCost is what one function takes for a row.
type PluginCost struct {
	Function string `json:"function"`
	// NanosPerRow is that of the median batch, and includes the host's work.
	NanosPerRow float64 `json:"ns_per_row"`
	FuelPerRow  float64 `json:"fuel_per_row"`
	// Rows were measured, and Failed of them got no answer, which makes the
	// figures mostly those of failing.
	Rows   int `json:"rows"`
	Failed int `json:"failed"`
}

// BenchPlugin runs each function of a plugin for about 0.2 seconds, under the
// default limits, on batches of 8,192 plausible rows: 16-digit strings, amounts,
// recent times and short lists. An error means what it does for [CheckPlugin].
func BenchPlugin(ctx context.Context, wasm []byte, opts PluginOptions) ([]PluginCost, error) {
	module, err := opts.compile(ctx, wasm)
	if err != nil {
		return nil, err
	}
	defer module.Close()
	var costs []PluginCost
	for function := range module.Manifest().Functions {
		cost, err := module.Measure(ctx, function)
		if err != nil {
			return nil, err
		}
		costs = append(costs, PluginCost(cost))
	}
	return costs, nil
}
