// Package text reads each line as a record with the one field "message".
//
// It reads UTF-8, or what a byte order mark or the format names. Blank lines are
// skipped, and a line that is not valid in the encoding is a bad record.
package text

import (
	"bytes"
	"context"
	"fmt"

	"golang.org/x/text/encoding"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/lines"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

const field = "message"

// Format is the text format. The zero value is ready to use.
type Format struct {
	// Spelling, if set, writes the settings that errors and reasons name.
	Spelling *codecs.Spelling
	encoding encoding.Encoding
}

// NewFormat returns the format of text in an encoding such as windows-1252, or in UTF-8 for "".
func NewFormat(encoding string) (Format, error) { return Format{}.In(encoding) }

// In returns f for text in an encoding, which is named as for [NewFormat].
func (f Format) In(encoding string) (_ Format, err error) {
	f.encoding, err = charset.Named(encoding, f.Spelling)
	return f, err
}

var _ codecs.Format = Format{}

type sorter struct{}

func (sorter) IsRecord(line *lines.Line) (bool, error) { return !lines.Blank(line.Text), nil }

// Open starts to read file.Stream.
func (f Format) Open(_ context.Context, file codecs.File, opts codecs.ReadOptions) (codecs.Reader, error) {
	return &lines.Reader{Scanner: lines.From(file.Stream, f.encoding), Sorter: sorter{}, Options: opts}, nil
}

// NewDecoder returns a decoder for the chunks of a file and for messages. Each
// line of a message is a record.
func (f Format) NewDecoder(req codecs.Request) (codecs.Decoder, error) {
	d := &decoder{Format: f, builder: column.NewBuilder(req.Views, nil), rows: rows{keep: req.Keep}}
	if node := d.builder.Root.Child([]byte(field)); node != nil {
		d.column = node.Column
	}
	d.builder.Batch.Rows = &d.rows
	return d, nil
}

type decoder struct {
	Format
	builder *column.Builder
	// column is nil when no view names the field.
	column *column.Column
	rows   rows
}

// Decode implements codecs.Decoder.
func (d *decoder) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	return d.builder.Decode(ctx, chunk, d.addChunk)
}

func (d *decoder) addChunk(_ context.Context, chunk *codecs.Chunk) error {
	d.rows.records = d.rows.records[:0]
	if p, ok := chunk.Part.(*lines.Part); ok && p.Sorter == (sorter{}) {
		d.builder.Batch.Skipped = p.Skipped
		for i := range p.Lines {
			d.add(&p.Lines[i], 0)
		}
	} else if chunk.Part != nil {
		return fmt.Errorf("the text decoder was given a chunk of another format (%T)", chunk.Part)
	} else {
		d.addMessages(chunk.Messages)
	}
	return nil
}

func (d *decoder) addMessages(messages [][]byte) {
	var line lines.Line
	for i, message := range messages {
		if len(message) == 0 {
			d.builder.Batch.Skipped++
		}
		for s := lines.Over(message, d.encoding); s.Next(&line); {
			if line.Whole() && lines.Blank(line.Text) {
				d.builder.Batch.Skipped++
			} else {
				d.add(&line, i)
			}
		}
	}
}

func (d *decoder) add(line *lines.Line, message int) {
	// UTF-16 with no mark is often valid as UTF-8, but for the zero in most of its characters.
	wide := d.encoding == nil && bytes.IndexByte(line.Text, 0) >= 0
	if !line.Whole() || !line.IsText(line.Text) || wide {
		reason := "the line " + charset.Invalid
		if wide {
			reason = "the line holds a zero byte, as UTF-16 does; give {csv_encoding utf-16le}, or utf-8 if it is that"
		}
		d.builder.Reject(line.Bad(message, "MALFORMED_TEXT", d.Spelling.Text(reason)))
		return
	}
	d.rows.records = append(d.rows.records, record{line.Text, line.Place(message)})
	row := d.builder.AddRow()
	if d.column != nil {
		d.column.SetText(row, line.Text)
	}
}

type record struct {
	text  []byte
	place codecs.Place
}

// rows implements codecs.Rows.
type rows struct {
	records []record
	keep    []string
}

func (r *rows) Place(row int) codecs.Place { return r.records[row].place }

func (r *rows) Raw(row int) []byte { return r.records[row].text }

func (r *rows) AppendJSON(dst []byte, row int) ([]byte, error) {
	return append(jsontext.AppendString(append(dst, `{"`+field+`":`...), r.records[row].text), '}'), nil
}

func (r *rows) AppendKept(dst []byte, row, kept int) ([]byte, error) {
	if r.keep[kept] != field {
		return append(dst, "null"...), nil
	}
	return jsontext.AppendString(dst, r.records[row].text), nil
}
