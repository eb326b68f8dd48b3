// Package convert writes events of any format as NDJSON, Arrow, Parquet or Avro, as
// "sluice convert" does.
package convert

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/destination"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
	"github.com/sluice-rules/sluice/pipeline/internal/words"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// The formats that can be written.
const (
	NDJSON   = "ndjson"
	ArrowIPC = "arrow-ipc"
	Parquet  = "parquet"
	Avro     = "avro"
)

// Options are the settings of [Run]. Output and
// OutputPath have no config keys, because there those are about decisions.
type Options struct {
	_      settings.Like[eval.Options]
	Paths  []string
	Stdin  bool   `flag:"stdin" help:"read events from standard input"`
	Output string `flag:"output" enum:"ndjson|jsonl|json,arrow-ipc|arrow|arrows|ipc,parquet|pq,avro" kind:"output format" help:"{FORMAT} to write: %s (default: by the extension of --output-path, else ndjson)"`
	// OutputPath takes the output in place of Console.Stdout.
	OutputPath      string `flag:"output-path" help:"write to {FILE}, which appears only if the run completes"`
	DeadLetterLog   string
	IngestErrorMode string
	MaxErrorSamples int
	Workers         int `help:"convert on {N} workers; 0 uses all cores"`
	// ConfigPath is the file that these settings came from, if any. It is not
	// read, only kept from being overwritten.
	ConfigPath string

	input.Options
}

// Report is what a run did. Its Decided counts the records that were converted.
type Report struct{ pipeline.Stats }

// Whole reports whether every piece of the input was converted.
func (r *Report) Whole() bool { return r.Rejected == 0 && r.Skipped == 0 }

// String gives the totals in a line, such as "5 records: 4 converted, 1 rejected".
func (r *Report) String() string {
	line := fmt.Sprintf("%s: %d converted, %d rejected", words.Plural(r.Records, "record"), r.Decided, r.Rejected)
	if r.Skipped > 0 {
		line += fmt.Sprintf("; %d skipped as no record", r.Skipped)
	}
	return line
}

// Run converts the events. Once they are being read it returns a report, with an
// error too. console.Warn also hears of each field that keeps no one plain type.
func Run(ctx context.Context, options Options, console eval.Console) (_ *Report, err error) {
	if console.Warn == nil {
		console.Warn = func(string) {}
	}
	format, err := options.check(console)
	if err != nil {
		return nil, err
	}
	if options.Stdin {
		options.Paths = []string{"-"}
	}
	options.Logger = cmp.Or(options.Logger, console.Logger)
	source, err := events.Open(ctx, options.Paths, console.Stdin, options.Options)
	if err != nil {
		return nil, err
	}
	var to destination.Set
	var all collector
	defer func() { err = cmp.Or(err, all.spool.Close(), to.Close(), source.Close()) }()
	err = to.Open(destination.Plan{Reads: source.Reads(options.ConfigPath, nil), OutputPath: options.OutputPath, Stdout: console.Stdout, DeadLetterLog: options.DeadLetterLog})
	if err != nil {
		return nil, err
	}
	main := all.sink()
	if format == NDJSON {
		main = lineSink(to.Main)
		if !to.OnDisk {
			console.Progress = nil
		}
	}
	var nulled atomic.Bool
	main.nulled = &nulled
	executor := pipeline.NewExecutor(options.Workers)
	defer executor.Close()
	stats, err := source.Run(ctx, pipeline.Config{
		Executor: executor, Sinks: append(to.Logs, main),
		StopAtFault: options.IngestErrorMode == eval.HardFail, MaxSamples: options.MaxErrorSamples,
	}, console.Warn, console.Progress)
	if err == nil && format != NDJSON {
		err = all.write(ctx, executor, to.Main, format, console.Warn)
	}
	if err == nil {
		err = to.Commit()
	}
	if nulled.Load() {
		console.Warn("the input has infinities or NaN, which are written as null")
	}
	for _, message := range words.Rejections(&stats, options.DeadLetterLog, err == nil) {
		console.Warn(message)
	}
	if err != nil && to.Staged {
		console.Warn(options.OutputPath + " was not written, because the run did not complete")
	}
	return &Report{stats}, err
}

// check returns the format to write.
func (o *Options) check(console eval.Console) (string, error) {
	if err := cmp.Or(settings.Check(o), destination.CheckPath("--output-path", o.OutputPath)); err != nil {
		return "", err
	}
	// An extension is one more name of its format.
	o.Output = cmp.Or(o.Output, strings.TrimPrefix(filepath.Ext(o.OutputPath), "."), NDJSON)
	if err := settings.Check(o); err != nil {
		return "", fmt.Errorf("cannot tell the format for %s; name it with --output: %w", o.OutputPath, err)
	}
	if o.Output != NDJSON && destination.IsStdout(o.OutputPath) && console.Terminal {
		return "", destination.NotForTerminals(o.Output)
	}
	return o.Output, nil
}

// sink is a [pipeline.Sink] of whole records whose encoders keep no state.
type sink struct {
	// encode runs on a worker. The write that it returns runs in input order.
	encode func(*pipeline.Batch, *pipeline.Output) (write func() error, err error)
	// nulled, if not nil, is set once an infinity or a NaN has become null.
	nulled *atomic.Bool
}

func (sink) Keep() []string { return []string{pipeline.KeepAll} }

func (s sink) NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error) { return s, nil }

func (s sink) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	if len(b.Spans) == 0 {
		return nil
	}
	if typed, ok := b.Rows.(codecs.LossyRows); ok && s.nulled != nil {
		before := typed.NonFinite()
		defer func() { s.nulled.CompareAndSwap(false, typed.NonFinite() != before) }()
	}
	write, err := s.encode(b, out)
	out.Deliver = func(_ context.Context, confirm func(error)) { confirm(write()) }
	return err
}

func (sink) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	if out.Deliver == nil {
		confirm(nil)
	} else {
		out.Deliver(ctx, confirm)
	}
}

func lineSink(to io.Writer) sink {
	return sink{encode: func(b *pipeline.Batch, out *pipeline.Output) (_ func() error, err error) {
		for index, row := range b.Decided {
			if out.Data, err = b.Rows.AppendJSON(out.Data, index); err != nil {
				return nil, fmt.Errorf("%s: %w", b.Locate(index, row), err)
			}
			out.Data = append(out.Data, '\n')
		}
		return func() error {
			_, err := to.Write(out.Data)
			return err
		}, nil
	}}
}
