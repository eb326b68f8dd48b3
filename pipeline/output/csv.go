package output

import (
	"bytes"
	"errors"
	"strconv"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/shape"
)

// listSeparator goes between the items of a cell that lists rules, codes or fields.
const listSeparator = '|'

// csvEncoder renders the columns of a flat layout.
type csvEncoder struct {
	*selection
	// labelCells and ruleCells hold a comma and the cell; the first rule is none.
	labelCells, ruleCells [][]byte
	text                  []byte
}

func newCSVEncoder(s *selection) pipeline.Encoder {
	e := &csvEncoder{selection: s, ruleCells: [][]byte{{','}}}
	for _, label := range s.labels {
		e.labelCells = append(e.labelCells, appendCell(nil, []byte(label)))
	}
	for _, rule := range s.rules {
		e.ruleCells = append(e.ruleCells, appendCell(nil, []byte(rule.ID)))
	}
	return e
}

func (e *csvEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	dst := out.Data
	var number counter
	err := e.each(b, out, func(index int, row int64, d host.Decision) (err error) {
		dst = strconv.AppendBool(append(append(dst, number.text(row)...), ','), d.Matched)
		dst = jsontext.AppendFloat(append(append(dst, e.labelCells[d.Label]...), ','), d.Score, 64)
		dst = append(append(append(dst, ','), d.Band.String()...), e.ruleCells[d.Rule+1]...)
		dst, err = e.appendDetails(dst, b, index)
		dst = append(dst, '\n')
		return err
	})
	out.Data = dst
	return err
}

func (e *csvEncoder) appendDetails(dst []byte, b *pipeline.Batch, index int) (_ []byte, err error) {
	if b.Offsets || e.WithSource {
		at := b.Locate(index, 0)
		if b.Offsets {
			dst = appendIf(append(dst, ','), at.MessageOffset, at.InLog)
		}
		if e.WithSource {
			e.text = append(e.text[:0], at.Origin...)
			dst = appendIf(append(appendCell(dst, e.text), ','), at.Line, hasLine(&at))
		}
	}
	if e.MatchedRules {
		e.explain(b.Result, index)
		e.names = e.names[:0]
		for _, rule := range e.matched {
			e.names = append(e.names, e.rules[rule].ID)
		}
		dst = e.appendList(e.appendList(dst, e.names), e.codes)
	}
	for c := range host.Caveats {
		if b.Result.HasCaveats(index) {
			dst = e.appendList(dst, e.caveat(b.Result, c, index))
		} else {
			dst = append(dst, ',')
		}
	}
	for i := range e.Keep {
		if e.text, err = e.appendKept(e.text[:0], b, index, i); err != nil {
			return dst, err
		}
		if string(e.text) == "null" {
			dst = append(dst, ',')
		} else {
			dst = appendCell(dst, shape.Text(e.text))
		}
	}
	return dst, nil
}

func (e *csvEncoder) appendList(dst []byte, items []string) []byte {
	if len(items) == 0 {
		return append(dst, ',')
	}
	e.text = e.text[:0]
	for _, item := range items {
		e.text = append(append(e.text, item...), listSeparator)
	}
	return appendCell(dst, e.text[:len(e.text)-1])
}

func appendIf(dst []byte, n int64, known bool) []byte {
	if !known {
		return dst
	}
	return strconv.AppendInt(dst, n, 10)
}

// appendCell appends a comma and a cell. Empty text is quoted, to tell it from
// null, and so is text with any separator that a spreadsheet may split on.
func appendCell(dst, text []byte) []byte {
	guard := opensFormula(text)
	if !guard && len(text) > 0 && text[0] != ' ' && text[len(text)-1] != ' ' && !bytes.ContainsAny(text, "\",;\t\r\n") {
		return append(append(dst, ','), text...)
	}
	dst = append(dst, ',', '"')
	if guard {
		dst = append(dst, '\'')
	}
	for _, c := range text {
		dst = append(dst, c)
		if c == '"' {
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// opensFormula says whether a spreadsheet might run the cell. A signed number
// is only ever a number.
func opensFormula(text []byte) bool {
	if len(text) > 0 && (text[0] == '\t' || text[0] == '\r' || text[0] == '\n') {
		return true
	}
	text = bytes.TrimSpace(text)
	if len(text) == 0 {
		return false
	}
	switch first, _ := utf8.DecodeRune(text); first {
	case '=', '@', '＝', '＠', '＋', '－':
		return true
	case '+', '-':
		if len(bytes.TrimLeft(text, "0123456789.eE+-")) > 0 {
			return true
		}
		_, err := strconv.ParseFloat(string(text), 64)
		return errors.Is(err, strconv.ErrSyntax)
	}
	return false
}

// csvWriter puts the header before the first row.
type csvWriter struct {
	printer *Printer
	started bool
}

func newCSVWriter(p *Printer) writer { return &csvWriter{printer: p} }

func (w *csvWriter) write(out *pipeline.Output) error {
	if len(out.Data) == 0 {
		return nil
	}
	if err := w.finish(nil); err != nil {
		return err
	}
	return writeSome(w.printer.to, out.Data)
}

func (w *csvWriter) finish(*pipeline.Stats) error {
	if w.started {
		return nil
	}
	w.started = true
	var header []byte
	for _, field := range w.printer.flatSchema().Fields() {
		header = appendCell(header, []byte(field.Name))
	}
	return writeSome(w.printer.to, append(header[1:], '\n'))
}
