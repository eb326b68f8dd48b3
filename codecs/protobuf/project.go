package protobuf

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/cache"
	"github.com/sluice-rules/sluice/codecs/internal/column"
)

// maxPlans is the number of plans at which their cache starts over.
const maxPlans = 1 << 16

// projector writes the wanted values of a tree into columns.
type projector struct {
	plans map[planKey]*plan
	// allowance is that of the chunk being decoded.
	allowance *codecs.Allowance
	tree
}

type planKey struct {
	message *message
	node    *column.Node
}

// plan lists the fields of a message that are wanted below a node.
type plan struct{ steps []step }

// step holds its own copy of the field, to spare a load for each row.
type step struct {
	field
	node *column.Node
	col  *column.Column
	// plan is set if the field is an ordinary message.
	plan *plan
}

// planOf ends for recursive types too, since paths do.
func (p *projector) planOf(m *message, node *column.Node) *plan {
	key := planKey{m, node}
	if known := p.plans[key]; known != nil {
		return known
	}
	made := new(plan)
	for _, f := range m.fields {
		s := step{field: *f, node: node.Child([]byte(f.name))}
		if s.node == nil {
			continue
		}
		s.col = s.node.Column
		switch {
		case f.message != nil && f.message.meaning == ordinary:
			s.plan = p.planOf(f.message, s.node)
		case f.message == nil && !f.isMap && s.col == nil:
			continue
		}
		made.steps = append(made.steps, s)
	}
	return cache.Put(&p.plans, maxPlans, key, made)
}

// run writes the fields of a frame.
func (p *projector) run(plan *plan, frame, row int) {
	for i := range plan.steps {
		s := &plan.steps[i]
		var c cell
		if frame != 0 {
			c = p.cells[frame+s.index]
		}
		// The commonest kinds are set here, to spare two calls.
		switch {
		case !c.set && s.nullable:
		case s.kind == protoreflect.StringKind:
			if text := p.bytes(c.bits); isASCII(text) {
				s.col.SetText(row, text)
			} else {
				setText(s.col, row, text)
			}
		case s.kind == protoreflect.DoubleKind:
			s.col.SetFloat(row, math.Float64frombits(c.bits))
		case s.kind == protoreflect.Int64Kind:
			s.col.SetInt(row, int64(c.bits))
		case s.plan != nil:
			if s.col != nil {
				s.col.SetObject(row)
			}
			p.run(s.plan, int(c.bits), row)
		default:
			p.write(value{&s.field, c.bits}, s.node, row)
		}
	}
}

// isASCII answers for up to 16 bytes with no branch on their length, and else says
// no. It looks past the end of the text, within its capacity.
func isASCII(text []byte) bool {
	if cap(text) < 16 || len(text) > 16 {
		return false
	}
	words, bits := text[:16], uint(8*len(text))
	low := binary.LittleEndian.Uint64(words) & (1<<bits - 1)
	high := binary.LittleEndian.Uint64(words[8:]) & (1<<(max(bits, 64)-64) - 1)
	return (low|high)&0x8080808080808080 == 0
}

// write writes any value and what is wanted below it.
func (p *projector) write(v value, node *column.Node, row int) {
	v = p.unwrap(v)
	switch {
	case v.field == nil:
	case v.isMap:
		p.writeMap(v, node, row)
	case v.element != nil:
		p.writeList(v, node.Column, row)
	case v.message != nil && v.message.meaning == encodedVariant:
		p.writeVariant(v, node, row)
	case v.message != nil:
		if node.Column != nil {
			p.setMessage(v, node.Column, row)
		}
		if node.HasChildren() {
			p.run(p.planOf(v.message, node), int(v.bits), row)
		}
	case node.Column != nil:
		p.setScalar(v, node.Column, row)
	}
}

func (p *projector) writeMap(v value, node *column.Node, row int) {
	if node.Column != nil {
		node.Column.SetObject(row)
	}
	if node.HasChildren() {
		p.eachEntry(v, func(key []byte, item value) {
			if child := node.Child(key); child != nil {
				p.write(item, child, row)
			}
		})
	}
}

func (p *projector) writeList(v value, col *column.Column, row int) {
	if col == nil || !col.SetList(row) {
		return
	}
	list := v.elements()
	for element := p.next(&list); element.field != nil; element = p.next(&list) {
		at := col.AddElement(row)
		if col.Elements == nil {
			return
		}
		p.write(element, col.Elements.Root, at)
	}
}

func (p *projector) setScalar(v value, col *column.Column, row int) {
	switch v.kind {
	case protoreflect.StringKind, protoreflect.EnumKind:
		setText(col, row, p.text(v))
	case protoreflect.BytesKind:
		col.SetBytes(row, p.bytes(v.bits))
	case protoreflect.DoubleKind:
		col.SetFloat(row, math.Float64frombits(v.bits))
	case protoreflect.FloatKind:
		col.SetFloat32(row, math.Float32frombits(uint32(v.bits)))
	case protoreflect.BoolKind:
		col.SetBool(row, v.bits != 0)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		col.SetUint(row, v.bits)
	default:
		col.SetInt(row, v.integer(v.bits))
	}
}

func setText(col *column.Column, row int, text []byte) {
	if utf8.Valid(text) {
		col.SetText(row, text)
	} else {
		col.SetBytes(row, text)
	}
}

// setMessage sets what a message stands for.
func (p *projector) setMessage(v value, col *column.Column, row int) {
	meaning := v.message.meaning
	if meaning == wrapper {
		p.setScalar(p.member(v, 0), col, row)
		return
	}
	if t, ok := p.time(v); ok {
		t.Set(col, row)
		return
	}
	if seconds, nanos, ok := p.duration(v); ok {
		if nanos%nanosPerMilli == 0 {
			col.SetInt(row, seconds*1000+nanos/nanosPerMilli)
		} else {
			p.scratch = append(appendNanos(p.scratch[:0], seconds, nanos), "e-6"...)
			col.SetNumber(row, p.scratch)
		}
		return
	}
	if unscaled, scale, ok := p.decimal(v); ok {
		p.decimals.Set(col, row, unscaled, scale)
	} else {
		col.SetObject(row)
	}
}
