package timestamp

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Format is a strptime pattern that is known to name one time. The zero value is none.
type Format struct {
	pattern string
	form    Form
}

var shorthands = strings.NewReplacer("%%", "%%", "%F", "%Y-%m-%d", "%T", "%H:%M:%S", "%R", "%H:%M", "%D", "%m/%d/%y", "%:z", "%z", "%-", "%")

// NewFormat checks a pattern.
func NewFormat(pattern string) (Format, error) {
	const known = "YymbBdejaAHIpMSfzZ%"
	f := Format{pattern: shorthands.Replace(pattern), form: Date}
	var used string
	for rest := f.pattern; strings.Contains(rest, "%"); rest = rest[1:] {
		_, rest, _ = strings.Cut(rest, "%")
		if rest == "" || !strings.Contains(known, rest[:1]) {
			return Format{}, fmt.Errorf("has a %% that is not followed by one of %s", strings.Join(strings.Split(known+"FTRD", ""), " "))
		}
		if rest[0] == '%' {
			continue
		}
		if strings.Contains(used, rest[:1]) {
			return Format{}, fmt.Errorf("has %%%c twice; the month is %%m and the minute %%M", rest[0])
		}
		used += rest[:1]
	}
	has := func(directives string) bool { return strings.ContainsAny(used, directives) }
	switch {
	case !has("Yy"):
		return Format{}, errors.New("has no year (%Y or %y)")
	case has("j") == has("mbB") || has("j") == has("de"):
		return Format{}, errors.New("needs a month and a day (such as %m and %d), or else the day of the year (%j)")
	case has("I") != has("p"):
		return Format{}, errors.New("needs %I and %p together, or else %H")
	case has("MSf") && !has("HI"):
		return Format{}, errors.New("has minutes or seconds but no hour; the month is %m")
	case has("zZ"):
		f.form = Instant
	case has("HI"):
		f.form = WallClock
	}
	return f, nil
}

// String returns the pattern.
func (f Format) String() string { return f.pattern }

// parse reads text that fits the whole pattern.
func (f Format) parse(text []byte) (millis int64, form Form, ok bool) {
	s, c := scanner{text: text}, civil{month: 1, day: 1}
	// Both are added last, since the directives may come in any order.
	var afternoon, daysIntoYear int64
	for i := 0; i < len(f.pattern) && !s.failed; i++ {
		switch f.pattern[i] {
		case ' ':
			s.expect(' ')
			for s.skip(' ') {
			}
			continue
		case '%':
			i++
		default:
			s.expect(f.pattern[i])
			continue
		}
		// Between two numbers that touch, only their full widths tell where one ends.
		least := 1
		if s.at > 0 && isDigit(text[s.at-1]) || strings.HasPrefix(f.pattern[i+1:], "%") && strings.IndexByte("YymdjHIMS", f.pattern[i+2]) >= 0 {
			least = 2
		}
		switch f.pattern[i] {
		case 'Y':
			c.year = s.digits(4, 4)
		case 'y':
			c.year = 1969 + (s.digits(2, 2)+31)%100
		case 'm':
			c.month = s.digits(least, 2)
		case 'b', 'B':
			c.month = s.name(months)
		case 'd', 'e':
			s.skip(' ')
			c.day = s.digits(least, 2)
		case 'j':
			daysIntoYear = s.digits(2*least-1, 3) - 1
		case 'a', 'A':
			s.name(weekdays)
		case 'H':
			c.hour = s.digits(least, 2)
		case 'I':
			hour := s.digits(least, 2)
			s.failed = s.failed || hour < 1 || hour > 12
			c.hour = hour % 12
		case 'p':
			afternoon = 12 * (s.name(halves) - 1)
		case 'M':
			c.minute = s.digits(least, 2)
		case 'S':
			c.second = s.digits(least, 2)
		case 'f':
			c.millis = s.fraction()
		case 'z', 'Z':
			c.offset = s.zone()
		default:
			s.expect('%')
		}
	}
	if s.failed || !s.done() || daysIntoYear < 0 || daysIntoYear >= epochDay(c.year+1, 1, 1)-epochDay(c.year, 1, 1) {
		return 0, 0, false
	}
	c.hour += afternoon
	millis, ok = c.epochMillis()
	return millis + daysIntoYear*Day, f.form, ok
}

var (
	halves           = []string{"AM", "PM"}
	months, weekdays = namesOf(time.January, time.December), namesOf(time.Sunday, time.Saturday)
)

func namesOf[T time.Month | time.Weekday](first, last T) (names []string) {
	for v := first; v <= last; v++ {
		names = append(names, any(v).(fmt.Stringer).String())
	}
	return names
}

// name takes one of names, or its first three letters, and returns its place from 1.
func (s *scanner) name(names []string) int64 {
	for i, name := range names {
		if s.peek()&^0x20 == name[0] && (s.word(name) || s.word(name[:min(3, len(name))])) {
			return int64(i + 1)
		}
	}
	s.failed = true
	return 0
}
