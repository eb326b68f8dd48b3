// Package timestamp reads text and numbers as times, in epoch milliseconds that are
// rounded down. It is the only parser of times, so every format reads them alike.
package timestamp

import "bytes"

// Form is how much a value says about when it was.
type Form uint8

// The forms. A WallClock or a Date is counted as if it were in UTC, until [Hint.Place] moves it.
const (
	Instant Form = iota
	// WallClock is a time of day with no zone.
	WallClock
	// Date is a day, and stands for its midnight.
	Date
)

// Parse reads the spellings of ISO 8601 and of SQL databases: a date, and then
// optionally a T or a space, a time of day, and a zone.
func Parse(text []byte) (millis int64, form Form, ok bool) {
	if len(text) < len("2006-1-2") {
		return 0, 0, false
	}
	s, c := scanner{text: text}, civil{}
	if c.readUTC(text) {
		millis, ok = c.epochMillis()
		return millis, Instant, ok
	}
	c.year = s.digits(4, 4)
	// The compact spelling needs a time of day, or it could not be told from a number.
	compact := !s.skip('-')
	if compact {
		c.month = s.digits(2, 2)
		c.day = s.digits(2, 2)
		s.failed = s.failed || s.peek()|0x20 != 't'
	} else {
		c.month = s.digits(1, 2)
		s.expect('-')
		c.day = s.digits(1, 2)
	}
	form = Date
	if s.skip('T') || s.skip(' ') || s.skip('t') {
		s.clock(&c, compact)
		form = WallClock
	} else {
		// Debezium and XML end a date with a Z, which does not make it another day.
		s.skip('Z')
	}
	if form == WallClock && !s.done() {
		s.skip(' ')
		c.offset = s.zone()
		s.zoneName()
		form = Instant
	}
	if s.failed || !s.done() {
		return 0, 0, false
	}
	millis, ok = c.epochMillis()
	return millis, form, ok
}

// readUTC takes the commonest spelling, 2006-01-02T15:04:05Z, far faster than a scanner does.
// It leaves c empty for any other.
func (c *civil) readUTC(t []byte) bool {
	if len(t) != 20 || t[4] != '-' || t[7] != '-' || t[10] != 'T' || t[13] != ':' || t[16] != ':' || t[19] != 'Z' {
		return false
	}
	var largest byte
	pair := func(at int) int64 {
		tens, ones := t[at]-'0', t[at+1]-'0'
		largest = max(largest, tens, ones)
		return int64(tens)*10 + int64(ones)
	}
	c.year, c.month, c.day = 100*pair(0)+pair(2), pair(5), pair(8)
	c.hour, c.minute, c.second = pair(11), pair(14), pair(17)
	if largest > 9 {
		*c = civil{}
	}
	return largest <= 9
}

// scanner consumes text. Once it has failed, what it returns means nothing.
type scanner struct {
	text   []byte
	at     int
	failed bool
}

func (s *scanner) done() bool { return s.at == len(s.text) }

func (s *scanner) peek() byte {
	if s.at < len(s.text) {
		return s.text[s.at]
	}
	return 0
}

func (s *scanner) skip(c byte) bool {
	if s.at < len(s.text) && s.text[s.at] == c {
		s.at++
		return true
	}
	return false
}

func (s *scanner) expect(c byte) { s.failed = !s.skip(c) || s.failed }

// word takes a word in any case.
func (s *scanner) word(word string) bool {
	rest := s.text[s.at:]
	if len(rest) < len(word) || !bytes.EqualFold(rest[:len(word)], []byte(word)) {
		return false
	}
	s.at += len(word)
	return true
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// digits takes as many digits as there are, up to most.
func (s *scanner) digits(least, most int) (value int64) {
	start := s.at
	for _, c := range s.text[start:min(start+most, len(s.text))] {
		if !isDigit(c) {
			break
		}
		value = 10*value + int64(c-'0')
		s.at++
	}
	s.failed = s.failed || s.at-start < least
	return value
}

// fraction takes the digits of a part of a second, and returns its whole milliseconds.
func (s *scanner) fraction() (millis int64) {
	s.failed = s.failed || !isDigit(s.peek())
	for scale := int64(100); isDigit(s.peek()); scale /= 10 {
		millis += int64(s.peek()-'0') * scale
		s.at++
	}
	return millis
}

// clock takes a time of day, whose seconds may be left out.
func (s *scanner) clock(c *civil, compact bool) {
	c.hour = s.digits(1, 2)
	if !compact {
		s.expect(':')
	}
	c.minute = s.digits(2, 2)
	if compact && isDigit(s.peek()) || !compact && s.skip(':') {
		c.second = s.digits(2, 2)
		if s.skip('.') || s.skip(',') {
			c.millis = s.fraction()
		}
	}
}

// zone takes Z, UTC, GMT or an offset, and returns the seconds east of UTC. It knows no
// other name, since CST and its like each stand for several zones.
func (s *scanner) zone() int64 {
	if s.skip('Z') || s.skip('z') {
		return 0
	}
	named := !isSign(s.peek()) && (s.word("UTC") || s.word("GMT"))
	sign := s.peek()
	if !isSign(sign) {
		s.failed = s.failed || !named
		return 0
	}
	s.at++
	hours := s.digits(2, 2)
	var minutes, seconds int64
	if s.skip(':') || isDigit(s.peek()) {
		minutes = s.digits(2, 2)
		if s.skip(':') {
			seconds = s.digits(2, 2)
		}
	}
	s.failed = s.failed || hours > 23 || minutes > 59 || seconds > 59
	offset := (hours*60+minutes)*60 + seconds
	if sign == '-' {
		return -offset
	}
	return offset
}

func isSign(c byte) bool { return c == '+' || c == '-' }

// zoneName takes what Java and Go print after an offset: [Europe/Paris], or a space and CET.
func (s *scanner) zoneName() {
	rest := s.text[s.at:]
	if len(rest) < 3 || !isDigit(s.text[s.at-1]) && rest[0] != '[' {
		return
	}
	bracketed := rest[0] == '[' && rest[len(rest)-1] == ']'
	abbreviated := rest[0] == ' ' && len(rest) > 3 && len(bytes.TrimLeft(rest[1:], "ABCDEFGHIJKLMNOPQRSTUVWXYZ")) == 0
	if bracketed || abbreviated {
		s.at = len(s.text)
	}
}
