package metrics_test

import (
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/metrics"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

const ruleFile = `schema_version: "2.1"
lookups: {stolen: {type: string_set, path: list.csv}}
plugins: {p: {path: PLUGIN, on_error: no_match}}
ruleset:
  name: "pay \"ments\"\n\e[31m"
  version: "7"
  rules:
  - {id: big, action: block, conditions: {field: n, op: gt, value: 5}}
  - {id: listed, action: review, conditions: {field: card, op: in_lookup, lookup: stolen}}
  - {id: called, action: flag, conditions: {wasm: {plugin: p, function: trap, args: [m]}}}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, r *metrics.Reading, ready *atomic.Bool) *http.Server {
	server, err := metrics.Serve("127.0.0.1:0", func() *metrics.Reading { return r }, ready.Load)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	return server
}

func get(t *testing.T, server *http.Server, path string) (status int, body string) {
	response, err := http.Get("http://" + server.Addr + path)
	must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(data)
}

// scrapeRun returns the metrics after a batch that has something of everything.
func scrapeRun(t *testing.T) string {
	dir := t.TempDir()
	plugin, err := filepath.Abs("../../testdata/plugin.wasm")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "list.csv"), []byte("value\na\nb\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), []byte(strings.Replace(ruleFile, "PLUGIN", plugin, 1)), 0o600))
	rules, err := engine.Start(t.Context(), engine.Options{Path: filepath.Join(dir, "rules.yaml")})
	must(t, err)
	defer rules.Close()
	runner := pipeline.NewRunner(pipeline.Config{Rules: rules.Current, CountMatches: true})
	defer runner.Close()
	chunk := &codecs.Chunk{Bytes: 40, Messages: [][]byte{[]byte(`{"n":9}`), []byte(`{"n":1,"m":1}`), []byte(`{"n":"x"}`), []byte(`{`), nil}}
	work := &pipeline.Work{Chunk: chunk, Format: json.Format{}, Domain: new(pipeline.Domain)}
	must(t, runner.Decide(t.Context(), work, func(*pipeline.Batch) error { return nil }))

	stats := runner.Stats()
	stats.ModelFailures = map[string]pipeline.Trouble{"m": {Count: 15}}
	_, body := get(t, serve(t, &metrics.Reading{
		Stats: stats, Rules: rules.Status(), QueueBatches: 11, QueueBytes: 12,
		Windows: map[string]host.WindowStatus{"w": {Entities: 16, Warming: 1500 * time.Millisecond}},
		Split:   map[string]int64{"card": 1}, Unkeyed: map[string]int64{"card": 2},
		Kafka: kafka.Status{
			Ready: true, Lag: map[kafka.Partition]int64{{Topic: "in", Number: 3}: 13, {Topic: "\xff"}: 14},
			Messages: 21, Produced: 22, DeadLetters: 23, DeliveryErrors: 24, Commits: 25, Rebalances: 26,
		},
	}, new(atomic.Bool)), "/metrics")
	return body
}

func TestMetrics(t *testing.T) {
	body := scrapeRun(t)
	t.Run("values", func(t *testing.T) {
		for line := range strings.Lines(`batches_total 1
input_bytes_total 40
records_total 4
records_decided_total 3
records_matched_total 1
records_rejected_total 1
skipped_total 1
faults_total{code="MALFORMED_JSON"} 1
decisions_total{decision="BLOCK"} 1
decisions_total{decision="APPROVE"} 2
decisions_total{decision="REVIEW"} 0
rule_matches_total{rule="big"} 1
rule_matches_total{rule="listed"} 0
type_mismatches_total{field="n"} 1
plugin_failures_total{plugin="p"} 1
batch_latency_seconds_bucket{le="60"} 1
batch_latency_seconds_count 1
lookup_entries{lookup="stolen"} 2
ruleset_rules 3
ruleset_behind 0
reloads_total{result="failed"} 0
model_failures_total{model="m"} 15
window_entities{window="w"} 16
window_warming_seconds{window="w"} 1.5
queue_batches 11
queue_bytes 12
ready 1
kafka_paused 0
kafka_lag{partition="3",topic="in"} 13
kafka_lag{partition="0",topic="\"\\xff\""} 14
kafka_messages_total 21
kafka_produced_total 22
kafka_dead_letters_total 23
kafka_delivery_errors_total 24
kafka_commits_total 25
kafka_rebalances_total 26
`) {
			if !strings.Contains(body, "\nsluice_"+line) {
				t.Errorf("no line sluice_%s", line)
			}
		}
		for _, pattern := range []string{
			`sluice_plugin_seconds_total\{plugin="p"\} [0.]*[1-9]`, `sluice_ruleset_info\{hash="[0-9a-f]{64}",name=".*ments.*",version="7"\} 1`,
			`go_goroutines`, `process_cpu_seconds_total`,
		} {
			if !regexp.MustCompile("\n" + pattern).MatchString(body) {
				t.Errorf("no line %s", pattern)
			}
		}
	})
	t.Run("form", func(t *testing.T) {
		problems, err := promlint.New(strings.NewReader(body)).Lint()
		if err != nil || len(problems) > 0 || strings.Contains(body, "\x1b") {
			t.Errorf("%v, %v in\n%q", err, problems, body)
		}
	})
	t.Run("names", func(t *testing.T) { testbed.Golden(t, "names.txt", testbed.MetricNames(body)) })
	t.Run("manual", func(t *testing.T) {
		manual, err := os.ReadFile("../../../docs/operations.md")
		must(t, err)
		names := func(pattern, text string) []string {
			set := map[string]bool{}
			for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
				set[match[1]] = true
			}
			return slices.Sorted(maps.Keys(set))
		}
		served, listed := names(`# TYPE (sluice_\w+)`, body), names("(?m)^\\| `(sluice_\\w+)", string(manual))
		if len(served) == 0 || !slices.Equal(served, listed) {
			t.Errorf("served %v\nlisted %v", served, listed)
		}
	})
}

func TestProbes(t *testing.T) {
	var ready atomic.Bool
	server := serve(t, nil, &ready)
	expect := func(path string, want int) {
		t.Helper()
		if status, _ := get(t, server, path); status != want {
			t.Errorf("%s answers %d, want %d", path, status, want)
		}
	}
	expect("/healthz", http.StatusOK)
	expect("/readyz", http.StatusServiceUnavailable)
	ready.Store(true)
	expect("/readyz", http.StatusOK)
	expect("/other", http.StatusNotFound)
}

func TestBadAddress(t *testing.T) {
	taken := serve(t, nil, new(atomic.Bool)).Addr
	for listen, want := range map[string]string{"": "HOST:PORT", "9464": "HOST:PORT", taken: "in use"} {
		if _, err := metrics.Serve(listen, nil, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", listen, err, want)
		}
	}
}
