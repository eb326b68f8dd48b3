package output

import (
	"context"
	"io"
	"strconv"
	"time"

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

func appendTimestamp(dst []byte, at time.Time) []byte {
	return strconv.AppendInt(append(dst, `{"ts_ms":`...), at.UnixMilli(), 10)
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
	head := jsontext.AppendString(append(appendTimestamp(nil, time.Now()), `,"ruleset_version":`...), b.Rules.Version())
	head = append(head, `,"batch_row":`...)
	e.prepare(mayHaveOffsets(b), nested)
	return e.each(b, out, func() error {
		dst := strconv.AppendInt(append(out.Data, head...), e.batchRow(), 10)
		dst = append(dst, e.verdict()...)
		dst = strconv.AppendInt(append(dst, logVersion+`,"row":`...), e.row, 10)
		dst, err := e.appendDetails(dst)
		out.Data = append(dst, '}', '\n')
		return err
	})
}
