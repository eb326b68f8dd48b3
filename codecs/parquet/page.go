package parquet

import (
	"errors"
	"hash/crc32"
	"io"
)

const pageData, pageDictionary, pageDataV2 = 0, 2, 3

type pageHeader struct {
	kind, size, storedSize int
	hasChecksum            bool
	checksum               uint32
	// values counts nulls too.
	values, encoding int
	// A version 1 page names the encodings of its levels. A version 2 page gives
	// their sizes, and never compresses them.
	defEncoding, repEncoding int
	defSize, repSize         int
	uncompressed             bool
}

func parsePageHeader(t *thrift) (h pageHeader) {
	t.read(into{
		1: &h.kind, 2: &h.size, 3: &h.storedSize,
		4: func() { h.hasChecksum, h.checksum = true, uint32(t.int()) },
		5: func() { t.read(into{1: &h.values, 2: &h.encoding, 3: &h.defEncoding, 4: &h.repEncoding}) },
		7: func() { t.read(into{1: &h.values, 2: &h.encoding}) },
		8: func() {
			t.read(into{1: &h.values, 4: &h.encoding, 5: &h.defSize, 6: &h.repSize, 7: func() { h.uncompressed = !t.bool() }})
		},
	})
	return h
}

// pages reads the pages of one column in order, through a window on the file.
type pages struct {
	source io.ReaderAt
	// ahead is the bytes from pos on that have been fetched. They are in window,
	// or else in memory that the row group owns.
	ahead    []byte
	pos, end int64
	window   buffer[byte]
	readSize int
}

// fetch makes n bytes available, or all that are left.
func (p *pages) fetch(n int) {
	have, size := len(p.ahead), int(min(int64(max(n, p.readSize)), p.end-p.pos))
	if have >= min(n, size) {
		return
	}
	if size > cap(p.window) {
		old := p.window
		defer old.free()
		p.window = nil
	}
	copy(p.window.resize(size), p.ahead)
	readAt(p.source, p.window[have:], p.pos+int64(have))
	p.ahead = p.window
}

func (p *pages) skip(n int) {
	p.ahead, p.pos = p.ahead[min(n, len(p.ahead)):], p.pos+int64(n)
}

// header ends the life of the last page's body.
func (p *pages) header() (h pageHeader) {
	for want := 64; ; want = 4 * len(p.ahead) {
		p.fetch(min(want, maxHeaderBytes))
		t := newThrift(p.ahead)
		err := try(func() { h = parsePageHeader(t) })
		if err == nil {
			p.skip(len(p.ahead) - len(t.input))
			break
		}
		if !errors.Is(err, errCutShort) || len(p.ahead) >= maxHeaderBytes || int64(len(p.ahead)) >= p.end-p.pos {
			fail("page header: %w", err)
		}
	}
	if int64(h.storedSize) > p.end-p.pos {
		fail("a page of %d bytes runs past the end of its column", h.storedSize)
	}
	return h
}

func (p *pages) body(h pageHeader) []byte {
	p.fetch(h.storedSize)
	body := p.ahead[:h.storedSize]
	p.skip(h.storedSize)
	if h.hasChecksum && crc32.ChecksumIEEE(body) != h.checksum {
		fail("the page does not match its checksum")
	}
	return body
}
