package mqtt

import (
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/push"
)

const (
	// reuseSpan is how far a packet id must fall to count as wrapped, and not as reused.
	reuseSpan = 1024
	// countingSteps is how many packet ids must have followed the one before to show that a broker counts them up.
	countingSteps = 16
)

// packetIDs is what the new messages on a link have shown of the broker's ids.
type packetIDs struct {
	last  uint16
	steps int64
}

// checkID notes a broker that hands out a packet id as soon as it is free. There a new
// message with an earlier one's payload could pass for its repeat.
//
// It also notes a gap where a broker that counts its ids up skips some. Mosquitto gives a message
// its id before it finds the queue full, and that is the only sign of the loss that reaches a client.
func (r *receiver) checkID(p *packet) {
	if p.dup {
		return
	}
	last := r.ids.last
	r.ids.last = p.id
	if last == 0 || r.session.ReusesIDs {
		return
	}
	// After ids that counted up, a small fall may as well be a loss of nearly all the ids there are.
	fell, counted := last-p.id < reuseSpan, r.ids.steps >= countingSteps && p.id != 1 // A broker may go back to 1 before the ids run out.
	if fell && counted {
		r.entries = append(r.entries, push.Entry{Time: p.arrived, Gap: &pipeline.Gap{Reason: skippedIDs}})
	}
	if fell {
		r.session.ReusesIDs = true
		r.env.Logger.Warn("the broker reuses packet ids, so what it repeats cannot be told from new messages; give jobs with windows dedupe_keys")
		return
	}
	skipped := (int64(p.id) - int64(last) - 1 + maxPacketID) % maxPacketID
	switch {
	case skipped == 0:
		r.ids.steps++
	case counted:
		r.entries = append(r.entries, push.Entry{Time: p.arrived, Gap: &pipeline.Gap{Reason: skippedIDs, Messages: skipped}})
	}
}
