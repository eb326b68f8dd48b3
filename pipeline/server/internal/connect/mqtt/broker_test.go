//go:build integration

package mqtt

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect/suite"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func open(t *testing.T, env connect.Env, topic string, qos int, name string) connect.Reader {
	t.Helper()
	r, err := must(NewInput(env, spec.Source{Topic: topic, QoS: &qos})).Open(patient(t), name, nil)
	check(t, err)
	t.Cleanup(func() { check(t, r.Close()) })
	return r
}

// read takes and acknowledges the wanted messages, and returns the first delivery.
func read(t *testing.T, r connect.Reader, want ...string) (first *connect.Delivery) {
	t.Helper()
	var got []string
	for ctx := patient(t); len(got) < len(want); {
		d, err := r.Next(ctx)
		check(t, err)
		if first == nil {
			first = d
		}
		for _, m := range d.Chunk.Messages {
			got = append(got, string(m))
		}
		check(t, r.Ack(d))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %d messages %.20q, want %d %.20q", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
	return first
}

func TestMetadata(t *testing.T) {
	each(t, []int{0, 1, 2}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		r, before := open(t, environment(t, m.URL, version), "acme/#", qos, ""), time.Now()
		m.Publish("acme/line/7", qos, numbers(0, 15), "-V", "5", "-D", "publish", "user-property", "unit", "°C")
		d := read(t, r, numbers(0, 15)...)
		got := d.Chunk.Metadata[0]
		if string(got.Key) != "acme/line/7" || got.Time.Before(before) || d.Lost != "" {
			t.Errorf("the metadata is %+v, and the loss %q", got, d.Lost)
		}
		if version == "5" && (len(got.Headers) != 1 || got.Headers[0].Name != "unit" || string(got.Headers[0].Value) != "°C") {
			t.Errorf("the headers are %q", got.Headers)
		}
		if !strings.Contains(m.Log(), " as sluice:acme:in:events (p"+map[string]string{"3.1.1": "2", "5": "5"}[version]+", c0") {
			t.Errorf("the broker saw no persistent session of the tenant:\n%s", m.Log())
		}
	})
}

func TestRedeliveryAfterACrash(t *testing.T) {
	each(t, []int{1, 2}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		env := environment(t, m.URL, version)
		r := open(t, env, "acme/in", qos, "").(*reader)
		m.Publish("acme/in", qos, numbers(0, 15))
		for must(r.Next(patient(t))).End < 15 {
			continue
		}
		r.link.close() // with no goodbye
		check(t, r.Close())
		read(t, open(t, env, "acme/in", qos, ""), numbers(0, 15)...)
	})
}

func TestLostSessionIsReportedUntilAcknowledged(t *testing.T) {
	each(t, []int{0, 1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t, "log_type all")
		env, want := environment(t, m.URL, version), []string{"at QoS 0", "no longer had"}[qos]
		r := open(t, env, "acme/in", qos, "")
		m.Stop()
		m.Forget()
		m.Start()
		until(t, func() bool { return strings.Count(m.Log(), "Sending SUBACK") == 2 })
		m.Publish("acme/in", qos, numbers(0, 1))
		if d := must(r.Next(patient(t))); !strings.Contains(d.Lost, want) {
			t.Fatalf("the loss is %q", d.Lost)
		}
		if qos == 0 {
			return
		}
		check(t, r.Close())
		r = open(t, env, "acme/in", qos, "")
		if d := read(t, r, "0"); !strings.Contains(d.Lost, want) {
			t.Fatalf("after a restart the loss is %q", d.Lost)
		}
		check(t, r.Close())
		m.Publish("acme/in", qos, numbers(1, 2))
		if d := read(t, open(t, env, "acme/in", qos, ""), "1"); d.Lost != "" {
			t.Fatalf("reported again: %q", d.Lost)
		}
	})
}

func TestChangedFilter(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t, "log_type all")
		env := environment(t, m.URL, version)
		check(t, open(t, env, "acme/#", qos, "").Close())
		m.Publish("acme/old", qos, numbers(100, 150)) // more than 3.1.1 has in flight
		m.Publish("acme/new", qos, numbers(0, 1))
		env.Prefix = "acme/new"
		r := open(t, env, "acme/new", qos, "")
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
		env := environment(t, m.URL, version)
		names := []string{"", "job"}
		for _, name := range names {
			check(t, open(t, env, "acme/in", qos, name).Close())
		}
		m.Publish("acme/in", qos, numbers(0, 1))
		check(t, must(NewInput(env, spec.Source{Topic: "acme/in"})).Close(true))
		if left := must(os.ReadDir(env.Dir)); len(left) > 0 {
			t.Errorf("left %v", left)
		}
		readers := []connect.Reader{open(t, env, "acme/in", qos, names[0]), open(t, env, "acme/in", qos, names[1])}
		m.Publish("acme/in", qos, numbers(1, 2))
		for _, r := range readers {
			if d := read(t, r, "1"); d.Lost != "" {
				t.Errorf("a new stream has the loss %q", d.Lost)
			}
		}
	})
}

func TestTenantsNeverShareAGroup(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		acme, other := environment(t, m.URL, version), environment(t, m.URL, version)
		other.Tenant = "other"
		readers := []connect.Reader{open(t, acme, "$share/g/acme/in", qos, ""), open(t, other, "$share/g/acme/in", qos, "")}
		m.Publish("acme/in", qos, numbers(0, 10))
		for _, r := range readers {
			read(t, r, numbers(0, 10)...)
		}
	})
}

func TestBackPressureKeepsTheConnection(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t, "max_inflight_messages 1000", "log_type all")
		env := environment(t, m.URL, version)
		env.Connection.Settings["keep_alive_seconds"] = "2"
		check(t, open(t, env, "acme/in", qos, "").Close())
		lines := numbers(0, 200)
		for i := range lines {
			lines[i] += strings.Repeat(" ", 100_000)
		}
		m.Publish("acme/in", qos, lines)

		// The backlog comes before the SUBACK, and nothing reads it for three keep-alive periods.
		r := open(t, env, "acme/in", qos, "").(*reader)
		until(t, func() bool { return strings.Count(m.Log(), "PINGREQ from sluice") >= 9 })
		r.mu.Lock()
		held := r.next
		r.mu.Unlock()
		if held*100_000 > (maxWaiting+1)*connect.MaxBytes {
			t.Errorf("%d messages are held", held)
		}
		read(t, r, lines...)
		if n := strings.Count(m.Log(), " as sluice:"); n != 2 {
			t.Errorf("connected %d times", n)
		}
	})
}

func TestOversizeMessageIsReported(t *testing.T) {
	each(t, []int{1}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		r := open(t, environment(t, m.URL, version), "acme/in", qos, "")
		m.Publish("acme/in", qos, []string{strings.Repeat("x", maxPacketBytes)})
		m.Publish("acme/in", qos, numbers(0, 1))
		if d := read(t, r, "", "0"); d.LostMessages != 1 || !strings.Contains(d.Lost, "over the limit") {
			t.Errorf("lost %d: %q", d.LostMessages, d.Lost)
		}
	})
}

func TestPacketIDsWrap(t *testing.T) {
	t.Parallel()
	m := testbed.StartMosquitto(t)
	env, lines := environment(t, m.URL, "5"), numbers(0, maxPacketID+2000)
	r := open(t, env, "acme/in", 1, "")
	w := must(must(NewOutput(env, spec.Sink{Topic: "acme/in"})).Open(patient(t)))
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
	_, err := must(NewOutput(env, spec.Sink{Topic: "acme/open", QoS: new(2)})).Open(patient(t))
	wantError(t, err, "takes only QoS 1")
	for _, c := range []struct{ topic, message, want string }{
		{"acme/open", "1", ""},
		{"acme/shut", "1", "not authorized"},
	} {
		w := must(must(NewOutput(env, spec.Sink{Topic: c.topic})).Open(patient(t)))
		wantError(t, <-write(patient(t), w, c.message), c.want)
		check(t, w.Close())
	}

	w, long := must(must(NewOutput(env, spec.Sink{Topic: "acme/open"})).Open(patient(t))), strings.Repeat("1", 1000)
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
		r := open(t, env, "acme/in", 1, "")
		w := must(must(NewOutput(env, spec.Sink{Topic: "acme/in", QoS: &qos})).Open(patient(t)))
		defer w.Close()
		check(t, <-write(patient(t), w, lines...))
		read(t, r, lines...)
	})
}

func TestRepeatsKeepTheirIDs(t *testing.T) {
	each(t, []int{1, 2}, func(t *testing.T, version string, qos int) {
		m := testbed.StartMosquitto(t)
		env := environment(t, m.URL, version)
		take := func(r connect.Reader, n int, repeat bool) (ids []uint64, last *connect.Delivery) {
			for len(ids) < n {
				if last = must(r.Next(patient(t))); last.Repeat != repeat {
					t.Fatalf("Repeat is %v after %d messages", last.Repeat, len(ids))
				}
				ids = append(ids, last.IDs...)
			}
			return ids, last
		}
		r := open(t, env, "acme/in", qos, "").(*reader)
		m.Publish("acme/in", qos, slices.Repeat([]string{"same"}, 15))
		first, _ := take(r, 15, false)
		r.link.close()
		check(t, r.Close())
		next := open(t, env, "acme/in", qos, "")
		again, d := take(next, 15, true)
		if !slices.Equal(first, again) || len(slices.Compact(first)) != 15 || d.Settled != 0 {
			t.Fatalf("the IDs were %x and are %x, settled to %d", first, again, d.Settled)
		}
		check(t, next.Ack(d))
		m.Publish("acme/in", qos, numbers(0, probeEvery))
		read(t, next, numbers(0, probeEvery)...)
		until(t, func() bool {
			m.Publish("acme/in", qos, []string{"new"})
			return read(t, next, "new").Settled >= probeEvery
		})
	})
}
