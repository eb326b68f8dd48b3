// Package output has the sinks that write to files and terminals: a [Printer]
// for each output mode, the decision log and the dead-letter log. [Messages]
// renders decisions for a broker's sink.
package output

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/internal/table"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// The output modes.
const (
	Summary          = "summary"
	DecisionsJSONL   = "decisions-jsonl"
	Table            = "table"
	GroupedDecisions = "grouped-decisions"
	RuleCounts       = "rule-counts"
	Bitmasks         = "bitmasks"
	ArrowIPC         = "arrow-ipc"
	CSV              = "csv"
	Parquet          = "parquet"
	Avro             = "avro"
	None             = "none"
)

// Mode describes an output mode.
type Mode struct {
	Name string
	// Streams says that it prints batch by batch, and not only at the end.
	Streams bool
	// Filters says that it heeds Options.Only.
	Filters bool
	// Details says that it heeds Options.Keep, MatchedRules and WithSource.
	Details bool
	// Binary says that it would garble a terminal.
	Binary bool
	// NeedsMatches says that it needs pipeline.Config.CountMatches.
	NeedsMatches bool

	extensions []string
	encoder    func(*selection) pipeline.Encoder // nil when no row is looked at
	writer     func(*Printer) writer
}

var modes = []Mode{
	{Name: Summary, writer: closingLine(summarize)},
	{Name: DecisionsJSONL, Streams: true, Filters: true, Details: true, encoder: newLineEncoder, writer: newPlainWriter},
	{Name: Table, Streams: true, Filters: true, Details: true, encoder: newCellEncoder, writer: newTableWriter},
	{Name: GroupedDecisions, Filters: true, encoder: newGroupEncoder, writer: newGroupWriter},
	{Name: RuleCounts, NeedsMatches: true, writer: closingLine(ruleCounts)},
	{Name: Bitmasks, Streams: true, encoder: newBitmaskEncoder, writer: newPlainWriter},
	{Name: ArrowIPC, Streams: true, Filters: true, Details: true, Binary: true, encoder: newArrowEncoder, writer: newArrowWriter},
	{Name: CSV, Streams: true, Filters: true, Details: true, extensions: []string{".csv"}, encoder: newCSVEncoder, writer: newCSVWriter},
	{Name: Parquet, Filters: true, Details: true, Binary: true, extensions: []string{".parquet", ".pq"}, encoder: newTypedEncoder, writer: newTypedWriter(table.Parquet)},
	{Name: Avro, Filters: true, Details: true, Binary: true, extensions: []string{".avro"}, encoder: newTypedEncoder, writer: newTypedWriter(table.Avro)},
	{Name: None, writer: newPlainWriter},
}

var _ = settings.List("output-modes", Modes())

// Modes lists the names of the output modes.
func Modes() []string {
	names := make([]string, len(modes))
	for i, m := range modes {
		names[i] = m.Name
	}
	return names
}

// ParseMode returns the mode of that name, in any case.
func ParseMode(name string) (Mode, error) {
	i, err := suggest.Choose("output mode", name, Modes())
	if err != nil {
		return Mode{}, err
	}
	return modes[i], nil
}

// ModeOf returns the name of the mode that a file's extension asks for, or "".
func ModeOf(path string) string {
	for _, m := range modes {
		if slices.Contains(m.extensions, strings.ToLower(filepath.Ext(path))) {
			return m.Name
		}
	}
	return ""
}

// writer is the half of a mode that runs in input order.
type writer interface {
	write(*pipeline.Output) error
	finish(*pipeline.Stats) error
}

// Printer is the [pipeline.Sink] of an output mode. A mode that streams buffers
// nothing between batches, so each is confirmed once the writer has taken it.
type Printer struct {
	to       io.Writer
	rules    *host.Ruleset
	options  Options
	mode     Mode
	writer   writer
	warnings []string
	offsets  bool // there is a column for them; known by the first decision
}

// NewPrinter returns a printer, which the caller must close. options.Only must
// name decisions that the rules can give.
func NewPrinter(to io.Writer, rules *host.Ruleset, options Options) (*Printer, error) {
	mode, err := ParseMode(options.Mode)
	if err != nil {
		return nil, err
	}
	if _, err := options.Resolve(rules.Labels(), settings.Flags); err != nil {
		return nil, err
	}
	if options.Keep, err = pathsToKeep(options.Keep, mode.Details); err != nil {
		return nil, err
	}
	p := &Printer{to: to, rules: rules, options: options, mode: mode}
	p.writer = mode.writer(p)
	return p, nil
}

// pathsToKeep checks the paths, and returns the distinct ones if they are printed.
func pathsToKeep(paths []string, printed bool) (distinct []string, _ error) {
	switch {
	case slices.Contains(paths, ""):
		return nil, errors.New("a field to keep has no name")
	case !printed:
		return nil, nil
	case slices.Contains(paths, pipeline.KeepAll):
		return []string{pipeline.KeepAll}, nil
	}
	for _, path := range paths {
		if !slices.Contains(distinct, path) {
			distinct = append(distinct, path)
		}
	}
	return distinct, nil
}

func (p *Printer) layout(form form) layout {
	return layout{p.options, p.rules.Outputs(), p.rules.HasTimers(), p.offsets, form}
}

// Keep implements [pipeline.Sink].
func (p *Printer) Keep() []string { return p.options.Keep }

// NewEncoder implements [pipeline.Sink].
func (p *Printer) NewEncoder(rules *host.Ruleset, kept []string) (pipeline.Encoder, error) {
	if p.mode.encoder == nil {
		return noEncoder{}, nil
	}
	s := newSelection(rules, kept, p.options)
	s.writer = p.writer
	return p.mode.encoder(s), nil
}

// Write implements [pipeline.Sink].
func (p *Printer) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	p.offsets = out.Offsets
	if out.Deliver != nil {
		out.Deliver(ctx, confirm)
		return
	}
	confirm(p.writer.write(out))
}

// Finish prints what follows the last batch. Call it only after a complete run,
// so that the counts of a part never pass for those of the whole.
func (p *Printer) Finish(stats pipeline.Stats) error { return p.writer.finish(&stats) }

// Warnings names the outputs and kept fields that Finish could not give one plain type.
func (p *Printer) Warnings() []string { return p.warnings }

// Close removes the printer's temporary file, if it has one.
func (p *Printer) Close() error {
	if closer, ok := p.writer.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

type noEncoder struct{}

func (noEncoder) Encode(*pipeline.Batch, *pipeline.Output) error { return nil }

// framedWriter passes the encoded bytes on, between a header and a trailer, if it has them.
type framedWriter struct {
	to      io.Writer
	header  func() error // nil once it has been called
	trailer []byte
}

func newPlainWriter(p *Printer) writer { return &framedWriter{to: p.to} }

// write holds the header back until the first decision, which shows whether there are offsets.
func (w *framedWriter) write(out *pipeline.Output) error {
	if len(out.Data) == 0 {
		return nil
	}
	return w.send(out.Data)
}

func (w *framedWriter) finish(*pipeline.Stats) error { return w.send(w.trailer) }

func (w *framedWriter) send(data []byte) error {
	if header := w.header; header != nil {
		w.header = nil
		if err := header(); err != nil {
			return err
		}
	}
	return writeSome(w.to, data)
}

func writeSome(to io.Writer, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	_, err := to.Write(data)
	return err
}
