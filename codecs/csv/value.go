package csv

import (
	"context"
	"encoding/json"
	"strconv"
)

// dayDigits is the length of a spreadsheet's day number, without any fraction.
const dayDigits = 5

// setTyped sets a cell as what its views ask for, or else as text. For a cell
// that can be read in two ways it returns the doubt, as a template for [codecs.Spelling].
func (d *decoder) setTyped(ctx context.Context, to *boundTarget, row int, value []byte) (doubt string) {
	col, stated := to.typed, d.format.stated&decimals
	mayBeDay := to.wants&wantDayNumber != 0 && digitRun(value) == dayDigits
	if to.wants&(wantNumber|wantTime) != 0 && !mayBeDay && (stated != decimalComma || markOf(value) == 0) &&
		setShort(col, row, value, false) {
		return ""
	}
	text := trim(value)
	if len(text) == 0 {
		// A writer that quotes every cell has no other way to leave a number out.
		if to.wants&(wantText|wantPresence) != 0 {
			col.SetText(row, value)
		}
		return ""
	}
	if to.wants&wantTime != 0 && isISO(text) {
		col.SetText(row, text)
		return ""
	}
	if to.wants&(wantNumber|wantTime) != 0 {
		if marks := decimalMarks(text); marks != 0 {
			return d.setNumber(ctx, to, row, text, marks)
		}
	}
	if to.wants&wantTime != 0 {
		if when, ok := parseDate(text); ok {
			return d.setDate(ctx, to, row, when)
		}
	}
	if to.wants&wantBool != 0 {
		if b, ok := parseBool(text); ok {
			col.SetBool(row, b)
			return ""
		}
	}
	if to.wants&(wantNumber|wantPresence) != 0 {
		if f, ok := nonFinite(text); ok {
			col.SetFloat(row, f)
			return ""
		}
	}
	if text[0] == '[' && to.wants&(wantList|wantPresence) != 0 && json.Valid(text) {
		col.SetJSON(row, text)
		return ""
	}
	col.SetText(row, value)
	return ""
}

// surveyor gives the survey of the input that a cell is in.
type surveyor interface{ survey(context.Context) *survey }

// markFor returns the decimal mark of text, which is a number under the given
// marks and is in the column at index, or else the doubt.
func (f *Format) markFor(ctx context.Context, in surveyor, separator byte, index int, text []byte, marks habits) (_ habits, doubt string) {
	mark, written := f.stated&decimals, markOf(text)
	switch {
	case mark != 0:
		if marks&mark == 0 {
			return 0, "does not have the decimal mark that {csv_decimal} gives"
		}
	case written == 0 || marks == decimalPoint || (marks == decimals && written == '.' && separator == ','):
		mark = decimalPoint
	case marks == decimalComma && separator == ';':
		mark = decimalComma
	default:
		s := in.survey(ctx)
		mark = s.shows(index, decimals)
		if marks == decimalComma {
			// Where 1.234 is taken to have a decimal point, a decimal comma casts doubt on that.
			if !s.taken || (separator == ',' && mark != decimalComma) {
				return 0, "has a decimal comma, but other numbers may have a decimal point; if none has, give {csv_decimal ,}"
			}
			mark = decimalComma
		} else if mark == 0 && written == '.' && separator != ';' {
			mark = decimalPoint
		}
		if mark != decimalPoint && mark != decimalComma {
			return 0, "may be a fraction or thousands; give the decimal mark with {csv_decimal .} or {csv_decimal ,}"
		}
	}
	return mark, ""
}

// setNumber sets text, which is a number under the given marks.
func (d *decoder) setNumber(ctx context.Context, to *boundTarget, row int, text []byte, marks habits) (doubt string) {
	mark, doubt := d.format.markFor(ctx, d, d.separator, to.index, text, marks)
	if doubt != "" {
		return doubt
	}
	d.plain, _ = appendPlain(d.plain[:0], text, mark)
	if to.wants&wantDayNumber != 0 && digitRun(d.plain) == dayDigits {
		days, _ := strconv.ParseFloat(borrow(d.plain), 64)
		if when, ok := serialDate(days); ok {
			if d.format.stated&orders == 0 {
				return "may be a spreadsheet's day number or epoch milliseconds; give {csv_date_order} to read it as a day, or write it as a date"
			}
			return d.setDate(ctx, to, row, when)
		}
	}
	if !setShort(to.typed, row, d.plain, true) {
		to.typed.SetNumber(row, d.plain)
	}
	return ""
}

// setDate sets a date that a spreadsheet wrote as text in the layout of ISO 8601.
func (d *decoder) setDate(ctx context.Context, to *boundTarget, row int, when date) (doubt string) {
	order := d.format.stated & orders
	switch {
	case when.orders == 0:
	case order != 0:
		if when.orders&order == 0 {
			return "is no date in the order that {csv_date_order} gives"
		}
	case when.orders != orders:
		order = when.orders
	default:
		order = d.survey(ctx).shows(to.index, orders)
		if order == 0 && when.dotted {
			order = dayFirst
		}
		if order != dayFirst && order != monthFirst {
			return "may have the day or the month first; give {csv_date_order dmy} or {csv_date_order mdy}"
		}
	}
	d.plain = when.appendISO(d.plain[:0], order)
	to.typed.SetText(row, d.plain)
	return ""
}
