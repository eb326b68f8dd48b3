package job

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// feed carries the work of one reader to its inputs, and opens that reader
// again when it fails. It ends for good when its last input leaves.
type feed struct {
	flow   *Flow
	stream *stream
	// name is the reader's.
	name     string
	source   connect.Input
	inMemory bool

	ctx    context.Context
	cancel context.CancelFunc
	// wake is for the goroutine that reads, settled for the one that acknowledges, and retry ends a pause after a failure.
	wake, settled, retry sleep.Signal
	// done is closed after its reader, and that of every earlier feed of its name.
	done chan struct{}
	// blockingBytes counts what is held by jobs that do not drop.
	blockingBytes atomic.Int64

	// The stream's lock guards the rest.
	inputs map[*input]bool
	// head is the position after the last delivery. It is set while the reader opens, too.
	head connect.Position
	open bool
	// topicID is that of the last reader that was opened, if it has one.
	topicID           string
	err               error
	failedAt, retryAt time.Time
	unacknowledged    []*delivery
}

// newFeed needs the stream's lock.
func (s *stream) newFeed(name string) *feed {
	d := &feed{
		flow: s.flow, stream: s, name: name, source: s.Input, inMemory: s.InMemory,
		wake: sleep.NewSignal(), settled: sleep.NewSignal(), retry: sleep.NewSignal(), done: make(chan struct{}), inputs: map[*input]bool{},
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	after := s.cleared
	if earlier := s.feeds[name]; earlier != nil {
		after = earlier.done
	}
	s.feeds[name] = d
	go d.run(after)
	return d
}

func (d *feed) catchesUp() bool { return d.name != "" && d.stream.Shared }

func (d *feed) run(after <-chan struct{}) {
	defer close(d.done)
	<-after
	sleep.Signal(d.flow.begun).Wait(d.ctx)
	for backOff := d.flow.timing.backOff; d.ctx.Err() == nil; {
		started := time.Now()
		d.session()
		retryAt := time.Now().Add(backOff.NextAfter(started))
		d.stream.locked(func() { d.retryAt = retryAt })
		pause, cancel := context.WithDeadline(d.ctx, retryAt)
		d.retry.Wait(pause)
		cancel()
	}
	d.stream.locked(func() {
		if d.stream.feeds[d.name] == d {
			delete(d.stream.feeds, d.name)
		}
	})
}

// session is the life of one reader.
func (d *feed) session() {
	var reader connect.Reader
	err := guard.Call(func() (err error) {
		if reader, err = d.openReader(); err != nil {
			return err
		}
		d.opened(reader.Start())
		d.serve(reader)
		return nil
	})
	if err != nil {
		d.fail(err)
	}
	d.stream.locked(func() {
		if len(d.unacknowledged) > 0 && d.stream.Input == d.source {
			d.stream.count = d.unacknowledged[0].before
		}
		d.open, d.head, d.unacknowledged = false, nil, nil
	})
	if reader == nil {
		return
	}
	if err := guard.Call(reader.Close); err != nil {
		d.flow.options.Logger.Warn("cannot close a reader", "stream", d.stream.name, "error", err)
	}
}

// serve reads on one goroutine and acknowledges on this one. It returns when reading has ended, and all is acknowledged that can be.
func (d *feed) serve(reader connect.Reader) {
	ctx, stop := context.WithCancel(d.ctx)
	patience, giveUp := context.WithCancel(context.Background())
	read := make(chan struct{})
	defer func() {
		stop()
		giveUp()
		<-read
	}()
	go func() {
		if err := guard.Call(func() error { return d.read(ctx, reader) }); ctx.Err() == nil {
			d.fail(err)
		}
		close(read)
		d.settled.Send()
		// The reader stays open for what the jobs are finishing, but not for a job that is stuck.
		within(2*d.flow.timing.drain, patience.Done())
		giveUp()
	}()
	for {
		ended := isClosed(read)
		switch work, more := d.nextSettled(); {
		case work != nil:
			if err := reader.Ack(work); err != nil {
				d.fail(err)
				return
			}
		case ended && (!more || patience.Err() != nil):
			return
		default:
			d.settled.Wait(patience)
		}
	}
}

// nextSettled takes the next work that may be acknowledged. If there is none, more says whether some may yet be.
func (d *feed) nextSettled() (work *pipeline.Work, more bool) {
	d.stream.mu.Lock()
	defer d.stream.mu.Unlock()
	if len(d.unacknowledged) == 0 || d.unacknowledged[0].again {
		return nil, false
	}
	if v := d.unacknowledged[0]; v.unsettled == 0 {
		d.unacknowledged[0], d.unacknowledged, work = nil, d.unacknowledged[1:], v.work
	}
	return work, true
}

// fail reports an error to the feed's jobs.
func (d *feed) fail(err error) {
	err, now := d.stream.nameIn(err), time.Now()
	var inputs []*input
	d.stream.locked(func() {
		inputs = slices.Collect(maps.Keys(d.inputs))
		if len(inputs) > 0 {
			d.open, d.err, d.failedAt = false, err, now
		}
	})
	for _, in := range inputs {
		j := in.job
		j.change(func() { j.lastError, j.lastErrorAt = err.Error(), now })
		j.log.Error("cannot read", "error", err)
	}
}

// origin says where the reader is to start: at the least position of its jobs, or
// where the numbering of a memory topic has got to.
func (d *feed) origin() connect.Position {
	d.stream.mu.Lock()
	defer d.stream.mu.Unlock()
	inputs := d.inputs
	if d.inMemory {
		inputs = d.stream.members
	}
	d.head = connect.Position{}
	for in := range inputs {
		for partition, next := range in.next {
			if head, ok := d.head[partition]; !ok || d.inMemory != (next < head) {
				d.head[partition] = next
			}
		}
	}
	if len(d.head) == 0 {
		return nil
	}
	return maps.Clone(d.head)
}

// opened gives the jobs their positions, once the reader is open.
func (d *feed) opened(start connect.Position) {
	d.stream.mu.Lock()
	defer d.stream.mu.Unlock()
	if len(d.inputs) == 0 {
		return
	}
	atSourceStart := len(d.head) == 0
	for partition, offset := range start {
		if _, asked := d.head[partition]; !asked || d.inMemory {
			d.head[partition] = offset
			for in := range d.inputs {
				in.learn(partition, offset)
			}
		}
	}
	d.open, d.err = true, nil
	if d.name == "" && !d.stream.StartsAtSource {
		for in := range d.stream.members {
			d.startAtHead(in)
		}
	}
	for in := range d.inputs {
		if atSourceStart {
			d.startAtHead(in)
		}
		if d.name == "" && in.behind() {
			in.join(in.job.name)
		} else {
			d.admit(in)
		}
	}
	d.rejoin()
}

// The methods below need the stream's lock.

// learn gives a job that has a position one in a partition that is new to it.
func (in *input) learn(partition int32, offset int64) {
	if _, known := in.next[partition]; !known && in.next != nil {
		in.next[partition], in.progress.Position[partition] = offset, offset
		in.job.saveSoon()
	}
}

// startAtHead starts a job that has no position where the feed is.
func (d *feed) startAtHead(in *input) {
	if in.next == nil {
		in.next, in.progress.Position, in.progress.Count = maps.Clone(d.head), maps.Clone(d.head), d.stream.count
		in.progress.TopicID = d.topicID
		in.job.saveSoon()
	}
}

// admit ends a job's absence from an open feed.
func (d *feed) admit(in *input) {
	d.startAtHead(in)
	if in.progress.TopicID == "" && d.topicID != "" {
		in.progress.TopicID = d.topicID
		in.job.saveSoon()
	}
	if gap, ok := in.openGap(); ok {
		in.addGap(gap)
	}
	if !in.progress.Left.IsZero() {
		in.progress.Left, in.progress.Count = time.Time{}, d.stream.count
		in.job.saveSoon()
	}
}

// rejoin hands a job that has caught up to the shared feed.
func (d *feed) rejoin() {
	if d.catchesUp() {
		for in := range d.inputs {
			if !in.behind() {
				in.join("")
			}
		}
	}
}

// track adds a delivery to those that await acknowledgement. Behind a job that is stuck
// and drops they would pile up, so there a settled one stands for the one before it in its partition.
func (d *feed) track(v *delivery) {
	const recent = 64
	d.unacknowledged = append(d.unacknowledged, v)
	if len(d.unacknowledged)%(4*maxQueuedDropping) != 0 {
		return
	}
	later := map[int32]bool{}
	for i := len(d.unacknowledged) - recent; i > 0; i-- {
		switch v := d.unacknowledged[i]; {
		case v.unsettled > 0 || v.again:
			clear(later)
		case later[v.work.Partition]:
			d.unacknowledged[i] = nil
		default:
			later[v.work.Partition] = true
		}
	}
	d.unacknowledged = slices.DeleteFunc(d.unacknowledged, func(v *delivery) bool { return v == nil })
}
