package mqtt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
)

const (
	lane = "0"
	// maxWaiting is how many deliveries wait for Next before the socket is left unread.
	maxWaiting = 2
)

// reader numbers messages as they arrive, and tells the broker of each only when Ack
// has passed its number. At QoS 2 that holds back the PUBREC, after which a broker
// never sends the message again.
//
// What is owed belongs to the link that it came on, and is dropped with it: the
// broker repeats those messages, and their ids may mean others by then.
type reader struct {
	*input
	start  int64
	cancel context.CancelFunc
	// closed tells the input, once the reader has been handed out.
	closed func()
	// done is closed when the receiving goroutine has ended, for the reason in err.
	done chan struct{}
	err  error
	// ready is closed, by markReady, once the subscription is known to deliver.
	ready     chan struct{}
	markReady func()
	// arrived and freed wake Next and the receiver.
	arrived, freed chan struct{}
	// reusesIDs is the session's, for those who cannot wait for mu.
	reusesIDs atomic.Bool

	// mu is held while acknowledgements are sent, which keeps them in order.
	mu          sync.Mutex
	link        *link
	owed        []debt
	waiting     []*connect.Delivery
	next, acked int64
	session     session
	// settled is the offset before which the broker is known to have every acknowledgement.
	settled int64
	tally   tally
	// lost and lostMessages go into the next delivery, and lostEnd is past its first message.
	lost                  string
	lostMessages, lostEnd int64
}

// debt is an acknowledgement that is due once everything before the offset end has one.
type debt struct {
	end  int64
	id   uint16
	kind byte
}

func openReader(ctx context.Context, in *input, id string, start int64) (*reader, error) {
	s, err := loadSession(sessionPath(in.env.Dir, id))
	if err != nil {
		return nil, err
	}
	s.ClientID = id
	l, err := in.broker.dial(ctx, id, true)
	if err != nil {
		return nil, err
	}
	life, cancel := context.WithCancel(context.Background())
	r := &reader{
		input: in, start: start, next: start, acked: start, settled: start, session: s, lost: s.Lost, cancel: cancel,
		done: make(chan struct{}), ready: make(chan struct{}), arrived: make(chan struct{}, 1), freed: make(chan struct{}, 1),
	}
	r.reusesIDs.Store(s.ReusesIDs)
	r.markReady = sync.OnceFunc(func() { close(r.ready) })
	go func() {
		defer close(r.done)
		r.err = r.run(life, l)
	}()
	select {
	case <-r.ready:
		return r, nil
	case <-r.done:
		err = r.err
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(answerTimeout):
		err = errors.New("the broker did not answer the subscription")
	}
	return nil, errors.Join(err, r.Close())
}

func (r *reader) Start() connect.Position { return connect.Position{lane: r.start} }

func (r *reader) Next(ctx context.Context) (*connect.Delivery, error) {
	for ended := false; ctx.Err() == nil; {
		if d := r.take(); d != nil {
			return d, nil
		}
		if ended {
			return nil, r.broker.fault(r.err)
		}
		select {
		case <-r.arrived:
		case <-r.done:
			ended = true
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (r *reader) take() *connect.Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 {
		return nil
	}
	d := r.waiting[0]
	r.waiting = slices.Delete(r.waiting, 0, 1)
	wake(r.freed)
	return d
}

func (r *reader) Ack(d *connect.Delivery) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.acked = max(r.acked, d.End)
	r.pay()
	if r.session.Lost != "" && r.lost == "" && r.acked >= r.lostEnd {
		r.session.Lost = ""
		return r.session.save(r.env.Dir)
	}
	return nil
}

func (r *reader) Close() error {
	r.cancel()
	if <-r.done; r.closed != nil {
		r.closed()
	}
	return nil
}

// pay sends the acknowledgements that are due. The caller holds mu.
func (r *reader) pay() {
	var acks []byte
	for len(r.owed) > 0 && r.owed[0].end <= r.acked {
		acks = appendAck(acks, r.owed[0].kind, r.owed[0].id)
		r.owed = r.owed[1:]
	}
	if len(acks) > 0 {
		_ = r.link.send(r.probe(acks)) // After a failure the broker repeats the messages.
		wake(r.freed)
	}
}

// accept queues a message, and says whether there is room for another.
func (r *reader) accept(p *packet) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.filter.admits(p.topic) {
		r.queue(p)
	}
	if p.qos > 0 {
		r.owed = append(r.owed, debt{end: r.next, id: p.id, kind: [...]byte{1: v5.PUBACK, 2: v5.PUBREC}[p.qos]})
		r.pay()
	}
	return r.roomy()
}

func (r *reader) roomy() bool { return len(r.waiting) <= maxWaiting && len(r.owed) <= maxPacketID }

func (r *reader) queue(p *packet) {
	if p.tooLarge() {
		// It goes on without a payload, so that it is acknowledged only after its loss is reported.
		if r.lost != "" {
			r.lost += "; "
		}
		r.lost += fmt.Sprintf("a message of %d bytes is over the limit of %d", p.size, maxPacketBytes)
		r.lostMessages++
	}
	size := len(p.topic) + len(p.payload)
	if len(p.headers) > 0 {
		size = p.size
	}
	var d *connect.Delivery
	if n := len(r.waiting); n > 0 {
		d = r.waiting[n-1]
	}
	repeat := p.dup && !r.session.ReusesIDs
	if d == nil || !r.tally.queued || d.Repeat != repeat || r.lost != "" || len(d.Chunk.Messages) == connect.MaxMessages || d.Chunk.Bytes+size > connect.MaxBytes {
		d = &connect.Delivery{Chunk: &codecs.Chunk{}, Origin: r.origin, Lane: lane, Lost: r.lost, LostMessages: r.lostMessages}
		d.Repeat, d.Settled, r.tally.queued = repeat, r.settled, true
		if r.lost != "" {
			r.lost, r.lostMessages, r.lostEnd = "", 0, r.next+1
		}
		r.waiting = append(r.waiting, d)
		wake(r.arrived)
	}
	d.Chunk.Messages = append(d.Chunk.Messages, p.payload)
	d.Chunk.Metadata = append(d.Chunk.Metadata, codecs.Metadata{Offset: r.next, Time: time.Now(), Key: p.topic, Headers: p.headers})
	if d.Chunk.Bytes += size; p.qos > 0 && !r.session.ReusesIDs {
		d.IDs = append(d.IDs, p.identity())
	}
	r.next++
	d.End = r.next
}

func (r *reader) awaitRoom(ctx context.Context) error {
	for {
		select {
		case <-r.freed:
		case <-ctx.Done():
			return ctx.Err()
		}
		r.mu.Lock()
		roomy := r.roomy()
		r.mu.Unlock()
		if roomy {
			return nil
		}
	}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
