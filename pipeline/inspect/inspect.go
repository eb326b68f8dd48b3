// Package inspect describes the fields of some events from a sample of them, as
// "sluice inspect" does.
package inspect

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
	"github.com/sluice-rules/sluice/pipeline/internal/shape"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// maxBad is how many bad records are described.
const maxBad = 5

// Options are the settings of [Run]. A Sample of 0 means 10,000.
type Options struct {
	// Paths are the inputs, read in order as one stream; "-" is standard input.
	Paths  []string `flag:"path" key:"input.path" is:"argument" help:"read events from {PATH}; the same as an argument"`
	Sample int      `flag:"sample" default:"10000" min:"1" help:"read at most {N} records"`
	Rows   int      `flag:"rows" default:"3" help:"show the first {N} records"`

	input.Options
}

// Report describes a sample. Its JSON is the output of "sluice inspect --json".
type Report struct {
	// Format names the format, or the formats with commas between them.
	Format string `json:"format"`
	// Records counts the sample, and Rejected those in it that could not be read.
	Records  int64 `json:"records"`
	Rejected int64 `json:"rejected"`
	// Complete says that the sample is all of the input.
	Complete bool `json:"complete"`
	// Fields are in order of appearance, each before those within it.
	Fields []Field `json:"fields"`
	// Rows are the first records.
	Rows []json.RawMessage `json:"rows"`
	// Bad describes the first rejected records.
	Bad []BadRecord `json:"bad_records"`
}

// Field describes the values at one path.
type Field struct {
	// Name is the dotted path. "[]" stands for the elements of a list, and "*" for
	// the keys of a map.
	Name string `json:"name"`
	// Types has the declared type, or else every type that the sample held.
	Types    []string `json:"types"`
	Declared bool     `json:"declared"`
	// Nulls counts the values that are null or missing, out of Of: the readable
	// records or, within a list or map, the elements.
	Nulls int64 `json:"nulls"`
	Of    int64 `json:"of"`
}

// BadRecord is a record that could not be read.
type BadRecord struct {
	Location string `json:"location"`
	Code     string `json:"code"`
	Message  string `json:"message"`
}

// Run reads a sample and describes it. If the input fails after some records, it
// returns their report with the error. stdin may be nil.
func Run(ctx context.Context, options Options, stdin io.Reader) (_ *Report, err error) {
	if err := settings.Check(&options); err != nil {
		return nil, err
	}
	s := sampler{size: options.Sample, rows: options.Rows}
	s.report = Report{Fields: []Field{}, Rows: []json.RawMessage{}, Bad: []BadRecord{}}
	options.BatchSize = min(options.BatchSize, s.size, codecs.DefaultBatchSize)
	source, err := events.Open(ctx, options.Paths, stdin, options.Options)
	if err != nil {
		return nil, err
	}
	runner := pipeline.NewRunner(pipeline.Config{Sinks: []pipeline.Sink{wholeRecords{}}})
	defer func() { err = cmp.Or(err, runner.Close(), source.Close()) }()

	var formats []string
	for err == nil && s.report.Records < int64(s.size) {
		var work *pipeline.Work
		work, err = source.Next(ctx)
		if err == nil {
			if name := source.FormatName(work); !slices.Contains(formats, name) {
				formats = append(formats, name)
			}
			err = runner.Decide(ctx, work, s.add)
		}
	}
	if err == io.EOF { //nolint:errorlint // A wrapped EOF is input that was cut short.
		s.report.Complete, err = true, nil
	}
	if err != nil && (s.report.Records == 0 || errors.Is(err, context.Canceled)) {
		return nil, err
	}
	s.report.Format = strings.Join(formats, ", ")
	for _, field := range s.root.Fields {
		s.describe(field, field.Name, s.root.Filled())
	}
	return &s.report, err
}

// wholeRecords has the decoders keep every field. Decide gives it no batch.
type wholeRecords struct{ pipeline.Sink }

func (wholeRecords) Keep() []string { return []string{pipeline.KeepAll} }

type sampler struct {
	size, rows int
	report     Report
	root       shape.Node
	lines      []byte
}

func (s *sampler) add(b *pipeline.Batch) (err error) {
	r := &s.report
	good := min(b.Records, s.size-int(r.Records))
	r.Records += int64(good)
	for _, f := range b.Faults {
		if f.Row >= r.Records {
			break
		}
		good, r.Rejected = good-1, r.Rejected+1
		if len(r.Bad) < maxBad {
			r.Bad = append(r.Bad, BadRecord{Location: f.String(), Code: f.Code, Message: f.Reason})
		}
	}
	var root *shape.Node
	if s.lines, root, err = shape.Survey(s.lines[:0], b, good); err != nil {
		return err
	}
	for line := range bytes.Lines(s.lines) {
		if len(r.Rows) < s.rows {
			r.Rows = append(r.Rows, bytes.Clone(line[:len(line)-1]))
		}
	}
	return s.root.Merge(root)
}

func (s *sampler) describe(n *shape.Node, name string, of int64) {
	field := Field{Name: name, Declared: n.Declared != nil, Nulls: max(of-n.Filled(), 0), Of: of}
	for _, kind := range n.Kinds() {
		field.Types = append(field.Types, kind.String())
	}
	switch {
	case field.Declared:
		field.Types = []string{typeName(n.Declared)}
	case field.Types != nil:
	case n.Elements != nil:
		field.Types = []string{shape.List.String()}
	case n.Fields != nil || n.Values != nil:
		field.Types = []string{shape.Object.String()}
	default:
		field.Types = []string{"null"}
	}
	s.report.Fields = append(s.report.Fields, field)
	for _, member := range n.Fields {
		s.describe(member, name+"."+member.Name, of)
	}
	if n.Values != nil {
		s.describe(n.Values, name+".*", n.Values.Slots)
	}
	if n.Elements != nil {
		s.describe(n.Elements, name+"[]", n.Elements.Slots)
	}
}

// typeName uses the words of observed types where they say as much as Arrow's.
func typeName(t arrow.DataType) string {
	switch t.ID() {
	case arrow.STRING:
		return shape.String.String()
	case arrow.BOOL:
		return shape.Boolean.String()
	case arrow.BINARY:
		return "bytes"
	default:
		return t.String()
	}
}
