package mqtt

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func sharedInput(env connect.Env, source connect.SourceDefinition) *Input {
	in := OpenInput(env, true)
	in.SetSource(must(NewSource(env, source)), source.MaxBytes)
	return in
}

// reading is a shared input with one reader, for a job that finishes all that it reads.
type reading struct {
	connect.Reader
	t     *testing.T
	input *Input
	// gaps has the deliveries that reported one.
	gaps []*pipeline.Work
}

func open(t *testing.T, env connect.Env, source connect.SourceDefinition) *reading {
	t.Helper()
	r := &reading{t: t, input: sharedInput(env, source)}
	t.Cleanup(func() { r.close(false) })
	var err error
	r.Reader, err = r.input.Open(patient(t), "", nil)
	check(t, err)
	return r
}

func (r *reading) close(forget bool) {
	if r.Reader != nil {
		check(r.t, r.Close())
	}
	if r.input != nil {
		check(r.t, r.input.Close(forget))
	}
	r.Reader, r.input = nil, nil
}

func (r *reading) take() *pipeline.Work {
	r.t.Helper()
	d, err := r.Next(patient(r.t))
	check(r.t, err)
	if d.Gap != nil {
		r.gaps = append(r.gaps, d)
	}
	r.input.Demand(connect.Demand{Floor: connect.Position{partition: d.Position}})
	return d
}

// read takes the wanted messages, and returns the last delivery.
func read(t *testing.T, r *reading, want ...string) (last *pipeline.Work) {
	t.Helper()
	var got []string
	for len(got) < len(want) {
		last = r.take()
		for _, m := range last.Chunk.Messages {
			got = append(got, string(m))
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %d messages %.20q, want %d %.20q", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
	return last
}

// wantGaps checks the reasons of the gaps so far.
func (r *reading) wantGaps(reasons ...string) {
	r.t.Helper()
	if !slices.EqualFunc(r.gaps, reasons, func(d *pipeline.Work, reason string) bool { return strings.Contains(d.Gap.Reason, reason) }) {
		r.t.Fatalf("there are %d gaps, want %q", len(r.gaps), reasons)
	}
}

func until(t *testing.T, condition func() bool) {
	t.Helper()
	for ctx := patient(t); !condition(); time.Sleep(10 * time.Millisecond) {
		check(t, ctx.Err())
	}
}

// peer is the broker's end of a connection, played by the test.
type peer struct {
	t *testing.T
	net.Conn
}

// scripted returns the connections of a broker that has sent the CONNACK and, if it is given one, a SUBACK.
func scripted(t *testing.T, properties *v5.Properties, suback ...byte) (connect.Env, <-chan peer) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	peers := make(chan peer, 100)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			_, _ = v5.ReadPacket(conn)
			_, _ = (&v5.Connack{SessionPresent: true, Properties: properties}).WriteTo(conn)
			if len(suback) > 0 {
				_, _ = v5.ReadPacket(conn)
				_, _ = (&v5.Suback{PacketID: subscribeID, Reasons: suback, Properties: &v5.Properties{}}).WriteTo(conn)
			}
			peers <- peer{t, conn}
		}
	}()
	return connect.Env{Tenant: "acme", Owner: "s", Disk: new(suite.Disk), Dir: t.TempDir(), Connection: connect.Connection{Address: "mqtt://" + listener.Addr().String()}}, peers
}

// publish sends the id as the payload.
func (p peer) publish(topic string, qos byte, id uint16, dup bool) {
	must((&v5.Publish{Topic: topic, QoS: qos, PacketID: id, Duplicate: dup, Payload: fmt.Append(nil, id), Properties: &v5.Properties{}}).WriteTo(p))
}

// exchange publishes at QoS 1, and waits for each answer.
func (p peer) exchange(dup bool, ids ...uint16) {
	p.t.Helper()
	for _, id := range ids {
		p.publish("a", 1, id, dup)
		p.expect(v5.PUBACK, id)
	}
}

func (p peer) expect(kind byte, id uint16) {
	p.t.Helper()
	got := must(v5.ReadPacket(p))
	for got.Type == v5.PINGREQ {
		got = must(v5.ReadPacket(p))
	}
	if got.Type != kind || got.PacketID() != id {
		p.t.Fatalf("the client sent %s %d, want kind %d with id %d", got.PacketType(), got.PacketID(), kind, id)
	}
}

func TestAMessageIsAcknowledgedOnlyOnceItIsInTheLog(t *testing.T) {
	env, peers := scripted(t, &v5.Properties{}, 2)
	r, p := open(t, env, connect.SourceDefinition{Topic: "a", QoS: new(2), MaxBytes: 1}), <-peers
	defer p.Close()
	p.publish("a", 2, 1, false)
	p.expect(v5.PUBREC, 1)
	p.publish("other", 1, 2, false)
	p.expect(v5.PUBACK, 2)

	p.publish("a", 1, 3, false)
	until(t, func() bool { return r.input.Fault("") != nil })
	wantError(t, r.input.Fault(""), "the stream is full")
	check(t, p.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	if got, err := v5.ReadPacket(p); err == nil {
		t.Fatalf("the client sent %s while the log was full", got.PacketType())
	}
	check(t, p.SetReadDeadline(time.Now().Add(time.Minute)))
	read(t, r, "1", "3")
	p.expect(v5.PUBACK, 3)
}

func TestALogThatStaysFullIsAGapAtQoS1(t *testing.T) {
	t.Parallel()
	for _, reconnects := range []bool{false, true} {
		env, peers := scripted(t, &v5.Properties{}, 1)
		r, p := open(t, env, connect.SourceDefinition{Topic: "a", MaxBytes: 1}), <-peers
		p.exchange(false, 1)
		p.publish("a", 1, 2, false)
		until(t, func() bool { return must(loadSession(sessionPath(env.Dir, "sluice:acme:in:s"))).Lost == logFull })
		if reconnects {
			// The log stays full until the link has ended, so that no acknowledgement comes first.
			r.input.Suspend() // So that it connects again.
			source := must(NewSource(env, connect.SourceDefinition{Topic: "a"}))
			r.input.SetSource(source, 1)
			p.expect(v5.DISCONNECT, 0)
			r.input.SetSource(source, 0)
			check(t, p.Close())
			p = <-peers
			p.publish("a", 1, 2, true)
		}
		read(t, r, "1", "2")
		if !reconnects {
			r.take()
		}
		r.wantGaps(logFull)
		check(t, p.Close())
	}
}

func TestSkippedPacketIDsAreAGapOnlyIfTheBrokerCountsThemUp(t *testing.T) {
	env, peers := scripted(t, &v5.Properties{}, 1)
	r, p := open(t, env, connect.SourceDefinition{Topic: "a"}), <-peers
	defer p.Close()
	ids := []uint16{7, 5000}
	for id := range uint16(countingSteps + 1) {
		ids = append(ids, maxPacketID-countingSteps+id)
	}
	for _, id := range append(ids, 1, 2000, 1) {
		p.exchange(false, id)
		read(t, r, fmt.Sprint(id))
	}
	r.wantGaps(skippedIDs)
	if lost := r.gaps[0].Gap.Messages; lost != 1998 {
		t.Errorf("lost %d", lost)
	}
}

func TestQoS0MessagesThatMayBeMissedAreAGap(t *testing.T) {
	// A publisher can send at QoS 0 whatever the stream asks for.
	for qos := range 2 {
		env, peers := scripted(t, &v5.Properties{}, 1)
		r, p := open(t, env, connect.SourceDefinition{Topic: "a", QoS: &qos, MaxBytes: 1}), <-peers
		p.publish("a", 0, 0, false)
		until(t, func() bool { return r.input.Ends("")[partition] == 1 })
		before := time.Now()
		p.publish("a", 0, 0, false)
		until(t, func() bool { return r.input.Fault("") != nil })
		read(t, r, "0", "0")
		r.take()
		check(t, p.Close())
		p = <-peers
		r.take()
		r.wantGaps(logFull, disconnected)
		for _, d := range r.gaps {
			if d.Gap.From.Before(before) || !d.Gap.To.After(d.Gap.From) || len(d.Chunk.Messages) > 0 {
				t.Errorf("a gap is %+v", d)
			}
		}
		check(t, p.Close())
	}
}

func TestRepeatsStayOutOfTheLog(t *testing.T) {
	env, peers := scripted(t, &v5.Properties{}, 1)
	source := connect.SourceDefinition{Topic: "a", MaxBytes: 16 << 10}
	r, p := open(t, env, source), <-peers
	p.exchange(false, 1, 2, 3)
	check(t, p.Close())

	// Message 4 was lost with the connection, so it is marked as a duplicate and is new.
	p = <-peers
	p.exchange(true, 2, 3, 4)
	read(t, r, "1", "2", "3", "4")

	// A copy of the folder is what a crash leaves, here when the log has deleted some of what is repeated.
	var ids []uint16
	for id := uint16(5); id < 200; id++ {
		p.exchange(false, id)
		read(t, r, fmt.Sprint(id))
		ids = append(ids, id)
	}
	if _, err := os.Stat(filepath.Join(env.Dir, logPrefix, "00000000000000000000.log")); err == nil {
		t.Fatal("the log has deleted nothing")
	}
	crashed := env
	crashed.Dir = t.TempDir()
	check(t, os.CopyFS(crashed.Dir, os.DirFS(env.Dir)))
	r.input.SetSource(nil, 0)
	p.expect(v5.DISCONNECT, 0)
	check(t, p.Close())

	r, p = open(t, crashed, source), <-peers
	defer p.Close()
	p.exchange(true, append(ids, 200)...)
	read(t, r, "200")
	r.wantGaps()
}

func TestConfirmedMessagesAreForgotten(t *testing.T) {
	env, peers := scripted(t, &v5.Properties{}, 1)
	r, p := open(t, env, connect.SourceDefinition{Topic: "a"}), <-peers
	defer p.Close()
	for id := range uint16(probeEvery) {
		p.publish("a", 1, id+1, false)
	}
	for acks := 0; ; {
		got := must(v5.ReadPacket(p))
		if got.Type == v5.PUBACK {
			acks++
			continue
		}
		must((&v5.Pingresp{}).WriteTo(p))
		if acks == probeEvery {
			break
		}
	}
	p.exchange(false, probeEvery+1)
	h := r.input.all()[0].history
	h.mu.Lock()
	unconfirmed := len(h.Unconfirmed)
	h.mu.Unlock()
	if unconfirmed != 1 {
		t.Errorf("%d messages are unconfirmed", unconfirmed)
	}
}

func TestReusedPacketIDsIdentifyNothing(t *testing.T) {
	env, peers := scripted(t, &v5.Properties{}, 1)
	r, p := open(t, env, connect.SourceDefinition{Topic: "a"}), <-peers
	p.exchange(false, 1, 1)
	check(t, p.Close())
	p = <-peers
	defer p.Close()
	p.exchange(true, 1)
	read(t, r, "1", "1", "1")
}

func TestAMissingLogIsDamage(t *testing.T) {
	env, peers := scripted(t, &v5.Properties{}, 1)
	r, p := open(t, env, connect.SourceDefinition{Topic: "a"}), <-peers
	p.exchange(false, 1)
	r.input.SetSource(nil, 0)
	p.expect(v5.DISCONNECT, 0)
	check(t, p.Close())
	r.close(false)
	check(t, os.RemoveAll(filepath.Join(env.Dir, logPrefix)))
	in := OpenInput(env, true)
	defer in.Close(false)
	in.Expect(map[string]connect.Saved{"j": {Position: connect.Position{partition: 1}}})
	wantError(t, in.Logs()[0].Damage(), "a job has read up to 1")
}

func TestRefusedSubscription(t *testing.T) {
	for code, want := range map[byte]string{0x87: "not authorized", 0: "grants only QoS 0"} {
		env, peers := scripted(t, &v5.Properties{}, code)
		in := sharedInput(env, connect.SourceDefinition{Topic: "a"})
		_, err := in.Open(patient(t), "", nil)
		wantError(t, err, want)
		check(t, (<-peers).Close())
		check(t, in.Close(false))
	}
}

func write(ctx context.Context, w connect.Writer, messages ...string) <-chan error {
	var lines [][]byte
	for _, m := range messages {
		lines = append(lines, []byte(m))
	}
	done := make(chan error, 1)
	w.Write(ctx, suite.Lines(lines), func(err error) { done <- err })
	return done
}

func TestPublishesFillTheWindowAndAreConfirmedOnPubcomp(t *testing.T) {
	env, peers := scripted(t, &v5.Properties{ReceiveMaximum: new(uint16(2))})
	w := must(must(NewOutput(env, connect.SinkDefinition{Topic: "a", QoS: new(2)})).Open(patient(t)))
	defer w.Close()
	p := <-peers
	defer p.Close()
	first, second := write(patient(t), w, "1"), write(patient(t), w, "2", "3")
	p.expect(v5.PUBLISH, 1)
	p.expect(v5.PUBLISH, 2)
	for id := range uint16(2) {
		must(p.Write(appendAck(nil, v5.PUBREC, id+1)))
		p.expect(v5.PUBREL, id+1)
	}
	if len(first) > 0 {
		t.Fatal("confirmed before the PUBCOMP")
	}
	must(p.Write(appendAck(nil, v5.PUBCOMP, 1)))
	check(t, <-first)
	p.expect(v5.PUBLISH, 3)
	must((&v5.Pubrec{PacketID: 3, ReasonCode: 0x97, Properties: &v5.Properties{}}).WriteTo(p))
	p.expect(v5.DISCONNECT, 0)
	check(t, p.Close())
	wantError(t, <-second, "quota exceeded")
}

func TestWriterGivesUpOnASilentBroker(t *testing.T) {
	env, peers := scripted(t, &v5.Properties{})
	o := must(NewOutput(env, connect.SinkDefinition{Topic: "a"}))
	o.(*output).patience = 50 * time.Millisecond
	w := must(o.Open(patient(t)))
	defer w.Close()
	p := <-peers
	done := write(patient(t), w, "1")
	p.expect(v5.PUBLISH, 1)
	p.expect(v5.DISCONNECT, 0)
	check(t, p.Close())
	wantError(t, <-done, "nothing was confirmed")
}
