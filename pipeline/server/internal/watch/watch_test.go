package watch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

type ruleText string

func (r ruleText) Read(context.Context, host.FileKind, string) ([]byte, error) { return []byte(r), nil }

// blockOver blocks an n over the limit, and has a shadow rule for any n over 0.
func blockOver(t *testing.T, limit int, options host.Options) *host.Ruleset {
	options.Resolver = ruleText(fmt.Sprintf(`{schema_version: "2.1", ruleset: {name: r, version: "1", rules: [
		{id: big, action: block, conditions: {field: n, op: gt, value: %d}},
		{id: any, shadow: true, conditions: {field: n, op: gt, value: 0}}]}}`, limit))
	rules, err := host.Load("rules.yaml", options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { rules.Close() })
	return rules
}

func work(domain *pipeline.Domain, lines ...string) *pipeline.Work {
	chunk := new(codecs.Chunk)
	for _, line := range lines {
		chunk.Messages, chunk.Bytes = append(chunk.Messages, []byte(line)), chunk.Bytes+len(line)
	}
	return &pipeline.Work{Chunk: chunk, Format: json.Format{}, Origin: "events", Domain: domain}
}

type batches struct {
	domain pipeline.Domain
	left   [][]string
}

func (b *batches) Next(context.Context) (*pipeline.Work, error) {
	if len(b.left) == 0 {
		return nil, io.EOF
	}
	lines := b.left[0]
	b.left = b.left[1:]
	return work(&b.domain, lines...), nil
}

func (*batches) Ack(*pipeline.Work) error { return nil }

// watched is a job whose clock moves only when a test moves it.
type watched struct {
	*Job
	clock time.Time
}

func newWatched() *watched {
	w := &watched{Job: New(nil), clock: time.Unix(1_800_000_000, 0)}
	w.now = func() time.Time { return w.clock }
	return w
}

func (w *watched) run(t *testing.T, revision int, rules *host.Ruleset, config pipeline.Config, lines ...[]string) error {
	config.Rules = func() *host.Ruleset { return rules }
	w.Watch(&config, revision)
	slices.Reverse(config.Sinks)
	runner := pipeline.NewRunner(config)
	defer runner.Close()
	return runner.Run(t.Context(), &batches{left: lines})
}

func (w *watched) status() (s spec.JobStatus) {
	w.Fill(&s)
	return s
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func TestLightTrafficIsKeptWholeAcrossRevisions(t *testing.T) {
	w := newWatched()
	same(t, w.run(t, 1, blockOver(t, 10, host.Options{}), pipeline.Config{}, []string{`{"n":1}`, `{"n":`, `{"n":11}`}), nil)
	w.clock = w.clock.Add(time.Second)
	same(t, w.run(t, 2, blockOver(t, 0, host.Options{}), pipeline.Config{}, []string{`{"n":1}`}, []string{`{"n":"x"}`}), nil)
	w.Dropped(7)
	w.clock = w.clock.Add(time.Second)

	s := w.status()
	same(t, s.Counters, spec.Counters{Records: 5, Decided: 4, Matched: 2, Rejected: 1, Dropped: 7,
		Decisions: map[string]int64{"APPROVE": 2, "BLOCK": 2}, RuleMatches: map[string]int64{"big": 2, "any": 3}})
	if len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "field n: 1 value of the wrong type") {
		t.Errorf("warnings: %q", s.Warnings)
	}
	var seen []string
	for _, r := range w.Decisions() {
		seen = append(seen, fmt.Sprintf("%d %s %s %s", r.Revision, r.Event, r.Decision.Decision, r.MatchedRules))
	}
	same(t, seen, []string{`2 {"n":"x"} APPROVE []`, `2 {"n":1} BLOCK [big]`, `1 {"n":11} BLOCK [big]`, `1 {"n":1} APPROVE []`})
	dead := w.DeadLetters()
	same(t, []any{len(dead), dead[0].Text, dead[0].Error.Code, dead[0].Row}, []any{1, `{"n":`, "MALFORMED_JSON", int64(1)})

	rates := w.Rates()
	same(t, len(rates), 120)
	same(t, rates[118], spec.Rate{Time: w.clock.Add(-2 * time.Second).UTC(), Records: 3, Rejected: 1, Decisions: map[string]int64{"APPROVE": 1, "BLOCK": 1}})
	same(t, rates[119].Records, int64(2))
	w.clock = w.clock.Add(121 * time.Second)
	same(t, slices.ContainsFunc(w.Rates(), func(r spec.Rate) bool { return r.Records > 0 }), false)
}

func TestARareDecisionOutlastsAFlood(t *testing.T) {
	w, rules := newWatched(), blockOver(t, 10, host.Options{})
	flood := slices.Repeat([]string{`{"n":1}`}, 500)
	same(t, w.run(t, 1, rules, pipeline.Config{}, flood, flood, []string{`{"n":99}`}), nil)
	same(t, len(w.Decisions()), burst+1)
	for range 3 {
		w.clock = w.clock.Add(time.Minute)
		same(t, w.run(t, 1, rules, pipeline.Config{}, flood), nil)
	}
	kept := w.Decisions()
	same(t, []any{len(kept), string(kept[maxKept-1].Event), kept[0].Time}, []any{maxKept, `{"n":99}`, w.clock.UTC()})
}

func TestLongEventsAreCut(t *testing.T) {
	w := newWatched()
	long := `{"n":1,"text":"` + strings.Repeat("é", maxEventBytes) + `"}`
	same(t, w.run(t, 1, blockOver(t, 10, host.Options{}), pipeline.Config{}, slices.Repeat([]string{long}, 30)), nil)
	kept := w.Decisions()
	same(t, len(kept), 15)
	if start, ok := strings.CutSuffix(kept[0].Text, "é..."); !ok || !strings.HasPrefix(long, start) || kept[0].Event != nil {
		t.Errorf("kept %+v", kept[0])
	}
}

type refusing struct{ sink }

func (refusing) NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error) { return refusing{}, nil }
func (refusing) Encode(*pipeline.Batch, *pipeline.Output) error               { return nil }
func (refusing) Write(_ context.Context, _ *pipeline.Output, confirm func(error)) {
	confirm(io.ErrClosedPipe)
}

func TestUnconfirmedWorkLeavesNoTrace(t *testing.T) {
	w := newWatched()
	err := w.run(t, 1, blockOver(t, 10, host.Options{}), pipeline.Config{Sinks: []pipeline.Sink{refusing{}}}, []string{`{"n":11}`, `{`})
	w.clock = w.clock.Add(time.Second)
	same(t, []any{errors.Is(err, io.ErrClosedPipe), w.status().Counters, len(w.Decisions()), len(w.DeadLetters()), w.Rates()[119].Records},
		[]any{true, spec.Counters{}, 0, 0, int64(0)})
}

func TestAShadowsDisagreementsAreCounted(t *testing.T) {
	w, candidate := newWatched(), blockOver(t, 5, host.Options{Mismatch: host.DeadLetterOnTypeError})
	lines := []string{`{"n":"x"}`, `{`}
	for n := range 1000 {
		lines = append(lines, fmt.Sprintf(`{"n":%d}`, n%20))
	}
	w.Shadow(2)
	same(t, w.run(t, 1, blockOver(t, 10, host.Options{}), pipeline.Config{Candidate: func() *host.Ruleset { return candidate }}, lines), nil)
	same(t, w.status().Shadow, &spec.ShadowStatus{Revision: 2, Compared: 1001, Disagreements: 251,
		Changes: []spec.Change{{From: "APPROVE", To: "BLOCK", Count: 250}, {From: "APPROVE", To: "REJECTED", Count: 1}}})
	candidates := map[string]bool{}
	for _, r := range w.Decisions() {
		var n int
		_, _ = fmt.Sscanf(string(r.Event), `{"n":%d}`, &n)
		same(t, r.Candidate == "BLOCK", n > 5 && n <= 10)
		candidates[r.Candidate] = true
	}
	same(t, slices.Sorted(maps.Keys(candidates)), []string{"", "BLOCK", "REJECTED"})
	w.Shadow(3)
	same(t, w.status().Shadow, &spec.ShadowStatus{Revision: 3})
	w.Shadow(0)
	same(t, w.status().Shadow == nil, true)
}

func TestInlineAnswersEveryRecord(t *testing.T) {
	w, rules := newWatched(), blockOver(t, 10, host.Options{DedupeKeys: []string{"id"}})
	runner := pipeline.NewRunner(pipeline.Config{Rules: func() *host.Ruleset { return rules }, Ledger: w.Ledger(), CountMatches: true})
	defer runner.Close()
	var domain pipeline.Domain
	var calls sync.WaitGroup
	for call := range 20 {
		calls.Go(func() {
			event := fmt.Sprintf(`{"id":%d,"n":11}`, call)
			unit := work(&domain, event, `nonsense`, event, fmt.Sprintf(`{"id":%d,"n":"none"}`, 100+call))
			unit.DryRun = call%2 == 1
			var got []spec.Decision
			err := runner.Decide(t.Context(), unit, func(b *pipeline.Batch) (err error) { got, err = w.Inline(1, b); return err })
			if err != nil || len(got) != 4 || got[1].Error == nil || !reflect.DeepEqual(got, []spec.Decision{
				{Matched: true, Decision: "BLOCK", Score: 10, RiskBand: "HIGH", WinningRuleID: "big", MatchedRules: []string{"big"}},
				{Row: 1, Error: got[1].Error}, {Row: 2, Duplicate: true}, {Row: 3, Decision: "APPROVE", RiskBand: "LOW", MismatchedFields: []string{"n"}},
			}) {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
	calls.Wait()
	same(t, w.status().Counters, spec.Counters{Records: 40, Inline: 40, Decided: 20, Matched: 10, Rejected: 10, Duplicates: 10,
		Decisions: map[string]int64{"APPROVE": 10, "BLOCK": 10}, RuleMatches: map[string]int64{"big": 10, "any": 10}})
}

func TestTheLogIsBounded(t *testing.T) {
	var parent bytes.Buffer
	j := New(slog.New(slog.NewTextHandler(&parent, &slog.HandlerOptions{Level: slog.LevelWarn})))
	for range 300 {
		j.Logger().Info(strings.Repeat("x", 10_000))
	}
	j.Logger().Debug("unseen")
	j.Logger().With("sink", 1).Warn("failed", "error", "no route")
	lines := j.Logs(0)
	same(t, []any{len(lines), lines[0].Sequence, len(lines[0].Message)}, []any{maxLines, int64(102), maxLineBytes + len("...")})
	last := j.Logs(300)
	same(t, []any{len(last), last[0].Level, last[0].Message, len(j.Logs(301)), len(j.Logs(999))}, []any{1, "warn", `failed sink=1 error="no route"`, 0, 0})
	same(t, []int{strings.Count(parent.String(), "\n"), strings.Count(parent.String(), "msg=failed sink=1")}, []int{1, 1})
}
