package pipeline_test

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// smallRunner has 1 to 10 rules, which differ with seed.
func smallRunner(t testing.TB, e *pipeline.Executor, seed int) *pipeline.Runner {
	t.Helper()
	tests := []string{
		"{field: n, op: gt, value: %d}", "{field: country, op: in, values: [FR, X%d]}", `{field: email, op: regex, value: '^u\d+%d@'}`,
		"{field: card.limit, op: lt, value: %d}", "{field: email, op: contains, value: 'x%d'}",
	}
	var list []string
	for i := range 1 + seed%10 {
		list = append(list, fmt.Sprintf("{id: r%d, action: block, conditions: %s}", i, fmt.Sprintf(tests[i%len(tests)], seed+i)))
	}
	text := `{schema_version: "2.1", ruleset: {name: t, version: "1", rules: [` + strings.Join(list, ",") + "]}}"
	rules, err := host.Load("rules.yaml", host.Options{Resolver: ruleText(text)})
	if err != nil {
		t.Fatal(err)
	}
	runner := pipeline.NewRunner(pipeline.Config{Executor: e, Rules: func() *host.Ruleset { return rules }, CountMatches: true})
	t.Cleanup(func() { runner.Close() })
	return runner
}

func payments(n int) (messages [][]byte) {
	for i := range n {
		messages = append(messages, fmt.Appendf(nil, `{"n":%d,"country":"DE","email":"u%[1]d@example.com","card":{"limit":%[1]d.5}}`, i))
	}
	return messages
}

// repeater gives the same messages some number of times.
type repeater struct {
	messages [][]byte
	left     int
	domain   pipeline.Domain
}

func (r *repeater) Next(context.Context) (*pipeline.Work, error) {
	r.left--
	if r.left < 0 {
		return nil, io.EOF
	}
	return &pipeline.Work{Chunk: &codecs.Chunk{Messages: r.messages}, Format: json.Format{}, Domain: &r.domain}, nil
}

func (*repeater) Ack(*pipeline.Work) error { return nil }

func thousandRunners(t testing.TB) (runners []*pipeline.Runner) {
	e := pipeline.NewExecutor(2)
	t.Cleanup(e.Close)
	share := e.Share()
	for seed := range 1000 {
		runners = append(runners, smallRunner(t, share, seed))
	}
	return runners
}

func runAll(t testing.TB, runners []*pipeline.Runner, rows, batches int) {
	var runs []<-chan error
	messages := payments(rows)
	for _, runner := range runners {
		runs = append(runs, start(t.Context(), runner, &repeater{messages: messages, left: batches}))
	}
	for _, done := range runs {
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
}

func TestAThousandSmallRunnersFitInLittleMemory(t *testing.T) {
	runners := thousandRunners(t)
	runAll(t, runners, 500, 3)
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	t.Logf("the heap holds %d MB", memory.HeapAlloc/1e6)
	if memory.HeapAlloc > 165e6 {
		t.Error("that is too much")
	}
	for _, runner := range runners {
		if got := runner.Stats().Decided; got != 1500 {
			t.Fatalf("decided %d", got)
		}
	}
}

func BenchmarkAThousandRunners(b *testing.B) {
	runners := thousandRunners(b)
	runAll(b, runners, 50, 2)
	b.ReportAllocs()
	b.ResetTimer()
	runAll(b, runners, 50, b.N/len(runners)+1)
}

func BenchmarkDecideFourRecords(b *testing.B) {
	e := pipeline.NewExecutor(2)
	defer e.Close()
	runner := smallRunner(b, e.Share(), 9)
	work := &pipeline.Work{Chunk: &codecs.Chunk{Messages: payments(4)}, Format: json.Format{}, Domain: new(pipeline.Domain)}
	b.ReportAllocs()
	for b.Loop() {
		if err := runner.Decide(b.Context(), work, func(*pipeline.Batch) error { return nil }); err != nil {
			b.Fatal(err)
		}
	}
}
