package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/backtest"
	"github.com/sluice-rules/sluice/pipeline/cases"
	"github.com/sluice-rules/sluice/pipeline/convert"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/explain"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/inspect"
	"github.com/sluice-rules/sluice/pipeline/kafka"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/plugin"
	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/client"
	"github.com/sluice-rules/sluice/pipeline/server/demo"
	"github.com/sluice-rules/sluice/pipeline/starter"
	"github.com/sluice-rules/sluice/pipeline/storage"
	"github.com/sluice-rules/sluice/pipeline/stream"
)

// The functions of this file are compiled and never run. They use each Go name of the
// manual in the way that the manual shows, so a change that breaks its readers does not build.

func use(...any) {}

func _(ctx context.Context) {
	use(eval.Run(ctx, eval.Options{
		Engine: eval.Engine{Rules: "rules.yaml", OutputDetail: "decisions"},
		Paths:  []string{"events.ndjson"},
		Only:   []string{"BLOCK"},
	}, eval.Console{Stdout: os.Stdout, Warn: func(message string) { log.Print(message) }}))
	use(eval.Options{}.MaxErrorSamples, eval.Options{}.CacheDir, eval.Validate, eval.Describe, eval.Info{}.Features.Kafka, kafka.Available)

	use(stream.Run(ctx, stream.Options{
		Engine:      eval.Engine{Rules: "rules.yaml"},
		Brokers:     "kafka:9092",
		GroupID:     "fraud",
		Topics:      []string{"payments"},
		OutputTopic: "decisions",
		DLQTopic:    "payments-dead",
	}))
	use(stream.Options{}.Reload, stream.Options{}.Logger)

	sample, err := inspect.Run(ctx, inspect.Options{Paths: []string{"events.avro"}}, nil)
	use(fmt.Sprint(sample), sample.Fields, err)
	use(convert.Run(ctx, convert.Options{Paths: []string{"events.avro"}, OutputPath: "events.parquet"}, eval.Console{}))
	use(inspect.Options{Options: input.Options{}}, convert.Options{Options: input.Options{}}, input.Open)

	use(cases.Run, explain.Run, explain.Event, backtest.Run, plugin.Init, plugin.Build, plugin.Check, plugin.Inspect, plugin.Bench)
	use(starter.Init, server.Run, client.New, demo.Run)

	var files host.Resolver = storage.New(storage.AWS{})
	use(files, storage.New(storage.AWS{}).Stat)
}

func _(ctx context.Context, file *os.File, size int64, payloads [][]byte) {
	var format codecs.Format = json.Format{}
	reader, err := format.Open(ctx, codecs.File{Stream: file, Random: file, Size: size}, codecs.ReadOptions{})
	use(err, reader.Close, codecs.Reader.Next)
	decoder, err := format.NewDecoder(codecs.Request{Views: arrow.NewSchema([]arrow.Field{
		{Name: "card.country", Type: arrow.BinaryTypes.String},
	}, nil)})
	use(err, codecs.Decoder.Decode, codecs.Request{KeepAll: true}, codecs.Spelling{}, &codecs.Chunk{Messages: payloads})
	chunk, err := reader.Next(ctx)
	use(err, chunk.Release)
	batch, err := decoder.Decode(ctx, chunk)
	use(err, batch.Columns, batch.Bad, batch.Rows.AppendJSON)
}

func _(ctx context.Context, batch arrow.RecordBatch, state *host.State, files host.Resolver) {
	rules, err := host.Load("rules.yaml", host.Options{})
	shard := rules.NewShard()
	use(err, rules.Views(), rules.Close, shard.Close, host.NewState, host.Shard{}, host.Result{})
	result, err := shard.Evaluate(ctx, batch)
	use(err, rules.Labels()[result.Decision(0).Label], result.Rejected(), result.AppendCaveat)
	use(rules.Outputs(), result.Output(0, 0), result.AppendOutputsJSON, host.Scalar{})
	use(shard.EvaluateStep(ctx, batch, host.Step{State: state}))
	use(rules.NewExplainer(), (*host.Ruleset).NewExplainer, (*host.Explainer).Explain, (*host.Explainer).Close, host.Explanation{})

	limits := host.Limits{PluginMemory: host.NewBudget(256 << 20), FuelPerRow: 200_000, Rules: 1000}
	use(host.LoadContext(ctx, "rules.yaml", host.Options{Resolver: files, Limits: limits}))
	use(limits.Memory, host.ProcessMemory().State.Share)
}

func _(ctx context.Context, rules *host.Ruleset, file *os.File, printer pipeline.Sink, source pipeline.Source, executor *pipeline.Executor) {
	runner := pipeline.NewRunner(pipeline.Config{
		Rules: func() *host.Ruleset { return rules },
		Sinks: []pipeline.Sink{output.DeadLetters(file), printer},
	})
	use(runner.Close, runner.Run(ctx, source), runner.Stats(), (*pipeline.Runner).Decide, pipeline.Stats{}, &pipeline.Fault{})
	use(pipeline.Config{Executor: executor.Share(), QueueDepth: 1, QueueBytes: 1, StopAtFault: true})
	use(pipeline.NewPassage, pipeline.Batch{}.Timers, new(pipeline.Batch).InOrder)
	use(pipeline.Work{}, new(pipeline.Domain).Revoke, pipeline.Output{}.Parts, pipeline.Batch{}.Spans, pipeline.Batch{}.Faults)
	use(pipeline.Config{Ledger: new(pipeline.Ledger).Part()}, pipeline.Output{}.Deliver, pipeline.Batch{}.Repeats, new(pipeline.Batch).Decided, rules.Retain)
}

// A program's own source and sink have these methods, and need no others.
type (
	ownSource interface {
		Next(context.Context) (*pipeline.Work, error)
		Ack(*pipeline.Work) error
	}
	ownSink interface {
		Keep() []string
		NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error)
		Write(context.Context, *pipeline.Output, func(error))
	}
)

func _(source ownSource, sink ownSink) (pipeline.Source, pipeline.Sink) { return source, sink }

func TestEveryGoNameInTheManualIsCompiled(t *testing.T) {
	compiled, err := os.ReadFile("manual_test.go")
	must(t, err)
	pages, err := filepath.Glob("../../docs/*.md")
	must(t, err)
	code := regexp.MustCompile("(?s)```go\n.*?```|```.*?```|`[^`]+`")
	selector := regexp.MustCompile(`\.[A-Z][a-z]\w*`)
	found := 0
	for _, page := range pages {
		// The changelog names what is gone, and plugins are compiled for WebAssembly by tests of their own.
		if name := filepath.Base(page); name == "changelog.md" || name == "plugins.md" {
			continue
		}
		text, err := os.ReadFile(page)
		must(t, err)
		for _, span := range code.FindAllString(string(text), -1) {
			isOtherLanguage := strings.HasPrefix(span, "```") && !strings.HasPrefix(span, "```go")
			if isOtherLanguage || !strings.Contains(page, "go-api") && !strings.Contains(string(compiled), "/"+strings.Trim(strings.Split(span, ".")[0], "`")+`"`) {
				continue
			}
			for _, name := range selector.FindAllString(span, -1) {
				found++
				if !regexp.MustCompile(`\b` + name[1:] + `\b`).Match(compiled) {
					t.Errorf("%s names %s, which this file does not use", page, name[1:])
				}
			}
		}
	}
	if found < 50 {
		t.Errorf("found only %d Go names in the manual", found)
	}
}
