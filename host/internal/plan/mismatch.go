package plan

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
	if f.required {
		for row := range m.stack.Copy(m.table(f.scope).All, column.Len).Remove(column.Present).Rows() {
			m.mismatch(f, row, "a value, as nullable is false", column.Found(row))
		}
	}
	for _, v := range f.views {
		for row := range m.stack.Copy(column.Present, column.Len).Remove(m.views[v.id].Known).Rows() {
			m.mismatch(f, row, v.reading.Wanted(), column.Found(row))
		}
	}
}

// mismatch counts the record that holds a row of f's scope, once for each field.
func (m *Machine) mismatch(f *field, row int, wanted, found string) {
	for s := f.scope; s.list != nil; s = s.list.scope {
		row = int(m.scopes[s.id].parents[row])
	}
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
	if m.plan.inputs.Reject && m.live.Has(row) {
		m.live.Clear(row)
		m.out.Rejected = append(m.out.Rejected, Rejection{m.start + row, Mismatch, m.plan.Fields[f.report], reason})
	}
}
