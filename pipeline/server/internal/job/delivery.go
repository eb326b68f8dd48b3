package job

import (
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// delivery is a reader's work, from its reading until it is acknowledged. Its methods need the stream's lock.
type delivery struct {
	feed  *feed
	work  *pipeline.Work
	chunk *fanout.Chunk
	// cuts are the chunk from a message on, for the jobs that have had the earlier ones.
	cuts map[int]*fanout.Chunk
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
		d.wake.send()
	}
	if v.blocking+v.dropping > 0 {
		return
	}
	f.add(-v.bytes)
	f.shield("release a delivery", func() {
		for _, cut := range v.cuts {
			cut.Release()
		}
		v.chunk.Release()
	})
	v.chunk, v.cuts = nil, nil
}

func (v *delivery) from(message int) *fanout.Chunk {
	if message == 0 {
		return v.chunk
	}
	if v.cuts == nil {
		v.cuts = map[int]*fanout.Chunk{}
	}
	if v.cuts[message] == nil {
		v.cuts[message] = v.chunk.From(message)
	}
	return v.cuts[message]
}

// settle takes one job off those that the reader waits for.
func (v *delivery) settle(again bool) {
	v.again = v.again || again
	v.unsettled--
	if v.unsettled == 0 || again {
		v.feed.settled.send()
	}
}

// settleUnfinished is for a job that leaves the delivery unfinished. The other jobs go on
// without that one; if there are none, the source keeps the delivery.
func (v *delivery) settleUnfinished() {
	v.settle(len(v.feed.inputs) == 0 || v.feed.flow.closing.Load())
}
