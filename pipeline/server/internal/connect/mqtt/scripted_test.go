package mqtt

import (
	"context"
	"net"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect/suite"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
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
	return connect.Env{Tenant: "acme", Owner: "s", Dir: t.TempDir(), Connection: spec.Connection{Address: "mqtt://" + listener.Addr().String()}}, peers
}

func (p peer) publish(topic string, qos byte, id uint16) {
	must((&v5.Publish{Topic: topic, QoS: qos, PacketID: id, Payload: []byte("{}"), Properties: &v5.Properties{}}).WriteTo(p))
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

// quiet proves that the client has sent nothing, by an exchange that would come after it.
func (p peer) quiet() {
	p.t.Helper()
	must(p.Write(appendAck(nil, v5.PUBREL, 999)))
	p.expect(v5.PUBCOMP, 999)
}

func TestAcknowledgementsWaitForAckAndKeepToTheirConnection(t *testing.T) {
	env, peers := scripted(t, &v5.Properties{}, 2)
	r := must(must(NewInput(env, spec.Source{Topic: "a", QoS: new(2)})).Open(patient(t), "", nil))
	defer r.Close()
	first := <-peers
	first.publish("a", 2, 1)
	one := must(r.Next(patient(t)))
	first.publish("other", 1, 2)
	first.publish("a", 1, 3)
	two := must(r.Next(patient(t)))
	if len(two.Chunk.Messages) != 1 || string(two.Chunk.Metadata[0].Key) != "a" {
		t.Fatalf("delivered %+v", two.Chunk.Metadata)
	}
	first.quiet()
	check(t, r.Ack(one))
	first.expect(v5.PUBREC, 1)
	first.expect(v5.PUBACK, 2)
	first.quiet()
	check(t, first.Close())

	second := <-peers
	defer second.Close()
	second.publish("a", 1, 3)
	three := must(r.Next(patient(t)))
	check(t, r.Ack(two))
	second.quiet()
	check(t, r.Ack(three))
	second.expect(v5.PUBACK, 3)
}

func TestRefusedSubscription(t *testing.T) {
	for code, want := range map[byte]string{0x87: "not authorized", 0: "grants only QoS 0"} {
		env, peers := scripted(t, &v5.Properties{}, code)
		_, err := must(NewInput(env, spec.Source{Topic: "a"})).Open(patient(t), "", nil)
		wantError(t, err, want)
		check(t, (<-peers).Close())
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
	w := must(must(NewOutput(env, spec.Sink{Topic: "a", QoS: new(2)})).Open(patient(t)))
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
	o := must(NewOutput(env, spec.Sink{Topic: "a"}))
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

func TestReusedPacketIDsIdentifyNothing(t *testing.T) {
	env, peers := scripted(t, &v5.Properties{}, 1)
	for _, want := range [][]int{{1, 0}, {0}} {
		in := must(NewInput(env, spec.Source{Topic: "a"}))
		r := must(in.Open(patient(t), "", nil))
		p := <-peers
		for _, ids := range want {
			p.publish("a", 1, 1)
			d := must(r.Next(patient(t)))
			if len(d.IDs) != ids || r.(connect.Recogniser).Recognises() != (ids > 0) {
				t.Errorf("got IDs %v, want %d", d.IDs, ids)
			}
			check(t, r.Ack(d))
			p.expect(v5.PUBACK, 1)
		}
		check(t, p.Close())
		check(t, r.Close())
	}
}
