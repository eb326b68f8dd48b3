package host_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/input"
)

var propertyScale = flag.Int("property.scale", 1, "multiplies the number of seeds that each property test tries")

// eachSeed names each case by its seed, so that -run repeats it.
func eachSeed(t *testing.T, seeds int, test func(*testing.T, *generator)) {
	tried := seeds * *propertyScale
	if testing.Short() {
		tried = max(seeds/10, 1)
	}
	for seed := range uint64(tried) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := &generator{Rand: rand.New(rand.NewPCG(seed, uint64(seeds))), habits: map[sampleField]habit{}, hints: map[string]string{}}
			g.edges, g.strays = pick(g, 0, 3, 30), pick(g, 0, 0, 10, 25)
			test(t, g)
		})
	}
}

func TestPropertyMixedRules(t *testing.T) {
	eachSeed(t, 100, func(t *testing.T, g *generator) {
		newTrial(t, g, g.mixedConditions, 100).checkShards(150, 1, 7, 64, 65, 150)
	})
}

func TestPropertyCrowdedRules(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, g *generator) {
		newTrial(t, g, g.crowdedConditions, 150).checkShards(700, 33, 700, 700)
	})
}

func TestPropertyLargeBatches(t *testing.T) {
	eachSeed(t, 2, func(t *testing.T, g *generator) {
		newTrial(t, g, pick(g, g.mixedConditions, g.mixedConditions, g.crowdedConditions), 400).checkShards(20_011, 20_011)
	})
}

func TestPropertyPlugins(t *testing.T) {
	cache := t.TempDir()
	eachSeed(t, 3, func(t *testing.T, g *generator) {
		g.plugins = true
		c := newTrial(t, g, func() []string { return repeated(30, func() string { return g.condition(recordFields, 3) }) }, 40)
		c.options.CacheDir = cache
		c.checkShards(24, 1, 12)
	})
}

func TestPropertyWorkers(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, g *generator) {
		newTrial(t, g, g.mixedConditions, 100).checkWorkers(600)
	})
}

// trial is a rule file with a stock of records, from which rows are drawn.
type trial struct {
	*testing.T
	g           *generator
	source      string
	file        *syntax.File
	options     host.Options
	arrow, json []sample
}

type sample struct {
	record any
	text   string
	want   expectation
}

func newTrial(t *testing.T, g *generator, conditions func() []string, records int) *trial {
	c := &trial{T: t, g: g, source: g.ruleFile(conditions)}
	var problems []syntax.Problem
	c.file, problems = syntax.Parse("", []byte(c.source), nil, nil)
	if problems != nil {
		t.Fatalf("%+v\n%s", problems, c.source)
	}
	g.zoned = c.file.Zone != time.UTC
	c.options = host.Options{
		Resolver: c,
		Mismatch: pick(g, host.Coerce, host.Coerce, host.Coerce, host.NullOnTypeError, host.DeadLetterOnTypeError, host.FailOnTypeError),
		Now:      func() time.Time { return sampleNow },
		EventNow: g.chance(25),
	}
	reference := &interpreter{file: c.file, mode: c.options.Mismatch, now: sampleNow.UnixMilli(), eventNow: c.options.EventNow, lookups: sampleLookups}
	for range records {
		record := g.record()
		plain := inJSON(record).(map[string]any)
		c.arrow = append(c.arrow, sample{record: record, want: reference.evaluate(record)})
		c.json = append(c.json, sample{plain, g.jsonText(plain), reference.evaluate(plain)})
	}
	return c
}

func (c *trial) Read(_ context.Context, kind host.FileKind, name string) ([]byte, error) {
	switch kind {
	case host.LookupFile:
		return []byte("entry\n" + strings.Join(sampleLookups[path.Base(name)], "\n")), nil
	case host.PluginFile:
		return wasmtest.BuildGo(c, wasmtest.Guest), nil
	}
	return []byte(c.source), nil
}

func (c *trial) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatalf("%v\n%s", err, c.source)
	}
}

func (c *trial) load(simd string) *host.Ruleset {
	c.options.SIMD = simd
	rules, err := host.Load("rules.yaml", c.options)
	c.must(err)
	c.Cleanup(func() { c.must(rules.Close()) })
	return rules
}

func (c *trial) draw(stock []sample, n int) []*sample {
	rows := make([]*sample, n)
	for i := range rows {
		rows[i] = &stock[c.g.IntN(len(stock))]
	}
	return rows
}

func ndjsonOf(rows []*sample) (text []byte) {
	for _, row := range rows {
		text = append(append(text, row.text...), '\n')
	}
	return text
}

// checkShards evaluates n rows as Arrow and as JSON, in batches of the given
// sizes, on one shard for each SIMD level of this machine.
func (c *trial) checkShards(n int, sizes ...int) {
	shards := map[string]*host.Shard{}
	var rules *host.Ruleset
	for _, simd := range []string{"scalar", "avx2", "avx512"} {
		if backend, err := host.SIMDBackend(simd); err == nil && backend == simd {
			rules = c.load(simd)
			shards[simd] = rules.NewShard()
			defer shards[simd].Close()
		}
	}
	check := func(format string, batch arrow.RecordBatch, rows []*sample) {
		for simd, shard := range shards {
			result, err := shard.Evaluate(c.Context(), batch)
			c.must(err)
			c.checkBatch(fmt.Sprintf("%s, %s, %d rows", format, simd, len(rows)), rules, result, rows)
		}
	}
	decoder, err := json.Format{Records: json.Whole}.NewDecoder(codecs.Request{Views: rules.Views()})
	c.must(err)
	for n > 0 {
		size := min(pick(c.g, sizes...), n)
		n -= size

		rows := c.draw(c.arrow, size)
		check("Arrow", c.g.arrowBatch(converted(rows, func(s *sample) any { return s.record })), rows)

		rows = c.draw(c.json, size)
		batch, err := decoder.Decode(c.Context(), &codecs.Chunk{Messages: [][]byte{ndjsonOf(rows)}})
		c.must(err)
		if len(batch.Bad) > 0 {
			c.Fatalf("%s: %s", batch.Bad[0].Reason, batch.Bad[0].Bytes)
		}
		check("JSON", batch.Columns, rows)
	}
}

func bitAt(bits []uint64, i int) bool { return bits[i/64]>>(i%64)&1 != 0 }

func outcomesOf(rules *host.Ruleset, result *host.Result) []rowOutcome {
	outcomes, labels := make([]rowOutcome, result.Len()), rules.Labels()
	for _, r := range result.Rejected() {
		outcomes[r.Row] = rowOutcome{Rejected: true, Fatal: r.Fatal}
	}
	for rule := range rules.Rules() {
		bits := result.Matches(rule)
		for row := range 64 * len(bits) {
			if bitAt(bits, row) {
				outcomes[row].Matches = append(outcomes[row].Matches, rule)
			}
		}
	}
	for row := range outcomes {
		o := &outcomes[row]
		o.Matched = bitAt(result.Matched(), row)
		if !o.Rejected {
			d := result.Decision(row)
			o.Label, o.Band, o.Score, o.Winner = labels[d.Label], d.Band.String(), d.Score, d.Rule
			o.Counted, o.Failed = result.AppendMatchedRules(nil, row), result.AppendFailedRules(nil, row)
			for output := range rules.Outputs() {
				o.Outputs = append(o.Outputs, scalarText(result.Output(output, row)))
			}
			if d.Matched != o.Matched {
				o.Label += " with Decision.Matched unlike Result.Matched"
			}
		}
	}
	return outcomes
}

func (c *trial) checkBatch(how string, rules *host.Ruleset, result *host.Result, rows []*sample) {
	if result.Len() != len(rows) {
		c.Fatalf("%s: the result has %d rows", how, result.Len())
	}
	firstMismatch, reason := len(rows), ""
	for i, f := range result.Fields() {
		if f.Mismatches > 0 && f.FirstRow < firstMismatch {
			firstMismatch, reason = f.FirstRow, rules.Fields()[i]+": "+f.FirstReason
		}
	}
	for _, end := range []int{len(rows) * 2 / 3, len(rows)} {
		want := make([]int64, len(rules.Rules()))
		for _, row := range rows[:end] {
			for _, rule := range row.want.Matches {
				want[rule]++
			}
		}
		if got := result.AppendMatchCounts(nil, end); !slices.Equal(got, want) {
			c.Errorf("%s: the first %d rows have the match counts %v, want %v", how, end, got, want)
		}
	}
	failures := map[string]int{}
	for i, got := range outcomesOf(rules, result) {
		if i <= firstMismatch && (i == firstMismatch) != (len(rows[i].want.mismatches) > 0) {
			c.disagree(fmt.Sprintf("%s: row %d, and the first mismatch is in row %d (%s)", how, i, firstMismatch, reason), got, rows[i])
		}
		if !reflect.DeepEqual(got, rows[i].want.rowOutcome) {
			c.disagree(fmt.Sprintf("%s: row %d", how, i), got, rows[i])
		}
		for _, plugin := range rows[i].want.plugins {
			failures[plugin]++
		}
	}
	for _, r := range result.Rejected() {
		if !slices.Contains(rows[r.Row].want.codes, r.Code) {
			c.Fatalf("%s: %+v, want one of %v\n%s", how, r, rows[r.Row].want.codes, c.source)
		}
	}
	reported := map[string]int{}
	for _, f := range result.PluginFailures() {
		reported[f.Plugin] += f.Rows
	}
	if !reflect.DeepEqual(reported, failures) {
		c.Fatalf("%s: rows with a plugin failure: %v, want %v\n%s", how, reported, failures, c.source)
	}
}

// disagree prints the record, and the rules at issue or else all of them.
func (c *trial) disagree(where string, got rowOutcome, row *sample) {
	lines := strings.SplitAfter(c.source, "\n")
	head, rules, _ := strings.Cut(c.source, "rules:\n")
	var suspects string
	for i, r := range c.file.Rules {
		differs := func(a, b []int) bool { return slices.Contains(a, i) != slices.Contains(b, i) }
		if got.Rejected == row.want.Rejected && (differs(got.Matches, row.want.Matches) || differs(got.Failed, row.want.Failed)) {
			suspects += lines[r.Line-1]
		}
	}
	for _, i := range row.want.mismatches {
		if i >= 0 && got.Rejected != row.want.Rejected {
			suspects += lines[c.file.Rules[i].Line-1]
		}
	}
	if suspects == "" {
		suspects = rules
	}
	c.Fatalf("%s, mismatch mode %v, event time as now: %t\nrecord %#v\n got %+v\nwant %+v\n%srules:\n%s",
		where, c.options.Mismatch, c.options.EventNow, row.record, got, row.want, head, suspects)
}

// outcomeSink prints a line for each decided row.
type outcomeSink struct{ bytes.Buffer }

func (*outcomeSink) Keep() []string { return nil }

func (s *outcomeSink) NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error) { return s, nil }

func (*outcomeSink) Encode(batch *pipeline.Batch, out *pipeline.Output) error {
	outcomes := outcomesOf(batch.Rules, batch.Result)
	for _, span := range batch.Spans {
		for i, o := range outcomes[span.Start:span.End] {
			out.Data = fmt.Appendf(out.Data, "%d %+v\n", span.Row+int64(i), o)
		}
	}
	return nil
}

func (s *outcomeSink) Write(_ context.Context, out *pipeline.Output, confirm func(error)) {
	_, err := s.Buffer.Write(out.Data)
	confirm(err)
}

func (c *trial) checkWorkers(n int) {
	rules, rows := c.load("auto"), c.draw(c.json, n)
	var want []byte
	stop := slices.IndexFunc(rows, func(s *sample) bool { return s.want.Fatal })
	for i, row := range rows {
		if !row.want.Rejected && (stop < 0 || i < stop) {
			want = fmt.Appendf(want, "%d %+v\n", i, row.want.rowOutcome)
		}
	}
	for _, workers := range []int{1, 2, 5} {
		size := pick(c.g, 1, 13, 100)
		source, err := input.Stream(context.Background(), "events", bytes.NewReader(ndjsonOf(rows)), input.Options{Input: "ndjson", Records: json.Whole, BatchSize: size})
		c.must(err)
		sink, executor := &outcomeSink{}, pipeline.NewExecutor(workers)
		runner := pipeline.NewRunner(pipeline.Config{Rules: func() *host.Ruleset { return rules }, Sinks: []pipeline.Sink{sink}, Executor: executor})
		err = runner.Run(c.Context(), source)
		c.must(runner.Close())
		c.must(source.Close())
		executor.Close()
		if (err != nil) != (stop >= 0) || !bytes.Equal(sink.Bytes(), want) {
			c.Fatalf("%d workers, batches of %d: error %v, want a stop at row %d\n got:\n%swant:\n%s%s", workers, size, err, stop, sink, want, c.source)
		}
	}
}
