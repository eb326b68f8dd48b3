package parquet

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/sluice-rules/sluice/codecs"
)

const (
	// levelBlock is how many levels of a repeated column are looked at together.
	levelBlock = 4096
	// skipBlock is how many rows are decoded together only to be dropped.
	skipBlock = 4096
)

// cursor decodes one column of one row group, from its first row to its last.
type cursor struct {
	leaf  *leaf
	codec int
	pages pages
	// allowance is that of the decoder that holds the column.
	allowance *codecs.Allowance
	// unread counts the entries in the pages to come, and left those in the
	// current page. An entry is a value, a null or an empty list.
	unread int64
	left   int
	pageAt int64

	dictionary *dictionary
	expanded   buffer[byte]
	reps, defs hybrid
	values     pageValues
	// pending is the repetition levels, in block, of the page's next entries.
	pending []byte
	block   buffer[byte]
}

// read appends whole rows to p.
func (c *cursor) read(p *piece, rows int) {
	if c.leaf.rep > 0 {
		c.readRepeated(p, rows)
		return
	}
	for rows > 0 {
		if c.left == 0 {
			c.nextPage(0)
		}
		n := min(rows, c.left)
		c.readEntries(p, n)
		rows -= n
	}
}

// readRepeated reads up to the start of the next row, which may be pages away.
func (c *cursor) readRepeated(p *piece, rows int) {
	for c.left > 0 || c.unread > 0 {
		if c.left == 0 {
			c.nextPage(0)
		}
		if len(c.pending) == 0 {
			c.pending = c.block.resize(min(c.left, levelBlock))
			readLevels(&c.reps, c.pending, c.leaf.rep)
		}
		if len(p.reps) == 0 && c.pending[0] != 0 {
			fail("the column starts in the middle of a row")
		}
		n := 0
		for ; n < len(c.pending); n++ {
			if c.pending[n] == 0 {
				if rows == 0 {
					break
				}
				rows--
			}
		}
		copy(p.reps.extend(n), c.pending)
		c.readEntries(p, n)
		c.pending = c.pending[n:]
		if len(c.pending) > 0 {
			return
		}
	}
	if rows > 0 {
		fail("the column has fewer rows than its row group")
	}
}

// skip passes over rows. Whole pages of a column without lists stay compressed.
func (c *cursor) skip(rows int64) {
	for rows > 0 {
		n := min(rows, skipBlock)
		if c.leaf.rep == 0 {
			if c.left == 0 {
				rows -= c.nextPage(rows)
			}
			n = min(n, rows, int64(c.left))
		}
		var p piece
		c.read(&p, int(n))
		p.free()
		rows -= n
	}
}

func readLevels(h *hybrid, dst []byte, limit byte) {
	readHybrid(h, dst)
	if limit&(limit+1) != 0 && bytes.Count(dst, []byte{limit}) < len(dst) && slices.Max(dst) > limit {
		fail("a level is above the %d that the schema allows", limit)
	}
}

// readEntries reads all but the repetition levels of n entries of the page.
func (c *cursor) readEntries(p *piece, n int) {
	c.allowance.Spend(n * (2 + max(c.leaf.stored, c.leaf.size, 4)))
	c.left -= n
	if c.leaf.def > 0 {
		defs := p.defs.extend(n)
		readLevels(&c.defs, defs, c.leaf.def)
		n = bytes.Count(defs, []byte{c.leaf.def})
	}
	switch {
	case n == 0:
	case c.values.encoding != encodingDictionary:
		p.inline()
		c.values.read(&p.values, n)
	case c.dictionary == nil:
		fail("the page refers to a dictionary, but the column has none")
	case c.leaf.stored == 0 && c.leaf.convert == nil && len(p.indexes) == p.count && (c.dictionary.width == 0 || c.leaf.rep > 0):
		// Long text and the text of lists stay as indexes, since they could expand to any size.
		p.dictionary = c.dictionary
		c.values.indexes(p.indexes.extend(n), c.dictionary.size)
	default:
		indexes := c.values.scratch.resize(n)
		c.values.indexes(indexes, c.dictionary.size)
		c.dictionary.lookUp(&p.values, indexes, c.leaf.stored)
	}
	p.count += n
}

// nextPage opens the next page that has entries. It first passes over pages with
// up to skippable entries in all, and returns how many those had. If they had just
// that many, no page is open.
func (c *cursor) nextPage(skippable int64) (skipped int64) {
	for c.left == 0 && (skipped == 0 || skipped < skippable) {
		c.pageAt = c.pages.pos
		switch h := c.pages.header(); {
		case h.kind == pageDictionary:
			c.readDictionary(h)
		case h.kind != pageData && h.kind != pageDataV2:
			c.pages.skip(h.storedSize)
		case int64(h.values) > c.unread:
			fail("the page has %d values, where the column has %d left", h.values, c.unread)
		case int64(h.values) <= skippable-skipped:
			c.pages.skip(h.storedSize)
			c.unread, skipped = c.unread-int64(h.values), skipped+int64(h.values)
		default:
			c.openPage(h)
		}
	}
	return skipped
}

func (c *cursor) readDictionary(h pageHeader) {
	if c.dictionary != nil {
		fail("the column has a second dictionary")
	}
	if h.encoding != encodingPlain && h.encoding != encodingPlainDictionary {
		fail("encoding %d is not supported for a dictionary", h.encoding)
	}
	c.allowance.Spend(2*h.size + 4*h.values)
	c.dictionary = &dictionary{size: h.values}
	body := expand(c.codec, &c.expanded, c.pages.body(h), h.size)
	if h.values > 8*len(body) {
		fail("%d bytes cannot hold a dictionary of %d values", len(body), h.values)
	}
	c.dictionary.data.grow(len(body))
	c.values.reset(c.leaf, encodingPlain, body)
	c.values.read(&c.dictionary.values, h.values)
	if c.leaf.stored == 0 {
		c.dictionary.measure()
	}
	// The pages that follow are mostly far smaller, and another column can use the room.
	c.expanded.free()
}

func (c *cursor) openPage(h pageHeader) {
	c.allowance.Spend(max(h.size-cap(c.expanded), 0))
	body := input(c.pages.body(h))
	if h.kind == pageData {
		body = expand(c.codec, &c.expanded, body, h.size)
		c.reps = takeLevels(&body, h.repEncoding, h.values, c.leaf.rep)
		c.defs = takeLevels(&body, h.defEncoding, h.values, c.leaf.def)
	} else {
		c.reps = hybrid{in: body.take(h.repSize), width: uint(bits.Len8(c.leaf.rep))}
		c.defs = hybrid{in: body.take(h.defSize), width: uint(bits.Len8(c.leaf.def))}
		if !h.uncompressed {
			body = expand(c.codec, &c.expanded, body, h.size-h.repSize-h.defSize)
		}
	}
	c.values.reset(c.leaf, h.encoding, body)
	c.left, c.unread = h.values, c.unread-int64(h.values)
}

func takeLevels(body *input, encoding, n int, limit byte) hybrid {
	width := bits.Len8(limit)
	switch {
	case limit == 0:
		return hybrid{}
	case encoding == encodingBitPacked:
		return repack(body.take((n*width+7)/8), n, uint(width))
	case encoding != encodingRLE:
		fail("encoding %d is not supported for levels", encoding)
	}
	return hybrid{in: body.prefixed(), width: uint(width)}
}

// stop frees all but the dictionary, which pieces refer to.
func (c *cursor) stop() {
	c.pages.window.free()
	c.expanded.free()
	c.block.free()
	c.values.scratch.free()
}
