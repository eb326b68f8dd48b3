package bind

import (
	"math"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// Kind is a type to read values as.
type Kind uint8

// The kinds, with the part of a View that each fills.
const (
	Number  Kind = iota // Numbers
	Single              // Numbers.Singles
	Time                // Numbers.Ints
	Integer             // Numbers.Ints
	Flags               // Numbers.Ints, holding the bits of a uint64 too
	Text                // Texts
	UTF8                // Texts, checked
	Bytes               // Texts
	Bool                // Bools
	Address             // Texts, and Numbers.Ints within 32 bits
	List                // nothing; the Column has the elements
	Scalar              // Texts, and Numbers and Bools as Reading says
	Key                 // Texts, and typed times in Numbers.Ints
	Held                // every lane, with nothing converted
)

// Reading says how to read a column.
type Reading struct {
	As Kind
	// Lists says that an array is no mismatch, since its elements are tested.
	Lists bool
	// Texts, Numbers and Bools are the types of literal that a Scalar is tested
	// against. Texts means literals that are only text, and Times that all of them spell a time.
	// With Times, a Number too may be a time that is written as text.
	Texts, Numbers, Bools, Times bool
	// Cells says that a Scalar's text is a table's, where any spelling of a number is that number.
	Cells bool
	// Try says that values are converted in every mode, and that one which cannot be read is no mismatch.
	Try bool
	// Doubt is the kind of text that is a mismatch.
	Doubt Doubt
	// Time is how to read the times among the values.
	Time timestamp.Hint
}

// TakesNumbers reports whether text may be read as a number.
func (r Reading) TakesNumbers() bool {
	return r.As == Number || r.As == Single || r.As == Integer || r.As == Flags || r.Numbers
}

// View is a column read as one type.
type View struct {
	// Known are the rows that could be read. It is never nil.
	Known bitmap.Bits
	// Lanes has the values. Dates are the times that are a whole day, wherever they are kept.
	Lanes
	// Timed are the rows of a Number that hold a time.
	Timed bitmap.Bits
	// Ambiguous are the rows whose records must be rejected. They are no mismatch.
	Ambiguous []Ambiguity
}

// Read makes v the column as r reads it. A present row that is not then known is
// a mismatch.
func (b *Binder) Read(v *View, c *Column, r Reading) {
	*v = View{Ambiguous: v.Ambiguous[:0]}
	switch r.As {
	case Number:
		v.Numbers = b.numbers(v, c, r)
	case Single:
		v.Singles = b.singles(b.numbers(v, c, r), c.Len)
	case Time:
		v.Ints = b.times(v, c, r.Time, true, true)
	case Integer, Flags:
		v.Ints = b.integers(b.numbers(v, c, r), r.As == Flags, c.Len)
	case Text:
		v.Texts = b.spell(c, b.Coerce, b.Coerce)
	case UTF8:
		v.Texts = b.spell(c, b.Coerce, b.Coerce)
		v.Texts.Rows = b.validText(v.Texts, c.Len)
	case Bytes:
		v.Texts = b.spell(c, b.Coerce, b.Coerce)
		v.Texts.Rows = b.union(v.Texts.Rows, c.Blobs, c.Len)
	case Key:
		v.Texts, v.Ints = b.spell(c, true, true), c.Times
		v.Texts.Rows = b.union(v.Texts.Rows, c.Blobs, c.Len)
	case Bool:
		v.Bools = b.bools(c)
	case Address:
		v.Texts, v.Ints = c.Texts, b.addresses(c)
	case Scalar:
		b.scalars(v, c, r)
	case Held:
		v.Lanes = c.Lanes
	}
	v.Known = b.Arena.Copy(b.Rows(&v.Numbers, c.Len), c.Len).Add(v.Texts.Rows).Add(v.Bools.Rows).Add(v.Times.Rows)
	if r.Doubt != NoDoubt {
		v.Known.Remove(b.doubted(&c.Texts, r.Doubt, c.Len))
	}
	if r.Lists || r.As == List {
		v.Known.Add(c.Lists)
	}
}

// numbers returns the numbers of c, among which typed times are their epoch milliseconds.
func (b *Binder) numbers(v *View, c *Column, r Reading) Numbers {
	numbers := c.Numbers
	if b.Coerce && r.As == Flags {
		b.parseNumbers(&numbers, c, parseMask)
	} else if b.Coerce {
		b.parseNumbers(&numbers, c, ParseNumber)
	}
	times := b.times(v, c, r.Time, r.Times, false)
	v.Timed = times.Rows
	numbers.Ints.merge(b, times.Rows, times.Values)
	return numbers
}

// parseNumbers adds the texts of c that parse accepts.
func (b *Binder) parseNumbers(numbers *Numbers, c *Column, parse func([]byte) (number.Number, bool)) {
	var parsed Numbers
	for row := range c.Texts.Rows.Rows() {
		if n, ok := parse(c.Texts.At(row)); ok {
			b.Put(&parsed, row, n, c.Len)
		}
	}
	b.Merge(numbers, &parsed)
}

// scalars reads c as each type that it has a literal to be tested against.
func (b *Binder) scalars(v *View, c *Column, r Reading) {
	none := !r.Texts && !r.Numbers && !r.Bools
	v.Texts = b.spell(c, r.Texts && (b.Coerce || r.Numbers), r.Texts && (b.Coerce || r.Bools))
	if r.Numbers || none {
		v.Numbers = c.Numbers
	}
	if r.Cells {
		b.parseNumbers(&v.Numbers, c, ParseNumber)
	} else if r.Numbers && b.Coerce {
		b.parseNumbers(&v.Numbers, c, parseDecimal)
	}
	if r.Numbers || r.Times || none {
		times := b.times(v, c, r.Time, r.Times, r.Times)
		v.Ints.merge(b, times.Rows, times.Values)
	}
	if r.Bools {
		v.Bools = b.bools(c)
	} else if none {
		v.Bools = c.Bools
	}
}

func (b *Binder) singles(v Numbers, n int) Lane[float64] {
	rows := b.Rows(&v, n)
	if rows == nil {
		return Lane[float64]{}
	}
	values := arena.Make[float64](b.Arena, n)
	for row, wide := range b.Widen(&v, n) {
		values[row] = float64(float32(wide))
	}
	return Lane[float64]{rows, values}
}

// integers returns the numbers that are integers, with or without the unsigned.
func (b *Binder) integers(v Numbers, unsigned bool, n int) Lane[int64] {
	ints := v.Ints
	v.Ints = Lane[int64]{}
	var whole Lane[int64]
	for row := range b.Rows(&v, n).Rows() {
		value := v.At(row)
		bits, ok := value.Bits()
		if _, signed := value.Int64(); signed || ok && unsigned {
			whole.Put(b, row, int64(bits), n)
		}
	}
	ints.merge(b, whole.Rows, whole.Values)
	return ints
}

func (b *Binder) bools(c *Column) Bools {
	others := b.union(c.Texts.Rows, b.Rows(&c.Numbers, c.Len), c.Len)
	if !b.Coerce || others == nil {
		return c.Bools
	}
	v := Bools{b.Arena.Copy(c.Bools.Rows, c.Len), b.Arena.Copy(c.Bools.True, c.Len)}
	for row := range others.Rows() {
		value, ok := c.BoolAt(row, true)
		if ok {
			v.Rows.Set(row)
		}
		if ok && value {
			v.True.Set(row)
		}
	}
	return v
}

// addresses returns the integers that hold an IPv4 address, signed or not.
func (b *Binder) addresses(c *Column) Lane[int64] {
	ints := b.integers(c.Numbers, false, c.Len)
	if ints.Rows != nil {
		ints.Rows = b.Arena.Copy(ints.Rows, c.Len)
		for row := range ints.Rows.Rows() {
			if v := ints.Values[row]; v < math.MinInt32 || v > math.MaxUint32 {
				ints.Rows.Clear(row)
			}
		}
	}
	return ints
}

// Wanted names what the reading accepts, for a message.
func (r Reading) Wanted() string {
	if r.Doubt == ListLike {
		return "an array or a single value, and not text that only looks like a list"
	} else if r.Doubt == Rounded {
		return "text, and not a long number that a spreadsheet has rounded"
	} else if r.As == Time && r.Time.Format != (timestamp.Format{}) {
		return "a time in the format of its hint"
	} else if r.As == Time && r.Time.Unit != timestamp.NoUnit {
		return "a time in the unit of its hint"
	} else if r.As == Scalar && r.Numbers {
		return "a number"
	} else if r.As == Scalar && r.Bools {
		return "a boolean"
	}
	return [...]string{
		Number: "a number", Single: "a number", Time: "a time",
		Integer: "an integer", Flags: "an integer", Text: "text", UTF8: "UTF-8 text", Bytes: "bytes",
		Bool: "a boolean", Address: "an IP address", List: "an array", Scalar: "text", Key: "text or a number",
		Held: "a single value",
	}[r.As]
}

// Found names the type in a row, for a message. The value itself may be a secret.
func (c *Column) Found(row int) string {
	switch {
	case !c.Present.Has(row):
		return "nothing"
	case c.Texts.Rows.Has(row):
		return "text"
	case c.Has(row):
		return "a number"
	case c.Times.Rows.Has(row):
		return "a time"
	case c.Bools.Rows.Has(row):
		return "a boolean"
	case c.Blobs.Has(row):
		return "bytes"
	case c.Lists.Has(row):
		return "an array"
	}
	return "an object"
}
