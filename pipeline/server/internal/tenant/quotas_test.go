package tenant

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func inline(name string) spec.Job {
	return spec.Job{Name: name, Settings: engine.Settings{Rules: "r.yaml"}}
}

func TestQuotasOverAllJobs(t *testing.T) {
	w := newWorld(t)
	w.refused(w.PutTenant(spec.Tenant{Name: "a", Quotas: spec.Quotas{Rules: -1}}), apierror.Invalid, "quotas.rules")
	w.upload("l.csv", "value\na\nb\nc\n")
	w.upload("r.yaml", "lookups: {l: {type: string_set, path: l.csv}}\n"+over("x", 1))
	w.ok(w.put(inline("j")))
	for words, quotas := range map[string]spec.Quotas{"quota jobs": {Jobs: 1}, "quota rules": {Rules: 1}, "quota lookup_entries": {LookupEntries: 5}} {
		w.quotas(quotas)
		w.refused(w.put(inline("k")), apierror.OverQuota, words)
		// An update takes the place of what it replaces.
		update := inline("j")
		update.Buffer.Bytes = int64(len(words))
		w.ok(w.put(update))
	}
	usage := w.a.Info().Usage
	w.equal([]int64{usage.Jobs, usage.Rules, usage.LookupEntries}, []int64{1, 1, 3})

	w.quotas(spec.Quotas{Jobs: 1, BufferedBytes: 100})
	w.ok(w.putStream("s", connect.SourceDefinition{Type: connect.HTTP}))
	w.refused(w.putStream("t", connect.SourceDefinition{Type: connect.HTTP}), apierror.OverQuota, "quota jobs")
	w.refused(w.put(spec.Job{Name: "j", Settings: engine.Settings{Rules: "r.yaml"}, Buffer: spec.Buffer{Bytes: 101}}), apierror.OverQuota, "buffered_bytes")
}

func TestUploadAndDiskQuotas(t *testing.T) {
	w := newWorld(t)
	w.quotas(spec.Quotas{UploadBytes: 20_000, DiskBytes: 32_000})
	w.refused(second(w.a.PutFile("a", strings.NewReader(strings.Repeat("a", 20_001)))), apierror.TooLarge, "upload_bytes")
	w.upload("a", strings.Repeat("a", 20_000))
	w.refused(second(w.a.PutFile("b", strings.NewReader(strings.Repeat("b", 20_000)))), apierror.OverQuota, "disk_bytes")
	w.equal([]any{w.blobs(), w.a.Info().Usage.DiskBytes}, []any{1, 20_000})

	// Events that fill the disk leave room for the job that is to read them.
	w.ok(w.putStream("in", connect.SourceDefinition{Type: connect.HTTP}))
	var err error
	for pushes := 0; err == nil && pushes < 1000; pushes++ {
		_, err = w.a.Push(t.Context(), "in", []byte(strings.Repeat("{}\n", 20)))
	}
	if err == nil || !strings.Contains(err.Error(), "disk_bytes") {
		t.Fatal(err)
	}
	w.upload("r.yaml", over("x", 1))
	w.ok(w.put(inline("j")))
	w.running("j", 1)
	w.reopen()
	before := w.a.Info().Usage.DiskBytes
	w.equal(before > 28_000, true)
	w.reopen()
	w.equal(w.a.Info().Usage.DiskBytes, before)
}

func TestIngestRate(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	for range 3 {
		w.ok(w.a.admit(200_000))
	}
	w.quotas(spec.Quotas{EventsPerSecond: 1})
	// A batch over the rate passes, and is then paid off.
	w.push(make([]int, 60)...)
	w.refused(second(w.a.Push(t.Context(), "in", []byte("{}"))), apierror.Full, "events_per_second")
	w.refused(second(w.a.Evaluate(t.Context(), "j", "", []byte("{}"), false)), apierror.Full, "events_per_second")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	w.equal(w.a.ingest.pace(ended, 1) != nil, true)
	w.quotas(spec.Quotas{})
	w.ok(w.a.ingest.pace(ended, 1))
}

func TestIngestRateCountsTheEventsWithinAMessage(t *testing.T) {
	for name, c := range map[string]struct {
		stream  spec.Stream
		message string
	}{
		"file": {spec.Stream{Name: "in", Source: fileSource("in")}, "[" + strings.Repeat("{},", 4999) + "{}]\n"},
		"push": {spec.Stream{Name: "in", Source: connect.SourceDefinition{Type: connect.HTTP}, Format: spec.Format{Input: "csv", CSVColumns: []string{"amount"}}}, strings.Repeat("1\n", 5000)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.quotas(spec.Quotas{EventsPerSecond: 10})
			w.upload("rules.yaml", over("amount", 10))
			w.ok(second(w.a.PutStream(t.Context(), c.stream)))
			w.ok(w.put(plain("j")))
			if c.stream.Source.Type == connect.HTTP {
				w.ok(second(w.a.Push(t.Context(), "in", []byte(c.message))))
			} else {
				w.appendTo("in", c.message)
			}
			w.until("the decisions", func() bool { return w.status("j").Counters.Decided == 5000 })
			debt := w.refusal(w.a.admit(1), apierror.Full, "events_per_second").RetryAfter.Seconds()
			w.equal(debt > 400 && debt < 500, true)
		})
	}
}

func TestWindowQuota(t *testing.T) {
	w := newWorld(t)
	w.start(counting)
	w.evaluate(`{"card":"c"}`)
	w.equal(w.a.Info().Usage.WindowBytes > 0, true)
	w.quotas(spec.Quotas{WindowBytes: 1})
	var body []byte
	for i := range 5000 {
		body = fmt.Appendf(body, "{\"card\":\"%d\"}\n", i)
	}
	evaluation, err := w.a.Evaluate(t.Context(), "j", "", body, false)
	w.ok(err)
	w.equal(strings.Contains(encode(evaluation.Decisions[4999]), "WINDOW_STATE_FULL"), true)
}

func TestCompileTimeQuota(t *testing.T) {
	w := newWorld(t)
	rules := []byte("rules:\n")
	for i := range 5000 {
		rules = fmt.Appendf(rules, "- {id: r%d, conditions: {field: f, op: regex, value: 'a+%d'}}\n", i, i)
	}
	w.upload("r.yaml", string(rules))
	w.quotas(spec.Quotas{CompileMillis: 1})
	w.refused(w.put(inline("j")), apierror.OverQuota, "compile_millis")
}

func TestASlowCompileHoldsUpOnlyItsTenantsCompiles(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	slow := w.a
	w.ok(slow.compiling.enter(t.Context()))
	waiting := make(chan error)
	go func() { waiting <- second(slow.PutJob(t.Context(), plain("k"), Put{})) }()
	go func() { waiting <- second(slow.Try(t.Context(), spec.Trial{Rules: "rules: []", Event: []byte("{}")})) }()
	w.until("both wait", func() bool { return slow.compiling.waiting.Load() == 2 })

	w.push(11)
	w.decided("j", block)
	w.equal(w.evaluate(`{"amount":11}`), block)
	w.ok(second(slow.StopJob(t.Context(), "j")))
	w.quotas(spec.Quotas{Jobs: 10})
	w.a = w.tenant(spec.Tenant{Name: "b", Grants: grantOut})
	w.start(over("amount", 10))

	slow.compiling.leave()
	w.ok(<-waiting)
	w.ok(<-waiting)
}

func TestInlineCallsAreBounded(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	w.ok(w.a.explaining.enter(t.Context()))
	ctx, cancel := context.WithCancel(t.Context())
	errs := make(chan error, maxWaiting)
	for range maxWaiting {
		go func() { errs <- second(w.a.Explain(ctx, "j", []byte("{}"))) }()
	}
	w.until("the queue fill", func() bool { return w.a.explaining.waiting.Load() == maxWaiting })
	w.refused(second(w.a.Explain(ctx, "j", []byte("{}"))), apierror.Full, "waiting")
	w.equal(w.evaluate("{}"), approve)
	cancel()
	for range maxWaiting {
		w.refused(<-errs, apierror.Unavailable, "cancelled")
	}
}

// withPlugin gives the counting rules, and one whose plugin crashes on any event that has n.
func (w *world) withPlugin(limits string) string {
	wasm, err := os.ReadFile("../../../testdata/plugin.wasm")
	w.ok(err)
	w.upload("p.wasm", string(wasm))
	return "plugins: {p: {path: p.wasm, on_error: dead_letter, limits: {" + limits + "}}}\n" + counting +
		"\n  - {id: p, action: review, conditions: {wasm: {plugin: p, function: trap, args: [n]}}}"
}

func TestPluginQuotas(t *testing.T) {
	w := newWorld(t)
	w.start(w.withPlugin("fuel_per_row: 5000"))
	cached, err := os.ReadDir(filepath.Join(w.data, "plugins"))
	w.ok(err)
	w.equal(len(cached) > 0, true)
	w.evaluate(`{"n":2}`)
	w.equal(w.a.Info().Usage.PluginMemoryBytes > 0, true)

	w.quotas(spec.Quotas{FuelPerRow: 4000})
	w.failed("fuel_per_row")
	w.quotas(spec.Quotas{})
	w.running("j", 1)
	w.quotas(spec.Quotas{PluginMemoryBytes: 1})
	w.refused(w.put(plain("k")), apierror.Invalid, "memory")
}

func TestExplainLeavesTheJobAsItIs(t *testing.T) {
	w := newWorld(t)
	w.start(w.withPlugin(""))
	explain := func(event string) *host.Explanation {
		explanation, err := w.a.Explain(t.Context(), "j", []byte(event))
		w.ok(err)
		return explanation.(*host.Explanation)
	}
	w.push(1)
	w.decided("j", approve)
	w.equal(explain(`{"card":"c","n":1}`).Rejected.Code, "PLUGIN_FAILED")
	w.push(1)
	w.decided("j", approve, approve)
	w.equal(explain(`{"card":"c"}`).Decision, block)
	w.refused(second(w.a.Explain(t.Context(), "j", []byte("nonsense"))), apierror.Invalid, "cannot be read")
}

func TestTryReadsUploadsBesideItsPath(t *testing.T) {
	w := newWorld(t)
	w.upload("lists/l.csv", "value\nc\n")
	explanation, err := w.a.Try(t.Context(), spec.Trial{
		Path: "rules/r.yaml", Event: []byte(`{"card":"c"}`),
		Rules: "lookups: {l: {type: string_set, path: ../lists/l.csv}}\nrules: [{id: s, action: block, conditions: {field: card, op: in_lookup, lookup: l}}]",
	})
	w.ok(err)
	w.equal(explanation.(*host.Explanation).Decision, block)
}
