package mqtt

import (
	"context"
	"errors"
	"slices"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// The ids of the two requests that a reader makes on a link.
const (
	subscribeID = 1 + iota
	unsubscribeID
)

// gatherTime is the most that a message waits for others to share its batch.
const gatherTime = time.Millisecond

// run receives on one link after another, until ctx ends or the broker refuses.
func (r *reader) run(ctx context.Context, l *link) (err error) {
	defer refusePanic(&err)
	for failures := 0; ; {
		began := time.Now()
		err = r.serve(ctx, l)
		if time.Since(began) > slowestRetry {
			failures = 0
		}
		for l = nil; l == nil; failures++ {
			if isRefusal(err) {
				return err
			}
			if ctx.Err() == nil {
				r.env.Logger.Warn("connecting to the broker again", "error", r.broker.fault(err))
			}
			if !backOff(ctx, failures) {
				return errors.New("the reader is closed")
			}
			l, err = r.broker.dial(ctx, r.session.ClientID, true)
		}
	}
}

func (r *reader) serve(ctx context.Context, l *link) error {
	defer l.close()
	ended := make(chan struct{})
	defer close(ended)
	defer context.AfterFunc(ctx, func() { l.leave(func() { <-ended }) })()

	l.socket.gather = gatherTime
	stale, err := r.adopt(l)
	if err == nil {
		err = r.subscribe(l, stale)
	}
	for err == nil && ctx.Err() == nil {
		err = r.receive(ctx, l)
	}
	if ctx.Err() != nil {
		l.drain()
	}
	return err
}

// adopt makes l the link, notes what the time without one has cost, and returns the
// filters that the session should no longer have.
func (r *reader) adopt(l *link) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.link, r.owed, r.tally = l, nil, tally{}
	s, changed := &r.session, false
	if len(s.Filters) > 0 && (r.qos == 0 || !l.connack.sessionPresent) {
		s.Lost, changed = "the broker no longer had the stream's session, so messages since the last connection are gone", true
		if r.qos == 0 {
			s.Lost = "at QoS 0 the broker keeps no messages while the stream is not connected"
		}
		r.lost, r.settled = s.Lost, r.next
		r.env.Logger.Warn("messages may be lost", "reason", s.Lost)
	}
	stale := slices.DeleteFunc(slices.Clone(s.Filters), func(f string) bool { return f == r.filter.wire })
	if len(stale) == len(s.Filters) {
		s.Filters, changed = append(s.Filters, r.filter.wire), true
	}
	if changed {
		return stale, s.save(r.env.Dir)
	}
	return stale, nil
}

// subscribe runs on every link: a session that is present may be an empty one, made by
// a link that broke early. The new filter comes first, so that nothing falls between the two.
func (r *reader) subscribe(l *link, stale []string) error {
	const retainedOnlyIfNew = 1
	err := l.request(
		&v3.SubscribePacket{FixedHeader: v3.FixedHeader{MessageType: v3.Subscribe, Qos: 1}, MessageID: subscribeID, Topics: []string{r.filter.wire}, Qoss: []byte{r.qos}},
		&v5.Subscribe{PacketID: subscribeID, Properties: &v5.Properties{}, Subscriptions: []v5.SubOptions{{Topic: r.filter.wire, QoS: r.qos, RetainHandling: retainedOnlyIfNew}}},
	)
	if err != nil || len(stale) == 0 {
		return err
	}
	return l.request(
		&v3.UnsubscribePacket{FixedHeader: v3.FixedHeader{MessageType: v3.Unsubscribe, Qos: 1}, MessageID: unsubscribeID, Topics: stale},
		&v5.Unsubscribe{PacketID: unsubscribeID, Properties: &v5.Properties{}, Topics: stale},
	)
}

func (r *reader) receive(ctx context.Context, l *link) error {
	p, err := l.receive()
	if err != nil {
		return err
	}
	switch p.kind {
	case v5.PUBLISH:
		if err := r.checkID(&p); err != nil {
			return err
		}
		if !r.accept(&p) {
			// A session's backlog comes before the SUBACK, and only Next makes room for it.
			r.markReady()
			return r.awaitRoom(ctx)
		}
	case v5.PINGRESP:
		r.pong()
	case v5.PUBREL:
		return l.send(appendAck(nil, v5.PUBCOMP, p.id))
	case v5.SUBACK:
		if p.code > 2 {
			return refuse("the broker refused the subscription to %q: %s", r.origin, reason(p.code))
		}
		if p.code < r.qos {
			return refuse("the broker grants only QoS %d for %q; set qos to that", p.code, r.origin)
		}
		r.markReady()
	case v5.UNSUBACK:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.session.Filters = []string{r.filter.wire}
		return r.session.save(r.env.Dir)
	}
	return nil
}
