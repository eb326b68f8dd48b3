package output

import (
	"bytes"
	"errors"
	"strconv"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/pipeline"
)

// listSeparator goes between the items of a cell that lists rules, codes or fields.
const listSeparator = '|'

// csvEncoder renders the cells of a layout.
type csvEncoder struct {
	*selection
	verdicts verdictCache
	text     []byte
}

func newCSVEncoder(s *selection) pipeline.Encoder { return &csvEncoder{selection: s} }

func (e *csvEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	e.prepare(b.Offsets, cells)
	dst := out.Data
	var number counter
	err := e.each(b, out, func() (err error) {
		v := e.verdicts.find(&e.decision)
		if len(v.text) == 0 {
			v.text, _ = e.appendCells(v.text, verdictKeys) // Only the event's keys can fail.
		}
		dst, err = e.appendCells(append(append(dst, number.text(e.row)...), v.text...), e.details)
		dst = append(dst, '\n')
		return err
	})
	out.Data = dst
	return err
}

// appendCells appends a comma and a cell for each key.
func (e *csvEncoder) appendCells(dst []byte, keys []key) (_ []byte, err error) {
	for i := range keys {
		k := &keys[i]
		if k.caveat && !e.hasCaveats() {
			dst = append(dst, ',')
			continue
		}
		if e.text, err = e.appendPlain(e.text[:0], k, listSeparator); err != nil {
			return dst, err
		}
		switch {
		case len(e.text) == 0 || k.json != nil && string(e.text) == "null":
			dst = append(dst, ',')
		case k.json != nil:
			dst = appendCell(dst, e.unquote(e.text))
		default:
			dst = appendCell(dst, e.text)
		}
	}
	return dst, nil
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

func newCSVWriter(p *Printer) writer {
	return &framedWriter{to: p.to, header: func() error {
		var header []byte
		for _, k := range p.layout(cells).keys() {
			header = appendCell(header, []byte(k.name))
		}
		return writeSome(p.to, append(header[1:], '\n'))
	}}
}
