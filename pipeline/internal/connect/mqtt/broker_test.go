//go:build integration

package mqtt

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

func TestMetadata(t *testing.T) {
	each(t, []int{0, 1, 2}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		r, before := open(t, environment(t, m.URL, version), connect.SourceDefinition{Topic: "acme/#", QoS: &qos}), time.Now()
		m.Publish("acme/line/7", qos, numbers(0, 15), "-V", "5", "-D", "publish", "user-property", "unit", "°C")
		d := read(t, r, numbers(0, 15)...)
		got := d.Chunk.Metadata[0]
		if string(got.Key) != "acme/line/7" || got.Time.Before(before) || len(r.gaps) > 0 || d.Origin != "acme/#" {
			t.Errorf("the metadata is %+v from %q, with %d gaps", got, d.Origin, len(r.gaps))
		}
		if version == "5" && (len(got.Headers) != 1 || got.Headers[0].Name != "unit" || string(got.Headers[0].Value) != "°C") {
			t.Errorf("the headers are %q", got.Headers)
		}
		if !strings.Contains(m.Log(), " as sluice:acme:in:events (p"+map[string]string{"3.1.1": "2", "5": "5"}[version]+", c0") {
			t.Errorf("the broker saw no persistent session of the tenant:\n%s", m.Log())
		}
	})
}

func TestWhatTheLogHasNotTakenComesAgain(t *testing.T) {
	each(t, []int{1, 2}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		env, source := environment(t, m.URL, version), connect.SourceDefinition{Topic: "acme/in", QoS: &qos, MaxBytes: 1}
		r := open(t, env, source)
		m.Publish("acme/in", qos, numbers(0, 1))
		until(t, func() bool { return r.input.Ends("")[partition] == 1 })
		m.Publish("acme/in", qos, numbers(1, 15))
		until(t, func() bool { return r.input.Fault("") != nil })
		r.close(false)
		read(t, open(t, env, source), numbers(0, 15)...)
	})
}

func TestLostSessionIsAGapInTheLog(t *testing.T) {
	each(t, []int{0, 1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		env, want := environment(t, m.URL, version), []string{disconnected, noSession}[qos]
		r := open(t, env, connect.SourceDefinition{Topic: "acme/in", QoS: &qos})
		m.Stop()
		m.Forget()
		m.Start()
		until(t, func() bool { return r.input.Ends("")[partition] == 1 })
		m.Publish("acme/in", qos, numbers(0, 1))
		until(t, func() bool { return r.input.Ends("")[partition] == 2 })
		r.close(false)

		// The log can be read while the broker is down.
		m.Stop()
		r = open(t, env, connect.SourceDefinition{Topic: "acme/in", QoS: &qos})
		read(t, r, "0")
		r.wantGaps(want)
	})
}

func TestWhatMosquittoDropsFromAFullQueueIsAGap(t *testing.T) {
	each(t, []int{1, 2}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t, "max_queued_messages 30")
		env, source := environment(t, m.URL, version), connect.SourceDefinition{Topic: "acme/in", QoS: &qos}
		open(t, env, source).close(false)
		m.Publish("acme/in", qos, numbers(0, 100))
		r := open(t, env, source)
		read(t, r, numbers(0, 30)...)
		m.Publish("acme/in", qos, numbers(100, 101))
		read(t, r, "100")
		r.wantGaps(skippedIDs)
		if lost := r.gaps[0].Gap.Messages; lost != 70 {
			t.Errorf("lost %d", lost)
		}
	})
}

func TestChangedFilter(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t, "log_type all")
		env := environment(t, m.URL, version)
		open(t, env, connect.SourceDefinition{Topic: "acme/#"}).close(false)
		m.Publish("acme/old", qos, numbers(100, 150)) // more than 3.1.1 has in flight
		m.Publish("acme/new", qos, numbers(0, 1))
		env.Prefix = "acme/new"
		r := open(t, env, connect.SourceDefinition{Topic: "acme/new"})
		read(t, r, "0")
		until(t, func() bool { return strings.Contains(m.Log(), "Sending UNSUBACK") })
		m.Publish("acme/later", qos, numbers(200, 201))
		m.Publish("acme/new", qos, numbers(1, 2))
		read(t, r, "1")
		if strings.Count(m.Log(), "'acme/later'") != 1 {
			t.Errorf("the broker still sends for the old filter:\n%s", m.Log())
		}
	})
}

func TestForgetEndsEverySession(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		env, source := environment(t, m.URL, version), connect.SourceDefinition{Topic: "acme/in"}
		openAll := func() (in connect.Input, readers []connect.Reader) {
			in = must(Connector.Input(env, source))
			return in, []connect.Reader{must(in.Open(patient(t), "a", nil)), must(in.Open(patient(t), "b", nil))}
		}
		in, readers := openAll()
		check(t, errors.Join(readers[0].Close(), readers[1].Close(), in.Close(false)))
		m.Publish("acme/in", qos, numbers(0, 1))
		check(t, must(Connector.Input(env, source)).Close(true))
		if left := must(os.ReadDir(env.Dir)); len(left) > 0 {
			t.Errorf("left %v", left)
		}
		in, readers = openAll()
		m.Publish("acme/in", qos, numbers(1, 2))
		for _, r := range readers {
			if d := must(r.Next(patient(t))); d.Gap != nil || string(d.Chunk.Messages[0]) != "1" {
				t.Errorf("a new stream has the gap %v and the messages %q", d.Gap, d.Chunk.Messages)
			}
			check(t, r.Close())
		}
		check(t, in.Close(true))
	})
}

func TestTenantsNeverShareAGroup(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		acme, other := environment(t, m.URL, version), environment(t, m.URL, version)
		other.Tenant = "other"
		source := connect.SourceDefinition{Topic: "$share/g/acme/in"}
		readers := []*reading{open(t, acme, source), open(t, other, source)}
		m.Publish("acme/in", qos, numbers(0, 10))
		for _, r := range readers {
			read(t, r, numbers(0, 10)...)
		}
	})
}

func TestAFullDiskQuotaHoldsTheBrokerBackAndKeepsTheConnection(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t, "max_inflight_messages 1000", "log_type all")
		env, source, disk := environment(t, m.URL, version), connect.SourceDefinition{Topic: "acme/in"}, &suite.Disk{Limit: 1 << 20}
		env.Connection.Settings["keep_alive_seconds"], env.Disk = "2", disk
		open(t, env, source).close(false)
		lines := numbers(0, 200)
		for i := range lines {
			lines[i] += strings.Repeat(" ", 100_000)
		}
		m.Publish("acme/in", qos, lines)

		// The backlog comes before the SUBACK, and nothing reads it for three keep-alive periods.
		r := open(t, env, source)
		until(t, func() bool { return strings.Count(m.Log(), "PINGREQ from sluice") >= 9 })
		if acks := strings.Count(m.Log(), "Received PUBACK from sluice"); acks > 10 {
			t.Errorf("%d messages are acknowledged", acks)
		}
		read(t, r, lines...)
		if n := strings.Count(m.Log(), " as sluice:"); n != 2 {
			t.Errorf("connected %d times", n)
		}
		r.close(true)
		if used := disk.Used.Load(); used != 0 {
			t.Errorf("%d bytes stay charged", used)
		}
	})
}

func TestOversizeMessageIsReported(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		r := open(t, environment(t, m.URL, version), connect.SourceDefinition{Topic: "acme/in"})
		m.Publish("acme/in", qos, []string{strings.Repeat("x", maxPacketBytes)})
		m.Publish("acme/in", qos, numbers(0, 1))
		read(t, r, "0")
		r.wantGaps("over the limit")
		if lost := r.gaps[0].Gap.Messages; lost != 1 {
			t.Errorf("lost %d", lost)
		}
	})
}

func TestPacketIDsWrap(t *testing.T) {
	t.Parallel()
	m := testbed.StartMosquitto(t)
	env, lines := environment(t, m.URL, "5"), numbers(0, maxPacketID+2000)
	r := open(t, env, connect.SourceDefinition{Topic: "acme/in"})
	w := must(must(NewOutput(env, connect.SinkDefinition{Topic: "acme/in"})).Open(patient(t)))
	defer w.Close()
	done := write(patient(t), w, lines...)
	read(t, r, lines...)
	check(t, <-done)
}

func TestSinkReportsTheBrokersLimits(t *testing.T) {
	t.Parallel()
	acl := save(t, "topic readwrite acme/open\n")
	m := testbed.StartMosquitto(t, "max_qos 1", "max_packet_size 1000", "acl_file "+acl)
	env := environment(t, m.URL, "5")
	_, err := must(NewOutput(env, connect.SinkDefinition{Topic: "acme/open", QoS: new(2)})).Open(patient(t))
	wantError(t, err, "takes only QoS 1")
	for _, c := range []struct{ topic, message, want string }{
		{"acme/open", "1", ""},
		{"acme/shut", "1", "not authorized"},
	} {
		w := must(must(NewOutput(env, connect.SinkDefinition{Topic: c.topic})).Open(patient(t)))
		wantError(t, <-write(patient(t), w, c.message), c.want)
		check(t, w.Close())
	}

	w, long := must(must(NewOutput(env, connect.SinkDefinition{Topic: "acme/open"})).Open(patient(t))), strings.Repeat("1", 1000)
	for lines, refused := range map[string]int{long: 1, long + " 1 " + long + " 2 " + long: 3} {
		out, done := suite.Lines(bytes.Fields([]byte(lines))), make(chan error, 1)
		w.Write(patient(t), out, func(err error) { done <- err })
		check(t, <-done)
		if len(out.Refused) != refused || !strings.Contains(out.Refused[0].Reason, "over the broker's limit of 1000") {
			t.Errorf("refused %v", out.Refused)
		}
	}
	check(t, w.Close())
}

func TestSinkKeepsWithinTheBrokersInflightLimit(t *testing.T) {
	each(t, []int{1, 2}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t, "max_inflight_messages 2", "max_queued_messages 1000")
		env, lines := environment(t, m.URL, version), numbers(0, 100)
		r := open(t, env, connect.SourceDefinition{Topic: "acme/in"})
		w := must(must(NewOutput(env, connect.SinkDefinition{Topic: "acme/in", QoS: &qos})).Open(patient(t)))
		defer w.Close()
		check(t, <-write(patient(t), w, lines...))
		read(t, r, lines...)
	})
}
