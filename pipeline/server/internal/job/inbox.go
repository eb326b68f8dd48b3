package job

import (
	"slices"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// Each delivery that waits holds a decoder's memory, however few its bytes, so their
// number is bounded too. A job that drops has more, as its feed does not wait for batches to grow.
const (
	maxLoans         = 256
	maxDroppingLoans = 4096
)

// openDelivery is a delivery from its reading until it is acknowledged. Its methods need f.mu.
type openDelivery struct {
	feed     *feed
	delivery *pipeline.Work
	chunk    *fanout.Chunk
	// cuts are the chunk from a message on, for the jobs that have had the earlier ones.
	cuts map[int]*fanout.Chunk
	// bytes is what it takes of the tenant's buffer.
	bytes int64
	// before is the stream's count ahead of it.
	before int64
	// firm counts the holders that block, the feed among them, and soft those that drop.
	firm, soft int
	// owed counts the jobs that have yet to finish it, or to save what it did to their windows.
	owed int
	// again says that it must come again, so neither it nor a later one is acknowledged.
	again bool
}

// hold adds or removes a holder. The last one to go releases the chunk.
func (fl *openDelivery) hold(soft bool, n int) {
	d, f := fl.feed, fl.feed.flow
	count, bytes := &fl.firm, &d.firm
	if soft {
		count, bytes = &fl.soft, &f.droppable
	}
	*count += n
	if *count == max(n, 0) {
		*bytes += int64(n) * fl.bytes
	}
	if n > 0 {
		return
	}
	if !soft && fl.firm == 0 && d.firm == 0 {
		d.wake.send()
	}
	if fl.firm+fl.soft > 0 {
		return
	}
	f.addBuffered(-fl.bytes)
	if f.buffered < f.limit {
		f.waiters.wake()
	}
	f.shield("release a delivery", func() {
		for _, cut := range fl.cuts {
			cut.Release()
		}
		fl.chunk.Release()
	})
	fl.chunk, fl.cuts = nil, nil
}

func (fl *openDelivery) from(message int) *fanout.Chunk {
	if message == 0 {
		return fl.chunk
	}
	if fl.cuts == nil {
		fl.cuts = map[int]*fanout.Chunk{}
	}
	if fl.cuts[message] == nil {
		fl.cuts[message] = fl.chunk.From(message)
	}
	return fl.cuts[message]
}

// settle takes one job off those that owe it.
func (fl *openDelivery) settle(again bool) {
	fl.again = fl.again || again
	fl.owed--
	if fl.owed == 0 || again {
		fl.feed.settled.send()
	}
}

// releaseUnfinished is settle for a job that has not finished it. The other jobs go on
// without that one; if there are none, the source keeps the delivery.
func (fl *openDelivery) releaseUnfinished() {
	fl.settle(len(fl.feed.inputs) == 0 || fl.feed.flow.closing())
}

// step is a move of a job's position.
type step struct {
	place      *place
	partition  int32
	end, count int64
	tally      senderProgress
}

func (s step) take() {
	s.place.Position[s.partition], s.place.Count, s.place.Seen, s.place.Tally = s.end, s.count, nil, s.tally
}

// queuedDelivery is an open delivery in one job's inbox.
type queuedDelivery struct {
	step
	in     *input
	flight *openDelivery
	chunk  *fanout.Chunk
	bytes  int64
	soft   bool
	epoch  uint64
	// dropped are the steps past what was dropped after it, one for each partition.
	dropped []step
}

// inbox is a job's unfinished queued deliveries, in order. Its methods need f.mu.
type inbox struct {
	loans []*queuedDelivery
	// taken counts those that are with the runner.
	taken   int
	bytes   int64
	filled  signal
	waiters waiters
}

func (b *inbox) add(l *queuedDelivery) {
	b.loans = append(b.loans, l)
	b.account(l, +1)
	l.flight.owed++
	b.filled.send()
}

func (b *inbox) account(l *queuedDelivery, n int) {
	f := l.in.job.flow
	b.bytes += int64(n) * l.bytes
	l.in.bytes += int64(n) * l.bytes
	l.in.loans += n
	l.flight.hold(l.soft, n)
	f.loans += n
	if f.loans == 0 && f.closing() {
		f.drained.send()
	}
	if n < 0 {
		b.waiters.wake()
	}
}

// finish removes the first queued delivery and moves the job's position. The caller settles its open delivery.
func (b *inbox) finish() *queuedDelivery {
	l := b.loans[0]
	b.loans[0] = nil
	b.loans, b.taken = b.loans[1:], b.taken-1
	l.take()
	for _, s := range l.dropped {
		s.take()
	}
	b.account(l, -1)
	return l
}

// skip moves an input past a dropped delivery, once its last queued delivery is finished.
func (b *inbox) skip(in *input, s step) {
	for _, l := range slices.Backward(b.loans) {
		if l.in == in {
			l.dropped = append(slices.DeleteFunc(l.dropped, func(old step) bool { return old.partition == s.partition }), s)
			return
		}
	}
}

// abandon gives up an input's queued deliveries, while no runner has any.
func (b *inbox) abandon(in *input) {
	b.loans = slices.DeleteFunc(b.loans, func(l *queuedDelivery) bool {
		if l.in == in {
			b.account(l, -1)
			l.flight.releaseUnfinished()
		}
		return l.in == in
	})
	b.waiters.wake()
}

// absorb takes over the queued deliveries of another inbox.
func (b *inbox) absorb(other *inbox) {
	b.loans, b.bytes = append(b.loans, other.loans...), b.bytes+other.bytes
	other.waiters.wake()
}

// fits reports whether the input has room for a delivery. One that holds nothing
// always has, so a large delivery passes alone and no stream starves another.
func (in *input) fits(fl *openDelivery, bytes int64) bool {
	switch f := in.job.flow; {
	case in.loans == 0:
		return true
	case in.inbox.bytes+bytes > in.limit:
		return false
	case !in.drop:
		return in.loans < maxLoans
	case in.loans >= maxDroppingLoans:
		return false
	default:
		// Dropping jobs have half of the tenant's buffer between them, and a quarter
		// in equal shares, which one that is stuck cannot take from the others.
		return fl.bytes == 0 || f.droppable+bytes <= f.limit/2 || fl.soft > 0 && f.droppable <= f.limit/2 ||
			in.bytes+bytes <= f.limit/4/f.droppers
	}
}
