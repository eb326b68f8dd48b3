package csv

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/lines"
)

// input is a file or a message: what a decoder must know beside its lines. Only
// the reader uses the sorter.
type input struct {
	*sorter
	survey *survey
	// tail is the offset from which a row that ends there may be the last. It is at most 0 when any may.
	tail int64
}

type reader struct {
	lines.Reader
	format *Format
	file   codecs.File
	// ready says that the table has been detected, or the reader closed.
	ready bool
}

// Open starts to read file.Stream. It reads file.Random too, if a cell or a last row is
// ambiguous and the rest of the file may settle it.
func (f *Format) Open(_ context.Context, file codecs.File, opts codecs.ReadOptions) (codecs.Reader, error) {
	return &reader{Reader: lines.Reader{Scanner: lines.From(file.Stream, f.encoding), Options: opts}, format: f, file: file}, nil
}

// Next implements codecs.Reader.
func (r *reader) Next(ctx context.Context) (*codecs.Chunk, error) {
	if !r.ready {
		t, err := r.detect(ctx)
		if err != nil {
			return nil, err
		}
		in := &input{sorter: newSorter(t), survey: &survey{table: t, open: r.reopener()}, tail: r.file.Size - tailBytes}
		r.Sorter, r.Joiner, r.Header, r.ready = in, in, t.line, true
	}
	return r.Reader.Next(ctx)
}

// Close implements codecs.Reader.
func (r *reader) Close() error {
	r.ready = true
	return r.Reader.Close()
}

// detect reads a sample. A live one ends as soon as a row fits the header.
func (r *reader) detect(ctx context.Context) (*table, error) {
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		full := len(r.Pending()) >= sampleBytes
		if complete := full || r.Err() != nil; complete || r.Options.Live {
			t, err := r.format.detect(r.Head(sampleBytes))
			switch {
			case err != nil && (complete || t == nil || len(t.sample) > 1):
				return nil, err
			case err != nil:
			case t.line == 0 && (r.format.headerRow > 0 || t.names == nil):
				if complete {
					return t, r.noHeader(full)
				}
			case complete || t.fitting > 0 || len(t.sample) == sampleRows:
				return t, nil
			}
		}
		r.Fill(ctx, r.Options.Live)
	}
}

// noHeader says why the sample has no header, unless the file is just empty.
func (r *reader) noHeader(full bool) error {
	switch {
	case full:
		return fmt.Errorf(r.format.spelling.Text("no header ends within the first %d MiB; if there is none, name the columns with {csv_columns}"), sampleBytes>>20)
	case !errors.Is(r.Err(), io.EOF):
		return r.Err()
	case r.format.headerRow > 0 && len(r.Pending()) > 0:
		return fmt.Errorf(r.format.spelling.Text("the input has no row on line %d, which {csv_header_row} names"), r.format.headerRow)
	}
	return nil
}

// reopener returns a way to scan the whole file again, or nil.
func (r *reader) reopener() func() lines.Scanner {
	if file, encoding := r.file, r.format.encoding; file.Random != nil {
		return func() lines.Scanner { return lines.From(io.NewSectionReader(file.Random, 0, file.Size), encoding) }
	}
	if r.Options.Live || len(r.Pending()) >= sampleBytes || !errors.Is(r.Err(), io.EOF) {
		return nil
	}
	// A scanner that has met the end is not filled again, so its text stays.
	whole := r.Scanner
	return func() lines.Scanner { return whole }
}
