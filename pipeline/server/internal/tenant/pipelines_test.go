package tenant

import (
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func sender(name, stream, rules, topic string, keep ...string) spec.Job {
	return spec.Job{Name: name, Streams: []string{stream}, Settings: engine.Settings{Rules: rules}, Sinks: []connect.SinkDefinition{{Type: connect.Memory, Topic: topic, Options: output.Options{Keep: keep}}}}
}

// startPipeline runs in -> first -> scored/eu -> last -> a file.
func (w *world) startPipeline() spec.Job {
	w.upload("rules.yaml", over("amount", 10))
	w.upload("last.yaml", over("event.amount", 100))
	w.ok(w.putStream("in", connect.SourceDefinition{Type: connect.HTTP}))
	w.ok(w.putStream("scored", connect.SourceDefinition{Type: connect.Memory, Topic: "scored/+"}))
	last := spec.Job{Name: "last", Streams: []string{"scored"}, Settings: engine.Settings{Rules: "last.yaml"}, Sinks: []connect.SinkDefinition{fileSink("last")}}
	w.ok(w.put(last))
	w.ok(w.put(sender("first", "in", "rules.yaml", "scored/eu", "amount")))
	return last
}

func TestMemorySinksAreCheckedFromBothSides(t *testing.T) {
	w := newWorld(t)
	last := w.startPipeline()
	w.reopen()
	const lacking = "add amount to that sink's keep"
	w.refused(w.put(sender("first", "in", "rules.yaml", "scored/eu")), apierror.Invalid, lacking)
	w.refused(w.put(sender("other", "in", "rules.yaml", "scored/us", "card")), apierror.Invalid, lacking)
	w.ok(w.put(sender("other", "in", "rules.yaml", "scored/us/west", "card")))
	w.refused(w.putStream("scored", connect.SourceDefinition{Type: connect.Memory, Topic: "scored/#"}), apierror.Invalid, lacking)

	last.Sinks[0].Keep = []string{"event.card"}
	w.refused(w.put(last), apierror.Invalid, "add card")
	last.Sinks[0].Keep, last.DedupeKeys = nil, []string{"event.id"}
	w.refused(w.put(last), apierror.Invalid, "add id")
	last.DedupeKeys, last.Rules = nil, "rules.yaml"
	w.refused(w.put(last), apierror.Invalid, "under event.")
	last.Streams = nil
	w.refused(second(w.a.PutJob(t.Context(), last, Put{Shadow: true})), apierror.Invalid, "under event.")

	w.push(50, 500)
	w.decided("last", approve, block)
}

func TestAnEventThatFailsItsJobIsCountedOnce(t *testing.T) {
	w := newWorld(t)
	w.upload("rules.yaml", counting+"\n  - {id: big, conditions: {field: amount, op: gt, value: 10}}")
	w.upload("last.yaml", strings.Replace(counting, "card", "event.card", 1))
	w.ok(w.putStream("in", connect.SourceDefinition{Type: connect.HTTP}))
	w.ok(w.putStream("scored", connect.SourceDefinition{Type: connect.Memory, Topic: "scored"}))
	w.ok(w.put(spec.Job{Name: "last", Streams: []string{"scored"}, Settings: engine.Settings{Rules: "last.yaml"}, Sinks: []connect.SinkDefinition{fileSink("last")}}))
	job := sender("j", "in", "rules.yaml", "scored", "card")
	job.TypeMismatchMode = "hard_fail_type"
	w.ok(w.put(job))
	// The job stops in the middle of the one message, and sends its start again at each try.
	w.ok(second(w.a.Push(t.Context(), "in", []byte(`[{"card":"c","amount":1},{"card":"c","amount":true},{"card":"c","amount":1}]`))))
	for range 3 {
		w.failed("amount")
		w.ok(second(w.a.RestartJob(t.Context(), "j")))
	}
	w.failed("amount")
	w.decided("last", approve)

	job.TypeMismatchMode, job.Sinks = "null_on_type_error", append(job.Sinks, fileSink("j"))
	w.ok(w.put(job))
	w.decided("j", approve, approve, block)
	w.decided("last", approve, approve, block)
}

func TestCyclesAreRefused(t *testing.T) {
	w := newWorld(t)
	w.upload("r.yaml", over("score", 1))
	for _, name := range []string{"x", "y", "z"} {
		w.ok(w.putStream(name, connect.SourceDefinition{Type: connect.Memory, Topic: name}))
	}
	w.refused(w.put(sender("a", "x", "r.yaml", "x")), apierror.Invalid, "a -> a")
	w.ok(w.put(sender("a", "x", "r.yaml", "y")))
	w.ok(w.put(sender("b", "y", "r.yaml", "z")))
	w.refused(w.put(sender("c", "z", "r.yaml", "x")), apierror.Invalid, "c -> a -> b -> c")
	w.refused(w.putStream("x", connect.SourceDefinition{Type: connect.Memory, Topic: "z"}), apierror.Invalid, "a -> b -> a")
}

func TestCyclesThroughAConnectionAreRefused(t *testing.T) {
	w := newWorld(t)
	w.upload("rules.yaml", over("amount", 1))
	w.ok(w.putStream("in", fileSource("x")))
	w.ok(w.putStream("from-a", fileSource("a")))
	w.refused(w.put(plain("x")), apierror.Invalid, "x -> x")
	w.ok(w.put(plain("a")))
	b := spec.Job{Name: "b", Streams: []string{"from-a"}, Settings: engine.Settings{Rules: "rules.yaml"}, Sinks: []connect.SinkDefinition{fileSink("x")}}
	w.refused(w.put(b), apierror.Invalid, "b -> a -> b")
	b.Sinks[0].Path = "b"
	w.ok(w.put(b))
	w.refused(w.putStream("in", fileSource("b")), apierror.Invalid, "a -> b -> a")

	for _, c := range []struct {
		kind, connection, filter string
		want                     bool
	}{
		{connect.Kafka, "c", "a/in", true}, {connect.Kafka, "c", "a/out", false}, {connect.Kafka, "d", "a/in", false},
		{connect.MQTT, "c", "a/+", true}, {connect.MQTT, "c", "$share/g/a/#", true}, {connect.MQTT, "c", "a/in/+", false},
	} {
		got := reaches(connect.SinkDefinition{Type: c.kind, Connection: "c", Topic: "a/in"}, connect.SourceDefinition{Type: c.kind, Connection: c.connection, Topic: c.filter})
		w.equal([]any{c.filter, got}, []any{c.filter, c.want})
	}
}
