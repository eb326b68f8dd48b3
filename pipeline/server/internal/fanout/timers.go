package fanout

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// Reaches reports whether an output is a memory sink whose records an input gets.
func Reaches(output connect.Output, input connect.Input) bool {
	from, isSink := output.(*sink)
	to, isSubscription := input.(*subscription)
	if topic := connect.TemplateOf(output, connect.Memory); topic != nil {
		return isSubscription && topic.MayMatch(to.filter, true)
	}
	return isSink && isSubscription && connect.Matches(to.filter, from.topic)
}

// KeptByWaits lists the fields that a memory sink's timers need, since their records are gone before a subscriber asks for any.
func KeptByWaits(output connect.Output) []string {
	if s, ok := output.(*sink); ok {
		return s.definition.Keep
	}
	return nil
}

// deliver has the output publish the decisions on a batch's records, with its timers in their places.
func (e *encoder) deliver(b *pipeline.Batch, records *decided, out *pipeline.Output) error {
	if b.Timers == nil {
		takeTopics(out.Parts, records)
		if len(records.rows) > 0 {
			out.Deliver = func(ctx context.Context, confirm func(error)) { e.topics.publish(ctx, records, confirm) }
		}
		return nil
	}
	runs, err := e.interleave(b, records, out)
	if len(runs) == 0 {
		return err
	}
	takeTopics(out.Parts, runs...)
	out.Deliver = func(ctx context.Context, confirm func(error)) {
		var waiting atomic.Int64
		waiting.Store(int64(len(runs)))
		for _, run := range runs {
			e.topics.publish(ctx, run, func(err error) {
				if err != nil || waiting.Add(-1) == 0 {
					confirm(err)
				}
			})
		}
	}
	return nil
}

// interleave cuts the decisions into runs that are all of records or all of timers.
func (e *encoder) interleave(b *pipeline.Batch, records *decided, out *pipeline.Output) (runs []*decided, _ error) {
	var run []int
	var timers []pipeline.Span
	endRun := func() error {
		if len(run) > 0 {
			runs, run = append(runs, records.pick(run)), run[:0]
		}
		for spans := range slices.Chunk(timers, connect.MaxMessages) {
			some := *b.Timers
			some.Spans = spans
			d, err := e.gatherTimers(&some, out)
			if err != nil {
				return err
			}
			if len(d.rows) > 0 {
				runs = append(runs, d)
			}
		}
		timers = timers[:0]
		return nil
	}
	next := 0
	for of, span := range b.InOrder {
		if of.OfTimers() {
			timers = append(timers, span)
			continue
		}
		if len(timers) > 0 {
			if err := endRun(); err != nil {
				return nil, err
			}
		}
		for ; next < len(records.rows) && int(records.rows[next]) < span.End; next++ {
			run = append(run, next)
		}
	}
	if err := endRun(); err != nil {
		return nil, err
	}
	return runs, nil
}

// gatherTimers gives timers a source of their own, with a message for each that holds its kept fields as JSON.
func (e *encoder) gatherTimers(b *pipeline.Batch, out *pipeline.Output) (*decided, error) {
	d, err := e.gather(b, out)
	if err != nil || len(d.rows) == 0 {
		return d, err
	}
	chunk := new(codecs.Chunk)
	ends := make([]int, 1, len(d.rows)+1)
	for i, row := range d.rows {
		event, err := e.appendEvent(nil, b, int(row))
		if err != nil {
			return nil, err
		}
		_, metadata, _ := b.Work.Message(int(d.messages[i]))
		chunk.Messages, chunk.Metadata, chunk.Bytes = append(chunk.Messages, event), append(chunk.Metadata, metadata), chunk.Bytes+len(event)
		if d.values != nil {
			ends = append(ends, d.valueEnds[row+1])
		}
		opener, _ := b.Work.Opener(int(d.messages[i]))
		// Checkpoints hold the sum, so its text must not change between releases.
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %d %d %d %q %s", opener.Topic, opener.Partition, metadata.Offset, opener.Index,
			metadata.Time.UnixMilli(), d.text("winning_rule_id", i), e.identity))
		d.ranks = append(d.ranks, SentRank{binary.BigEndian.Uint64(sum[:]), Rank{Offset: -1}})
		d.rows[i], d.messages[i] = int32(i), int32(i)
	}
	d.timers, d.total, d.valueEnds = true, len(d.rows), ends
	// The chunk is plain memory, so the collector frees it and nobody need give up this hold.
	d.source = NewPool(json.Format{Records: json.Whole}, nil).Share(chunk)
	return d, nil
}

// appendEvent appends the kept fields as an object, as a decision in JSON has them.
func (e *encoder) appendEvent(dst []byte, b *pipeline.Batch, row int) (_ []byte, err error) {
	if slices.Contains(e.definition.Keep, pipeline.KeepAll) {
		return b.Rows.AppendJSON(dst, row)
	}
	dst = append(dst, '{')
	for _, path := range e.definition.Keep {
		dst, err = b.Rows.AppendKept(append(jsontext.AppendString(dst, path), ':'), row, slices.Index(e.kept, path))
		if err != nil {
			return nil, err
		}
		dst = append(dst, ',')
	}
	return jsontext.Close(dst, '}'), nil
}
