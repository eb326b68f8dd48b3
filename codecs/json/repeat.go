package json

import (
	"iter"

	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// member is where a member of an object has its quoted key and its value.
type member struct{ start, keyEnd, value, end int }

// memberAt scans the member that starts at i. If that fails, so does its end, and
// its value is 0 unless that has begun.
func (s *scanner) memberAt(p cursor, i int) member {
	if p.at(i) != '"' {
		return member{end: s.fail(i, wantKey)}
	}
	keyEnd := s.skipString(p, i)
	if keyEnd == failed {
		return member{end: failed}
	}
	colon := s.space(p, keyEnd)
	if p.at(colon) != ':' {
		return member{end: s.fail(colon, wantColon)}
	}
	value := s.space(p, colon+1)
	return member{i, keyEnd, value, s.skip(p, value, 0)}
}

// membersOf yields the members of the object at i, which is valid but may be cut off.
// The last then has failed for its end.
func (s *scanner) membersOf(p cursor, i int) iter.Seq[member] {
	return func(yield func(member) bool) {
		for p.at(i) == '{' || p.at(i) == ',' {
			start := s.space(p, i+1)
			if p.at(start) == '}' {
				return
			}
			m := s.memberAt(p, start)
			if !yield(m) || m.end == failed {
				return
			}
			i = s.space(p, m.end)
		}
	}
}

// nameOf returns the text of a member's key, which is valid until the next call.
func (s *scanner) nameOf(p cursor, m member) []byte {
	s.scratch = jsontext.AppendUnescaped(s.scratch[:0], p.slice(m.start+1, m.keyEnd-1))
	return s.scratch
}

// hasValue reports whether the current row has been given anything at the
// target's path. The assembly leaves every member for which this may hold.
func (d *projector) hasValue(to *target, row int) bool {
	return to.col != nil && to.col.IsSet(row) ||
		to.fields != nil && to.fields.visit == d.visit ||
		to.kept != nil && d.spans[to.kept[0]].end != 0
}

// dropRepeats mends the newest row, if its valid record has a wanted path twice.
func (d *projector) dropRepeats(record []byte) {
	if d.repeated {
		d.scanAgain(record)
	}
}

// scanAgain replaces the newest row with that of a copy of its record, from which the
// members are blanked that a later one overrides.
func (d *projector) scanAgain(record []byte) {
	d.table.DropRow()
	clear(d.spans)
	d.repeatCopy = padded(d.repeatCopy, record)
	d.blanking = true
	d.record(cursorAt(d.repeatCopy), d.table.AddRow())
	d.blanking = false
}

// blankRepeats overwrites with spaces each wanted member of the valid object at i
// whose key comes again, so that everything else keeps its place.
func (d *projector) blankRepeats(p cursor, i int, node *column.Node) {
	d.objects++
	for m := range d.membersOf(p, i) {
		child := node.Child(d.nameOf(p, m))
		if child == nil {
			continue
		}
		last := d.lastMembers[child]
		if last.object == d.objects {
			withComma := p.slice(last.start, d.space(p, last.end)+1)
			for j := range withComma {
				withComma[j] = ' '
			}
		}
		d.lastMembers[child] = lastMember{m, d.objects}
	}
}

// lastMember is the latest member with some key, and the number of its object.
type lastMember struct {
	member
	object uint64
}
