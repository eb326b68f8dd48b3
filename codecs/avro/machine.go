package avro

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/cache"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

// maxEmptyItems is the most array items of no bytes in a record. Nothing else
// bounds their count.
const maxEmptyItems = 4096

// A position in a record is negative after a fault, and then says which.
const (
	cutOff = -1 - iota
	longVarint
	negativeLength
	wideInt
	badBoolean
	badSymbol
	badBranch
	tooDeep
	tooManyEmpty
	tooLarge
)

var faults = map[int]string{
	cutOff:         "the data ends before the value does",
	longVarint:     "a number has more than 64 bits",
	negativeLength: "a length is negative",
	wideInt:        "an int has more than 32 bits",
	badBoolean:     "a boolean is neither 0 nor 1",
	badSymbol:      "the enum has no such symbol",
	badBranch:      "the union has no such branch",
	tooDeep:        fmt.Sprintf("the record is nested deeper than the limit of %d", codecs.MaxDepth),
	tooManyEmpty:   fmt.Sprintf("the record has more than the limit of %d items that take no bytes", maxEmptyItems),
	tooLarge:       fmt.Sprintf("the record is longer than the limit of %d MiB", codecs.MaxRecordBytes>>20),
}

// keptValue is where a record has a kept value. Its shape is nil if it has none.
type keptValue struct {
	shape *shape
	at    int
}

// machine runs programs.
type machine struct {
	schema   *schema
	compiler compiler
	// root is the program of the current schema.
	root      *program
	compilers map[*schema]compiler

	// kept, depth and emptyItems belong to the current record.
	kept              []keptValue
	depth, emptyItems int
	// faultAt and faultPath say which value the last fault was in.
	faultAt   int
	faultPath string
	decimals  scalar.Decimals
}

// load makes the machine read records of s into node, which never changes.
func (m *machine) load(s *schema, node *column.Node) {
	if m.schema == s {
		return
	}
	m.schema, m.compiler = s, cache.Get(&m.compilers, maxCached, s, func() compiler { return compiler{} })
	m.root = m.compiler.program(s.root, node)
}

// record reads the record at data[at:] and returns its end or a fault.
func (m *machine) record(data []byte, at, row int) int {
	m.depth, m.emptyItems, m.faultAt = 0, 0, -1
	end := m.run(m.root.ops, data[:min(len(data), codecs.MaxRecordBytes)], at, row)
	if end == cutOff && len(data) > codecs.MaxRecordBytes {
		return tooLarge
	}
	return end
}

// explain words the fault that record returned.
func (m *machine) explain(fault int) string {
	if m.faultPath == "" {
		return fmt.Sprintf("at byte %d of the record: %s", m.faultAt, faults[fault])
	}
	return fmt.Sprintf("field %q, at byte %d of the record: %s", m.faultPath, m.faultAt, faults[fault])
}

func (m *machine) fail(o *op, at, fault int) int {
	if m.faultAt < 0 {
		m.faultAt, m.faultPath = at, ""
	}
	m.faultPath = joinPath(o.path, m.faultPath)
	return fault
}

// readLong returns the zigzag varint at data[at:], and its end or a fault.
func readLong(data []byte, at int) (int64, int) {
	var u uint64
	for shift := uint(0); uint(at) < uint(len(data)); shift += 7 {
		b := data[at]
		at++
		if shift == 63 && b > 1 {
			return 0, longVarint
		}
		u |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			return int64(u>>1) ^ -int64(u&1), at
		}
	}
	return 0, cutOff
}

// readBytes returns the bounds of the bytes whose length is at data[at:]. The end
// may be a fault.
func readBytes(data []byte, at int) (start, end int) {
	size, start := readLong(data, at)
	switch {
	case start < 0:
		return 0, start
	case size < 0:
		return 0, negativeLength
	case size > int64(len(data)-start):
		return 0, cutOff
	}
	return start, start + int(size)
}

// isASCII reports whether data[start:] is known to be ASCII. It reads words from
// the end backwards, so that short text takes one load and no loop over bytes.
func isASCII(data []byte, start int) bool {
	var seen uint64
	for ; len(data) >= 8; data = data[:len(data)-8] {
		word := binary.LittleEndian.Uint64(data[len(data)-8:])
		if before := 8 - len(data) + start; before >= 0 {
			return (seen|word>>(8*before))&0x8080808080808080 == 0
		}
		seen |= word
	}
	return false
}

// readCount reads the header of a block of an array or a map. Its size in bytes
// is passed over, since items are checked even when they are not wanted.
func readCount(data []byte, at int) (uint64, int) {
	count, at := readLong(data, at)
	if count < 0 {
		_, at = readLong(data, at)
		count = -count
	}
	return uint64(count), at
}

// run reads the values at data[at:] and returns their end or a fault.
func (m *machine) run(ops []op, data []byte, at, row int) int {
	for i := 0; i < len(ops); i++ {
		o, end := &ops[i], cutOff
		switch o.code {
		case opString, opBytes:
			start := at + 1
			if uint(at) < uint(len(data)) && data[at]&0x81 == 0 {
				end = start + int(data[at]>>1)
				if end > len(data) {
					end = cutOff
				}
			} else {
				start, end = readBytes(data, at)
			}
			switch {
			case o.col == nil || end < 0:
			case o.code == opString && (isASCII(data[:end], start) || utf8.Valid(data[start:end])):
				o.col.SetText(row, data[start:end])
			default:
				o.col.SetBytes(row, data[start:end])
			}
		case opLong, opInt:
			var n int64
			n, end = readLong(data, at)
			switch {
			case o.code == opInt && n != int64(int32(n)):
				end = wideInt
			case o.col == nil:
			case o.shape.logical == plain:
				o.col.SetInt(row, n)
			default:
				o.shape.setCount(o.col, row, n)
			}
		case opDouble:
			if at+8 <= len(data) {
				end = at + 8
				if o.col != nil {
					o.col.SetFloat(row, math.Float64frombits(binary.LittleEndian.Uint64(data[at:end])))
				}
			}
		case opFloat:
			if at+4 <= len(data) {
				end = at + 4
				if o.col != nil {
					o.col.SetFloat32(row, math.Float32frombits(binary.LittleEndian.Uint32(data[at:end])))
				}
			}
		case opOptional:
			var branch int64
			branch, end = readLong(data, at)
			if uint64(branch) > 1 {
				end = badBranch
			} else if branch == int64(o.null) {
				i += o.n
			}
		default:
			end = m.step(o, data, at, row)
		}
		if end < 0 {
			return m.fail(o, at, end)
		}
		at = end
	}
	return at
}

// step runs the ops that are kept out of run's loop so that it stays small.
func (m *machine) step(o *op, data []byte, at, row int) int {
	switch o.code {
	case opBoolean:
		switch {
		case at == len(data):
			return cutOff
		case data[at] > 1:
			return badBoolean
		case o.col != nil:
			o.col.SetBool(row, data[at] == 1)
		}
		return at + 1
	case opEnum:
		symbol, end := readLong(data, at)
		switch {
		case end < 0:
		case uint64(symbol) >= uint64(len(o.shape.symbols)):
			return badSymbol
		case o.col != nil:
			o.col.SetText(row, o.shape.symbols[symbol])
		}
		return end
	case opFixed:
		if o.n > len(data)-at {
			return cutOff
		}
		if o.col != nil {
			o.col.SetBytes(row, data[at:at+o.n])
		}
		return at + o.n
	case opUnion:
		branch, end := readLong(data, at)
		switch {
		case end < 0:
			return end
		case uint64(branch) >= uint64(len(o.branches)):
			return badBranch
		}
		return m.run(o.branches[branch].ops, data, end, row)
	case opArray:
		return m.array(o, data, at, row)
	case opMap:
		return m.entries(o, data, at, row)
	case opCall:
		m.depth += o.n
		if m.depth > codecs.MaxDepth {
			return tooDeep
		}
		at = m.run(o.body.ops, data, at, row)
		m.depth -= o.n
	case opConvert:
		end := m.run(o.body.ops, data, at, row)
		if end >= 0 {
			m.convert(o.col, row, o.shape, data[at:end])
		}
		return end
	case opObject:
		o.col.SetObject(row)
	case opKeep:
		for _, field := range o.node.Kept {
			if m.kept[field].shape == nil {
				m.kept[field] = keptValue{o.shape, at}
			}
		}
	}
	return at
}

func (m *machine) array(o *op, data []byte, at, row int) int {
	item, wanted := o.body, o.col != nil && o.col.SetList(row)
	if wanted && o.branches != nil {
		item = o.branches[0]
	}
	for {
		var count uint64
		count, at = readCount(data, at)
		if at < 0 || count == 0 {
			return at
		}
		if o.shape.item.empty {
			if count > uint64(maxEmptyItems-m.emptyItems) {
				return tooManyEmpty
			}
			m.emptyItems += int(count)
		} else if count > uint64(len(data)-at) {
			return cutOff
		}
		for ; count > 0; count-- {
			var element int
			if wanted {
				element = o.col.AddElement(row)
			}
			at = m.run(item.ops, data, at, element)
			if at < 0 {
				return at
			}
		}
	}
}

func (m *machine) entries(o *op, data []byte, at, row int) int {
	for {
		var count uint64
		count, at = readCount(data, at)
		if at < 0 || count == 0 {
			return at
		}
		for ; count > 0; count-- {
			start, end := readBytes(data, at)
			if end < 0 {
				return end
			}
			value := o.body
			if node := o.node.Child(data[start:end]); node != nil {
				value = m.compiler.program(o.shape.item, node)
			}
			at = m.run(value.ops, data, end, row)
			if at < 0 {
				return at
			}
		}
	}
}
