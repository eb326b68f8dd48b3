package json

import (
	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

type record struct {
	raw   []byte
	place codecs.Place
	// untidy and listsObjects are the scanner's.
	untidy, listsObjects bool
	// bare says that raw was made up around the record's message.
	bare bool
}

// rows implements codecs.Rows.
type rows struct {
	records  []record
	messages [][]byte
	// spans has an entry for each of the kept fields of each record.
	spans  []span
	fields int
}

func (r *rows) Place(row int) codecs.Place { return r.records[row].place }

func (r *rows) Raw(row int) []byte {
	rec := &r.records[row]
	if rec.bare {
		return r.messages[rec.place.Message]
	}
	return rec.raw
}

func (r *rows) AppendJSON(dst []byte, row int) ([]byte, error) {
	rec := &r.records[row]
	return rec.appendValue(dst, rec.raw), nil
}

func (r *rows) AppendKept(dst []byte, row, field int) ([]byte, error) {
	rec, s := &r.records[row], r.spans[row*r.fields:][:r.fields][field]
	if s.end == 0 {
		return append(dst, "null"...), nil
	}
	return rec.appendValue(dst, rec.raw[s.start:s.end]), nil
}

func (r *record) appendValue(dst, value []byte) []byte {
	if r.untidy {
		return jsontext.AppendCompact(dst, value)
	}
	return append(dst, value...)
}
