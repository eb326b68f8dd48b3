//go:build integration

package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

func TestBareReadingsBecomeAlertsOnTopicsOfTheirOwn(t *testing.T) {
	const tenant = "/v1/tenants/a"
	acl := filepath.Join(t.TempDir(), "acl")
	succeed(t, os.WriteFile(acl, []byte("topic readwrite acme/#\ntopic deny acme/alerts/acme/in/denied\n"), 0o600))
	broker, s, got := testbed.StartMosquitto(t, "acl_file "+acl), start(t), new(text)
	device := mqttClient(t, broker, "device")
	succeed(t, confirmed(device.Subscribe("acme/alerts/#", 1, func(_ paho.Client, m paho.Message) { fmt.Fprintf(got, "%s %s\n", m.Topic(), m.Payload()) })))
	s.want(200, "PUT /v1/connections/m", fmt.Sprintf(`{"type":"mqtt","address":%q}`, broker.URL))
	s.want(200, "PUT "+tenant, `{"grants":[{"connection":"m","prefix":"acme"}]}`)
	s.want(200, "PUT "+tenant+"/files/r.yaml", "rules: [{id: hot, action: block, conditions: value > 20}]")
	s.want(200, "PUT "+tenant+"/streams/s", `{"source":{"type":"mqtt","connection":"m","topic":"acme/in/+"}}`)
	job := func(topic string) string {
		return fmt.Sprintf(`{"streams":["s"],"rules":"r.yaml","sinks":[{"type":"mqtt","connection":"m","topic":%q,"only":["BLOCK"],
			"body":"{winning_rule_id}: {value}","content_type":"text/plain"}]}`, topic)
	}
	has(t, s.want(400, "PUT "+tenant+"/jobs/j", job("acme/{site}/x")).text, "cycle")
	s.want(403, "PUT "+tenant+"/jobs/j", job("acme{site}"))
	s.want(202, "PUT "+tenant+"/jobs/j", job("acme/alerts/{__key}"))
	s.await(tenant+"/jobs/j", running(1))
	for _, m := range [][2]string{{"t1", "21.5"}, {"denied", "30"}, {"..", "31"}, {"t1", "3"}, {"t1", `{"value":`}, {"t2", " 22\r\n"}} {
		succeed(t, confirmed(device.Publish("acme/in/"+m[0], 1, false, m[1])))
	}
	eventually(t, func() error {
		letters := s.get(tenant + "/jobs/j/dead-letters/log")
		if got.String() != "acme/alerts/acme/in/t1 hot: 21.5\nacme/alerts/acme/in/t2 hot: 22\n" || strings.Count(letters, "\n") != 3 {
			return fmt.Errorf("got %s and the dead letters %s", got, letters)
		}
		return nil
	})
	has(t, s.get(tenant+"/jobs/j/dead-letters/log"), "the broker refused", "starts with a dot", "MALFORMED_JSON")
}
