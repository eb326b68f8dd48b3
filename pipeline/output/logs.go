package output

import (
	"context"
	"encoding/base64"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// logVersion is the format_version of the lines of both logs.
const logVersion = `,"format_version":1`

// logSink writes the lines of each batch with one call, so that processes that
// append to the same file do not cut into each other's lines.
type logSink struct {
	to      io.Writer
	encoder func(*host.Ruleset) pipeline.Encoder
}

func (logSink) Keep() []string { return nil }

func (s logSink) NewEncoder(rules *host.Ruleset, _ []string) (pipeline.Encoder, error) {
	return s.encoder(rules), nil
}

func (s logSink) Write(_ context.Context, out *pipeline.Output, confirm func(error)) {
	confirm(writeSome(s.to, out.Data))
}

func appendTimestamp(dst []byte) []byte {
	return strconv.AppendInt(append(dst, `{"ts_ms":`...), time.Now().UnixMilli(), 10)
}

// DeadLetters returns a sink that writes a line of JSON for every rejected
// record, with its place, its reason and its exact bytes.
func DeadLetters(to io.Writer) pipeline.Sink {
	return logSink{to, func(*host.Ruleset) pipeline.Encoder { return new(letterEncoder) }}
}

type letterEncoder struct{ record []byte }

func (e *letterEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	for i := range b.Faults {
		f := &b.Faults[i]
		record, truncated, err := b.AppendRecord(e.record[:0], f)
		if err != nil {
			return err
		}
		e.record = record
		dst := appendTimestamp(out.Data)
		dst = jsontext.AppendString(append(dst, `,"code":`...), f.Code)
		dst = jsontext.AppendString(append(dst, `,"message":`...), f.Reason)
		dst = jsontext.AppendString(append(dst, `,"source":`...), f.Origin)
		dst = strconv.AppendInt(append(dst, `,"row_index":`...), f.Row-b.FirstRow, 10)
		dst = jsontext.AppendString(append(dst, `,"column_name":`...), f.Field)
		dst = strconv.AppendInt(append(dst, logVersion+`,"row":`...), f.Row, 10)
		dst = appendKnown(append(dst, `,"line":`...), f.Line, f.Line > 0)
		dst = appendKnown(append(dst, `,"byte_offset":`...), f.Offset, f.Offset >= 0)
		dst = appendOffset(dst, &f.Location)
		if truncated {
			dst = append(dst, `,"truncated":true`...)
		}
		out.Data = append(appendRecord(dst, record), '}', '\n')
	}
	return nil
}

func appendRecord(dst, record []byte) []byte {
	if utf8.Valid(record) {
		return jsontext.AppendString(append(dst, `,"record":`...), record)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `,"record_base64":"`...), record), '"')
}

func appendKnown(dst []byte, n int64, known bool) []byte {
	if !known {
		return append(dst, "null"...)
	}
	return strconv.AppendInt(dst, n, 10)
}

// DecisionLog returns a sink that writes a line of JSON for every decision, with
// the time and the version of the rules.
func DecisionLog(to io.Writer) pipeline.Sink {
	return logSink{to, func(rules *host.Ruleset) pipeline.Encoder {
		return &logEncoder{lineEncoder{selection: newSelection(rules, nil, Options{})}}
	}}
}

type logEncoder struct{ lineEncoder }

func (e *logEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	head := jsontext.AppendString(append(appendTimestamp(nil), `,"ruleset_version":`...), b.Rules.Version())
	head = append(head, `,"batch_row":`...)
	return e.each(b, out, func(index int, row int64, d host.Decision) error {
		dst := strconv.AppendInt(append(out.Data, head...), row-b.FirstRow, 10)
		dst = append(dst, e.verdict(d)...)
		dst = strconv.AppendInt(append(dst, logVersion+`,"row":`...), row, 10)
		dst, err := e.appendDetails(dst, b, index)
		out.Data = append(dst, '}', '\n')
		return err
	})
}
