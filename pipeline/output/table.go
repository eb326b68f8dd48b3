package output

import (
	"bytes"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/sluice-rules/sluice/pipeline"
)

// maxColumnWidth keeps one long cell from pushing every later row aside. Longer
// cells are printed whole.
const maxColumnWidth = 48

const decisionColumn, bandColumn, ruleColumn = 1, 3, 4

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

// shown lists the keys that a table shows.
func (l layout) shown() []key {
	return slices.DeleteFunc(l.keys(), func(k key) bool { return k.title == "" })
}

// cellEncoder renders rows as printable cells with tabs between them.
type cellEncoder struct {
	*selection
	text []byte
}

func newCellEncoder(s *selection) pipeline.Encoder { return &cellEncoder{selection: s} }

func (e *cellEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	keys := layout{e.Options, e.outputs, e.timers, b.Offsets, cells}.shown()
	return e.each(b, out, func() (err error) {
		for i := range keys {
			if e.text, err = e.appendPlain(e.text[:0], &keys[i], ','); err != nil {
				return err
			}
			if len(e.text) == 0 {
				e.text = append(e.text, '-')
			}
			if i == ruleColumn {
				e.text = e.appendCaveatWords(e.text)
			}
			out.Data = append(appendPrintable(out.Data, e.text), '\t')
		}
		out.Data[len(out.Data)-1] = '\n'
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
	var header []byte
	for _, k := range p.layout(cells).shown() {
		header = appendPrintable(append(header, '\t'), []byte(k.title))
	}
	header = header[1:]
	// The band and rule columns start out wide enough, which keeps live input aligned.
	widths := make([]int, bytes.Count(header, []byte{'\t'})+1)
	for _, label := range p.rules.Labels() {
		widths[decisionColumn] = max(widths[decisionColumn], min(len(label), maxColumnWidth))
	}
	widths[bandColumn] = len("MEDIUM")
	for _, rule := range p.rules.Rules() {
		widths[ruleColumn] = max(widths[ruleColumn], min(len(rule.ID), maxColumnWidth))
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
	if w.widths == nil {
		rows = append(w.start(), rows...)
	}
	w.text = w.text[:0]
	w.eachCell(rows, func(column int, cell []byte) {
		w.widths[column] = max(w.widths[column], min(displayWidth(cell), maxColumnWidth))
	})
	w.eachCell(rows, func(column int, cell []byte) {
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

func (w *tableWriter) eachCell(rows []byte, visit func(column int, cell []byte)) {
	column, start := 0, 0
	for i, c := range rows {
		if c == '\t' || c == '\n' {
			visit(column, rows[start:i])
			column, start = (column+1)%len(w.widths), i+1
		}
	}
}

func displayWidth(cell []byte) int {
	if utf8.RuneCount(cell) == len(cell) {
		return len(cell)
	}
	return uniseg.StringWidth(string(cell))
}
