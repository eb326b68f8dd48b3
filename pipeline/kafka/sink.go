//go:build cgo && !nokafka

package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/kafka/internal/native"
)

const headerPrefix = "sluice."

// Sink returns the sink that produces what the encoders make. It must be the
// runner's last. A part goes to the route of its label or to the output topic,
// with the key of its message, or with its own if the output's Value is a [][]byte
// that runs parallel to the parts. A dead part sends its message to the dead-letter
// topic. Keys hash as in the Java client, and output with no key goes to the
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
		if message, reason := firstDead(out); message >= 0 {
			confirm(s.stopAt(ctx, out, message, reason))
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
		if l := s.lanes[domain]; l != nil {
			l.reach(out.Work, messages, func(p *partition, offset int64) { p.written = offset })
		}
	})
	f := s.sender.start(domain, func(err error) {
		if err != nil {
			err = s.judge(ctx, domain, fmt.Errorf("%s: offsets %d to %d: %w", domain.Name, first, last, err))
		}
		confirm(err)
	})
	s.sender.seal(ctx, f, s.produce(ctx, f, out, messages))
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

func (s *sink) produce(ctx context.Context, f *flight, out *pipeline.Output, messages int) error {
	for _, o := range s.sender.topics {
		o.records.Reset()
	}
	work, end := out.Work, 0
	label, to := "", s.route("")
	keys, rekeyed := out.Value.([][]byte)
	for i, part := range out.Parts {
		start := end
		if end = part.End; part.Message >= messages {
			continue
		}
		if part.Dead {
			if err := s.bury(ctx, f, work, part.Message, out.Data[start:end]); err != nil {
				return undelivered(fmt.Sprintf("the dead letter of offset %d", work.Chunk.Metadata[part.Message].Offset), err)
			}
			continue
		}
		if part.Label != label && len(s.config.Routes) > 0 {
			label, to = part.Label, s.route(part.Label)
		}
		if to != nil {
			var key []byte
			if rekeyed {
				key = keys[i]
			} else if part.Message >= 0 {
				key = work.Chunk.Metadata[part.Message].Key
			}
			to.records.Add(start, end, key, to.partition(key, work, part.Message))
		}
	}
	for _, o := range s.sender.topics {
		if o.records.Len() == 0 {
			continue
		}
		err := s.sender.queue(ctx, f, func(p *native.Producer) (int, error) { return p.Produce(o.name, &o.records, out.Data, f.ticket) })
		if err != nil {
			return undelivered("a decision", err)
		}
	}
	return nil
}

// route is nil for decisions that go nowhere.
func (s *sink) route(label string) *outlet {
	if topic, routed := s.config.Routes[label]; routed {
		return s.sender.topics[topic]
	}
	return s.sender.topics[s.config.OutputTopic]
}

func (o *outlet) partition(key []byte, work *pipeline.Work, message int) int32 {
	if key != nil {
		return native.ByKey
	}
	return work.Log(message).Partition % o.partitions
}

// bury queues a dead letter, if there is a topic for it.
func (s *sink) bury(ctx context.Context, f *flight, work *pipeline.Work, message int, reason []byte) error {
	to := s.sender.topics[s.config.DLQTopic]
	if to == nil {
		return nil
	}
	letter := work.Chunk.Metadata[message]
	letter.Headers = slices.DeleteFunc(slices.Clone(letter.Headers), func(h codecs.Header) bool { return strings.HasPrefix(h.Name, headerPrefix) })
	// A letter is stamped when it is sent. With its message's time, the topic's
	// retention could delete it at once.
	var stamp string
	if !letter.Time.IsZero() {
		stamp = strconv.FormatInt(letter.Time.UnixMilli(), 10)
	}
	for _, h := range [][2]string{
		{"version", "1"},
		{"topic", work.Log(message).Topic},
		{"partition", strconv.Itoa(int(work.Log(message).Partition))},
		{"offset", strconv.FormatInt(letter.Offset, 10)},
		{"timestamp", stamp},
		{"code", faultOf(reason).Code},
		{"reason", string(bytes.TrimSpace(reason))},
	} {
		letter.Headers = append(letter.Headers, codecs.Header{Name: headerPrefix + h[0], Value: []byte(h[1])})
	}
	return s.sender.queue(ctx, f, func(p *native.Producer) (int, error) {
		if err := p.ProduceOne(to.name, to.partition(letter.Key, work, message), work.Chunk.Messages[message], letter, f.ticket|deadBit); err != nil {
			return 0, err
		}
		return 1, nil
	})
}

// faultOf reads a dead part. One that is not JSON is all reason.
func faultOf(reason []byte) *pipeline.Fault {
	var fields struct{ Code, Field, Reason string }
	if json.Unmarshal(reason, &fields) != nil {
		fields.Reason = string(bytes.TrimSpace(reason))
	}
	return &pipeline.Fault{Code: fields.Code, Field: fields.Field, Reason: fields.Reason}
}

// firstDead returns the first message that is a dead letter, or -1.
func firstDead(out *pipeline.Output) (message int, reason []byte) {
	message, start := -1, 0
	for _, part := range out.Parts {
		if part.Dead && (message < 0 || part.Message < message) {
			message, reason = part.Message, out.Data[start:part.End]
		}
		start = part.End
	}
	return message, reason
}

// stopAt finishes all that comes before a bad message, and returns its fault.
// It returns nil if the partition has gone, since then the message comes again.
func (s *sink) stopAt(ctx context.Context, out *pipeline.Output, message int, reason []byte) error {
	work := out.Work
	offset := work.Chunk.Metadata[message].Offset
	// The fault cancels every write in flight, so those must land first.
	for !s.all(func(p *partition) bool { return p.whole() || p.lane.domain.Revoked() }) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		time.Sleep(time.Millisecond)
	}
	// A part that sums up the batch cannot be cut, so then all of it stays undone.
	summary := func(p pipeline.Part) bool { return p.Message < 0 && s.route(p.Label) != nil }
	if !slices.ContainsFunc(out.Parts, summary) {
		done := make(chan error, 1)
		s.send(ctx, out, message, func(err error) { done <- err })
		if err := <-done; err != nil {
			return err
		}
		s.locked(func() {
			if l := s.lanes[work.Domain]; l != nil && !work.Domain.Revoked() {
				l.reach(work, message, func(p *partition, offset int64) { p.confirmed = offset })
			}
		})
	}
	if work.Domain.Revoked() {
		return nil
	}
	fault := faultOf(reason)
	log := work.Log(message)
	fault.Location = pipeline.Location{Origin: Partition{log.Topic, log.Partition}.String(), MessageOffset: offset, InLog: true}
	return fmt.Errorf("%w (not committed; name a dead-letter topic, or skip bad messages)", fault)
}
