package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/csv"
	"github.com/sluice-rules/sluice/codecs/debezium"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// smallMemory lets one message take 24 MiB, which is about 90,000 empty records.
const smallMemory = 24 << 20

func emptyRecords(n int) string { return "[" + strings.Repeat("{},", n) + `{"n":9}]` }

// brief is a sink that writes, for each batch, its first row, its records and their faults.
type brief struct{ sink }

func (s *brief) NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error) { return s, nil }

func (*brief) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	out.Data = fmt.Appendf(out.Data, "%d+%d", b.FirstRow, b.Records)
	for _, fault := range b.Faults {
		out.Data = fmt.Appendf(out.Data, "!%s@%d", fault.Code, fault.MessageOffset)
	}
	out.Data = append(out.Data, ' ')
	return nil
}

// costlySource has three works. The second is too large, and so is its third message alone.
func costlySource() *source {
	s, domain := &source{end: io.EOF}, new(pipeline.Domain)
	s.add(domain, `{"n":9}`)
	s.add(domain, emptyRecords(49_999), emptyRecords(79_999), emptyRecords(200_000), `{"n":9}`)
	s.add(domain, `{"n":9}`)
	s.works[1].Chunk.Metadata = []codecs.Metadata{{Offset: 10}, {Offset: 11}, {Offset: 12}, {Offset: 13}}
	return s
}

func expectFree(t *testing.T, memory *host.Budget) {
	t.Helper()
	if used, _ := memory.Bytes(); used != 0 {
		t.Errorf("%d bytes are still charged", used)
	}
}

func TestWorkThatIsTooLargeGoesInPieces(t *testing.T) {
	for _, workers := range []int{1, 4} {
		source, out, memory := costlySource(), new(brief), host.NewBudget(smallMemory)
		runner := newRunner(t, workers, pipeline.Config{Sinks: sinks(out), Memory: memory})
		if err := runner.Run(t.Context(), source); err != nil {
			t.Fatal(err)
		}
		if want := "0+1 1+50000 50001+80000 130001+1!RECORD_TOO_LARGE@12 130002+1 130003+1"; out.text() != want {
			t.Errorf("got %s, want %s", out.text(), want)
		}
		if stats := runner.Stats(); stats.Records != 130_004 || stats.Matched != 5 || stats.Rejected != 1 {
			t.Errorf("counted %+v", stats.Totals)
		}
		source.expect(t, "[0 1 2]")
		expectFree(t, memory)
	}
}

func TestWorkIsNotAcknowledgedUnlessAllItsPiecesAre(t *testing.T) {
	source, out, memory := costlySource(), &brief{sink{manual: true}}, host.NewBudget(smallMemory)
	done := start(t.Context(), newRunner(t, 2, pipeline.Config{Sinks: sinks(out), Memory: memory}), source)
	for i := range 2 {
		out.await(t, i+1)[i](nil)
	}
	refused := errors.New("refused")
	out.await(t, 3)[2](refused)
	if err := <-done; !errors.Is(err, refused) {
		t.Errorf("the run ended with %v", err)
	}
	source.expect(t, "[0]")
	expectFree(t, memory)
}

func loadText(t *testing.T, text string) func() *host.Ruleset {
	t.Helper()
	rules := loadSource(t, text)
	return func() *host.Ruleset { return rules }
}

func TestTheJournalOfWorkInPiecesHasThemAll(t *testing.T) {
	rules := loadText(t, "rules: [{id: fifth, conditions: {window: {entity_field: n, function: count, duration_seconds: 3600, op: gte, value: 4}}}]")
	runner := newRunner(t, 2, pipeline.Config{Rules: rules, Journal: true, Memory: host.NewBudget(smallMemory)})
	decide := func(work *pipeline.Work) {
		if err := runner.Decide(context.Background(), work, func(*pipeline.Batch) error { return nil }); err != nil {
			t.Fatal(err)
		}
	}
	works, restored := costlySource().works, host.NewState(nil)
	for _, work := range works[:2] {
		decide(work)
		if err := restored.Restore(work.Effect.Journal); err != nil {
			t.Fatal(err)
		}
	}
	before := runner.Stats().Matched
	works[2].Domain = &pipeline.Domain{State: restored}
	decide(works[2])
	if after := runner.Stats().Matched; before != 0 || after != 1 {
		t.Errorf("%d matched before the restore and %d after it, want only the record that has four before it", before, after)
	}
}

func TestMemoryFollowsTheValuesAndNotTheFields(t *testing.T) {
	text, lines, changes, table := "rules:\n", "", "", "f0,f1,f2\n"
	for i := range 2000 {
		text += fmt.Sprintf("- {id: r%[1]d, conditions: {sql: f%[1]d > 5 OR f%[1]d LIKE '3%%'}}\n", i)
	}
	for i := range 30 {
		field, value := i%3, i/3
		lines += fmt.Sprintf(`{"f%d":%d}`+"\n", field, value)
		changes += fmt.Sprintf(`{"op":"c","source":{},"after":{"f%d":%d}}`+"\n", field, value)
		table += fmt.Sprintf("%s%d%s\n", ",,"[:field], value, ",,"[field:])
	}
	header, rows, _ := strings.Cut(table, "\n")
	tables, err1 := csv.NewFormat(csv.Options{})
	events, err2 := debezium.NewFormat(debezium.Options{})
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	rules := loadText(t, text)
	for format, message := range map[codecs.Format]string{
		json.Format{}: strings.Repeat(lines, 500), events: strings.Repeat(changes, 500), tables: header + "\n" + strings.Repeat(rows, 500),
	} {
		source := &source{end: io.EOF}
		source.add(new(pipeline.Domain), message)
		source.works[0].Format = format
		runner := pipeline.NewRunner(pipeline.Config{Rules: rules, Memory: host.NewBudget(smallMemory)})
		if err := errors.Join(runner.Run(t.Context(), source), runner.Close()); err != nil {
			t.Fatal(err)
		}
		if stats := runner.Stats(); stats.Decided != 15_000 || stats.Matched != 7500 {
			t.Errorf("%T: counted %+v", format, stats.Totals)
		}
	}
}

func TestAFullBudgetHoldsUpTheSource(t *testing.T) {
	source, out, memory := newSource(3), &sink{manual: true}, host.NewBudget(smallMemory)
	all := memory.Part(smallMemory)
	source.beforeDecode(func(position int) {
		if position == 0 {
			memory.Add(smallMemory)
		}
	})
	done := start(t.Context(), newRunner(t, 1, pipeline.Config{Sinks: sinks(out), Memory: all, QueueDepth: 2}), source)
	confirms := out.await(t, 2)
	confirms[0](nil)
	pause()
	if taken := source.taken.Load(); taken != 2 {
		t.Errorf("%d works were taken while one held memory", taken)
	}
	// With none of its own left, the runner goes on, so that nobody else can stop it.
	confirms[1](nil)
	out.await(t, 3)[2](nil)
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	expectFree(t, all)
}
