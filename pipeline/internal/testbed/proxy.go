package testbed

import (
	"io"
	"math"
	"net"
	"sync/atomic"
	"testing"
)

// Proxy passes loopback connections on to a server, and can cut them.
type Proxy struct {
	// Address is its host and port.
	Address string

	limit, cuts atomic.Int64
}

// StartProxy starts a proxy for the server at address, which lasts as long as the test.
func StartProxy(t testing.TB, address string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &Proxy{Address: listener.Addr().String()}
	p.limit.Store(math.MaxInt64)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, address)
		}
	}()
	return p
}

// CutAfter makes each later connection end once the server has sent it n bytes.
func (p *Proxy) CutAfter(n int64) { p.limit.Store(n) }

// Cuts counts the connections that were cut.
func (p *Proxy) Cuts() int64 { return p.cuts.Load() }

func (p *Proxy) serve(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client) // Either side may leave at any time.
		_ = server.Close()
	}()
	if _, err := io.CopyN(client, server, p.limit.Load()); err == nil {
		p.cuts.Add(1)
	}
}
