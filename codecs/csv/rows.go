package csv

import (
	"bytes"
	"context"
	"encoding/json"
	"strconv"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/lines"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

type record struct {
	text    []byte
	place   codecs.Place
	binding *binding
}

// rows implements codecs.Rows. It splits a record again to print it.
type rows struct {
	records []record
	// current is the record whose cells the splitter holds.
	current *record
	splitter

	format *Format
	// ctx is that of the batch's Decode. It bounds a survey that printing needs,
	// and failure says why that could not be taken.
	ctx     context.Context
	failure error
	// The batch is of a file, with its survey, or else of messages.
	fileSurvey, messageSurvey *survey
	messages                  [][]byte
	surveyedMessage           int
}

func (r *rows) reset(ctx context.Context, messages [][]byte) {
	r.records, r.current, r.ctx, r.failure = r.records[:0], nil, ctx, nil
	r.fileSurvey, r.messageSurvey, r.messages = nil, nil, messages
}

func (r *rows) Place(row int) codecs.Place { return r.records[row].place }

func (r *rows) Raw(row int) []byte { return r.records[row].text }

func (r *rows) load(row int) *binding {
	if rec := &r.records[row]; rec != r.current {
		r.current, r.dialect = rec, rec.binding.table.dialect
		r.split(rec.text)
		for i := range r.cells {
			rec.binding.table.markNull(rec.text, &r.cells[i])
		}
	}
	return r.current.binding
}

func (r *rows) AppendJSON(dst []byte, row int) ([]byte, error) {
	dst = r.appendObject(dst, r.load(row).all)
	return dst, r.failure
}

func (r *rows) AppendKept(dst []byte, row, field int) ([]byte, error) {
	switch from := r.load(row).kept[field]; {
	case from.index >= 0:
		dst = r.appendCell(dst, from.index)
	case anyValue(r.cells, from.members):
		dst = r.appendObject(dst, from.members)
	default:
		dst = append(dst, "null"...)
	}
	return dst, r.failure
}

func (r *rows) appendObject(dst []byte, members []member) []byte {
	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = r.appendCell(append(dst, m.key...), m.index)
	}
	return append(dst, '}')
}

// appendCell prints the cell of a column as the value that rules read in it.
func (r *rows) appendCell(dst []byte, index int) []byte {
	c := r.cells[index]
	if c.null() {
		return append(dst, "null"...)
	}
	if z := r.current.binding.table.zeek; z != nil && z.types[index].name != "" {
		return r.appendZeek(dst, z, index)
	}
	value := r.value(r.current.text, c)
	text := trim(value)
	if len(text) == 0 {
		return jsontext.AppendString(dst, value)
	}
	if out, ok := r.appendNumber(dst, index, text); ok {
		return out
	}
	if b, ok := parseBool(text); ok && !c.quoted && bytes.EqualFold(text, []byte(strconv.FormatBool(b))) {
		return strconv.AppendBool(dst, b)
	}
	if text[0] == '[' && utf8.Valid(text) {
		if out := bytes.NewBuffer(dst); json.Compact(out, text) == nil {
			return out.Bytes()
		}
	}
	if when, ok := r.statedDate(text); ok {
		return append(when.appendISO(append(dst, '"'), r.format.stated&orders), '"')
	}
	return jsontext.AppendString(dst, value)
}

// appendNumber leaves as text what is in doubt, and what is as likely a code or
// a list as a number: 0042, "7", and without Options.Decimal 555 123 or "1,2"
// between commas.
func (r *rows) appendNumber(dst []byte, index int, text []byte) ([]byte, bool) {
	stated, quoted := r.format.stated&decimals, r.cells[index].quoted
	marked, plain := markOf(text) != 0, isJSONNumber(text)
	if (plain && (!marked || stated == decimalPoint)) || (stated == 0 && (!marked || r.separator == ',')) {
		if !plain || quoted {
			return dst, false
		}
		return append(dst, text...), true
	}
	marks := decimalMarks(text)
	if marks == 0 || (!marked && text[0] == '+') {
		return dst, false
	}
	mark, doubt := r.format.markFor(r.ctx, r, r.separator, index, text, marks)
	if doubt != "" {
		return dst, false
	}
	out, _ := appendPlain(dst, text, mark)
	number := out[len(dst):]
	return out, isJSONNumber(number) && (!quoted || !bytes.Equal(number, text))
}

// statedDate reads a date by Options.DateOrder. One in the order of ISO 8601 needs no rewriting.
func (r *rows) statedDate(text []byte) (date, bool) {
	order := r.format.stated & orders
	if order == 0 || isISO(text) {
		return date{}, false
	}
	when, ok := parseDate(text)
	return when, ok && (when.orders == 0 || when.orders&order != 0)
}

// survey is that of the current record's file or message.
func (r *rows) survey(ctx context.Context) *survey {
	s := r.fileSurvey
	if s == nil {
		if at := r.current.place.Message; r.messageSurvey == nil || r.surveyedMessage != at {
			open := func() lines.Scanner { return lines.Over(r.messages[at], r.format.encoding) }
			r.messageSurvey, r.surveyedMessage = &survey{table: r.current.binding.table, open: open}, at
		}
		s = r.messageSurvey
	}
	if r.failure == nil {
		r.failure = s.take(ctx)
	}
	if r.failure != nil {
		return new(survey)
	}
	return s
}
