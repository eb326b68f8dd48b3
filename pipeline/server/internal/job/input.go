package job

import (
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

// input is one job's part in one stream. Its methods need f.mu.
type input struct {
	job    *Job
	stream *stream
	place  *place
	inbox  *inbox
	// active says that the job wants deliveries. It then has a feed, if the stream has a source.
	active bool
	feed   *feed
	// next is the position after all that was lent or dropped. It is nil until the job has one.
	next connect.Position
	// tally is the place's at next.
	tally senderProgress
	// These are the revision's.
	limit         int64
	drop, windows bool

	loans int
	bytes int64
	// heard is when the last delivery came, and lost where the last loss was reported.
	heard time.Time
	lost  step
}

func (j *Job) newInput(name string, p *place, box *inbox) *input {
	if p == nil {
		p = new(place)
	}
	in := &input{job: j, stream: j.flow.stream(name), place: p, inbox: box, next: maps.Clone(p.Position), tally: p.Tally, heard: p.Left}
	in.stream.members[in] = true
	in.identify()
	if d := in.stream.shared(); d != nil && d.open && !in.stream.StartsAtSource {
		d.place(in)
	}
	return in
}

// identify forgets a position in another source. Loans that are under way keep the old place.
func (in *input) identify() {
	s := in.stream
	if s.Input == nil {
		return
	}
	if in.place.Identity != s.Identity {
		in.place, in.next, in.tally = &place{Identity: s.Identity, Gaps: in.place.Gaps}, nil, nil
	}
	if in.place.Epoch == 0 {
		in.place.Epoch = rand.Uint64()
	}
	s.count = max(s.count, in.place.Count)
}

// follow takes a revision's settings.
func (in *input) follow(r *Revision) {
	in.countDropper(-1)
	in.limit, in.drop, in.windows = r.BufferBytes, r.Drop, r.hasWindows()
	in.countDropper(+1)
	in.inbox.waiters.wake()
}

func (in *input) countDropper(n int64) {
	if in.drop && in.feed != nil {
		in.job.flow.droppers += n
	}
}

func (in *input) attach() {
	if !in.active {
		in.active = true
		in.connect()
	}
}

// pause ends new queued deliveries, and leaves those that the job has.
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

func (in *input) behind() bool {
	d := in.stream.shared()
	if d == nil || !d.replays {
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
	d.wake.send()
}

// detach gives up what the job has not finished, and goes back to its position.
func (in *input) detach() {
	in.pause()
	in.inbox.abandon(in)
	in.next, in.tally = maps.Clone(in.place.Position), in.place.Tally
}

// leave ends the job's part in the stream.
func (in *input) leave() {
	in.detach()
	delete(in.stream.members, in)
}

// fault says why the input gets nothing, if that is a failure.
func (in *input) fault() error {
	switch {
	case in.feed != nil:
		return in.feed.err
	case in.active:
		return in.stream.blame(errUndefined)
	}
	return nil
}

// openGap is what the job has missed since it left.
func (in *input) openGap() (gap spec.Gap, ok bool) {
	s, p := in.stream, in.place
	gap = spec.Gap{From: p.Left, Messages: s.count - p.Count, Reason: gapReason}
	return gap, s.Shared && !s.replays && !p.Left.IsZero() && gap.Messages > 0
}

func (in *input) addGap(gap spec.Gap) {
	gaps := in.place.Gaps
	if gap.To.IsZero() {
		gap.To = time.Now()
	} else if slices.ContainsFunc(gaps, func(old spec.Gap) bool { return old.To.Equal(gap.To) && old.Reason == gap.Reason }) {
		return // The job has read its notice in the stream's log before.
	}
	in.place.Gaps = append(gaps[max(0, len(gaps)+1-maxGaps):], gap)
	in.job.saveSoon()
}

func (in *input) status() spec.InputStatus {
	status := spec.InputStatus{
		Stream: in.stream.name, State: "attached", Position: maps.Clone(in.place.Position),
		BufferedBytes: in.bytes, Gaps: append([]spec.Gap(nil), in.place.Gaps...),
	}
	switch {
	case in.feed == nil:
		status.State = "detached"
	case in.feed.catchesUp():
		status.State = "catching_up"
	}
	// A memory topic with no job to run counts what it loses only when it is next read.
	if gap, ok := in.openGap(); ok || in.stream.InMemory && !in.job.expected && !gap.From.IsZero() {
		status.Gaps = append(status.Gaps, gap)
	}
	return status
}
