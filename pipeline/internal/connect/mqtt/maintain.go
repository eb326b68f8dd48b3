package mqtt

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

// sweepRetry is the pause after a broker could not be reached.
const sweepRetry = time.Minute

// maintain keeps the subscribers and the broker's sessions in line with the source and the jobs, until the input is closed.
func (in *Input) maintain() {
	for retry := (<-chan time.Time)(nil); ; {
		select {
		case <-in.due:
		case <-retry:
		case <-in.ctx.Done():
			return
		}
		retry = nil
		if err := in.reconcile(); err != nil && in.ctx.Err() == nil {
			in.env.Logger.Warn("cannot yet end a session that no job needs", "error", err)
			retry = time.After(sweepRetry)
		}
	}
}

func (in *Input) reconcile() (err error) {
	defer refusePanic(&err)
	in.changing.Lock()
	defer in.changing.Unlock()
	in.mu.Lock()
	source, needed := in.source.Load(), in.needed
	in.mu.Unlock()
	kept := slices.Collect(maps.Keys(needed))
	for _, s := range in.all() {
		_, wanted := needed[s.name]
		switch {
		case wanted || s.readers.Load() > 0:
			s.receiveFrom(source)
			kept = append(kept, s.name)
		case needed != nil:
			in.mu.Lock()
			delete(in.subscribers, s.name)
			in.mu.Unlock()
			err = errors.Join(err, s.close(true))
		}
	}
	if source == nil || needed == nil {
		return err
	}
	ids := map[string]bool{}
	for _, name := range kept {
		ids[source.clientID(name)] = true
	}
	return errors.Join(err, in.endOtherSessions(source, ids))
}

// endOtherSessions ends the sessions that would gather messages for nobody. A note stays
// until its session has ended, so that this goes on after an outage or a restart.
func (in *Input) endOtherSessions(source *Source, needed map[string]bool) error {
	notes, err := loadSessions(in.env.Dir)
	if err != nil {
		return err
	}
	for path, note := range notes {
		// An id from before a change of client_id_prefix may be another server's by now.
		if needed[note.ClientID] || !strings.HasPrefix(note.ClientID+":", source.clientID("")+":") {
			continue
		}
		if err := source.endSession(in.ctx, note.ClientID); err != nil {
			return err
		}
		if err := os.Remove(path); err != nil {
			return storeFault(err)
		}
	}
	return nil
}

func (in *Input) forgetSessions() error {
	source := in.source.Load()
	notes, err := loadSessions(in.env.Dir)
	var unreached error
	for path, note := range notes {
		if source != nil && note.ClientID != "" && unreached == nil {
			unreached = source.endSession(context.Background(), note.ClientID)
		}
		err = errors.Join(err, storeFault(os.Remove(path)))
	}
	if unreached != nil {
		in.env.Logger.Warn("the broker keeps the stream's sessions until they expire", "error", unreached)
	}
	return err
}
