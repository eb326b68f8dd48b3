package control

import (
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func sender(name, stream, rules, topic string, keep ...string) spec.Job {
	return spec.Job{Name: name, Streams: []string{stream}, Rules: rules, Sinks: []spec.Sink{{Type: spec.Memory, Topic: topic, Keep: keep}}}
}

// startPipeline runs in -> first -> scored/eu -> last -> a file.
func (w *world) startPipeline() spec.Job {
	w.upload("rules.yaml", over("amount", 10))
	w.upload("last.yaml", over("event.amount", 100))
	w.ok(w.putStream("in", spec.Source{Type: spec.HTTP}))
	w.ok(w.putStream("scored", spec.Source{Type: spec.Memory, Topic: "scored/+"}))
	last := spec.Job{Name: "last", Streams: []string{"scored"}, Rules: "last.yaml", Sinks: []spec.Sink{fileSink("last")}}
	w.ok(w.put(last))
	w.ok(w.put(sender("first", "in", "rules.yaml", "scored/eu", "amount")))
	return last
}

func TestMemorySinksAreCheckedFromBothSides(t *testing.T) {
	w := newWorld(t)
	last := w.startPipeline()
	w.reopen()
	const lacking = "add amount to that sink's keep"
	w.refused(w.put(sender("first", "in", "rules.yaml", "scored/eu")), spec.Invalid, lacking)
	w.refused(w.put(sender("other", "in", "rules.yaml", "scored/us", "card")), spec.Invalid, lacking)
	w.ok(w.put(sender("other", "in", "rules.yaml", "scored/us/west", "card")))
	w.refused(w.putStream("scored", spec.Source{Type: spec.Memory, Topic: "scored/#"}), spec.Invalid, lacking)

	last.Sinks[0].Keep = []string{"event.card"}
	w.refused(w.put(last), spec.Invalid, "add card")
	last.Sinks[0].Keep, last.DedupeKeys = nil, []string{"event.id"}
	w.refused(w.put(last), spec.Invalid, "add id")
	last.DedupeKeys, last.Rules = nil, "rules.yaml"
	w.refused(w.put(last), spec.Invalid, "under event.")
	last.Streams = nil
	w.refused(second(w.a.PutJob(t.Context(), last, Put{Shadow: true})), spec.Invalid, "under event.")

	w.push(50, 500)
	w.decided("last", approve, block)
}

func TestCyclesAreRefused(t *testing.T) {
	w := newWorld(t)
	w.upload("r.yaml", over("score", 1))
	for _, name := range []string{"x", "y", "z"} {
		w.ok(w.putStream(name, spec.Source{Type: spec.Memory, Topic: name}))
	}
	w.refused(w.put(sender("a", "x", "r.yaml", "x")), spec.Invalid, "a -> a")
	w.ok(w.put(sender("a", "x", "r.yaml", "y")))
	w.ok(w.put(sender("b", "y", "r.yaml", "z")))
	w.refused(w.put(sender("c", "z", "r.yaml", "x")), spec.Invalid, "c -> a -> b -> c")
	w.refused(w.putStream("x", spec.Source{Type: spec.Memory, Topic: "z"}), spec.Invalid, "a -> b -> a")
}
