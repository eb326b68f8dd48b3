package mqtt

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, want %q", err, text)
	}
}

func TestCheckConnection(t *testing.T) {
	for _, c := range []struct{ address, name, value, want string }{
		{"mqtt://127.0.0.1", "version", "3.1.1", ""},
		{"mqtts://127.0.0.1:1/", "password", "hunter2", ""},
		{"127.0.0.1:1883", "version", "5", "must be mqtt://"},
		{"mqtt://me:hunter2@127.0.0.1", "version", "5", "not in the address"},
		{"mqtt://me:hunter2@127.0.0.1:x", "version", "5", "must be mqtt://"},
		{"mqtt://127.0.0.1", "version", "hunter2", "3.1.1 or 5"},
		{"mqtt://127.0.0.1", "pasword", "hunter2", `unknown setting "pasword"`},
		{"mqtt://127.0.0.1", "ca", "hunter2", "need an mqtts://"},
		{"mqtts://127.0.0.1", "ca", "hunter2", "ca must be the PEM"},
		{"mqtts://127.0.0.1", "key", "hunter2", "cert and key"},
		{"mqtt://127.0.0.1", "keep_alive_seconds", "65536", "from 1 to 65535"},
		{"mqtt://127.0.0.1", "max_inflight", "0", "from 1 to 65535"},
	} {
		err := CheckConnection(connect.Connection{Name: "c", Address: c.address, Secrets: map[string]string{c.name: c.value}})
		wantError(t, err, c.want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v shows the secret", err)
		}
	}
}

func TestTopicsStayWithinTheGrant(t *testing.T) {
	const outside, dollar, level, wild = "must start with", "starts with $", "whole level", "cannot hold"
	for _, c := range []struct{ prefix, topic, source, sink string }{
		{"a", "a", "", ""},
		{"a", "a/b", "", ""},
		{"a/", "a/+/c/#", "", wild},
		{"a", "ab/c", outside, outside},
		{"a/", "a", outside, outside},
		{"a", "#", outside, outside},
		{"a/b", "a/+/c", outside, outside},
		{"a", "$SYS/#", outside, outside},
		{"a", "$share/g/a/#", "", outside},
		{"a", "$share/a/b", outside, outside},
		{"a", "$share/+/a", "$share/GROUP/FILTER", outside},
		{"", "#", "", wild},
		{"", "$SYS/#", dollar, dollar},
		{"", "$share/g/$SYS/#", dollar, dollar},
		{"$SYS", "$SYS/broker", "", ""},
		{"+", "+/a", wild, wild},
		{"a", "a/#/b", level, wild},
		{"a", "a/b+", level, wild},
		{"a", "a/\x00", "control", "control"},
		{"", "", "1 to", "1 to"},
	} {
		t.Run(c.prefix+" "+c.topic, func(t *testing.T) {
			env := connect.Env{Connection: connect.Connection{Address: "mqtt://127.0.0.1"}, Prefix: c.prefix}
			_, err := NewSource(env, connect.SourceDefinition{Topic: c.topic})
			wantError(t, err, c.source)
			_, err = NewOutput(env, connect.SinkDefinition{Topic: c.topic})
			wantError(t, err, c.sink)
		})
	}
}

func TestFilterAdmits(t *testing.T) {
	for _, c := range []struct{ prefix, filter, yes, no string }{
		{"a/", "a/#", "a/ a/b a/b/c", "a ab/c b"},
		{"a", "a/#", "a a/b", "ab"},
		{"a", "$share/g/a/+/c", "a/b/c a//c", "a/c a/b/c/ a/b"},
		{"", "+/#", "a /a", "$SYS/a"},
	} {
		f, err := newFilter(c.filter, c.prefix, "acme")
		if err != nil {
			t.Fatal(err)
		}
		for want, topics := range map[bool]string{true: c.yes, false: c.no} {
			for topic := range strings.FieldsSeq(topics) {
				if f.admits([]byte(topic)) != want {
					t.Errorf("%q within %q admits %q: %v", c.filter, c.prefix, topic, !want)
				}
			}
		}
	}
}

func TestClientIDsDiffer(t *testing.T) {
	b := &broker{idPrefix: "sluice"}
	if id := b.clientID("a:b", "c"); id == b.clientID("a", "b:c") {
		t.Errorf("two tenants have the id %s", id)
	}
}

// FuzzDecoder reads any bytes, and then checks them as a payload against paho's encoders.
func FuzzDecoder(f *testing.F) {
	for _, seed := range []string{"\x20\x06\x01\x00\x03\x21\x00\x14", "\x32\x0e\x00\x01a\x00\x07\x07\x26\x00\x01k\x00\x01vx", "\x90\x04\x00\x01\x00\x87", "\x30\xff\xff\xff\x7f", "\xe0\x00"} {
		f.Add([]byte(seed), true, uint16(1))
		f.Add([]byte(seed), false, uint16(300))
	}
	f.Fuzz(func(t *testing.T, data []byte, isV5 bool, id uint16) {
		d := decoder{in: bufio.NewReader(bytes.NewReader(data)), v5: isV5}
		for _, err := d.next(); err == nil; {
			_, err = d.next()
		}

		qos := byte(id % 3)
		id *= uint16(min(qos, 1))
		var wire bytes.Buffer
		var err error
		if isV5 {
			_, err = (&v5.Publish{Topic: "a/b", QoS: qos, PacketID: id, Payload: data, Properties: &v5.Properties{}}).WriteTo(&wire)
		} else {
			err = (&v3.PublishPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Publish, Qos: qos}, TopicName: "a/b", MessageID: id, Payload: data}).Write(&wire)
		}
		if ours := appendPublish(nil, isV5, "a/b", qos, id, data); err != nil || !bytes.Equal(ours, wire.Bytes()) {
			t.Fatalf("we write %q, and paho %q (%v)", ours, &wire, err)
		}
		d.in.Reset(&wire)
		if p, err := d.next(); err != nil || string(p.topic) != "a/b" || p.id != id || p.qos != qos || !bytes.Equal(p.payload, data) {
			t.Fatalf("read %+v (%v)", p, err)
		}
		if _, err := d.next(); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last packet: %v", err)
		}
	})
}
