package api

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

type peer struct {
	net.Conn
	closed bool
}

func (p *peer) Close() error {
	p.closed = true
	return nil
}

func TestAFloodOfConnectionsDisplacesOnlyItself(t *testing.T) {
	for _, flooder := range []string{anonymous, "busy"} {
		cs := newConnections(8)
		connect := func(owner string) *peer {
			p := new(peer)
			claimConnection(cs.add(t.Context(), p), owner)
			return p
		}
		others, flood := []*peer{connect("quiet"), connect("quiet"), connect("")}, []*peer{}
		cs.follow(connect("quiet"), http.StateClosed)
		for range 100 {
			flood = append(flood, connect(flooder))
		}
		others = append(others, connect("late"))
		isOpen := func(p *peer) bool { return !p.closed }
		if slices.IndexFunc(flood, isOpen) != 96 || slices.ContainsFunc(others, func(p *peer) bool { return p.closed }) || len(cs.all) != 8 {
			t.Errorf("%s: the flood is open from %d on, and %d connections are left", flooder, slices.IndexFunc(flood, isOpen), len(cs.all))
		}
	}
}

func TestUnreadRepliesHoldUpOnlyTheirTenant(t *testing.T) {
	a := newAPI(options(t, io.Discard), routes())
	status := func(ctx context.Context, tenant string) int {
		must(t, a.Control.PutTenant(spec.Tenant{Name: tenant}))
		token, err := a.Control.CreateToken(spec.Token{Tenant: tenant, Role: spec.Read})
		must(t, err)
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "GET", fmt.Sprintf("/v1/tenants/%s/jobs", tenant), nil)
		r.Header.Set("Authorization", "Bearer "+token.Secret)
		a.ServeHTTP(w, r)
		return w.Code
	}
	busy := a.loadOf("busy").replying
	for range cap(busy) {
		busy <- struct{}{}
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if own, other := status(impatient, "busy"), status(t.Context(), "quiet"); own != 503 || other != 200 || len(a.loadOf("quiet").replying) > 0 {
		t.Errorf("the busy tenant got %d, and the other %d", own, other)
	}
}
