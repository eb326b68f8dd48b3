package mqtt

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/sluice-rules/sluice/codecs"
)

const (
	maxPacketID = math.MaxUint16
	// maxPacketBytes bounds a message with its topic and properties.
	maxPacketBytes = 16 << 20
	// maxWireBytes is the most that the protocol can express.
	maxWireBytes = 1<<28 - 1
	slabBytes    = 32 << 10
)

var errMalformed = errors.New("the broker sent a malformed packet")

// packet is what a broker sent. Both versions number the kinds alike.
type packet struct {
	kind byte
	id   uint16
	// code is the reason or return code; the first, if there are several.
	code byte
	// arrived is set for a subscriber's packets.
	arrived time.Time

	// These are for a PUBLISH. One that is too large has no payload or headers.
	qos            byte
	dup            bool
	topic, payload []byte
	headers        []codecs.Header
	size           int

	// These are for a CONNACK.
	sessionPresent bool
	properties     *v5.Properties
}

// decoder reads packets. It cuts them up itself, to bound their size before it
// allocates and to copy a payload once. Their bytes are never reused.
type decoder struct {
	in   *bufio.Reader
	v5   bool
	slab []byte
}

func (d *decoder) next() (packet, error) {
	first, err := d.in.ReadByte()
	if err != nil {
		return packet{}, err
	}
	size, err := binary.ReadUvarint(d.in)
	if err != nil {
		return packet{}, err
	}
	p := packet{kind: first >> 4, size: int(size)}
	if size > maxWireBytes || size > maxPacketBytes && p.kind != v5.PUBLISH {
		return p, errMalformed
	}
	keep := p.size
	if p.tooLarge() {
		keep = 2 + math.MaxUint16 + 2 // The topic and the id.
	}
	body := d.allocate(keep)
	if _, err := io.ReadFull(d.in, body); err != nil {
		return p, err
	}
	if _, err := d.in.Discard(p.size - keep); err != nil {
		return p, err
	}

	switch p.kind {
	case v5.PUBLISH:
		p.qos = first >> 1 & 3
		p.dup = p.qos > 0 && first&8 != 0
		err = d.publish(&p, body)
	case v5.CONNACK:
		if len(body) < 2 {
			return p, errMalformed
		}
		p.sessionPresent, p.code, p.properties = body[0]&1 != 0, body[1], &v5.Properties{}
		if d.v5 && p.code == 0 {
			p.properties, _, err = cutProperties(body[2:], v5.CONNACK)
		}
	case v5.PUBACK, v5.PUBREC, v5.PUBREL, v5.PUBCOMP, v5.SUBACK, v5.UNSUBACK:
		if len(body) < 2 {
			return p, errMalformed
		}
		p.id, body = binary.BigEndian.Uint16(body), body[2:]
		if d.v5 && (p.kind == v5.SUBACK || p.kind == v5.UNSUBACK) {
			_, body, err = cutProperties(body, p.kind)
		}
		fallthrough
	case v5.DISCONNECT:
		if len(body) > 0 {
			p.code = body[0]
		}
	}
	return p, err
}

// holdsPacket reports whether next can return without reading.
func (d *decoder) holdsPacket() bool {
	held, _ := d.in.Peek(d.in.Buffered())
	if len(held) == 0 {
		return false
	}
	size, n := binary.Uvarint(held[1:])
	return n > 0 && size <= uint64(len(held)-1-n)
}

func (p *packet) tooLarge() bool { return p.size > maxPacketBytes }

func (d *decoder) allocate(n int) []byte {
	if n > slabBytes/4 {
		return make([]byte, n)
	}
	if n > len(d.slab) {
		d.slab = make([]byte, slabBytes)
	}
	b := d.slab[:n:n]
	d.slab = d.slab[n:]
	return b
}

func (d *decoder) publish(p *packet, body []byte) error {
	if len(body) < 2 || p.qos > 2 {
		return errMalformed
	}
	end := 2 + int(binary.BigEndian.Uint16(body))
	if len(body) < end+2*int(min(p.qos, 1)) {
		return errMalformed
	}
	p.topic, body = body[2:end:end], body[end:]
	if p.qos > 0 {
		p.id, body = binary.BigEndian.Uint16(body), body[2:]
	}
	switch {
	case p.tooLarge():
	case !d.v5:
		p.payload = body
	case len(body) > 0 && body[0] == 0:
		p.payload = body[1:]
	default:
		properties, rest, err := cutProperties(body, v5.PUBLISH)
		if err != nil {
			return err
		}
		for _, user := range properties.User {
			p.headers = append(p.headers, codecs.Header{Name: user.Key, Value: []byte(user.Value)})
		}
		p.payload = rest
	}
	return nil
}

func cutProperties(body []byte, kind byte) (*v5.Properties, []byte, error) {
	size, n := binary.Uvarint(body)
	if n <= 0 || n > 4 || size > uint64(len(body)-n) {
		return nil, nil, errMalformed
	}
	end := n + int(size)
	var properties v5.Properties
	if properties.Unpack(bytes.NewBuffer(body[:end]), kind) != nil {
		return nil, nil, errMalformed
	}
	return &properties, body[end:], nil
}

// appendAck appends a PUBACK, PUBREC, PUBREL or PUBCOMP, which on success are the same in both versions.
func appendAck(b []byte, kind byte, id uint16) []byte {
	first := kind << 4
	if kind == v5.PUBREL {
		first |= 2
	}
	return binary.BigEndian.AppendUint16(append(b, first, 2), id)
}

func appendPublish(b []byte, isV5 bool, topic string, qos byte, id uint16, payload []byte) []byte {
	size := 2 + len(topic) + 2*int(min(qos, 1)) + len(payload)
	if isV5 {
		size++
	}
	b = binary.AppendUvarint(append(b, v5.PUBLISH<<4|qos<<1), uint64(size))
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(topic))), topic...)
	if qos > 0 {
		b = binary.BigEndian.AppendUint16(b, id)
	}
	if isV5 {
		b = append(b, 0)
	}
	return append(b, payload...)
}

// reasons holds the refusals of a 3.1.1 CONNACK and, from 0x80, the codes of version 5.
// The broker's own reason string is not shown, since tenants read these.
var reasons = map[byte]string{
	1: "unsupported protocol version", 2: "client id not valid", 3: "server unavailable", 4: "bad user name or password", 5: "not authorized",
	0x80: "no reason given", 0x84: "unsupported protocol version", 0x85: "client id not valid", 0x86: "bad user name or password",
	0x87: "not authorized", 0x88: "server unavailable", 0x89: "server busy", 0x8a: "banned", 0x8b: "server shutting down",
	0x8d: "keep-alive timeout", 0x8e: "another client took the session over", 0x8f: "topic filter not valid", 0x90: "topic not valid",
	0x93: "too many messages in flight", 0x95: "packet too large", 0x96: "message rate too high", 0x97: "quota exceeded",
	0x9b: "QoS not supported", 0x9e: "shared subscriptions not supported", 0xa2: "wildcards not supported",
}

func reason(code byte) string {
	if text, ok := reasons[code]; ok {
		return text
	}
	return fmt.Sprintf("reason code %#x", code)
}
