package job

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-rules/sluice/codecs"
)

// arrivals are the streams that a revision adds. Until the swap their deliveries wait in an inbox of their own.
type arrivals struct {
	inputs []*input
	inbox  inbox
}

// swap replaces the revision of a job that has a runner.
func (j *Job) swap(u update) error {
	f := j.flow
	var outlets []*outlet
	added := new(arrivals)
	err := j.opening(func(ctx context.Context) (err error) {
		if err = j.checkFormats(u.revision); err != nil {
			return err
		}
		if outlets, err = openSinks(ctx, u.revision); err != nil {
			return err
		}
		return j.openStreams(ctx, u.revision, added)
	})
	if err != nil {
		interrupted := errors.Is(err, errInterrupted)
		err = errors.Join(err, closeSinks(outlets))
		f.mu.Lock()
		for _, in := range added.inputs {
			in.leave()
		}
		if interrupted {
			j.updates = slices.Insert(j.updates, 0, u)
		}
		j.unlockAndTell(added.inputs...)
		if !interrupted {
			j.watcher.Logger().Error("the revision cannot start, so the job goes on as it was", "revision", u.revision.Number, "error", err)
			j.refuse(u, err)
		}
		return nil
	}
	f.mu.Lock()
	j.swapping = true
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		j.swapping = false
	}()
	j.drain(false)
	j.adopt(u, added)
	return j.resume(outlets)
}

// checkFormats fails if some stream cannot be decoded for the rules.
func (j *Job) checkFormats(r *Revision) error {
	for _, name := range r.Streams {
		j.flow.mu.Lock()
		s := j.flow.stream(name)
		format := s.Format
		j.flow.mu.Unlock()
		if format != nil {
			if _, err := format.NewDecoder(codecs.Request{Views: r.Rules.Views()}); err != nil {
				return s.blame(err)
			}
		}
	}
	return nil
}

// add makes inputs for the revision's streams that have none.
func (j *Job) add(r *Revision, added *arrivals) {
	for _, name := range r.Streams {
		if j.input(name) == nil && !slices.ContainsFunc(added.inputs, func(in *input) bool { return in.stream.name == name }) {
			in := j.newInput(name, nil, &added.inbox)
			in.follow(r)
			added.inputs = append(added.inputs, in)
		}
	}
}

// openStreams attaches to the streams that a revision adds, and waits for their readers.
func (j *Job) openStreams(ctx context.Context, r *Revision, added *arrivals) error {
	f := j.flow
	f.mu.Lock()
	j.add(r, added)
	for _, in := range added.inputs {
		in.attach()
	}
	j.unlockAndTell(added.inputs...)
	f.mu.Lock()
	defer f.mu.Unlock()
	changed := newSignal()
	for _, in := range added.inputs {
		for isClosed(f.begun) && (in.feed == nil || !in.feed.open) {
			if err := in.fault(); err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return in.stream.blame(err)
			}
			in.feed.watchers.add(changed)
			f.await(ctx, changed)
		}
	}
	return nil
}

// adopt puts a revision in force, while the job has no runner.
func (j *Job) adopt(u update, added *arrivals) {
	f, old := j.flow, j.revision
	if added == nil {
		added = new(arrivals)
	}
	announced := make(chan struct{})
	f.mu.Lock()
	j.add(u.revision, added)
	before := j.inputs
	j.revision, j.inputs, j.announcing, j.failed = u.revision, nil, announced, false
	j.inbox.absorb(&added.inbox)
	for _, in := range slices.Concat(before, added.inputs) {
		in.inbox = &j.inbox
		if !slices.Contains(u.revision.Streams, in.stream.name) {
			in.leave()
			continue
		}
		in.follow(u.revision)
		if j.attached {
			in.attach()
		}
		j.inputs = append(j.inputs, in)
	}
	j.saveSoon()
	j.retryFeeds()
	j.unlockAndTell(before...)
	j.backOff = 0

	f.shield("report an update", func() { u.done(nil) })
	// Windows that come back in a later revision must not have a gap in them.
	j.resetInline(old.hasWindows() && !u.revision.hasWindows())
	f.mu.Lock()
	j.announcing = nil
	f.mu.Unlock()
	close(announced)
	j.release(old)
}

func (j *Job) refuse(u update, err error) {
	j.release(u.revision)
	j.flow.shield("report an update", func() { u.done(err) })
}
