package job

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// openAdded joins the streams that a revision adds, and waits for their readers. A source may start
// a new reader at its end, and the job must have all that is sent once the revision is in force.
func (j *Job) openAdded(ctx context.Context, r *Revision) error {
	began := time.Now()
	for _, name := range r.Streams {
		if !slices.Contains(j.revision.Streams, name) {
			j.added = append(j.added, j.newMembership(name, nil))
		}
	}
	each(j.added, func(m *membership) {
		m.early = true
		m.follow(r)
		m.attach()
	})
	sendDemands(j.added)
	for _, m := range j.added {
		if err := m.awaitReader(ctx, began); err != nil {
			return err
		}
	}
	return nil
}

// awaitReader waits until the member's reader is open, or fails after a time. It takes the stream's lock.
func (m *membership) awaitReader(ctx context.Context, after time.Time) (err error) {
	// No reader opens before the flow begins.
	for open := !isClosed(m.job.flow.begun); !open && err == nil; {
		err = nameIn("stream", m.stream.name, sleep.For(ctx, pollPause))
		m.locked(func(m *membership) {
			switch f := m.feed; {
			case f == nil:
				err = nameIn("stream", m.stream.name, errors.New("it has no source"))
			case f.err != nil && !f.failedAt.Before(after):
				err = f.err
			default:
				open = f.open
			}
		})
	}
	return err
}

// leaveAdded gives up the streams of a revision that has not come into force.
func (j *Job) leaveAdded() {
	each(j.added, (*membership).leave)
	sendDemands(j.added)
	j.added = nil
	j.inbox.filled.wake() // The runner may be waiting at one of their deliveries.
}
