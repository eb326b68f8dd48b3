//go:build cgo && !nokafka

package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/kafka/internal/native"
)

const (
	// discoverPace is how often a follower looks for new partitions, and notePace
	// how often it tells its group where it is.
	discoverPace = 10 * time.Second
	notePace     = time.Second
	maxFollowNap = 20 * time.Millisecond
)

// Follower reads every partition of one topic from offsets that its caller keeps.
// It joins no group, and stores offsets under Config.GroupID only so that the usual
// tools can show its lag. One goroutine calls Next and Close.
type Follower struct {
	poller *poller
	topic  string
	lane   lane
	lost   map[int32]int64
	turn   int
	chores sync.WaitGroup
}

// Follow starts to read Config.Topics[0]. A partition that from lacks starts where
// Config.From says. ctx bounds only this call. The caller must close the follower.
func Follow(ctx context.Context, config Config, from map[int32]int64) (*Follower, error) {
	config.Scope = ProcessScope
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	config.ConsumerConf["auto.offset.reset"] = "error"
	p, err := newPoller(config)
	if err != nil {
		return nil, err
	}
	f := &Follower{poller: p, topic: config.Topics[0], lost: map[int32]int64{}}
	f.lane.memory = new(memory).hold()
	p.alive, p.stop = context.WithCancel(context.Background())
	count, err := p.countPartitions(ctx, config.Brokers, "input", f.topic, p.inputPartitions)
	if err == nil {
		err = p.insist(ctx, config.Brokers, func(wait time.Duration) error { return f.add(count, from, wait) })
	}
	if err != nil {
		return nil, errors.Join(p.journal.secrets.Error(err), f.Close())
	}
	p.journal.connect()
	f.chores.Go(f.tend)
	return f, nil
}

// add starts the partitions below count that are not being read.
func (f *Follower) add(count int32, from map[int32]int64, wait time.Duration) error {
	p := f.poller
	var ids []Partition
	for number := int32(len(f.lane.members)); number < count; number++ {
		ids = append(ids, Partition{f.topic, number})
	}
	firsts, err := p.offsetsAt(ids, rd.OffsetBeginning, wait)
	if err != nil {
		return err
	}
	ends, err := p.offsetsAt(ids, rd.OffsetEnd, wait)
	if err != nil {
		return err
	}
	var starts []rd.TopicPartition
	for _, id := range ids {
		start, known := from[id.Number]
		switch {
		case !known && p.config.From == latest && len(from)+len(f.lane.members) == 0:
			start = ends[id]
		case !known:
			start = firsts[id]
		case start > ends[id]:
			return fmt.Errorf("%s ends at offset %d, before the saved %d, so the topic was replaced", id, ends[id], start)
		case start < firsts[id]:
			start, f.lost[id.Number] = firsts[id], firsts[id]-start
		}
		starts = append(starts, id.at(rd.Offset(start)))
	}
	for i, id := range ids {
		if p.queues[id], err = native.NewQueue(p.consumer); err == nil {
			err = p.queues[id].Attach(id.Topic, id.Number)
		}
		if err != nil {
			return fmt.Errorf("%s: %s", id, err.Error())
		}
		start := int64(starts[i].Offset)
		part := &partition{id: id, lane: &f.lane, cursor: start, confirmed: start, committed: -1}
		p.locked(func() { p.partitions[id], f.lane.members = part, append(f.lane.members, part) })
	}
	return p.consumer.IncrementalAssign(starts)
}

// tend does what may wait for the brokers.
func (f *Follower) tend() {
	p := f.poller
	for looked := time.Now(); p.sleep(notePace); {
		var offsets []rd.TopicPartition
		p.locked(func() {
			for id, part := range p.partitions {
				if part.confirmed != part.committed {
					offsets, part.committed = append(offsets, id.at(rd.Offset(part.confirmed))), part.confirmed
				}
			}
		})
		if len(offsets) > 0 {
			if _, err := p.consumer.CommitOffsets(offsets); err != nil {
				p.journal.warn("cannot show the position to the group", err.Error())
			}
		}
		if time.Since(looked) > discoverPace {
			count, _ := p.inputPartitions(f.topic, requestWait)
			p.inputs.Store(int64(count))
			looked = time.Now()
		}
	}
}

// Offsets returns, for each partition, what Next would give next.
func (f *Follower) Offsets() map[int32]int64 {
	offsets := map[int32]int64{}
	for _, part := range f.lane.members {
		offsets[part.id.Number] = part.cursor
	}
	return offsets
}

// Next waits for up to Config.BatchSize messages of one partition. The work has only
// a chunk, an origin, a partition and a position. lost counts the offsets before
// it that the brokers had deleted.
//
// With inOrder, no message comes before one of another partition whose timestamp is
// in an earlier second, as windows need when they read a backlog.
func (f *Follower) Next(ctx context.Context, inOrder bool) (work *pipeline.Work, lost int64, _ error) {
	p := f.poller
	for nap := time.Millisecond; ; nap = min(2*nap, maxFollowNap) {
		if time.Since(p.polled) >= controlPace {
			p.control()
		}
		if count := int32(p.inputs.Load()); int(count) > len(f.lane.members) {
			if err := f.add(count, nil, requestWait); err != nil {
				p.end(err)
			}
		}
		part, through := f.choose(inOrder)
		switch {
		case p.hasEnded():
			return nil, 0, p.endErr
		case part != nil:
			lost = f.lost[part.id.Number]
			delete(f.lost, part.id.Number)
			return f.take(part, through), lost, nil
		}
		select {
		case <-time.After(nap):
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		}
	}
}

func second(part *partition, ahead int64) int64 { return part.heldTime(ahead) / 1000 }

// choose returns the partition to read next, and the last second to take of it.
func (f *Follower) choose(inOrder bool) (first *partition, through int64) {
	members, ahead := f.lane.members, time.Now().Add(maxAhead).UnixMilli()
	through = math.MaxInt64
	f.turn++
	for i := range members {
		part := members[(f.turn+i)%len(members)]
		switch known := f.peek(part); {
		case !known && inOrder:
			return nil, 0
		case len(part.held) == 0:
		case !inOrder:
			return part, through
		case first == nil:
			first = part
		case second(part, ahead) < second(first, ahead):
			first, through = part, second(first, ahead)
		default:
			through = min(through, second(part, ahead))
		}
	}
	return first, through
}

func (f *Follower) peek(part *partition) bool {
	known := f.poller.peek(part, 0)
	f.poller.touched, part.touched = f.poller.touched[:0], false
	return known
}

func (f *Follower) take(part *partition, through int64) *pipeline.Work {
	b, ahead := newBatch(part, nil), time.Now().Add(maxAhead).UnixMilli()
	for more := true; more; {
		b.add(&part.held[0], nil)
		part.cursor, part.held = b.work.Position, part.held[1:]
		more = len(b.chunk.Messages) < f.poller.config.BatchSize && b.chunk.Bytes < maxBatchBytes/2 &&
			f.peek(part) && len(part.held) > 0 && second(part, ahead) <= through
	}
	return b.work
}

// Ack notes that a partition is done up to an offset. Any goroutine may call it.
func (f *Follower) Ack(partition int32, offset int64) {
	f.poller.locked(func() { f.poller.partitions[Partition{f.topic, partition}].confirmed = offset })
}

// Close returns at once, and disconnects as soon as the brokers allow. Chunks stay valid.
func (f *Follower) Close() error {
	p := f.poller
	p.stop()
	go func() {
		f.chores.Wait()
		for _, queue := range p.queues {
			queue.Close()
		}
		if err := p.consumer.Close(); err != nil {
			p.journal.warn("cannot disconnect", err.Error())
		}
	}()
	return nil
}
