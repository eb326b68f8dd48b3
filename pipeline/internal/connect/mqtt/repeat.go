package mqtt

import "slices"

// probeEvery is how many messages are acknowledged before the broker is asked whether it has heard.
const probeEvery = 256

// repeats is what a receiver knows of its link, for keeping repeats out of the log.
// They come marked as duplicates, in their first order, and before anything new.
type repeats struct {
	// expected identifies the messages that may yet come again. Once one has, begun is set.
	expected []uint64
	begun    bool
	// passed says that a new message has come, so the broker has none left to repeat.
	passed bool
	// When pongs reaches awaited, the broker has the acknowledgements of the first probed messages of the history.
	pongs, awaited, probed int64
}

// isRepeat reports whether the log has a message of QoS 1 or 2 already.
func (r *receiver) isRepeat(p *packet) bool {
	t := &r.repeats
	if !t.passed && p.dup && !r.session.ReusesIDs {
		at := slices.Index(t.expected, identity(p.id, p.topic, p.payload))
		if at == 0 || at > 0 && !t.begun {
			t.expected, t.begun = t.expected[at+1:], true
			return true
		}
	}
	t.expected, t.passed = nil, true
	return false
}

// acknowledge sends what is owed, with a ping if one is due. A crash can lose
// acknowledgements that are written, but a broker answers in order.
func (r *receiver) acknowledge() error {
	if len(r.acks) == 0 {
		return nil
	}
	t := &r.repeats
	probe := t.passed && t.awaited == 0 && len(r.history.Unconfirmed) >= probeEvery
	if probe {
		r.acks = r.link.appendPing(r.acks)
	}
	err := r.link.send(r.acks)
	if probe {
		t.awaited, t.probed = r.link.pings.Load(), r.history.total
	}
	r.acks = r.acks[:0]
	return err
}

func (r *receiver) pong() {
	t := &r.repeats
	t.pongs++
	if t.awaited > 0 && t.pongs >= t.awaited {
		r.history.confirm(t.probed)
		t.awaited = 0
	}
}
