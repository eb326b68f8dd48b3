//go:build integration

package tenant

import (
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestATrialLeavesTheMQTTSessionAlone(t *testing.T) {
	broker, down := testbed.StartMosquitto(t), testbed.StartMosquitto(t)
	down.Stop()
	w := newWorld(t)
	w.ok(w.PutConnection(connect.Connection{Name: "up", Type: connect.MQTT, Address: broker.URL}))
	w.ok(w.PutConnection(connect.Connection{Name: "down", Type: connect.MQTT, Address: down.URL}))
	w.tenant(spec.Tenant{Name: "a", Grants: []spec.Grant{{Connection: "out"}, {Connection: "up"}, {Connection: "down"}}})
	w.upload("rules.yaml", over("amount", 10))
	source := connect.SourceDefinition{Type: connect.MQTT, Connection: "up", Topic: "$share/g/in"}
	w.ok(w.putStream("in", source))
	w.ok(w.put(plain("j")))
	w.running("j", 1)

	w.refused(w.putStream("in", connect.SourceDefinition{Type: connect.MQTT, Connection: "down", Topic: "in"}), apierror.Invalid, "cannot be opened")
	w.ok(w.a.trySource(t.Context(), spec.Stream{Name: "in", Source: source}))
	broker.Publish("in", 1, []string{`{"amount":50}`, `{"amount":5}`, `{"amount":50}`})
	w.decided("j", block, approve, block)
	w.equal([]any{w.status("j").Restarts, strings.Contains(broker.Log(), "already connected")}, []any{0, false})

	loop := plain("j")
	loop.Sinks = []connect.SinkDefinition{{Type: connect.MQTT, Connection: "up", Topic: "in"}}
	w.refused(w.put(loop), apierror.Invalid, "j -> j")
}
