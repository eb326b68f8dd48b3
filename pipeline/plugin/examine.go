package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// Options load a module as a rule file would.
type Options struct {
	Config    string `flag:"config" help:"the plugin's config, as {JSON}"`
	MemoryMiB int64  `flag:"memory-mib" min:"1" max:"2048" default:"64" help:"limit the plugin's memory to {N} MiB"`
	// CacheDir and Logger are those of [host.Options].
	CacheDir string
	Logger   *slog.Logger
}

func (o Options) host() (host.PluginOptions, error) {
	opts := host.PluginOptions{Memory: o.MemoryMiB << 20, CacheDir: o.CacheDir, Logger: o.Logger}
	if err := settings.Check(&o); err != nil {
		return opts, err
	}
	if o.Config != "" {
		opts.Config = []byte(o.Config)
		if err := json.Unmarshal(opts.Config, new(json.RawMessage)); err != nil {
			return opts, fmt.Errorf(`--config takes JSON, such as '{"limit": 3}': %w`, err)
		}
	}
	return opts, nil
}

// examine hands a module, or that of a project's folder, to one of the host's tools.
func examine[T any](ctx context.Context, path string, o Options, tool func(context.Context, []byte, host.PluginOptions) (T, error)) (result T, err error) {
	opts, err := o.host()
	if err != nil {
		return result, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, moduleFile)
		if !exists(path) {
			return result, fmt.Errorf("there is no %s; name a module, or make it with: sluice plugin build", path)
		}
	}
	wasm, err := host.LocalFiles{}.Read(ctx, host.PluginFile, path)
	if err != nil {
		return result, fmt.Errorf("cannot read the plugin: %w", err)
	}
	if result, err = tool(ctx, wasm, opts); err != nil {
		return result, fmt.Errorf("%s does not load: %w", path, err)
	}
	return result, nil
}

// Info describes a module.
type Info host.PluginInfo

// Inspect loads the module at path, which may be a project's folder.
func Inspect(ctx context.Context, path string, opts Options) (*Info, error) {
	info, err := examine(ctx, path, opts, host.InspectPlugin)
	if err != nil {
		return nil, err
	}
	info.Imports = append([]string{}, info.Imports...)
	return (*Info)(info), nil
}

// Conformance is the outcome of [Check].
type Conformance struct {
	Failed int                `json:"failed"`
	Checks []host.PluginCheck `json:"checks"`
}

// Check tests that the module at path keeps to the ABI. A failed check is no error.
func Check(ctx context.Context, path string, opts Options) (*Conformance, error) {
	checks, err := examine(ctx, path, opts, host.CheckPlugin)
	if err != nil {
		return nil, err
	}
	c := &Conformance{Checks: append([]host.PluginCheck{}, checks...)}
	for _, check := range checks {
		if check.Problem != "" {
			c.Failed++
		}
	}
	return c, nil
}

// BenchOptions configure [Bench].
type BenchOptions struct {
	Options
	Function string `flag:"function" help:"show only the function {NAME}"`
}

// Costs is the outcome of [Bench].
type Costs struct {
	Functions []host.PluginCost `json:"functions"`
}

// Bench measures the functions of the module at path, with all limits on.
func Bench(ctx context.Context, path string, opts BenchOptions) (*Costs, error) {
	measured, err := examine(ctx, path, opts.Options, host.BenchPlugin)
	if err != nil {
		return nil, err
	}
	costs, names := &Costs{}, []string{}
	for _, m := range measured {
		names = append(names, m.Function)
		if opts.Function == "" || opts.Function == m.Function {
			costs.Functions = append(costs.Functions, m)
		}
	}
	if opts.Function != "" && !slices.Contains(names, opts.Function) {
		return nil, suggest.Unknown("function", opts.Function, names)
	}
	return costs, nil
}
