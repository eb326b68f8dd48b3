package mqtt

import (
	"context"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// The socket is left unread once this much waits for the log, or minAheadBytes if the tenant is out of memory.
const (
	minAheadBytes   = 64 << 10
	maxAheadBytes   = 2 << 20
	maxAheadPackets = 16384
)

// A write to disk costs as much as some hundreds of messages. So a batch that has
// reached busyPackets waits while more keep coming, for up to maxGatherTime.
const (
	busyPackets   = 32
	maxGatherTime = 10 * time.Millisecond
)

// packetQueue holds what a link receives while the log is written, so that the broker seldom has to queue it.
type packetQueue struct {
	// arrived and freed wake take and the goroutine that fills the queue, which closes ended.
	arrived, freed sleep.Signal
	ended          chan struct{}
	memory         *host.Budget
	// taken is the last batch, whose slice serves again. It is charged until the next is taken.
	taken      []packet
	takenBytes int

	mu         sync.Mutex
	packets    []packet
	bytes      int
	discarding bool
	err        error
}

// readAhead receives until the link ends.
func readAhead(l *link, memory *host.Budget) *packetQueue {
	q := &packetQueue{memory: memory, arrived: sleep.NewSignal(), freed: sleep.NewSignal(), ended: make(chan struct{})}
	go func() {
		defer close(q.ended)
		err := q.fill(l)
		q.mu.Lock()
		defer q.mu.Unlock()
		q.err = err
	}()
	return q
}

func (q *packetQueue) fill(l *link) (err error) {
	defer refusePanic(&err)
	for {
		p, err := l.receive()
		if err != nil {
			return err
		}
		p.arrived = time.Now()
		q.mu.Lock()
		if !q.discarding {
			q.packets, q.bytes = append(q.packets, p), q.bytes+p.size
			q.memory.Add(int64(p.size))
		}
		full := q.full()
		q.mu.Unlock()
		// Whole packets that the link has buffered join the same batch.
		if full || !l.decoder.holdsPacket() {
			q.arrived.Send()
		}
		for full {
			<-q.freed
			full = q.leavesUnread()
		}
	}
}

func (q *packetQueue) full() bool {
	return q.bytes >= maxAheadBytes || len(q.packets) >= maxAheadPackets || q.bytes >= minAheadBytes && q.memory.Room() == 0
}

func (q *packetQueue) leavesUnread() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.full()
}

// take waits for packets or for the end of ctx. They are valid until the next call. With the last of them it says why the link has ended.
func (q *packetQueue) take(ctx context.Context) ([]packet, error) {
	select {
	case <-q.arrived:
	case <-q.ended:
	case <-ctx.Done():
	}
	q.gather()
	clear(q.taken)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.memory.Add(-int64(q.takenBytes))
	q.taken, q.packets = q.packets, q.taken[:0]
	q.takenBytes, q.bytes = q.bytes, 0
	q.freed.Send()
	return q.taken, q.err
}

func (q *packetQueue) gather() {
	for had := busyPackets - 1; ; time.Sleep(2 * gatherTime) {
		q.mu.Lock()
		count := len(q.packets)
		growing := count > had && q.bytes < maxAheadBytes/4 && !q.full() && time.Since(q.packets[0].arrived) < maxGatherTime
		q.mu.Unlock()
		if !growing {
			return
		}
		had = count
	}
}

// discard drops all packets from here on, and returns a channel that is closed when the link has ended.
func (q *packetQueue) discard() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.memory.Add(-int64(q.takenBytes + q.bytes))
	q.packets, q.bytes, q.takenBytes, q.discarding = nil, 0, 0, true
	q.freed.Send()
	return q.ended
}
