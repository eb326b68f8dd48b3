package protobuf

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

// maxCells bounds a tree at 64 MiB. It is needed because two bytes of input can
// stand for a message of any number of fields.
const maxCells = 1 << 22

// cell is the state of one field of a message, or one element of a list.
type cell struct {
	// bits is a number as it was on the wire, the span of text or of packed
	// numbers, the frame of a message, or the span from a list's first element
	// to its last. Zero reads as the zero value of each.
	bits uint64
	// next is the following element of the list, or 0.
	next        uint32
	set, packed bool
}

func span(start, end int) uint64 { return uint64(start)<<32 | uint64(end) }

// tree is one record with the wire's rules applied: the last value wins, messages
// merge, and a member of a oneof clears the others. A column cannot take back a
// value, so none is written until the whole record is known. Nothing is copied or
// converted here, and a record is valid or not whatever is wanted of it.
type tree struct {
	data []byte
	// cells holds a frame of cells for each message, and the elements of lists.
	// Index 0 stands for none.
	cells []cell
	// entries is a stack of the frames of sorted map entries.
	entries  []int
	scratch  []byte
	decimals scalar.Decimals
	zones    map[string]*time.Location

	spelling *codecs.Spelling
	fault    string
	faultAt  int
}

const (
	rootFrame = 1
	failed    = -1
	cutOff    = "a field is cut off or has an overlong varint"
)

// opaque is the type of a group that the schema does not know.
var opaque message

// parse replaces the tree with that of a record, and reports whether it is valid.
func (t *tree) parse(m *message, data []byte) bool {
	t.data, t.cells = slices.Clip(data), append(t.cells[:0], cell{})
	return t.grow(m.width, 0) != failed && t.fields(m, rootFrame, data, 0, 0, 0) != failed
}

func (t *tree) fail(at int, fault string) int {
	t.fault, t.faultAt = fault, at
	return failed
}

// grow adds n empty cells for the field at a position, and returns the first.
func (t *tree) grow(n, at int) int {
	first := len(t.cells)
	if first+n > maxCells {
		return t.fail(at, fmt.Sprintf("the record has more than the limit of %d fields and elements", maxCells))
	}
	t.cells = slices.Grow(t.cells, n)[:first+n]
	clear(t.cells[first:])
	return first
}

// fields merges data[i:] into a frame, up to the end of the group if that is not
// 0, and returns where it stopped. data is a prefix of t.data.
func (t *tree) fields(m *message, frame int, data []byte, i int, group protowire.Number, depth int) int {
	if depth >= codecs.MaxDepth {
		return t.fail(i, fmt.Sprintf("the record is nested deeper than the limit of %d", codecs.MaxDepth))
	}
	for uint(i) < uint(len(data)) {
		at, tag := i, uint64(data[i])
		i++
		if tag >= 0x80 {
			if i < len(data) && data[i] < 0x80 {
				tag, i = tag&0x7f|uint64(data[i])<<7, i+1
			} else {
				tag, i = varint(data, at)
				if i == failed {
					return t.fail(at, cutOff)
				}
			}
		}
		var bits uint64
		switch wire := protowire.Type(tag & 7); wire {
		case protowire.VarintType, protowire.BytesType:
			if i < len(data) && data[i] < 0x80 {
				bits, i = uint64(data[i]), i+1
			} else {
				bits, i = varint(data, i)
				if i == failed {
					return t.fail(at, cutOff)
				}
			}
			if wire == protowire.BytesType {
				if bits > uint64(len(data)-i) {
					return t.fail(at, cutOff)
				}
				bits, i = span(i, i+int(bits)), i+int(bits)
			}
		case protowire.Fixed64Type:
			if len(data)-i < 8 {
				return t.fail(at, cutOff)
			}
			bits, i = binary.LittleEndian.Uint64(data[i:]), i+8
		case protowire.Fixed32Type:
			if len(data)-i < 4 {
				return t.fail(at, cutOff)
			}
			bits, i = uint64(binary.LittleEndian.Uint32(data[i:])), i+4
		case protowire.EndGroupType:
			if group == 0 || tag>>3 != uint64(group) {
				return t.fail(at, "a group ends that was not started")
			}
			return i
		}
		if tag < uint64(len(m.direct)) && m.direct[tag] != 0 {
			t.cells[frame+int(m.direct[tag])-1] = cell{bits: bits, set: true}
		} else {
			i = t.field(m, frame, data, occurrence{tag, bits, at, i}, depth)
			if i == failed {
				return failed
			}
		}
	}
	if group != 0 {
		return t.fail(i, cutOff)
	}
	return i
}

func varint(data []byte, i int) (uint64, int) {
	v, n := protowire.ConsumeVarint(data[i:])
	if n < 0 {
		return 0, failed
	}
	return v, i + n
}

// occurrence is a field on the wire, from at to end. A group's body starts at end.
type occurrence struct {
	tag, bits uint64
	at, end   int
}

// field applies any occurrence to a frame, and returns where the next one starts.
func (t *tree) field(m *message, frame int, data []byte, o occurrence, depth int) int {
	number, wire := protowire.DecodeTag(o.tag)
	if number == 0 && o.at == 0 {
		return t.fail(0, t.spelling.Text("the field number is 0; Confluent's framing starts so, and needs {schema_registry} or {framing confluent}"))
	}
	if !number.IsValid() || wire > protowire.Fixed32Type {
		return t.fail(o.at, "a field has an invalid tag")
	}
	f := m.field(number)
	if f == nil {
		if wire == protowire.StartGroupType {
			return t.fields(&opaque, 0, data, o.end, number, depth+1)
		}
		return o.end
	}
	packed := wire == protowire.BytesType && f.element != nil && f.packable()
	if wire != f.wire && !packed {
		// To skip it, as libraries do, would decide on a zero that nobody sent.
		return t.fail(o.at, fmt.Sprintf("field %s.%s has wire type %d, not %d, so the writer has another schema", m.desc.FullName(), f.name, wire, f.wire))
	}
	if packed && !wholeNumbers(f.wire, t.bytes(o.bits)) {
		return t.fail(o.at, "the packed field "+f.name+" has a broken number")
	}
	slot := frame + f.index
	if f.oneof != 0 {
		chosen := &t.cells[frame+f.oneof]
		if chosen.set && int(chosen.bits) != slot {
			t.cells[chosen.bits] = cell{}
		}
		*chosen = cell{bits: uint64(slot), set: true}
	}
	if f.element != nil {
		f, slot = f.element, t.addElement(slot, o.at)
		if slot == failed {
			return failed
		}
	}
	if f.message == nil {
		t.cells[slot] = cell{bits: o.bits, set: true, packed: packed}
		return o.end
	}
	if !t.cells[slot].set {
		child := t.grow(f.message.width, o.at)
		if child == failed {
			return failed
		}
		t.cells[slot] = cell{bits: uint64(child), set: true}
	}
	child := int(t.cells[slot].bits)
	if wire == protowire.StartGroupType {
		return t.fields(f.message, child, data, o.end, number, depth+1)
	}
	return t.fields(f.message, child, data[:o.end], int(o.bits>>32), 0, depth+1)
}

func (t *tree) addElement(slot, at int) int {
	element := t.grow(1, at)
	if element == failed {
		return failed
	}
	list, first := &t.cells[slot], element
	if list.set {
		first, t.cells[uint32(list.bits)].next = int(list.bits>>32), uint32(element)
	}
	*list = cell{bits: span(first, element), set: true}
	return element
}

// unpack returns the first number of a packed run and its size, which is
// negative if it is broken.
func unpack(wire protowire.Type, run []byte) (bits uint64, n int) {
	switch wire {
	case protowire.Fixed32Type:
		v, n := protowire.ConsumeFixed32(run)
		return uint64(v), n
	case protowire.Fixed64Type:
		return protowire.ConsumeFixed64(run)
	}
	return protowire.ConsumeVarint(run)
}

func wholeNumbers(wire protowire.Type, run []byte) bool {
	for len(run) > 0 {
		_, n := unpack(wire, run)
		if n < 0 {
			return false
		}
		run = run[n:]
	}
	return true
}

// value is a field and the bits of its cell. The zero value is null.
type value struct {
	*field
	bits uint64
}

func (t *tree) bytes(bits uint64) []byte { return t.data[bits>>32 : uint32(bits)] }

// get returns a field of a frame. Frame 0 is an empty message.
func (t *tree) get(frame int, f *field) value {
	if frame != 0 && t.cells[frame+f.index].set {
		return value{f, t.cells[frame+f.index].bits}
	}
	if f.nullable {
		return value{}
	}
	return value{field: f}
}

// member returns the field at an index of a message.
func (t *tree) member(v value, index int) value { return t.get(int(v.bits), v.message.fields[index]) }

// cursor steps through the elements of a list.
type cursor struct {
	element *field
	cell    uint32
	run     []byte
}

func (v value) elements() cursor { return cursor{element: v.element, cell: uint32(v.bits >> 32)} }

// next returns the next element, or null after the last.
func (t *tree) next(c *cursor) value {
	for len(c.run) == 0 {
		if c.cell == 0 {
			return value{}
		}
		element := t.cells[c.cell]
		c.cell = element.next
		if !element.packed {
			return value{c.element, element.bits}
		}
		c.run = t.bytes(element.bits)
	}
	bits, n := unpack(c.element.wire, c.run)
	c.run = c.run[n:]
	return value{c.element, bits}
}

// eachEntry visits a map in the order of its keys, with the last value of each.
// A key is text, and valid until the tree is next used.
func (t *tree) eachEntry(v value, visit func(key []byte, item value)) {
	keys, items := v.element.message.fields[0], v.element.message.fields[1]
	base, list := len(t.entries), v.elements()
	for entry := t.next(&list); entry.field != nil; entry = t.next(&list) {
		t.entries = append(t.entries, int(entry.bits))
	}
	compare := func(a, b int) int {
		x, y := t.get(a, keys).bits, t.get(b, keys).bits
		if keys.kind == protoreflect.StringKind {
			return slices.Compare(t.bytes(x), t.bytes(y))
		}
		return cmp.Compare(keys.integer(x), keys.integer(y))
	}
	// Frames are in the order of the wire, so the last of equal keys sorts first.
	slices.SortFunc(t.entries[base:], func(a, b int) int { return cmp.Or(compare(a, b), b-a) })
	for i, end := base, len(t.entries); i < end; i++ {
		if frame := t.entries[i]; i == base || compare(t.entries[i-1], frame) != 0 {
			visit(t.text(t.get(frame, keys)), t.get(frame, items))
		}
	}
	t.entries = t.entries[:base]
}

// text spells a scalar that is no float. The result is valid until the next call.
func (t *tree) text(v value) []byte {
	switch n := v.integer(v.bits); {
	case v.wire == protowire.BytesType:
		return t.bytes(v.bits)
	case v.names[int32(n)] != nil:
		return v.names[int32(n)]
	case v.kind == protoreflect.BoolKind:
		t.scratch = strconv.AppendBool(t.scratch[:0], n != 0)
	case v.unsigned():
		t.scratch = strconv.AppendUint(t.scratch[:0], v.bits, 10)
	default:
		t.scratch = strconv.AppendInt(t.scratch[:0], n, 10)
	}
	return t.scratch
}
