package tenant

import (
	"cmp"
	"context"
	"path/filepath"
	"sync/atomic"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
)

// streamInput is a stream's input with its folder.
type streamInput struct {
	connect.Input
	// logged is the same input, if it keeps logs.
	logged  connect.LoggedInput
	tenant  *scope
	dir     string
	account *account
	// retired says that the folder goes when the input is closed.
	retired atomic.Bool
}

func (in *streamInput) logs() []connect.Log {
	if in.logged == nil {
		return nil
	}
	return in.logged.Logs()
}

// damage says why one of the input's logs cannot be used, if so.
func (in *streamInput) damage() error {
	for _, log := range in.logs() {
		if err := log.Damage(); err != nil {
			return err
		}
	}
	return nil
}

// fault is [connect.LoggedInput.Fault] for any input.
func (in *streamInput) fault(job string) error {
	if in.logged == nil {
		return nil
	}
	return in.logged.Fault(job)
}

// lag returns how far a job's position is behind the source, in the partitions where both are known.
func (in *streamInput) lag(job string, position connect.Position) map[int32]int64 {
	lag := map[int32]int64{}
	if measured, ok := in.Input.(connect.Measured); ok {
		for partition, end := range measured.Ends(job) {
			if next, known := position[partition]; known {
				lag[partition] = max(end-next, 0)
			}
		}
	}
	return lag
}

func (in *streamInput) Close(forget bool) error {
	retired := in.retired.Load()
	err := in.Input.Close(forget || retired || in.tenant.deleted.Load())
	if retired {
		remove(in.dir, in.tenant.logger)
		in.account.settle()
	}
	return err
}

// connectStream gives a stream its input and format under the present terms. It keeps what it can of
// old, which may be nil. If it fails, the input keeps its logs or else opens no reader, and broken says why.
func (set *streamSet) connectStream(s, old *stream) {
	c := s.connector()
	in := &streamInput{tenant: set.scope, dir: filepath.Join(set.dir, "streams", s.ID), account: &account{disk: &set.disk, spare: streamSpare}}
	sameFolder := old != nil && old.input != nil && old.ID == s.ID
	if sameFolder {
		in.account = old.input.account
	}
	env := set.env(c, s.Name)
	env.Dir, env.Disk, env.Logger = in.dir, in.account, set.logger.With("stream", s.Name)
	s.input = in
	if c.OpenLogs != nil && sameFolder {
		s.input = old.input
	} else if c.OpenLogs != nil {
		in.logged = c.OpenLogs(env, s.Shared)
		in.Input = in.logged
	}
	s.broken = set.buildStream(s, old, env)
	if s.broken == nil {
		return
	}
	s.format = cmp.Or(s.format, standInFormat)
	if s.input.logged == nil {
		in.Input = unreachable{s.broken}
	} else {
		s.takeIn = s.input.logged.Suspend
	}
}

// buildStream is the part of connectStream that the terms can forbid.
func (set *streamSet) buildStream(s, old *stream, env connect.Env) (err error) {
	defer set.catchPanic(&err)
	terms, c := set.terms.Load(), s.connector()
	registry, err := terms.registryOf(s.Format)
	if err != nil {
		return err
	}
	if s.format == nil || !same(registry, s.registry) || old != nil && old.broken != nil {
		files := set.fileSet.pinnedUploads(s.Files)
		defer files.release()
		if err := set.buildFormat(s, files); err != nil {
			return err
		}
	}
	if err := terms.admit(&env, c, s.Source.Connection); err != nil {
		return err
	}
	s.madeFrom = encode([]any{s.ID, s.Source, env.Connection, env.Prefix})
	switch {
	case s.input.logged != nil:
		s.takeIn, err = s.input.logged.Prepare(env, s.Source)
	case old != nil && old.broken == nil && old.madeFrom == s.madeFrom:
		s.input = old.input
	default:
		s.input.Input, err = c.NewInput(env, s.Source)
	}
	if err != nil {
		return terms.refuse("source", err)
	}
	return nil
}

// abandon closes the input of a stream that was never installed in the place of old.
func (s *stream) abandon(old *stream) {
	if s.input != nil && (old == nil || old.input != s.input) {
		s.input.retired.Store(old == nil || old.ID != s.ID)
		_ = s.input.Close(false) // It has had no reader.
	}
}

// unreachable is an input that never opens.
type unreachable struct{ why error }

func (u unreachable) Open(context.Context, string, connect.Position) (connect.Reader, error) {
	return nil, u.why
}

func (unreachable) Demand(connect.Demand) {}

func (unreachable) Close(bool) error { return nil }

func (set *streamSet) openConnectors() {
	set.connectorStates = map[*connect.Connector]any{}
	for _, c := range connectors.All {
		if c.NewState == nil {
			continue
		}
		state, watch := c.NewState(set.env(c, ""))
		set.connectorStates[c] = state
		if watch != nil {
			set.spawn(func() { watch(set.ctx) })
		}
	}
}
