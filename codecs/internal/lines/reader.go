package lines

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/sluice-rules/sluice/codecs"
)

// partBytes is the size at which a chunk is full.
const partBytes = 1 << 20

// Part is the Part of a chunk that a [Reader] returns.
type Part struct {
	Lines []Line
	// Skipped counts the lines that are no records.
	Skipped int
	// Sorter is the reader's. It tells a decoder whose part this is.
	Sorter Sorter

	text []byte
}

var parts = sync.Pool{New: func() any { return new(Part) }}

func (p *Part) release() {
	if cap(p.text) <= 2*partBytes {
		p.Sorter = nil
		parts.Put(p)
	}
}

// Sorter tells records from other lines.
type Sorter interface {
	// IsRecord is asked about each whole line. An error ends the file.
	IsRecord(line *Line) (bool, error)
}

// Reader implements codecs.Reader.
type Reader struct {
	Scanner
	Sorter  Sorter
	Options codecs.ReadOptions
	// Header is the number of a line that is no record and is not counted as skipped.
	Header int64

	fault error
	// handed is the offset up to which chunks have been returned.
	handed int64
}

// Next implements codecs.Reader.
func (r *Reader) Next(ctx context.Context) (*codecs.Chunk, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p := parts.Get().(*Part)
	*p = Part{Lines: p.Lines[:0], text: p.text[:0], Sorter: r.Sorter}
	err := r.gather(ctx, p)
	at := r.base + int64(r.pos)
	if r.converted {
		at = r.source.Bytes
	}
	if len(p.Lines) == 0 && p.Skipped == 0 && (at == r.handed || !errors.Is(err, io.EOF)) {
		p.release()
		return nil, err
	}
	// The text may have moved as it grew.
	text := p.text
	for i := range p.Lines {
		size := len(p.Lines[i].Text)
		p.Lines[i].Text, text = text[:size:size], text[size:]
	}
	size := at - r.handed
	r.handed = at
	return &codecs.Chunk{Part: p, Bytes: int(size), OnRelease: p.release}, nil
}

// gather fills a part. It returns nil only when the part has records.
func (r *Reader) gather(ctx context.Context, p *Part) error {
	limit := r.Options.Records()
	for r.fault == nil && len(p.Lines) < limit && len(p.text) < partBytes {
		n := len(p.Lines)
		p.Lines = append(p.Lines, Line{})
		line := &p.Lines[n]
		if !r.Scanner.Next(line) {
			p.Lines = p.Lines[:n]
			if r.err != nil || (r.Options.Live && n > 0) {
				return r.err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			r.Fill(ctx, r.Options.Live)
			continue
		}
		record := true
		if line.Whole() {
			record, r.fault = r.Sorter.IsRecord(line)
		}
		if record {
			p.text = append(p.text, line.Text...)
		} else {
			p.Lines = p.Lines[:n]
			if r.fault == nil && line.Number != r.Header {
				p.Skipped++
			}
		}
	}
	return r.fault
}

// Close implements codecs.Reader.
func (r *Reader) Close() error {
	*r = Reader{fault: errors.New("the reader is closed")}
	return nil
}
