package lookup

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/text/unicode/norm"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/kernel"
)

// Shape says how a file is read as a [Table]. The keys are in [File.Column], or else in the first column.
type Shape struct {
	Keys Keys
	// Set reads the entries of a set: they may repeat and have comments, and the usual column comes before the first.
	Set bool
	// Columns are the headers of those to keep.
	Columns []string
	// Expires is the header of a column of times, or "". Time reads one as epoch milliseconds.
	Expires string
	Time    func(cell []byte) (int64, error)
	// Decimal is the decimal mark of numbers, or 0 if the cells are to tell.
	Decimal byte
}

// tableReader builds a Table in two passes: it copies the rows, and then indexes them.
type tableReader struct {
	*Table
	Shape
	layout layout
	// places has the place in a line of each of Columns, and then that of Expires.
	places []int
	rows   int
	// half is half the file's lines, and middle the offset of the row that follows that many.
	half, middle int
	buffer       []byte
	// formatted refuses keys that are all formatted numbers, unless keysAreText.
	formatted   []Problem
	keysAreText bool
}

// Table reads a table, whose header is required. With any problem it is nil.
func (f File) Table(shape Shape) (_ *Table, doubts, problems []Problem) {
	r := &tableReader{Shape: shape, Table: &Table{
		hasher: newHasher(), keys: shape.Keys, expires: shape.Expires != "", Columns: make([]Column, len(shape.Columns)),
	}}
	if problems := r.open(f); problems != nil {
		return nil, nil, problems
	}
	// A row takes its line of the file, its line number and, at most, an expiry and a network in binary.
	perRow := 6 + len(r.places)
	if r.expires {
		perRow += 8
	}
	if r.keys >= CIDRs {
		perRow += len(networkKey{})
	}
	lines := 1 + bytes.Count(r.layout.text, []byte{'\n'})
	room := 1 + len(r.layout.text) + perRow*lines
	r.half, r.middle = lines/2, 1
	f.Account.Charge(room, f.Name)
	r.data = inHugePages(make([]byte, 1, room))
	r.layout.keyless = func(line int) {
		if doubts == nil && !r.Set {
			doubts = append(doubts, Problem{Line: line, Message: "the row has no key, and is left out; give a default with coalesce"})
		}
	}
	if problems := r.layout.each(r.add); problems != nil {
		return nil, nil, problems
	}
	if r.formatted != nil {
		return nil, nil, r.formatted
	}
	if len(r.data) < cap(r.data)/2 {
		f.Account.Charge(len(r.data), f.Name)
		r.data, room = slices.Clip(slices.Clone(r.data)), room+len(r.data) // The rest was room for other columns.
	}
	slots := r.rows + r.rows/2 + 1
	f.Account.Charge(cap(r.data)+8*slots-room, f.Name)
	r.slots = inHugePages(make([]uint64, slots))
	if problems := r.index(); problems != nil {
		return nil, nil, problems
	}
	slices.Reverse(r.lengths)
	return r.Table, doubts, nil
}

// open finds the header, and the columns in it.
func (r *tableReader) open(f File) (problems []Problem) {
	names := slices.Clone(r.Shape.Columns)
	if r.expires {
		names = append(names, r.Shape.Expires)
	}
	// With no name for the keys, that of any other column shows where the header is.
	l, problems := f.open(cmp.Or(append(slices.Clip(names), "key")...), r.keys <= Prefixes)
	if problems != nil {
		return problems
	}
	header := l.top.cells
	find := func(name string) int {
		return slices.IndexFunc(header, func(c cell) bool { return bytes.EqualFold(c.text, []byte(name)) })
	}
	if f.Column == "" {
		l.column = 0
		if r.Set {
			l.column = max(find("value"), 0)
		}
		if r.Set && r.keys >= CIDRs {
			l.column = max(find("cidr"), 0)
		}
		if len(header) == 0 || !filled(header[l.column]) {
			return []Problem{{Line: max(l.top.line, 1), Message: "the first column has no name; add a header, or name the column of the keys in the rule file"}}
		}
	}
	l.hasHeader, l.comments = true, noComments
	if r.Set {
		l.comments = toCellEnd
	}
	sample := l.sample()
	for i, name := range names {
		place := find(name)
		switch {
		case place < 0:
			p := Problem{Line: l.top.line, Message: fmt.Sprintf("no column is headed %q", name), Column: name}
			for _, c := range header {
				p.Header = append(p.Header, string(c.text))
			}
			problems = append(problems, p)
		case slices.ContainsFunc(header[place+1:], func(c cell) bool { return bytes.EqualFold(c.text, header[place].text) }):
			problems = append(problems, Problem{Line: l.top.line, Message: fmt.Sprintf("two columns are headed %q; rename one", name)})
		default:
			r.places = append(r.places, place)
			if i < len(r.Table.Columns) {
				r.Table.Columns[i] = Column{mark: cmp.Or(r.Decimal, l.decimalMark(sample, place)), cellsTell: l.separator != ','}
			}
		}
	}
	r.layout = l
	return problems
}

// add copies a line of the file, whose key is given.
func (r *tableReader) add(line *row, key []byte) (err error) {
	length := 0
	switch r.keys {
	case Exact, Prefixes:
		if !r.keysAreText && !r.Set {
			r.checkKey(line)
		}
		r.HasLongNumbers = r.HasLongNumbers || isLongNumber(key)
		// Some programs save an accent apart from its letter, which events seldom do.
		if !line.plain && !norm.NFC.IsNormal(key) {
			if err := r.add(line, norm.NFC.Bytes(key)); err != nil {
				return err
			}
		}
		if r.keys == Prefixes {
			length = len(key)
		}
	case Integers:
		v, err := parseInt(key)
		if err != nil {
			return err
		}
		r.buffer = strconv.AppendInt(r.buffer[:0], v, 10)
		key = r.buffer
	default:
		p, err := parseNetwork(key, r.keys == IPv4CIDRs)
		if err != nil {
			return err
		}
		p = canonical(p)
		r.buffer, _ = p.AppendBinary(r.buffer[:0]) // It is a networkKey, and cannot fail.
		key, length = r.buffer, networkLength(len(r.buffer)-1, p.Bits())
	}
	if i, known := slices.BinarySearch(r.lengths, length); !known {
		r.lengths = slices.Insert(r.lengths, i, length)
	}
	if r.rows == r.half {
		r.middle = len(r.data)
	}
	r.rows++
	data := appendText(r.data, key)
	if r.expires {
		until := int64(never)
		if text := line.value(r.places[len(r.Table.Columns)]); len(text) > 0 {
			if until, err = r.Time(text); err != nil {
				return fmt.Errorf("%s, under %q, %w", human.Quote(text), r.Shape.Expires, err)
			}
		}
		data = binary.LittleEndian.AppendUint64(data, uint64(until))
	}
	data = binary.LittleEndian.AppendUint32(data, uint32(line.line))
	for i, place := range r.places[:len(r.Table.Columns)] {
		text := line.value(place)
		if !line.plain && isInvalid(cell{text: text}) {
			return fmt.Errorf("the cell under %q %s", r.Shape.Columns[i], invalid)
		}
		if !line.plain {
			text = norm.NFC.Bytes(text)
		}
		column := &r.Table.Columns[i]
		// A plain line that commas separate has no other commas.
		if !line.plain || column.cellsTell || column.mark == ',' {
			column.noteMarks(line.line, text)
		}
		data, column.Longest = appendText(data, text), max(column.Longest, len(text))
	}
	if len(data) > math.MaxUint32 {
		return errors.New("the columns that rules use come to more than the limit of 4 GiB")
	}
	r.data = data
	return nil
}

// value returns a cell's text, which is empty if the line is too short or a database's null stands there.
func (r *row) value(place int) []byte {
	if place >= len(r.cells) {
		return nil
	}
	c := &r.cells[place]
	if !c.quoted && (string(c.text) == "NULL" || string(c.text) == `\N`) {
		return nil
	}
	return c.text
}

// index fills the slots, with each half of the rows on a core of its own. Whichever gets
// there first, the earliest row of a key ends up in its slot.
func (r *tableReader) index() (problems []Problem) {
	later := make(chan []Row)
	go func() { later <- r.indexRows(r.middle, len(r.data)) }()
	repeats := r.indexRows(1, r.middle)
	repeats = append(repeats, <-later...)
	r.entries = r.rows - len(repeats)
	slotOf := func(row Row) *uint64 {
		key, _, _ := r.fields(row)
		return r.slot(key, r.hashText(key))
	}
	for i, row := range repeats {
		if slot := slotOf(row); row < Row(*slot) {
			repeats[i], *slot = Row(*slot), *slot>>32<<32|uint64(row)
		}
	}
	slices.Sort(repeats)
	for i := 0; i < len(repeats) && len(problems) < maxProblems; i++ {
		row, first := repeats[i], Row(*slotOf(repeats[i]))
		key, expiry, _ := r.fields(row)
		if !r.Set {
			problems = append(problems, Problem{Line: r.Line(row), Message: fmt.Sprintf("the key %s is on line %d too; a table has one row for each key", r.spell(key), r.Line(first))})
		} else if _, kept, _ := r.fields(first); r.expires && millis(expiry) > millis(kept) {
			// An entry stays for as long as any of its rows says.
			copy(kept, expiry)
		}
	}
	return problems
}

// indexRows gives slots to the rows between two offsets, a run at a time so that the cache
// misses overlap. It returns those whose key has a slot already.
func (r *tableReader) indexRows(at, end int) (repeats []Row) {
	type entry struct {
		row  Row
		key  []byte
		hash uint64
	}
	run := make([]entry, 0, 64)
	for at < end {
		for run = run[:0]; len(run) < cap(run) && at < end; {
			key, _, rest := r.fields(Row(at))
			hash := r.hashText(key)
			kernel.Prefetch(r.home(hash), r.home(hash))
			run, rest = append(run, entry{Row(at), key, hash}), rest[4:]
			for range r.Table.Columns {
				_, rest = cutText(rest)
			}
			at = len(r.data) - len(rest)
		}
		for _, e := range run {
			if !r.claim(e.key, e.hash, e.row) {
				repeats = append(repeats, e.row)
			}
		}
	}
	return repeats
}

// claim gives a row the slot of its key, unless another row has that.
func (r *tableReader) claim(key []byte, hash uint64, row Row) bool {
	// A slot that is taken, and is then found again, holds the key.
	for taken := (*uint64)(nil); ; {
		slot := r.slot(key, hash)
		if slot == taken {
			return false
		}
		if atomic.CompareAndSwapUint64(slot, 0, hash<<32|uint64(row)) {
			return true
		}
		taken = slot
	}
}

func (r *tableReader) spell(key []byte) string {
	if r.keys < CIDRs {
		return human.Quote(key)
	}
	var p netip.Prefix
	_ = p.UnmarshalBinary(key) // AppendBinary has made it.
	return p.String()
}
