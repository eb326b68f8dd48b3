package job

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const (
	maxGaps   = 16
	gapReason = "the job was not running, and a memory topic keeps nothing"
)

// membership is one job's part in one stream, which the status lists under inputs.
// The stream's lock guards it, and its methods need that unless they take it.
type membership struct {
	job      *Job
	stream   *stream
	progress *progress
	// active says that the job wants deliveries. It then has a feed, if the stream has a source.
	active bool
	feed   *feed
	// early says that the revision that adds the stream is not in force yet, so no runner may have its deliveries.
	early bool
	// next is the position after all that was queued or dropped. It is nil until the job has one.
	next connect.Position
	// senders is that of progress, as of next.
	senders senderRanks
	// These are the revision's.
	limit         int64
	drop, windows bool

	// queued and bytes count its deliveries in the job's inbox, of which last is the newest.
	queued int
	bytes  int64
	last   *queued
	// heard is when the last delivery came, and lastGap where the last gap was reported.
	heard   time.Time
	lastGap step
}

func (m *membership) locked(f func(*membership)) { m.stream.locked(func() { f(m) }) }

// each calls f for each membership, under the lock of its stream.
func each(memberships []*membership, f func(*membership)) {
	for _, m := range memberships {
		m.locked(f)
	}
}

// newMembership adds the job to a stream, with its saved progress or nil.
func (j *Job) newMembership(name string, p *progress) *membership {
	p = cmp.Or(p, new(progress))
	s := j.flow.stream(name)
	m := &membership{job: j, stream: s, progress: p, next: maps.Clone(p.Position), senders: p.Senders, heard: p.Left}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members[m] = true
	m.identify()
	if f := s.shared(); f != nil && f.open && !s.StartsAtSource {
		f.startAtHead(m)
	}
	return m
}

// identify forgets a position in another source. Queued deliveries keep the old progress.
func (m *membership) identify() {
	s := m.stream
	if s.Input == nil {
		return
	}
	if m.progress.Identity != s.Identity {
		m.progress, m.next, m.senders = &progress{Identity: s.Identity, Gaps: m.progress.Gaps}, nil, nil
	}
	if m.progress.Epoch == 0 {
		m.progress.Epoch = rand.Uint64()
	}
	s.count = max(s.count, m.progress.Count)
}

// follow takes a revision's settings.
func (m *membership) follow(r *Revision) {
	m.countDropper(-1)
	m.limit, m.drop, m.windows = r.BufferBytes, r.Drop, r.hasWindows()
	m.countDropper(+1)
	m.job.inbox.freed.wake()
}

// countDropper counts a member that drops in or out of the buffer's droppers, if it has a feed.
func (m *membership) countDropper(n int64) {
	if m.drop && m.feed != nil {
		m.job.flow.droppers.Add(n)
	}
}

func (m *membership) attach() {
	if !m.active {
		m.active = true
		m.connect()
		m.retry()
	}
}

// retry ends the pause of a feed that has failed.
func (m *membership) retry() {
	if m.feed != nil && m.feed.err != nil {
		m.feed.retry.Send()
	}
}

// pause ends new deliveries, and leaves those that the job has.
func (m *membership) pause() {
	m.active = false
	m.disconnect()
}

// connect picks the shared feed, unless the job would miss there what it can still read.
func (m *membership) connect() {
	switch s := m.stream; {
	case s.Input == nil:
	case s.Shared && !m.behind():
		m.join("")
	default:
		m.join(m.job.name)
	}
}

// behind reports whether the shared feed is past something that the job has yet to read.
func (m *membership) behind() bool {
	f := m.stream.shared()
	if f == nil || f.inMemory {
		return false
	}
	if m.next == nil {
		// Only a reader of its own can tell where the source starts a new job.
		return m.stream.StartsAtSource && f.open
	}
	if f.readsOtherTopic(m) {
		return true
	}
	for partition, head := range f.head {
		if next, ok := m.next[partition]; !ok || next < head {
			return true
		}
	}
	return false
}

func (m *membership) join(reader string) {
	m.disconnect()
	f := m.stream.feeds[reader]
	if f == nil || len(f.members) == 0 {
		f = m.stream.newFeed(reader)
	}
	m.feed, f.members[m] = f, true
	m.countDropper(+1)
	if f.open {
		f.admit(m)
	}
}

func (m *membership) disconnect() {
	f := m.feed
	if f == nil {
		return
	}
	m.countDropper(-1)
	m.feed = nil
	delete(f.members, m)
	if len(f.members) == 0 {
		f.cancel()
	}
	f.wake.Send()
}

// leave ends the job's part in the stream.
func (m *membership) leave() {
	m.detach()
	delete(m.stream.members, m)
}

// openGap is what the job has missed of a memory stream since it left.
func (m *membership) openGap() (gap spec.Gap, ok bool) {
	s, p := m.stream, m.progress
	gap = spec.Gap{From: p.Left, Messages: s.count - p.Count, Reason: gapReason}
	return gap, s.InMemory && !p.Left.IsZero() && gap.Messages > 0
}

func (m *membership) addGap(gap spec.Gap) {
	gaps := m.progress.Gaps
	if gap.To.IsZero() {
		gap.To = time.Now()
	} else if slices.ContainsFunc(gaps, func(old spec.Gap) bool { return old.To.Equal(gap.To) && old.Reason == gap.Reason }) {
		return // The job has read its notice in the stream's log before.
	}
	m.progress.Gaps = append(gaps[max(0, len(gaps)+1-maxGaps):], gap)
	m.job.saveSoon()
}

func (m *membership) status() spec.InputStatus {
	status := spec.InputStatus{
		Stream: m.stream.name, State: "attached", Position: maps.Clone(m.progress.Position),
		BufferedBytes: m.bytes, Gaps: append([]spec.Gap(nil), m.progress.Gaps...),
	}
	switch {
	case m.feed == nil:
		status.State = "detached"
	case m.feed.catchesUp():
		status.State = "catching_up"
	}
	// A memory topic with no job to run counts what it loses only when it is next read.
	if gap, ok := m.openGap(); ok || m.stream.InMemory && !m.job.wanted.Load() && !gap.From.IsZero() {
		status.Gaps = append(status.Gaps, gap)
	}
	return status
}
