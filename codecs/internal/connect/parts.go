package connect

import "github.com/sluice-rules/sluice/codecs/internal/scalar"

// Parts collects the members of a structured time. One that is null counts as 0.
type Parts struct {
	// civil runs from the year to the nanosecond.
	civil  [7]int64
	offset int64
	// infinity is 1 or -1 for an infinite time.
	infinity int64
	damaged  bool
}

// SetInt takes a member that is an integer.
func (p *Parts) SetInt(name string, n int64) {
	switch name {
	case "year", "years":
		p.civil[0] = n
	case "month", "months":
		p.civil[1] = n
	case "day", "days":
		p.civil[2] = n
	case "hour", "hours":
		p.civil[3] = n
	case "minute", "minutes":
		p.civil[4] = n
	case "second", "seconds":
		p.civil[5] = n
	case "nanos":
		p.civil[6] = n
	case "picoseconds":
		p.civil[6] = n / 1000
	case "offsetSeconds":
		p.offset = n
	}
}

// SetText takes a member that is text.
func (p *Parts) SetText(name string, text []byte) {
	switch {
	case name == "zoneId":
	case string(text) == "POSITIVE_INFINITY":
		p.infinity = 1
	case string(text) == "NEGATIVE_INFINITY":
		p.infinity = -1
	default:
		p.damaged = true
	}
}

// FromParts returns the time of a struct. It reports false for what is no time,
// such as MySQL's 0000-00-00, and for a duration of months, which has no length.
func (t TimeType) FromParts(p *Parts) (scalar.Time, bool) {
	const maxOffset = 18 * 3600
	switch {
	case p.damaged || p.offset < -maxOffset || p.offset > maxOffset:
		return scalar.Time{}, false
	case t.Kind >= scalar.TimeOfDay:
		return p.span(t.Kind)
	case p.infinity != 0:
		return scalar.Infinity(t.Kind, p.infinity), true
	}
	moment, ok := scalar.Civil(t.Kind, p.civil)
	if t.Kind == scalar.Instant {
		moment.Seconds -= p.offset
	} else if p.offset != 0 {
		ok = false
	}
	return bounded(moment), ok
}

// span adds up a duration, or a time of day, which an offset moves to UTC.
func (p *Parts) span(kind scalar.TimeKind) (scalar.Time, bool) {
	// No part is so long that the sum could overflow as microseconds.
	const longest = 1 << 40
	t := scalar.TimeOf(kind, p.civil[6], nano)
	for i, seconds := range [...]int64{scalar.SecondsPerDay, 3600, 60, 1} {
		part := p.civil[2+i]
		if part < -longest/seconds || part > longest/seconds {
			return t, false
		}
		t.Seconds += part * seconds
	}
	if p.offset != 0 {
		t.Seconds = (t.Seconds - p.offset + scalar.SecondsPerDay) % scalar.SecondsPerDay
	}
	return t, p.civil[0] == 0 && p.civil[1] == 0 && p.infinity == 0
}
