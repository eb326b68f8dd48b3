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

// lineEncoder renders decisions-jsonl. A rule set gives few distinct decisions,
// so all that follows the row number is rendered once and then copied.
type lineEncoder struct {
	*selection
	// verdicts grows with its misses, since a server has an encoder for each of many small jobs.
	verdicts []verdict
	misses   int
	// terse leaves out winning_rule_id when no rule won.
	terse bool
}

type verdict struct {
	decision host.Decision
	text     []byte
}

func newLineEncoder(s *selection) pipeline.Encoder { return &lineEncoder{selection: s} }

func (e *lineEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	dst := out.Data
	detailed := e.MatchedRules || len(e.Keep) > 0 || e.WithSource || len(b.Work.Chunk.Metadata) > 0
	var number counter
	err := e.each(b, out, func(index int, row int64, d host.Decision) (err error) {
		dst = append(dst, `{"row":`...)
		dst = append(dst, number.text(row)...)
		dst = append(dst, e.verdict(d)...)
		if detailed || b.Result.HasCaveats(index) {
			dst, err = e.appendDetails(dst, b, index)
		}
		dst = append(dst, '}', '\n')
		return err
	})
	out.Data = dst
	return err
}

// verdict returns the keys from matched to winning_rule_id, after a comma.
func (e *lineEncoder) verdict(d host.Decision) []byte {
	const golden = 0x9e3779b97f4a7c15
	if e.misses >= len(e.verdicts) && len(e.verdicts) < maxVerdicts {
		e.verdicts, e.misses = make([]verdict, max(4*len(e.verdicts), 32)), 0
	}
	hash := (math.Float64bits(d.Score)>>32 ^ uint64(d.Rule+1)*golden) * golden >> 32
	v := &e.verdicts[hash*uint64(len(e.verdicts))>>32]
	if v.decision != d || v.text == nil {
		e.misses++
		text := strconv.AppendBool(append(v.text[:0], `,"matched":`...), d.Matched)
		text = jsontext.AppendString(append(text, `,"decision":`...), e.labels[d.Label])
		text = jsontext.AppendFloat(append(text, `,"score":`...), d.Score, 64)
		text = jsontext.AppendString(append(text, `,"risk_band":`...), d.Band.String())
		if d.Rule >= 0 || !e.terse {
			text = jsontext.AppendString(append(text, `,"winning_rule_id":`...), e.winner(d))
		}
		*v = verdict{d, text}
	}
	return v.text
}

func (e *lineEncoder) appendDetails(dst []byte, b *pipeline.Batch, index int) ([]byte, error) {
	if e.WithSource || len(b.Work.Chunk.Metadata) > 0 {
		at := b.Locate(index, 0)
		dst = appendOffset(dst, &at)
		if e.WithSource {
			dst = jsontext.AppendString(append(dst, `,"source":`...), at.Origin)
			dst = appendKnown(append(dst, `,"line":`...), at.Line, hasLine(&at))
		}
	}
	return e.appendEvidence(dst, b, index)
}

// appendEvidence adds the rules that matched, the caveats and the kept fields.
func (e *lineEncoder) appendEvidence(dst []byte, b *pipeline.Batch, index int) ([]byte, error) {
	if e.MatchedRules {
		e.explain(b.Result, index)
		dst = e.appendIDs(append(dst, `,"matched_rules":`...), e.matched)
		dst = appendStrings(append(dst, `,"reason_codes":`...), e.codes)
	}
	if b.Result.HasCaveats(index) {
		dst = e.appendCaveats(dst, b.Result, index)
	}
	if len(e.Keep) == 0 {
		return dst, nil
	}
	return e.appendEvent(append(dst, `,"event":`...), b, index)
}

// appendOffset adds the key offset for a record that came from a log.
func appendOffset(dst []byte, at *pipeline.Location) []byte {
	if !at.InLog {
		return dst
	}
	return strconv.AppendInt(append(dst, `,"offset":`...), at.MessageOffset, 10)
}

// hasLine is false in a log, where lines count within a message and not the file.
func hasLine(at *pipeline.Location) bool { return at.Line > 0 && !at.InLog }

func (s *selection) appendIDs(dst []byte, rules []int) []byte {
	dst = append(dst, '[')
	for i, rule := range rules {
		dst = jsontext.AppendString(appendComma(dst, i), s.rules[rule].ID)
	}
	return append(dst, ']')
}

// appendEvent appends the kept fields as an object, or the whole record.
func (s *selection) appendEvent(dst []byte, b *pipeline.Batch, index int) (_ []byte, err error) {
	if s.Keep[0] == pipeline.KeepAll {
		return s.appendKept(dst, b, index, 0)
	}
	dst = append(dst, '{')
	for i, path := range s.Keep {
		dst = appendKey(appendComma(dst, i), path)
		if dst, err = s.appendKept(dst, b, index, i); err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}

// appendKept appends the value of Keep[i] as JSON.
func (s *selection) appendKept(dst []byte, b *pipeline.Batch, index, i int) ([]byte, error) {
	if s.Keep[i] == pipeline.KeepAll {
		return b.Rows.AppendJSON(dst, index)
	}
	return b.Rows.AppendKept(dst, index, s.fields[i])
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
