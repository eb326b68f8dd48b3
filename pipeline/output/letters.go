package output

import (
	"bytes"
	"encoding/base64"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// shortText is the length under which a dead letter's reason is never cut.
const shortText = 200

// DeadLetters returns a sink that writes a line of JSON for every rejected
// record, with its place, its reason and its exact bytes. With a nil writer, only
// its encoders are of use, and they fill the output's Parts and Letters too.
func DeadLetters(to io.Writer) pipeline.Sink {
	return logSink{to, func(*host.Ruleset) pipeline.Encoder { return &letterEncoder{inParts: to == nil} }}
}

type letterEncoder struct {
	inParts bool
	record  []byte
}

func (e *letterEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) (err error) {
	for i := range b.Faults {
		l := pipeline.DeadLetter{Fault: b.Faults[i], Time: time.Now(), BatchRow: b.Faults[i].Row - b.FirstRow}
		if e.record, l.Truncated, err = b.AppendRecord(e.record[:0], &l.Fault); err != nil {
			return err
		}
		if e.inParts {
			l.Record = slices.Clone(e.record)
			AddLetter(out, l)
		} else {
			l.Record = e.record
			out.Data = appendLetter(out.Data, &l)
		}
	}
	return nil
}

// AddLetter adds a part with the line of a dead letter.
func AddLetter(out *pipeline.Output, l pipeline.DeadLetter) {
	out.Data, out.Letters = appendLetter(out.Data, &l), append(out.Letters, l)
	out.Parts = append(out.Parts, pipeline.Part{End: len(out.Data), Message: l.Message})
}

func appendLetter(dst []byte, l *pipeline.DeadLetter) []byte {
	dst = jsontext.AppendString(append(appendTimestamp(dst, l.Time), `,"code":`...), l.Code)
	dst = jsontext.AppendString(append(dst, `,"message":`...), l.Reason)
	dst = jsontext.AppendString(append(dst, `,"source":`...), l.Origin)
	refused := l.Code == pipeline.SinkRefused
	if refused {
		dst = appendOffset(append(dst, logVersion...), &l.Location)
		dst = jsontext.AppendString(append(dst, `,"decision":`...), l.Decision)
	} else {
		dst = strconv.AppendInt(append(dst, `,"row_index":`...), l.BatchRow, 10)
		dst = jsontext.AppendString(append(dst, `,"column_name":`...), l.Field)
		dst = strconv.AppendInt(append(dst, logVersion+`,"row":`...), l.Row, 10)
		dst = appendKnown(append(dst, `,"line":`...), l.Line, l.Line > 0)
		dst = appendKnown(append(dst, `,"byte_offset":`...), l.Offset, l.Offset >= 0)
		dst = appendOffset(dst, &l.Location)
	}
	if l.Truncated {
		dst = append(dst, `,"truncated":true`...)
	}
	switch {
	case refused && l.Record == nil:
	case utf8.Valid(l.Record):
		dst = jsontext.AppendString(append(dst, `,"record":`...), l.Record)
	default:
		dst = append(base64.StdEncoding.AppendEncode(append(dst, `,"record_base64":"`...), l.Record), '"')
	}
	return append(dst, '}', '\n')
}

// RefusedLetters returns a dead letter for each of out.Refused. It holds the decision, and
// as its record the whole input message. Only the first letter of a message has that, so
// that the letters of a message with many records do not grow with the square of its size.
func RefusedLetters(out *pipeline.Output) *pipeline.Output {
	letters, given := &pipeline.Output{Work: out.Work}, map[int]bool{}
	for _, refusal := range out.Refused {
		l := pipeline.DeadLetter{Fault: out.Fault(refusal), Time: time.Now(), Decision: bytes.TrimSpace(out.PartData(refusal.Part))}
		if l.Message >= 0 && !given[l.Message] {
			given[l.Message] = true
			l.Record, _, _ = out.Work.Message(l.Message)
		}
		AddLetter(letters, l)
	}
	return letters
}

// CutLetter halves the longest text of a dead letter, and reports whether any was left to cut.
func CutLetter(l *pipeline.DeadLetter) bool {
	half := func(text []byte) []byte {
		if utf8.Valid(text) {
			return bytes.ToValidUTF8(text[:len(text)/2], nil)
		}
		return text[:len(text)/2]
	}
	switch longest := max(len(l.Decision), len(l.Record)); {
	case len(l.Reason) > max(longest, len(l.Field), shortText):
		l.Reason = strings.ToValidUTF8(l.Reason[:len(l.Reason)/2], "")
	case len(l.Field) > max(longest, shortText):
		l.Field = strings.ToValidUTF8(l.Field[:len(l.Field)/2], "")
	case longest == 0:
		return false
	case longest == len(l.Decision):
		l.Decision = half(l.Decision)
	default:
		l.Record = half(l.Record)
	}
	l.Truncated = true
	return true
}
