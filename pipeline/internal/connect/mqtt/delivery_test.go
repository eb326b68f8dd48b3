//go:build integration

package mqtt

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

// each runs a test for both versions at each QoS.
func each(t *testing.T, levels []int, test func(t *testing.T, version string, qos int)) {
	t.Parallel()
	for _, version := range []string{"3.1.1", "5"} {
		for _, qos := range levels {
			t.Run(fmt.Sprintf("version %s at QoS %d", version, qos), func(t *testing.T) {
				t.Parallel()
				test(t, version, qos)
			})
		}
	}
}

func environment(t *testing.T, url, version string) connect.Env {
	return connect.Env{Tenant: "acme", Owner: "events", Prefix: "acme", Disk: new(suite.Disk), Dir: filepath.Join(t.TempDir(), "own"), Connection: connect.Connection{
		Name: "plant", Type: connect.MQTT, Address: url, Settings: map[string]string{"version": version},
	}}
}

func interrupt(m *testbed.Mosquitto) func() func() {
	return func() func() {
		m.Stop()
		return m.Start
	}
}

// put publishes with paho's client, which unlike mosquitto_pub takes many messages of any bytes.
func put(m *testbed.Mosquitto, qos int, messages [][]byte) error {
	client := paho.NewClient(paho.NewClientOptions().AddBroker(m.URL).SetAutoReconnect(false))
	if token := client.Connect(); token.Wait() && token.Error() != nil {
		return token.Error()
	}
	defer client.Disconnect(1000)
	for _, message := range messages {
		if token := client.Publish("acme/in", byte(qos), false, message); token.Wait() && token.Error() != nil {
			return token.Error()
		}
	}
	return nil
}

// subscribe starts mosquitto_sub, and returns a function that gives the lines that it has printed.
func subscribe(t *testing.T, m *testbed.Mosquitto, topic string) func() ([][]byte, error) {
	args := []string{"-V", "5", "-i", "witness", "-c", "-q", "1", "-t", topic}
	check(t, m.Client("mosquitto_sub", append(args, "-E")...).Run())
	out := must(os.Create(filepath.Join(t.TempDir(), "received")))
	sub := m.Client("mosquitto_sub", args...)
	sub.Stdout = out
	check(t, sub.Start())
	t.Cleanup(func() {
		_ = sub.Wait() // The end of the test has killed it.
		check(t, out.Close())
	})
	until(t, func() bool { return strings.Count(m.Log(), " as witness ") == 2 })
	return func() ([][]byte, error) {
		text, err := os.ReadFile(out.Name())
		lines := bytes.Split(text, []byte("\n"))
		return lines[:len(lines)-1], err
	}
}

func numbers(from, to int) (lines []string) {
	for n := from; n < to; n++ {
		lines = append(lines, strconv.Itoa(n))
	}
	return lines
}

// A source at QoS 0 promises no redelivery, so the suite is not for it.
func TestSourceSuite(t *testing.T) {
	each(t, []int{1, 2}, func(t *testing.T, version string, qos int) {
		suite.Input(t, func(t *testing.T) suite.Source {
			m := testbed.StartMosquitto(t, "max_inflight_messages 1000")
			env := environment(t, m.URL, version)
			return suite.Source{
				New: func() (connect.Input, error) {
					return sharedInput(env, connect.SourceDefinition{Topic: "acme/+", QoS: &qos}), nil
				},
				Put:       func(messages [][]byte) error { return put(m, qos, messages) },
				Interrupt: interrupt(m), Binary: true, Sizes: suite.Sizes{Burst: 5000},
			}
		})
	})
}

func TestSinkSuite(t *testing.T) {
	each(t, []int{0, 1, 2}, func(t *testing.T, version string, qos int) {
		suite.Output(t, func(t *testing.T) suite.Destination {
			m := testbed.StartMosquitto(t)
			sink := connect.SinkDefinition{Topic: "acme/out", QoS: &qos}
			closed := fmt.Sprint("mqtt://127.0.0.1:", testbed.FreePort(t))
			d := suite.Destination{
				Output:      must(NewOutput(environment(t, m.URL, version), sink)),
				Unreachable: must(NewOutput(environment(t, closed, version), sink)),
				Received:    subscribe(t, m, sink.Topic), Lags: true,
			}
			if qos > 0 {
				d.Interrupt = interrupt(m)
			}
			return d
		})
	})
}
