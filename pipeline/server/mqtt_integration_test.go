//go:build integration

package server_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func confirmed(tokens ...paho.Token) error {
	for _, token := range tokens {
		if !token.WaitTimeout(time.Minute) {
			return errors.New("the broker does not answer")
		}
		if err := token.Error(); err != nil {
			return err
		}
	}
	return nil
}

func mqttClient(t *testing.T, broker *testbed.Mosquitto, id string) paho.Client {
	t.Helper()
	c := paho.NewClient(paho.NewClientOptions().AddBroker(broker.URL).SetClientID(id).SetAutoReconnect(false))
	if err := confirmed(c.Connect()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Disconnect(0) })
	return c
}

// The job relay subscribes to what count publishes, all at QoS 1.
func TestAPipelineOverMQTTOutlivesSIGKILL(t *testing.T) {
	binary := testbed.Build(t, "-ldflags=-w")
	for _, version := range []string{"5", "3.1.1"} {
		t.Run(version, func(t *testing.T) {
			dir, broker := t.TempDir(), testbed.StartMosquitto(t, "max_inflight_messages 10000")
			sinks := map[string]*text{"count": new(text), "relay": new(text)}
			for job, lines := range sinks {
				gather := func(_ paho.Client, m paho.Message) { fmt.Fprintf(lines, "%s\n", m.Payload()) }
				if err := confirmed(mqttClient(t, broker, job).Subscribe("acme/"+job, 1, gather)); err != nil {
					t.Fatal(err)
				}
			}
			publisher := mqttClient(t, broker, "publisher")
			f := newFeed(t, func(batch []payment) error {
				var tokens []paho.Token
				for _, p := range batch {
					tokens = append(tokens, publisher.Publish("acme/events", 1, false, p.text))
				}
				return confirmed(tokens...)
			})

			p := serve(t, binary, dir)
			p.want(200, "PUT /v1/connections/broker", fmt.Sprintf(`{"type":"mqtt","address":%q,"settings":{"version":%q}}`, broker.URL, version))
			p.want(200, "PUT "+tenantPath, `{"grants":[{"connection":"broker","prefix":"acme"}]}`)
			p.want(200, "PUT "+tenantPath+"/streams/events", brokerStream(connect.MQTT, "acme/events"))
			p.want(200, "PUT "+tenantPath+"/streams/counted", brokerStream(connect.MQTT, "acme/count"))
			p.deployOn(connect.MQTT, "relay", "counted", "acme/relay", rulesOf("relay", 0))
			p.deployOn(connect.MQTT, "count", "events", "acme/count", rulesOf("count", 0))

			p = f.crash(p, binary, dir)
			for job, lines := range sinks {
				f.checkCounts(job, f.decisions(p.client, job, lines))
			}
			if err := p.end(syscall.SIGTERM); err != nil {
				t.Errorf("after SIGTERM: %v\n%s", err, p.log)
			}
		})
	}
}

// The first release kept no log of MQTT messages. It wrote this folder, in which the jobs own and
// shared have counted the first three events, and stopped none. The tenant has lost its grant since.
func TestMQTTJobsOfTheFirstVersionCarryOn(t *testing.T) {
	broker := testbed.StartMosquitto(t)
	publisher := mqttClient(t, broker, "publisher")
	publish := func(from, to int) {
		for n := from; n < to; n++ {
			succeed(t, confirmed(publisher.Publish("events", 1, false, fmt.Sprintf(`{"n":%d,"card":"a","ts":1700000000000}`, n))))
		}
	}
	// The broker never heard the acknowledgements of those three, and two more wait in each session.
	var sessions []paho.Client
	var sent atomic.Int64
	for _, name := range []string{"apart:own", "apart:stopped", "together"} {
		c := paho.NewClient(paho.NewClientOptions().AddBroker(broker.URL).SetClientID("sluice:acme:in:" + name).SetCleanSession(false).SetAutoAckDisabled(true))
		succeed(t, confirmed(c.Connect()))
		succeed(t, confirmed(c.Subscribe("events", 1, func(paho.Client, paho.Message) { sent.Add(1) })))
		sessions = append(sessions, c)
	}
	publish(0, 3)
	eventually(t, func() error {
		if sent.Load() < 9 {
			return errors.New("the broker has not sent all")
		}
		return nil
	})
	for _, c := range sessions {
		c.Disconnect(1000)
	}
	publish(3, 5)

	dir := unpack(t, readFile(t, "testdata/mqtt-version-1.tar.gz"))
	startOn(t, dir).stop()
	s := startOn(t, dir)
	s.want(200, "PUT /v1/connections/broker", fmt.Sprintf(`{"type":"mqtt","address":%q}`, broker.URL))
	s.want(200, "PUT "+tenantPath, `{"grants":[{"connection":"broker"}]}`)
	s.want(202, "POST "+tenantPath+"/jobs/stopped/start", "")
	for job, want := range map[string]int64{"own": 2, "shared": 2, "stopped": 5} {
		status := s.await(tenantPath+"/jobs/"+job, func(s spec.JobStatus) bool { return s.Counters.RuleMatches["last"] > 0 })
		if c := status.Counters; c.Decided != want || c.RuleMatches["miscounted"] != 0 || len(status.Inputs[0].Gaps) != 0 {
			t.Errorf("%s has %+v and %+v", job, c, status.Inputs)
		}
	}
}
