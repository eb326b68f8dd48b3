//go:build cgo && !nokafka

package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// Sink returns the sink that produces what the encoders make. It must be the
// runner's last. A part goes to the route of its label or to the output topic,
// with the key of its message, or with its own if the output has Keys.
// A dead part sends its message to the dead-letter
// topic, and so does a part that its topic can never take, which is also listed in the
// output's Refused. Keys hash as in the Java client, and output with no key goes to the
// partition of its input, modulo the topic's count.
func (c *Client) Sink(keep []string, newEncoder func(*host.Ruleset, []string) (pipeline.Encoder, error)) pipeline.Sink {
	return &sink{Client: c, keep: keep, newEncoder: newEncoder}
}

type sink struct {
	*Client
	keep       []string
	newEncoder func(*host.Ruleset, []string) (pipeline.Encoder, error)
}

func (s *sink) Keep() []string { return s.keep }

func (s *sink) NewEncoder(rules *host.Ruleset, kept []string) (pipeline.Encoder, error) {
	return s.newEncoder(rules, kept)
}

func (s *sink) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	work := out.Work
	if s.config.DLQTopic == "" && !s.config.SkipBad {
		if fault := firstFault(out); fault != nil {
			confirm(s.stopAt(ctx, out, *fault))
			return
		}
	}
	s.send(ctx, out, len(work.Chunk.Messages), confirm)
}

// send produces the output of the work's first messages.
func (s *sink) send(ctx context.Context, out *pipeline.Output, messages int, confirm func(error)) {
	domain, metadata := out.Work.Domain, out.Work.Chunk.Metadata
	first, last := metadata[0].Offset, metadata[max(messages, 1)-1].Offset
	s.locked(func() {
		if l := s.groups[domain]; l != nil {
			l.reach(out.Work, messages, func(p *partition, offset int64) { p.written = offset })
			l.divided = out.Work.Whole
		}
	})
	s.sender.send(ctx, out, messages, func(err error) {
		if err != nil {
			err = s.judge(ctx, domain, fmt.Errorf("%s: offsets %d to %d: %w", domain.Name, first, last, err))
		}
		confirm(err)
	})
}

// judge returns a failure that stops the run. Work that fails otherwise has a
// revoked domain, so it is not acknowledged and will be read again.
func (s *sink) judge(ctx context.Context, domain *pipeline.Domain, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case permanent(err):
	case ctx.Err() != nil:
		return ctx.Err()
	case domain.Revoked():
		return nil
	case s.config.ExactlyOnce:
		domain.Revoke()
		s.spoiled = err
		s.nudge()
		return nil
	}
	return s.journal.secrets.Error(err)
}

// firstFault returns that of the first message that is a dead letter, or nil.
func firstFault(out *pipeline.Output) (first *pipeline.Fault) {
	for _, part := range out.Parts {
		if part.Fault != nil && (first == nil || part.Message < first.Message) {
			first = part.Fault
		}
	}
	return first
}

// stopAt finishes all that comes before a bad message, and returns its fault.
// It returns nil if the partition has gone, since then the message comes again.
func (s *sink) stopAt(ctx context.Context, out *pipeline.Output, fault pipeline.Fault) error {
	work, message := out.Work, fault.Message
	offset := work.Chunk.Metadata[message].Offset
	// The fault cancels every write in flight, so those must land first.
	landed := func(p *partition) bool {
		// Earlier pieces of this work have landed, though only the whole would be acknowledged.
		return p.whole() || p.group.domain.Revoked() || work.Whole != nil && p.group.divided == work.Whole
	}
	for !s.all(landed) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		time.Sleep(time.Millisecond)
	}
	// A part that sums up the batch cannot be cut, so then all of it stays undone.
	summary := func(p pipeline.Part) bool { return p.Message < 0 && s.sender.route(p.Label) != nil }
	if !slices.ContainsFunc(out.Parts, summary) {
		done := make(chan error, 1)
		s.send(ctx, out, message, func(err error) { done <- err })
		if err := <-done; err != nil {
			return err
		}
		s.locked(func() {
			if l := s.groups[work.Domain]; l != nil && !work.Domain.Revoked() {
				for _, p := range l.members {
					p.confirmed = max(p.confirmed, p.written)
				}
			}
		})
	}
	if work.Domain.Revoked() {
		return nil
	}
	log := work.Log(message)
	fault.Location = pipeline.Location{Origin: Partition{log.Topic, log.Partition}.String(), MessageOffset: offset, InLog: true}
	return fmt.Errorf("%w (not committed; name a dead-letter topic, or skip bad messages)", &fault)
}
