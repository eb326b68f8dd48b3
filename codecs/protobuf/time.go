package protobuf

import (
	"slices"
	"strconv"
	"time"
	_ "time/tzdata" // A DateTime's zone is known on machines that have no zone database.

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/internal/cache"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

// The ranges that the well-known types allow.
const (
	firstSecond     = -62_135_596_800
	lastSecond      = 253_402_300_799
	longestDuration = 315_576_000_000
	longestOffset   = 18 * 3600
	nanosPerSecond  = 1_000_000_000
	nanosPerMilli   = 1_000_000
)

// Bounds on the names of time zones that a tree remembers.
const maxZones, maxZoneBytes = 1024, 64

func within(n, low, high int64) bool { return low <= n && n <= high }

func (t *tree) part(v value, i int) int64 { return v.message.fields[i].integer(t.member(v, i).bits) }

// time returns a timestamp, date, date and time, or time of day. It reports false
// for any other message, or a value that the type does not allow, which are read
// as ordinary messages.
func (t *tree) time(v value) (scalar.Time, bool) {
	switch v.message.meaning {
	case timestamp:
		at := scalar.Time{Kind: scalar.Instant, Seconds: t.part(v, 0), Nanos: t.part(v, 1)}
		return at, within(at.Seconds, firstSecond, lastSecond) && within(at.Nanos, 0, nanosPerSecond-1)
	case date:
		day, ok := scalar.Civil(scalar.Day, [7]int64{t.part(v, 0), t.part(v, 1), t.part(v, 2)})
		return day, ok && within(day.Seconds, firstSecond, lastSecond)
	case dateTime:
		return t.dateTime(v)
	case timeOfDay:
		return scalar.Civil(scalar.TimeOfDay, [7]int64{1970, 1, 1, t.part(v, 0), t.part(v, 1), t.part(v, 2), t.part(v, 3)})
	}
	return scalar.Time{}, false
}

// dateTime is an instant if it has an offset or a zone, and else a wall clock.
func (t *tree) dateTime(v value) (scalar.Time, bool) {
	var parts [7]int64
	for i := range parts {
		parts[i] = t.part(v, i)
	}
	at, ok := scalar.Civil(scalar.WallClock, parts)
	if !ok || !within(at.Seconds, firstSecond, lastSecond) {
		return at, false
	}
	switch offset, zone := t.member(v, 7), t.member(v, 8); {
	case offset.field != nil:
		seconds, nanos, ok := t.duration(offset)
		at.Kind, at.Seconds = scalar.Instant, at.Seconds-seconds
		return at, ok && nanos == 0 && within(seconds, -longestOffset, longestOffset)
	case zone.field != nil:
		location := t.location(zone)
		if location == nil {
			return at, false
		}
		place := human.Zone{Location: location}
		at.Kind, at.Seconds = scalar.Instant, place.Instant(at.Seconds*1000)/1000
	}
	return at, true
}

// location returns the place that a TimeZone names, or nil if there is none.
func (t *tree) location(zone value) *time.Location {
	if fields := zone.message.fields; len(fields) == 0 || fields[0].kind != protoreflect.StringKind {
		return nil
	}
	name := t.bytes(t.member(zone, 0).bits)
	location, known := t.zones[string(name)]
	if known || len(name) == 0 || len(name) > maxZoneBytes || string(name) == "Local" {
		return location
	}
	location, _ = time.LoadLocation(string(name)) // An unknown zone gives nil.
	return cache.Put(&t.zones, maxZones, string(name), location)
}

// duration is as time, for a Duration, whose two parts have the same sign.
func (t *tree) duration(v value) (seconds, nanos int64, ok bool) {
	if v.message.meaning != duration {
		return 0, 0, false
	}
	seconds, nanos = t.part(v, 0), t.part(v, 1)
	return seconds, nanos, within(seconds, -longestDuration, longestDuration) && within(nanos, 1-nanosPerSecond, nanosPerSecond-1) &&
		(seconds == 0 || nanos == 0 || (seconds < 0) == (nanos < 0))
}

// appendNanos appends a duration's count of nanoseconds, which may pass 64 bits.
func appendNanos(dst []byte, seconds, nanos int64) []byte {
	if seconds == 0 {
		return strconv.AppendInt(dst, nanos, 10)
	}
	dst = strconv.AppendInt(dst, seconds, 10)
	one := len(dst)
	return slices.Delete(strconv.AppendInt(dst, nanosPerSecond+max(nanos, -nanos), 10), one, one+1)
}
