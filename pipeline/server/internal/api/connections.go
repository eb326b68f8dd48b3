package api

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// maxConnections bounds the memory that connections take. A lower limit of open files lowers it.
const maxConnections = 4096

// anonymous owns the connections that have shown no token. The admin is "", and no tenant has this name.
const anonymous = "?"

// connections bounds a server's connections. At the limit, a new one closes the one that
// has gone longest without a request, of the owner who has most. So a flood displaces only itself.
type connections struct {
	limit int

	mu  sync.Mutex
	all map[net.Conn]*connection
	// owned has each owner's connections, the least recently used first.
	owned map[string]*list.List
}

type connection struct {
	net.Conn
	of    *connections
	owner string
	// place is nil once the connection has ended.
	place *list.Element
}

type connectionKey struct{}

func newConnections(limit int) *connections {
	return &connections{limit: limit, all: map[net.Conn]*connection{}, owned: map[string]*list.List{}}
}

// add is the server's ConnContext.
func (cs *connections) add(ctx context.Context, conn net.Conn) context.Context {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.all) >= cs.limit {
		cs.closeOne()
	}
	c := &connection{Conn: conn, of: cs}
	cs.all[conn] = c
	c.join(anonymous)
	return context.WithValue(ctx, connectionKey{}, c)
}

func (cs *connections) closeOne() {
	var most *list.List
	for _, owned := range cs.owned {
		if most == nil || owned.Len() > most.Len() {
			most = owned
		}
	}
	c := most.Front().Value.(*connection)
	c.leave()
	delete(cs.all, c.Conn)
	conn := c.Conn
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // Closing TLS would wait for the peer.
	}
	_ = conn.Close()
}

// follow is the server's ConnState.
func (cs *connections) follow(conn net.Conn, state http.ConnState) {
	if state != http.StateClosed {
		return
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.all[conn]; c != nil {
		c.leave()
		delete(cs.all, conn)
	}
}

// claimConnection counts the connection of a request as a tenant's, or for "" as the admin's.
func claimConnection(ctx context.Context, tenant string) {
	c, ok := ctx.Value(connectionKey{}).(*connection)
	if !ok {
		return
	}
	c.of.mu.Lock()
	defer c.of.mu.Unlock()
	if c.place != nil {
		c.leave()
		c.join(tenant)
	}
}

func (c *connection) join(owner string) {
	if c.of.owned[owner] == nil {
		c.of.owned[owner] = list.New()
	}
	c.owner, c.place = owner, c.of.owned[owner].PushBack(c)
}

func (c *connection) leave() {
	owned := c.of.owned[c.owner]
	owned.Remove(c.place)
	c.place = nil
	if owned.Len() == 0 {
		delete(c.of.owned, c.owner)
	}
}
