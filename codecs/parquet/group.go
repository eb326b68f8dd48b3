package parquet

import (
	"fmt"
	"sync"
	"sync/atomic"
)

const (
	// Columns that lie close together are fetched in one read of up to spanBytes,
	// since a read from an object store costs more than the gaps do.
	spanBytes = 8 << 20
	gapBytes  = 256 << 10
	// fetchBytes is what one projection may hold of a row group as stored. Columns
	// that do not fit share it as windows, of minWindowBytes at least.
	fetchBytes     = 32 << 20
	minWindowBytes = 64 << 10
)

// group is a row group that is being read. Its chunks, of step rows each, share
// it across goroutines.
//
// Pages can only be decoded in order, so each column has one cursor. A worker that
// needs a later chunk than the cursor is at decodes the pieces in between too, and
// leaves them for their own workers. Workers thus run in parallel on different
// columns, and nothing is decoded twice. A piece lives until its chunk and all
// before it are released.
type group struct {
	groupInfo
	file   *file
	number int // from 1
	step   int64
	// oldest is the first chunk that is not released.
	oldest atomic.Int64

	// mu is never held together with a column's lock.
	mu       sync.Mutex
	released map[int64]bool // the chunks after oldest that are
	open     []*column      // by leaf; nil until a decoder needs it
	spans    []*span
}

// span is bytes of the file that the first column to need them fetches.
type span struct {
	start, end int64
	once       sync.Once
	bytes      buffer[byte]
	err        error
}

type column struct {
	mu     sync.Mutex
	cursor cursor
	span   *span // nil once the cursor has it, and for a column read by window
	// pieces are those of the chunks from first on. The cursor is at their end.
	pieces []*piece
	first  int64
	err    error // of the chunk that the cursor is at
}

func newGroup(f *file, index int, step int64) *group {
	return &group{groupInfo: f.groups[index], file: f, number: index + 1, step: step, released: map[int64]bool{}}
}

func (g *group) chunks() int64 { return (g.rows + g.step - 1) / g.step }

func (g *group) rowsOf(chunk int64) int { return int(min(g.step, g.rows-chunk*g.step)) }

// columnsOf returns the columns of leaves, and plans the reads of those that are new.
func (g *group) columnsOf(dst []*column, leaves []*leaf) []*column {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open == nil {
		g.open = make([]*column, len(g.columns))
	}
	var last *span
	room := int64(fetchBytes)
	for _, l := range leaves {
		if g.open[l.index] == nil {
			c := g.newColumn(l, min(max(fetchBytes/len(leaves), minWindowBytes), spanBytes))
			g.open[l.index] = c
			switch start, end := c.cursor.pages.pos, c.cursor.pages.end; {
			case c.err != nil:
			case last != nil && start >= last.start && start-last.end <= gapBytes && end-last.start <= spanBytes && end-last.end <= room:
				room -= max(0, end-last.end)
				c.span, last.end = last, max(last.end, end)
			case end-start <= min(room, spanBytes):
				last, room = &span{start: start, end: end}, room-(end-start)
				c.span, g.spans = last, append(g.spans, last)
			}
		}
		dst = append(dst, g.open[l.index])
	}
	return dst
}

func (g *group) newColumn(l *leaf, readSize int) *column {
	info := g.columns[l.index]
	c := &column{cursor: cursor{leaf: l, codec: info.codec, unread: info.values, pages: pages{
		source: g.file.source, readSize: readSize,
		pos: info.start, end: min(info.start+info.size+headerSlack, g.file.dataEnd),
	}}}
	switch {
	case info.refusal != nil:
		c.err = info.refusal
	case l.refusal != nil:
		c.err = l.refusal
	case info.start < int64(len(magic)) || info.size < 0 || info.size > g.file.dataEnd-info.start:
		c.err = fmt.Errorf("its %d bytes at %d lie outside the file's data", info.size, info.start)
	}
	return c
}

// piece returns a column's piece of a chunk. The caller holds the column's lock.
func (g *group) piece(c *column, chunk int64) *piece {
	oldest := g.oldest.Load()
	if chunk < oldest {
		fail("the chunk has been released")
	}
	for ; len(c.pieces) > 0 && c.first < oldest; c.first++ {
		c.pieces[0].free()
		c.pieces[0], c.pieces = nil, c.pieces[1:]
	}
	if c.err == nil && chunk-c.first >= int64(len(c.pieces)) {
		if err := try(func() { g.advance(c, oldest, chunk) }); err != nil {
			c.err = err
			if c.cursor.pageAt > 0 {
				c.err = fmt.Errorf("page at byte %d: %w", c.cursor.pageAt, err)
			}
		}
	}
	if chunk-c.first >= int64(len(c.pieces)) {
		fail("column %.200q: %w", c.cursor.leaf.path(), c.err)
	}
	return c.pieces[chunk-c.first]
}

func (g *group) advance(c *column, oldest, chunk int64) {
	cur := &c.cursor
	if s := c.span; s != nil {
		s.once.Do(func() {
			s.err = try(func() { readAt(g.file.source, s.bytes.extend(int(s.end-s.start)), s.start) })
		})
		if s.err != nil {
			panic(fault{s.err})
		}
		cur.pages.ahead, c.span = s.bytes[cur.pages.pos-s.start:cur.pages.end-s.start], nil
	}
	if c.first < oldest {
		cur.skip((oldest - c.first) * g.step)
		c.first = oldest
	}
	for next := c.first + int64(len(c.pieces)); next <= chunk; next++ {
		p := &piece{}
		cur.read(p, g.rowsOf(next))
		p.finish(cur.leaf)
		if next == g.chunks()-1 {
			if cur.left > 0 || cur.unread > 0 {
				fail("the column has more rows than its row group")
			}
			cur.stop()
		}
		c.pieces = append(c.pieces, p)
	}
}

// release ends the life of a chunk. After the last, no worker is left in the group.
func (g *group) release(chunk int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.released[chunk] = true
	for g.released[g.oldest.Load()] {
		delete(g.released, g.oldest.Add(1)-1)
	}
	if g.oldest.Load() < g.chunks() {
		return
	}
	for _, c := range g.open {
		if c == nil {
			continue
		}
		for _, p := range c.pieces {
			p.free()
		}
		c.cursor.stop()
		if c.cursor.dictionary != nil {
			c.cursor.dictionary.free()
		}
	}
	for _, s := range g.spans {
		s.bytes.free()
	}
	g.open, g.spans = nil, nil
}
