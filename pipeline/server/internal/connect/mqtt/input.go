package mqtt

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// forgetTimeout bounds the ending of one session, since a deletion waits for it.
const forgetTimeout = 5 * time.Second

type input struct {
	env    connect.Env
	broker *broker
	origin string
	filter *filter
	qos    byte

	sweeper *sweeper
}

// NewInput checks a source.
func NewInput(env connect.Env, source spec.Source) (connect.Input, error) {
	env.Logger = cmp.Or(env.Logger, slog.New(slog.DiscardHandler))
	in := &input{env: env, origin: source.Topic}
	in.sweeper = newSweeper(in)
	var err error
	if in.broker, err = newBroker(env.Connection); err != nil {
		return nil, err
	}
	if in.filter, err = newFilter(source.Topic, env.Prefix, env.Tenant); err != nil {
		return nil, err
	}
	if in.qos, err = checkQoS(source.QoS); err != nil {
		return nil, err
	}
	return in, nil
}

func (*input) Replays() bool { return false }

func (in *input) clientID(reader string) string {
	if reader == "" {
		return in.broker.clientID(in.env.Tenant, "in", in.env.Owner)
	}
	return in.broker.clientID(in.env.Tenant, "in", in.env.Owner, reader)
}

func (in *input) Open(ctx context.Context, name string, from connect.Position) (connect.Reader, error) {
	id := in.clientID(name)
	if err := in.sweeper.enter(ctx, id); err != nil {
		return nil, err
	}
	r, err := openReader(ctx, in, id, from[lane])
	if err != nil {
		in.sweeper.leave(id)
		return nil, in.broker.fault(err)
	}
	r.closed = sync.OnceFunc(func() { in.sweeper.leave(id) })
	return r, nil
}

// Demand has the sessions of other readers ended, which would gather messages for nobody.
func (in *input) Demand(d connect.Demand) {
	if d.Readers == nil {
		return
	}
	needed := make(map[string]bool, len(d.Readers))
	for name := range d.Readers {
		needed[in.clientID(name)] = true
	}
	in.sweeper.need(needed)
}

// Close, with forget, ends the session of every reader that the stream ever had. A broker
// that cannot be reached keeps them until they expire, which is no reason to keep the stream.
func (in *input) Close(forget bool) error {
	if in.sweeper.stop(); !forget {
		return nil
	}
	paths, err := sessionPaths(in.env.Dir)
	var unreached error
	for _, path := range paths {
		if s, err := loadSession(path); err == nil && unreached == nil {
			unreached = in.endSession(context.Background(), s.ClientID)
		}
		err = errors.Join(err, os.Remove(path))
	}
	if unreached != nil {
		in.env.Logger.Warn("the broker keeps the stream's sessions until they expire", "error", in.broker.fault(unreached))
	}
	return storeFault(err)
}

func (in *input) endSession(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, forgetTimeout)
	defer cancel()
	l, err := in.broker.dial(ctx, id, false)
	if err == nil {
		l.leave(l.drain)
	}
	return err
}
