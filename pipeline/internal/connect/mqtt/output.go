package mqtt

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

type output struct {
	env    connect.Env
	broker *broker
	topic  string
	qos    byte
	// varies says that each part's label is its topic.
	varies bool
	// patience is how long a writer goes on without a confirmation.
	patience time.Duration
}

// NewOutput checks a sink.
func NewOutput(env connect.Env, sink connect.SinkDefinition) (connect.Output, error) {
	env.Logger = cmp.Or(env.Logger, slog.New(slog.DiscardHandler))
	o := &output{env: env, topic: sink.Topic, patience: 30 * time.Second}
	var err error
	if o.broker, err = newBroker(env.Connection); err != nil {
		return nil, err
	}
	if err := o.CheckDestination(sink.Topic); err != nil {
		return nil, err
	}
	if o.qos, err = checkQoS(sink.QoS); err != nil {
		return nil, err
	}
	return o, nil
}

func (o *output) Open(ctx context.Context) (connect.Writer, error) {
	// A broker throws off the earlier of two clients with one id.
	w := &writer{output: o, id: o.broker.clientID(o.env.Tenant, "out", o.env.Owner, rand.Text()[:10])}
	l, err := w.dial(ctx)
	if err != nil {
		return nil, o.broker.fault(err)
	}
	w.publisher = startPublisher(w, l)
	return w, nil
}

// writer has no session: after a break it sends again whatever is not confirmed.
type writer struct {
	*output
	id        string
	publisher *publisher
}

func (w *writer) dial(ctx context.Context) (*link, error) {
	l, err := w.broker.dial(ctx, w.id, false)
	if err != nil {
		return nil, err
	}
	if most := l.connack.properties.MaximumQOS; most != nil && *most < w.qos {
		l.leave(l.drain)
		return nil, refuse("the broker takes only QoS %d; set qos to that", *most)
	}
	return l, nil
}

// window is how many messages may await the broker's answer.
func (w *writer) window(l *link) int {
	n := 1024
	if most := l.connack.properties.ReceiveMaximum; most != nil && *most > 0 {
		return min(int(*most), cmp.Or(w.broker.maxInflight, n))
	}
	if w.qos == 2 && !w.broker.v5 {
		// A 3.1.1 broker can neither announce its limit nor refuse. Past it, Mosquitto confirms and discards.
		n = 1
	}
	return cmp.Or(w.broker.maxInflight, n)
}

func (w *writer) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	for ctx.Err() == nil {
		select {
		case w.publisher.batches <- &batch{ctx: ctx, out: out, confirm: confirm}:
			return
		case <-w.publisher.done:
			w.publisher = startPublisher(w, nil)
		case <-ctx.Done():
		}
	}
	confirm(ctx.Err())
}

func (w *writer) Close() error {
	close(w.publisher.batches)
	<-w.publisher.done
	return nil
}
