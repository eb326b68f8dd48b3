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

// input is one job's part in one stream. The stream's lock guards it, and its methods need that unless they take it.
type input struct {
	job      *Job
	stream   *stream
	progress *progress
	// active says that the job wants deliveries. It then has a feed, if the stream has a source.
	active bool
	feed   *feed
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

func (in *input) locked(f func(*input)) { in.stream.locked(func() { f(in) }) }

// each calls f for each input, under the lock of its stream.
func each(inputs []*input, f func(*input)) {
	for _, in := range inputs {
		in.locked(f)
	}
}

// newInput adds the job to a stream, with its saved progress or nil.
func (j *Job) newInput(name string, p *progress) *input {
	p = cmp.Or(p, new(progress))
	s := j.flow.stream(name)
	in := &input{job: j, stream: s, progress: p, next: maps.Clone(p.Position), senders: p.Senders, heard: p.Left}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members[in] = true
	in.identify()
	if d := s.shared(); d != nil && d.open && !s.StartsAtSource {
		d.startAtHead(in)
	}
	return in
}

// identify forgets a position in another source. Queued deliveries keep the old progress.
func (in *input) identify() {
	s := in.stream
	if s.Input == nil {
		return
	}
	if in.progress.Identity != s.Identity {
		in.progress, in.next, in.senders = &progress{Identity: s.Identity, Gaps: in.progress.Gaps}, nil, nil
	}
	if in.progress.Epoch == 0 {
		in.progress.Epoch = rand.Uint64()
	}
	s.count = max(s.count, in.progress.Count)
}

// follow takes a revision's settings.
func (in *input) follow(r *Revision) {
	in.countDropper(-1)
	in.limit, in.drop, in.windows = r.BufferBytes, r.Drop, r.hasWindows()
	in.countDropper(+1)
	in.job.inbox.freed.wake()
}

// countDropper counts an input that drops in or out of the buffer's droppers, if it has a feed.
func (in *input) countDropper(n int64) {
	if in.drop && in.feed != nil {
		in.job.flow.droppers.Add(n)
	}
}

func (in *input) attach() {
	if !in.active {
		in.active = true
		in.connect()
		in.retry()
	}
}

// retry ends the pause of a feed that has failed.
func (in *input) retry() {
	if in.feed != nil && in.feed.err != nil {
		in.feed.retry.Send()
	}
}

// pause ends new deliveries, and leaves those that the job has.
func (in *input) pause() {
	in.active = false
	in.disconnect()
}

// connect picks the shared feed, unless the job would miss there what it can still read.
func (in *input) connect() {
	switch s := in.stream; {
	case s.Input == nil:
	case s.Shared && !in.behind():
		in.join("")
	default:
		in.join(in.job.name)
	}
}

// behind reports whether the shared feed is past something that the job has yet to read.
func (in *input) behind() bool {
	d := in.stream.shared()
	if d == nil || d.inMemory {
		return false
	}
	if in.next == nil {
		// Only a reader of its own can tell where the source starts a new job.
		return in.stream.StartsAtSource && d.open
	}
	if d.readsOtherTopic(in) {
		return true
	}
	for partition, head := range d.head {
		if next, ok := in.next[partition]; !ok || next < head {
			return true
		}
	}
	return false
}

func (in *input) join(reader string) {
	in.disconnect()
	d := in.stream.feeds[reader]
	if d == nil || len(d.inputs) == 0 {
		d = in.stream.newFeed(reader)
	}
	in.feed, d.inputs[in] = d, true
	in.countDropper(+1)
	if d.open {
		d.admit(in)
	}
}

func (in *input) disconnect() {
	d := in.feed
	if d == nil {
		return
	}
	in.countDropper(-1)
	in.feed = nil
	delete(d.inputs, in)
	if len(d.inputs) == 0 {
		d.cancel()
	}
	d.wake.Send()
}

// leave ends the job's part in the stream.
func (in *input) leave() {
	in.detach()
	delete(in.stream.members, in)
}

// openGap is what the job has missed of a memory stream since it left.
func (in *input) openGap() (gap spec.Gap, ok bool) {
	s, p := in.stream, in.progress
	gap = spec.Gap{From: p.Left, Messages: s.count - p.Count, Reason: gapReason}
	return gap, s.InMemory && !p.Left.IsZero() && gap.Messages > 0
}

func (in *input) addGap(gap spec.Gap) {
	gaps := in.progress.Gaps
	if gap.To.IsZero() {
		gap.To = time.Now()
	} else if slices.ContainsFunc(gaps, func(old spec.Gap) bool { return old.To.Equal(gap.To) && old.Reason == gap.Reason }) {
		return // The job has read its notice in the stream's log before.
	}
	in.progress.Gaps = append(gaps[max(0, len(gaps)+1-maxGaps):], gap)
	in.job.saveSoon()
}

func (in *input) status() spec.InputStatus {
	status := spec.InputStatus{
		Stream: in.stream.name, State: "attached", Position: maps.Clone(in.progress.Position),
		BufferedBytes: in.bytes, Gaps: append([]spec.Gap(nil), in.progress.Gaps...),
	}
	switch {
	case in.feed == nil:
		status.State = "detached"
	case in.feed.catchesUp():
		status.State = "catching_up"
	}
	// A memory topic with no job to run counts what it loses only when it is next read.
	if gap, ok := in.openGap(); ok || in.stream.InMemory && !in.job.wanted.Load() && !gap.From.IsZero() {
		status.Gaps = append(status.Gaps, gap)
	}
	return status
}
