//go:build cgo && !nokafka

package kafka

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

// produce queues a pending write's messages: all of them, or those in only. It needs s.writing.
func (s *sender) produce(f *pendingWrite, only map[item]bool) error {
	for _, o := range s.topics {
		o.records.Reset()
	}
	s.mu.Lock()
	judged := len(f.verdicts) > 0
	s.mu.Unlock()
	out, work, end := f.out, f.out.Work, 0
	label, to := "", s.route("")
	var refused []int
	var suspects int
	for i, part := range out.Parts {
		start := end
		end = part.End
		if part.Message >= f.messages || only != nil && !only[item{i, false}] && !only[item{i, true}] {
			continue
		}
		if part.Fault != nil {
			if err := s.sendDeadLetter(f, i, part.Fault.Code, out.Data[start:end]); err != nil {
				return err
			}
			continue
		}
		if part.Label != label && len(s.client.config.Routes) > 0 {
			label, to = part.Label, s.route(part.Label)
		}
		if to == nil {
			continue
		}
		key := out.Key(i)
		if (judged || only != nil || !to.takes(key, end-start)) && s.refuse(f, i, to, key) {
			refused = append(refused, i)
			continue
		}
		var group int
		if judged {
			group = s.verdictOn(f, item{i, false}).group
		}
		if group == 1 {
			if err := s.endBatches(f); err != nil {
				return err
			}
		}
		to.records.Add(start, end, key, to.partition(key, work, part.Message), i)
		if group == 0 {
			continue
		}
		suspects++
		if suspects >= group {
			suspects = 0
			if err := s.endBatches(f); err != nil {
				return err
			}
		}
	}
	if err := s.setAside(f, refused); err != nil {
		return err
	}
	if suspects > 0 {
		return s.endBatches(f)
	}
	return s.queueRecords(f)
}

// endBatches queues the outlets' records and waits for all reports, so that no later message shares a batch with them.
func (s *sender) endBatches(f *pendingWrite) error {
	err := s.queueRecords(f)
	for err == nil && f.ctx.Err() == nil && s.awaitsReports(f) {
		time.Sleep(time.Millisecond)
	}
	return err
}

// awaitsReports is false once the pending write or the producer has failed, since then nothing more is sent.
func (s *sender) awaitsReports(f *pendingWrite) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.flights {
		if other.pending > 0 {
			return f.err == nil && !s.resending
		}
	}
	return false
}

// queueRecords empties the outlets.
func (s *sender) queueRecords(f *pendingWrite) error {
	for _, o := range s.topics {
		if o.records.Len() == 0 {
			continue
		}
		err := s.queue(f, func(p *native.Producer) (int, error) { return p.Produce(o.name, &o.records, f.out.Data, f.ticket()) })
		if !interrupted(err) && err != nil {
			return undelivered(false, err)
		}
		for part := range o.records.Unsent() {
			s.update(f.ticket(), func(f *pendingWrite) { s.sendAgain(f, item{part, false}, err) })
		}
		o.records.Reset()
	}
	return nil
}

// route is nil for decisions that go nowhere.
func (s *sender) route(label string) *outlet {
	if topic, routed := s.client.config.Routes[label]; routed {
		return s.topics[topic]
	}
	return s.topics[s.client.config.OutputTopic]
}

func (o *outlet) partition(key []byte, work *pipeline.Work, message int) int32 {
	if key != nil {
		return native.ByKey
	}
	return work.Log(message).Partition % o.partitions
}

// refuse reports whether a topic can never take a decision, and then notes why.
func (s *sender) refuse(f *pendingWrite, part int, to *outlet, key []byte) bool {
	if f.refused[part] != nil {
		return true
	}
	v := s.verdictOn(f, item{part, false})
	// Otherwise each later message with no key would cost a refusal and a new producer.
	to.needsKey = to.needsKey || v.needsKey
	err := v.err
	if err == nil {
		err = s.objection(to, key, len(f.out.PartData(part)))
	}
	if err == nil {
		return false
	}
	if f.refused == nil {
		f.refused = map[int]error{}
	}
	f.refused[part] = fmt.Errorf("topic %q cannot take the decision: %s", to.name, err.Error())
	return true
}

// setAside lists refused decisions in the output, and makes dead letters of their messages.
// It fails if they have nowhere to go.
func (s *sender) setAside(f *pendingWrite, parts []int) error {
	if len(parts) == 0 {
		return nil
	}
	config, out := &s.client.config, f.out
	for _, part := range parts {
		message, reason := out.Parts[part].Message, f.refused[part].Error()
		// The code makes these failures permanent. A part that sums up a batch has no message for a dead letter.
		switch {
		case message < 0 && (config.DLQTopic != "" || !config.SkipBad):
			return rd.NewError(rd.ErrInvalidRecord, reason, false)
		case config.DLQTopic == "" && !config.SkipBad:
			text := fmt.Sprintf("offset %d: %s (not committed; name a dead-letter topic, or skip bad messages)", out.Work.Chunk.Metadata[message].Offset, reason)
			return rd.NewError(rd.ErrInvalidRecord, text, false)
		}
		fault, _ := json.Marshal(map[string]string{"code": pipeline.SinkRefused, "reason": reason}) // Text always has a JSON form.
		if err := s.sendDeadLetter(f, part, pipeline.SinkRefused, fault); err != nil {
			return err
		}
	}
	s.client.journal.warn("a topic cannot take a decision", f.refused[parts[0]].Error())
	out.Refused = out.Refused[:0]
	for _, part := range slices.Sorted(maps.Keys(f.refused)) {
		out.Refused = append(out.Refused, pipeline.Refusal{Part: part, Reason: f.refused[part].Error()})
	}
	return nil
}
