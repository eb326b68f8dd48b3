package pipeline_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// candidateSink writes "row:A/B" for every readable record.
type candidateSink struct{ sink }

func (s *candidateSink) NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error) { return s, nil }

func (*candidateSink) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	label := func(rules *host.Ruleset, result *host.Result, i int) string {
		if result == nil || slices.ContainsFunc(result.Rejected(), func(r host.Rejection) bool { return r.Row == i }) {
			return "-"
		}
		return rules.Labels()[result.Decision(i).Label][:1]
	}
	for i := range b.Result.Len() {
		out.Data = fmt.Appendf(out.Data, "%d:%s/%s ", b.RowOf(i), label(b.Rules, b.Result, i), label(b.Candidate, b.CandidateResult, i))
	}
	return nil
}

func TestCandidateSeesTheSameRows(t *testing.T) {
	src, domain, out, candidate := &source{end: io.EOF}, new(pipeline.Domain), new(candidateSink), load(t, 2)
	src.add(domain, `{"n":1}`, `{`, `{`, `{"n":"x"}`, `{"n":3}`)
	src.add(domain, `{`, `{"n":9}`, `{`)
	runner := newRunner(t, 2, pipeline.Config{Candidate: func() *host.Ruleset { return candidate }, Sinks: sinks(out)})
	if err := runner.Run(t.Context(), src); err != nil {
		t.Fatal(err)
	}
	if got, want := out.text(), "0:A/A 3:-/- 4:A/B 6:B/B"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if matched := runner.Stats().Matched; matched != 1 {
		t.Errorf("the stats count %d matches, but only one is the rules'", matched)
	}
}

func TestOnlyTheLastRulesAndCandidateStayRetained(t *testing.T) {
	for _, c := range []struct{ name, batches, open, output string }{
		{"replaced", "12 13 1-", "1", "0:B/B 1:B/A 2:B/-"},
		{"promoted", "13 3- 4-", "4", "0:B/A 1:A/- 2:A/-"},
		{"swapped", "13 31 4-", "4", "0:B/A 1:A/B 2:A/-"},
		{"kept beside new rules", "13 23 43", "34", "0:B/A 1:B/A 2:A/A"},
		{"the same as the rules", "11 4-", "4", "0:B/B 1:A/-"},
	} {
		t.Run(c.name, func(t *testing.T) {
			sets := map[byte]*host.Ruleset{'1': load(t, 1), '2': load(t, 2), '3': load(t, 3), '4': load(t, 4)}
			src, domain, out, batches := &source{end: io.EOF}, new(pipeline.Domain), new(candidateSink), strings.Fields(c.batches)
			for range batches {
				src.add(domain, `{"n":3}`)
			}
			at := -1
			runner := newRunner(t, 3, pipeline.Config{
				Rules:     func() *host.Ruleset { at++; return sets[batches[at][0]] },
				Candidate: func() *host.Ruleset { return sets[batches[at][1]] },
				Sinks:     sinks(out),
			})
			if err := runner.Run(t.Context(), src); err != nil {
				t.Fatal(err)
			}
			for _, rules := range sets {
				rules.Close()
			}
			if open := stillOpen(sets['1'], sets['2'], sets['3'], sets['4']); open != c.open || out.text() != c.output {
				t.Errorf("kept %s and wrote %s, want %s and %s", open, out.text(), c.open, c.output)
			}
		})
	}
}

func TestJoinViewsMergesArraysAndChangesNoInput(t *testing.T) {
	number := func(name string) arrow.Field { return arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Float64} }
	text := func(name string) arrow.Field { return arrow.Field{Name: name, Type: arrow.BinaryTypes.String} }
	array := func(name string, elements ...arrow.Field) arrow.Field {
		return arrow.Field{Name: name, Type: arrow.ListOf(arrow.StructOf(elements...))}
	}
	schema := func(fields ...arrow.Field) *arrow.Schema { return arrow.NewSchema(fields, nil) }
	a := schema(number("n"), array("items", number("price"), array("parts", text("id"))))
	b := schema(array("items", text("price"), array("parts", text("id"), number("mass"))), text("n"), number("n"), array("tags", text("")))
	before := a.String() + b.String()
	want := schema(number("n"), array("items", number("price"), array("parts", text("id"), number("mass")), text("price")), text("n"), array("tags", text("")))
	if got := pipeline.JoinViews(a, b); !got.Equal(want) {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if a.String()+b.String() != before {
		t.Error("an input was changed")
	}
}
