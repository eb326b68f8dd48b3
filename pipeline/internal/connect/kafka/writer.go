//go:build cgo && !nokafka

package kafka

import (
	"context"

	"github.com/sluice-rules/sluice/pipeline"
)

// Writer sends the parts of outputs to Config.OutputTopic, for work from any source.
// Parts are keyed and placed as by [Client.Sink]. Those that the topic can never take are
// listed in the output's Refused.
type Writer struct{ client *Client }

// NewWriter checks the brokers, the credentials and the topic. ctx bounds only this
// call. The caller must close the writer.
func NewWriter(ctx context.Context, config Config) (*Writer, error) {
	config.SkipBad = true
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	p := &poller{Client: newClient(config)}
	err = p.sender.open(ctx)
	if err == nil {
		err = p.findOutputs(ctx)
	}
	if err != nil {
		p.sender.close()
		return nil, p.journal.secrets.Error(err)
	}
	p.journal.connect()
	return &Writer{p.Client}, nil
}

// Write is that of [pipeline.Sink]. The work's chunk must have Metadata.
func (w *Writer) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	c := w.client
	c.sender.send(ctx, out, len(out.Work.Chunk.Messages), func(err error) { confirm(c.journal.secrets.Error(err)) })
}

// Close fails what is not delivered yet.
func (w *Writer) Close() error {
	w.client.sender.close()
	return nil
}
