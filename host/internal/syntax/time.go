package syntax

import (
	"errors"
	"time"
	_ "time/tzdata" // zones work on machines that have no zone database

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

var timeUnits = []spelled[timestamp.Unit]{
	{"s", timestamp.Seconds}, {"ms", timestamp.Milliseconds}, {"us", timestamp.Microseconds}, {"ns", timestamp.Nanoseconds},
}

// zone reads an IANA name. It returns nil for none.
func (p *parser) zone(n *yaml.Node) *time.Location {
	name := p.name(n, "zone")
	if name == "" {
		return nil
	}
	// The machine's own zone would make a decision depend on where it is made.
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" {
		p.expected(n, "zone", "an IANA name such as UTC or Europe/Paris")
		return nil
	}
	return zone
}

// timeHint reads the keys of a hint that are about times. Any of them makes the field a time.
func (p *parser) timeHint(h *Hint, m mapping, inMillis bool) (times timestamp.Hint) {
	times.Unit, _ = choose(p, m.get("unit"), "unit", timeUnits)
	times.Zone = p.zone(m.get("zone"))
	if pattern := p.name(m.get("format"), "format"); pattern != "" {
		var err error
		if times.Format, err = timestamp.NewFormat(pattern); err != nil {
			p.errorf(at(m.get("format")), "format %s %v", quote(pattern), err)
		}
	}
	p.either(m, "unit", "format")
	if inMillis {
		if times.Unit != timestamp.NoUnit && times.Unit != timestamp.Milliseconds {
			p.errorf(at(m.get("unit")), "timestamp_ms declares milliseconds; for another unit write type: timestamp")
		}
		times.Unit = timestamp.Milliseconds
	}
	for _, name := range []string{"unit", "format", "zone"} {
		switch key, _ := m.entry(name); {
		case key == nil:
		case h.Type == HintNone || h.Type == HintTime:
			h.Type = HintTime
		default:
			p.errorf(at(key), "only a timestamp takes %s", name)
		}
	}
	return times
}

// At returns what a hint means to a field of some [Field.Depth]. Within a quantifier only that of a time holds.
func (t HintType) At(depth int) HintType {
	if depth > 0 && t != HintTime {
		return HintNone
	}
	return t
}

// TimeHint returns how the times of a field are read. Within an array its name is as in items[].at.
func (f *File) TimeHint(name string) timestamp.Hint {
	hint := FindHint(f.timeHints, name)
	hint.NeedsZone = f.zoned
	return hint
}

// timeHintOf returns how the times of e are read. Only a bare field has a hint.
func (p *parser) timeHintOf(e Expr) timestamp.Hint {
	if f, ok := e.(*Field); ok {
		return p.file.TimeHint(p.fullName(*f))
	}
	return p.file.TimeHint("")
}

// fullName returns a field's name from the record on.
func (p *parser) fullName(f Field) string {
	if f.Depth == 0 {
		return f.Path
	}
	return Join(p.arrays[f.Depth-1]+Each, f.Path)
}

// TimeLiteral reads a literal that stands where a time is wanted, or says what is wrong with it.
func TimeLiteral(text string, hint timestamp.Hint) (millis int64, problem string) {
	millis, err := hint.Literal(text)
	n, isNumber := number.Parse(text)
	if isNumber && errors.Is(err, timestamp.ErrNoTime) {
		millis, err = hint.Epoch(n)
	}
	const example = "2026-01-31T09:00:00Z"
	switch finer := hint.Unit == timestamp.Microseconds || hint.Unit == timestamp.Nanoseconds; {
	case errors.Is(err, timestamp.ErrNoZone):
		return 0, quote(text) + " " + err.Error() + "; end it with Z or an offset, as in " + example
	case errors.Is(err, timestamp.ErrMaybeSeconds):
		return 0, quote(text) + " " + err.Error() + "; write the time out, as in " + time.Unix(int64(n.Float64()), 0).UTC().Format(time.RFC3339)
	case errors.Is(err, timestamp.ErrMaybeFiner):
		return 0, quote(text) + " " + err.Error() + "; write the time out, as in " + example
	case isNumber && (err != nil || finer && n.Float64() >= timestamp.FirstSeconds && millis <= timestamp.LastSeconds):
		return 0, quote(text) + " is not a time in the field's unit; write the time out, as in " + example
	case err != nil:
		return 0, quote(text) + " is neither epoch milliseconds nor a time such as " + example
	}
	return millis, ""
}

// spellsTime reports whether e is a literal that is written as a time, and not as a number.
func spellsTime(e Expr) bool {
	l, ok := e.(*Literal)
	if !ok {
		return false
	}
	_, _, ok = timestamp.Parse([]byte(l.Text))
	return ok
}

// asTime reads e as a time that is compared with other, which may be nil. A computed number counts milliseconds.
func (p *parser) asTime(e, other Expr) Expr {
	if l, ok := e.(*Literal); ok {
		millis, problem := TimeLiteral(l.Text, p.timeHintOf(other))
		if problem != "" {
			p.errorf(l.Pos, "%s", problem)
		}
		return &Literal{Pos: l.Pos, Text: l.Text, Number: number.Int(millis), IsNumber: true}
	}
	if e.Type() == function.Number || isCall(e) {
		return e
	}
	return &Time{e.At(), p.as(e, function.Time)}
}

// orderTimes compares two times.
func (p *parser) orderTimes(pos Pos, order Order, left, right Expr) Cond {
	return &Compare{pos, order, p.asTime(left, right), p.asTime(right, left)}
}

// comparedAsTimes reports whether e makes a time of what it is compared with.
func (p *parser) comparedAsTimes(e, other Expr) bool {
	return spellsTime(e) || p.hintOf(e) == HintTime && (isLiteral(other) || p.hintOf(other) == HintNone)
}
