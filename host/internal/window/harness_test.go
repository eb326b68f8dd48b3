package window_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	jsoncodec "github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eachSeed(t *testing.T, seeds uint64, test func(*testing.T, *rand.Rand)) {
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, seeds))) })
	}
}

// ruleFile resolves itself, a table of cards and a plugin that fails on negative numbers.
type ruleFile string

func (f ruleFile) Read(_ context.Context, _ host.FileKind, path string) ([]byte, error) {
	if path == "p.wasm" {
		return wasmtest.Plugin(wasmtest.Fail).Bytes(), nil
	}
	if path == "cards.csv" {
		return []byte("card,owner,fee\na,ann,0.1\nb,ann,0.2\n"), nil
	}
	return []byte(f), nil
}

// engine runs a scenario's rules on JSON.
type engine struct {
	testing.TB
	*scenario
	set     *host.Ruleset
	shard   *host.Shard
	decoder codecs.Decoder
}

func (s *scenario) load(t testing.TB, mismatch host.MismatchMode) *engine {
	t.Helper()
	options := host.Options{Resolver: ruleFile(s.rules()), Mismatch: mismatch, Now: func() time.Time { return now }}
	if s.ttl > 0 {
		options.DedupeKeys, options.DedupeTTL = []string{"id"}, time.Duration(s.ttl)*time.Second
	}
	set, err := host.Load("rules.yaml", options)
	must(t, err)
	return s.open(t, set)
}

func (s *scenario) open(t testing.TB, set *host.Ruleset) *engine {
	t.Helper()
	decoder, err := jsoncodec.Format{}.NewDecoder(codecs.Request{Views: set.Views()})
	must(t, err)
	e := &engine{t, s, set, set.NewShard(), decoder}
	t.Cleanup(func() {
		e.shard.Close()
		set.Close()
	})
	return e
}

func (s *scenario) start(t testing.TB) *engine { return s.load(t, host.DeadLetterOnTypeError) }

func ndjson(t testing.TB, events []event) (data []byte) {
	for _, e := range events {
		line, err := json.Marshal(e)
		must(t, err)
		data = append(append(data, line...), '\n')
	}
	return data
}

func (e *engine) decode(events []event) arrow.RecordBatch {
	batch, err := e.decoder.Decode(e.Context(), &codecs.Chunk{Messages: [][]byte{ndjson(e, events)}})
	must(e, err)
	return batch.Columns
}

func (e *engine) step(events []event, step host.Step) *host.Result {
	if e.clock == "message" {
		for _, event := range events {
			step.Times = append(step.Times, event["ts"].(int64))
		}
	}
	result, err := e.shard.EvaluateStep(e.Context(), e.decode(events), step)
	must(e, err)
	return result
}

// run gives the verdicts on events, in batches of one size.
func (e *engine) run(events []event, size int, step host.Step) (all []string) {
	for start := 0; start < len(events); start += size {
		all = append(all, verdicts(e.step(events[start:min(start+size, len(events))], step), len(e.specs))...)
	}
	return all
}

// verdicts has each row's code of rejection, or for each window = if it is as the
// event says, ! if it is not, L if both its rules are late and ? if it is otherwise unknown.
func verdicts(result *host.Result, windows int) []string {
	all := make([]string, result.Len())
	for row := range all {
		late := result.AppendLateRules(nil, row)
		for i := range windows {
			switch {
			case slices.Contains(late, 2*i) && slices.Contains(late, 2*i+1):
				all[row] += "L"
			case bitmap.Bits(result.Matches(2 * i)).Has(row):
				all[row] += "="
			case bitmap.Bits(result.Matches(2*i + 1)).Has(row):
				all[row] += "!"
			default:
				all[row] += "?"
			}
		}
	}
	for _, r := range result.Rejected() {
		all[r.Row] = r.Code
	}
	return all
}

func (e *engine) expect(how string, got, want []string) {
	e.Helper()
	if len(got) != len(want) {
		e.Fatalf("%s: %d verdicts, want %d", how, len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			e.Fatalf("%s: verdict %d is %s, want %s\nwindows %+v, dedupe %d s, lateness %d s", how, i, got[i], want[i], e.specs, e.ttl, e.lateness)
		}
	}
}

func fresh() host.Step { return host.Step{State: host.NewState(nil)} }

// byCard is a scenario of one window, for streams that a test spells out.
func byCard(function string, seconds, lateness int64) *scenario {
	return &scenario{clock: "field", lateness: lateness, specs: []spec{{function: function, entity: []string{"card"}, seconds: seconds}}}
}

// visit is an event at a second, on which the window should be want.
func visit(card any, second int64, want any) event {
	return event{"card": card, "ts": second * 1000, "want0": want}
}

// crowd is one visit each of n new cards.
func crowd(prefix string, n int, second int64) (events []event) {
	for i := range n {
		events = append(events, visit(fmt.Sprint(prefix, i), second, 0))
	}
	return events
}
