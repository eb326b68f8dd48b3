package pipeline_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

func TestRetireWaitsForTheLastBatchAndKeepsOrder(t *testing.T) {
	sets := []*host.Ruleset{load(t, 1), load(t, 2), load(t, 3)}
	src := &source{end: io.EOF}
	for range 4 {
		src.add(new(pipeline.Domain), `{"n":2}`)
	}
	asked, retired, out := 0, make(chan string, 10), &sink{manual: true}
	runner := newRunner(t, 3, pipeline.Config{
		Rules:  func() *host.Ruleset { asked++; return sets[max(asked-2, 0)] },
		Retire: func(rules *host.Ruleset) { retired <- rules.Version() },
		Sinks:  sinks(out), CountMatches: true,
	})
	done := start(t.Context(), runner, src)
	confirms := out.await(t, 4)
	if batches, bytes := runner.Queue(); batches != 4 || bytes != 400 {
		t.Errorf("the queue holds %d batches of %d bytes", batches, bytes)
	}
	for _, confirm := range confirms[1:] {
		confirm(nil)
	}
	eventually(t, "three batches to settle", func() bool { batches, _ := runner.Queue(); return batches == 1 })
	pause()
	if len(retired) > 0 {
		t.Fatalf("version %s was retired while the first batch was out", <-retired)
	}
	confirms[0](nil)
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	runner.Close()
	if len(retired) != 2 || <-retired != "1" || <-retired != "2" {
		t.Error("want versions 1 and 2 retired, in that order")
	}
	stats := runner.Stats()
	if want := map[string]int64{"BLOCK": 2, "APPROVE": 2}; !maps.Equal(stats.Decisions, want) {
		t.Errorf("decisions are %v, want %v", stats.Decisions, want)
	}
	// The first batch waited through the pause.
	if l := stats.Latency; l.Count != 4 || l.AtMost[time.Minute] != 4 || l.AtMost[25*time.Millisecond] == 4 || l.Sum < 30*time.Millisecond {
		t.Errorf("latency is %+v", l)
	}
	if batches, bytes := runner.Queue(); batches != 0 || bytes != 0 {
		t.Errorf("the queue still holds %d batches of %d bytes", batches, bytes)
	}
}

// endless makes each unit of work when it is asked for, and keeps none.
type endless struct {
	left int
	make func() *pipeline.Work
}

func (s *endless) Next(context.Context) (*pipeline.Work, error) {
	s.left--
	if s.left < 0 {
		return nil, io.EOF
	}
	return s.make(), nil
}

func (*endless) Ack(*pipeline.Work) error { return nil }

// ruleText is a resolver with one file.
type ruleText string

func (r ruleText) Read(context.Context, host.FileKind, string) ([]byte, error) { return []byte(r), nil }

func TestNothingPilesUpOverReloadsAndDomains(t *testing.T) {
	const reloads, batchesEach = 1500, 3
	var current *host.Ruleset
	var sets []weak.Pointer[host.Ruleset]
	var domains []weak.Pointer[pipeline.Domain]
	src := &endless{left: reloads * batchesEach}
	src.make = func() *pipeline.Work {
		if i := len(sets); len(domains)%batchesEach == 0 {
			var err error
			current, err = host.Load("rules", host.Options{Resolver: ruleText(fmt.Sprintf(`{schema_version: "2.1", ruleset: {name: t, rules: [
  {id: always, action: flag, conditions: {field: n, op: gt, value: 0}},
  {id: r%d, action: block, label: L%[1]d, conditions: {field: absent%[1]d, op: is_null}}]}}`, i))})
			if err != nil {
				panic(err)
			}
			sets = append(sets, weak.Make(current))
		}
		work := messages(json.Format{}, nil, `{"n":1}`)
		domains = append(domains, weak.Make(work.Domain))
		return work
	}
	var retired atomic.Int64
	runner := newRunner(t, 8, pipeline.Config{
		Rules: func() *host.Ruleset { return current }, Retire: func(*host.Ruleset) { retired.Add(1) },
		Sinks: sinks(new(sink)), CountMatches: true,
	})
	if err := runner.Run(t.Context(), src); err != nil {
		t.Fatal(err)
	}
	runtime.GC()
	sets = slices.DeleteFunc(sets, func(p weak.Pointer[host.Ruleset]) bool { return p.Value() == nil })
	domains = slices.DeleteFunc(domains, func(p weak.Pointer[pipeline.Domain]) bool { return p.Value() == nil })
	if retired.Load() != reloads-1 || len(sets) != 1 || len(domains) > 0 {
		t.Errorf("%d rule sets were retired; %d of them and %d domains are still reachable", retired.Load(), len(sets), len(domains))
	}
	stats := runner.Stats()
	if most := max(len(stats.RuleMatches), len(stats.Decisions), len(stats.AbsentFields)); most > 1002 {
		t.Errorf("the stats hold %d names", most)
	}
	if got := stats.RuleMatches["always"]; got != reloads*batchesEach {
		t.Errorf("the rule that every version has matched %d records", got)
	}
}

func TestDecisionsCountWhatTheSinksSee(t *testing.T) {
	for _, stop := range []bool{false, true} {
		src := &source{end: io.EOF}
		batch := slices.Repeat([]string{`{"n":9}`, `{"n":1}`, `{"n":1}`}, 30)
		src.add(new(pipeline.Domain), slices.Concat(batch, []string{`{"n":"text"}`, `{`}, batch)...)
		runner := newRunner(t, 1, pipeline.Config{CountMatches: true, StopAtFault: stop})
		want := map[string]int64{"BLOCK": 60, "APPROVE": 120}
		if stop {
			want = map[string]int64{"BLOCK": 30, "APPROVE": 60}
		}
		if err := runner.Run(t.Context(), src); (err != nil) != stop || !maps.Equal(runner.Stats().Decisions, want) {
			t.Errorf("stop %v: %v, %v; want %v", stop, err, runner.Stats().Decisions, want)
		}
	}
}

// BenchmarkSmallBatches is the fixed cost of a batch, which sets the pace of a quiet stream.
func BenchmarkSmallBatches(b *testing.B) {
	for _, field := range []string{"name", "__key"} {
		b.Run(field, func(b *testing.B) {
			conditions := []string{"field: " + field + ", op: eq, value: k"}
			for i := range 50 {
				conditions = append(conditions, fmt.Sprintf("field: f%d, op: gt, value: %d", i%10, i))
			}
			rules := loadConditions(b, conditions...)
			runner := pipeline.NewRunner(pipeline.Config{Rules: func() *host.Ruleset { return rules }, CountMatches: true})
			defer runner.Close()
			work := messages(json.Format{}, slices.Repeat([]codecs.Metadata{{Key: []byte("k")}}, 4), slices.Repeat([]string{`{"name":"k","f1":20,"f2":3}`}, 4)...)
			b.ReportAllocs()
			b.ResetTimer()
			if err := runner.Run(b.Context(), &endless{left: b.N, make: func() *pipeline.Work { return work }}); err != nil {
				b.Fatal(err)
			}
		})
	}
}
