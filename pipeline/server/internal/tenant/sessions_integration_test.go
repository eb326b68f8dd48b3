//go:build integration

package tenant

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/push"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestAnMQTTSessionEndsWithItsLastJob(t *testing.T) {
	for _, shared := range []bool{false, true} {
		broker, w := testbed.StartMosquitto(t), newWorld(t)
		w.ok(w.PutConnection(connect.Connection{Name: "broker", Type: connect.MQTT, Address: broker.URL}))
		w.tenant(spec.Tenant{Name: "a", Grants: []spec.Grant{{Connection: "out"}, {Connection: "broker"}}})
		w.upload("rules.yaml", over("amount", 10))
		w.ok(second(w.a.PutStream(t.Context(), spec.Stream{Name: "in", Shared: shared, Source: connect.SourceDefinition{Type: connect.MQTT, Connection: "broker", Topic: "in"}})))
		start := func(job string) {
			w.ok(w.put(plain(job)))
			w.running(job, 1)
		}
		sessions := func(want int) {
			w.until("the sessions end", func() bool {
				notes, err := filepath.Glob(filepath.Join(w.a.dir, "streams", "*", "*.session"))
				logs, _ := filepath.Glob(filepath.Join(w.a.dir, "streams", "*", "log.*"))
				return err == nil && len(notes) == want && len(logs) <= want
			})
		}
		start("j")
		start("stopped")
		w.stop("stopped")
		w.ok(w.a.DeleteJob("j"))
		sessions(1)

		// A job that is only stopped keeps its session.
		w.reopen()
		broker.Publish("in", 1, []string{`{"amount":50}`})
		w.ok(second(w.a.StartJob(t.Context(), "stopped")))
		w.decided("stopped", block)
		w.ok(w.a.DeleteJob("stopped"))
		sessions(0)

		broker.Publish("in", 1, []string{`{"amount":50}`})
		start("j")
		broker.Publish("in", 1, []string{`{"amount":5}`})
		w.decided("j", approve)
	}
}

// mqttWorld has a stream "in" of the topic "in", and the running jobs "j" and "other".
func mqttWorld(t *testing.T, broker *testbed.Mosquitto, stream spec.Stream) *world {
	w := newWorld(t)
	w.ok(w.PutConnection(connect.Connection{Name: "broker", Type: connect.MQTT, Address: broker.URL}))
	w.tenant(spec.Tenant{Name: "a", Grants: []spec.Grant{{Connection: "out"}, {Connection: "broker"}}})
	w.upload("rules.yaml", over("amount", 10))
	stream.Name, stream.Source.Type, stream.Source.Connection, stream.Source.Topic = "in", connect.MQTT, "broker", "in"
	w.ok(second(w.a.PutStream(t.Context(), stream)))
	for _, job := range []string{"j", "other"} {
		w.ok(w.put(plain(job)))
		w.running(job, 1)
	}
	return w
}

func (w *world) stop(job string) {
	w.ok(second(w.a.StopJob(w.Context(), job)))
	w.until("the stop", func() bool { return w.status(job).Runtime == spec.Stopped })
}

func (w *world) awaitLogged(messages int64) {
	w.until("the messages in each log", func() bool {
		return !slices.ContainsFunc(w.a.logs(), func(l connect.Log) bool { return l.(*push.Log).End() != messages })
	})
}

func TestAStoppedJobMissesNoMQTTMessage(t *testing.T) {
	for _, shared := range []bool{false, true} {
		broker := testbed.StartMosquitto(t, "max_queued_messages 10")
		w := mqttWorld(t, broker, spec.Stream{Shared: shared})
		var sent int64
		publish := func() {
			broker.Publish("in", 1, slices.Repeat([]string{`{"amount":50}`}, 10))
			sent += 10
			w.awaitLogged(sent)
		}
		w.stop("j")
		publish()
		w.stop("other")
		publish()
		w.reopen()
		publish()

		// The logs outlive a change of the source, and a time without the grant.
		w.ok(second(w.a.PutStream(t.Context(), spec.Stream{Name: "in", Shared: shared, Source: connect.SourceDefinition{Type: connect.MQTT, Connection: "broker", Topic: "in", QoS: new(2)}})))
		publish()
		w.tenant(spec.Tenant{Name: "a", Grants: grantOut})
		w.reopen()
		w.tenant(spec.Tenant{Name: "a", Grants: []spec.Grant{{Connection: "out"}, {Connection: "broker"}}})
		publish()
		for _, job := range []string{"j", "other"} {
			w.ok(second(w.a.StartJob(t.Context(), job)))
			w.decided(job, slices.Repeat([]string{block}, int(sent))...)
			w.equal(len(w.status(job).Inputs[0].Gaps), 0)
		}
	}
}

func TestEachJobListsAStretchWithoutQoS0MessagesOnce(t *testing.T) {
	broker := testbed.StartMosquitto(t)
	w := mqttWorld(t, broker, spec.Stream{Shared: true, Source: connect.SourceDefinition{QoS: new(0), MaxBytes: 1 << 20}})
	w.stop("j")
	for restarts := 1; restarts <= 2; restarts++ {
		w.reopen()
		w.until("the gap", func() bool { return w.status("other").Inputs[0].Position[0] == int64(restarts) })
	}
	w.ok(second(w.a.StartJob(t.Context(), "j")))
	broker.Publish("in", 0, []string{`{"amount":50}`})
	w.decided("j", block)
	gaps := w.status("j").Inputs[0].Gaps
	w.equal(encode(gaps), encode(w.status("other").Inputs[0].Gaps))
	if len(gaps) != 2 || !strings.Contains(gaps[0].Reason, "QoS 0") || gaps[0].From.IsZero() || !gaps[0].To.After(gaps[0].From) || gaps[1].From.Before(gaps[0].To) {
		t.Errorf("the gaps are %+v", gaps)
	}
}

func TestAFullLogWarnsTheJobsThatItHoldsUp(t *testing.T) {
	broker := testbed.StartMosquitto(t)
	w := mqttWorld(t, broker, spec.Stream{Shared: true, Source: connect.SourceDefinition{MaxBytes: 1}})
	w.stop("j")
	broker.Publish("in", 1, []string{`{"amount":50}`})
	w.awaitLogged(1)
	broker.Publish("in", 1, []string{`{"amount":5}`})
	w.until("the warning", func() bool { return strings.Contains(encode(w.status("other").Warnings), `wait for job \"j\"`) })
	w.ok(w.a.DeleteJob("j"))
	w.decided("other", block, approve)
	w.until("its end", func() bool { return len(w.status("other").Warnings) == 0 })
}

func TestChangingSharedDiscardsNoMQTTMessage(t *testing.T) {
	for _, shared := range []bool{false, true} {
		broker := testbed.StartMosquitto(t)
		w := mqttWorld(t, broker, spec.Stream{Shared: shared})
		change := func() error {
			return second(w.a.PutStream(t.Context(), spec.Stream{Name: "in", Shared: !shared, Source: connect.SourceDefinition{Type: connect.MQTT, Connection: "broker", Topic: "in"}}))
		}
		w.stop("j")
		broker.Publish("in", 1, []string{`{"amount":50}`})
		w.awaitLogged(1)
		if err := change(); err == nil || !strings.Contains(err.Error(), `wait for job "j" (1)`) {
			t.Fatalf("got %v", err)
		}
		w.ok(second(w.a.StartJob(t.Context(), "j")))
		w.decided("j", block)
		w.until("the change", func() bool { return change() == nil })
		if gaps := w.status("j").Inputs[0].Gaps; len(gaps) != 1 || !strings.Contains(gaps[0].Reason, "was changed") {
			t.Errorf("the gaps are %+v", gaps)
		}
	}
}
