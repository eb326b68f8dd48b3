package tenant

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// world is a server with a folder connection "out", which tenant "a" is granted.
type world struct {
	*testing.T
	*Server
	data, out string
	// a is replaced when the server is opened again.
	a *Tenant
}

var grantOut = []spec.Grant{{Connection: "out"}}

func newWorld(t *testing.T) *world {
	w := &world{T: t, data: filepath.Join(t.TempDir(), "data"), out: t.TempDir()}
	w.open()
	t.Cleanup(func() { w.ok(w.Close(context.Background())) })
	w.ok(w.PutConnection(connect.Connection{Name: "out", Type: connect.File, Address: w.out}))
	w.a = w.tenant(spec.Tenant{Name: "a", Grants: grantOut})
	return w
}

func (w *world) open() {
	var err error
	w.Server, _, err = Open(Options{DataDir: w.data, Workers: 2, AdminToken: "an admin token for the tests"})
	w.ok(err)
	w.a, _ = w.Tenant("a")
	if w.a != nil {
		<-w.a.loaded
	}
}

func (w *world) reopen() {
	w.ok(w.Close(context.Background()))
	w.open()
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// refused wants an error with a code and some words, and with no path of the host.
func (w *world) refused(err error, code apierror.Code, words string) {
	w.Helper()
	_ = w.refusal(err, code, words)
}

// refusal is refused for a test that looks further into the error.
func (w *world) refusal(err error, code apierror.Code, words string) *apierror.Error {
	w.Helper()
	refusal, ok := errors.AsType[*apierror.Error](err)
	if !ok || refusal.Code != code || !strings.Contains(refusal.Message, words) {
		w.Fatalf("got %#v, want code %s and %q", err, code, words)
	}
	if text := encode(refusal); strings.Contains(text, w.data) || strings.Contains(text, w.out) {
		w.Fatalf("the error shows a path of the host: %s", text)
	}
	return refusal
}

func (w *world) equal(got, want any) {
	w.Helper()
	if !same(got, want) {
		w.Fatalf("got %s, want %s", encode(got), encode(want))
	}
}

func second[T any](_ T, err error) error { return err }

func (w *world) tenant(definition spec.Tenant) *Tenant {
	w.Helper()
	w.ok(w.PutTenant(definition))
	t, err := w.Tenant(definition.Name)
	w.ok(err)
	return t
}

func (w *world) quotas(q spec.Quotas) { w.tenant(spec.Tenant{Name: "a", Grants: grantOut, Quotas: q}) }

func (w *world) upload(name, content string) {
	w.Helper()
	w.ok(second(w.a.PutFile(name, strings.NewReader(content))))
}

func (w *world) read(file io.ReadCloser, err error) string {
	w.Helper()
	w.ok(err)
	defer file.Close()
	content, err := io.ReadAll(file)
	w.ok(err)
	return string(content)
}

// over gives rules that block what has a field over a limit.
func over(field string, limit int) string {
	return fmt.Sprintf("rules: [{id: big, action: block, conditions: {field: %s, op: gt, value: %d}}]", field, limit)
}

const counting = `rules:
  - id: third
    action: block
    conditions: {window: {entity_field: card, function: count, duration_seconds: 3600, include_current: true, op: gt, value: 2}}`

func fileSink(path string) connect.SinkDefinition {
	return connect.SinkDefinition{Type: connect.File, Connection: "out", Path: path}
}

// plain is a job from stream "in" to a file of its name.
func plain(name string) spec.Job {
	return spec.Job{Name: name, Streams: []string{"in"}, Settings: engine.Settings{Rules: "rules.yaml"}, Sinks: []connect.SinkDefinition{fileSink(name)}}
}

func (w *world) putStream(name string, source connect.SourceDefinition) error {
	return second(w.a.PutStream(w.Context(), spec.Stream{Name: name, Source: source}))
}

func (w *world) put(job spec.Job) error { return second(w.a.PutJob(w.Context(), job, Put{})) }

// start runs job "j" on some rules.
func (w *world) start(rules string) {
	w.Helper()
	w.upload("rules.yaml", rules)
	w.ok(w.putStream("in", connect.SourceDefinition{Type: connect.HTTP}))
	w.ok(w.put(plain("j")))
	w.running("j", 1)
}

func (w *world) until(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("never saw %s; the jobs are %.3000s", what, encode(w.a.Jobs()))
		}
	}
}

func (w *world) status(job string) spec.JobStatus {
	w.Helper()
	info, err := w.a.Job(job)
	w.ok(err)
	return info.Status
}

func (w *world) running(job string, revision int) {
	w.Helper()
	w.until(fmt.Sprintf("%s run revision %d", job, revision), func() bool {
		s := w.status(job)
		return s.Runtime == spec.Running && s.Revision == revision
	})
}

// failed waits for the job j to fail.
func (w *world) failed(words string) {
	w.Helper()
	w.until("j fail with "+words, func() bool {
		s := w.status("j")
		return s.Runtime == spec.Failed && strings.Contains(s.LastError, words)
	})
}

func (w *world) push(amounts ...int) {
	w.Helper()
	var body []byte
	for _, amount := range amounts {
		body = fmt.Appendf(body, "{\"amount\":%d,\"card\":\"c\"}\n", amount)
	}
	w.ok(second(w.a.Push(w.Context(), "in", body)))
}

// appendTo adds to a file of the connection's folder.
func (w *world) appendTo(path, text string) {
	w.Helper()
	file, err := os.OpenFile(filepath.Join(w.out, path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	w.ok(err)
	w.ok(errors.Join(second(file.WriteString(text)), file.Close()))
}

// decided waits until a file holds just these decisions.
func (w *world) decided(path string, want ...string) {
	w.Helper()
	var got []string
	w.until(fmt.Sprint(want, " in ", path), func() bool {
		content, _ := os.ReadFile(filepath.Join(w.out, path))
		got = nil
		for line := range strings.Lines(string(content)) {
			var record struct{ Decision string }
			if json.Unmarshal([]byte(line), &record) == nil {
				got = append(got, record.Decision)
			}
		}
		return len(got) >= len(want)
	})
	w.equal(got, want)
}

// states lists those of the job j's revisions, oldest first.
func (w *world) states() (states []string) {
	w.Helper()
	revisions, err := w.a.Revisions("j")
	w.ok(err)
	for _, r := range slices.Backward(revisions) {
		states = append(states, r.State)
	}
	return states
}

// evaluate returns the job j's decision.
func (w *world) evaluate(event string) string {
	w.Helper()
	evaluation, err := w.a.Evaluate(w.Context(), "j", "", []byte(event), false)
	w.ok(err)
	return evaluation.Decisions[0].Decision
}

func (w *world) blobs() int {
	entries, err := os.ReadDir(filepath.Join(w.a.dir, "blobs"))
	w.ok(err)
	return len(entries)
}

const approve, block = "APPROVE", "BLOCK"
