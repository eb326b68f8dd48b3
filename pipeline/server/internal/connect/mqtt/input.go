package mqtt

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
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
}

// NewInput checks a source.
func NewInput(env connect.Env, source spec.Source) (connect.Input, error) {
	env.Logger = cmp.Or(env.Logger, slog.New(slog.DiscardHandler))
	in := &input{env: env, origin: source.Topic}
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

func (*input) Demand(connect.Demand) {}

func (in *input) Open(ctx context.Context, name string, from connect.Position) (connect.Reader, error) {
	id := in.broker.clientID(in.env.Tenant, "in", in.env.Owner)
	if name != "" {
		id = in.broker.clientID(in.env.Tenant, "in", in.env.Owner, name)
	}
	r, err := openReader(ctx, in, id, from[lane])
	if err != nil {
		return nil, in.broker.fault(err)
	}
	return r, nil
}

// Close, with forget, ends the session of every reader that the stream ever had. A broker
// that cannot be reached keeps them until they expire, which is no reason to keep the stream.
func (in *input) Close(forget bool) error {
	if !forget {
		return nil
	}
	entries, err := os.ReadDir(in.env.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var unreached error
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), sessionSuffix) {
			continue
		}
		path := filepath.Join(in.env.Dir, entry.Name())
		if s, err := loadSession(path); err == nil && unreached == nil {
			unreached = in.endSession(s.ClientID)
		}
		err = errors.Join(err, os.Remove(path))
	}
	if unreached != nil {
		in.env.Logger.Warn("the broker keeps the stream's sessions until they expire", "error", in.broker.fault(unreached))
	}
	return storeFault(err)
}

func (in *input) endSession(id string) error {
	ctx, cancel := context.WithTimeout(context.Background(), forgetTimeout)
	defer cancel()
	l, err := in.broker.dial(ctx, id, false)
	if err == nil {
		l.leave(l.drain)
	}
	return err
}
