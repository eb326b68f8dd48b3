//go:build cgo && !nokafka

package kafka

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

// maxVaryingTopics bounds what a producer holds, and the time that it takes to connect.
const maxVaryingTopics = 256

// CheckDestination implements [connect.VaryingOutput].
func (o topicOutput) CheckDestination(topic string) error { return checkTopic(o.env, topic) }

// OpenVarying implements [connect.VaryingOutput].
func (o topicOutput) OpenVarying(ctx context.Context) (_ connect.Writer, err error) {
	o.config.OutputTopic, o.config.Routes = "", map[string]string{}
	w := &varyingWriter{output: o}
	w.conn, err = newConnection(o.config)
	if err != nil {
		return nil, err
	}
	w.lister, err = native.NewProducer(w.conn.config.producerSettings(), nil, native.Listener{Error: w.conn.note, Log: w.conn.log})
	if err != nil {
		return nil, w.conn.hide(err)
	}
	w.stopTokens, err = w.conn.supplyTokens(ctx, w.conn.config.producerProperties(), w.lister.SetToken)
	if err != nil {
		w.lister.Close()
		return nil, w.conn.hide(err)
	}
	if _, err := w.listTopics(ctx); err != nil {
		_ = w.Close()
		return nil, err
	}
	w.conn.markConnected()
	return w, nil
}

// varyingWriter routes each part to the topic that its label names. A producer's topics are fixed, so
// a batch with a new one waits for the writes before it, and then gets a new producer.
type varyingWriter struct {
	// output has a route for each topic of the producer, which is nil while there is none.
	output   topicOutput
	producer connect.Writer
	writes   sync.WaitGroup

	// lister is a client that only asks which topics exist.
	conn       *connection
	lister     *native.Producer
	stopTokens func()
}

func (w *varyingWriter) listTopics(ctx context.Context) (names map[string]bool, _ error) {
	err := w.conn.retry(ctx, w.conn.config.outputBrokers(), func(wait time.Duration) (err error) {
		names, err = w.lister.TopicNames(wait)
		return err
	})
	return names, w.conn.hide(err)
}

func (w *varyingWriter) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	refused, err := w.addTopics(ctx, out)
	if err != nil || len(refused) == len(out.Parts) {
		out.Refused = refused
		confirm(err)
		return
	}
	// The producer passes over a part that has no route.
	w.writes.Add(1)
	w.producer.Write(ctx, out, func(err error) {
		defer w.writes.Done()
		if err == nil {
			out.Refused = append(out.Refused, refused...)
		}
		confirm(err)
	})
}

// addTopics sees that the producer has the output's topics, and refuses the parts of those that it cannot have.
func (w *varyingWriter) addTopics(ctx context.Context, out *pipeline.Output) (refused []pipeline.Refusal, err error) {
	held, needed := w.output.config.Routes, map[string]string{}
	var existing map[string]bool
	for _, part := range out.Parts {
		if held[part.Label] != "" {
			needed[part.Label] = part.Label
		}
	}
	known := len(needed)
	for i, part := range out.Parts {
		if needed[part.Label] != "" {
			continue
		}
		if existing == nil {
			existing, err = w.listTopics(ctx)
		}
		switch {
		case err != nil:
			return nil, err
		case !existing[part.Label]:
			refused = append(refused, pipeline.Refusal{Part: i, Reason: fmt.Sprintf("topic %q does not exist", part.Label)})
		case len(needed) == maxVaryingTopics:
			refused = append(refused, pipeline.Refusal{Part: i, Reason: fmt.Sprintf("topic %q is one more than the %d that a sink can write at once", part.Label, maxVaryingTopics)})
		default:
			needed[part.Label] = part.Label
		}
	}
	if len(needed) == known {
		return refused, nil
	}
	if len(held)+len(needed)-known <= maxVaryingTopics {
		maps.Copy(needed, held)
	}
	w.writes.Wait()
	w.closeProducer()
	next := w.output
	next.config.Routes = needed
	w.producer, err = next.Open(ctx)
	if err == nil {
		w.output = next
	}
	return refused, err
}

func (w *varyingWriter) closeProducer() {
	if w.producer != nil {
		_ = w.producer.Close() // It cannot fail.
	}
	w.producer, w.output.config.Routes = nil, nil
}

func (w *varyingWriter) Close() error {
	w.closeProducer()
	w.stopTokens()
	w.lister.Close()
	return nil
}
