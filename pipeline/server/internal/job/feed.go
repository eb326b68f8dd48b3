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

// feed carries the work of one reader to its members, and opens that reader
// again when it fails. It ends for good when its last member leaves.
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
	members map[*membership]bool
	// head is the position after the last delivery. It is set while the reader opens, too.
	head connect.Position
	open bool
	// reader is the last one that was opened, and delivering what it has given and the jobs do not have yet.
	reader     connect.Reader
	delivering *delivery
	// topicID is that of the last reader that was opened, if it has one.
	topicID           string
	err               error
	failedAt, retryAt time.Time
	unacknowledged    []*delivery
}

// newFeed needs the stream's lock.
func (s *stream) newFeed(name string) *feed {
	f := &feed{
		flow: s.flow, stream: s, name: name, source: s.Input, inMemory: s.InMemory,
		wake: sleep.NewSignal(), settled: sleep.NewSignal(), retry: sleep.NewSignal(), done: make(chan struct{}), members: map[*membership]bool{},
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	after := s.cleared
	if earlier := s.feeds[name]; earlier != nil {
		after = earlier.done
	}
	s.feeds[name] = f
	go f.run(after)
	return f
}

func (f *feed) catchesUp() bool { return f.name != "" && f.stream.Shared }

func (f *feed) run(after <-chan struct{}) {
	defer close(f.done)
	<-after
	sleep.Until(f.ctx, f.flow.begun)
	for backOff := f.flow.timing.backOff; f.ctx.Err() == nil; {
		started := time.Now()
		f.runReader()
		retryAt := time.Now().Add(backOff.NextAfter(started))
		f.stream.locked(func() { f.retryAt = retryAt })
		pause, cancel := context.WithDeadline(f.ctx, retryAt)
		f.retry.Wait(pause)
		cancel()
	}
	f.stream.locked(func() {
		if f.stream.feeds[f.name] == f {
			delete(f.stream.feeds, f.name)
		}
	})
}

// runReader opens one reader, serves it until it ends, and closes it.
func (f *feed) runReader() {
	var reader connect.Reader
	err := guard.Call(func() (err error) {
		if reader, err = f.openReader(); err != nil {
			return err
		}
		f.stream.locked(func() { f.reader = reader })
		f.opened(reader.Start())
		f.serve(reader)
		return nil
	})
	if err != nil {
		f.fail(err)
	}
	f.stream.locked(func() {
		if len(f.unacknowledged) > 0 && f.stream.Input == f.source {
			f.stream.count = f.unacknowledged[0].before
		}
		f.open, f.head, f.unacknowledged = false, nil, nil
	})
	if reader == nil {
		return
	}
	if err := guard.Call(reader.Close); err != nil {
		f.flow.options.Logger.Warn("cannot close a reader", "stream", f.stream.name, "error", err)
	}
}

// serve reads on one goroutine and acknowledges on this one. It returns when reading has ended, and all is acknowledged that can be.
func (f *feed) serve(reader connect.Reader) {
	ctx, stop := context.WithCancel(f.ctx)
	patience, giveUp := context.WithCancel(context.Background())
	read := make(chan struct{})
	defer func() {
		stop()
		giveUp()
		<-read
	}()
	go func() {
		if err := guard.Call(func() error { return f.read(ctx, reader) }); ctx.Err() == nil {
			f.fail(err)
		}
		close(read)
		f.settled.Send()
		// The reader stays open for what the jobs are finishing, but not for a job that is stuck.
		sleep.Within(2*f.flow.timing.drain, patience.Done())
		giveUp()
	}()
	for {
		ended := isClosed(read)
		switch work, more := f.nextSettled(); {
		case work != nil:
			if err := reader.Ack(work); err != nil {
				f.fail(err)
				return
			}
		case ended && (!more || patience.Err() != nil):
			return
		default:
			f.settled.Wait(patience)
		}
	}
}

// nextSettled takes the next work that may be acknowledged. If there is none, more says whether some may yet be.
func (f *feed) nextSettled() (work *pipeline.Work, more bool) {
	f.stream.mu.Lock()
	defer f.stream.mu.Unlock()
	if len(f.unacknowledged) == 0 || f.unacknowledged[0].again {
		return nil, false
	}
	if d := f.unacknowledged[0]; d.unsettled == 0 {
		f.unacknowledged[0], f.unacknowledged, work = nil, f.unacknowledged[1:], d.work
	}
	return work, true
}

// fail reports an error to the feed's jobs.
func (f *feed) fail(err error) {
	err, now := nameIn("stream", f.stream.name, err), time.Now()
	var members []*membership
	f.stream.locked(func() {
		members = slices.Collect(maps.Keys(f.members))
		if len(members) > 0 {
			f.open, f.err, f.failedAt = false, err, now
		}
		// An early member's update fails, and its job does not.
		members = slices.DeleteFunc(members, func(m *membership) bool { return m.early })
	})
	for _, m := range members {
		j := m.job
		j.change(func() { j.lastError, j.lastErrorAt = err.Error(), now })
		j.log.Error("cannot read", "error", err)
	}
}

// origin says where the reader is to start: at the least position of its jobs, or
// where the numbering of a memory topic has got to.
func (f *feed) origin() connect.Position {
	f.stream.mu.Lock()
	defer f.stream.mu.Unlock()
	members := f.members
	if f.inMemory {
		members = f.stream.members
	}
	f.head = connect.Position{}
	for m := range members {
		for partition, next := range m.next {
			if head, ok := f.head[partition]; !ok || f.inMemory != (next < head) {
				f.head[partition] = next
			}
		}
	}
	if len(f.head) == 0 {
		return nil
	}
	return maps.Clone(f.head)
}

// opened gives the jobs their positions, once the reader is open.
func (f *feed) opened(start connect.Position) {
	f.stream.mu.Lock()
	defer f.stream.mu.Unlock()
	if len(f.members) == 0 {
		return
	}
	atSourceStart := len(f.head) == 0
	for partition, offset := range start {
		if _, asked := f.head[partition]; !asked || f.inMemory {
			f.head[partition] = offset
			for m := range f.members {
				m.learn(partition, offset)
			}
		}
	}
	f.open, f.err = true, nil
	if f.name == "" && !f.stream.StartsAtSource {
		for m := range f.stream.members {
			f.startAtHead(m)
		}
	}
	for m := range f.members {
		if atSourceStart {
			f.startAtHead(m)
		}
		if f.name == "" && m.behind() {
			m.join(m.job.name)
		} else {
			f.admit(m)
		}
	}
	f.rejoin()
}

// The methods below need the stream's lock.

// learn gives a job that has a position one in a partition that is new to it.
func (m *membership) learn(partition int32, offset int64) {
	if _, known := m.next[partition]; !known && m.next != nil {
		m.next[partition], m.progress.Position[partition] = offset, offset
		m.job.saveSoon()
	}
}

// startAtHead starts a job that has no position where the feed is.
func (f *feed) startAtHead(m *membership) {
	if m.next == nil {
		m.next, m.progress.Position, m.progress.Count = maps.Clone(f.head), maps.Clone(f.head), f.stream.count
		m.progress.TopicID = f.topicID
		m.job.saveSoon()
	}
}

// admit ends a job's absence from an open feed.
func (f *feed) admit(m *membership) {
	f.startAtHead(m)
	if m.progress.TopicID == "" && f.topicID != "" {
		m.progress.TopicID = f.topicID
		m.job.saveSoon()
	}
	if gap, ok := m.openGap(); ok {
		m.addGap(gap)
	}
	if !m.progress.Left.IsZero() {
		m.progress.Left, m.progress.Count = time.Time{}, f.stream.count
		m.job.saveSoon()
	}
}

// rejoin hands a job that has caught up to the shared feed.
func (f *feed) rejoin() {
	if f.catchesUp() {
		for m := range f.members {
			if !m.behind() {
				m.join("")
			}
		}
	}
}

// track adds a delivery to those that await acknowledgement. Behind a job that is stuck
// and drops they would pile up, so there a settled one stands for the one before it in its partition.
func (f *feed) track(d *delivery) {
	const recent = 64
	f.unacknowledged = append(f.unacknowledged, d)
	if len(f.unacknowledged)%(4*maxQueuedDropping) != 0 {
		return
	}
	later := map[int32]bool{}
	for i := len(f.unacknowledged) - recent; i > 0; i-- {
		switch d := f.unacknowledged[i]; {
		case d.unsettled > 0 || d.again:
			clear(later)
		case later[d.work.Partition]:
			f.unacknowledged[i] = nil
		default:
			later[d.work.Partition] = true
		}
	}
	f.unacknowledged = slices.DeleteFunc(f.unacknowledged, func(d *delivery) bool { return d == nil })
}
