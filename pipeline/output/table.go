package output

import (
	"bytes"
	"cmp"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// maxColumnWidth keeps one long cell from pushing every later row aside. Longer
// cells are printed whole.
const maxColumnWidth = 48

// Printable returns text with control characters, direction overrides and
// invalid bytes escaped, so that a terminal shows it and does not obey it.
func Printable(text string) string { return string(appendPrintable(nil, []byte(text))) }

func appendPrintable(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r >= ' ' && r <= '~':
			dst = append(dst, byte(r))
		case r == utf8.RuneError && size == 1:
			dst = append(dst, '\\', 'x', hex[text[0]>>4], hex[text[0]&0xf])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			dst = append(dst, '\\', 'u', hex[r>>12], hex[r>>8&0xf], hex[r>>4&0xf], hex[r&0xf])
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

// cellEncoder renders rows as printable cells with tabs between them.
type cellEncoder struct {
	*selection
	text []byte
}

func newCellEncoder(s *selection) pipeline.Encoder { return &cellEncoder{selection: s} }

func (e *cellEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	// cell ends the previous cell and adds e.text as the next.
	cell := func() {
		if len(e.text) == 0 {
			e.text = append(e.text, '-')
		}
		out.Data, e.text = appendPrintable(append(out.Data, '\t'), e.text), e.text[:0]
	}
	return e.each(b, out, func(index int, row int64, d host.Decision) (err error) {
		out.Data = strconv.AppendInt(out.Data, row, 10)
		e.text = append(e.text[:0], e.labels[d.Label]...)
		cell()
		e.text = jsontext.AppendFloat(e.text, d.Score, 64)
		cell()
		e.text = append(e.text, d.Band.String()...)
		cell()
		e.text = e.appendCaveatWords(append(e.text, cmp.Or(e.winner(d), "-")...), b.Result, index)
		cell()
		if b.Offsets || e.WithSource {
			at := b.Locate(index, row)
			if b.Offsets {
				e.text = appendIf(e.text, at.MessageOffset, at.InLog)
				cell()
			}
			if e.WithSource {
				e.text = append(e.text, at.Origin...)
				cell()
				e.text = appendIf(e.text, at.Line, hasLine(&at))
				cell()
			}
		}
		if e.MatchedRules {
			e.explain(b.Result, index)
			for i, rule := range e.matched {
				e.text = append(appendComma(e.text, i), e.rules[rule].ID...)
			}
			cell()
			for i, code := range e.codes {
				e.text = append(appendComma(e.text, i), code...)
			}
			cell()
		}
		for i := range e.Keep {
			if e.text, err = e.appendKept(e.text, b, index, i); err != nil {
				return err
			}
			cell()
		}
		out.Data = append(out.Data, '\n')
		return nil
	})
}

// tableWriter lines the cells up. It cannot look past the batch in hand, so a
// column widens when a later batch needs it to.
type tableWriter struct {
	printer *Printer
	widths  []int // nil until the header is printed
	text    []byte
}

func newTableWriter(p *Printer) writer { return &tableWriter{printer: p} }

// start returns the header and sets the first widths.
func (w *tableWriter) start() []byte {
	p := w.printer
	header := []byte("ROW\tDECISION\tSCORE\tBAND\tRULE")
	if p.offsets {
		header = append(header, "\tOFFSET"...)
	}
	if p.options.WithSource {
		header = append(header, "\tSOURCE\tLINE"...)
	}
	if p.options.MatchedRules {
		header = append(header, "\tMATCHED RULES\tREASON CODES"...)
	}
	for _, path := range p.options.Keep {
		if path == pipeline.KeepAll {
			path = "EVENT"
		}
		header = appendPrintable(append(header, '\t'), []byte(path))
	}
	// The band and rule columns start out wide enough, which keeps live input aligned.
	widths := make([]int, bytes.Count(header, []byte{'\t'})+1)
	for _, label := range p.rules.Labels() {
		widths[1] = max(widths[1], min(len(label), maxColumnWidth))
	}
	widths[3] = len("MEDIUM")
	for _, rule := range p.rules.Rules() {
		widths[4] = max(widths[4], min(len(rule.ID), maxColumnWidth))
	}
	w.widths = widths
	return append(header, '\n')
}

func (w *tableWriter) write(out *pipeline.Output) error {
	if len(out.Data) == 0 {
		return nil
	}
	return w.print(out.Data)
}

func (w *tableWriter) finish(*pipeline.Stats) error { return w.print(nil) }

func (w *tableWriter) print(rows []byte) error {
	blocks := [][]byte{nil, rows}
	if w.widths == nil {
		blocks[0] = w.start()
	}
	w.text = w.text[:0]
	w.eachCell(blocks, func(column int, cell []byte) {
		w.widths[column] = max(w.widths[column], min(displayWidth(cell), maxColumnWidth))
	})
	w.eachCell(blocks, func(column int, cell []byte) {
		w.text = append(w.text, cell...)
		if column == len(w.widths)-1 {
			w.text = append(w.text, '\n')
			return
		}
		for range max(w.widths[column]-displayWidth(cell), 0) + 2 {
			w.text = append(w.text, ' ')
		}
	})
	return writeSome(w.printer.to, w.text)
}

func (w *tableWriter) eachCell(blocks [][]byte, visit func(column int, cell []byte)) {
	for _, block := range blocks {
		column, start := 0, 0
		for i, c := range block {
			if c == '\t' || c == '\n' {
				visit(column, block[start:i])
				column, start = (column+1)%len(w.widths), i+1
			}
		}
	}
}

func displayWidth(cell []byte) int {
	if utf8.RuneCount(cell) == len(cell) {
		return len(cell)
	}
	return uniseg.StringWidth(string(cell))
}
