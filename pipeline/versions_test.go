package pipeline_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"
	"weak"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

func TestARuleSetStaysOpenUntilItsLastBatchIsSettled(t *testing.T) {
	sets := []*host.Ruleset{load(t, 1), load(t, 2), load(t, 3)}
	src := &source{end: io.EOF}
	for range 4 {
		src.add(new(pipeline.Domain), `{"n":2}`)
	}
	asked, out := 0, &sink{manual: true}
	runner := newRunner(t, 3, pipeline.Config{
		Rules: func() *host.Ruleset { asked++; return sets[max(asked-2, 0)] },
		Sinks: sinks(out), CountMatches: true,
	})
	done := start(t.Context(), runner, src)
	confirms := out.await(t, 4)
	if batches, bytes := runner.Queue(); batches != 4 || bytes != 400 {
		t.Errorf("the queue holds %d batches of %d bytes", batches, bytes)
	}
	for _, rules := range sets {
		rules.Close()
	}
	for _, confirm := range confirms[1:] {
		confirm(nil)
	}
	eventually(t, "three batches to settle", func() bool { batches, _ := runner.Queue(); return batches == 1 })
	pause()
	if open := stillOpen(sets...); open != "13" {
		t.Fatalf("versions %s are open while the first batch is out", open)
	}
	confirms[0](nil)
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	open := stillOpen(sets...)
	runner.Close()
	if open != "3" || stillOpen(sets...) != "" {
		t.Errorf("versions %s are open after the run, and %s after Close", open, stillOpen(sets...))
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

// stillOpen lists the versions that someone holds.
func stillOpen(sets ...*host.Ruleset) (versions string) {
	for _, rules := range sets {
		if rules.Retain() {
			versions += rules.Version()
			rules.Close()
		}
	}
	return versions
}

func TestARuleSetThatIsClosedAsItIsGivenIsAskedForAgain(t *testing.T) {
	closed, next := load(t, 1), load(t, 2)
	closed.Close()
	for _, c := range []struct {
		then *host.Ruleset
		want string
	}{{next, "<nil>"}, {closed, "the rule set is closed"}} {
		src, given := &source{end: io.EOF}, closed
		src.add(new(pipeline.Domain), `{"n":2}`)
		runner := newRunner(t, 1, pipeline.Config{Rules: func() (rules *host.Ruleset) {
			rules, given = given, c.then
			return rules
		}})
		if err := runner.Run(t.Context(), src); fmt.Sprint(err) != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}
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
	runner := newRunner(t, 8, pipeline.Config{
		Rules: func() *host.Ruleset { return current },
		Sinks: sinks(new(sink)), CountMatches: true,
	})
	if err := runner.Run(t.Context(), src); err != nil {
		t.Fatal(err)
	}
	runtime.GC()
	sets = slices.DeleteFunc(sets, func(p weak.Pointer[host.Ruleset]) bool { return p.Value() == nil })
	domains = slices.DeleteFunc(domains, func(p weak.Pointer[pipeline.Domain]) bool { return p.Value() == nil })
	if len(sets) != 1 || len(domains) > 0 {
		t.Errorf("%d rule sets and %d domains are still reachable", len(sets), len(domains))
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
