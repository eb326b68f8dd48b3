package csv

import (
	"bytes"
	"math"
	"strings"
	"time"
)

// date is a cell that reads as a time.
type date struct {
	// day and month change places if the month comes first.
	year, month, day int
	// orders are those under which the date exists. It is 0 when no order is needed.
	orders habits
	// dotted dates put the day first by custom.
	dotted bool
	// clock is the time of day if timed, and offset the seconds east of UTC if zoned.
	clock        time.Duration
	offset       int
	timed, zoned bool
}

// appendISO appends what the cell says and no more: a day, a wall clock, or a time with its offset.
func (d date) appendISO(dst []byte, order habits) []byte {
	if d.orders != 0 && order == monthFirst {
		d.day, d.month = d.month, d.day
	}
	layout := time.DateOnly
	if d.timed {
		layout = "2006-01-02T15:04:05.999999999"
	}
	dst = time.Date(d.year, time.Month(d.month), d.day, 0, 0, 0, 0, time.UTC).Add(d.clock).AppendFormat(dst, layout)
	if !d.zoned {
		return dst
	}
	sign := byte('+')
	if d.offset < 0 {
		sign, d.offset = '-', -d.offset
	}
	return time.Unix(int64(d.offset), 0).UTC().AppendFormat(append(dst, sign), "15:04")
}

// isISO reports whether text is laid out as ISO 8601 and SQL lay out times, which
// is for the caller to parse. A spreadsheet's 2024-01-31 9:05 or 03:00 PM is not.
func isISO(text []byte) bool {
	if len(text) < len(time.DateOnly) || text[4] != '-' || text[7] != '-' || digitRun(text) != 4 || digitRun(text[8:]) != 2 {
		return false
	}
	clock := text[len(time.DateOnly):]
	return len(clock) == 0 || (len(clock) > 3 && clock[0] != ',' && clock[3] == ':' && isDigit(clock[1]) && !bytes.ContainsAny(clock[1:], "Mm \u202f"))
}

// cursor consumes text.
type cursor []byte

// digits takes a run of digits, and returns its value if it is short.
func (c *cursor) digits() (value, count int) {
	count = digitRun(*c)
	for _, d := range (*c)[:min(count, 9)] {
		value = 10*value + int(d-'0')
	}
	*c = (*c)[count:]
	return value, count
}

// oneOf takes and returns a byte of the set, or returns 0.
func (c *cursor) oneOf(set string) byte {
	if len(*c) == 0 || strings.IndexByte(set, (*c)[0]) < 0 {
		return 0
	}
	b := (*c)[0]
	*c = (*c)[1:]
	return b
}

// word takes a word in any case.
func (c *cursor) word(w string) bool {
	if len(*c) < len(w) || !bytes.EqualFold((*c)[:len(w)], []byte(w)) {
		return false
	}
	*c = (*c)[len(w):]
	return true
}

func (c *cursor) spaces() {
	for c.oneOf(" ") != 0 || c.word("\u202f") {
		continue
	}
}

// month takes an English month, or returns 0.
func (c *cursor) month() int {
	if len(*c) < 3 || isDigit((*c)[0]) {
		return 0
	}
	for m := time.January; m <= time.December; m++ {
		if name := m.String(); (*c)[0]&^0x20 == name[0] && (c.word(name) || (m == time.September && c.word("Sept")) || c.word(name[:3])) {
			return int(m)
		}
	}
	return 0
}

// year takes four digits, or two, which stand for 1969 to 2068. It returns -1 for others.
func (c *cursor) year() int {
	switch year, count := c.digits(); {
	case count == 4:
		return year
	case count != 2:
		return -1
	case year < 69:
		return 2000 + year
	default:
		return 1900 + year
	}
}

// parseDate reads a date, with or without a time of day and a zone.
func parseDate(text []byte) (d date, ok bool) {
	c := cursor(text)
	var year, day int
	month, ordered := c.month(), false
	first, count := c.digits()
	switch separator := c.oneOf("-/. "); {
	case separator == 0:
		return d, false
	case month > 0 && count == 0:
		day, _ = c.digits()
		c.oneOf(",")
		c.oneOf("- ")
		year = c.year()
	case month > 0 || count == 0 || count == 3 || count > 4:
		return d, false
	default:
		month = c.month()
		if month == 0 {
			month, _ = c.digits()
			if separator == ' ' {
				return d, false
			}
			ordered = count <= 2
		}
		if len(c) == 0 || c[0] != separator {
			return d, false
		}
		c = c[1:]
		if count == 4 {
			year = first
			day, _ = c.digits()
		} else {
			day, year = first, c.year()
		}
		d.dotted = separator == '.'
	}
	if year < 0 || !c.clock(&d) {
		return d, false
	}
	d.year, d.month, d.day = year, month, day
	ok = exists(year, month, day)
	if !ordered || day == month {
		return d, ok
	}
	if ok {
		d.orders = dayFirst
	}
	if exists(year, day, month) {
		d.orders |= monthFirst
	}
	return d, d.orders != 0
}

func exists(year, month, day int) bool {
	return month >= 1 && month <= 12 && day <= 31 && time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Day() == day
}

// clock takes the rest of the text as the date's time of day and zone.
func (c *cursor) clock(d *date) bool {
	if len(*c) == 0 {
		return true
	}
	if c.oneOf("Tt ,") == 0 {
		return false
	}
	c.spaces()
	hour, count := c.digits()
	if count == 0 || c.oneOf(":") == 0 {
		return false
	}
	minute, count := c.digits()
	var second, nanos int
	if count == 2 && c.oneOf(":") != 0 {
		second, count = c.digits()
		if c.oneOf(".,") != 0 {
			var places int
			for nanos, places = c.digits(); places < 9; places++ {
				nanos *= 10
			}
		}
	}
	c.spaces()
	if late := c.word("PM"); late || c.word("AM") {
		if hour > 12 {
			return false
		}
		hour %= 12
		if late {
			hour += 12
		}
		c.spaces()
	}
	d.timed, d.zoned = true, len(*c) > 0
	d.clock = time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(nanos)
	minutes, ok := c.zone()
	d.offset = 60 * minutes
	return ok && count == 2 && hour < 24 && minute < 60 && second < 60
}

// zone takes the rest of the text, and returns the minutes east of UTC.
func (c *cursor) zone() (int, bool) {
	_ = c.word("Z") || c.word("UTC") || c.word("GMT")
	sign := c.oneOf("+-")
	if sign == 0 {
		return 0, len(*c) == 0
	}
	hours, count := c.digits()
	minutes := 0
	if count == 4 {
		hours, minutes, count = hours/100, hours%100, 2
	} else if count == 2 && c.oneOf(":") != 0 {
		minutes, count = c.digits()
	}
	offset := 60*hours + minutes
	if sign == '-' {
		offset = -offset
	}
	return offset, len(*c) == 0 && count == 2 && hours < 24 && minutes < 60
}

// serialDate reads a spreadsheet's count of days, for the years 1954 to 2099. As
// epoch milliseconds, such a number would lie in the first 74 seconds of 1970.
func serialDate(days float64) (date, bool) {
	const first, last, dayMillis = 20_000, 73_051, 86_400_000
	whole, fraction := math.Modf(days)
	clock := time.Duration(math.Round(fraction*dayMillis)) * time.Millisecond
	// Day 0 is 30 December 1899, and time.Date carries the days over into years.
	return date{year: 1899, month: 12, day: 30 + int(whole), clock: clock, timed: fraction != 0}, days >= first && days < last
}
