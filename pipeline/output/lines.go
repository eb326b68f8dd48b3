package output

import (
	"math"
	"strconv"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// maxVerdicts bounds the cache of rendered decisions.
const maxVerdicts = 2048

// verdictCache holds the text of the verdict keys. A rule set gives few distinct
// decisions, so each is rendered once and then copied.
type verdictCache struct {
	// entries grows with its misses, since a server has an encoder for each of many small jobs.
	entries []verdict
	misses  int
}

type verdict struct {
	decision host.Decision
	text     []byte
}

// find returns the entry of a decision. If that is new, its text is empty and the caller fills it.
func (c *verdictCache) find(d *host.Decision) *verdict {
	const golden = 0x9e3779b97f4a7c15
	if c.misses >= len(c.entries) && len(c.entries) < maxVerdicts {
		c.entries, c.misses = make([]verdict, max(4*len(c.entries), 32)), 0
	}
	hash := (math.Float64bits(d.Score)>>32 ^ uint64(d.Rule+1)*golden) * golden >> 32
	v := &c.entries[hash*uint64(len(c.entries))>>32]
	if v.decision != *d || v.text == nil {
		c.misses++
		v.decision, v.text = *d, v.text[:0]
	}
	return v
}

// lineEncoder renders decisions-jsonl.
type lineEncoder struct {
	*selection
	verdicts verdictCache
	// terse leaves out a key of the verdict whose text is empty.
	terse bool
}

func newLineEncoder(s *selection) pipeline.Encoder { return &lineEncoder{selection: s} }

func (e *lineEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	e.prepare(mayHaveOffsets(b), nested)
	dst := out.Data
	var number counter
	err := e.each(b, out, func() (err error) {
		dst = append(dst, `{"row":`...)
		dst = append(dst, number.text(e.row)...)
		dst = append(dst, e.verdict()...)
		if len(e.plain) > 0 || e.hasCaveats() {
			dst, err = e.appendDetails(dst)
		}
		dst = append(dst, '}', '\n')
		return err
	})
	out.Data = dst
	return err
}

func mayHaveOffsets(b *pipeline.Batch) bool { return len(b.Work.Chunk.Metadata) > 0 || b.Timers != nil }

// verdict returns the verdict keys, each after a comma.
func (e *lineEncoder) verdict() []byte {
	v := e.verdicts.find(&e.decision)
	if len(v.text) == 0 {
		v.text, _ = e.appendKeys(v.text, verdictKeys, e.terse) // Only the event's keys can fail.
	}
	return v.text
}

func (e *lineEncoder) appendDetails(dst []byte) ([]byte, error) {
	if e.hasCaveats() {
		return e.appendKeys(dst, e.details, false)
	}
	return e.appendKeys(dst, e.plain, false)
}

// appendKeys appends keys of the current decision as JSON, each after a comma.
func (s *selection) appendKeys(dst []byte, keys []key, terse bool) (_ []byte, err error) {
	for i := 0; i < len(keys) && err == nil; i++ {
		k, start, empty := &keys[i], len(dst), false
		dst = append(append(append(dst, ',', '"'), k.name...), '"', ':')
		switch {
		case k.integer != nil:
			n, known := k.integer(s)
			dst, empty = appendKnown(dst, n, known), !known
		case k.boolean != nil:
			yes := k.boolean(s)
			dst, empty = strconv.AppendBool(dst, yes), k.sparse && !yes
		case k.text != nil:
			text := k.text(s)
			dst, empty = jsontext.AppendString(dst, text), text == ""
		case k.list != nil:
			items := k.list(s)
			dst, empty = appendStrings(dst, items), len(items) == 0
		default:
			dst, err = s.appendPlain(dst, k, ',')
		}
		if empty && (k.sparse || terse) {
			dst = dst[:start]
		}
	}
	return dst, err
}

// appendPlain appends a key's value with no quotes or brackets but those of a key that
// holds JSON, and nothing if it has none.
func (s *selection) appendPlain(dst []byte, k *key, listSeparator byte) ([]byte, error) {
	switch {
	case k.integer != nil:
		if n, known := k.integer(s); known {
			dst = strconv.AppendInt(dst, n, 10)
		}
	case k.number != nil:
		dst = jsontext.AppendFloat(dst, k.number(s), 64)
	case k.boolean != nil:
		dst = strconv.AppendBool(dst, k.boolean(s))
	case k.text != nil:
		dst = append(dst, k.text(s)...)
	case k.list != nil:
		for i, item := range k.list(s) {
			if i > 0 {
				dst = append(dst, listSeparator)
			}
			dst = append(dst, item...)
		}
	default:
		return k.json(s, dst)
	}
	return dst, nil
}

// appendOffset adds the key offset for a record that came from a log.
func appendOffset(dst []byte, at *pipeline.Location) []byte {
	if !at.InLog {
		return dst
	}
	return strconv.AppendInt(append(dst, `,"offset":`...), at.MessageOffset, 10)
}

// appendComma goes before the i'th item of a list.
func appendComma(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}

// counter prints numbers that mostly rise by one, by changing the last digit.
type counter struct {
	value  int64
	length int
	digits [20]byte
}

func (c *counter) text(n int64) []byte {
	if n == c.value+1 && c.length > 0 && c.digits[c.length-1] != '9' {
		c.digits[c.length-1]++
	} else {
		c.length = len(strconv.AppendInt(c.digits[:0], n, 10))
	}
	c.value = n
	return c.digits[:c.length]
}
