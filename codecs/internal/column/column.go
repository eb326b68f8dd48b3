package column

import (
	"math"
	"unsafe"
)

// The kinds of value that a row can hold. They are also the type codes of unions.
const (
	kindNull byte = iota
	kindBool
	kindInt
	kindUint
	kindFloat
	kindFloat32
	kindTime
	kindText
	kindBytes
	kindList
	kindObject
	kindWallClock
	kindDate
	kindCount
)

// Column holds the values at one path. Any row may hold any kind of value. A row
// is null until it is set, and keeps the first value that it is given.
type Column struct {
	// kinds and slots have an entry for each row, zero when the row is null. The
	// slot of text, bytes or a list is its length.
	kinds []byte
	slots []uint64
	// text and blob hold the rows' text and bytes, in order.
	text, blob []byte

	// Elements holds the elements of the column's lists, or is nil when the path
	// has no list view.
	Elements *Table

	// Name is the path.
	Name   string
	packed runs
	out    buffers
}

// The layout of a Column, for assembly that does what the setters do: the
// offsets of three slices, and the kinds to store.
const (
	KindsOffset = unsafe.Offsetof(Column{}.kinds)
	SlotsOffset = unsafe.Offsetof(Column{}.slots)
	TextOffset  = unsafe.Offsetof(Column{}.text)

	KindBool  = kindBool
	KindInt   = kindInt
	KindFloat = kindFloat
	KindText  = kindText
)

// IsSet reports whether the row has a value.
func (c *Column) IsSet(row int) bool { return c.kinds[row] != kindNull }

func (c *Column) set(row int, kind byte, slot uint64) {
	if c.kinds[row] == kindNull {
		c.kinds[row], c.slots[row] = kind, slot
	}
}

// SetBool sets a boolean.
func (c *Column) SetBool(row int, v bool) {
	var slot uint64
	if v {
		slot = 1
	}
	c.set(row, kindBool, slot)
}

// SetInt sets a signed integer.
func (c *Column) SetInt(row int, v int64) { c.set(row, kindInt, uint64(v)) }

// SetUint sets an unsigned integer, which is stored as signed if it fits.
func (c *Column) SetUint(row int, v uint64) { c.set(row, kindInt+byte(v>>63), v) }

// SetFloat sets a 64-bit float.
func (c *Column) SetFloat(row int, v float64) { c.set(row, kindFloat, math.Float64bits(v)) }

// SetFloat32 sets a 32-bit float.
func (c *Column) SetFloat32(row int, v float32) {
	c.set(row, kindFloat32, uint64(math.Float32bits(v)))
}

// SetTime sets an instant in milliseconds since the Unix epoch.
func (c *Column) SetTime(row int, ms int64) { c.set(row, kindTime, uint64(ms)) }

// SetWallClock sets a date and time with no zone, in milliseconds as if it were UTC.
func (c *Column) SetWallClock(row int, ms int64) { c.set(row, kindWallClock, uint64(ms)) }

// SetDate sets a day, as the milliseconds of its midnight in UTC.
func (c *Column) SetDate(row int, ms int64) { c.set(row, kindDate, uint64(ms)) }

// SetText sets a copy of v, which must be valid UTF-8.
func (c *Column) SetText(row int, v []byte) { c.setData(row, kindText, &c.text, v) }

// SetBytes sets a copy of v.
func (c *Column) SetBytes(row int, v []byte) { c.setData(row, kindBytes, &c.blob, v) }

func (c *Column) setData(row int, kind byte, data *[]byte, v []byte) {
	if c.kinds[row] == kindNull {
		c.kinds[row], c.slots[row] = kind, uint64(len(v))
		*data = append(*data, v...)
	}
}

// SetObject records that the row holds an object.
func (c *Column) SetObject(row int) { c.set(row, kindObject, 0) }

// SetList sets an empty list. It reports false when the row already has a value,
// and then AddElement must not be called.
func (c *Column) SetList(row int) bool {
	fresh := !c.IsSet(row)
	c.set(row, kindList, 0)
	return fresh
}

// AddElement appends a null element to the row's list and returns its row in
// c.Elements. Without that table it only marks the list as not empty.
func (c *Column) AddElement(row int) int {
	if c.Elements == nil {
		c.slots[row] = 1
		return 0
	}
	c.slots[row]++
	return c.Elements.AddRow()
}
