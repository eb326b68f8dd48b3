package bind

import (
	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// Ambiguity is a row that could be more than one time, with the cause from package timestamp.
type Ambiguity struct {
	Row   int
	Cause error
}

// TimeAt returns the typed time of a row, or the one that its text spells, before a zone is applied.
func (c *Column) TimeAt(row int, hint *timestamp.Hint) (millis int64, form timestamp.Form, ok bool) {
	switch {
	case c.Texts.Rows.Has(row):
		return hint.Parse(c.Texts.At(row))
	case !c.Times.Rows.Has(row):
		return 0, 0, false
	case c.Dates.Has(row):
		form = timestamp.Date
	case c.WallClocks.Has(row):
		form = timestamp.WallClock
	}
	return c.Times.Values[row], form, true
}

// timeReader gathers the times of one column.
type timeReader struct {
	*Binder
	view   *View
	column *Column
	hint   timestamp.Hint
	zone   human.Zone
	// converted are the rows that could not be used in place.
	converted Lane[int64]
}

// times returns the typed times of c and, if asked, those that its text spells and its
// numbers count. It notes in v the dates and the ambiguous rows.
func (b *Binder) times(v *View, c *Column, hint timestamp.Hint, texts, numbers bool) Lane[int64] {
	t := timeReader{Binder: b, view: v, column: c, hint: hint}
	times := t.typed()
	if texts {
		t.spelled(numbers && b.Coerce)
	}
	if numbers {
		inPlace := t.counted()
		times.merge(b, inPlace.Rows, inPlace.Values)
	}
	times.merge(b, t.converted.Rows, t.converted.Values)
	return times
}

// typed returns the typed times that need no zone, and places the others.
func (t *timeReader) typed() Lane[int64] {
	c := t.column
	local := t.union(c.WallClocks, c.Dates, c.Len)
	if c.Dates != nil {
		t.view.Dates = t.Arena.Copy(c.Dates, c.Len)
	}
	if local == nil || t.hint.Zone == nil && !t.hint.NeedsZone {
		return c.Times
	}
	for row := range local.Rows() {
		if millis, form, ok := c.TimeAt(row, &t.hint); ok {
			t.place(row, millis, form)
		}
	}
	var instants Lane[int64]
	instants.merge(t.Binder, t.Arena.Copy(c.Times.Rows, c.Len).Remove(local), c.Times.Values)
	return instants
}

// spelled reads the text, which may hold a count if numbers says so.
func (t *timeReader) spelled(numbers bool) {
	texts := &t.column.Texts
	numbers = numbers && t.hint.Format == timestamp.Format{}
	var (
		parsed []byte
		millis int64
		form   timestamp.Form
		ok     bool
	)
	for row := range texts.Rows.Rows() {
		// In a busy stream, a run of records has the same time.
		if text := texts.At(row); !ok || string(text) != string(parsed) {
			parsed = text
			millis, form, ok = t.hint.Parse(text)
		}
		if ok {
			t.place(row, millis, form)
		} else if n, ok := ParseNumber(texts.At(row)); ok && numbers {
			millis, err := t.hint.Epoch(n)
			t.put(row, millis, err)
		}
	}
}

// counted returns the integers that are milliseconds beyond doubt, and converts the other numbers.
func (t *timeReader) counted() (inPlace Lane[int64]) {
	numbers, n := &t.column.Numbers, t.column.Len
	formatted := t.hint.Format != timestamp.Format{}
	if ints := numbers.Ints; ints.Rows != nil && !formatted {
		switch t.hint.Unit {
		case timestamp.Milliseconds:
			inPlace = ints
		case timestamp.NoUnit:
			inPlace.merge(t.Binder, t.plainMillis(ints), ints.Values)
		}
	}
	for row := range t.Arena.Copy(t.Rows(numbers, n), n).Remove(inPlace.Rows).Rows() {
		if !formatted {
			millis, err := t.hint.Epoch(numbers.At(row))
			t.put(row, millis, err)
			continue
		}
		t.text = numbers.At(row).Append(t.text[:0])
		if millis, form, ok := t.hint.Parse(t.text); ok {
			t.place(row, millis, form)
		}
	}
	return inPlace
}

// plainMillis returns the rows of ints that no other unit could explain.
func (t *timeReader) plainMillis(ints Lane[int64]) bitmap.Bits {
	rows, seconds := t.Arena.Bits(len(ints.Values)), t.Arena.Bits(len(ints.Values))
	t.Kernels.CompareInt(rows, ints.Values, kernel.Less, timestamp.FirstFiner)
	t.Kernels.InRange(seconds, Unsigned(ints.Values), timestamp.FirstSeconds, timestamp.LastSeconds)
	return rows.Keep(ints.Rows).Remove(seconds)
}

func (t *timeReader) place(row int, millis int64, form timestamp.Form) {
	if form == timestamp.Date {
		if t.view.Dates == nil {
			t.view.Dates = t.Arena.None(t.column.Len)
		}
		t.view.Dates.Set(row)
	}
	millis, err := t.hint.Place(millis, form, &t.zone)
	t.put(row, millis, err)
}

func (t *timeReader) put(row int, millis int64, err error) {
	if err == nil {
		t.converted.Put(t.Binder, row, millis, t.column.Len)
	} else if timestamp.IsAmbiguous(err) {
		t.view.Ambiguous = append(t.view.Ambiguous, Ambiguity{row, err})
	}
}
