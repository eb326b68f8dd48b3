package csv

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/lines"
)

// addRow returns the reason why it adds none.
func (d *decoder) addRow(ctx context.Context, line *lines.Line) string {
	t, text := d.in.table, line.Text
	if line.Footer {
		return t.spelling.Text(totalsReason)
	}
	var padded *byte
	if d.hasQuotes() || !bytes.ContainsAny(text, `"\`) {
		padded = d.padded.of(text, d.separator)
	}
	isSplit, ascii := d.splitCopy(padded, len(text), max(t.width, len(t.names)))
	if !isSplit {
		if _, fault := d.split(text); fault != "" {
			return fmt.Sprintf("column %d %s", len(d.cells)+1, t.spelling.Text(string(fault)))
		}
	}
	if len(d.cells) != len(t.names) {
		if reason := d.misfit(ctx); reason != "" {
			return reason
		}
	}
	if d.toleratesQuotes() {
		if maybe, _ := d.enclosesRows(text, len(d.cells)); maybe {
			return t.spelling.Text("the quotes may enclose a cell of several lines, or be stray ones in several rows; give {csv_escape quote} or {csv_escape none}")
		}
	}
	if t.dumped || (!ascii && !line.IsText(text)) {
		if reason := d.unreadable(line); reason != "" {
			return reason
		}
	}
	row := d.values.AddRow()
	d.texts.AddRow()
	for s := &d.steps[0]; ; s = &d.steps[s.next] {
		if padded != nil && t.zeek == nil {
			s = setCells(padded, &d.cells[0], s, row)
		}
		if s.target == nil {
			break
		}
		if reason := d.setCell(ctx, s.target, row, text); reason != "" {
			d.values.DropRow()
			d.texts.DropRow()
			return reason
		}
	}
	// A record that is built whole and then copied stalls on its own stores.
	d.rows.records = append(d.rows.records, record{})
	r := &d.rows.records[len(d.rows.records)-1]
	r.text, r.place, r.binding = text, line.Place(d.message), d.binding
	return ""
}

// unreadable says why a cell that is read has no sure characters, if there is one.
func (d *decoder) unreadable(line *lines.Line) string {
	t := d.in.table
	for _, i := range d.binding.read {
		switch written := line.Text[d.cells[i].start:d.cells[i].end]; {
		case !line.IsText(written):
			return fmt.Sprintf("the cell in column %s %s", human.Quote(t.names[i]), t.spelling.Text(charset.Invalid))
		case t.dumped && mayBeEscaped(written):
			return fmt.Sprintf(t.spelling.Text(`the cell in column %s may hold escapes, since the table has \N for null; give {csv_escape backslash}, or {csv_escape quote} if it does not`), human.Quote(t.names[i]))
		}
	}
	return ""
}

// setCell sets a target from the row's text. It returns the reason why it cannot.
func (d *decoder) setCell(ctx context.Context, to *boundTarget, row int, text []byte) string {
	t := d.in.table
	if to.index < 0 {
		for _, m := range to.members {
			t.markNull(text, &d.cells[m.index])
		}
		if to.typed != nil && anyValue(d.cells, to.members) {
			to.typed.SetObject(row)
		}
		return ""
	}
	c := d.cells[to.index]
	t.markNull(text, &c)
	if c.null() {
		return ""
	}
	value := d.value(text, c)
	isZeek := t.zeek != nil
	if to.wants == wantText|wantList && !isZeek && !mayBeList(value) {
		// The value is its characters, so one column serves both views.
		to.typed.SetText(row, value)
		return ""
	}
	if to.text != nil {
		to.text.SetText(row, value)
	}
	if isZeek && to.typed != nil && d.setZeek(to, row, text[c.start:c.end]) {
		return ""
	}
	if to.typed == nil || (to.wants&(wantNumber|wantTime) == wantNumber && d.pointIsSure && setShort(to.typed, row, value, true)) {
		return ""
	}
	if doubt := d.setTyped(ctx, to, row, value); doubt != "" {
		return fmt.Sprintf("%s in column %s %s", human.Quote(value), human.Quote(t.names[to.index]), t.spelling.Text(doubt))
	}
	return ""
}

// mayBeList is false for text that cannot be an array, padded or not.
func mayBeList(value []byte) bool {
	return len(value) > 0 && (value[0] == '[' || value[0] <= ' ' || value[0] >= utf8.RuneSelf)
}

func anyValue(cells []cell, members []member) bool {
	return slices.ContainsFunc(members, func(m member) bool { return !cells[m.index].null() })
}

// misfit says why a row with another number of cells than there are names is
// bad. An empty cell too many may come of a separator inside a value, which
// shifts the cells after it, so it passes only if the header or every row has it.
func (d *decoder) misfit(ctx context.Context) string {
	t := d.in.table
	cells, names := len(d.cells), len(t.names)
	switch {
	case cells < names && d.escape == looseQuotes && d.separator == '\t':
		return fmt.Sprintf(t.spelling.Text("the row has cells for only %d of the %d columns; check {csv_escape} if cells may hold line breaks"), cells, names)
	case cells < names:
		return fmt.Sprintf("the row has cells for only %d of the %d columns", cells, names)
	case d.extent() <= names && (cells <= t.width || d.survey(ctx).overhang):
		return ""
	}
	return fmt.Sprintf(t.spelling.Text("the row has %d cells and the header names %d; quote each value that holds %q, or check {csv_separator}, {csv_escape} and {csv_header_row}"), cells, names, t.separator)
}
