package csv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/lines"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
)

const codeMalformed = "MALFORMED_CSV"

var textView = arrow.NewMetadata([]string{"sluice.view"}, []string{"text"})

type decoder struct {
	format  *Format
	targets []target
	keep    []string
	keepAll bool
	// values has a column for each path, and texts a second for those that need one.
	values, texts *column.Builder
	rows          rows

	splitter
	// in, binding and message are those of the line being decoded.
	in      *input
	binding *binding
	message int
	// steps and pointIsSure follow from the binding.
	steps       []step
	pointIsSure bool
	padded      rowCopy
	// surveyed says that in.survey has been taken, and failure why it could not be.
	surveyed bool
	failure  error
	// lastMessage is the input of the last message, which the next may share.
	lastMessage *input
	plain       []byte
}

// NewDecoder returns a decoder for the chunks of a file and for messages. A
// message starts with its own header, unless Options.Columns names the columns.
func (f *Format) NewDecoder(req codecs.Request) (codecs.Decoder, error) {
	d := &decoder{format: f, keep: req.Keep, keepAll: req.KeepAll, rows: rows{format: f}, values: column.NewBuilder(req.Views, nil)}
	d.values.Batch.Rows = &d.rows
	if req.Views != nil {
		places := map[string]int{}
		for _, view := range req.Views.Fields() {
			if _, ok := places[view.Name]; !ok {
				places[view.Name], d.targets = len(d.targets), append(d.targets, target{path: view.Name})
			}
			d.targets[places[view.Name]].wants |= wantsOf(view.Type)
		}
	}
	var doubled []arrow.Field
	for _, to := range d.targets {
		if to.wants&wantText != 0 && to.wants != wantText {
			doubled = append(doubled, arrow.Field{Name: to.path, Type: arrow.BinaryTypes.String})
		}
	}
	d.texts = column.NewBuilder(arrow.NewSchema(doubled, nil), nil)
	d.texts.Follow(d.values)
	for i := range d.targets {
		to := &d.targets[i]
		to.typed = d.values.Root.Child([]byte(to.path)).Column
		if to.wants == wantText {
			to.text, to.typed = to.typed, nil
		} else if to.wants&wantText != 0 {
			to.text = d.texts.Root.Child([]byte(to.path)).Column
		}
	}
	return d, nil
}

// Decode implements codecs.Decoder.
func (d *decoder) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	batch, err := d.values.Decode(ctx, chunk, d.addChunk)
	if err != nil {
		return nil, err
	}
	texts, err := d.texts.Finish()
	if err != nil {
		return nil, err
	}
	if values := batch.Columns; texts.NumCols() > 0 {
		fields := values.Schema().Fields()
		for _, field := range texts.Schema().Fields() {
			field.Metadata = textView
			fields = append(fields, field)
		}
		batch.Columns = array.NewRecordBatch(arrow.NewSchema(fields, nil), slices.Concat(values.Columns(), texts.Columns()), values.NumRows())
	}
	return batch, nil
}

func (d *decoder) addChunk(ctx context.Context, chunk *codecs.Chunk) error {
	d.texts.Start(ctx)
	d.rows.reset(ctx, chunk.Messages)
	d.message, d.failure = 0, nil
	if chunk.Part != nil {
		return d.decodePart(ctx, chunk.Part)
	}
	for i, message := range chunk.Messages {
		d.message = i
		d.decodeMessage(ctx, message)
	}
	return d.failure
}

func (d *decoder) decodePart(ctx context.Context, part any) error {
	var in *input
	p, ok := part.(*lines.Part)
	if ok {
		in, ok = p.Sorter.(*input)
	}
	if !ok {
		return fmt.Errorf("the CSV decoder was given a chunk of another format (%T)", part)
	}
	if err := d.enter(in); err != nil {
		return err
	}
	d.values.Batch.Skipped, d.rows.fileSurvey = p.Skipped, in.survey
	for i := range p.Lines {
		d.decodeLine(ctx, &p.Lines[i])
	}
	return d.failure
}

func (d *decoder) enter(in *input) error {
	if d.binding == nil || d.binding.table != in.table {
		b, err := bind(in.table, d.targets, d.keep, d.keepAll)
		if err != nil {
			return err
		}
		stated := d.format.stated & decimals
		d.pointIsSure = stated == decimalPoint || (stated == 0 && in.separator == ',')
		d.binding, d.steps = b, planSteps(b.targets, d.pointIsSure)
	}
	d.in, d.dialect, d.surveyed = in, in.dialect, false
	return nil
}

func (d *decoder) decodeMessage(ctx context.Context, message []byte) {
	s := lines.Over(message, d.format.encoding)
	if len(bytes.TrimLeft(s.Pending(), charset.Mark+" \t\r\n")) == 0 {
		d.values.Batch.Skipped++
		return
	}
	in, err := d.inputOf(s)
	if err == nil {
		err = d.enter(in)
	}
	if err != nil {
		d.rejectMessage(message, err)
		return
	}
	in.rewind()
	s.Joiner = in
	before, skipped := d.records(), 0
	for line := new(lines.Line); s.Next(line); {
		record := true
		if line.Whole() {
			record, err = in.IsRecord(line)
		}
		switch {
		case err != nil:
			d.rejectMessage(message, err)
			return
		case record:
			d.decodeLine(ctx, line)
		case line.Number != in.table.line:
			skipped++
		}
	}
	if d.records() == before && in.table.guessed && in.table.line > 0 {
		d.rejectMessage(message, errors.New(d.format.spelling.Text("the message has no row below its header; if it has no header, name the columns with {csv_columns}")))
		return
	}
	d.values.Batch.Skipped += skipped
}

// inputOf detects a message's table, or reuses the last if detection would find it again.
func (d *decoder) inputOf(s lines.Scanner) (*input, error) {
	in := d.lastMessage
	if in == nil || !d.format.isSurely(in.table, s.Pending()) {
		t, err := d.format.detect(s.Head(sampleBytes))
		if err != nil {
			return nil, err
		}
		if t.line == 0 && (d.format.headerRow > 0 || t.names == nil) {
			return nil, errors.New(d.format.spelling.Text("the message has no header; name the columns with {csv_columns}, without {csv_header_row}"))
		}
		in = &input{sorter: newSorter(t), survey: new(survey)}
		d.lastMessage = in
	}
	*in.survey = survey{table: in.table, open: func() lines.Scanner { return s }}
	return in, nil
}

// isSurely reports whether detection would give text the table t: it has no
// other separator, and has either no header or the same one above a single row.
func (f *Format) isSurely(t *table, text []byte) bool {
	for _, c := range []byte(f.separators) {
		if found := bytes.IndexByte(text, c) >= 0; len(f.separators) > 1 && found != (c == t.separator) {
			return false
		}
	}
	if t.line == 0 {
		return t.fitting > 0 && !t.dumped && !bytes.ContainsAny(text, "=\\\x00#")
	}
	rest, same := bytes.CutPrefix(text, []byte(t.text))
	rest = bytes.TrimRight(rest, "\r\n")
	return same && !t.dumped && !bytes.Contains(rest, []byte(`\N`)) && t.line == 1 && len(rest) > 0 && (rest[0] == '\n' || rest[0] == '\r') && lines.Breaks(rest) == 1
}

func (d *decoder) records() int { return d.values.Rows() + len(d.values.Batch.Bad) }

func (d *decoder) rejectMessage(message []byte, err error) {
	d.values.Reject(whole.Bad(codecs.Place{Message: d.message, Line: 1}, codeMalformed, err.Error(), message))
}

func (d *decoder) decodeLine(ctx context.Context, line *lines.Line) {
	var reason string
	nearEnd := line.Offset+int64(len(line.Text)) >= d.in.tail || line.Offset < 0
	switch {
	case !line.Whole():
	case !nearEnd || !d.isSummedTotal(ctx, line):
		reason = d.addRow(ctx, line)
		if reason == "" {
			return
		}
	case d.in.table.totals == skipTotals:
		d.values.Batch.Skipped++
		return
	default:
		reason = d.format.spelling.Text(totalsReason)
	}
	d.values.Reject(line.Bad(d.message, codeMalformed, reason))
}

func (d *decoder) survey(ctx context.Context) *survey {
	if !d.surveyed && d.failure == nil {
		d.failure = d.in.survey.take(ctx)
		d.surveyed = d.failure == nil
	}
	if !d.surveyed {
		return new(survey)
	}
	return d.in.survey
}
