package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/tenant"
)

// call is one request and its reply.
type call struct {
	*api
	w     http.ResponseWriter
	r     *http.Request
	route *route
	token spec.Token
	// tenant is the one that the path names.
	tenant *tenant.Tenant
	query  url.Values
	load   *load
	// held is the part of load.bytes that is this call's.
	held int64
	// releases give back what it holds of the tenant's memory.
	releases []func()
	// made names what a POST has made, since its path does not.
	made  string
	begun bool
	// slot, if set, has an element that is this call's.
	slot slots
}

func (c *call) ctx() context.Context { return c.r.Context() }
func (c *call) job() string          { return c.r.PathValue("job") }
func (c *call) stream() string       { return c.r.PathValue("stream") }

// parseQuery is strict, because a misspelt dry_run would make a real change.
func (c *call) parseQuery() (err error) {
	if c.r.URL.RawQuery == "" {
		return nil
	}
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return apierror.Errorf(apierror.Invalid, "cannot read the query: %v", err)
	}
	if len(c.query) > 0 && len(c.route.query) == 0 {
		return apierror.Errorf(apierror.Invalid, "this route takes no query")
	}
	var names []string
	kinds := map[string]string{}
	for _, p := range c.route.query {
		names, kinds[p.Name] = append(names, p.Name), p.Type
	}
	for name, values := range c.query {
		_, notFlag := strconv.ParseBool(values[0])
		n, notNumber := strconv.ParseInt(values[0], 10, 64)
		switch kind := kinds[name]; {
		case kind == "":
			return apierror.Errorf(apierror.Invalid, "%v", suggest.Unknown("query parameter", name, names))
		case len(values) > 1:
			return apierror.Errorf(apierror.Invalid, "the query gives %s twice", name)
		case kind == "boolean" && notFlag != nil:
			return apierror.Errorf(apierror.Invalid, "%s in the query takes true or false", name)
		case kind == "integer" && (notNumber != nil || n < 0):
			return apierror.Errorf(apierror.Invalid, "%s in the query takes a whole number of 0 or more", name)
		}
	}
	return nil
}

func (c *call) flag(name string) bool {
	// An absent flag must not cost the error's allocation, on the path of every event.
	value, _ := strconv.ParseBool(cmp.Or(c.query.Get(name), "false"))
	return value
}

func (c *call) number(name string) int64 {
	value, _ := strconv.ParseInt(c.query.Get(name), 10, 64)
	return value
}

func (c *call) begin(status int) {
	c.record(status)
	c.begun = true
	c.w.WriteHeader(status)
}

func (c *call) json(status int, value any) error {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	c.send(status, body.Bytes())
	return nil
}

func (c *call) send(status int, body []byte) {
	c.w.Header().Set("Content-Type", jsonType)
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.begin(status)
	// A caller that has left needs no answer.
	_, _ = c.w.Write(body)
}

// allowTransfer gives a file or an archive more time than a definition.
func (c *call) allowTransfer() {
	deadline, controller := time.Now().Add(transferTimeout), http.NewResponseController(c.w)
	// Should these fail, the shorter limits stand.
	_ = controller.SetReadDeadline(deadline)
	_ = controller.SetWriteDeadline(deadline)
}

// attachment starts its reply with the first byte, so that an error before that is still a refusal.
type attachment struct {
	*call
	name string
}

func (a attachment) Write(p []byte) (int, error) {
	if !a.begun {
		a.w.Header().Set("Content-Type", a.route.reply.Media[0])
		a.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.name}))
		a.begin(http.StatusOK)
	}
	return a.w.Write(p)
}

// attach replies with something that a browser saves and never shows.
func (c *call) attach(name string, write func(io.Writer) error) error {
	c.allowTransfer()
	out := attachment{c, name}
	if err := write(out); err != nil {
		return err
	}
	_, err := out.Write(nil)
	return err
}

func (c *call) download(name string, file io.ReadCloser) error {
	defer file.Close()
	return c.attach(name, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}

var errInternal = &apierror.Error{Code: apierror.Internal, Message: "internal error; the server's log has the cause"}

var statuses = map[apierror.Code]int{
	apierror.Invalid:      http.StatusBadRequest,
	apierror.Unauthorized: http.StatusUnauthorized,
	apierror.Forbidden:    http.StatusForbidden,
	apierror.OverQuota:    http.StatusForbidden,
	apierror.NotFound:     http.StatusNotFound,
	apierror.Conflict:     http.StatusConflict,
	apierror.TooLarge:     http.StatusRequestEntityTooLarge,
	apierror.Full:         http.StatusTooManyRequests,
	apierror.Internal:     http.StatusInternalServerError,
	apierror.Unavailable:  http.StatusServiceUnavailable,
}

// fail shows only a [*apierror.Error]. Any other may name the server's files or addresses.
func (c *call) fail(err error) {
	refusal, ok := errors.AsType[*apierror.Error](err)
	switch {
	case ok && statuses[refusal.Code] != 0:
	case c.ctx().Err() != nil:
		refusal = &apierror.Error{Code: apierror.Unavailable, Message: "the request was cut short"}
	default:
		c.Logger.Error("a request failed", "method", c.r.Method, "route", c.r.Pattern, "tenant", c.r.PathValue("tenant"), "error", err)
		refusal = errInternal
	}
	if c.begun {
		// Only a broken connection tells the caller that what it has is not whole.
		panic(http.ErrAbortHandler)
	}
	switch refusal.Code {
	case apierror.Unauthorized:
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
	case apierror.Full, apierror.Unavailable:
		seconds := max((refusal.RetryAfter+time.Second-1)/time.Second, 1)
		c.w.Header().Set("Retry-After", strconv.Itoa(int(seconds)))
	}
	// Strings always encode.
	_ = c.json(statuses[refusal.Code], refusal)
}
