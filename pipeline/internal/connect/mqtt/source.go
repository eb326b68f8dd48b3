package mqtt

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// forgetTimeout bounds the ending of one session, since a deletion waits for it.
const forgetTimeout = 5 * time.Second

// Source is a checked source: what a stream subscribes to, and at which broker. It never changes.
type Source struct {
	broker         *broker
	tenant, stream string
	topic          string
	filter         *filter
	qos            byte
	// madeFrom is the same for sources that are the same.
	madeFrom string
}

// NewSource checks a source.
func NewSource(env connect.Env, source connect.SourceDefinition) (_ *Source, err error) {
	s := &Source{tenant: env.Tenant, stream: env.Owner, topic: source.Topic}
	if s.broker, err = newBroker(env.Connection); err != nil {
		return nil, err
	}
	if s.filter, err = newFilter(source.Topic, env.Prefix, env.Tenant); err != nil {
		return nil, err
	}
	if s.qos, err = checkQoS(source.QoS); err != nil {
		return nil, err
	}
	s.madeFrom = fmt.Sprintf("%q %q %q %d", env.Connection, env.Prefix, s.topic, s.qos)
	return s, nil
}

// clientID names the session of a job, or with "" that of a shared stream.
func (s *Source) clientID(job string) string {
	if job == "" {
		return s.broker.clientID(s.tenant, "in", s.stream)
	}
	return s.broker.clientID(s.tenant, "in", s.stream, job)
}

func (s *Source) endSession(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, forgetTimeout)
	defer cancel()
	l, err := s.broker.dial(ctx, id, false)
	if err != nil {
		return s.broker.fault(err)
	}
	l.leave(l.drain)
	return nil
}
