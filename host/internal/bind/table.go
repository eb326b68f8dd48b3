// Package bind finds the values of a path in Arrow data of any type, and reads
// them as the type that a rule needs. Every conversion between types is here,
// so that no input format can read a value differently from another.
package bind

import (
	"errors"
	"slices"
	"sort"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// Dictionaries, runs and views let a small batch stand for a huge one, so what
// one column of a block may expand to is bounded.
const (
	// MaxTextBytes bounds its text, and maxElements its arrays.
	MaxTextBytes = 128 << 20
	maxElements  = 32 << 20
)

// ErrTooLarge is the value of the panic that ends the binding of rows that
// expand past those bounds. Fewer rows may fit.
var ErrTooLarge = errors.New("a field holds more than 128 MiB of text or 33,554,432 array elements")

// Binder holds the scratch memory of one goroutine. What it returns lives until
// the arena's next reset and shares memory with the Arrow data.
type Binder struct {
	Arena   *arena.Arena
	Kernels kernel.Backend
	// Coerce allows lossless conversions between types.
	Coerce bool

	// path is the one being followed, and lists and objects what has been found there.
	path    *Path
	lists   []source
	objects []objectPart
	text    []byte
	// block counts the calls of Records, and documents holds the JSON decoded since the last.
	block     uint64
	documents map[jsonPlace][]*document
}

// Path says which values of a table to find.
type Path struct {
	// Name has dots between keys, and may index arrays as in a[0].b.
	Name string
	// Lone makes an object an array of one.
	Lone bool
	// JSON has, for each place where text is hinted to be JSON, the length of the rest of Name.
	JSON []int
	// Views are all that is read of the table, so that JSON is decoded once for every path.
	Views *[]arrow.Field
}

// noPath is for reading a source as it is, in the middle of following another path.
var noPath Path

// source draws the rows of a table from one array.
type source struct {
	data arrow.ArrayData
	// Row r is element index[r] or, with no index, start+r. Neither includes the
	// array's own offset.
	start int
	index []int32
	// rows are those that the array speaks for; index means nothing elsewhere.
	rows bitmap.Bits
	// json says that the array's field declares its text to be JSON. For values that were
	// decoded from JSON, decoded is one more than the length of the path left there.
	json    bool
	decoded int
}

// at returns the position of row in the array's buffers.
func (s *source) at(row int) int {
	if s.index != nil {
		return s.data.Offset() + int(s.index[row])
	}
	return s.data.Offset() + s.start + row
}

// Table is a run of records, or of the elements of their arrays.
type Table struct {
	Len int
	All bitmap.Bits
	// names has the path of each part. Among elements, "" is the rows' own values.
	names   []string
	records bool
	parts   []source
	// spellings are the parts that give another's values as they were written.
	spellings []int
	// schema is the one that names and spellings came from, if they are a batch's.
	schema *arrow.Schema
}

// A format with no types, such as CSV, may give a path twice: by value, and by
// its characters in a column that carries this metadata.
const viewKey, textView = "sluice.view", "text"

func (b *Binder) reset(t *Table, n int) {
	*t = Table{Len: n, All: b.Arena.Bits(n).Fill(n), names: t.names[:0], parts: t.parts[:0], spellings: t.spellings[:0]}
}

// Records makes t the n rows of batch from start on.
func (b *Binder) Records(t *Table, batch arrow.RecordBatch, start, n int) {
	known, names, spellings := t.schema, t.names, t.spellings
	b.reset(t, n)
	b.block++
	t.records = true
	t.schema = batch.Schema()
	if t.schema == known {
		t.names, t.spellings = names, spellings
	} else {
		for i := range t.schema.NumFields() {
			field := t.schema.Field(i)
			if view, _ := field.Metadata.GetValue(viewKey); view == textView {
				t.spellings = append(t.spellings, i)
			}
			t.names = append(t.names, field.Name)
		}
	}
	for i, column := range batch.Columns() {
		t.parts = append(t.parts, source{data: column.Data(), start: start, rows: t.All, json: holdsJSON(t.schema.Field(i))})
	}
}

// Take makes row i of t the row index[i] of from.
func (b *Binder) Take(t, from *Table, index []int32) {
	b.reset(t, len(index))
	t.records = from.records
	t.names, t.spellings = append(t.names, from.names...), append(t.spellings, from.spellings...)
	for _, part := range from.parts {
		taken := source{data: part.data, json: part.json, index: arena.Repeat[int32](b.Arena, 0, t.Len), rows: b.Arena.None(t.Len)}
		for i, row := range index {
			if part.rows.Has(int(row)) {
				taken.rows.Set(i)
				taken.index[i] = int32(part.at(int(row)) - part.data.Offset())
			}
		}
		t.parts = append(t.parts, taken)
	}
}

// Column makes c the values of path in t. Where several keys spell the path,
// the first that has a value wins, but those that hold its brackets come first.
func (b *Binder) Column(c *Column, t *Table, path *Path) {
	*c = Column{Len: t.Len, Present: b.Arena.None(t.Len), Elements: c.Elements}
	b.fill(c, t, path)
}

// fill gives the rows of c that have no value yet those of path.
func (b *Binder) fill(c *Column, t *Table, path *Path) {
	b.path, b.lists, b.objects = path, b.lists[:0], b.objects[:0]
	for _, brackets := range rounds(path.Name) {
		for i, part := range t.parts {
			name := t.names[i]
			rest, ok := below(path.Name, name)
			if name == "" {
				rest, ok = path.Name, !t.records
			}
			// A spelling has no values, but may be the text that the path reaches into.
			if ok && brackets.takes(name) && (rest != "" || !slices.Contains(t.spellings, i)) {
				b.follow(c, part, rest)
			}
		}
	}
	for i := 0; path.Lone && i < len(t.parts); i++ {
		if !slices.Contains(t.spellings, i) {
			b.noteMember(t.parts[i], t.names[i], path.Name)
		}
	}
	b.gatherLists(c)
}

// round says which keys are tried in one pass over those of an object.
type round uint8

const (
	allKeys round = iota
	withBrackets
	withoutBrackets
)

var roundsInOrder = [...]round{allKeys, withBrackets, withoutBrackets}

func rounds(path string) []round {
	if strings.Contains(path, "[") {
		return roundsInOrder[1:]
	}
	return roundsInOrder[:1]
}

func (r round) takes(key string) bool {
	return r == allKeys || strings.Contains(key, "[") == (r == withBrackets)
}

// Spelling makes c the characters of path, and reports whether t gives any apart
// from its values that r should read. A row with none has its value.
func (b *Binder) Spelling(c *Column, t *Table, path *Path, r Reading) bool {
	if r.As != Text && r.As != UTF8 && r.As != Bytes && r.As != Scalar && r.As != Key && r.As != Held || r.Times {
		return false
	}
	for _, i := range t.spellings {
		if t.names[i] == path.Name && t.parts[i].data.DataType().ID() != arrow.NULL {
			*c = Column{Len: t.Len, Present: b.Arena.None(t.Len)}
			b.path = path
			b.follow(c, t.parts[i], "")
			if r.Numbers || r.Bools || r.As == Held {
				c.Texts.Rows = b.Arena.Copy(c.Texts.Rows, c.Len)
				for row := range c.Texts.Rows.Rows() {
					if !r.keepsSpelling(c.Texts.At(row)) {
						c.Texts.Rows.Clear(row)
						c.Present.Clear(row)
					}
				}
			}
			if r.Doubt == ListLike && c.Texts.Rows != nil {
				// The value tells whether such a cell could be read as an array.
				lists := b.doubted(&c.Texts, ListLike, c.Len)
				c.Texts.Rows = b.Arena.Copy(c.Texts.Rows, c.Len).Remove(lists)
				c.Present.Remove(lists)
			}
			b.fill(c, t, path)
			return true
		}
	}
	return false
}

// keepsSpelling reports whether a cell that could be read as a number or a boolean stays text.
// To a test of equality a number is a number, but 00420 is a code. A value that is only
// passed on must also keep the sign of +4670 and the letters of 1e5 or T.
func (r Reading) keepsSpelling(text []byte) bool {
	if r.As != Held {
		return len(text) >= 2 && text[0] == '0' && text[1]-'0' <= 9
	}
	_, isNumber := PlainNumber(text)
	_, isBool := ParseBool(text)
	return !isNumber && (!isBool || len(text) == 1)
}

// PlainNumber reads a cell that is passed on, if it is plainly a number.
func PlainNumber(text []byte) (number.Number, bool) {
	n, ok := parseDecimal(text)
	return n, ok && text[0] != '+'
}

// below returns what is left of path under key.
func below(path, key string) (string, bool) {
	rest, ok := strings.CutPrefix(path, key)
	if !ok || rest == "" || rest[0] == '[' {
		return rest, ok
	}
	return rest[1:], rest[0] == '.' && key != ""
}

// follow adds to c what s holds at path.
func (b *Binder) follow(c *Column, s source, path string) {
	typ := s.data.DataType()
	if ext, ok := typ.(arrow.ExtensionType); ok && ext.ExtensionName() != uuidExtension {
		typ, s.json = ext.StorageType(), ext.ExtensionName() == jsonExtension
	}
	switch typ := typ.(type) {
	case *arrow.NullType:
		return
	case arrow.UnionType:
		b.followUnion(c, s, typ, path)
		return
	case *arrow.RunEndEncodedType:
		b.follow(c, b.runs(s, c.Len), path)
		return
	}
	s.rows = b.valid(s, c.Len)
	if !s.rows.Any() {
		return
	}
	switch typ := typ.(type) {
	case *arrow.DictionaryType:
		index := arena.Make[int32](b.Arena, c.Len)
		convertInts(index, s, typ.IndexType.ID())
		b.follow(c, source{data: s.data.Dictionary(), index: index, rows: s.rows, json: s.json}, path)
		return
	case *arrow.StructType:
		if b.followStruct(c, s, typ, path) {
			return
		}
	case *arrow.MapType:
		b.followMap(c, s, path)
	case arrow.ListLikeType:
		b.followIndex(c, s, path)
	case arrow.BinaryDataType:
		if b.isJSON(s, path) {
			s.rows = b.followJSON(c, s, typ, path)
		}
	}
	if path != "" {
		return
	}
	s.rows = b.Arena.Copy(s.rows, c.Len).Remove(c.Present)
	if !s.rows.Any() {
		return
	}
	if id := typ.ID(); b.path.Lone && (id == arrow.STRUCT || id == arrow.MAP) {
		b.objects = append(b.objects, objectPart{source: s})
	}
	b.add(c, s, typ)
}

// valid returns the rows of s that are not null.
func (b *Binder) valid(s source, n int) bitmap.Bits {
	buffers := s.data.Buffers()
	if s.data.NullN() == 0 || buffers[0] == nil || buffers[0].Len() == 0 {
		return s.rows
	}
	return b.bits(s, buffers[0].Bytes(), n)
}

// bits returns the rows of s whose bit is set in an Arrow bitmap.
func (b *Binder) bits(s source, src []byte, n int) bitmap.Bits {
	if s.index == nil {
		return b.Arena.Bits(n).Load(src, s.at(0), n).Keep(s.rows)
	}
	set := b.Arena.None(n)
	for row := range s.rows.Rows() {
		if at := s.at(row); src[at>>3]>>(at&7)&1 != 0 {
			set.Set(row)
		}
	}
	return set
}

// child returns the same rows of an array that runs parallel to that of s.
func (b *Binder) child(s source, i int) source {
	offset := s.data.Offset()
	s.data, s.json = s.data.Children()[i], false
	s.start += offset
	if s.index != nil && offset != 0 {
		s.index = arena.Clone(b.Arena, s.index)
		for row := range s.index {
			s.index[row] += int32(offset)
		}
	}
	return s
}

// followStruct reports whether a field took the path. A field named "" holds
// the value of the struct's own row, which lets one list mix scalars and objects.
func (b *Binder) followStruct(c *Column, s source, typ *arrow.StructType, path string) (found bool) {
	member := func(i int) source {
		child := b.child(s, i)
		child.json = holdsJSON(typ.Field(i))
		return child
	}
	for _, brackets := range rounds(path) {
		for i := range typ.NumFields() {
			name := typ.Field(i).Name
			if rest, ok := below(path, name); ok && brackets.takes(name) {
				b.follow(c, member(i), rest)
				found = true
			}
		}
	}
	// Where the path ends at the struct itself, that is the lone object.
	for i := 0; b.path.Lone && (path != "" || found) && i < typ.NumFields(); i++ {
		if name := typ.Field(i).Name; strings.HasPrefix(name, path) {
			b.noteMember(member(i), name, path)
		}
	}
	return found
}

func (b *Binder) followUnion(c *Column, s source, typ arrow.UnionType, path string) {
	codes := gather(b, s, buffer[uint8](s.data, 1), c.Len)
	for i, code := range typ.TypeCodes() {
		rows := b.Arena.Bits(c.Len)
		b.Kernels.EqualByte(rows, codes, uint8(code))
		if !rows.Keep(s.rows).Any() {
			continue
		}
		member := source{data: s.data.Children()[i]}
		if typ.Mode() == arrow.DenseMode {
			member.index = gather(b, s, buffer[int32](s.data, 2), c.Len)
		} else {
			member = b.child(s, i)
		}
		member.rows, member.json = rows, s.json || holdsJSON(typ.Fields()[i])
		b.follow(c, member, path)
	}
}

// runs returns the values that the rows of a run-end encoded array stand for.
func (b *Binder) runs(s source, n int) source {
	ends := s.data.Children()[0]
	end := func(run int) int64 { return intAt(ends, ends.DataType().ID(), ends.Offset()+run) }
	index, values := arena.Make[int32](b.Arena, n), s.data.Children()[1]
	if s.index == nil {
		// Runs of nulls are passed over, so the time follows the values that are there.
		var validity []byte
		if values.NullN() > 0 {
			validity = buffer[byte](values, 0)
		}
		rows, first := b.Arena.None(n), int64(s.at(0))
		run := sort.Search(ends.Len(), func(i int) bool { return end(i) > first })
		for row := 0; row < n && run < ends.Len(); run++ {
			stop := int(min(end(run)-first, int64(n)))
			if at := values.Offset() + run; len(validity) > 0 && validity[at>>3]>>(at&7)&1 == 0 {
				row = stop
			}
			for ; row < stop; row++ {
				index[row] = int32(run)
				rows.Set(row)
			}
		}
		return source{data: values, index: index, rows: rows.Keep(s.rows), json: s.json}
	}
	var run int
	var from, to int64
	for row := range s.rows.Rows() {
		if at := int64(s.at(row)); at < from || at >= to {
			run = sort.Search(ends.Len(), func(i int) bool { return end(i) > at })
			from, to = at, end(run)
		}
		index[row] = int32(run)
	}
	return source{data: values, index: index, rows: s.rows, json: s.json}
}

// followMap reads a map as an object, whose keys are spelled as text. Of equal keys the last counts.
func (b *Binder) followMap(c *Column, s source, path string) {
	if path == "" {
		return
	}
	var entries, keys Column
	entries.Len = c.Len
	b.flatten(&entries, []source{s}, nil)
	pairs := entries.Elements.parts[0]
	keys = Column{Len: entries.Elements.Len, Present: b.Arena.None(entries.Elements.Len)}
	pending, outer := len(b.lists), b.path
	b.path = &noPath
	b.follow(&keys, b.child(pairs, 0), "")
	b.lists, b.path = b.lists[:pending], outer
	names, values := b.spell(&keys, true, true), b.child(pairs, 1)
	values.json = holdsJSON(storage(s.data.DataType()).(*arrow.MapType).ItemField())

	for _, brackets := range rounds(path) {
		for cut := 1; cut <= len(path); cut++ {
			rest, ok := below(path, path[:cut])
			if !ok || !brackets.takes(path[:cut]) {
				continue
			}
			found := source{data: values.data, json: values.json, index: arena.Repeat[int32](b.Arena, 0, c.Len), rows: b.Arena.None(c.Len)}
			for row := range s.rows.Rows() {
				for e := int(entries.Offsets[row+1]) - 1; e >= int(entries.Offsets[row]); e-- {
					if names.Rows.Has(e) && string(names.At(e)) == path[:cut] {
						found.index[row] = int32(values.at(e) - values.data.Offset())
						found.rows.Set(row)
						break
					}
				}
			}
			b.follow(c, found, rest)
		}
	}
}
