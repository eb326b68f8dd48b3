package job

import (
	"context"
	"math/rand/v2"
	"sort"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// A batch costs each job some tens of microseconds whatever its size, so a feed
// with many jobs leaves time between its reads for the batches to grow.
const (
	spacePerJob = 100 * time.Microsecond
	minSpace    = time.Millisecond
	maxSpace    = 250 * time.Millisecond
)

// read lends deliveries until ctx ends or the reader fails.
func (d *feed) read(ctx context.Context, reader connect.Reader) error {
	for {
		if err := d.awaitBuffer(ctx); err != nil {
			return err
		}
		delivery, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		read, chunk := time.Now(), delivery.Chunk
		small := len(chunk.Messages) < connect.MaxMessages/2 && chunk.Bytes < connect.MaxBytes/2
		jobs, err := d.carry(ctx, delivery)
		if err != nil {
			return err
		}
		if space := min(time.Duration(jobs)*spacePerJob, maxSpace) - time.Since(read); space >= minSpace && small && !d.borrowed {
			within(space, ctx.Done())
		}
	}
}

// halted says that the flow is draining.
func (d *feed) halted() bool { return d.flow.closing() && !d.borrowed }

// awaitBuffer waits for room in the tenant's buffer, if the feed's own jobs can make any.
func (d *feed) awaitBuffer(ctx context.Context) error {
	f := d.flow
	f.mu.Lock()
	defer f.mu.Unlock()
	for ctx.Err() == nil && (d.halted() || d.firm > 0 && (f.buffered >= f.limit || f.options.Memory.Room() == 0)) {
		f.waiters.add(d.wake)
		f.await(ctx, d.wake)
	}
	return ctx.Err()
}

// carry takes over a delivery, lends it to all of the feed's jobs at one moment, and returns their number.
func (d *feed) carry(ctx context.Context, delivery *pipeline.Work) (jobs int, err error) {
	f, s, raw := d.flow, d.stream, delivery.Chunk
	f.mu.Lock()
	defer f.mu.Unlock()
	fl := &openDelivery{feed: d, delivery: delivery, chunk: s.pool.Share(raw)}
	if !d.borrowed {
		fl.bytes = int64(raw.Bytes)
	}
	f.addBuffered(fl.bytes)
	fl.hold(false, +1)
	defer fl.hold(false, -1)

	if s.Paced && f.options.Pace != nil {
		f.mu.Unlock()
		err = guard.Call(func() error { return f.options.Pace(ctx, len(raw.Messages)) })
		f.mu.Lock()
		if err != nil {
			return 0, err
		}
	}
	for ctx.Err() == nil && (d.halted() || d.blocked(fl)) {
		f.await(ctx, d.wake)
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}

	fl.before = s.count
	if !d.replays && d.name == "" {
		s.count += int64(len(raw.Messages))
		if delivery.Gap != nil {
			s.count += delivery.Gap.Messages
		}
	}
	s.messages, s.bytes = s.messages+int64(len(raw.Messages)), s.bytes+int64(raw.Bytes)
	now := time.Now()
	for in := range d.inputs {
		d.lend(fl, in)
		in.heard = now
	}
	d.head[delivery.Partition], jobs = delivery.Position, len(d.inputs)
	d.track(fl)
	if fl.owed == 0 {
		d.settled.send()
	}
	d.rejoin()
	return jobs, nil
}

// blocked reports whether some job has no room and does not drop. That job then wakes the feed.
func (d *feed) blocked(fl *openDelivery) bool {
	for in := range d.inputs {
		if !in.drop && !in.fits(fl, int64(fl.delivery.Chunk.Bytes)) {
			in.inbox.waiters.add(d.wake)
			return true
		}
	}
	return false
}

// lend gives a job what it has not had of an open delivery.
func (d *feed) lend(fl *openDelivery, in *input) {
	delivery, raw, partition := fl.delivery, fl.delivery.Chunk, fl.delivery.Partition
	first := delivery.Position
	if len(raw.Metadata) > 0 {
		first = raw.Metadata[0].Offset
	}
	in.learn(partition, first)
	next, head, had := in.next[partition], d.head[partition], 0
	// A source that goes back and says why has started its numbering anew.
	ahead := d.replays && next >= first && (delivery.Gap == nil || first >= head && next > head)
	if ahead {
		if next >= delivery.Position {
			return
		}
		had = skipTo(raw.Metadata, next)
	} else if d.replays && next > first {
		// Subscribers must not take the new numbers for repeats.
		in.place.Epoch = rand.Uint64()
	}
	sender, ranks := fanout.Ranks(raw)
	switch {
	case !in.windows:
		in.tally = nil
	case len(ranks) > 0:
		had = in.tally.repeats(sender, ranks)
		in.tally = in.tally.extend(sender, ranks[had:])
	}
	to := step{place: in.place, partition: partition, end: delivery.Position, count: d.stream.count, tally: in.tally}
	told := in.lost.place == in.place && in.lost.partition == partition && in.lost.end == first
	switch {
	case delivery.Gap == nil || ahead:
	case !delivery.Gap.To.IsZero():
		in.addGap(spec.Gap{From: delivery.Gap.From, To: delivery.Gap.To, Messages: delivery.Gap.Messages, Reason: delivery.Gap.Reason})
	case !d.replays || !told:
		in.lost = step{place: in.place, partition: partition, end: first}
		in.addGap(spec.Gap{From: in.heard, Messages: delivery.Gap.Messages, Reason: delivery.Gap.Reason})
	}
	in.next[partition] = delivery.Position
	// A delivery of nothing but repeats is an empty queued delivery, so that it is acknowledged only once their first
	// coming is saved. So is the notice of a gap, so that the job's position moves past it.
	switch bytes := int64(raw.Bytes); {
	case had == len(raw.Messages) && (delivery.Gap == nil || delivery.Gap.To.IsZero()) && len(ranks) == 0:
	case in.fits(fl, bytes):
		in.inbox.add(&queuedDelivery{step: to, in: in, flight: fl, chunk: fl.from(had), bytes: bytes, soft: in.drop, epoch: in.place.Epoch})
	default:
		in.inbox.skip(in, to)
		in.job.watcher.Dropped(len(raw.Messages) - had)
	}
}

// skipTo counts the messages before an offset.
func skipTo(metadata []codecs.Metadata, offset int64) int {
	return sort.Search(len(metadata), func(i int) bool { return metadata[i].Offset >= offset })
}
