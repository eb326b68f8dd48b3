package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

const (
	trailerBytes = 4 + len(magic)
	// tailBytes is read in one go, and holds most footers and all of a small file.
	tailBytes = 256 << 10
	// headerSlack is how far early Java writers understate a column's size: they
	// leave out the header of its dictionary page.
	headerSlack = 100
	// maxGroupRows keeps sums of rows far from overflow.
	maxGroupRows = 1 << 40
)

// file is an input and its footer. It does not change once it is open.
type file struct {
	source io.ReaderAt
	schema *schema
	groups []groupInfo
	// dataEnd is where the footer starts.
	dataEnd int64
}

// groupInfo describes a row group.
type groupInfo struct {
	rows     int64
	expanded int64 // bytes once decompressed, as claimed
	columns  []columnInfo
}

// columnInfo describes one leaf's pages in a row group.
type columnInfo struct {
	start, size, values int64
	codec               int
	// refusal says why the column cannot be read, which matters only if it is used.
	refusal error
}

var (
	errEncrypted = errors.New("encrypted Parquet is not supported: decrypt the file first")
	errElsewhere = errors.New("the values are in another file: read the data files, and not their summary")
)

func readAt(source io.ReaderAt, b []byte, pos int64) {
	if n, err := source.ReadAt(b, pos); n < len(b) {
		if err == nil || errors.Is(err, io.EOF) {
			err = errCutShort
		}
		fail("reading %d bytes at %d: %w", len(b), pos, err)
	}
}

// openFile reads a footer. Files that store the same schema get the same one
// from known.
func openFile(source io.ReaderAt, size int64, known *schemas) *file {
	if size < int64(len(magic)+trailerBytes) {
		fail("%d bytes are too few for a Parquet file", size)
	}
	tail := make([]byte, min(size, tailBytes))
	readAt(source, tail, size-int64(len(tail)))
	if int64(len(tail)) == size {
		source = bytes.NewReader(tail)
	}
	tail, trailer := tail[:len(tail)-trailerBytes], tail[len(tail)-trailerBytes:]
	length := int64(binary.LittleEndian.Uint32(trailer))
	f := &file{source: source, dataEnd: size - int64(trailerBytes) - length}
	switch {
	case string(trailer[4:]) == encryptedMagic:
		panic(fault{errEncrypted})
	case string(trailer[4:]) != magic:
		fail("there is no Parquet footer: the file is cut short, still being written, or not Parquet")
	case f.dataEnd < int64(len(magic)):
		fail("a footer of %d bytes does not fit in a file of %d", length, size)
	case length > maxFooterBytes:
		fail("the footer takes more than %d MiB", maxFooterBytes>>20)
	}
	footer := tail[max(0, int64(len(tail))-length):]
	if missing := int(length) - len(footer); missing > 0 {
		footer = append(make([]byte, missing, length), footer...)
		readAt(source, footer[:missing], f.dataEnd)
	}
	if err := try(func() { f.parse(newThrift(footer), known) }); err != nil {
		fail("footer: %w", err)
	}
	f.checkAlone()
	return f
}

// The field ids here and elsewhere are those of parquet.thrift.
func (f *file) parse(t *thrift, known *schemas) {
	var stored storedSchema
	for id := range t.fields() {
		switch id {
		case 2:
			start := t.input
			t.list(t.skip)
			stored.elements = start[:len(start)-len(t.input)]
		case 4:
			t.list(func() { f.groups = append(f.groups, parseGroup(t)) })
		case 5:
			t.list(func() {
				var key, value []byte
				t.read(into{1: &key, 2: &value})
				switch string(key) {
				case "ARROW:schema":
					stored.hint = value
				case "org.apache.spark.version", "org.apache.spark.sql.parquet.row.metadata", "writer.time.zone":
					stored.int96InUTC = true
				}
			})
		}
	}
	f.schema = known.get(stored)
	for i, g := range f.groups {
		if len(g.columns) != len(f.schema.leaves) {
			fail("row group %d has %d columns where the schema has %d", i+1, len(g.columns), len(f.schema.leaves))
		}
		for j, c := range g.columns {
			leaf := f.schema.leaves[j]
			if c.refusal == nil && (c.values < g.rows || leaf.rep == 0 && c.values != g.rows) {
				fail("row group %d: column %.200q has %d values for %d rows", i+1, leaf.path(), c.values, g.rows)
			}
		}
	}
}

// checkAlone refuses files of like size that were joined end to end. The last
// footer's offsets then lead into the first file, whose pages may well fit them.
func (f *file) checkAlone() {
	end := int64(len(magic))
	for _, g := range f.groups {
		for _, c := range g.columns {
			end = max(end, c.start+c.size)
		}
	}
	if end < 0 || end > f.dataEnd/2+tailBytes || end >= f.dataEnd {
		return
	}
	start := max(0, end-tailBytes)
	around := make([]byte, min(f.dataEnd, end+tailBytes)-start)
	readAt(f.source, around, start)
	if bytes.Contains(around, []byte("\x00"+magic+magic+"\x15")) {
		fail("the input holds several Parquet files: files cannot be joined end to end")
	}
}

func parseGroup(t *thrift) groupInfo {
	g := groupInfo{rows: -1}
	column := func() {
		g.columns = append(g.columns, parseColumn(t))
		if len(g.columns) > maxFields {
			fail("a row group has more than %d columns", maxFields)
		}
	}
	t.read(into{1: func() { t.list(column) }, 2: &g.expanded, 3: &g.rows})
	if g.rows < 0 || g.rows > maxGroupRows || g.rows > 0 && len(g.columns) == 0 {
		fail("a row group of %d rows and %d columns is impossible", g.rows, len(g.columns))
	}
	return g
}

func parseColumn(t *thrift) columnInfo {
	c := columnInfo{values: -1}
	var dictionary int64
	var otherFile []byte
	t.read(into{
		1: &otherFile,
		3: func() { t.read(into{4: &c.codec, 5: &c.values, 7: &c.size, 9: &c.start, 11: &dictionary}) },
		8: func() { c.refusal = errEncrypted },
	})
	if len(otherFile) > 0 && c.refusal == nil {
		c.refusal = errElsewhere
	}
	// Some writers say 0 for "no dictionary".
	if dictionary > 0 && dictionary < c.start {
		c.start = dictionary
	}
	if c.values < 0 && c.refusal == nil {
		fail("a column has no count of values")
	}
	return c
}
