package mqtt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/push"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// The ids of the two requests that a subscriber makes on a link.
const (
	subscribeID = 1 + iota
	unsubscribeID
)

const (
	// gatherTime is how long a message waits for others to share its write, unless many come.
	gatherTime = time.Millisecond
	// roomPause is how often a log that takes nothing is tried again.
	roomPause = 20 * time.Millisecond
	// slowWrite is how long a write may leave the broker waiting before the broker may have dropped messages.
	slowWrite = time.Second
)

// The reasons for gaps.
const (
	noSession    = "the broker no longer had the stream's session, so messages since the last connection are gone"
	noNote       = "the server has no note of the session that earlier messages came in, so some may be gone"
	disconnected = "at QoS 0 the broker keeps no messages while the stream is not connected"
	logFull      = "the stream's log could take nothing, and a broker may drop the messages that are not read"
	skippedIDs   = "the broker skipped packet ids, as Mosquitto does for the messages that it drops when over max_queued_messages wait"
)

// receiver is a subscriber's time on one link. It writes all the messages that have come to
// the log at once, and only then acknowledges them. At QoS 2 that holds back the PUBREC,
// after which a broker never sends the message again.
//
// Acknowledgements belong to the link, and are dropped with it: the broker repeats
// those messages, and their ids may mean others by then.
type receiver struct {
	*subscriber
	source  *Source
	link    *link
	packets *packetQueue
	session session
	repeats repeats
	ids     packetIDs
	// entries wait for the log, and acks for the entries.
	entries []push.Entry
	acks    []byte
}

// connect receives on one link, and returns why that has ended.
func (s *subscriber) connect(ctx context.Context, source *Source) (err error) {
	defer refusePanic(&err)
	r := &receiver{subscriber: s, source: source}
	id := source.clientID(s.name)
	if r.session, err = loadSession(sessionPath(s.env.Dir, id)); err != nil {
		return err
	}
	r.session.ClientID = id
	if r.link, err = source.broker.dial(ctx, id, true); err != nil {
		return err
	}
	defer r.link.close()
	// A write to a broker that does not read must not hold up the end.
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(leaveTimeout, r.link.close) })
	defer stop()
	r.link.socket.gather = gatherTime
	r.packets = readAhead(r.link, s.env.Memory)
	defer r.packets.discard()

	err = r.subscribe()
	for err == nil && ctx.Err() == nil {
		batch, ended := r.packets.take(ctx)
		err = r.handle(ctx, batch)
		if err == nil {
			err = ended
		}
	}
	if ctx.Err() != nil {
		r.link.leave(func() { <-r.packets.discard() })
	}
	return err
}

// subscribe runs on every link: a session that is present may be an empty one, made by
// a link that broke early. The new filter comes first, so that nothing falls between the two.
func (r *receiver) subscribe() error {
	stale, err := r.resumeSession()
	if err != nil {
		return err
	}
	const retainedOnlyIfNew = 1
	filter, qos := r.source.filter.wire, r.source.qos
	err = r.link.request(
		&v3.SubscribePacket{FixedHeader: v3.FixedHeader{MessageType: v3.Subscribe, Qos: 1}, MessageID: subscribeID, Topics: []string{filter}, Qoss: []byte{qos}},
		&v5.Subscribe{PacketID: subscribeID, Properties: &v5.Properties{}, Subscriptions: []v5.SubOptions{{Topic: filter, QoS: qos, RetainHandling: retainedOnlyIfNew}}},
	)
	if err != nil || len(stale) == 0 {
		return err
	}
	return r.link.request(
		&v3.UnsubscribePacket{FixedHeader: v3.FixedHeader{MessageType: v3.Unsubscribe, Qos: 1}, MessageID: unsubscribeID, Topics: stale},
		&v5.Unsubscribe{PacketID: unsubscribeID, Properties: &v5.Properties{}, Topics: stale},
	)
}

// resumeSession notes what the time without a link has cost, and returns the filters that the session should no longer have.
func (r *receiver) resumeSession() (stale []string, err error) {
	s, filter := &r.session, r.source.filter.wire
	before, known, present := *s, len(s.Filters) > 0, r.link.connack.sessionPresent
	switch {
	case !known && r.log.End() > 0:
		s.Lost = noNote
	case known && !present && r.source.qos > 0:
		s.Lost = noSession
	case known && s.Lost == "" && (r.source.qos == 0 || s.HadQoS0):
		s.Lost = disconnected
	}
	if s.Lost != "" {
		r.env.Logger.Warn("messages may be lost", "reason", s.Lost)
	}
	if !present {
		r.history.clear()
	}
	r.repeats.expected = slices.Clone(r.history.Unconfirmed)
	stale = slices.DeleteFunc(slices.Clone(s.Filters), func(f string) bool { return f == filter })
	s.Filters, s.Log = append(slices.Clip(stale), filter), logPrefix+r.name
	if s.Lost != before.Lost || s.Log != before.Log || !slices.Equal(s.Filters, before.Filters) {
		err = s.save(r.env.Dir)
	}
	return stale, err
}

// handle takes the packets that have come since the last write.
func (r *receiver) handle(ctx context.Context, packets []packet) error {
	if len(packets) == 0 {
		return nil
	}
	before, last := r.session, packets[len(packets)-1].arrived
	if r.session.Lost != "" {
		r.entries = append(r.entries, push.Entry{Time: packets[0].arrived, Gap: &pipeline.Gap{Reason: r.session.Lost, From: r.history.Heard}})
	}
	for i := range packets {
		if err := r.accept(&packets[i]); err != nil {
			return err
		}
	}
	// What the messages have shown of the broker is noted before they are acknowledged.
	if r.session.HadQoS0 != before.HadQoS0 || r.session.ReusesIDs != before.ReusesIDs || len(r.session.Filters) != len(before.Filters) {
		if err := r.session.save(r.env.Dir); err != nil {
			return err
		}
	}
	if err := r.store(ctx); err != nil {
		return err
	}
	r.history.hear(last)
	if r.session.Lost != "" {
		r.session.Lost = ""
		if err := r.session.save(r.env.Dir); err != nil {
			return err
		}
	}
	return r.acknowledge()
}

func (r *receiver) accept(p *packet) error {
	switch p.kind {
	case v5.PUBLISH:
		r.acceptMessage(p)
	case v5.PINGRESP:
		r.pong()
	case v5.PUBREL:
		r.acks = appendAck(r.acks, v5.PUBCOMP, p.id)
	case v5.SUBACK:
		if p.code > 2 {
			return refuse("the broker refused the subscription to %q: %s", r.source.topic, reason(p.code))
		}
		if p.code < r.source.qos {
			return refuse("the broker grants only QoS %d for %q; set qos to that", p.code, r.source.topic)
		}
		r.report(true, nil)
	case v5.UNSUBACK:
		r.session.Filters = []string{r.source.filter.wire}
	}
	return nil
}

func (r *receiver) acceptMessage(p *packet) {
	if p.qos > 0 {
		r.checkID(p)
		r.acks = appendAck(r.acks, [...]byte{1: v5.PUBACK, 2: v5.PUBREC}[p.qos], p.id)
	}
	if !r.source.filter.admits(p.topic) || p.qos > 0 && r.isRepeat(p) {
		return
	}
	e := push.Entry{Time: p.arrived, Key: p.topic, Headers: p.headers, Payload: p.payload}
	if p.qos > 0 {
		e.Receipt = uint64(p.id)
	} else {
		r.session.HadQoS0 = true
	}
	if p.tooLarge() {
		e.Gap = &pipeline.Gap{From: p.arrived, Messages: 1, Reason: fmt.Sprintf("a message of %d bytes is over the limit of %d", p.size, maxPacketBytes)}
	}
	r.entries = append(r.entries, e)
}

// store writes the entries, and waits for as long as the log refuses them. They are
// written in smaller parts when it is nearly full, since a quota may be less than a batch.
func (r *receiver) store(ctx context.Context) error {
	defer r.reportLog(nil)
	began, blocked := time.Now(), false
	for rest, size := r.entries, len(r.entries); len(rest) > 0; {
		part := rest[:min(size, len(rest))]
		err := r.history.append(r.log, part)
		if err == nil {
			rest, size = rest[len(part):], 2*len(part)
			continue
		}
		if refused, ok := errors.AsType[*apierror.Error](err); ok && refused.Code == apierror.Full && len(part) > 1 {
			size = len(part) / 2
			continue
		}
		blocked = true
		if r.session.Lost == "" && time.Since(began) > slowWrite {
			r.session.Lost = logFull
			_ = r.session.save(r.env.Dir) // The disk may be what is full, and the note matters only if the link ends first.
		}
		if err := r.awaitLog(ctx, err); err != nil {
			return err
		}
	}
	clear(r.entries)
	r.entries = r.entries[:0]
	slow, atQoS0 := time.Since(began) > slowWrite, r.source.qos == 0 || r.session.HadQoS0
	// At QoS 1 and 2 a broker queues what is not read, though only up to its limit.
	mayHaveDropped := blocked && (slow || atQoS0) || slow && atQoS0 && r.packets.leavesUnread()
	if !mayHaveDropped {
		return nil
	}
	for {
		err := r.history.append(r.log, []push.Entry{{Time: time.Now(), Gap: &pipeline.Gap{Reason: logFull, From: began}}})
		if err == nil {
			return nil
		}
		if err := r.awaitLog(ctx, err); err != nil {
			return err
		}
	}
}

// awaitLog pauses after the log has refused a write.
func (r *receiver) awaitLog(ctx context.Context, refusal error) error {
	r.reportLog(refusal)
	// A session's backlog comes before the SUBACK, and only a reader makes room for it.
	r.report(true, nil)
	return sleep.For(ctx, roomPause)
}
