package bind

import (
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// Lanes hold single values, split by type. The zero value has no rows.
type Lanes struct {
	Numbers
	// Times are typed times, in epoch milliseconds. WallClocks and Dates are those of
	// them that name no zone, and are counted as if it were UTC.
	Times             Lane[int64]
	WallClocks, Dates bitmap.Bits
	Bools             Bools
	Texts             Texts
}

// Filled returns the rows that have a value, which may be nil.
func (b *Binder) Filled(l *Lanes, n int) bitmap.Bits {
	return b.union(b.union(b.Rows(&l.Numbers, n), l.Times.Rows, n), b.union(l.Bools.Rows, l.Texts.Rows, n), n)
}

// Join adds the rows of more, which l must lack, to l. It writes to no memory of either.
func (b *Binder) Join(l, more *Lanes, n int) {
	b.Merge(&l.Numbers, &more.Numbers)
	l.Times.merge(b, more.Times.Rows, more.Times.Values)
	l.WallClocks, l.Dates = b.union(l.WallClocks, more.WallClocks, n), b.union(l.Dates, more.Dates, n)
	l.Bools = Bools{b.union(l.Bools.Rows, more.Bools.Rows, n), b.union(l.Bools.True, more.Bools.True, n)}
	switch had, next := l.Texts, more.Texts; {
	case next.Rows == nil:
	case had.Rows == nil:
		l.Texts = next
	default:
		l.Texts = b.Build(b.union(had.Rows, next.Rows, n), n, func(dst []byte, row int) []byte {
			if next.Rows.Has(row) {
				return append(dst, next.At(row)...)
			}
			return append(dst, had.At(row)...)
		})
	}
}

// Part gives some rows the values of other lanes.
type Part struct {
	Rows bitmap.Bits
	From *Lanes
	// Row r takes row Index[r] of From or, with no index, row r. With First, each takes row 0.
	Index []int32
	First bool
}

func (p *Part) at(row int) int {
	switch {
	case p.First:
		return 0
	case p.Index != nil:
		return int(p.Index[row])
	}
	return row
}

// among returns the rows of p that take one of a set of rows of From, or nil.
func (p *Part) among(b *Binder, set bitmap.Bits, n int) bitmap.Bits {
	if set == nil {
		return nil
	}
	rows := b.Arena.Copy(p.Rows, n)
	if !p.First && p.Index == nil {
		return rows.Keep(set)
	}
	for row := range rows.Rows() {
		if !set.Has(p.at(row)) {
			rows.Clear(row)
		}
	}
	return rows
}

func gatherLane[T arena.Plain](b *Binder, to, from *Lane[T], p *Part, n int) {
	rows := p.among(b, from.Rows, n)
	if !rows.Any() {
		return
	}
	if to.Rows == nil {
		to.Rows, to.Values = b.Arena.None(n), arena.Make[T](b.Arena, n)
	}
	to.Rows.Add(rows)
	for row := range rows.Rows() {
		to.Values[row] = from.Values[p.at(row)]
	}
}

// Gather returns the lanes that parts, which have no row in common, make up in a table of n rows.
func (b *Binder) Gather(parts []Part, n int) (l Lanes) {
	var texts bitmap.Bits
	var owners []int32
	for i := range parts {
		p := &parts[i]
		gatherLane(b, &l.Ints, &p.From.Ints, p, n)
		gatherLane(b, &l.Uints, &p.From.Uints, p, n)
		gatherLane(b, &l.Floats, &p.From.Floats, p, n)
		gatherLane(b, &l.Singles, &p.From.Singles, p, n)
		gatherLane(b, &l.Times, &p.From.Times, p, n)
		l.WallClocks = b.union(l.WallClocks, p.among(b, p.From.WallClocks, n), n)
		l.Dates = b.union(l.Dates, p.among(b, p.From.Dates, n), n)
		l.Bools.Rows = b.union(l.Bools.Rows, p.among(b, p.From.Bools.Rows, n), n)
		l.Bools.True = b.union(l.Bools.True, p.among(b, p.From.Bools.True, n), n)
		rows := p.among(b, p.From.Texts.Rows, n)
		if rows != nil && owners == nil {
			owners = arena.Make[int32](b.Arena, n)
		}
		for row := range rows.Rows() {
			owners[row] = int32(i)
		}
		texts = b.union(texts, rows, n)
	}
	if texts.Any() {
		l.Texts = b.Build(texts, n, func(dst []byte, row int) []byte {
			p := &parts[owners[row]]
			return append(dst, p.From.Texts.At(p.at(row))...)
		})
	}
	return l
}
