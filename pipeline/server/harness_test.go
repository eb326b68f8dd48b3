package server_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const adminToken = "the-admin-token-of-the-tests"

// text is a buffer that one goroutine may read while others write.
type text struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (x *text) Write(p []byte) (int, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.buffer.Write(p)
}

func (x *text) String() string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.buffer.String()
}

// site is a server in this process, with the admin's client.
type site struct {
	client
	dir  string
	log  *text
	stop func()
}

func start(t *testing.T) *site {
	t.Helper()
	return startWith(t, server.Options{DataDir: t.TempDir(), AdminToken: adminToken})
}

func startWith(t *testing.T, options server.Options) *site {
	t.Helper()
	s := &site{dir: options.DataDir, log: new(text)}
	ready, ended := make(chan string, 1), make(chan error, 1)
	options.Listen, options.Workers = "127.0.0.1:0", 2
	options.Logger = slog.New(slog.NewTextHandler(s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	options.Ready = func(url string) { ready <- url }
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go func() { ended <- server.Run(ctx, options) }()
	select {
	case url := <-ready:
		s.client = newClient(t, url, options.AdminToken)
	case err := <-ended:
		t.Fatal(err)
	}
	s.stop = sync.OnceFunc(func() {
		s.http.CloseIdleConnections()
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("the server ended with %v", err)
		}
		if log := s.log.String(); strings.Contains(log, "a request panicked") || strings.Contains(log, "a request failed") {
			t.Errorf("the server had an internal error:\n%s", log)
		}
	})
	t.Cleanup(s.stop)
	return s
}

// client is plain HTTP, so that these tests do not lean on the project's own client.
type client struct {
	t          *testing.T
	url, token string
	http       *http.Client
	// seen, if set, is given every reply.
	seen func(reply)
}

func newClient(t *testing.T, url, token string) client {
	return client{t: t, url: url, token: token, http: &http.Client{
		Transport: &http.Transport{MaxIdleConnsPerHost: 8}, Timeout: time.Minute,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

type reply struct {
	*http.Response
	sent, text string
}

func (c client) with(token string) client { c.token = token; return c }

// try sends a request, which is written "METHOD PATH". The headers are names and values.
func (c client) try(request, body string, headers ...string) (reply, error) {
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	if c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.http.Do(r)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	answer := reply{response, body, string(got)}
	if c.seen != nil {
		c.seen(answer)
	}
	return answer, err
}

func (c client) do(request, body string, headers ...string) reply {
	c.t.Helper()
	r, err := c.try(request, body, headers...)
	if err != nil {
		c.t.Fatalf("%s: %v", request, err)
	}
	return r
}

func (c client) want(status int, request, body string, headers ...string) reply {
	c.t.Helper()
	r := c.do(request, body, headers...)
	if r.StatusCode != status {
		c.t.Fatalf("%s: status %d, want %d: %.2000s", request, r.StatusCode, status, r.text)
	}
	return r
}

func (c client) get(path string) string {
	c.t.Helper()
	return c.want(200, "GET "+path, "").text
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.2000s", err, text)
	}
	return value
}

func list[T any](c client, path, key string) []T {
	c.t.Helper()
	items := parse[map[string][]T](c.t, c.get(path))[key]
	if items == nil {
		c.t.Fatalf("%s has no list %q", path, key)
	}
	return items
}

func (c client) newToken(tenant, role string) spec.Token {
	c.t.Helper()
	body := fmt.Sprintf(`{"role":%q,"name":"%s-%s"}`, role, tenant, role)
	return parse[spec.Token](c.t, c.want(201, "POST /v1/tenants/"+tenant+"/tokens", body).text)
}

// eventually waits until a check finds no fault.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// await waits for a status of the job at a path.
func (c client) await(job string, reached func(spec.JobStatus) bool) (status spec.JobStatus) {
	c.t.Helper()
	eventually(c.t, func() error {
		got := c.get(job + "/status")
		status = parse[spec.JobStatus](c.t, got)
		if !reached(status) {
			return fmt.Errorf("%s stays at %s", job, got)
		}
		return nil
	})
	return status
}

func running(revision int) func(spec.JobStatus) bool {
	return func(s spec.JobStatus) bool { return s.Runtime == spec.Running && s.Revision == revision }
}

func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.3000s", part, text)
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// rulesAbove has one rule, which blocks an amount above the limit.
func rulesAbove(id string, limit int) string {
	return fmt.Sprintf(`schema_version: "2.1"
ruleset:
  name: test
  version: "1"
  rules:
    - {id: %s, action: block, conditions: {field: amount, op: gt, value: %d}}
`, id, limit)
}

// furnish makes a tenant with a file, a stream, a job and a rule that are all called
// name, and returns the tenant's path.
func (c client) furnish(tenant, name string) string {
	c.t.Helper()
	path := "/v1/tenants/" + tenant
	c.want(200, "PUT "+path, `{}`)
	c.want(200, "PUT "+path+"/files/"+name+".yaml", rulesAbove(name, 100))
	c.want(200, "PUT "+path+"/streams/"+name, `{"source":{"type":"http"}}`)
	c.want(202, "PUT "+path+"/jobs/"+name, fmt.Sprintf(`{"streams":[%q],"rules":"%s.yaml"}`, name, name))
	c.await(path+"/jobs/"+name, running(1))
	return path
}
