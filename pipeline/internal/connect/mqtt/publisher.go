package mqtt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// sendBytes is about the most that is gathered for one write to the socket.
const sendBytes = 64 << 10

// batch is one call of Write.
type batch struct {
	ctx     context.Context
	out     *pipeline.Output
	confirm func(error)
	unwatch func() bool
	// sent and safe count parts from the first.
	sent, safe int
}

// publisher is the goroutine that sends a writer's batches, without waiting for one to be
// confirmed before it sends the next. Its first error fails every batch that it holds, and ends it.
type publisher struct {
	*writer
	batches chan *batch
	done    chan struct{}
	cancel  context.CancelCauseFunc

	pending []*batch
	// answered says, for each part that is sent and not yet safe, whether the broker has
	// confirmed it. Their packet ids are consecutive, and follow those of the safeParts before them.
	answered  []bool
	safeParts int
	// progress is when a part last became safe, or the wait for one began.
	progress time.Time
	buffer   []byte
}

// startPublisher connects when it first needs to, if l is nil.
func startPublisher(w *writer, l *link) *publisher {
	ctx, cancel := context.WithCancelCause(context.Background())
	p := &publisher{writer: w, batches: make(chan *batch), done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(p.done)
		defer cancel(nil)
		err := p.run(ctx, l)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		for len(p.pending) > 0 {
			p.settle(w.broker.fault(err))
		}
	}()
	return p
}

var errClosed = refuse("the writer is closed")

func (p *publisher) run(ctx context.Context, l *link) (err error) {
	defer refusePanic(&err)
	backoff := sleep.Backoff{Least: firstRetry, Most: slowestRetry, Jitter: true}
	for {
		if l == nil {
			if len(p.pending) == 0 {
				if err := p.take(<-p.batches); err != nil {
					return err
				}
			}
			l, err = p.dial(ctx)
		}
		if l != nil {
			err = p.serve(ctx, l)
			l = nil
			if p.safeParts > 0 {
				backoff.Reset()
			}
			p.answered, p.safeParts = nil, 0
		}
		switch {
		case isRefusal(err) || ctx.Err() != nil:
			return err
		case len(p.pending) == 0:
			continue
		case time.Since(p.progress) > p.patience:
			return fmt.Errorf("nothing was confirmed for %v: %w", p.patience, err)
		}
		p.env.Logger.Warn("connecting to the broker again", "error", p.broker.fault(err))
		for _, b := range p.pending {
			b.sent = b.safe
			b.out.Refused = slices.DeleteFunc(b.out.Refused, func(r pipeline.Refusal) bool { return r.Part >= b.safe })
		}
		if sleep.For(ctx, backoff.Next()) != nil {
			return ctx.Err()
		}
	}
}

func (p *publisher) take(b *batch) error {
	if b == nil {
		return errClosed
	}
	if len(p.pending) == 0 {
		p.progress = time.Now()
	}
	b.unwatch = context.AfterFunc(b.ctx, func() { p.cancel(b.ctx.Err()) })
	p.pending = append(p.pending, b)
	return nil
}

func (p *publisher) settle(err error) {
	b := p.pending[0]
	p.pending[0], p.pending = nil, p.pending[1:]
	b.unwatch()
	b.confirm(err)
}

// answer is the part of a packet that a publisher needs.
type answer struct {
	kind, code byte
	id         uint16
}

func (p *publisher) serve(ctx context.Context, l *link) error {
	defer context.AfterFunc(ctx, l.close)()
	window := p.window(l)
	// There is room for every answer, so the broker never waits for us while we wait for it.
	answers := make(chan answer, window)
	var broken error
	go func() {
		defer close(answers)
		defer refusePanic(&broken)
		for broken == nil {
			var got packet
			got, broken = l.receive()
			if broken == nil && got.kind != v5.PINGRESP {
				answers <- answer{got.kind, got.code, got.id}
			}
		}
	}()
	defer l.leave(func() {
		for range answers {
			continue
		}
	})

	check := time.NewTicker(p.patience / 4)
	defer check.Stop()
	for {
		if err := p.send(l, window); err != nil {
			return err
		}
		batches := p.batches
		if n := len(p.pending); n > 0 && p.pending[n-1].sent < len(p.pending[n-1].out.Parts) {
			batches = nil
		}
		var err error
		select {
		case b := <-batches:
			err = p.take(b)
		case a, ok := <-answers:
			if !ok {
				return broken
			}
			for err = p.note(a); err == nil && len(answers) > 0; {
				err = p.note(<-answers)
			}
		case <-check.C:
			if len(p.pending) > 0 && time.Since(p.progress) > p.patience {
				err = errors.New("the broker does not answer")
			}
		}
		if err != nil {
			p.buffer = p.buffer[:0]
			return err
		}
	}
}

// send writes the buffer, and as many parts as the window takes.
func (p *publisher) send(l *link, window int) error {
	limit := maxWireBytes
	if most := l.connack.properties.MaximumPacketSize; most != nil {
		limit = int(min(*most, maxWireBytes))
	}
	for {
		for _, b := range p.pending {
			for ; b.sent < len(b.out.Parts) && len(p.answered) < window && len(p.buffer) < sendBytes; b.sent++ {
				before := len(p.buffer)
				line := bytes.TrimSuffix(b.out.PartData(b.sent), []byte("\n"))
				p.buffer = appendPublish(p.buffer, p.broker.v5, p.topicOf(b, b.sent), p.qos, uint16((p.safeParts+len(p.answered))%maxPacketID+1), line)
				size := len(p.buffer) - before
				if size > limit {
					p.buffer = p.buffer[:before]
					reason := fmt.Sprintf("a message of %d bytes is over the broker's limit of %d", size, limit)
					b.out.Refused = append(b.out.Refused, pipeline.Refusal{Part: b.sent, Reason: reason})
				}
				p.answered = append(p.answered, p.qos == 0 || size > limit)
			}
		}
		if len(p.buffer) == 0 {
			if len(p.answered) == 0 || !p.answered[0] {
				return nil
			}
			p.markSafe() // A refused part awaits no answer.
			continue
		}
		err := l.send(p.buffer)
		p.buffer = p.buffer[:0]
		if cap(p.buffer) > 4*sendBytes {
			p.buffer = nil
		}
		if err != nil {
			return err
		}
		p.markSafe()
	}
}

func (p *publisher) note(a answer) error {
	i := (int(a.id) - 1 - p.safeParts%maxPacketID + maxPacketID) % maxPacketID
	switch {
	case a.id == 0 || i >= len(p.answered):
		return errors.New("the broker answered a message that was not sent")
	case a.code >= 0x80:
		return p.noteRefusal(i, a.code)
	case p.qos == 2 && a.kind == v5.PUBREC:
		p.buffer = appendAck(p.buffer, v5.PUBREL, a.id)
	case p.qos == 2 && a.kind == v5.PUBCOMP, p.qos == 1 && a.kind == v5.PUBACK:
		p.answered[i] = true
		p.markSafe()
	default:
		return errMalformed
	}
	return nil
}

// markSafe counts the confirmed parts at the front as safe.
func (p *publisher) markSafe() {
	for len(p.answered) > 0 && p.answered[0] {
		p.answered, p.progress = p.answered[1:], time.Now()
		p.safeParts++
		b := p.pending[0]
		b.safe++
		if b.safe == len(b.out.Parts) {
			p.settle(nil)
		}
	}
}
