//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

const (
	// notePace is how often a follower tells its group where it is.
	notePace     = time.Second
	maxFollowNap = 20 * time.Millisecond
	// minBatchBytes is what a batch may hold however small the allowance is.
	minBatchBytes = 64 << 10
)

// Follower reads every partition of one topic from offsets that its caller keeps.
// It joins no group, and stores offsets under Config.GroupID only so that the usual
// tools can show its lag, if it is allowed to. One goroutine calls Next and Close.
type Follower struct {
	poller         *poller
	topic, topicID string
	chores         sync.WaitGroup

	// mu guards what follows, and the poller's own fields.
	mu       sync.Mutex
	lane     partitionGroup
	lost     map[int32]int64
	turn     int
	prefetch prefetch
}

var errRecreated = errors.New("the topic was deleted and created again; the new one is read from its start")

// Follow starts to read Config.Topics[0]. A partition that from lacks starts where
// Config.From says. The follower takes over the allowance, which may be nil. ctx bounds
// only this call. The caller must close the follower.
func Follow(ctx context.Context, config Config, from map[int32]int64, allowance connect.Allowance) (_ *Follower, err error) {
	allowance = cmp.Or[connect.Allowance](allowance, unlimited{})
	config.Scope = ProcessScope
	var p *poller
	config, err = config.withDefaults()
	if err == nil {
		config.ConsumerConf["auto.offset.reset"] = "error"
		p, err = connectFollower(ctx, config)
	}
	if err == nil {
		// The limits of a consumer are set when it is made, and apply to each partition.
		room, _ := allowance.Sizes()
		if smaller := smallerPrefetch(config.ConsumerConf, p.topics.counts[config.Topics[0]], room); smaller != nil {
			go p.closeFollower()
			config.ConsumerConf = smaller
			p, err = connectFollower(ctx, config)
		}
	}
	if err != nil {
		allowance.Close()
		return nil, err
	}
	f := &Follower{poller: p, topic: config.Topics[0], lost: map[int32]int64{}, prefetch: prefetch{allowance: allowance, stopped: true}}
	f.topicID = p.topics.ids[f.topic]
	f.lane.memory = new(memory).hold()
	f.prefetch.stall = time.AfterFunc(math.MaxInt64, f.noteStall)
	if err := p.insist(ctx, config.Brokers, func(wait time.Duration) error { return f.add(p.topics.counts[f.topic], from, wait) }); err != nil {
		return nil, errors.Join(p.journal.secrets.Error(err), f.Close())
	}
	p.journal.connect()
	f.chores.Go(f.showPosition)
	return f, nil
}

func connectFollower(ctx context.Context, config Config) (*poller, error) {
	p, err := newPoller(ctx, config)
	if err != nil {
		return nil, err
	}
	p.follows = true
	if err := p.findInputs(ctx); err != nil {
		go p.closeFollower()
		return nil, p.journal.secrets.Error(err)
	}
	return p, nil
}

func (p *poller) closeFollower() {
	p.stopTokens()
	for _, queue := range p.queues {
		queue.Close()
	}
	if err := p.consumer.Close(); err != nil {
		p.journal.warn("cannot disconnect", err.Error())
	}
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
			// Next gives the error, so that the caller can first look at the topic's id.
			p.end(fmt.Errorf("%s ends at offset %d, before the saved %d, so its log was cut or replaced", id, ends[id], start))
		case start < firsts[id]:
			start, f.lost[id.Number] = firsts[id], firsts[id]-start
		}
		starts = append(starts, id.at(rd.Offset(start)))
	}
	for i, id := range ids {
		p.queues[id], err = native.NewQueue(p.consumer)
		if err == nil {
			err = p.queues[id].Attach(id.Topic, id.Number)
		}
		if err != nil {
			return fmt.Errorf("%s: %s", id, err.Error())
		}
		start := int64(starts[i].Offset)
		part := &partition{id: id, topicID: f.topicID, group: &f.lane, cursor: start, confirmed: start, committed: -1}
		p.locked(func() { p.partitions[id], f.lane.members = part, append(f.lane.members, part) })
	}
	f.prefetch.unassigned = append(f.prefetch.unassigned, starts...)
	return nil
}

// TopicID tells the topic from others that had its name. It is empty if the brokers have no
// such ids. Next fails when the topic is replaced.
func (f *Follower) TopicID() string { return f.topicID }

// showPosition stores the offsets under the group, for as long as that is allowed.
func (f *Follower) showPosition() {
	p := f.poller
	for p.sleep(notePace) && !p.groupDenied.Load() {
		var offsets []rd.TopicPartition
		p.locked(func() {
			for id, part := range p.partitions {
				if part.confirmed != part.committed {
					offsets, part.committed = append(offsets, id.at(rd.Offset(part.confirmed))), part.confirmed
				}
			}
		})
		if len(offsets) > 0 {
			if _, err := p.consumer.CommitOffsets(offsets); err != nil && !p.ignores(err) {
				p.journal.warn("cannot show the position to the group", err.Error())
			}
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
	f.mu.Lock()
	defer f.prefetch.stall.Reset(stallAfter)
	defer f.mu.Unlock()
	p := f.poller
	for nap := time.Millisecond; ; nap = min(2*nap, maxFollowNap) {
		work, err := f.poll(inOrder)
		if err != nil {
			p.end(err)
		}
		if work != nil {
			lost = f.lost[work.Partition]
			delete(f.lost, work.Partition)
			return work, lost, nil
		}
		if p.hasEnded() {
			return nil, 0, p.endErr
		}
		select {
		case <-time.After(nap):
		case <-ctx.Done():
			if f.prefetch.stopped {
				// Others must not wait behind a follower that no longer asks.
				f.prefetch.allowance.Hold(0, connect.CaughtUp)
			}
			return nil, 0, ctx.Err()
		}
	}
}

// poll returns a batch if there is one.
func (f *Follower) poll(inOrder bool) (*pipeline.Work, error) {
	p := f.poller
	if time.Since(p.polled) >= controlPace {
		p.control()
	}
	if p.outdated(discoverPace) {
		return nil, errRecreated
	}
	if int(p.topics.counts[f.topic]) > len(f.lane.members) {
		// This request also tells the consumer itself of the new partitions.
		if count, _ := p.inputPartitions(f.topic, requestWait); count > len(f.lane.members) {
			if err := f.add(int32(count), nil, requestWait); err != nil {
				return nil, err
			}
		}
	}
	if p.hasEnded() {
		return nil, nil
	}
	if fetching, err := f.fetching(); !fetching || err != nil {
		return nil, err
	}
	part, through := f.choose(inOrder)
	if part == nil {
		activity := connect.CaughtUp
		if slices.ContainsFunc(f.lane.members, func(part *partition) bool { return !part.atEnd }) {
			activity = connect.Fetching
		}
		f.account(activity)
		return nil, nil
	}
	work := f.take(part, through)
	if p.outdated(trustFor) {
		work.Chunk.Release()
		return nil, errRecreated
	}
	f.account(connect.Delivering)
	return work, nil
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
	_, room := f.prefetch.allowance.Sizes()
	room = min(max(room, minBatchBytes), maxBatchBytes/2)
	for more := true; more; {
		b.add(&part.held[0], nil)
		part.cursor, part.held = b.work.Position, part.held[1:]
		more = len(b.chunk.Messages) < f.poller.config.BatchSize && int64(b.chunk.Bytes) < room &&
			f.peek(part) && len(part.held) > 0 && second(part, ahead) <= through
	}
	f.prefetch.messageBytes = int64(b.chunk.Bytes / len(b.chunk.Messages))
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
	f.mu.Lock()
	defer f.mu.Unlock()
	f.prefetch.stall.Stop()
	f.prefetch.allowance.Close()
	// The connections may take long to end, and the messages are freed at once.
	f.stopFetching()
	go func() {
		f.chores.Wait()
		p.closeFollower()
	}()
	return nil
}
