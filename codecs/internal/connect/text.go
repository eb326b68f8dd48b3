package connect

import "github.com/sluice-rules/sluice/codecs/internal/scalar"

// lostEraYear is the year of PostgreSQL's -infinity in the driver, which Debezium
// prints with a plus sign, though it is before the common era.
const lostEraYear = 292_269_055

// FromText returns the time that text stands for: as Java's ISO formatters write
// it, with a year of any length, or as [scalar.Time.Append] does.
func (t TimeType) FromText(text []byte) (scalar.Time, bool) {
	var p Parts
	switch string(text) {
	case "infinity":
		p.infinity = 1
	case "-infinity":
		p.infinity = -1
	default:
		p.damaged = !p.scan(text, t.Kind)
	}
	if p.civil[0] == lostEraYear {
		p.infinity = -1
	}
	return t.FromParts(&p)
}

func (p *Parts) scan(text []byte, kind scalar.TimeKind) bool {
	s := scanner{rest: text}
	if kind < scalar.TimeOfDay {
		sign := s.sign()
		p.civil[0] = s.digits(4, 9)
		if sign < 0 {
			p.civil[0] = -p.civil[0]
		}
		p.civil[1] = s.twoDigitsAfter('-')
		p.civil[2] = s.twoDigitsAfter('-')
	}
	if kind < scalar.Day && !s.skip('T') {
		return false
	}
	if kind != scalar.Day {
		p.civil[3], p.civil[4], p.civil[5] = s.clock()
		p.civil[6] = s.fraction()
	}
	if sign := s.sign(); sign != 0 {
		hours, minutes, seconds := s.clock()
		p.offset = sign * (hours*3600 + minutes*60 + seconds)
	} else if !s.skip('Z') && kind == scalar.Instant {
		return false
	}
	return !s.failed && len(s.rest) == 0
}

// scanner reads the pieces of a time, and sets failed when one is missing.
type scanner struct {
	rest   []byte
	failed bool
}

func (s *scanner) skip(c byte) bool {
	if len(s.rest) == 0 || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// sign returns 1, -1, or 0 if there is no sign.
func (s *scanner) sign() int64 {
	if s.skip('+') {
		return 1
	}
	if s.skip('-') {
		return -1
	}
	return 0
}

func (s *scanner) digits(least, most int) (n int64) {
	count := 0
	for ; count < min(most, len(s.rest)) && s.rest[count]-'0' <= 9; count++ {
		n = 10*n + int64(s.rest[count]-'0')
	}
	s.rest, s.failed = s.rest[count:], s.failed || count < least
	return n
}

func (s *scanner) twoDigitsAfter(c byte) int64 {
	if !s.skip(c) {
		s.failed = true
	}
	return s.digits(2, 2)
}

func (s *scanner) clock() (hours, minutes, seconds int64) {
	hours = s.digits(2, 2)
	minutes = s.twoDigitsAfter(':')
	if s.skip(':') {
		seconds = s.digits(2, 2)
	}
	s.failed = s.failed || minutes > 59 || seconds > 59
	return hours, minutes, seconds
}

func (s *scanner) fraction() (nanos int64) {
	if !s.skip('.') {
		return 0
	}
	before := len(s.rest)
	nanos = s.digits(1, 9)
	for range 9 - (before - len(s.rest)) {
		nanos *= 10
	}
	return nanos
}
