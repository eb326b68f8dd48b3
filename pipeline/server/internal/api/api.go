// Package api is the server's HTTP interface. One table of routes gives the mux,
// the checks of tokens and the OpenAPI document, so no route can be without them.
package api

import (
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/audit"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/tenant"
)

// The limits that docs/server.md states.
const (
	maxHeaderBytes     = 32 << 10
	maxDefinitionBytes = 1 << 20
	maxInlineBytes     = 4 << 20
	maxPushBytes       = 16 << 20
	// These two are for each tenant.
	maxRequests  = 1024
	maxHeldBytes = 128 << 20

	headerTimeout = 10 * time.Second
	readTimeout   = time.Minute
	writeTimeout  = 2 * time.Minute
	idleTimeout   = 2 * time.Minute
	// transferTimeout takes the place of the others for files and archives.
	transferTimeout = 15 * time.Minute
)

// Options set up the interface.
type Options struct {
	Control *tenant.Server
	Audit   *audit.Log
	Logger  *slog.Logger
}

type api struct {
	Options
	mux      *http.ServeMux
	document func() ([]byte, error)
	// loads has a *load for each tenant that has been called, and one for "".
	loads sync.Map
}

// load is the requests that one tenant has in hand.
type load struct {
	requests, bytes atomic.Int64
	// defining is held alone from a POST's look for a name until it has taken the name.
	defining sync.RWMutex
	// scraping keeps one tenant's scrapes to one core.
	scraping sync.Mutex
	// auditing lets one of the tenant's entries at a time wait for the audit log, which all share.
	auditing sync.Mutex
	// putting is for the calls that send a definition, which may wait long for a compile, and replying for the rest.
	putting, replying slots
}

// NewServer returns a server that is not yet listening.
func NewServer(o Options) *http.Server {
	connections := newConnections(min(maxConnections, tenant.OpenFileLimit()/8))
	return &http.Server{
		ConnContext: connections.add, ConnState: connections.follow,
		Handler: newAPI(o, routes()), ErrorLog: slog.NewLogLogger(o.Logger.Handler(), slog.LevelDebug),
		MaxHeaderBytes: maxHeaderBytes, DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
	}
}

func newAPI(o Options, table []route) *api {
	a := &api{Options: o, mux: http.NewServeMux(), document: sync.OnceValues(func() ([]byte, error) { return describe(table) })}
	// The mux sees no methods, because it would refuse a wrong one in plain text, and before any check.
	paths := map[string]map[string]*route{"/": nil}
	for i, r := range table {
		if paths[r.path] == nil {
			paths[r.path] = map[string]*route{}
		}
		paths[r.path][r.method] = &table[i]
	}
	for pattern, methods := range paths {
		a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { a.serve(w, r, methods) })
	}
	return a
}

var safeHeaders = http.Header{
	"Cache-Control":           {"no-store"},
	"Content-Security-Policy": {"default-src 'none'; frame-ancestors 'none'"},
	"Referrer-Policy":         {"no-referrer"},
	"X-Content-Type-Options":  {"nosniff"},
	"X-Frame-Options":         {"DENY"},
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	maps.Copy(w.Header(), safeHeaders)
	// The mux would redirect such a request, and a client would then change what it did not name.
	if !clean(r.URL.Path) {
		a.serve(w, r, nil)
		return
	}
	a.mux.ServeHTTP(w, r)
}

func clean(p string) bool {
	cleaned := path.Clean(p)
	return strings.HasPrefix(p, "/") && (p == cleaned || p == cleaned+"/" && cleaned != "/")
}

func (a *api) serve(w http.ResponseWriter, r *http.Request, methods map[string]*route) {
	c := &call{api: a, w: w, r: r, route: methods[r.Method]}
	if r.Method == http.MethodHead {
		c.route = methods[http.MethodGet]
	}
	defer func() {
		p := recover()
		if err, _ := p.(error); errors.Is(err, http.ErrAbortHandler) {
			panic(p)
		} else if p != nil {
			a.Logger.Error("a request panicked", "route", r.Pattern, "panic", p, "stack", string(debug.Stack()))
			c.fail(errInternal)
		}
	}()
	if err := c.run(methods); err != nil {
		c.fail(err)
	}
}

// run looks at nothing of the request but its token until it knows who is asking.
func (c *call) run(methods map[string]*route) error {
	if c.route != nil && c.route.role == open {
		return c.route.serve(c)
	}
	if err := c.authenticate(); err != nil {
		return err
	}
	claimConnection(c.ctx(), c.token.Tenant)
	switch {
	case methods == nil && !clean(c.r.URL.Path):
		return apierror.Errorf(apierror.Invalid, "no part of a path may be empty, . or ..")
	case methods == nil:
		return apierror.Errorf(apierror.NotFound, "there is no such route; /openapi.json lists them")
	case c.route == nil:
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		c.w.Header().Set("Allow", allowed)
		return c.json(http.StatusMethodNotAllowed, &apierror.Error{Code: apierror.Invalid, Message: "this route takes " + allowed})
	}
	if err := c.authorize(); err != nil {
		return err
	}
	if err := c.parseQuery(); err != nil {
		return err
	}
	name := c.token.Tenant
	if named := c.r.PathValue("tenant"); named != "" && !c.route.makesTenant {
		var err error
		if c.tenant, err = c.Control.Tenant(named); err != nil {
			return err
		}
		name = named
	}
	c.load = c.loadOf(name)
	defer func() {
		c.load.requests.Add(-1)
		c.load.bytes.Add(-c.held)
		for _, release := range c.releases {
			release()
		}
		c.freeSlot()
	}()
	// The admin can always act, as to revoke the token of a flood.
	if c.load.requests.Add(1) > maxRequests && c.token.Role != spec.Admin {
		return apierror.Errorf(apierror.Full, "the tenant has %d requests in hand already; try again", maxRequests)
	}
	if err := c.takeSlot(c.route.slots(c.load)); err != nil {
		return err
	}
	return c.route.serve(c)
}

func (a *api) loadOf(tenant string) *load {
	d, ok := a.loads.Load(tenant)
	if !ok {
		d, _ = a.loads.LoadOrStore(tenant, &load{putting: newSlots(), replying: newSlots()})
	}
	return d.(*load)
}
