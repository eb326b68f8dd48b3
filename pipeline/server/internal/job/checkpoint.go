package job

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// Checkpoints keeps positions and window state across restarts. Keys are the flow's own.
type Checkpoints interface {
	// Load returns what was saved under a key: the last mark, and the journal entries
	// from the last whole one on. It includes every Save that came before it.
	Load(key string) (mark []byte, journal [][]byte, err error)
	// Save replaces the mark and appends an entry, unless it is empty, to the journal, or with whole replaces that
	// too, atomically. It does not wait: saves of all keys are committed together, in
	// order, and then done is called. An urgent one is committed at once, and another
	// within a fraction of a second.
	Save(key string, mark, entry []byte, whole, urgent bool, done func(error))
	// Delete forgets a key.
	Delete(key string) error
}

const markVersion = 1

// mark is what a checkpoint holds beside its journal.
type mark struct {
	Version int `json:"version"`
	// Journal is the length of the journal, which shows whether a save in the middle of it failed.
	Journal int64                `json:"journal,omitempty"`
	Streams map[string]*progress `json:"streams,omitempty"`
	// Idle is how long the streams had had nothing to read, for rules with timers.
	Idle time.Duration `json:"idle_ns,omitempty"`
}

// progress is how far a job has got in a stream. The stream's lock guards it.
type progress struct {
	Identity string           `json:"identity"`
	Position connect.Position `json:"position"`
	// TopicID is that of the [connect.Identified] reader that the position comes from.
	TopicID string `json:"topic_id,omitempty"`
	// Count is the stream's count at that position. Left is when the job detached, until it is back.
	Count int64      `json:"count,omitempty"`
	Left  time.Time  `json:"left,omitzero"`
	Gaps  []spec.Gap `json:"gaps,omitempty"`
	// Seen is that of [connect.Saved], until the position moves.
	Seen []byte `json:"seen,omitempty"`
	// Senders is what the windows have counted and a memory topic may yet repeat.
	Senders senderRanks `json:"tally,omitempty"`
	// Epoch changes whenever the stream's offsets start anew; see [fanout.Chunk.Lend].
	Epoch uint64 `json:"epoch,omitempty"`

	// durable is the last position that is known to be saved.
	durable connect.Position
}

func streamsKey(job string) string { return "job/" + job }
func inlineKey(job string) string  { return "inline/" + job }

func (f *Flow) load(key string) (saved mark, journal [][]byte, err error) {
	data, journal, err := f.options.Checkpoints.Load(key)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &saved)
		if err == nil && saved.Version != markVersion {
			err = fmt.Errorf("it has version %d, and this program reads version %d", saved.Version, markVersion)
		}
	}
	if err != nil {
		return mark{}, nil, fmt.Errorf("cannot read the job's checkpoint: %w", err)
	}
	maps.DeleteFunc(saved.Streams, func(_ string, p *progress) bool { return p == nil })
	for _, p := range saved.Streams {
		p.durable = maps.Clone(p.Position)
	}
	return saved, journal, nil
}

// restore returns the saved windows, and the length of their journal.
func (j *Job) restore(key string) (state *host.State, length int64, err error) {
	saved, journal, err := j.flow.load(key)
	if err != nil {
		return nil, 0, err
	}
	for _, entry := range journal {
		length += int64(len(entry))
	}
	state = host.NewState(j.flow.options.Windows)
	if length != saved.Journal {
		j.log.Error("some of the window state was not saved, so the windows start empty")
		return state, saved.Journal, nil
	}
	for _, entry := range journal {
		if err := guard.Call(func() error { return state.Restore(entry) }); err != nil {
			state.Clear()
			return nil, 0, err
		}
	}
	return state, length, nil
}

// write saves a mark with a batch's effect, which it adds to the length of the journal.
func (f *Flow) write(key string, saved mark, length *int64, effect pipeline.Effect, urgent bool, done func(error)) {
	if effect.Whole {
		*length = 0
	}
	*length += int64(len(effect.Journal))
	saved.Version, saved.Journal = markVersion, *length
	data, _ := json.Marshal(saved) // A mark holds nothing that JSON cannot.
	f.options.Checkpoints.Save(key, data, effect.Journal, effect.Whole, urgent, done)
}

// save saves the job's progress with a batch's effect, and later calls done under no lock. The caller holds j.saving.
func (j *Job) save(effect pipeline.Effect, urgent bool, done func(error)) {
	now := j.look()
	if now.stale != nil || j.sealed {
		done(now.stale)
		return
	}
	j.idle.saved = j.idle.acknowledged
	saved, originals := mark{Streams: map[string]*progress{}, Idle: j.idle.saved}, map[*membership]*progress{}
	each(now.memberships, func(m *membership) {
		copied := *m.progress
		copied.Position = maps.Clone(copied.Position)
		saved.Streams[m.stream.name], originals[m] = &copied, m.progress
	})
	j.flow.write(streamsKey(j.name), saved, &j.journal, effect, urgent, func(err error) {
		if err != nil {
			err = fmt.Errorf("cannot save the job's checkpoint: %w", err)
			j.order(func(o *orders) { o.stale = err })
			done(err)
			return
		}
		each(now.memberships, func(m *membership) {
			if originals[m].durable == nil {
				j.inbox.filled.wake()
			}
			originals[m].durable = saved.Streams[m.stream.name].Position
			m.stream.sendDemandSoon()
		})
		done(nil)
	})
}

// saveSoon saves a change of the job's progress that no batch carries. It takes no lock.
func (j *Job) saveSoon() {
	if !j.saveDue.Swap(true) {
		go j.flow.logPanic("save a position", func() {
			j.saving.Lock()
			defer j.saving.Unlock()
			j.saveDue.Store(false)
			j.save(pipeline.Effect{}, true, func(error) {})
		})
	}
}

// saveLast makes the job's last save, and waits for it.
func (j *Job) saveLast() error {
	j.saving.Lock()
	defer j.saving.Unlock()
	outcome := make(chan error, 1)
	j.save(pipeline.Effect{}, true, func(err error) { outcome <- err })
	j.sealed = true
	return <-outcome
}

// Saved returns the position of each job that has one in a stream, by the job's name.
func (f *Flow) Saved(stream string) map[string]connect.Saved {
	s, all := f.stream(stream), map[string]connect.Saved{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for m := range s.members {
		if p := m.progress; p.Position != nil {
			all[m.job.name] = connect.Saved{Position: maps.Clone(p.Position), Seen: p.Seen}
		}
	}
	return all
}

// ReloadCheckpoints fails every job that runs, and has each take its position and windows from the checkpoints again.
func (f *Flow) ReloadCheckpoints(why error) {
	_, jobs := f.all()
	for _, j := range jobs {
		j.inline.unsaved.Store(true)
		j.order(func(o *orders) { o.stale = why })
	}
}

// reload detaches a job that has no runner, and takes its progress from the checkpoint again.
func (j *Job) reload() error {
	j.change(j.detach)
	j.dropWindows()
	j.saving.Lock()
	defer j.saving.Unlock()
	saved, _, err := j.flow.load(streamsKey(j.name))
	if err != nil {
		return err
	}
	each(j.memberships, func(m *membership) {
		if p := saved.Streams[m.stream.name]; p != nil && p.Position != nil {
			if p.Left.IsZero() {
				p.Left = m.progress.Left
			}
			m.progress, m.next, m.senders = p, maps.Clone(p.Position), p.Senders
			m.identify()
		}
	})
	j.journal, j.idle = saved.Journal, idleTime{saved.Idle, saved.Idle}
	j.change(func() { j.stale = nil })
	j.saveSoon()
	return nil
}
