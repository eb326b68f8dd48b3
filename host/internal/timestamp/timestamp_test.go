package timestamp

import (
	"errors"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/sluice-rules/sluice/host/internal/number"
)

type reading struct {
	utc  string // or "" for no time
	form Form
}

func read(millis int64, form Form, ok bool) reading {
	if !ok {
		return reading{}
	}
	return reading{time.UnixMilli(millis).UTC().Format("2006-01-02 15:04:05.999"), form}
}

var spellings = map[string]reading{
	"2026-01-02":                               {"2026-01-02 00:00:00", Date},
	"2026-1-2":                                 {"2026-01-02 00:00:00", Date},
	"2026-01-02 10:00":                         {"2026-01-02 10:00:00", WallClock},
	"2026-01-02 9:05:00":                       {"2026-01-02 09:05:00", WallClock},
	"2026-01-02T10:00:00,5":                    {"2026-01-02 10:00:00.5", WallClock},
	"2026-01-02T10:00:00.123999+0000":          {"2026-01-02 10:00:00.123", Instant},
	"2026-01-02 11:00:00+01":                   {"2026-01-02 10:00:00", Instant},
	"2026-01-02 10:00:00.000 -08:00":           {"2026-01-02 18:00:00", Instant},
	"2026-01-02 10:00:00 UTC":                  {"2026-01-02 10:00:00", Instant},
	"2026-01-02 10:00:00 GMT+05:30":            {"2026-01-02 04:30:00", Instant},
	"2026-01-02 11:00:00 +0100 CET":            {"2026-01-02 10:00:00", Instant},
	"2026-01-02T11:00+01:00[Europe/Paris]":     {"2026-01-02 10:00:00", Instant},
	"1890-01-02 00:09:21+00:09:21":             {"1890-01-02 00:00:00", Instant},
	"20260102T100000Z":                         {"2026-01-02 10:00:00", Instant},
	"1969-12-31t23:59:59.9999z":                {"1969-12-31 23:59:59.999", Instant},
	"2016-12-31T23:59:60Z":                     {"2017-01-01 00:00:00", Instant},
	"2026-01-02 10:00:00 CST":                  {},
	"2026-01-02 10:00:00 PM":                   {},
	"2026-01-02 10:00:00 +01:00 PM":            {},
	"2026-01-02T10:00:00[Europe/Paris]":        {},
	"2026-01-02T10:00:00.":                     {},
	"2026-01-02T24:00:00Z":                     {},
	"2026-01-02T":                              {},
	"2100-02-29":                               {},
	"20260102":                                 {},
	"20260102 1000":                            {},
	"1767348000000":                            {},
	"0000-00-00 00:00:00":                      {},
	"2026-01-02 10:00:00 +01:00 or thereabout": {},
}

func TestSpellings(t *testing.T) {
	for text, want := range spellings {
		if got := read(Parse([]byte(text))); got != want {
			t.Errorf("%q is %v, want %v", text, got, want)
		}
	}
}

func TestTheCalendarIsGos(t *testing.T) {
	format, _ := NewFormat("%a %e %B %Y (%%) %I:%M:%S.%f %p %z")
	for at := time.Date(0, 1, 2, 0, 0, 0, 0, time.UTC); at.Year() < 9999; at = at.Add(1234*time.Hour + 56789012345) {
		local := at.In(time.FixedZone("", (at.Second()-30)*1500))
		if millis, _, ok := Parse(local.AppendFormat(nil, time.RFC3339Nano)); !ok || millis != at.UnixMilli() {
			t.Fatalf("%v is %d, %t", local, millis, ok)
		}
		if millis, _, ok := format.parse(local.AppendFormat(nil, "Mon _2 January 2006 (%) 3:04:05.000000 pm -0700")); !ok || millis != at.UnixMilli() {
			t.Fatalf("by a format, %v is %d, %t", local, millis, ok)
		}
	}
}

func TestFormats(t *testing.T) {
	for _, c := range []struct {
		format, text string
		want         reading
	}{
		{"%Y%m%d", "20260102", reading{"2026-01-02 00:00:00", Date}},
		{"%Y%m%d", "2026112", reading{}},
		{"%Y%m%d", "20260230", reading{}},
		{"%Y%m%d%H%M%S", "20260102030405", reading{"2026-01-02 03:04:05", WallClock}},
		{"%d/%b/%Y:%T %z", "02/Jan/2026:10:00:00 -0700", reading{"2026-01-02 17:00:00", Instant}},
		{"%-m/%-d/%y %I:%M %p", "1/2/68 12:05 AM", reading{"2068-01-02 00:05:00", WallClock}},
		{"%D", "01/02/69", reading{"1969-01-02 00:00:00", Date}},
		{"%F %R %Z", "2026-01-02 10:00 GMT", reading{"2026-01-02 10:00:00", Instant}},
		{"%F %R %Z", "2026-01-02 10:00 IST", reading{}},
		{"%Y-%j", "2024-366", reading{"2024-12-31 00:00:00", Date}},
		{"%Y-%j", "2026-366", reading{}},
		{"%d.%m.%Y", "02.01.2026 10:00", reading{}},
	} {
		format, err := NewFormat(c.format)
		if got := read(format.parse([]byte(c.text))); err != nil || got != c.want {
			t.Errorf("%q by %q is %v, %v, want %v", c.text, c.format, got, err, c.want)
		}
	}
	for _, format := range []string{"yyyy-MM-dd", "%b %d %T", "%Y-%M-%d", "%F %I:%M", "%F %M", "%s", "%F %", "%F %j", "%F %H:%m:%S"} {
		if _, err := NewFormat(format); err == nil {
			t.Errorf("%q is accepted", format)
		}
	}
}

func TestEpoch(t *testing.T) {
	for _, c := range []struct {
		unit   Unit
		count  string
		millis int64
		err    error
	}{
		{NoUnit, "999999999", 999999999, nil}, {NoUnit, "1e9", 0, ErrMaybeSeconds}, {NoUnit, "1767348000.5", 0, ErrMaybeSeconds},
		{NoUnit, "4000000001", 4000000001, nil}, {NoUnit, "1e15", 0, ErrMaybeFiner}, {NoUnit, "-0.5", -1, nil},
		{Milliseconds, "1767348000", 1767348000, nil}, {Milliseconds, "1e19", 0, ErrNoTime},
		{Seconds, "1767225600.001", 1767225600001, nil}, {Seconds, "1767225600.0019", 1767225600001, nil}, {Seconds, "-1.0005", -1001, nil},
		{Seconds, "1767225600000", 0, ErrNoTime},
		{Microseconds, "-1", -1, nil}, {Nanoseconds, "1767225600001999999", 1767225600001, nil},
	} {
		n, _ := number.Parse(c.count)
		if millis, err := (&Hint{Unit: c.unit}).Epoch(n); millis != c.millis || !errors.Is(err, c.err) {
			t.Errorf("%s in unit %d is %d, %v", c.count, c.unit, millis, err)
		}
	}
}

func TestDaylightSaving(t *testing.T) {
	for _, c := range [][3]string{
		{"America/New_York", "2026-11-01 01:30", "2026-11-01 05:30:00"},
		{"America/New_York", "2026-11-01 02:00", "2026-11-01 07:00:00"},
		{"America/New_York", "2026-03-08 02:30", "2026-03-08 07:30:00"},
		{"America/New_York", "2026-03-08 03:00", "2026-03-08 07:00:00"},
		{"Europe/Paris", "2026-10-25 02:30", "2026-10-25 00:30:00"},
		{"Europe/Paris", "2026-03-29 02:30", "2026-03-29 01:30:00"},
		{"Pacific/Auckland", "2026-04-05 02:30", "2026-04-04 13:30:00"},
		{"Pacific/Apia", "2011-12-30 12:00", "2011-12-30 22:00:00"},
		{"America/New_York", "2096-07-01", "2096-07-01 04:00:00"},
	} {
		zone, _ := time.LoadLocation(c[0])
		millis, err := (&Hint{Zone: zone}).Literal(c[1])
		if got := read(millis, Instant, err == nil).utc; got != c[2] {
			t.Errorf("%s in %s is %s in UTC, want %s", c[1], c[0], got, c[2])
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range spellings {
		f.Add(text, "%F %T.%f%z")
	}
	f.Fuzz(func(t *testing.T, text, pattern string) {
		if format, err := NewFormat(pattern); err == nil {
			format.parse([]byte(text))
		}
		millis, form, ok := Parse([]byte(text))
		for layout, wantForm := range map[string]Form{time.RFC3339Nano: Instant, time.DateTime: WallClock, time.DateOnly: Date} {
			want, err := time.Parse(layout, text)
			if err == nil && ok && (millis != want.UnixMilli() || form != wantForm) {
				t.Fatalf("%q is %d in form %d, want %v", text, millis, form, want)
			}
		}
	})
}
