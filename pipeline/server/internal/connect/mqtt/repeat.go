package mqtt

import "hash/crc32"

const (
	// probeEvery is how many messages are acknowledged before the broker is asked
	// whether it has heard. Until it answers, jobs with windows keep their IDs.
	probeEvery = 256
	// reuseSpan is how far a packet id must fall to count as wrapped, and not as reused.
	reuseSpan = 1024
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// identity is the same when the broker repeats a message. Jobs save it, so it must not change between releases.
func (p *packet) identity() uint64 {
	return uint64(p.id)<<32 | uint64(crc32.Update(crc32.Checksum(p.topic, castagnoli), castagnoli, p.payload))
}

// tally is what a reader knows of its link, for telling repeats.
type tally struct {
	// queued says that a delivery has begun. None spans two links, so repeats start one.
	queued bool
	lastID uint16
	// When pongs reaches awaited, the broker has the acknowledgements before the offset probed.
	pongs, awaited, probed int64
}

func (r *reader) Recognises() bool { return !r.reusesIDs.Load() }

// probe adds a ping to some acknowledgements, if one is due. A crash can lose those
// that are written, but a broker answers in order. The caller holds mu.
func (r *reader) probe(acks []byte) []byte {
	if t := &r.tally; t.awaited == 0 && r.acked-r.settled >= probeEvery {
		acks = r.link.appendPing(acks)
		t.awaited, t.probed = r.link.pings.Load(), r.acked
	}
	return acks
}

func (r *reader) pong() {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := &r.tally
	if t.pongs++; t.awaited > 0 && t.pongs >= t.awaited {
		r.settled, t.awaited = max(r.settled, t.probed), 0
	}
}

// checkID notes a broker that hands out a packet id as soon as it is free. There a new
// message with an earlier one's payload could pass for its repeat.
func (r *reader) checkID(p *packet) error {
	if p.qos == 0 || p.dup {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.tally.lastID
	if r.tally.lastID = p.id; last == 0 || last-p.id >= reuseSpan || r.session.ReusesIDs {
		return nil
	}
	r.session.ReusesIDs = true
	r.reusesIDs.Store(true)
	return r.session.save(r.env.Dir)
}
