//go:build integration

package control

import (
	"path/filepath"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestAnMQTTSessionEndsWithItsLastJob(t *testing.T) {
	for _, shared := range []bool{false, true} {
		broker, w := testbed.StartMosquitto(t), newWorld(t)
		w.ok(w.PutConnection(spec.Connection{Name: "broker", Type: spec.MQTT, Address: broker.URL}))
		w.tenant(spec.Tenant{Name: "a", Grants: []spec.Grant{{Connection: "out"}, {Connection: "broker"}}})
		w.upload("rules.yaml", over("amount", 10))
		w.ok(second(w.a.PutStream(t.Context(), spec.Stream{Name: "in", Shared: shared, Source: spec.Source{Type: spec.MQTT, Connection: "broker", Topic: "in"}})))
		start := func(job string) {
			w.ok(w.put(plain(job)))
			w.running(job, 1)
		}
		sessions := func(want int) {
			w.until("the sessions end", func() bool {
				notes, err := filepath.Glob(filepath.Join(w.a.dir, "streams", "*", "*.session"))
				return err == nil && len(notes) == want
			})
		}
		start("j")
		start("stopped")
		w.ok(second(w.a.StopJob(t.Context(), "stopped")))
		w.until("the stop", func() bool { return w.status("stopped").Runtime == spec.Stopped })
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
