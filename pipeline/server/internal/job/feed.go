package job

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
)

// feed carries the deliveries of one reader to its inputs, and opens that reader
// again when it fails. It ends for good when its last input leaves.
type feed struct {
	flow   *Flow
	stream *stream
	// name is the reader's.
	name              string
	source            connect.Input
	replays, borrowed bool

	ctx                  context.Context
	cancel               context.CancelFunc
	wake, settled, retry signal
	// done is closed after its reader, and that of every earlier feed of its name.
	done chan struct{}

	inputs map[*input]bool
	// head is the position after the last delivery. It is set while the reader opens, too.
	head connect.Position
	open bool
	// topicID is that of the last reader that was opened, if it has one.
	topicID string
	// watchers wait for it to open or fail.
	watchers          waiters
	err               error
	failedAt, retryAt time.Time
	flights           []*openDelivery
	// firm counts the bytes that are held by jobs that block.
	firm int64
}

func (s *stream) newFeed(name string) *feed {
	d := &feed{
		flow: s.flow, stream: s, name: name, source: s.Input, replays: s.replays, borrowed: s.InMemory,
		wake: newSignal(), settled: newSignal(), retry: newSignal(), done: make(chan struct{}), inputs: map[*input]bool{},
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
	f := d.flow
	<-after
	select {
	case <-f.begun:
	case <-d.ctx.Done():
	}
	for wait := time.Duration(0); d.ctx.Err() == nil; {
		started := time.Now()
		d.session()
		wait = f.timing.backOff(wait, started)
		f.mu.Lock()
		d.retryAt = time.Now().Add(wait)
		pause, cancel := context.WithTimeout(d.ctx, wait)
		f.await(pause, d.retry)
		cancel()
		f.mu.Unlock()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if d.stream.feeds[d.name] == d {
		delete(d.stream.feeds, d.name)
	}
	close(d.done)
}

// session is the life of one reader.
func (d *feed) session() {
	f := d.flow
	ctx, stop := context.WithCancel(d.ctx)
	defer stop()
	var reader connect.Reader
	err := guard.Call(func() error {
		opening, cancel := context.WithTimeout(ctx, f.timing.open)
		defer cancel()
		opened, err := d.openReader(opening)
		if err == nil {
			reader = opened
			d.opened(reader.Start())
		}
		return err
	})
	if err != nil {
		d.fail(err)
	} else {
		read := make(chan struct{})
		patience, giveUp := context.WithCancel(context.Background())
		go func() {
			if err := guard.Call(func() error { return d.read(ctx, reader) }); ctx.Err() == nil {
				d.fail(err)
			}
			close(read)
			d.settled.send()
			// The reader stays open for what the jobs are finishing, but not for a job that is stuck.
			within(2*f.timing.drain, patience.Done())
			giveUp()
		}()
		if err := d.acknowledge(patience, reader, read); err != nil {
			d.fail(err)
		}
		stop()
		giveUp()
		<-read
	}
	f.mu.Lock()
	if len(d.flights) > 0 && d.stream.Input == d.source {
		d.stream.count = d.flights[0].before
	}
	d.open, d.head, d.flights = false, nil, nil
	f.mu.Unlock()
	if reader != nil {
		if err := guard.Call(reader.Close); err != nil {
			f.options.Logger.Warn("cannot close a reader", "stream", d.stream.name, "error", err)
		}
	}
}

// fail reports an error to the feed's jobs.
func (d *feed) fail(err error) {
	f := d.flow
	f.mu.Lock()
	if len(d.inputs) == 0 {
		f.mu.Unlock()
		return
	}
	err = d.stream.blame(err)
	d.open, d.err, d.failedAt = false, err, time.Now()
	var jobs []*Job
	for in := range d.inputs {
		if in.inbox == &in.job.inbox {
			in.job.lastError, in.job.lastErrorAt = err.Error(), d.failedAt
			jobs = append(jobs, in.job)
		}
	}
	d.watchers.wake()
	f.mu.Unlock()
	for _, j := range jobs {
		j.watcher.Logger().Error("cannot read", "error", err)
	}
}

// origin says where the reader is to start: at the least position of its jobs, or
// where the numbering of a memory topic has got to.
func (d *feed) origin() connect.Position {
	d.flow.mu.Lock()
	defer d.flow.mu.Unlock()
	inputs := d.inputs
	if !d.replays && d.name == "" {
		inputs = d.stream.members
	}
	d.head = connect.Position{}
	for in := range inputs {
		for partition, next := range in.next {
			if head, ok := d.head[partition]; !ok || d.replays == (next < head) {
				d.head[partition] = next
			}
		}
	}
	if len(d.head) == 0 {
		return nil
	}
	return maps.Clone(d.head)
}

func (d *feed) opened(start connect.Position) {
	d.flow.mu.Lock()
	defer d.flow.mu.Unlock()
	if len(d.inputs) == 0 {
		return
	}
	atSourceStart := len(d.head) == 0
	for partition, offset := range start {
		if _, asked := d.head[partition]; !asked || !d.replays {
			d.head[partition] = offset
			for in := range d.inputs {
				in.learn(partition, offset)
			}
		}
	}
	d.open, d.err = true, nil
	d.watchers.wake()
	if d.name == "" && !d.stream.StartsAtSource {
		for in := range d.stream.members {
			d.place(in)
		}
	}
	for in := range d.inputs {
		if atSourceStart {
			d.place(in)
		}
		if d.name == "" && in.behind() {
			in.join(in.job.name)
		} else {
			d.admit(in)
		}
	}
	d.rejoin()
}

// learn gives a job that has a position one in a partition that is new to it.
func (in *input) learn(partition int32, offset int64) {
	if _, known := in.next[partition]; !known && in.next != nil {
		in.next[partition], in.place.Position[partition] = offset, offset
		in.job.saveSoon()
	}
}

// place starts a job that has no position where the feed is.
func (d *feed) place(in *input) {
	if in.next == nil {
		in.next, in.place.Position, in.place.Count = maps.Clone(d.head), maps.Clone(d.head), d.stream.count
		in.place.TopicID = d.topicID
		in.job.saveSoon()
	}
}

// admit ends a job's absence from an open feed.
func (d *feed) admit(in *input) {
	d.place(in)
	if in.place.TopicID == "" && d.topicID != "" {
		in.place.TopicID = d.topicID
		in.job.saveSoon()
	}
	if gap, ok := in.openGap(); ok {
		in.addGap(gap)
	}
	if !in.place.Left.IsZero() {
		in.place.Left, in.place.Count = time.Time{}, d.stream.count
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

// acknowledge returns when reading has ended, and all is acknowledged that can be.
func (d *feed) acknowledge(patience context.Context, reader connect.Reader, read <-chan struct{}) error {
	f := d.flow
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		switch {
		case len(d.flights) > 0 && d.flights[0].owed == 0 && !d.flights[0].again:
			delivery := d.flights[0].delivery
			f.mu.Unlock()
			err := guard.Call(func() error { return reader.Ack(delivery) })
			f.mu.Lock()
			if err != nil {
				return err
			}
			d.flights[0] = nil
			d.flights = d.flights[1:]
		case isClosed(read) && (len(d.flights) == 0 || d.flights[0].again || patience.Err() != nil):
			return nil
		default:
			f.await(patience, d.settled)
		}
	}
}

// track adds an open delivery to those that await acknowledgement. Behind a job that is stuck
// and drops they would pile up, so there a settled one stands for the one before it in its partition.
func (d *feed) track(fl *openDelivery) {
	const recent = 64
	d.flights = append(d.flights, fl)
	if len(d.flights)%(4*maxDroppingLoans) != 0 {
		return
	}
	later := map[int32]bool{}
	for i := len(d.flights) - recent; i > 0; i-- {
		switch fl := d.flights[i]; {
		case fl.owed > 0 || fl.again:
			clear(later)
		case later[fl.delivery.Partition]:
			d.flights[i] = nil
		default:
			later[fl.delivery.Partition] = true
		}
	}
	d.flights = slices.DeleteFunc(d.flights, func(fl *openDelivery) bool { return fl == nil })
}
