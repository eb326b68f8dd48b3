package parquet

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// piece is one column of one chunk. A cursor fills it with levels and the values
// that are not null, and finish lays those out as Arrow does. From then on it does
// not change.
type piece struct {
	reps, defs buffer[byte]
	count      int // of values that are not null
	// The values are indexes into dictionary while that is set.
	values     values
	indexes    buffer[int32]
	dictionary *dictionary

	slots
	// faults are the values that could not be converted, in order. They are null.
	faults []valueFault
}

// slots are the places that a node has for values in a chunk.
type slots struct {
	length, nulls int
	validity      buffer[byte] // nil without nulls
}

// inline replaces indexes by their values.
func (p *piece) inline() {
	if p.dictionary != nil {
		p.dictionary.lookUp(&p.values, p.indexes, 0)
		p.indexes.free()
		p.dictionary = nil
	}
}

// slotsOf reads a node's slots from the levels of a leaf below it.
func (p *piece) slotsOf(l levels) (s slots) {
	if len(p.defs) == 0 {
		return slots{length: p.count}
	}
	if len(p.reps) == 0 && (l.def == 0 || p.count == len(p.defs)) {
		return slots{length: len(p.defs)}
	}
	validity := s.validity.extend(len(p.defs)/8 + 1)
	clear(validity)
	if len(p.reps) == 0 {
		s.length = len(p.defs)
		markDefined(validity, p.defs, l.def)
	}
	for i, rep := range p.reps {
		if def := p.defs[i]; rep <= l.rep && def >= l.slot {
			if def >= l.def {
				bitutil.SetBit(validity, s.length)
			}
			s.length++
		}
	}
	s.nulls = s.length - bitutil.CountSetBits(validity, 0, s.length)
	if s.nulls == 0 {
		s.validity.free()
	}
	return s
}

// markDefined sets the bit of each level from least on. Without lists no level is
// above 128, so adding to eight at once carries into just their top bits.
func markDefined(bitmap, defs []byte, least byte) {
	const ones, gatherTops = 0x0101010101010101, 0x0002040810204081
	i := 0
	for ; i+8 <= len(defs); i += 8 {
		tops := (binary.LittleEndian.Uint64(defs[i:]) + uint64(128-least)*ones) & (128 * ones)
		bitmap[i/8] = byte(tops * gatherTops >> 56)
	}
	for ; i < len(defs); i++ {
		if defs[i] >= least {
			bitutil.SetBit(bitmap, i)
		}
	}
}

func (p *piece) finish(l *leaf) {
	p.slots = p.slotsOf(l.levels)
	if p.length-p.nulls != p.count {
		fail("the levels of %d values give them %d places", p.count, p.length-p.nulls)
	}
	size := l.stored
	if l.convert != nil {
		var converted values
		dst := converted.data.extend(p.count * l.size)
		for i := range p.count {
			if err := l.convert(dst[i*l.size:][:l.size], p.values.at(i, size)); err != nil {
				p.faults = append(p.faults, valueFault{value: i, leaf: l, err: err})
			}
		}
		p.values.free()
		p.values, size = converted, l.size
	}
	switch id := l.typ.ID(); {
	case p.dictionary != nil:
		p.indexes.extend(p.nulls)
		spread(p.indexes, p.count, p.validity)
	case id == arrow.STRING || id == arrow.BINARY:
		if size > 0 {
			for i := range p.values.ends(p.count) {
				p.values.offsets[i+1] = int32((i + 1) * size)
			}
		}
		p.values.ends(p.nulls)
		spreadEnds(p.values.offsets, p.count, p.validity)
	case id == arrow.NULL:
	default:
		p.values.data.extend(p.nulls * size)
		spreadBytes(p.values.data, size, p.count, p.validity)
		if id == arrow.BOOL {
			var packed buffer[byte]
			clear(packed.extend(p.length/8 + 1))
			markDefined(packed, p.values.data, 1)
			p.values.free()
			p.values.data = packed
		}
	}
	if len(p.faults) > 0 {
		p.placeFaults(l)
	}
}

// spread moves the first count values to their slots, and zeroes the others.
func spread[T byte | int32 | int64](values []T, count int, validity []byte) {
	for i := len(values) - 1; i >= count; i-- {
		valid := int(validity[i>>3] >> (i & 7) & 1)
		count -= valid
		values[i] = values[count] & -T(valid)
	}
}

func spreadEnds(offsets []int32, count int, validity []byte) {
	for i := len(offsets) - 2; i >= count; i-- {
		offsets[i+1] = offsets[count]
		count -= int(validity[i>>3] >> (i & 7) & 1)
	}
}

func spreadBytes(data []byte, size, count int, validity []byte) {
	switch size {
	case 1:
		spread(data, count, validity)
	case 4:
		spread(arrow.GetData[int32](data), count, validity)
	case 8:
		spread(arrow.GetData[int64](data), count, validity)
	default:
		for i := len(data)/size - 1; i >= count; i-- {
			if slot := data[i*size:][:size]; bitutil.BitIsSet(validity, i) {
				count--
				copy(slot, data[count*size:])
			} else {
				clear(slot)
			}
		}
	}
}

func (p *piece) size() int {
	return len(p.reps) + len(p.defs) + len(p.values.data) + 4*(len(p.values.offsets)+len(p.indexes))
}

func (p *piece) free() {
	p.reps.free()
	p.defs.free()
	p.values.free()
	p.indexes.free()
	p.validity.free()
}

// assembler builds Arrow arrays over pieces. They last until its reset, or until
// the pieces are freed.
type assembler struct {
	// pieces are those of the leaves that are yet to be visited.
	pieces []*piece
	// plain asks for the schema's own types, and so for no dictionaries.
	plain bool
	owned []buffer[byte]
	// loaded counts the bytes of pieces and of owned.
	loaded    int
	allowance *codecs.Allowance
}

func (a *assembler) reset() {
	for i := range a.owned {
		a.owned[i].free()
	}
	a.owned, a.loaded = a.owned[:0], 0
}

func (a *assembler) charge(bytes int) {
	a.loaded += bytes
	if a.loaded > maxLoadBytes {
		fail("the rows that are decoded together take more than %d MiB", maxLoadBytes>>20)
	}
	a.allowance.Spend(bytes)
}

func (a *assembler) own(b []byte) []byte {
	a.owned = append(a.owned, b)
	a.charge(len(b))
	return b
}

func (a *assembler) array(n *node) arrow.ArrayData {
	p := a.pieces[0]
	if n.leaf != nil {
		a.pieces = a.pieces[1:]
		return a.leaf(n.leaf, p)
	}
	s := p.slotsOf(n.levels)
	if n.variant {
		// A charge that is refused panics, so there is no error.
		texts, _ := columnar.Variants(a.nest(n, s, s.length), func(bytes int64) error {
			a.charge(int(bytes))
			return nil
		})
		return texts
	} else if n.kind == arrow.STRUCT {
		return a.nest(n, s, s.length)
	}
	offsets := p.offsetsOf(n.levels, s.length)
	return a.nest(n, s, int(offsets[s.length]), a.own(offsets.bytes()))
}

// nest builds a node whose children must each have the given length.
func (a *assembler) nest(n *node, s slots, length int, offsets ...[]byte) arrow.ArrayData {
	var key *piece
	if n.kind == arrow.MAP {
		key = a.pieces[0]
	}
	children := make([]arrow.ArrayData, len(n.children))
	for i, child := range n.children {
		children[i] = a.array(child)
		if children[i].Len() != length {
			fail("field %.200q has %d values where the fields around it have %d", child.name, children[i].Len(), length)
		}
	}
	if n.kind == arrow.MAP && children[0].Children()[0].NullN() > len(key.faults) {
		fail("map %.200q has a null key", n.name)
	}
	typ := n.typeOver(func(i int) arrow.DataType { return children[i].DataType() })
	return array.NewData(typ, s.length, columnar.Wrap(a.own(s.validity), offsets...), children, s.nulls, 0)
}

// offsetsOf returns where each of a node's lists starts among their elements.
func (p *piece) offsetsOf(list levels, lists int) (offsets buffer[int32]) {
	element := list.inside()
	next, elements := offsets.extend(lists+1), int32(0)
	for i, rep := range p.reps {
		def := p.defs[i]
		if rep <= list.rep && def >= list.slot {
			next[0], next = elements, next[1:]
		} else if rep == element.rep && (def < element.slot || p.defs[i-1] < element.slot) {
			fail("the levels add an element to a list that is null or empty")
		}
		if rep <= element.rep && def >= element.slot {
			elements++
		}
	}
	next[0] = elements
	return offsets
}

func (a *assembler) leaf(l *leaf, p *piece) arrow.ArrayData {
	v := p.values
	switch id := l.typ.ID(); {
	case id == arrow.NULL:
		return array.NewData(l.typ, p.length, columnar.Wrap(nil), nil, p.length, 0)
	case id != arrow.STRING && id != arrow.BINARY:
		return array.NewData(l.typ, p.length, columnar.Wrap(p.validity, v.data), nil, p.nulls, 0)
	case p.dictionary != nil && !a.plain:
		d := p.dictionary
		return array.NewDataWithDictionary(&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: l.typ},
			p.length, columnar.Wrap(p.validity, p.indexes.bytes()), p.nulls, 0,
			array.NewData(l.typ, d.size, columnar.Wrap(nil, d.offsets.bytes(), d.data), nil, 0, 0))
	case p.dictionary != nil:
		v = p.inlined()
		a.own(v.data)
		a.own(v.offsets.bytes())
	}
	return array.NewData(l.typ, p.length, columnar.Wrap(p.validity, v.offsets.bytes(), v.data), nil, p.nulls, 0)
}

// inlined returns the values that the indexes of a finished piece stand for.
func (p *piece) inlined() (v values) {
	var present buffer[int32]
	defer present.free()
	indexes := present.extend(p.count)[:0]
	for i, index := range p.indexes {
		if p.nulls == 0 || bitutil.BitIsSet(p.validity, i) {
			indexes = append(indexes, index)
		}
	}
	v.gather(&p.dictionary.values, indexes, 0)
	v.ends(p.nulls)
	spreadEnds(v.offsets, p.count, p.validity)
	return v
}
