package webhook

import (
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
)

type settings = map[string]string

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func hook(t *testing.T, address string, s settings) connect.Output {
	o, err := NewOutput(connect.Env{Connection: connect.Connection{Name: "hook", Address: address, Settings: s}}, connect.SinkDefinition{})
	check(t, err)
	return o
}

func send(t *testing.T, o connect.Output, lines ...string) error {
	w, err := o.Open(t.Context())
	if err != nil {
		return err
	}
	defer func() { check(t, w.Close()) }()
	done := make(chan error, 1)
	w.Write(t.Context(), suite.Lines(bytes.Fields([]byte(strings.Join(lines, " ")))), func(err error) { done <- err })
	return <-done
}

func TestDeliverySuite(t *testing.T) {
	suite.Output(t, func(t *testing.T) suite.Destination {
		var mu sync.Mutex
		var received [][]byte
		var down atomic.Bool
		server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err != nil || down.Load() {
				panic(http.ErrAbortHandler)
			}
			mu.Lock()
			defer mu.Unlock()
			received = slices.AppendSeq(received, bytes.Lines(body))
		})
		gone := serve(t, nil)
		gone.Close()
		return suite.Destination{
			Output: hook(t, server.URL, nil), Unreachable: hook(t, gone.URL, nil),
			Received: func() ([][]byte, error) {
				mu.Lock()
				defer mu.Unlock()
				return received, nil
			},
			Interrupt: func() func() {
				down.Store(true)
				return func() { down.Store(false) }
			},
		}
	})
}

func TestRequestsOverTLS(t *testing.T) {
	requests := make(chan string, 10)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- strings.Join([]string{r.Method, r.RequestURI, r.Header.Get("Content-Type"), r.Header.Get("Authorization"), string(body)}, " ")
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	if err := send(t, hook(t, server.URL, nil), "1"); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("without the CA: %v", err)
	}
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	o, err := NewOutput(connect.Env{Prefix: "a/", Connection: connect.Connection{
		Address: server.URL + "/in%2F/?key=k", Settings: settings{"ca": string(ca), "batch_bytes": "4"}, Secrets: settings{"header.authorization": "Bearer s"},
	}}, connect.SinkDefinition{Path: "/a/alerts"})
	check(t, err)
	check(t, send(t, o, "1", "2", "3", "longer", "4"))
	for _, body := range []string{"1\n2\n", "3\n", "longer\n", "4\n"} {
		if got := <-requests; got != "POST /in%2F/a/alerts?key=k application/x-ndjson Bearer s "+body {
			t.Errorf("got %q, want the body %q", got, body)
		}
	}
}

func TestWhichRepliesAreRetried(t *testing.T) {
	const timeOut = 0
	for status, retried := range map[int]bool{timeOut: true, 408: true, 429: true, 500: true, 503: true, 302: false, 307: false, 401: false, 404: false} {
		var calls atomic.Int64
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.ReadAll(r.Body)
			switch {
			case calls.Add(1) > 1:
				w.WriteHeader(http.StatusAccepted)
			case status == timeOut:
				<-r.Context().Done()
			default:
				w.Header().Set("Location", "/elsewhere")
				http.Error(w, "hidden", status)
			}
		})
		address := strings.Replace(server.URL, "//", "//user:hidden@", 1) + "/hidden?key=hidden"
		err := send(t, hook(t, address, settings{"timeout": "2s"}), "1")
		if retried != (err == nil) || retried != (calls.Load() > 1) || err != nil && strings.Contains(err.Error(), "hidden") {
			t.Errorf("status %d gives %v after %d requests", status, err, calls.Load())
		}
	}
}

func TestOnlyTheLinesThatAreRefusedAloneAreGivenUp(t *testing.T) {
	for _, status := range []int{400, 413, 422} {
		taken := make(chan string, 10)
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if bytes.Contains(body, []byte("bad")) || len(body) > 6 {
				w.WriteHeader(status)
				return
			}
			taken <- string(body)
		})
		w, err := hook(t, server.URL, nil).Open(t.Context())
		check(t, err)
		out := suite.Lines(bytes.Fields([]byte("0 bad 2 3 4 5 6 7 too-long")))
		w.Write(t.Context(), out, func(err error) { check(t, err) })
		check(t, w.Close())
		close(taken)
		var lines string
		for body := range taken {
			lines += body
		}
		if lines != "0\n2\n3\n4\n5\n6\n7\n" || len(out.Refused) != 2 || out.Refused[0].Part != 1 || out.Refused[1].Part != 8 {
			t.Errorf("status %d: took %q and refused %v", status, lines, out.Refused)
		}
	}
}

func TestRetriesHeedRetryAfterAndEnd(t *testing.T) {
	var calls atomic.Int64
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		w.Header().Set("Retry-After", r.URL.RawQuery)
		w.WriteHeader(http.StatusTooManyRequests)
	})
	for _, after := range []string{"3600", ""} {
		began := time.Now()
		err := send(t, hook(t, server.URL+"?"+after, settings{"retry_for": "300ms"}), "1")
		if err == nil || !strings.Contains(err.Error(), "after 300ms: it answered 429") || time.Since(began) < 300*time.Millisecond {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		if after != "" && calls.Load() != 1 {
			t.Errorf("%d requests came, though the receiver asked for an hour", calls.Load())
		}
	}
}

func TestBadConnectionsAreRefusedWithoutShowingSecrets(t *testing.T) {
	const address = "https://hooks.example/hidden"
	for _, c := range []connect.Connection{
		{Address: "ftp://hooks.example/hidden"}, {Address: "http://user:hidden@"}, {Address: "http://hidden:%"},
		{Address: address, Secrets: settings{"header.X": "hidden\r\nY: 1"}}, {Address: address, Secrets: settings{"header.host": "hidden"}},
		{Address: address, Secrets: settings{"ca": "hidden"}}, {Address: address, Secrets: settings{"token": "hidden"}},
		{Address: address, Secrets: settings{"timeout": "hidden"}}, {Address: address, Settings: settings{"batch_bytes": "0"}},
	} {
		if err := CheckConnection(c); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

// The constructor reaches nothing, so no request is made here.
func FuzzPathsStayWithinThePrefix(f *testing.F) {
	for _, seed := range []string{"", "a", "a/b/", "ab", "a/..", "a/../b", "a/%2e%2e/b", "a/..;/b", `a/..\b`, "//other.example/a", "a?x", "a/#", "a//b", "a/\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		o, err := NewOutput(connect.Env{Prefix: "a", Connection: connect.Connection{Address: "https://hooks.example/in"}}, connect.SinkDefinition{Path: name})
		if err != nil {
			return
		}
		sent, ok := strings.CutPrefix(o.(*output).url.String(), "https://hooks.example")
		if !ok || !strings.HasPrefix(path.Clean(sent)+"/", "/in/a/") || strings.ContainsAny(sent, `%;\?#`) {
			t.Fatalf("%q leads to %q", name, o.(*output).url)
		}
	})
}
