package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	// answerTimeout bounds a handshake and a write.
	answerTimeout = 20 * time.Second
	// leaveTimeout bounds the wait for the broker to take in the last packets.
	leaveTimeout = 2 * time.Second

	firstRetry, slowestRetry = 100 * time.Millisecond, 5 * time.Second
)

// refusal is an error that trying again does not mend.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }

// socket waits for gather after a read that has emptied it. A broker writes each message
// by itself, and a reader that keeps up would wake, sync and acknowledge for each.
type socket struct {
	net.Conn
	gather  time.Duration
	emptied time.Time
}

func (s *socket) Read(b []byte) (int, error) {
	time.Sleep(s.gather - time.Since(s.emptied))
	n, err := s.Conn.Read(b)
	if n < len(b) {
		s.emptied = time.Now()
	}
	return n, err
}

// link is one network connection to a broker. One goroutine receives, and any may send.
type link struct {
	socket    *socket
	conn      net.Conn // the socket, or TLS over it
	decoder   decoder
	connack   packet
	keepAlive time.Duration
	// close cuts the connection at once. It may be called many times.
	close   context.CancelFunc
	sending sync.Mutex
	// pings counts each PINGREQ before it is sent.
	pings atomic.Int64
}

// dial connects. With persistent it resumes the id's session, and otherwise ends it. ctx bounds only this call.
func (b *broker) dial(ctx context.Context, id string, persistent bool) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", b.address)
	if err != nil {
		return nil, err
	}
	open, cut := context.WithCancel(context.Background())
	l := &link{socket: &socket{Conn: tcp}, keepAlive: answerTimeout}
	l.conn = l.socket
	l.close = func() {
		cut()
		_ = tcp.Close() // It may be closed already.
	}
	if b.tls != nil {
		l.conn = tls.Client(l.socket, b.tls)
	}
	l.decoder = decoder{in: bufio.NewReaderSize(l, 32<<10), v5: b.v5}
	stop := context.AfterFunc(ctx, l.close)
	err = l.greet(b, id, persistent)
	if !stop() {
		err = fmt.Errorf("no answer from the broker: %w", ctx.Err())
	}
	if err != nil {
		l.close()
		return nil, err
	}
	go l.ping(open)
	return l, nil
}

func (l *link) greet(b *broker, id string, persistent bool) error {
	properties := &v5.Properties{ReceiveMaximum: new(uint16(maxPacketID))}
	if persistent {
		properties.SessionExpiryInterval = &b.sessionExpiry
	}
	err := l.request(&v3.ConnectPacket{
		FixedHeader: v3.FixedHeader{MessageType: v3.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4,
		ClientIdentifier: id, CleanSession: !persistent, Keepalive: b.keepAlive,
		UsernameFlag: b.username != "", Username: b.username, PasswordFlag: b.password != "", Password: []byte(b.password),
	}, &v5.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, Properties: properties,
		ClientID: id, CleanStart: !persistent, KeepAlive: b.keepAlive,
		UsernameFlag: b.username != "", Username: b.username, PasswordFlag: b.password != "", Password: []byte(b.password),
	})
	if err == nil {
		l.connack, err = l.receive()
	}
	switch code := l.connack.code; {
	case err != nil:
		return err
	case l.connack.kind != v5.CONNACK:
		return errMalformed
	case code == 3 || code == v5.ConnackServerUnavailable || code == v5.ConnackServerBusy || code == v5.ConnackConnectionRateExceeded:
		return fmt.Errorf("the broker takes no client now: %s", reason(code))
	case code != 0:
		return refuse("the broker refused the client: %s", reason(code))
	}
	seconds := b.keepAlive
	if own := l.connack.properties.ServerKeepAlive; own != nil && *own > 0 {
		seconds = *own
	}
	l.keepAlive = time.Duration(seconds) * time.Second
	return nil
}

// ping does not wait for answers, so the link stays up while nothing receives.
func (l *link) ping(open context.Context) {
	for sleep.For(open, l.keepAlive/3) == nil && l.send(l.appendPing(nil)) == nil {
		continue
	}
}

func (l *link) appendPing(b []byte) []byte {
	l.pings.Add(1)
	return append(b, v5.PINGREQ<<4, 0)
}

// Read counts the broker's silence only while something waits for it.
func (l *link) Read(b []byte) (int, error) {
	if err := l.conn.SetReadDeadline(time.Now().Add(l.keepAlive + answerTimeout)); err != nil {
		return 0, err
	}
	return l.conn.Read(b)
}

func (l *link) receive() (packet, error) {
	p, err := l.decoder.next()
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the broker closed the connection")
	case err == nil && p.kind == v5.DISCONNECT:
		err = fmt.Errorf("the broker closed the connection: %s", reason(p.code))
	}
	return p, err
}

// send cuts the link if it fails, so that the receiver learns of it too.
func (l *link) send(b []byte) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	err := l.conn.SetWriteDeadline(time.Now().Add(answerTimeout))
	if err == nil {
		_, err = l.conn.Write(b)
	}
	if err != nil {
		l.close()
	}
	return err
}

// request sends whichever of the two packets is of the link's version.
func (l *link) request(older v3.ControlPacket, newer io.WriterTo) error {
	var b bytes.Buffer
	var err error
	if l.decoder.v5 {
		_, err = newer.WriteTo(&b)
	} else {
		err = older.Write(&b)
	}
	if err != nil {
		return err
	}
	return l.send(b.Bytes())
}

// leave says goodbye, and cuts the link once drain, which receives until the broker
// hangs up, has returned. Cutting it with bytes unread would reset it, and the broker
// could miss the last packets.
func (l *link) leave(drain func()) {
	defer l.close()
	defer time.AfterFunc(leaveTimeout, l.close).Stop()
	_ = l.request(v3.NewControlPacket(v3.Disconnect), &v5.Disconnect{Properties: &v5.Properties{}}) // A failure ends drain too.
	drain()
}

func (l *link) drain() {
	_, _ = io.Copy(io.Discard, l) // Any end will do.
}

// fault names the connection in an error.
func (b *broker) fault(err error) error { return fmt.Errorf("MQTT connection %q: %w", b.name, err) }

// refusePanic, when deferred, turns a panic into a refusal, which is not tried again.
func refusePanic(err *error) {
	if r := recover(); r != nil {
		*err = refuse("internal error: %v", r)
	}
}
