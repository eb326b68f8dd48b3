//go:build cgo && !nokafka

package kafka

import (
	"context"
	"fmt"

	"github.com/sluice-rules/sluice/pipeline"
)

// Writer sends the parts of outputs to Config.OutputTopic, for work from any source.
// Parts are keyed and placed as by [Client.Sink].
type Writer struct{ sink sink }

// NewWriter checks the brokers, the credentials and the topic. ctx bounds only this
// call. The caller must close the writer.
func NewWriter(ctx context.Context, config Config) (*Writer, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	p := &poller{Client: newClient(config)}
	if err = p.sender.open(); err != nil {
		err = fmt.Errorf("the producer's properties: %w", err)
	} else {
		err = p.countOutputs(ctx)
	}
	if err != nil {
		p.sender.close()
		return nil, p.journal.secrets.Error(err)
	}
	p.journal.connect()
	return &Writer{sink{Client: p.Client}}, nil
}

// Write is that of [pipeline.Sink]. The work's chunk must have Metadata.
func (w *Writer) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	s := &w.sink
	f := s.sender.start(out.Work.Domain, func(err error) { confirm(s.journal.secrets.Error(err)) })
	s.sender.seal(ctx, f, s.produce(ctx, f, out, len(out.Work.Chunk.Messages)))
}

// Close fails what is not delivered yet.
func (w *Writer) Close() error {
	w.sink.sender.close()
	return nil
}
