package output

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/sluice-rules/sluice/codecs"
	jsoncodec "github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/table"
)

func TestCellsStayText(t *testing.T) {
	for text, want := range map[string]string{
		"plain": "plain", "": `""`, "-12.5": "-12.5", "-1e-7": "-1e-7", "+4670": "+4670", "a-b=c": "a-b=c",
		"=1+1": `"'=1+1"`, " =A1": `"' =A1"`, "-1+1": `"'-1+1"`, "-Inf": `"'-Inf"`, "@SUM(A1)": `"'@SUM(A1)"`, "\tx": "\"'\tx\"", "＝1": `"'＝1"`,
		`a"b`: `"a""b"`, "a,b": `"a,b"`, "a;=1": `"a;=1"`, "a\nb": "\"a\nb\"",
	} {
		if got := string(appendCell(nil, []byte(text))[1:]); got != want {
			t.Errorf("%q is written as %s, want %s", text, got, want)
		}
	}
}

// logged is a source with one message to a chunk, at the offsets 700, 701 and so on.
type logged struct {
	messages []string
	next     int
	domain   pipeline.Domain
}

func (l *logged) Next(context.Context) (*pipeline.Work, error) {
	l.next++
	if l.next > len(l.messages) {
		return nil, io.EOF
	}
	chunk := &codecs.Chunk{Messages: [][]byte{[]byte(l.messages[l.next-1])}, Metadata: []codecs.Metadata{{Offset: int64(699 + l.next)}}}
	return &pipeline.Work{Chunk: chunk, Format: jsoncodec.Format{}, Origin: "log", Domain: &l.domain}, nil
}

func (*logged) Ack(*pipeline.Work) error { return nil }

func TestOffsetsInEveryRowMode(t *testing.T) {
	rules, err := host.Load("../testdata/rules.yaml", host.Options{})
	must(t, err)
	defer rules.Close()
	for mode, want := range map[string][]string{
		DecisionsJSONL: {`"offset":701,"source":"log","line":null`, `"offset":702`},
		Table:          {"OFFSET  SOURCE  LINE  score", "702     log     -     2.5"},
		CSV:            {"winning_rule_id,offset,source,line,failed_rules,late_rules,mismatched_fields,event.score\n", ",701,log,,,,,1\n", ",702,log,,,,,2.5\n"},
		ArrowIPC:       {"[offset]: [701]", `[source]: ["log"]`},
		Parquet:        {"[offset]: [701 702]", "[event.score]: [1 2.5]", "[row]: [1 2]"},
	} {
		var out, letters, decisions bytes.Buffer
		printer, err := NewPrinter(&out, rules, Options{Mode: mode, WithSource: true, Keep: []string{"score"}})
		must(t, err)
		runner := pipeline.NewRunner(pipeline.Config{
			Rules: func() *host.Ruleset { return rules }, Sinks: []pipeline.Sink{DeadLetters(&letters), DecisionLog(&decisions), printer}, MaxSamples: 1,
		})
		must(t, runner.Run(t.Context(), &logged{messages: []string{`{"a"`, `{"score":1}`, `{"score":2.5}`}}))
		must(t, errors.Join(printer.Finish(runner.Stats()), printer.Close(), runner.Close()))
		got := out.String()
		switch mode {
		case ArrowIPC:
			record, err := table.Unmarshal(out.Bytes())
			must(t, err)
			got = fmt.Sprint(record)
		case Parquet:
			whole, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(out.Bytes()), nil, pqarrow.ArrowReadProperties{}, memory.NewGoAllocator())
			must(t, err)
			reader := array.NewTableReader(whole, 0)
			reader.Next()
			got = fmt.Sprint(reader.RecordBatch())
		}
		got += letters.String() + decisions.String() + runner.Stats().Samples[0].Error()
		for _, part := range append(want, `"byte_offset":0,"offset":700`, `"row":2,"offset":702}`, "log: offset 700: MALFORMED_JSON") {
			if !strings.Contains(got, part) {
				t.Errorf("%s lacks %q:\n%s", mode, part, got)
			}
		}
	}
}
