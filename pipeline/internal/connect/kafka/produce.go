//go:build cgo && !nokafka

package kafka

import (
	"fmt"
	"maps"
	"slices"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

// produce queues a pending write's messages: all of them, or those in only. It needs p.writing.
func (p *producer) produce(w *pendingWrite, only map[item]bool) error {
	for _, o := range p.topics {
		o.records.Reset()
	}
	p.mu.Lock()
	known := len(w.refusals) > 0
	p.mu.Unlock()
	out, work, end := w.out, w.out.Work, 0
	label, to := "", p.route("")
	// A timer's Message lies past those of the chunk.
	cut := w.messages < len(work.Chunk.Messages)
	var refused []int
	var suspects int // the decisions of an invalid batch that are in this one
	for i, part := range out.Parts {
		start := end
		end = part.End
		if cut && part.Message >= w.messages || only != nil && !only[item{i, false}] && !only[item{i, true}] {
			continue
		}
		if part.Fault != nil || len(out.Letters) > 0 {
			if err := p.sendDeadLetter(w, i); err != nil {
				return err
			}
			continue
		}
		if part.Label != label && len(p.config.Routes) > 0 {
			label, to = part.Label, p.route(part.Label)
		}
		if to == nil {
			continue
		}
		key := out.Key(i)
		if (known || only != nil || !to.takes(key, end-start)) && p.refuse(w, i, to, key) {
			refused = append(refused, i)
			continue
		}
		var group int
		if known {
			group = p.refusalOf(w, item{i, false}).group
		}
		if group == 1 {
			if err := p.endBatches(w); err != nil {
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
			if err := p.endBatches(w); err != nil {
				return err
			}
		}
	}
	if err := p.reportRefused(w, refused); err != nil {
		return err
	}
	if suspects > 0 {
		return p.endBatches(w)
	}
	return p.queueRecords(w)
}

// endBatches queues the output topics' records and waits for all reports, so that no later message shares a batch with them.
func (p *producer) endBatches(w *pendingWrite) error {
	err := p.queueRecords(w)
	for err == nil && w.ctx.Err() == nil && p.awaitsReports(w) {
		time.Sleep(time.Millisecond)
	}
	return err
}

// awaitsReports is false once the pending write or the producer has failed, since then nothing more is sent.
func (p *producer) awaitsReports(w *pendingWrite) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.writes {
		if other.pending > 0 {
			return w.err == nil && !p.resending
		}
	}
	return false
}

// queueRecords empties the output topics.
func (p *producer) queueRecords(w *pendingWrite) error {
	for _, o := range p.topics {
		if o.records.Len() == 0 {
			continue
		}
		err := p.queue(w, func(client *native.Producer) (int, error) {
			return client.Produce(o.name, &o.records, w.out.Data, w.ticket())
		})
		if !interrupted(err) && err != nil {
			return undelivered(false, err)
		}
		for i := range o.records.Len() {
			p.update(w.ticket(), func(w *pendingWrite) { p.sendAgain(w, item{o.records.Part(i), false}, err) })
		}
		o.records.Reset()
	}
	return nil
}

// route is nil for decisions that go nowhere.
func (p *producer) route(label string) *outputTopic {
	if topic, routed := p.config.Routes[label]; routed {
		return p.topics[topic]
	}
	return p.topics[p.config.OutputTopic]
}

func (o *outputTopic) partition(key []byte, work *pipeline.Work, message int) int32 {
	if key != nil {
		return native.ByKey
	}
	return work.Log(message).Partition % o.partitions
}

// refuse reports whether a topic can never take a decision, and then notes why.
func (p *producer) refuse(w *pendingWrite, part int, to *outputTopic, key []byte) bool {
	if w.refused[part] != "" {
		return true
	}
	v := p.refusalOf(w, item{part, false})
	// Otherwise each later message with no key would cost a refusal and a new producer.
	to.needsKey = to.needsKey || v.needsKey
	err := v.err
	if err == nil {
		err = p.checkMessage(to, key, len(w.out.PartData(part)))
	}
	if err == nil {
		return false
	}
	w.refused[part] = fmt.Sprintf("topic %q cannot take the decision: %v", to.name, err)
	return true
}

// reportRefused lists refused decisions in the output, and makes dead letters of their messages.
// It fails if they have nowhere to go.
func (p *producer) reportRefused(w *pendingWrite, parts []int) error {
	if len(parts) == 0 {
		return nil
	}
	config, out := &p.config, w.out
	for _, part := range parts {
		message, reason := out.Parts[part].Message, w.refused[part]
		// The code makes these failures permanent. A part that sums up a batch has no message for a dead letter.
		switch {
		case message < 0 && (config.DLQTopic != "" || !config.SkipBad):
			return rd.NewError(rd.ErrInvalidRecord, reason, false)
		case config.DLQTopic == "" && !config.SkipBad:
			text := fmt.Sprintf("offset %d: %s (not committed; name a dead-letter topic, or skip bad messages)", out.Fault(pipeline.Refusal{Part: part}).MessageOffset, reason)
			return rd.NewError(rd.ErrInvalidRecord, text, false)
		}
		if err := p.sendDeadLetter(w, part); err != nil {
			return err
		}
	}
	p.warn("a topic cannot take a decision", w.refused[parts[0]])
	out.Refused = out.Refused[:0]
	for _, part := range slices.Sorted(maps.Keys(w.refused)) {
		out.Refused = append(out.Refused, pipeline.Refusal{Part: part, Reason: w.refused[part]})
	}
	return nil
}
