package job

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// demandDelay gathers the saves of many jobs into one demand.
const demandDelay = 20 * time.Millisecond

// Stream is a source with its format.
type Stream struct {
	Input  connect.Input
	Format codecs.Format
	// Identity changes when positions in the old source mean nothing in the new one.
	Identity string
	Shared   bool
	// StartsAtSource has a new job of a shared stream start where the source starts a new reader, and not where the other jobs are.
	StartsAtSource bool
	Paced          bool
	// Surplus, if set, hears of the events that messages turn out to hold beyond one each.
	Surplus func(events int)
	// InMemory says that it cannot replay, and that its chunks are another stream's memory, as a memory topic's are.
	// They must not wait for the tenant's buffer, which their sender holds until they are done.
	InMemory bool
	// Subscribes says that messages are kept for its jobs only until its Identity changes, so that such a change is a gap.
	Subscribes bool
}

const resubscribedReason = "the stream was changed, which discards what waited for the job, and what comes before the job reads the new subscription"

// stream is a name that jobs read. Its Input is nil while it has no definition.
type stream struct {
	flow *Flow
	name string
	// demanding keeps demands in order, and ahead of the input's Close.
	demanding sync.Mutex

	// mu guards the rest, and the stream's feeds, members and deliveries. Nothing waits under it.
	mu sync.Mutex
	Stream
	pool    *fanout.Pool
	members map[*membership]bool
	// feeds holds the latest feed of each reader's name, until that has closed its reader.
	feeds map[string]*feed
	// cleared is closed when the inputs of all earlier definitions are.
	cleared chan struct{}
	// count numbers the messages of a memory topic, so that gaps can be measured.
	count           int64
	messages, bytes int64
	// sent is the input's last demand, and demandDue says that another is on its way.
	sent      *connect.Demand
	demandDue bool
}

func (s *stream) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// stream finds a stream, or adds one that has no definition.
func (f *Flow) stream(name string) *stream {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.streams[name] == nil {
		s := &stream{flow: f, name: name, members: map[*membership]bool{}, feeds: map[string]*feed{}, cleared: make(chan struct{})}
		close(s.cleared)
		f.streams[name] = s
	}
	return f.streams[name]
}

// PutStream adds or replaces a stream, whose input the flow then owns. Its jobs go
// on from their positions. A replaced input is closed, unless it is the same one.
func (f *Flow) PutStream(name string, stream Stream) {
	s := f.stream(name)
	finish, replaces := s.define(stream)
	takeOver := func() {
		if err := finish(); err != nil {
			f.options.Logger.Warn("cannot close a replaced source", "error", err)
		}
		s.sendDemand()
	}
	if replaces {
		go takeOver()
	} else {
		takeOver()
	}
}

// define moves the stream's jobs to a definition. finish is that of retire.
func (s *stream) define(next Stream) (finish func() error, replaces bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.Stream
	s.pool = fanout.NewPool(next.Format, next.Surplus)
	if next.Input == old.Input && next.Identity == old.Identity && next.Shared == old.Shared {
		s.Stream = next
		return func() error { return nil }, false
	}
	finish = s.retire(next.Input != old.Input, false)
	s.Stream = next
	if next.Identity != old.Identity {
		s.count = 0
	}
	for m := range s.members {
		if old.Subscribes && next.Identity != old.Identity && m.progress.Position != nil {
			m.addGap(spec.Gap{From: m.heard, Reason: resubscribedReason})
		}
		m.identify()
		if m.active {
			m.connect()
		}
	}
	return finish, old.Input != nil
}

// retire ends the feeds and the definition, under the stream's lock. finish waits for them, so it is called without.
func (s *stream) retire(closeInput, forget bool) (finish func() error) {
	source, earlier, cleared := s.Input, s.cleared, make(chan struct{})
	for m := range s.members {
		m.disconnect()
	}
	feeds := s.feeds
	s.Input, s.feeds, s.cleared, s.sent = nil, map[string]*feed{}, cleared, nil
	return func() error {
		defer close(cleared)
		<-earlier
		for _, d := range feeds {
			<-d.done
		}
		if source == nil || !closeInput {
			return nil
		}
		s.demanding.Lock()
		defer s.demanding.Unlock()
		return nameIn("stream", s.name, guard.Call(func() error { return source.Close(forget) }))
	}
}

func (s *stream) close(forget bool) error {
	var finish func() error
	s.locked(func() { finish = s.retire(true, forget) })
	return finish()
}

// nameIn puts the name of a stream or a sink into an error, if there is one.
func nameIn(kind, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", kind, name, err)
}

// DeleteStream removes a stream that no job names, or is about to.
func (f *Flow) DeleteStream(name string) error {
	s := f.stream(name)
	f.mu.Lock()
	delete(f.streams, name)
	f.mu.Unlock()
	return s.close(true)
}

// StreamStatus describes a stream.
func (f *Flow) StreamStatus(name string) spec.StreamStatus {
	f.mu.Lock()
	s := cmp.Or(f.streams[name], new(stream))
	f.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	status := spec.StreamStatus{Jobs: []string{}, Messages: s.messages, Bytes: s.bytes}
	for m := range s.members {
		status.Jobs = append(status.Jobs, m.job.name)
	}
	slices.Sort(status.Jobs)
	for _, name := range slices.Sorted(maps.Keys(s.feeds)) {
		d := s.feeds[name]
		status.Reading = status.Reading || d.open && len(d.members) > 0
		if status.LastError == "" && d.err != nil {
			status.LastError = d.err.Error()
		}
	}
	return status
}

// hasUnfinished reports whether some job has yet to finish a delivery of the stream.
func (s *stream) hasUnfinished() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for m := range s.members {
		if m.queued > 0 {
			return true
		}
	}
	return false
}

// shared returns the feed that the stream's jobs share, if some job is attached to it. It needs the stream's lock.
func (s *stream) shared() *feed {
	if d := s.feeds[""]; d != nil && len(d.members) > 0 {
		return d
	}
	return nil
}

// sendDemandSoon is for changes that are frequent, and that no caller waits for. It needs the stream's lock.
func (s *stream) sendDemandSoon() {
	if !s.demandDue {
		s.demandDue = true
		time.AfterFunc(demandDelay, s.sendDemand)
	}
}

// sendDemand gives the input its demand, if that has changed. An input hears of none before the
// one that it replaces is closed, since both may have one name at a broker.
func (s *stream) sendDemand() {
	s.demanding.Lock()
	defer s.demanding.Unlock()
	var source connect.Input
	var demand connect.Demand
	s.locked(func() {
		s.demandDue = false
		if s.Input == nil || !isClosed(s.flow.begun) || !isClosed(s.cleared) {
			return
		}
		demand = s.demand()
		if s.sent == nil || !reflect.DeepEqual(*s.sent, demand) {
			source, s.sent = s.Input, &demand
		}
	})
	if source != nil {
		s.flow.logPanic("tell a source what its jobs need", func() { source.Demand(demand) })
	}
}

// sendDemands brings the demands on the memberships' streams up to date.
func sendDemands(memberships []*membership) {
	for _, m := range memberships {
		m.stream.sendDemand()
	}
}

// demand needs the stream's lock.
func (s *stream) demand() (demand connect.Demand) {
	var least int64
	first, known := true, true
	demand.Readers = map[string]connect.Position{}
	for m := range s.members {
		saved, sum := m.progress.durable, int64(0)
		if !s.Shared {
			demand.Readers[m.job.name] = saved
		}
		for _, offset := range saved {
			sum += offset
		}
		if saved == nil {
			known, sum = false, -1
		}
		if first || sum < least || sum == least && m.job.name < demand.Slowest {
			demand.Slowest, least = m.job.name, sum
		}
		if first {
			demand.Floor = maps.Clone(saved)
		}
		for partition, floor := range demand.Floor {
			if offset, ok := saved[partition]; !ok {
				delete(demand.Floor, partition)
			} else if offset < floor {
				demand.Floor[partition] = offset
			}
		}
		first, demand.Wanted, demand.Windows = false, demand.Wanted || m.job.wanted.Load(), demand.Windows || m.windows
	}
	if !known {
		demand.Floor = nil
	}
	if s.Shared && len(s.members) > 0 {
		demand.Readers[""] = demand.Floor
	}
	return demand
}
