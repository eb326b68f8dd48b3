package csv

import (
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/lines"
)

// addRow returns the reason why it adds none.
func (d *decoder) addRow(ctx context.Context, line *lines.Line) string {
	t, text := d.in.table, line.Text
	padded := d.padded.of(text, d.separator)
	isSplit, valid := d.splitCopy(padded, len(text), max(t.width, len(t.names)))
	if valid = valid || utf8.Valid(text); !valid {
		padded, isSplit = nil, false
	}
	if !valid && !d.in.unicode {
		start := len(d.converted)
		if d.converted, valid = charset.AppendWestern(d.converted, text); !valid {
			return "the row " + unknownEncoding
		}
		text = d.converted[start:]
	}
	if !isSplit {
		if _, fault := d.split(text); fault != "" {
			return fmt.Sprintf("column %d %s", len(d.cells)+1, fault)
		}
	}
	if len(d.cells) != len(t.names) {
		if reason := d.misfit(ctx); reason != "" {
			return reason
		}
	}
	row := d.values.AddRow()
	d.texts.AddRow()
	for s := &d.steps[0]; ; s = &d.steps[s.next] {
		if padded != nil {
			s = setCells(padded, &d.cells[0], s, row)
		}
		if s.target == nil {
			break
		}
		if reason := d.setCell(ctx, s.target, row, text, valid); reason != "" {
			d.values.DropRow()
			d.texts.DropRow()
			return reason
		}
	}
	// A record that is built whole and then copied stalls on its own stores.
	d.rows.records = append(d.rows.records, record{})
	r := &d.rows.records[len(d.rows.records)-1]
	r.raw, r.text, r.place, r.binding = line.Text, text, line.Place(d.message), d.binding
	return ""
}

// setCell sets a target from the row's text, which may not be valid UTF-8. It
// returns the reason why it cannot.
func (d *decoder) setCell(ctx context.Context, to *boundTarget, row int, text []byte, valid bool) string {
	if to.index < 0 {
		if to.typed != nil && anyValue(d.cells, to.members) {
			to.typed.SetObject(row)
		}
		return ""
	}
	c := d.cells[to.index]
	if c.null() {
		return ""
	}
	value := d.value(text, c)
	if !valid && !utf8.Valid(value) {
		for _, col := range [...]*column.Column{to.text, to.typed} {
			if col != nil {
				col.SetBytes(row, value)
			}
		}
		return ""
	}
	if to.wants == wantText|wantList && !mayBeList(value) {
		// The value is its characters, so one column serves both views.
		to.typed.SetText(row, value)
		return ""
	}
	if to.text != nil {
		to.text.SetText(row, value)
	}
	if to.typed == nil || (to.wants&(wantNumber|wantTime) == wantNumber && d.pointIsSure && setShort(to.typed, row, value, true)) {
		return ""
	}
	if doubt := d.setTyped(ctx, to, row, value); doubt != "" {
		return fmt.Sprintf("%s in column %s %s", quote(value), quote(d.in.table.names[to.index]), doubt)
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
	case cells < names:
		return fmt.Sprintf("the row has cells for only %d of the %d columns", cells, names)
	case d.extent() <= names && (cells <= t.width || d.survey(ctx).overhang):
		return ""
	}
	return fmt.Sprintf("the row has %d cells and the header names %d; quote each value that holds %q, or check --csv-separator and --csv-header-row", cells, names, t.separator)
}
