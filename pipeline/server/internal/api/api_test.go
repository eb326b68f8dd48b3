package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/audit"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/tenant"
)

const adminToken = "the-admin-token-of-the-tests"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func options(t *testing.T, log io.Writer) Options {
	t.Helper()
	dir := t.TempDir()
	core, _, err := tenant.Open(tenant.Options{DataDir: dir, AdminToken: adminToken, Workers: 1, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	trail := audit.Open(filepath.Join(dir, "audit"), audit.MaxBytes, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { must(t, errors.Join(core.Close(context.Background()), trail.Close())) })
	return Options{Control: core, Audit: trail, Logger: slog.New(slog.NewTextHandler(log, nil))}
}

func send(a *api, token, method, path string, body io.Reader) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, body)
	r.Header.Set("Authorization", "Bearer "+token)
	a.ServeHTTP(w, r)
	return w
}

// The tests of access find the routes in the document, so none may be missing from it.
func TestTheDocumentHasEveryRoute(t *testing.T) {
	text, err := describe(routes())
	must(t, err)
	var document struct{ Paths map[string]map[string]any }
	must(t, json.Unmarshal(text, &document))
	described := 0
	for _, methods := range document.Paths {
		described += len(methods)
	}
	if described != len(routes()) {
		t.Errorf("%d operations for %d routes", described, len(routes()))
	}
}

func TestFailuresShowNoDetail(t *testing.T) {
	var log strings.Builder
	a := newAPI(options(t, &log), []route{
		{"GET", "/panic", spec.Admin, "", "", does(func(*call) error { panic("detail one") })},
		{"GET", "/error", spec.Admin, "", "", does(func(*call) error { return errors.New("detail two") })},
	})
	for _, path := range []string{"/panic", "/error"} {
		if w := send(a, adminToken, "GET", path, nil); w.Code != 500 || !strings.Contains(w.Body.String(), `"code":"internal"`) || strings.Contains(w.Body.String(), "detail") {
			t.Errorf("%s: %d %s", path, w.Code, w.Body)
		}
	}
	if !strings.Contains(log.String(), "detail one") || !strings.Contains(log.String(), "detail two") {
		t.Errorf("the log lacks a cause:\n%s", &log)
	}
}

func TestABrokenDownloadDoesNotLookWhole(t *testing.T) {
	web := httptest.NewServer(newAPI(options(t, io.Discard), []route{{"GET", "/file", open, "", "", writes(func(c *call) error {
		return c.download("file", io.NopCloser(io.MultiReader(strings.NewReader("start"), iotest.ErrReader(errors.New("bad disk")))))
	}, octets)}}))
	defer web.Close()
	response, err := web.Client().Get(web.URL + "/file")
	if err == nil {
		defer response.Body.Close()
		_, err = io.ReadAll(response.Body)
	}
	if err == nil {
		t.Error("the client saw no error")
	}
}

func TestABodyIsReadWholeOrRefused(t *testing.T) {
	const limit = 1 << 20
	a := newAPI(options(t, io.Discard), []route{{"POST", "/echo", spec.Admin, "", "", takesBytes(limit, func(_ *call, body []byte) (string, error) {
		return string(body), nil
	})}})
	for _, size := range []int{0, 1, 511, 512, 513, limit - 1, limit, limit + 1} {
		body := strings.Repeat("0123456789", size/10+1)[:size]
		for _, reader := range []io.Reader{strings.NewReader(body), iotest.HalfReader(strings.NewReader(body)), iotest.DataErrReader(strings.NewReader(body))} {
			if w := send(a, adminToken, "POST", "/echo", reader); size > limit && w.Code != 413 || size <= limit && w.Body.String() != `"`+body+"\"\n" {
				t.Errorf("%d bytes from a %T: %d, with %d bytes", size, reader, w.Code, w.Body.Len())
			}
		}
	}
	if w := send(a, adminToken, "POST", "/echo", io.MultiReader(strings.NewReader("start"), iotest.ErrReader(io.ErrUnexpectedEOF))); w.Code != 400 {
		t.Errorf("half a body: %d %s", w.Code, w.Body)
	}
	if d := a.loadOf(""); d.bytes.Load() != 0 || d.requests.Load() != 0 {
		t.Errorf("%d bytes and %d requests are still charged", d.bytes.Load(), d.requests.Load())
	}
}

func TestABusyTenantHoldsUpNoOther(t *testing.T) {
	a := newAPI(options(t, io.Discard), routes())
	tokens := map[string]string{}
	for _, name := range []string{"busy", "quiet"} {
		must(t, a.Control.PutTenant(spec.Tenant{Name: name}))
		token, err := a.Control.CreateToken(spec.Token{Tenant: name, Role: spec.Deploy})
		must(t, err)
		tokens[name] = token.Secret
	}
	check := func(token, tenant string, want int) {
		t.Helper()
		if w := send(a, token, "PUT", "/v1/tenants/"+tenant+"/streams/s", strings.NewReader(`{"source":{"type":"http"}}`)); w.Code != want {
			t.Errorf("%s: %d %s, want %d", tenant, w.Code, w.Body, want)
		}
	}
	busy := a.loadOf("busy")
	for _, load := range [][2]int64{{maxRequests, 0}, {0, maxHeldBytes}} {
		busy.requests.Store(load[0])
		busy.bytes.Store(load[1])
		check(tokens["busy"], "busy", 429)
		check(tokens["quiet"], "quiet", 200)
		check(adminToken, "busy", 200)
	}
	busy.bytes.Store(0)
	check(tokens["busy"], "busy", 200)
}

func TestASlowClientIsCutOff(t *testing.T) {
	web := httptest.NewUnstartedServer(nil)
	web.Config = NewServer(options(t, io.Discard))
	if c := web.Config; min(c.ReadHeaderTimeout, c.ReadTimeout, c.WriteTimeout, c.IdleTimeout) <= 0 {
		t.Fatalf("a time-out is missing: %+v", c)
	}
	web.Config.ReadTimeout = 50 * time.Millisecond
	web.Start()
	defer web.Close()
	never, sender := io.Pipe()
	defer sender.Close()
	request, err := http.NewRequest(http.MethodPut, web.URL+"/v1/tenants/acme", io.MultiReader(strings.NewReader("{"), never))
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+adminToken)
	response, err := web.Client().Do(request)
	must(t, err)
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); !strings.Contains(string(text), "too slowly") {
		t.Errorf("%s %s", response.Status, text)
	}
}

func TestRetryAfterIsRoundedUp(t *testing.T) {
	for wait, want := range map[time.Duration]string{0: "1", 41*time.Second + time.Millisecond: "42"} {
		a := newAPI(options(t, io.Discard), []route{
			{"GET", "/full", spec.Admin, "", "", does(func(*call) error { return &apierror.Error{Code: apierror.Full, RetryAfter: wait} })},
		})
		if got := send(a, adminToken, "GET", "/full", nil).Header().Get("Retry-After"); got != want {
			t.Errorf("a wait of %v gives %q, want %q", wait, got, want)
		}
	}
}
