package job

import (
	"fmt"
	"maps"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// delivery is a reader's work, from its reading until it is acknowledged. Its methods need the stream's lock.
type delivery struct {
	feed  *feed
	work  *pipeline.Work
	chunk *fanout.Chunk
	read  time.Time
	// starts and ends are the positions before and after it, in each partition that it is from.
	starts, ends connect.Position
	// subsets are parts of the chunk, by their lists of messages, for the jobs that have had the others.
	subsets map[string]*fanout.Chunk
	// bytes is what it takes of the tenant's buffer.
	bytes int64
	// before is the stream's count ahead of it.
	before int64
	// blocking counts the holders that make the source wait, the feed among them, and dropping the others.
	blocking, dropping int
	// unsettled counts the jobs that have yet to finish it, or to save what it did to their windows.
	unsettled int
	// again says that it must come again, so neither it nor a later one is acknowledged.
	again bool
}

func newDelivery(f *feed, work *pipeline.Work) *delivery {
	d := &delivery{feed: f, work: work, read: time.Now(), starts: maps.Clone(connect.Ends(work)), ends: connect.Ends(work)}
	for i, metadata := range work.Chunk.Metadata {
		partition := work.Log(i).Partition
		d.starts[partition] = min(d.starts[partition], metadata.Offset)
		if work.Ends == nil {
			break
		}
	}
	return d
}

// hold adds or removes a holder. The last one to go releases the chunk.
func (d *delivery) hold(dropping bool, n int) {
	f, flow := d.feed, d.feed.flow
	holders, bytes := &d.blocking, &f.blockingBytes
	if dropping {
		holders, bytes = &d.dropping, &flow.droppable
	}
	*holders += n
	if *holders == max(n, 0) {
		bytes.Add(int64(n) * d.bytes)
	}
	if n > 0 {
		return
	}
	if !dropping && d.blocking == 0 && f.blockingBytes.Load() == 0 {
		f.wake.Send()
	}
	if d.blocking+d.dropping > 0 {
		return
	}
	flow.add(-d.bytes)
	flow.logPanic("release a delivery", func() {
		for _, subset := range d.subsets {
			subset.Release()
		}
		d.chunk.Release()
	})
	d.chunk, d.subsets = nil, nil
}

// only returns the chunk of some messages, or for nil of all.
func (d *delivery) only(messages []int) *fanout.Chunk {
	if messages == nil || len(messages) == len(d.work.Chunk.Messages) {
		return d.chunk
	}
	if d.subsets == nil {
		d.subsets = map[string]*fanout.Chunk{}
	}
	key := fmt.Sprint(messages)
	if d.subsets[key] == nil {
		d.subsets[key] = d.chunk.Only(messages)
	}
	return d.subsets[key]
}

// after lists the messages from a position on.
func (d *delivery) after(position connect.Position) []int {
	messages := []int{}
	for i, metadata := range d.work.Chunk.Metadata {
		if metadata.Offset >= position[d.work.Log(i).Partition] {
			messages = append(messages, i)
		}
	}
	return messages
}

// settle takes one job off those that the reader waits for.
func (d *delivery) settle(again bool) {
	d.again = d.again || again
	d.unsettled--
	if d.unsettled == 0 || again {
		d.feed.settled.Send()
	}
}

// settleUnfinished is for a job that leaves the delivery unfinished. The other jobs go on
// without that one; if there are none, the source keeps the delivery.
func (d *delivery) settleUnfinished() {
	d.settle(len(d.feed.members) == 0 || d.feed.flow.closing.Load())
}
