package scalar

import (
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

// TimeKind is what a format says of a time.
type TimeKind uint8

// The kinds of time. A WallClock or a Day counts from 1970 as if it were in UTC.
const (
	Instant TimeKind = iota
	WallClock
	Day
	TimeOfDay
	Duration
)

// SecondsPerDay is the length of a day in every format's count.
const SecondsPerDay = 86_400

// infinite is the count of seconds that stands for infinity. It is a whole day
// past every 32-bit date, and leaves room to add and subtract milliseconds.
const infinite = SecondsPerDay << 33

// Time is a time of any kind. Nanos is from 0 to 999,999,999.
type Time struct {
	Kind           TimeKind
	Seconds, Nanos int64
}

// TimeOf returns the time that is a count of some unit.
func TimeOf(kind TimeKind, count int64, unit arrow.TimeUnit) Time {
	tick := int64(unit.Multiplier())
	t := Time{kind, count / (1e9 / tick), count % (1e9 / tick) * tick}
	if t.Nanos < 0 {
		t.Seconds, t.Nanos = t.Seconds-1, t.Nanos+1e9
	}
	return t
}

// Infinity returns the time after all others, or before them if sign is negative.
func Infinity(kind TimeKind, sign int64) Time {
	if sign < 0 {
		return Time{Kind: kind, Seconds: -infinite}
	}
	return Time{Kind: kind, Seconds: infinite}
}

// Civil returns the time of a year, month, day, hour, minute, second and
// nanosecond, and reports whether the calendar and the clock have it.
func Civil(kind TimeKind, parts [7]int64) (Time, bool) {
	const maxYear = 999_999_999
	lowest, highest := [...]int64{-maxYear, 1, 1, 0, 0, 0, 0}, [...]int64{maxYear, 12, 31, 23, 59, 59, 999_999_999}
	for i, part := range parts {
		if part < lowest[i] || part > highest[i] {
			return Time{}, false
		}
	}
	t := time.Date(int(parts[0]), time.Month(parts[1]), int(parts[2]), int(parts[3]), int(parts[4]), int(parts[5]), 0, time.UTC)
	return Time{kind, t.Unix(), parts[6]}, int64(t.Day()) == parts[2]
}

// Set sets a row. Rules see a time of day or a duration as milliseconds.
func (t Time) Set(col *column.Column, row int) {
	ms := t.Seconds*1000 + t.Nanos/1e6
	if t.Kind < TimeOfDay || t.Nanos%1e6 == 0 {
		SetMillis(col, row, t.Kind, ms)
	} else {
		col.SetFloat(row, t.FractionalMillis())
	}
}

// FractionalMillis returns the time in milliseconds, with its fraction.
func (t Time) FractionalMillis() float64 { return (float64(t.Seconds)*1e9 + float64(t.Nanos)) / 1e6 }

// SetMillis is [Time.Set] for a whole number of milliseconds.
func SetMillis(col *column.Column, row int, kind TimeKind, ms int64) {
	switch kind {
	case Instant:
		col.SetTime(row, ms)
	case WallClock:
		col.SetWallClock(row, ms)
	case Day:
		col.SetDate(row, ms)
	default:
		col.SetInt(row, ms)
	}
}

var layouts = [...]string{
	Instant: time.RFC3339Nano, WallClock: "2006-01-02T15:04:05.999999999", Day: time.DateOnly, TimeOfDay: "15:04:05.999999999",
}

// HasText reports whether a layout can spell the time: one in the years 0000 to
// 9999 or, for a time of day, within the day.
func (t Time) HasText() bool {
	if t.Kind == TimeOfDay {
		return 0 <= t.Seconds && t.Seconds < SecondsPerDay
	}
	return t.Kind != Duration && -62_167_219_200 <= t.Seconds && t.Seconds <= 253_402_300_799
}

// Append appends the time as a JSON string, in which only an instant has a zone.
// A duration, or a time that has no text, is a bare count of unit.
func (t Time) Append(dst []byte, unit arrow.TimeUnit) []byte {
	switch {
	case t.HasText():
		return append(time.Unix(t.Seconds, t.Nanos).UTC().AppendFormat(append(dst, '"'), layouts[t.Kind]), '"')
	case t.Seconds == infinite:
		return append(dst, `"infinity"`...)
	case t.Seconds == -infinite:
		return append(dst, `"-infinity"`...)
	}
	tick := int64(unit.Multiplier())
	return strconv.AppendInt(dst, t.Seconds*(1e9/tick)+t.Nanos/tick, 10)
}

// AppendTime is [Time.Append] for a count of some unit.
func AppendTime(dst []byte, kind TimeKind, count int64, unit arrow.TimeUnit) []byte {
	return TimeOf(kind, count, unit).Append(dst, unit)
}

// AppendInterval appends a span of the calendar as a JSON object.
func AppendInterval[T int32 | int64](dst []byte, months, days T, nanoseconds int64) []byte {
	dst = strconv.AppendInt(append(dst, `{"months":`...), int64(months), 10)
	dst = strconv.AppendInt(append(dst, `,"days":`...), int64(days), 10)
	return append(strconv.AppendInt(append(dst, `,"nanoseconds":`...), nanoseconds, 10), '}')
}
