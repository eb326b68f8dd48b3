package plan

import (
	"errors"
	"fmt"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// reportFields notes which fields the block has, and its mismatches.
func (m *Machine) reportFields() {
	clear(m.mismatched)
	for _, s := range m.plan.scopes {
		if m.table(s) == nil {
			continue
		}
		for _, f := range s.fields {
			if f.original == nil {
				m.reportField(f)
			}
		}
		for _, check := range s.checks {
			check(m)
		}
	}
}

func (m *Machine) reportField(f *field) {
	defer m.stack.Rewind(m.stack.Mark())
	column := &m.columns[f.id]
	if column.Present.Any() {
		m.out.Fields[f.report].Present = true
	}
	for row := range m.stack.Copy(column.NotJSON, column.Len).Remove(column.Present).Rows() {
		m.mismatch(f, row, "JSON", "other text")
	}
	if f.required {
		for row := range m.stack.Copy(m.table(f.scope).All, column.Len).Remove(column.Present).Rows() {
			m.mismatch(f, row, "a value, as nullable is false", column.Found(row))
		}
	}
	for _, v := range f.views {
		state := &m.views[v.id]
		unread := m.stack.Copy(column.Present, column.Len).Remove(state.Known)
		if v.reading.Try {
			clear(unread)
		} else if !v.whole {
			unread.Remove(column.Lists)
		}
		if v.reading.As == bind.Address && state.Texts.Rows != nil {
			parsed := m.addresses(v, state.Texts.Rows)
			unread.Add(state.Texts.Rows).Remove(parsed.four).Remove(parsed.six)
		}
		for _, a := range state.Ambiguous {
			unread.Clear(a.Row)
			m.ambiguous(f, a.Row, a.Cause)
		}
		for row := range unread.Rows() {
			m.mismatch(f, row, v.reading.Wanted(), column.Found(row))
		}
	}
}

// record returns the record that holds a row of a scope.
func (m *Machine) record(s *scope, row int) int {
	for ; s.list != nil; s = s.list.scope {
		row = int(m.scopes[s.id].parents[row])
	}
	return row
}

// ambiguous rejects the record that holds a row of f's scope, and names the hint that would settle its time.
func (m *Machine) ambiguous(f *field, row int, cause error) {
	row = m.record(f.scope, row)
	if !m.live.Has(row) || m.mistyped.Has(row) {
		return
	}
	m.mistyped.Set(row)
	name := m.plan.Fields[f.report]
	reason, ok := m.reasons[[2]string{name, cause.Error()}]
	if !ok {
		hint := "unit: s} (or unit: ms)"
		if errors.Is(cause, timestamp.ErrMaybeFiner) {
			hint = "unit: us} (or unit: ns)"
		} else if errors.Is(cause, timestamp.ErrNoZone) {
			hint = fmt.Sprintf("zone: %s} (or zone: UTC)", m.plan.zone)
		}
		reason = fmt.Sprintf("the value %v; say which under fields, as %q: {type: timestamp, %s", cause, name, hint)
		if f.value != nil {
			reason = fmt.Sprintf("the value %v; give the field that it comes from a hint, as {type: timestamp, %s", cause, hint)
		}
		m.reasons[[2]string{name, cause.Error()}] = reason
	}
	m.out.Rejected = append(m.out.Rejected, Rejection{m.start + row, AmbiguousTime, name, reason})
}

// mismatch counts the record that holds a row of f's scope, once for each field.
func (m *Machine) mismatch(f *field, row int, wanted, found string) {
	row = m.record(f.scope, row)
	if m.mismatched[f.report] == nil {
		m.mismatched[f.report] = m.arena.None(m.len(m.plan.scopes[0]))
	} else if m.mismatched[f.report].Has(row) {
		return
	}
	m.mismatched[f.report].Set(row)
	m.out.Mismatched.add(m.start+row, f.report)
	reason, ok := m.reasons[[2]string{wanted, found}]
	if !ok {
		reason = "expected " + wanted + ", found " + found
		m.reasons[[2]string{wanted, found}] = reason
	}
	m.out.Fields[f.report].add(m.start+row, reason)
	if m.plan.inputs.Reject {
		m.mistyped.Set(row)
		m.out.Rejected = append(m.out.Rejected, Rejection{m.start + row, Mismatch, m.plan.Fields[f.report], reason})
	}
}
