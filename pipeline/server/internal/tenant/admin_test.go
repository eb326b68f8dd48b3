package tenant

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestTokensAreStoredHashedAndRevokedAtOnce(t *testing.T) {
	w := newWorld(t)
	token, err := w.CreateToken(spec.Token{Tenant: "a", Role: spec.Read, Name: "dashboard"})
	w.ok(err)
	w.equal(len(strings.TrimPrefix(token.Secret, "sluice_")), 64)
	w.reopen()
	stored, err := os.ReadFile(filepath.Join(w.data, "definitions.db"))
	w.ok(err)
	w.equal(bytes.Contains(stored, []byte(token.Secret[7:])), false)
	found, ok := w.Authenticate(token.Secret)
	w.equal([]any{ok, found.Tenant, found.Role, found.Secret}, []any{true, "a", spec.Read, ""})
	listed, err := w.Tokens("a")
	w.ok(err)
	w.equal(listed, []spec.Token{found})

	w.refused(w.RevokeToken("", token.ID), apierror.NotFound, "no token")
	w.ok(w.RevokeToken("a", token.ID))
	for range 2 {
		for _, secret := range []string{token.Secret, ""} {
			_, ok = w.Authenticate(secret)
			w.equal(ok, false)
		}
		w.reopen()
	}
	w.refused(second(w.CreateToken(spec.Token{Tenant: "a", Role: spec.Admin})), apierror.Invalid, "deploy, ingest or read")
	w.refused(second(w.CreateToken(spec.Token{Role: spec.Read})), apierror.Invalid, "admin")
	w.refused(second(w.CreateToken(spec.Token{Tenant: "b", Role: spec.Read})), apierror.NotFound, "no tenant")
}

func TestAdminTokenIsGivenOrMadeOnce(t *testing.T) {
	w, dir := &world{T: t}, t.TempDir()
	var log bytes.Buffer
	open := func(given, try string) (generated string, admitted bool) {
		s, generated, err := Open(Options{DataDir: dir, AdminToken: given, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		w.ok(err)
		token, _ := s.Authenticate(try)
		w.ok(s.Close(t.Context()))
		return generated, token.Role == spec.Admin
	}
	generated, admitted := open("tiny", "tiny")
	w.equal([]any{generated, admitted, strings.Contains(log.String(), "is short"), strings.Contains(log.String(), "tiny")}, []any{"", true, true, false})
	generated, admitted = open("", "tiny")
	w.equal([]bool{generated != "", admitted}, []bool{true, false})
	again, admitted := open("", generated)
	w.equal([]any{again, admitted}, []any{"", true})
	if _, _, err := Open(Options{DataDir: dir, AdminToken: " \n"}); err == nil || !strings.Contains(err.Error(), "blank") {
		t.Fatal(err)
	}
}

func TestSecretsAreWriteOnly(t *testing.T) {
	w := newWorld(t)
	c := connect.Connection{Name: "registry", Type: connect.Registry, Address: "http://127.0.0.1:1", Settings: map[string]string{"username": "u", "password": "swordfish"}}
	w.ok(w.PutConnection(c))
	shown := w.Connections()[1]
	w.equal([]any{shown.Settings, shown.Secrets}, []map[string]string{{"username": "u"}, {"password": ""}})
	w.ok(w.PutConnection(shown))
	w.reopen()
	w.equal(w.connections.entries["registry"].Secrets["password"], "swordfish")

	shown.Name = "other"
	w.refused(w.PutConnection(shown), apierror.Invalid, "none is stored")
	c.Address = "http://u:swordfish@127.0.0.1:1"
	w.equal(strings.Contains(w.refusal(w.PutConnection(c), apierror.Invalid, "under secrets").Message, "swordfish"), false)
	w.refused(w.DeleteConnection("out"), apierror.Conflict, "granted")
	w.ok(w.DeleteConnection("registry"))
	w.refused(w.PutTenant(spec.Tenant{Name: "b", Grants: []spec.Grant{{Connection: "registry"}}}), apierror.Invalid, "does not exist")
}

func TestNames(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"", "a.b", "A", "..", "a/b", "-a", "a\n", "é", strings.Repeat("a", 64)} {
		w.refused(w.PutTenant(spec.Tenant{Name: name}), apierror.Invalid, "is no name")
		w.refused(w.PutConnection(connect.Connection{Name: name}), apierror.Invalid, "is no name")
		w.refused(w.putStream(name, connect.SourceDefinition{Type: connect.HTTP}), apierror.Invalid, "is no name")
		w.refused(w.put(plain(name)), apierror.Invalid, "is no name")
	}
	for _, name := range []string{"", ".", "../a", "a/../b", "/a", "a//b", "a/", "a\\b", "s3://a", "a\x1b", "\xff", strings.Repeat("a", 256)} {
		w.refused(second(w.a.PutFile(name, strings.NewReader("x"))), apierror.Invalid, "is no name")
	}
	w.upload("lists/Länder 2.csv", "x")
}

func TestTenantsWithOverlappingNamesShareNothing(t *testing.T) {
	w := newWorld(t)
	first, other := w.a, w.tenant(spec.Tenant{Name: "a-b", Grants: grantOut})
	for tenant, job := range map[*Tenant]string{first: "b-c", other: "c"} {
		w.a = tenant
		w.upload("rules.yaml", counting)
		w.ok(w.putStream("in", connect.SourceDefinition{Type: connect.HTTP}))
		w.ok(w.put(plain(job)))
		w.push(1, 1)
		w.decided(job, approve, approve)
	}
	w.a = other
	w.upload("private.yaml", counting)
	w.a = first
	w.refused(w.put(spec.Job{Name: "x", Settings: engine.Settings{Rules: "private.yaml"}}), apierror.Invalid, "no uploaded file")
	w.refused(second(first.Job("c")), apierror.NotFound, "no job")

	token, err := w.CreateToken(spec.Token{Tenant: "a-b", Role: spec.Read})
	w.ok(err)
	w.ok(w.DeleteTenant("a-b"))
	_, err = os.Stat(other.dir)
	w.equal(os.IsNotExist(err), true)
	w.refused(other.DeleteFile("private.yaml"), apierror.NotFound, "no tenant")
	reborn := w.tenant(spec.Tenant{Name: "a-b"})
	_, admitted := w.Authenticate(token.Secret)
	w.equal([]any{admitted, len(reborn.Files()), len(reborn.Jobs())}, []any{false, 0, 0})
	w.push(1)
	w.decided("b-c", approve, approve, block)
}

func TestUngrantedConnectionReadsAsMissing(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	job := plain("k")
	job.Sinks[0].Connection = "hidden"
	missing := w.refusal(w.put(job), apierror.Invalid, "no connection")
	w.ok(w.PutConnection(connect.Connection{Name: "hidden", Type: connect.File, Address: w.out}))
	w.equal(w.refusal(w.put(job), apierror.Invalid, ""), missing)

	w.tenant(spec.Tenant{Name: "a", Grants: []spec.Grant{{Connection: "hidden", Prefix: "mine/"}}})
	if err := w.put(job); err == nil || !strings.Contains(err.Error(), "mine/") {
		t.Fatalf("a path outside the prefix gave %v", err)
	}
	job.Sinks[0].Path = "mine/k"
	w.ok(w.put(job))
}

func TestLosingAGrantStopsAJobAndKeepsItsPosition(t *testing.T) {
	w := newWorld(t)
	w.start(counting)
	w.push(1, 1)
	w.decided("j", approve, approve)
	w.tenant(spec.Tenant{Name: "a"})
	for range 2 {
		w.equal(w.status("j").Runtime, spec.Failed)
		w.failed(`no connection "out"`)
		w.refused(second(w.a.Evaluate(t.Context(), "j", "", []byte("{}"), false)), apierror.Unavailable, "no connection")
		w.reopen()
	}
	w.push(1)
	w.tenant(spec.Tenant{Name: "a", Grants: grantOut})
	w.decided("j", approve, approve, block)
}

func TestAStreamThatLosesItsGrantGoesOnFromItsPosition(t *testing.T) {
	w := newWorld(t)
	source := t.TempDir()
	events := filepath.Join(source, "events")
	w.ok(os.WriteFile(events, []byte("{\"amount\":1}\n"), 0o600))
	w.ok(w.PutConnection(connect.Connection{Name: "logs", Type: connect.File, Address: source}))
	both := spec.Tenant{Name: "a", Grants: []spec.Grant{{Connection: "out"}, {Connection: "logs"}}}
	w.tenant(both)
	w.upload("rules.yaml", over("amount", 10))
	w.ok(w.putStream("in", connect.SourceDefinition{Type: connect.File, Connection: "logs", Path: "events"}))
	w.ok(w.put(plain("j")))
	w.decided("j", approve)
	w.until("the position", func() bool { return w.status("j").Inputs[0].Position[0] > 0 })

	w.quotas(spec.Quotas{})
	w.failed(`no connection "logs"`)
	w.reopen()
	w.failed(`no connection "logs"`)
	w.equal(strings.Contains(w.a.Streams()[0].Status.LastError, "no connection"), true)
	file, err := os.OpenFile(events, os.O_WRONLY|os.O_APPEND, 0)
	w.ok(err)
	w.ok(second(file.WriteString("{\"amount\":11}\n")))
	w.ok(file.Close())
	w.tenant(both)
	w.decided("j", approve, block)
}

func TestAChangedConnectionIsTakenUp(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	w.push(1)
	w.decided("j", approve)
	j, _ := w.a.jobs.get("j")
	starts := func() int { return strings.Count(encode(j.watch.Logs(0)), "started revision") }
	for _, blocked := range []bool{false, true} {
		before := starts()
		w.out = t.TempDir()
		path := filepath.Join(w.out, "j")
		if blocked {
			w.ok(os.Mkdir(path, 0o700))
		}
		w.ok(w.PutConnection(connect.Connection{Name: "out", Type: connect.File, Address: w.out}))
		if blocked {
			// The job must not go on with the old folder.
			w.failed("sink 1")
			w.ok(os.Remove(path))
		}
		w.until("the swap", func() bool { return starts() > before })
		w.push(11)
		w.decided("j", block)
	}
	w.equal(w.states(), []string{active})
}
