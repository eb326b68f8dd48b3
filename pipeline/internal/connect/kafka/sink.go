//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// Write is that of the runner's last sink. It gives the output to the producer.
func (c *Client) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	if c.config.DLQTopic == "" && !c.config.SkipBad {
		if first := slices.IndexFunc(out.Parts, func(p pipeline.Part) bool { return p.Fault != nil }); first >= 0 {
			confirm(c.stopAt(ctx, out, *out.Parts[first].Fault))
			return
		}
	}
	c.send(ctx, out, len(out.Work.Chunk.Messages), confirm)
}

// send produces the output of the work's first messages.
func (c *Client) send(ctx context.Context, out *pipeline.Output, messages int, confirm func(error)) {
	domain, metadata := out.Work.Domain, out.Work.Chunk.Metadata
	first, last := out.Work.Position, out.Work.Position
	if len(metadata) > 0 {
		first, last = metadata[0].Offset, metadata[max(messages, 1)-1].Offset
	}
	c.update(domain, func(g *partitionGroup) {
		if out.Work.Passage != nil {
			g.passage = cmp.Or(out.Work.Whole, out.Work)
		}
		g.reach(out.Work, messages, func(p *partition, offset int64) { p.written = offset })
		g.divided = out.Work.Whole
	})
	c.producer.send(ctx, out, messages, func(err error) {
		if err != nil {
			err = c.fatal(ctx, domain, fmt.Errorf("%s: offsets %d to %d: %w", domain.Name, first, last, err))
		}
		confirm(err)
	})
}

// fatal returns a failure that stops the run. Work that fails otherwise has a
// revoked domain, so it is not acknowledged and will be read again.
func (c *Client) fatal(ctx context.Context, domain *pipeline.Domain, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case permanent(err):
	case ctx.Err() != nil:
		return ctx.Err()
	case domain.Revoked():
		return nil
	case c.config.ExactlyOnce:
		domain.Revoke()
		c.failedSend = err
		c.wake.Send()
		return nil
	}
	return c.hide(err)
}

// stopAt finishes all that comes before a bad message, and returns its fault.
// It returns nil if the partition has gone, since then the message comes again.
func (c *Client) stopAt(ctx context.Context, out *pipeline.Output, fault pipeline.Fault) error {
	work := out.Work
	// The fault cancels every write in flight, so those must be delivered first.
	delivered := func(p *partition) bool {
		// Earlier pieces of this work are delivered, though only the whole would be acknowledged.
		return p.allConfirmed() || p.group.domain.Revoked() || work.Whole != nil && p.group.divided == work.Whole
	}
	for !c.all(delivered) {
		if err := sleep.For(ctx, time.Millisecond); err != nil {
			return err
		}
	}
	// A part that sums up the batch cannot be cut, so then all of it stays undone. The same goes
	// for rules with timers, since the note of those that have fired fits only the end of a batch.
	summary := func(p pipeline.Part) bool { return p.Message < 0 && c.producer.route(p.Label) != nil }
	if !slices.ContainsFunc(out.Parts, summary) && !c.config.Timed() {
		done := make(chan error, 1)
		c.send(ctx, out, fault.Message, func(err error) { done <- err })
		if err := <-done; err != nil || work.Domain.Revoked() {
			return err
		}
		c.update(work.Domain, func(g *partitionGroup) {
			for _, p := range g.members {
				p.confirmed = max(p.confirmed, p.written)
			}
		})
	}
	if work.Domain.Revoked() {
		return nil
	}
	log := work.Log(fault.Message)
	fault.Location = pipeline.Location{Origin: Partition{log.Topic, log.Partition}.String(), MessageOffset: fault.MessageOffset, InLog: true}
	return fmt.Errorf("%w (not committed; name a dead-letter topic, or skip bad messages)", &fault)
}
