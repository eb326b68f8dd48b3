package job

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const markVersion = 1

// checkpoint is what a checkpoint holds beside its journal.
type checkpoint struct {
	Version int `json:"version"`
	// Journal is the length of the journal, which shows whether a save in the middle of it failed.
	Journal int64             `json:"journal,omitempty"`
	Places  map[string]*place `json:"streams,omitempty"`
}

// place is how far a job has got in a stream.
type place struct {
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
	// Tally is what the windows have counted and a memory topic may yet repeat.
	Tally senderProgress `json:"tally,omitempty"`
	// Epoch is that of the job's share.Reading.
	Epoch uint64 `json:"epoch,omitempty"`

	// durable is the last position that is known to be saved.
	durable connect.Position
}

func streamsKey(job string) string { return "job/" + job }
func inlineKey(job string) string  { return "inline/" + job }

func (f *Flow) load(key string) (m checkpoint, journal [][]byte, err error) {
	var data []byte
	err = guard.Call(func() (err error) {
		data, journal, err = f.options.Checkpoints.Load(key)
		if err != nil || len(data) == 0 {
			return err
		}
		err = json.Unmarshal(data, &m)
		if err == nil && m.Version != markVersion {
			return fmt.Errorf("it has version %d, and this program reads version %d", m.Version, markVersion)
		}
		return err
	})
	if err != nil {
		return checkpoint{}, nil, fmt.Errorf("cannot read the job's checkpoint: %w", err)
	}
	maps.DeleteFunc(m.Places, func(_ string, p *place) bool { return p == nil })
	for _, p := range m.Places {
		p.durable = maps.Clone(p.Position)
	}
	return m, journal, nil
}

// restore returns the saved windows, and the length of their journal.
func (f *Flow) restore(key string, logger *slog.Logger) (state *host.State, length int64, err error) {
	m, journal, err := f.load(key)
	if err != nil {
		return nil, 0, err
	}
	for _, entry := range journal {
		length += int64(len(entry))
	}
	state = host.NewState(f.options.Windows)
	if length != m.Journal {
		logger.Error("some of the window state was not saved, so the windows start empty")
		return state, m.Journal, nil
	}
	for _, entry := range journal {
		if err := guard.Call(func() error { return state.Restore(entry) }); err != nil {
			state.Clear()
			return nil, 0, err
		}
	}
	return state, length, nil
}

// extend adds a batch's effect to the length of a journal, and returns its entries.
func extend(length *int64, effect pipeline.Effect) [][]byte {
	if effect.Whole {
		*length = 0
	}
	*length += int64(len(effect.Journal))
	if len(effect.Journal) == 0 {
		return nil
	}
	return [][]byte{effect.Journal}
}

func (m checkpoint) encode() []byte {
	m.Version = markVersion
	data, _ := json.Marshal(m) // A mark holds nothing that JSON cannot.
	return data
}

// saveSoon saves a change of the mark that no batch carries. The caller holds f.mu.
func (j *Job) saveSoon() {
	if !j.dirty {
		j.dirty = true
		go j.flow.shield("save a position", func() { j.saveCheckpoint(nil) })
	}
}

func (j *Job) saveCheckpoint(done func(error)) {
	j.saving.Lock()
	defer j.saving.Unlock()
	j.flow.mu.Lock()
	j.dirty = false
	j.saveAndUnlock(pipeline.Effect{}, true, done)
}

// saveAndUnlock saves the mark with a batch's effect. The caller holds j.saving and
// f.mu, of which it gives up the second. done, if set, is called with f.mu held.
func (j *Job) saveAndUnlock(effect pipeline.Effect, urgent bool, done func(error)) {
	f := j.flow
	if j.stale != nil || j.sealed {
		if done != nil {
			done(j.stale)
		}
		f.mu.Unlock()
		return
	}
	type saved struct {
		stream   *stream
		place    *place
		position connect.Position
	}
	journal := extend(&j.journal, effect)
	m := checkpoint{Journal: j.journal, Places: make(map[string]*place, len(j.inputs))}
	all := make([]saved, len(j.inputs))
	for i, in := range j.inputs {
		copied := *in.place
		copied.Position = maps.Clone(copied.Position)
		m.Places[in.stream.name], all[i] = &copied, saved{in.stream, in.place, copied.Position}
	}
	f.mu.Unlock()
	f.options.Checkpoints.Save(streamsKey(j.name), m.encode(), journal, effect.Whole, urgent, func(err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if err != nil {
			err = fmt.Errorf("cannot save the job's checkpoint: %w", err)
			j.stale, all = err, nil
			j.wake.send()
		}
		for _, s := range all {
			if s.place.durable == nil {
				j.inbox.filled.send()
			}
			s.place.durable = s.position
			s.stream.tellSoon()
		}
		if done != nil {
			done(err)
		}
	})
}

// Saved returns the place of each job that has one in a stream, by the job's name.
func (f *Flow) Saved(stream string) map[string]connect.Saved {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := map[string]connect.Saved{}
	for in := range f.stream(stream).members {
		if p := in.place; p.Position != nil {
			all[in.job.name] = connect.Saved{Position: maps.Clone(p.Position), Seen: p.Seen}
		}
	}
	return all
}

// ReloadCheckpoints fails every job that runs, and has each take its position and windows from the checkpoints again.
func (f *Flow) ReloadCheckpoints(why error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for j := range f.jobs {
		j.stale = why
		j.inline.unsaved.Store(true)
		j.wake.send()
	}
}

// reload takes the mark from the checkpoint again, for a detached job whose own is stale.
func (j *Job) reload() error {
	j.saving.Lock()
	defer j.saving.Unlock()
	m, _, err := j.flow.load(streamsKey(j.name))
	if err != nil {
		return err
	}
	j.flow.mu.Lock()
	defer j.flow.mu.Unlock()
	for _, in := range j.inputs {
		if p := m.Places[in.stream.name]; p != nil && p.Position != nil {
			if p.Left.IsZero() {
				p.Left = in.place.Left
			}
			in.place, in.next, in.tally = p, maps.Clone(p.Position), p.Tally
			in.identify()
		}
	}
	j.stale, j.journal = nil, m.Journal
	j.saveSoon()
	return nil
}
