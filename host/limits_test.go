package host_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

func limitedPlugin(fault, limits string) folder {
	files := pluginRule(wasmtest.Plugin(fault).Bytes())
	files["rules.yaml"] = strings.Replace(files["rules.yaml"], "p.wasm", "p.wasm, limits: {"+limits+"}", 1)
	return files
}

func loadWithin(t *testing.T, files folder, limits host.Limits) (*host.Ruleset, error) {
	rules, err := host.Load("rules.yaml", host.Options{Resolver: files, Limits: limits})
	if err == nil {
		t.Cleanup(func() { rules.Close() })
	}
	return rules, err
}

func mustLoadWithin(t *testing.T, files folder, limits host.Limits) *host.Ruleset {
	t.Helper()
	rules, err := loadWithin(t, files, limits)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func expectUsed(t *testing.T, budget *host.Budget, want int64) {
	t.Helper()
	if used, _ := budget.Bytes(); used != want {
		t.Errorf("%d bytes are in use, want %d", used, want)
	}
}

func TestAFileLoadsUpToItsLimits(t *testing.T) {
	two := folder{"a.csv": "value\nx\ny\n", "rules.yaml": `lookups: {a: {type: string_set, path: a.csv}, b: {type: string_set, path: a.csv}}
rules: [{id: a, conditions: {sql: v > 1}}, {id: b, conditions: {sql: v > 2}}]`}
	plugin := limitedPlugin("", "memory: 1MiB, fuel_per_row: 10, fuel_per_byte: 20")
	for _, c := range []struct {
		files      folder
		fits, less host.Limits
		want       string
	}{
		{two, host.Limits{Rules: 2}, host.Limits{Rules: 1}, "rules.yaml:2:44: the file has 2 enabled rules; the quota is 1"},
		{two, host.Limits{LookupEntries: 4}, host.Limits{LookupEntries: 3}, `"b" brings the lookups to 4 entries; the quota is 3`},
		{plugin, host.Limits{FuelPerRow: 10}, host.Limits{FuelPerRow: 9}, "fuel_per_row of 10; the quota is 9"},
		{plugin, host.Limits{FuelPerByte: 20}, host.Limits{FuelPerByte: 19}, "fuel_per_byte of 20; the quota is 19"},
		{plugin, host.Limits{PluginMemory: host.NewBudget(1 << 20)}, host.Limits{PluginMemory: host.NewBudget(1 << 19)}, "1 MiB does not fit the quota of 512 KiB"},
	} {
		mustLoadWithin(t, c.files, c.fits)
		_, err := loadWithin(t, c.files, c.less)
		if _, ok := errors.AsType[*host.LoadError](err); !ok || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestDefaultsAreLoweredToFit(t *testing.T) {
	limits := host.Limits{FuelPerRow: 7, FuelPerByte: 1, PluginMemory: host.NewBudget(4 << 20)}
	for fault, want := range map[string]string{wasmtest.Spin: "within 5000015 units", wasmtest.FillMemory: "memory limit of 2 MiB"} {
		result := evaluated(t, shardOf(t, limitedPlugin(fault, ""), host.Options{Limits: limits}), intBatch(-1))
		if got := result.Rejected(); len(got) != 1 || !strings.Contains(got[0].Reason, want) {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestPluginMemoryIsSharedAndGivenBack(t *testing.T) {
	limits, files := host.Limits{PluginMemory: host.NewBudget(2 << 20)}, limitedPlugin("", "memory: 1MiB")
	broken := limitedPlugin("", "memory: 1MiB")
	broken["rules.yaml"] = strings.Replace(broken["rules.yaml"], "positive", "absent", 1)
	if _, err := loadWithin(t, broken, limits); err == nil {
		t.Error("an unknown function loaded")
	}
	first, second := mustLoadWithin(t, files, limits), mustLoadWithin(t, files, limits)
	if _, err := loadWithin(t, files, limits); err == nil || !strings.Contains(err.Error(), "loaded plugins hold 2 MiB") {
		t.Errorf("got %v", err)
	}
	first.Close()
	first.Close()
	expectUsed(t, limits.PluginMemory, 1<<20)
	second.Close()
	expectUsed(t, limits.PluginMemory, 0)
}

// pacer calls a function at each chance to yield.
type pacer func()

func (p pacer) Yield() time.Duration {
	began := time.Now()
	p()
	return time.Since(began)
}

func (pacer) Idle(wait func()) { wait() }

func TestALoadTakesBackMemoryThatInstancesBorrowed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	limits, files := host.Limits{PluginMemory: host.NewBudget(2 << 20)}, limitedPlugin("", "memory: 1MiB")
	rules := mustLoadWithin(t, files, limits)
	outer, inner := rules.NewShard(), rules.NewShard()
	if _, err := outer.EvaluateStep(t.Context(), intBatch(1), host.Step{Pacer: pacer(func() { evaluated(t, inner, intBatch(1)) })}); err != nil {
		t.Fatal(err)
	}
	expectUsed(t, limits.PluginMemory, 2<<20)
	mustLoadWithin(t, files, limits)
	expectUsed(t, limits.PluginMemory, 2<<20)
}

func TestShardsTakeTurnsAtOneInstance(t *testing.T) {
	limits := host.Limits{PluginMemory: host.NewBudget(1 << 20)}
	files := limitedPlugin(wasmtest.Trap, "memory: 1MiB")
	wasm := wasmtest.Plugin(wasmtest.Trap)
	wasm.Data = strings.Replace(wasm.Data, "}]", `},{"name":"again","args":["int64"],"returns":"bool"}]`, 1)
	files["p.wasm"] = string(wasm.With(wasmtest.Func{Export: "sluice_describe", Type: ":I", Code: fmt.Sprint("i64.const ", len(wasm.Data))}).Bytes())
	// The second rule's call could use the column that the first placed.
	files["rules.yaml"] = strings.Replace(files["rules.yaml"], "}}]", "}}, {id: s, conditions: {sql: p.again(v)}}]", 1)
	rules := mustLoadWithin(t, files, limits)
	var shards sync.WaitGroup
	for i := range 4 {
		shards.Go(func() {
			shard, values := rules.NewShard(), []int64{0, 0, 0, 0, 0}
			defer shard.Close()
			values[i], values[4] = 1, -int64(i%2)
			for range 100 {
				result, err := shard.EvaluateStep(t.Context(), intBatch(values...), host.Step{Pacer: pacer(runtime.Gosched)})
				if err != nil || result.Matches(0)[0] != 1<<i || result.Matches(1)[0] != 1<<i || len(result.Rejected()) != i%2 {
					t.Errorf("shard %d is wrong: %v", i, err)
					return
				}
				expectUsed(t, limits.PluginMemory, 1<<20)
			}
		})
	}
	shards.Wait()
}

func TestAPauseCountsAgainstNoLimitOfAPlugin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shard := shardOf(t, limitedPlugin(wasmtest.Spin, ""), host.Options{})
		result, err := shard.EvaluateStep(t.Context(), intBatch(-1, 1), host.Step{Pacer: pacer(func() { time.Sleep(time.Minute) })})
		if err != nil {
			t.Fatal(err)
		}
		if got := result.Rejected(); len(got) != 1 || !strings.Contains(got[0].Reason, "out of fuel") || result.PluginTime(0) != 0 {
			t.Errorf("got %+v after %v", got, result.PluginTime(0))
		}
	})
}

func TestCancellingStopsASpinningPluginAtItsNextTick(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ticks := 0
	shard := shardOf(t, limitedPlugin(wasmtest.Spin, "fuel_per_row: 1000000000"), host.Options{})
	_, err := shard.EvaluateStep(ctx, intBatch(-1, -1, -1), host.Step{Pacer: pacer(func() {
		ticks++
		if ticks == 50 {
			cancel()
		}
	})})
	if !errors.Is(err, context.Canceled) || ticks != 50 {
		t.Errorf("got %v after %d ticks", err, ticks)
	}
}

// deaf is a resolver that ignores its context, and takes an hour over a second plugin.
type deaf struct{ folder }

func (d deaf) Read(ctx context.Context, kind host.FileKind, path string) ([]byte, error) {
	if path == "slow.wasm" {
		time.Sleep(time.Hour)
	}
	return d.folder.Read(ctx, kind, path)
}

func TestAnAbandonedLoadReturnsAtOnceAndFreesWhatItMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files, budget := limitedPlugin("", "memory: 1MiB"), host.NewBudget(1<<30)
		files["rules.yaml"] = strings.Replace(files["rules.yaml"], "}}}", "}}, q: {path: slow.wasm}}", 1)
		files["slow.wasm"] = files["p.wasm"]
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		_, err := host.LoadContext(ctx, "rules.yaml", host.Options{Resolver: deaf{files}, Limits: host.Limits{PluginMemory: budget}})
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		expectUsed(t, budget, 1<<20)
		time.Sleep(time.Hour)
		expectUsed(t, budget, 0)
	})
}
