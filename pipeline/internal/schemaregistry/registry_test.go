package schemaregistry

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/codecs/confluent"
)

const (
	hush     = "hunter2"
	intBody  = `{"schema":"\"int\""}`
	noSchema = `{"error_code":40403,"message":"Schema not found"}`
)

// answer gives the status and body of the nth request, from 1. Status 0 drops the connection.
type answer func(n int, r *http.Request) (int, string)

func always(status int, body string) answer {
	return func(int, *http.Request) (int, string) { return status, body }
}

func newServer(t *testing.T, a answer) (*httptest.Server, *atomic.Int32) {
	requests := new(atomic.Int32)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, body := a(int(requests.Add(1)), r)
		if status == 0 {
			panic(http.ErrAbortHandler)
		}
		if status/100 == 3 {
			w.Header().Set("Location", body)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	t.Cleanup(server.Close)
	return server, requests
}

func newClient(t *testing.T, opts Options) *Client {
	t.Helper()
	client, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// serve starts a server and returns a client of it, with a password in its URL.
func serve(t *testing.T, opts Options, a answer) (*Client, *atomic.Int32) {
	server, requests := newServer(t, a)
	server.Start()
	opts.URL = "http://ann:" + hush + "@" + server.Listener.Addr().String() + "/base/"
	return newClient(t, opts), requests
}

// expectFailure checks for an error that is no dead letter and holds no secret.
func expectFailure(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), hush) || errors.Is(err, confluent.ErrNoSchema) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func refersTo(subject string, versions ...int) string {
	var refs []string
	for _, v := range versions {
		refs = append(refs, fmt.Sprintf(`{"name":"n%d","subject":%q,"version":%d}`, v, subject, v))
	}
	return `{"schemaType":"PROTOBUF","schema":"x","references":[` + strings.Join(refs, ",") + "]}"
}

func TestReferencesAreFollowedOnce(t *testing.T) {
	bodies := map[string]string{
		"/base/schemas/ids/7":                  refersTo("a/b", 1, -1),
		"/base/subjects/a%2Fb/versions/1":      refersTo("a/b", -1),
		"/base/subjects/a%2Fb/versions/latest": intBody,
	}
	client, requests := serve(t, Options{Patience: time.Millisecond}, func(_ int, r *http.Request) (int, string) { return 200, bodies[r.URL.EscapedPath()] })
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			s, err := client.Schema(t.Context(), confluent.ID{Number: 7})
			if err != nil || s.Type != "PROTOBUF" || s.References[0].Name != "n1" || s.References[0].Schema.References[0].Schema != s.References[1].Schema ||
				s.References[1].Schema.Type != "AVRO" || s.References[1].Schema.Text != `"int"` {
				t.Errorf("got %+v, %v", s, err)
			}
		})
	}
	group.Wait()
	if requests.Load() != 3 {
		t.Errorf("%d requests, want 3", requests.Load())
	}
}

func TestPromptFailures(t *testing.T) {
	elsewhere, strays := newServer(t, always(200, intBody))
	elsewhere.Start()
	for want, a := range map[string]answer{
		"refused the credentials (HTTP 401":       always(401, `{"error_code":401,"message":"`+hush+`"}`),
		"refused the credentials (HTTP 403":       always(403, ""),
		"(HTTP 404 Not Found) is not":             always(404, "<h1>Not found</h1>"),
		"(HTTP 404 Not Found, error_code 404) is": always(404, `{"error_code":404}`),
		"(HTTP 200 OK) is not":                    always(200, "<form>Sign in</form>"),
		"redirects to another server":             always(307, elsewhere.URL),
		"cycle":                                   always(200, refersTo("s", 1)),
		"limit of 16 MiB":                         always(200, strings.Repeat(" ", maxSchemaBytes+1)),
		"100 deep":                                func(n int, _ *http.Request) (int, string) { return 200, refersTo("s", n) },
		`subject "s", version 1, which`: func(n int, _ *http.Request) (int, string) {
			if n == 1 {
				return 200, refersTo("s", 1)
			}
			return 404, `{"error_code":40401}`
		},
	} {
		client, _ := serve(t, Options{Patience: -1}, a)
		_, err := client.Schema(t.Context(), confluent.ID{Number: 1})
		expectFailure(t, err, want)
	}
	if strays.Load() != 0 {
		t.Error("a redirect took the credentials to another server")
	}
}

func TestUnknownIDsAreRememberedBriefly(t *testing.T) {
	client, requests := serve(t, Options{}, func(n int, _ *http.Request) (int, string) {
		if n == 1 {
			return 404, noSchema
		}
		return 200, intBody
	})
	now := time.Now()
	client.now = func() time.Time { return now }
	for range 2 {
		if _, err := client.Schema(t.Context(), confluent.ID{Number: 1}); !errors.Is(err, confluent.ErrNoSchema) || requests.Load() != 1 {
			t.Fatalf("got %v after %d requests", err, requests.Load())
		}
	}
	now = now.Add(missingFor)
	if _, err := client.Schema(t.Context(), confluent.ID{Number: 1}); err != nil {
		t.Error(err)
	}
}

func TestOutagesAreWaitedOut(t *testing.T) {
	for _, status := range []int{0, 404, 429, 500, 503} {
		var log bytes.Buffer
		client, _ := serve(t, Options{Patience: -1, Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(n int, _ *http.Request) (int, string) {
			if n == 2 || n == 3 {
				return status, hush
			}
			return 200, intBody
		})
		for id := range uint32(2) {
			if _, err := client.Schema(t.Context(), confluent.ID{Number: id}); err != nil {
				t.Errorf("status %d: %v", status, err)
			}
		}
		if !strings.Contains(log.String(), "unavailable") || strings.Contains(log.String(), hush) {
			t.Errorf("status %d: logged %q", status, &log)
		}
	}
}

func TestPatienceEnds(t *testing.T) {
	var up atomic.Bool
	client, _ := serve(t, Options{Patience: 20 * time.Millisecond}, func(int, *http.Request) (int, string) {
		if up.Load() {
			return 200, intBody
		}
		return 503, noSchema
	})
	_, err := client.Schema(t.Context(), confluent.ID{Number: 1})
	expectFailure(t, err, "still unavailable after 20ms: HTTP 503")
	up.Store(true)
	if _, err := client.Schema(t.Context(), confluent.ID{Number: 1}); err != nil {
		t.Errorf("the failure was remembered: %v", err)
	}
}

func TestACancelledCallerFailsNoOther(t *testing.T) {
	started := make(chan struct{})
	client, _ := serve(t, Options{}, func(n int, r *http.Request) (int, string) {
		if n == 1 {
			close(started)
			<-r.Context().Done()
		}
		return 200, intBody
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var group sync.WaitGroup
	group.Go(func() {
		if _, err := client.Schema(ctx, confluent.ID{Number: 1}); !errors.Is(err, context.Canceled) {
			t.Errorf("the cancelled caller got %v", err)
		}
	})
	<-started
	time.AfterFunc(20*time.Millisecond, cancel)
	if _, err := client.Schema(t.Context(), confluent.ID{Number: 1}); err != nil {
		t.Error(err)
	}
	group.Wait()
}

func TestAuthorization(t *testing.T) {
	server, _ := newServer(t, func(_ int, r *http.Request) (int, string) {
		return 200, fmt.Sprintf(`{"schema":"<%s>"}`, r.Header.Get("Authorization"))
	})
	server.Start()
	withUser := "http://a:b%2Fc@" + server.Listener.Addr().String()
	for want, opts := range map[string]Options{
		"<>":               {URL: server.URL},
		"<Basic YTpiL2M=>": {URL: withUser},
		"<Basic dTpw>":     {URL: withUser, User: "u", Password: "p"},
		"<Bearer t>":       {URL: server.URL, Token: "t\n"},
	} {
		if s, err := newClient(t, opts).Schema(t.Context(), confluent.ID{Number: 1}); err != nil || s.Text != want {
			t.Errorf("got %+v, %v; want %s", s, err, want)
		}
	}
}

func TestBadOptions(t *testing.T) {
	for opts, want := range map[Options]string{
		{URL: "registry:8081"}:                                "must have the form",
		{URL: "http://u:" + hush + "/x@registry"}:             "percent-encoded",
		{URL: "http://u:12/" + hush + "@registry"}:            "percent-encoded",
		{URL: "http://registry?key=" + hush}:                  "must have the form",
		{URL: "http://u:p@registry", Token: hush}:             "not both",
		{URL: "http://registry", Token: hush + "\nx"}:         "control character",
		{URL: "http://registry", Password: hush}:              "needs a user",
		{URL: "http://u:" + hush + "@registry", CAFile: "ca"}: "need an https URL",
		{URL: "https://registry", CAFile: "registry.go"}:      "no PEM certificate",
		{URL: "https://registry", KeyFile: "key"}:             "needs its certificate",
	} {
		_, err := New(opts)
		expectFailure(t, err, want)
	}
}

func TestTLS(t *testing.T) {
	server, _ := newServer(t, always(200, intBody))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "both.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err = newClient(t, Options{URL: server.URL}).Schema(t.Context(), confluent.ID{Number: 1})
	expectFailure(t, err, "check the host name and the CA file")
	_, err = newClient(t, Options{URL: server.URL, CAFile: file}).Schema(t.Context(), confluent.ID{Number: 1})
	expectFailure(t, err, "check the client certificate")
	if _, err = newClient(t, Options{URL: server.URL, CAFile: file, CertFile: file}).Schema(t.Context(), confluent.ID{Number: 1}); err != nil {
		t.Error(err)
	}
}

func TestSubjectsLeadToContexts(t *testing.T) {
	bodies := map[string]string{
		"/base/schemas/ids/1":                           `{"schema":"default"}`,
		"/base/schemas/ids/1?subject=a%2Bb-value":       `{"subject":":.eu:a+b-value","schema":"eu","references":[{"subject":"s","version":1},{"subject":":.:s","version":1}]}`,
		"/base/subjects/:.eu:s/versions/1?deleted=true": `{"schema":"s in eu"}`,
		"/base/subjects/:.:s/versions/1?deleted=true":   `{"schema":"s"}`,
	}
	client, _ := serve(t, Options{}, func(_ int, r *http.Request) (int, string) {
		if body, ok := bodies[r.RequestURI]; ok {
			return 200, body
		}
		return 404, noSchema
	})
	for topic, want := range map[string]string{"": "default", "other": "default", "a+b": "eu, s in eu, s"} {
		s, err := client.Schema(t.Context(), confluent.ID{Number: 1, Topic: topic})
		if err != nil {
			t.Fatal(err)
		}
		got := s.Text
		for _, ref := range s.References {
			got += ", " + ref.Schema.Text
		}
		if got != want {
			t.Errorf("topic %q has %q, want %q", topic, got, want)
		}
	}
}

// A registry answers these with a plain 404, as a proxy does in an outage.
func TestImpossibleIDsAreNoOutage(t *testing.T) {
	var down atomic.Bool
	client, _ := serve(t, Options{Patience: time.Millisecond}, func(_ int, r *http.Request) (int, string) {
		if _, err := strconv.ParseInt(strings.TrimPrefix(r.URL.Path, "/base"+idPath), 10, 32); err != nil || down.Load() {
			return 404, `{"error_code":404}`
		}
		return 404, noSchema
	})
	for _, id := range []confluent.ID{{Number: 1}, {Number: 1 << 31}, {ByGUID: true}} {
		if _, err := client.Schema(t.Context(), id); !errors.Is(err, confluent.ErrNoSchema) {
			t.Errorf("%s gives %v", id, err)
		}
	}
	down.Store(true)
	_, err := client.Schema(t.Context(), confluent.ID{ByGUID: true, GUID: [16]byte{1}})
	expectFailure(t, err, "still unavailable")
}

func TestSecretFilesAreReadAgain(t *testing.T) {
	server, _ := newServer(t, func(_ int, r *http.Request) (int, string) {
		return 200, fmt.Sprintf(`{"schema":%q}`, r.Header.Get("Authorization"))
	})
	server.Start()
	file := filepath.Join(t.TempDir(), "secret")
	write := func(text string) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for opts, want := range map[Options][]string{
		{URL: server.URL, TokenFile: file}:               {"Bearer p", "Bearer q", "Bearer q"},
		{URL: server.URL, User: "u", PasswordFile: file}: {"Basic dTpw", "Basic dTpx", "Basic dTpx"},
	} {
		write("first")
		client := newClient(t, opts)
		for i, text := range []string{"p\n", "q", ""} {
			write(text)
			if s, err := client.Schema(t.Context(), confluent.ID{Number: uint32(i)}); err != nil || s.Text != want[i] {
				t.Errorf("after %q got %+v, %v; want %s", text, s, err, want[i])
			}
		}
	}
	_, err := New(Options{URL: server.URL, TokenFile: hush})
	expectFailure(t, err, "cannot read the token file")
}
