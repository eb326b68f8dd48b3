package tenant

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
	"github.com/sluice-rules/sluice/pipeline/server/internal/job"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// trialTimeout bounds the opening of a source.
const trialTimeout = 20 * time.Second

// tryReplacement refuses a new source that cannot be opened, if a job that is to run
// reads the stream. It waits for the source, so it is called under no lock.
func (t *Tenant) tryReplacement(ctx context.Context, next spec.Stream) error {
	if old, _ := t.streams.get(next.Name); old == nil || same(old.Source, next.Source) {
		return nil
	}
	for _, j := range t.jobs.all() {
		j.mu.Lock()
		reads := j.record.Expected == spec.Running && slices.Contains(j.active.Job.Streams, next.Name)
		j.mu.Unlock()
		if !reads {
			continue
		}
		ctx, cancel := t.within(ctx)
		defer cancel()
		err := t.trySource(ctx, next)
		if err == nil {
			return nil
		} else if ctx.Err() != nil {
			return interrupted()
		}
		return t.terms.Load().refuse(fmt.Sprintf("job %q reads the stream, which stays as it is, since the new source cannot be opened", j.name), err)
	}
	return nil
}

// trySource opens a reader and closes it unread. The reader has a name and a folder of
// its own, so it touches no session, group or history of the stream, and both go with it.
func (set *streamSet) trySource(ctx context.Context, s spec.Stream) (err error) {
	defer set.catchPanic(&err)
	source, c := s.Source, connectors.Sources.Of(s.Source.Type)
	if c.Local() {
		return nil
	}
	if c.Trial != nil {
		source = c.Trial(source)
	}
	// No job or stream has a dot in its name.
	name, env, charged := "trial."+rand.Text()[:8], set.env(c, s.Name), &account{disk: &set.disk, spare: jobSpare}
	env.Dir, env.Disk = filepath.Join(set.dir, "streams", name), charged
	if err := set.terms.Load().admit(&env, c, source.Connection); err != nil {
		return err
	}
	input, err := c.Input(env, source)
	if err != nil {
		return err
	}
	defer func() {
		_ = input.Close(true) // All that it kept is in the folder.
		remove(env.Dir, set.logger)
		charged.settle()
	}()
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	reader, err := input.Open(ctx, name, nil)
	if err != nil {
		return err
	}
	return reader.Close()
}

// tryAdditions opens and closes the sinks and streams that a revision adds. It passes over what
// both definitions have, since a fault there is no reason to prefer the old one.
func (set *streamSet) tryAdditions(ctx context.Context, before, after spec.Job, r *job.Revision) (err error) {
	defer set.catchPanic(&err)
	ctx, cancel := set.within(ctx)
	defer cancel()
	for i, definition := range after.AllSinks() {
		sink := r.Sinks[i]
		if covers(before.AllSinks(), definition) {
			continue
		}
		writer, err := sink.Output.Open(ctx)
		if err == nil {
			err = writer.Close()
		}
		if err != nil {
			return set.terms.Load().refuse("sink "+sink.Name, err)
		}
	}
	for _, name := range after.Streams {
		s, err := set.streams.get(name)
		if err != nil {
			return err
		}
		_, err = s.format.NewDecoder(codecs.Request{Views: r.Rules.Views()})
		if err == nil && !slices.Contains(before.Streams, name) {
			err = cmp.Or(s.input.damage(), set.trySource(ctx, s.Stream))
		}
		if err != nil {
			return set.terms.Load().refuse(fmt.Sprintf("stream %q", name), err)
		}
	}
	return nil
}
