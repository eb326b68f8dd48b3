package job

import (
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// chain starts a job that sends stream s to a memory topic, and one that takes the flagged events from there.
func (w *world) chain(s *source, to *destination) (sender, subscriber job) {
	topics := new(fanout.Topics)
	input, err := topics.Input("scored/#")
	w.must(err)
	sink, err := topics.Output("memory", connect.SinkDefinition{Topic: "scored/all", Options: output.Options{Keep: []string{"id"}}})
	w.must(err)
	w.put(s)
	w.PutStream("m", Stream{Input: input, Format: fanout.Decisions, Identity: "m", Shared: true, InMemory: true})
	// The sender holds all of this while it waits for the subscriber.
	w.SetBufferLimit(1)

	first, second := w.revision(1, counting, nil, "s"), w.revision(1, `{field: decision, op: eq, value: FLAG}`, to, "m")
	first.Sinks, second.Sinks[0].Options.Keep = []Sink{{Name: "memory", Output: sink}}, []string{"event.id"}
	sender, subscriber = w.add("sender", first), w.add("subscriber", second)
	sender.Start()
	subscriber.Start()
	w.Begin()
	return sender, subscriber
}

func TestMemorySinkConfirmsAfterItsSubscriber(t *testing.T) {
	w := newWorld(t)
	s := w.source("s", replaying)
	sender, subscriber := w.chain(s, w.destination())
	s.push(50)
	sender.reaches(50)
	subscriber.receivesOnce(50)

	subscriber.set(refusing)
	s.push(50)
	w.until("restarts", func() bool { return subscriber.Status().Restarts >= 2 })
	equal(w, "the sender's position", sender.in().Position[0], 50)
	equal(w, "the sender's restarts", sender.Status().Restarts, 0)
	subscriber.set(healthy)
	subscriber.receivesOnce(100)
	equal(w, "gaps", len(subscriber.in().Gaps), 0)

	subscriber.stop()
	s.push(20)
	sender.reaches(120)
	if gaps := subscriber.in().Gaps; len(gaps) != 1 || !gaps[0].To.IsZero() {
		t.Errorf("gaps while stopped: %+v", gaps)
	}
	subscriber.Start()
	s.push(5)
	subscriber.receivesOnce(105)
	if gaps := subscriber.in().Gaps; len(gaps) != 1 || gaps[0].Messages != 20 {
		t.Errorf("gaps: %+v", gaps)
	}
}

func TestMemoryPipelineLosesNothingAcrossRestarts(t *testing.T) {
	w := newWorld(t)
	s, to := w.source("s", replaying), w.destination()
	stop := s.traffic()
	for i := range 3 {
		w.chain(s, to)
		w.until("traffic", func() bool { return to.count() > 50*(i+1) })
		w.reboot()
	}
	equal(w, "decisions after orderly restarts", to.count(), len(to.ids()))

	w.chain(s, to)
	to.set(stuck)
	w.until("the sink to stick", to.blocks)
	w.crash()
	to.set(healthy)
	_, subscriber := w.chain(s, to)
	subscriber.receives(stop())
}
