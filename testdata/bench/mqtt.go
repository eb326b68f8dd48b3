package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const mqttHeading = `One publisher sends the events to Mosquitto, one to a message, as fast as it takes them. In turn they go to a subscriber that only counts and
acknowledges them, which gives the broker's own limit, and to one job with the 40 rules and no sink. All use MQTT 5 and share the cores. The clock runs
from the first publish until the last event is counted or decided. Medians. The job's counts agreed with BlazeRules's.

| Case | Events | Broker's limit, events/s | Sluice events/s | ratio | Sluice CPU µs/event | Broker CPU µs/event | Peak MB |
|---|--:|--:|--:|--:|--:|--:|--:|
`

// mqttEvents is few enough for the broker to hold them all, should the subscriber lag.
const mqttEvents = 300_000

func (s *server) mqtt(ctx context.Context, qos byte) string {
	events := s.firstEvents(min(s.rows, mqttEvents))
	counts := s.trueCounts(ctx, "rules.yaml", events)
	broker, address := s.startMosquitto(ctx)
	defer broker.kill()
	t := s.newTenant(ctx, "plant", object{"name": "broker", "type": "mqtt", "address": "mqtt://" + address})
	t.deploy(ctx, "payments", "rules.yaml", object{"type": "mqtt", "connection": "broker", "topic": "rules", "qos": qos})
	t.await(ctx, "payments", 0)

	var limits, rates, ourCPU, brokerCPU []float64
	n, want := float64(len(events)), map[string]int{}
	for run := 1; run <= s.runs; run++ {
		subscriber := dialMQTT(ctx, address)
		subscriber.subscribe("plain", qos)
		plain := timePublishing(ctx, address, "plain", qos, events, func() {
			for range events {
				subscriber.receive(mqttPublish)
			}
		})
		check(subscriber.Close())
		for id, matches := range counts {
			want[id] += matches
		}
		ours, theirs := s.cpuSeconds(), broker.cpuSeconds()
		seconds := timePublishing(ctx, address, "rules", qos, events, func() {
			t.await(ctx, "payments", run*len(events)).expect("payments", run*len(events), want)
		})
		log.Printf("  plain: %.2f s, Sluice: %.2f s", plain, seconds)
		limits, rates = append(limits, n/plain), append(rates, n/seconds)
		ourCPU, brokerCPU = append(ourCPU, (s.cpuSeconds()-ours)*1e6/n), append(brokerCPU, (broker.cpuSeconds()-theirs)*1e6/n)
	}
	return fmt.Sprintf("%d | %.0f | %.0f | **%.2f** | %.2f | %.2f | %.0f", len(events), median(limits), median(rates), median(rates)/median(limits),
		median(ourCPU), median(brokerCPU), s.peakMegabytes())
}

func (b *bench) startMosquitto(ctx context.Context) (p *process, address string) {
	freeAddresses(&address)
	host, port, _ := net.SplitHostPort(address)
	config := filepath.Join(b.scratch, "mosquitto.conf")
	check(os.WriteFile(config, fmt.Appendf(nil, "listener %s %s\nallow_anonymous true\nmax_queued_messages 0\n", port, host), 0o600))
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program = "/usr/sbin/mosquitto" // Debian's, which only root has on PATH.
	}
	p = b.start(ctx, nil, []string{program, "-c", config})
	p.until(ctx, func() bool { return try(func() { check(dialMQTT(ctx, address).Close()) }) == nil })
	return p, address
}

// timePublishing publishes the events, and returns the seconds until received returns.
func timePublishing(ctx context.Context, address, topic string, qos byte, events [][]byte, received func()) float64 {
	c := dialMQTT(ctx, address)
	sent, start := make(chan error, 1), time.Now()
	go func() { sent <- c.publish(topic, qos, events) }()
	go func() {
		// The subscriber's count shows what the broker took, so its answers need only be cleared, and cheaply.
		for buffer := make([]byte, 1<<20); ; time.Sleep(5 * time.Millisecond) {
			if _, err := c.Conn.Read(buffer); err != nil {
				return
			}
		}
	}()
	err := try(received)
	seconds := time.Since(start).Seconds()
	check(errors.Join(err, c.Close(), <-sent))
	return seconds
}

// The first bytes of MQTT packets.
const (
	mqttConnect, mqttConnack  = 0x10, 0x20
	mqttPublish, mqttPuback   = 0x30, 0x40
	mqttSubscribe, mqttSuback = 0x82, 0x90
)

// mqttClient is the least MQTT 5 client. A library's would cost more than the broker does, and hide its limit.
type mqttClient struct {
	net.Conn
	in       *bufio.Reader
	out      *bufio.Writer
	body     []byte
	caughtUp bool
}

func dialMQTT(ctx context.Context, address string) *mqttClient {
	conn := must(new(net.Dialer).DialContext(ctx, "tcp", address))
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // It may be closed already.
	c := &mqttClient{Conn: conn, out: bufio.NewWriterSize(conn, 256<<10)}
	c.in = bufio.NewReaderSize(c, 256<<10)
	// A clean start, no keep-alive, the highest Receive Maximum, and no id.
	c.send(mqttConnect, []byte("\x00\x04MQTT\x05\x02\x00\x00\x03\x21\xff\xff\x00\x00"), nil)
	check(conn.SetDeadline(time.Now().Add(patience)))
	c.receive(mqttConnack)
	return c
}

// Read sends what is buffered before it waits. It pauses once it has caught up, since waking it for each message slows the broker.
func (c *mqttClient) Read(b []byte) (int, error) {
	if err := c.out.Flush(); err != nil {
		return 0, err
	}
	if c.caughtUp {
		time.Sleep(time.Millisecond)
	}
	n, err := c.Conn.Read(b)
	c.caughtUp = n < len(b)
	return n, err
}

// send leaves its error for the next Flush.
func (c *mqttClient) send(first byte, head, payload []byte) {
	_, _ = c.out.Write(append(binary.AppendUvarint(append(c.out.AvailableBuffer(), first), uint64(len(head)+len(payload))), head...))
	_, _ = c.out.Write(payload)
}

// receive reads a packet of the given kind into body.
func (c *mqttClient) receive(kind byte) {
	first := must(c.in.ReadByte())
	if first&0xf0 != kind {
		failf("the broker sent packet %#x, not %#x", first, kind)
	}
	c.body = append(c.body[:0], make([]byte, must(binary.ReadUvarint(c.in)))...)
	must(io.ReadFull(c.in, c.body))
	if end := 2 + int(binary.BigEndian.Uint16(c.body)); first == mqttPublish|1<<1 {
		c.send(mqttPuback, c.body[end:end+2], nil)
	}
}

func (c *mqttClient) subscribe(topic string, qos byte) {
	c.send(mqttSubscribe, append([]byte{0, 1, 0, 0, byte(len(topic))}, topic...), []byte{qos})
	c.receive(mqttSuback)
}

func (c *mqttClient) publish(topic string, qos byte, events [][]byte) error {
	head := append([]byte{0, byte(len(topic))}, topic...)
	named := len(head)
	for i, event := range events {
		head = head[:named]
		if qos > 0 {
			head = binary.BigEndian.AppendUint16(head, uint16(i%65535+1))
		}
		head = append(head, 0)
		c.send(mqttPublish|qos<<1, head, event)
	}
	return c.out.Flush()
}
