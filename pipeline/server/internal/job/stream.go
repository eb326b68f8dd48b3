package job

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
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
	Stream
	flow    *Flow
	name    string
	replays bool
	pool    *fanout.Pool
	members map[*input]bool
	// feeds holds the latest feed of each reader's name, until that has closed its reader.
	feeds map[string]*feed
	// cleared is closed when the inputs of all earlier definitions are.
	cleared chan struct{}
	// count numbers the messages of a memory topic, so that gaps can be measured.
	count           int64
	messages, bytes int64

	// telling keeps demands in order, and ahead of the input's Close.
	telling   sync.Mutex
	told      *connect.Demand
	demandDue bool
}

func (f *Flow) stream(name string) *stream {
	if f.streams[name] == nil {
		s := &stream{flow: f, name: name, members: map[*input]bool{}, feeds: map[string]*feed{}, cleared: make(chan struct{})}
		close(s.cleared)
		f.streams[name] = s
	}
	return f.streams[name]
}

// PutStream adds or replaces a stream, whose input the flow then owns. Its jobs go
// on from their positions. A replaced input is closed, unless it is the same one.
func (f *Flow) PutStream(name string, stream Stream) {
	f.mu.Lock()
	if f.closing() {
		f.mu.Unlock()
		f.shield("close a stream", func() { _ = stream.Input.Close(false) })
		return
	}
	s := f.stream(name)
	s.pool = fanout.NewPool(stream.Format, stream.Surplus)
	if stream.Input == s.Input && stream.Identity == s.Identity && stream.Shared == s.Shared {
		s.Stream = stream
		f.mu.Unlock()
		return
	}
	replaces := s.Input != nil
	finish := s.retire(stream.Input != s.Input, false)
	discards := s.Subscribes && stream.Identity != s.Identity
	if stream.Identity != s.Identity {
		s.count = 0
	}
	s.Stream, s.replays = stream, !stream.InMemory
	for in := range s.members {
		if discards && in.place.Position != nil {
			in.addGap(spec.Gap{From: in.heard, Reason: resubscribedReason})
		}
		in.identify()
		if in.active {
			in.connect()
		}
	}
	f.mu.Unlock()
	takeOver := func() {
		if err := finish(); err != nil {
			f.options.Logger.Warn("cannot close a replaced source", "error", err)
		}
		tell(s)
	}
	if replaces {
		go takeOver()
	} else {
		takeOver()
	}
}

// retire ends the feeds and the definition. The caller runs the result without f.mu.
func (s *stream) retire(closeInput, forget bool) (finish func() error) {
	source, earlier, cleared := s.Input, s.cleared, make(chan struct{})
	for in := range s.members {
		in.disconnect()
	}
	feeds := s.feeds
	s.Input, s.feeds, s.cleared, s.told = nil, map[string]*feed{}, cleared, nil
	return func() error {
		defer close(cleared)
		<-earlier
		for _, d := range feeds {
			<-d.done
		}
		if source == nil || !closeInput {
			return nil
		}
		s.telling.Lock()
		defer s.telling.Unlock()
		return s.blame(guard.Call(func() error { return source.Close(forget) }))
	}
}

func (s *stream) close(forget bool) error {
	s.flow.mu.Lock()
	finish := s.retire(true, forget)
	s.flow.mu.Unlock()
	return finish()
}

func (s *stream) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("stream %s: %w", s.name, err)
}

// DeleteStream removes a stream that no job names.
func (f *Flow) DeleteStream(name string) error {
	f.mu.Lock()
	s := f.streams[name]
	if s == nil {
		f.mu.Unlock()
		return nil
	}
	if jobs := s.jobs(); len(jobs) > 0 {
		f.mu.Unlock()
		return apierror.Errorf(apierror.Conflict, "job %s reads stream %s", jobs[0], name)
	}
	delete(f.streams, name)
	finish := s.retire(true, true)
	f.mu.Unlock()
	return finish()
}

func (s *stream) jobs() []string {
	names := make([]string, 0, len(s.members))
	for in := range s.members {
		names = append(names, in.job.name)
	}
	slices.Sort(names)
	return names
}

// StreamStatus describes a stream.
func (f *Flow) StreamStatus(name string) spec.StreamStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.streams[name]
	if s == nil {
		return spec.StreamStatus{Jobs: []string{}}
	}
	status := spec.StreamStatus{Jobs: s.jobs(), Messages: s.messages, Bytes: s.bytes}
	for _, name := range slices.Sorted(maps.Keys(s.feeds)) {
		d := s.feeds[name]
		status.Reading = status.Reading || d.open && len(d.inputs) > 0
		if status.LastError == "" && d.err != nil {
			status.LastError = d.err.Error()
		}
	}
	return status
}

var errUndefined = errors.New("it has no source")

// shared returns the feed that the stream's jobs share, if some job is attached to it.
func (s *stream) shared() *feed {
	if d := s.feeds[""]; d != nil && len(d.inputs) > 0 {
		return d
	}
	return nil
}

// tellSoon is for changes that are frequent, and that no caller waits for.
func (s *stream) tellSoon() {
	if !s.demandDue {
		s.demandDue = true
		time.AfterFunc(demandDelay, func() { tell(s) })
	}
}

// tell gives the streams' inputs their demands, where those have changed. An input hears of none before
// the one that it replaces is closed, since both may have one name at a broker. The caller does not hold f.mu.
func tell(streams ...*stream) {
	for _, s := range streams {
		s.telling.Lock()
		s.flow.mu.Lock()
		source, demand, last := s.Input, s.demand(), s.told
		due := source != nil && isClosed(s.flow.begun) && isClosed(s.cleared) && (last == nil || !reflect.DeepEqual(*last, demand))
		s.demandDue = false
		if due {
			s.told = &demand
		}
		s.flow.mu.Unlock()
		if due {
			s.flow.shield("tell a source what its jobs need", func() { source.Demand(demand) })
		}
		s.telling.Unlock()
	}
}

func (s *stream) demand() (demand connect.Demand) {
	var least int64
	first, known := true, true
	demand.Readers = map[string]connect.Position{}
	for in := range s.members {
		saved, sum := in.place.durable, int64(0)
		if !s.Shared {
			demand.Readers[in.job.name] = saved
		}
		for _, offset := range saved {
			sum += offset
		}
		if saved == nil {
			known, sum = false, -1
		}
		if first || sum < least || sum == least && in.job.name < demand.Slowest {
			demand.Slowest, least = in.job.name, sum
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
		first, demand.Wanted, demand.Windows = false, demand.Wanted || in.job.expected, demand.Windows || in.windows
	}
	if !known {
		demand.Floor = nil
	}
	if s.Shared && len(s.members) > 0 {
		demand.Readers[""] = demand.Floor
	}
	return demand
}
