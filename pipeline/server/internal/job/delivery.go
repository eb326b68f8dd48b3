package job

import (
	"fmt"
	"maps"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// delivery is a reader's work, from its reading until it is acknowledged. Its methods need the stream's lock.
type delivery struct {
	feed  *feed
	work  *pipeline.Work
	chunk *fanout.Chunk
	// starts and ends are the positions before and after it, in each partition that it is from.
	starts, ends connect.Position
	// cuts are parts of the chunk, by their lists of messages, for the jobs that have had the others.
	cuts map[string]*fanout.Chunk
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

func newDelivery(d *feed, work *pipeline.Work) *delivery {
	v := &delivery{feed: d, work: work, starts: maps.Clone(connect.Ends(work)), ends: connect.Ends(work)}
	for i, m := range work.Chunk.Metadata {
		partition := work.Log(i).Partition
		v.starts[partition] = min(v.starts[partition], m.Offset)
		if work.Ends == nil {
			break
		}
	}
	return v
}

// hold adds or removes a holder. The last one to go releases the chunk.
func (v *delivery) hold(dropping bool, n int) {
	d, f := v.feed, v.feed.flow
	holders, bytes := &v.blocking, &d.blockingBytes
	if dropping {
		holders, bytes = &v.dropping, &f.droppable
	}
	*holders += n
	if *holders == max(n, 0) {
		bytes.Add(int64(n) * v.bytes)
	}
	if n > 0 {
		return
	}
	if !dropping && v.blocking == 0 && d.blockingBytes.Load() == 0 {
		d.wake.Send()
	}
	if v.blocking+v.dropping > 0 {
		return
	}
	f.add(-v.bytes)
	f.logPanic("release a delivery", func() {
		for _, cut := range v.cuts {
			cut.Release()
		}
		v.chunk.Release()
	})
	v.chunk, v.cuts = nil, nil
}

// only returns the chunk of some messages, or for nil of all.
func (v *delivery) only(messages []int) *fanout.Chunk {
	if messages == nil || len(messages) == len(v.work.Chunk.Messages) {
		return v.chunk
	}
	if v.cuts == nil {
		v.cuts = map[string]*fanout.Chunk{}
	}
	key := fmt.Sprint(messages)
	if v.cuts[key] == nil {
		v.cuts[key] = v.chunk.Only(messages)
	}
	return v.cuts[key]
}

// after lists the messages from a position on.
func (v *delivery) after(position connect.Position) []int {
	messages := []int{}
	for i, m := range v.work.Chunk.Metadata {
		if m.Offset >= position[v.work.Log(i).Partition] {
			messages = append(messages, i)
		}
	}
	return messages
}

// settle takes one job off those that the reader waits for.
func (v *delivery) settle(again bool) {
	v.again = v.again || again
	v.unsettled--
	if v.unsettled == 0 || again {
		v.feed.settled.Send()
	}
}

// settleUnfinished is for a job that leaves the delivery unfinished. The other jobs go on
// without that one; if there are none, the source keeps the delivery.
func (v *delivery) settleUnfinished() {
	v.settle(len(v.feed.inputs) == 0 || v.feed.flow.closing.Load())
}
