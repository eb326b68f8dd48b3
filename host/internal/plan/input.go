package plan

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// fillStage gives the block the keys and the values of one stage.
func (m *Machine) fillStage(stage, n int) {
	b, layout := &m.counted, m.plan.Layout
	for i, e := range layout.Entities {
		if e.Stage == stage {
			m.fillKeys(i, n)
		}
	}
	for i, in := range layout.Inputs {
		if layout.Entities[in.Entity].Stage == stage {
			m.fillValues(&b.Values[i], &m.plan.counted[i], n)
		}
	}
	m.fillPatterns(stage, n)
	// A row that one input has rejected adds to no other.
	for i, e := range layout.Entities {
		if e.Stage == stage {
			b.Keys[i].Rows.Keep(m.live)
		}
	}
	m.doubtSuppressions(stage)
}

// narrow keeps those of rows on which a node is true, and settles its failed calls for some
// rules. It returns the rows on which a late window keeps it from being told.
func (m *Machine) narrow(rows bitmap.Bits, root *node, rules []int) (open bitmap.Bits) {
	result := m.truth(root, rows)
	passed := m.temp(result.yes, rows)
	if result.maybe != nil {
		failed := m.temp(result.maybe, rows).Keep(rows)
		open = m.temp(failed, rows).Keep(m.late)
		m.blamed(root, failed, open)
		for _, rule := range rules {
			m.settle(rule, root, failed, passed)
		}
	}
	rows.Keep(passed).Remove(open)
	return open
}

// present keeps those of rows that have every operand that can fail. It returns the rows
// that would have them, but for a late window.
func (m *Machine) present(rows bitmap.Bits, n *needs) (open bitmap.Bits) {
	open = m.temp(nil, rows)
	for _, node := range n.present {
		unsure := m.narrow(rows, node, n.rules)
		open.Add(unsure)
		rows.Add(unsure)
	}
	open.Keep(rows)
	rows.Remove(open)
	return open
}

func (m *Machine) fillKeys(place, n int) {
	defer m.stack.Rewind(m.stack.Mark())
	e, k := &m.plan.entities[place], &m.counted.Keys[place]
	k.Rows, k.Keys, k.Hashes = m.arena.Copy(m.live, n), grown(k.Keys, n), grown(k.Hashes, n)
	m.strays[place] = m.arena.Copy(m.present(k.Rows, &e.needs), n)
	for _, v := range e.parts {
		k.Rows.Keep(m.view(v, k.Rows).Known)
	}
	if len(e.parts) == 1 {
		m.setKeys(k.Keys, e.parts[0], k.Rows)
	} else {
		for row := range k.Rows.Rows() {
			k.Keys[row].Set(m.entityName(e.parts, row))
		}
	}
	for row := range k.Rows.Rows() {
		k.Hashes[row] = k.Keys[row].Hash()
	}
}

// setKeys fills in some known rows of a view that is read as a key.
func (m *Machine) setKeys(keys []window.Key, v *view, rows bitmap.Bits) {
	if state := &m.views[v.id]; state.Ints.Rows == nil {
		for row := range rows.Rows() {
			keys[row].Set(state.Texts.At(row))
		}
		return
	}
	for row := range rows.Rows() {
		keys[row].Set(m.keyText(v, row))
	}
}

// keyText returns a known row of a view that is read as a key. It is valid until the next call.
func (m *Machine) keyText(v *view, row int) []byte {
	state := &m.views[v.id]
	if times := &state.Ints; times.Rows.Has(row) {
		m.digits = strconv.AppendInt(m.digits[:0], times.Values[row], 10)
		return m.digits
	}
	return state.Texts.At(row)
}

func (m *Machine) entityName(parts []*view, row int) []byte {
	m.name = m.name[:0]
	for _, v := range parts {
		text := m.keyText(v, row)
		m.name = append(binary.AppendUvarint(m.name, uint64(len(text))), text...)
	}
	return m.name
}

// choose returns the rows that add to an input, as far as its where and its failures tell.
func (m *Machine) choose(in *input, n int) bitmap.Bits {
	rows := m.arena.Copy(m.counted.Keys[in.entity].Rows, n)
	if in.adds == addsStray {
		copy(rows, m.strays[in.entity])
	}
	var open bitmap.Bits
	if in.where != nil {
		open = m.narrow(rows, in.where, in.rules)
	}
	if in.adds == addsStray {
		return rows.Add(open)
	}
	unsure := m.present(rows, &in.needs)
	if in.adds == addsDoubt {
		return m.arena.Copy(open, n).Add(unsure)
	}
	return rows
}

func (m *Machine) fillValues(out *window.Values, in *input, n int) {
	defer m.stack.Rewind(m.stack.Mark())
	out.Rows = m.choose(in, n)
	var operand *valueState
	switch {
	case in.adds == addsDoubt:
		return
	case in.key != nil:
		out.Rows.Keep(m.view(in.key, out.Rows).Known)
	case in.value != nil:
		operand = m.value(in.value, out.Rows)
		out.Rows.Keep(operand.rows)
	}
	if foldOf[in.adds] == window.Count {
		return
	}
	out.Values = grown(out.Values, n)
	switch in.adds {
	case addsKey:
		out.Keys = grown(out.Keys, n)
		m.setKeys(out.Keys, in.key, out.Rows)
		for row := range out.Rows.Rows() {
			out.Values[row] = window.Digest(&out.Keys[row])
		}
	case addsValue:
		m.fillPicked(out, in, operand)
	default:
		m.fillNumbers(out, in.adds, operand, n)
	}
}

func (m *Machine) fillNumbers(out *window.Values, adds addend, numbers *valueState, n int) {
	floats, inexact := m.wide(numbers, n)
	summed := foldOf[adds] == window.Sum
	for row := range out.Rows.Rows() {
		v := window.Value{Hi: floats[row]}
		if inexact.Has(row) {
			v = window.ValueOf(numbers.At(row))
		}
		if summed {
			v = window.Term(v)
		}
		out.Values[row] = v
	}
	if adds == addsTerm || adds == addsNumber {
		return
	}
	for row := range out.Rows.Rows() {
		switch v := &out.Values[row]; adds {
		case addsNegated:
			*v = v.Negated()
		case addsSquareHigh:
			*v, _ = window.Square(*v)
		default:
			_, *v = window.Square(*v)
		}
	}
}

var textTooLong = fmt.Sprintf("a window's first or last keeps text of at most %d KiB, and this record's is longer", window.MaxText>>10)

// fillPicked rejects a row whose text is too long, unless only shadow rules read it.
func (m *Machine) fillPicked(out *window.Values, in *input, values *valueState) {
	out.Text = values.Texts.Data
	for row := range out.Rows.Rows() {
		if !values.Texts.Rows.Has(row) || len(values.Texts.At(row)) <= window.MaxText {
			out.Values[row] = picked(&values.Lanes, row).At(m.counted.Millis[row] - 1000*window.SecondOf(m.counted.Millis[row]))
			continue
		}
		out.Rows.Clear(row)
		for _, rule := range in.rules {
			if !m.plan.shadow[rule] && m.live.Has(row) {
				m.live.Clear(row)
				m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: TooLarge, Reason: textTooLong})
			}
		}
	}
}
