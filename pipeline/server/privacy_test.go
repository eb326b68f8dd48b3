package server_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/audit"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// readAll calls every GET route, and returns all that came back, with archives unpacked.
func readAll(c client, tenant, object string) string {
	c.t.Helper()
	var all strings.Builder
	for route := range allowed {
		if !strings.HasPrefix(route, "GET ") || allowed[route] == "everyone" {
			continue
		}
		r := c.do(fill(route, tenant, object), "")
		fmt.Fprintln(&all, r.Header, r.text)
		if strings.HasSuffix(route, "/export") {
			archive, err := gzip.NewReader(strings.NewReader(r.text))
			if err == nil {
				_, err = io.Copy(&all, archive)
			}
			if err != nil {
				c.t.Fatalf("%s: %v", route, err)
			}
		}
	}
	return all.String()
}

func TestATenantSeesNothingOfAnother(t *testing.T) {
	s := start(t)
	for tenant, name := range map[string]string{"acme": "apple", "zenith": "zebra"} {
		path := s.furnish(tenant, name)
		// Both have a job of one name, and a memory topic of one name.
		s.want(200, "PUT "+path+"/streams/all", `{"source":{"type":"memory","topic":"#"}}`)
		s.want(200, "PUT "+path+"/files/same.yaml", strings.Replace(rulesAbove(name, 100), "amount", "event.amount", 1))
		s.want(202, "PUT "+path+"/jobs/same", `{"streams":["all"],"rules":"same.yaml"}`)
		s.want(202, "PUT "+path+"/jobs/"+name, `{"streams":["`+name+`"],"rules":"`+name+`.yaml","sinks":[{"type":"memory","topic":"hits","keep":["amount","who"]}]}`)
		s.await(path+"/jobs/same", running(1))
		s.await(path+"/jobs/"+name, running(2))
	}
	s.want(200, "POST /v1/tenants/zenith/streams/zebra/events", strings.Repeat(`{"amount":500,"who":"zelda"}`+"\n", 5)+"zinnia\n")
	s.await("/v1/tenants/zenith/jobs/same", func(s spec.JobStatus) bool { return s.Counters.Decided == 5 })
	s.want(200, "POST /v1/tenants/acme/streams/apple/events", `{"amount":500,"who":"alice"}`)
	s.await("/v1/tenants/acme/jobs/same", func(s spec.JobStatus) bool { return s.Counters.Decided == 1 })

	foreign := []string{"zenith", "zebra", "zelda", "zinnia", "go_goroutines"}
	eventually(t, func() error {
		seen := readAll(s.client, "zenith", "zebra")
		if i := slices.IndexFunc(foreign, func(word string) bool { return !strings.Contains(seen, word) }); i >= 0 {
			return fmt.Errorf("not even the admin sees %q", foreign[i])
		}
		return nil
	})
	acme := s.with(s.newToken("acme", spec.Deploy).Secret)
	seen := readAll(acme, "acme", "apple") + readAll(acme, "acme", "same")
	has(t, seen, "alice", `sluice_job_rule_matches_total{job_name="same",rule="apple",tenant="acme"} 1`)
	for _, word := range append(foreign, "process_", s.dir) {
		if strings.Contains(seen, word) {
			t.Errorf("the tenant sees %q in:\n%s", word, seen)
		}
	}
	hash := list[spec.FileInfo](s.client, "/v1/tenants/zenith/files", "files")[0].SHA256
	acme.want(404, "GET /v1/tenants/acme/files/zebra.yaml?sha256="+hash, "")
	acme.want(404, "GET /v1/tenants/acme/files/apple.yaml?sha256="+hash, "")
	acme.want(404, "GET /v1/tenants/acme/jobs/zebra/logs", "")

	if problems, err := promlint.New(strings.NewReader(acme.get("/metrics"))).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("metrics: %v %v", problems, err)
	}
}

func TestSecretsNeverComeBack(t *testing.T) {
	const password = "hunter2-of-the-webhook"
	// The receiver repeats what it was sent, as a careless one does.
	received := new(text)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(received, r.Header)
		http.Error(w, fmt.Sprint("bad credentials: ", r.Header), http.StatusUnauthorized)
	}))
	defer receiver.Close()

	s := start(t)
	acme := s.furnish("acme", "thing")
	deploy := s.newToken("acme", spec.Deploy)
	admin := parse[spec.Token](t, s.want(201, "POST /v1/tokens", `{}`).text)
	replies := new(text)
	s.seen = func(r reply) { fmt.Fprintln(replies, r.Header, r.text) }

	connection := fmt.Sprintf(`{"type":"webhook","address":%q,"secrets":{"header.Authorization":%q}}`, receiver.URL, password)
	has(t, s.want(200, "PUT /v1/connections/thing", connection).text, `"header.Authorization":""`)
	for _, bad := range []string{
		connection[:len(connection)-1], strings.Replace(connection, "secrets", "secret", 1), strings.Replace(connection, "webhook", "webhok", 1),
		strings.Replace(connection, "header.Authorization", "nothing", 1), fmt.Sprintf(`{"secrets":%q}`, password),
	} {
		s.want(400, "PUT /v1/connections/bad", bad)
	}
	s.want(200, "PUT "+acme, `{"grants":[{"connection":"thing"}]}`)
	s.want(202, "PUT "+acme+"/jobs/thing", `{"streams":["thing"],"rules":"thing.yaml","sinks":[{"type":"webhook","connection":"thing"}]}`)
	s.await(acme+"/jobs/thing", running(2))
	s.with(deploy.Secret).want(200, "POST "+acme+"/streams/thing/events", `{"amount":500,"card":"an-event-of-the-tenant"}`)
	s.await(acme+"/jobs/thing", func(s spec.JobStatus) bool { return s.LastError != "" })
	has(t, received.String(), password)

	// These mistakes go in the audit log. Their replies are the sender's own words, and are left out.
	careless := s.client
	careless.seen = nil
	careless.want(404, "DELETE /v1/tokens/"+admin.Secret, "")
	careless.want(400, "GET /v1/whoami?token="+deploy.Secret, "")
	careless.with(deploy.Secret+"x").want(401, "GET /v1/whoami", "")

	archive := readAll(s.client, "acme", "thing") + readAll(s.with(deploy.Secret), "acme", "thing")
	s.stop()
	trail := readFile(t, filepath.Join(s.dir, "audit.ndjson"))
	tokens := []string{adminToken, admin.Secret, deploy.Secret}
	for place, content := range map[string]string{"a reply": replies.String(), "an export": archive, "the log": s.log.String(), "the audit log": trail} {
		for _, secret := range append(tokens, password) {
			if strings.Contains(content, secret) {
				t.Errorf("%s shows %s:\n%s", place, secret, content)
			}
		}
	}
	if strings.Contains(trail, "an-event-of-the-tenant") {
		t.Errorf("the audit log shows an event:\n%s", trail)
	}
	err := filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if content := readFile(t, path); slices.ContainsFunc(tokens, func(token string) bool { return strings.Contains(content, token) }) {
				t.Errorf("%s holds a token in the clear", path)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheAuditLogHasChangesAndRefusals(t *testing.T) {
	s := start(t)
	acme := s.furnish("acme", "thing")
	s.want(200, "PUT /v1/tenants/other", `{}`)
	token := s.newToken("acme", spec.Deploy)
	c := s.with(token.Secret)
	c.get(acme + "/jobs")
	c.want(200, "POST "+acme+"/streams/thing/events", `{"amount":1}`)
	c.want(200, "POST "+acme+"/jobs/thing/evaluate", `{"amount":1}`)
	c.want(200, "PUT "+acme+"/jobs/dry?dry_run=true", `{"rules":"thing.yaml"}`)
	c.want(202, "POST "+acme+"/jobs", `{"name":"new","rules":"thing.yaml"}`)
	c.want(403, "GET /v1/tenants/other", "")
	c.with("").want(401, "DELETE "+acme, "")
	c.get(acme + "/export")
	s.want(200, "PUT /v1/tenants/other", `{}`)

	s.stop()
	s = startWith(t, server.Options{DataDir: s.dir, AdminToken: adminToken})
	var got []string
	for _, e := range list[audit.Entry](s.client, "/v1/audit?tenant=acme&limit=5", "entries") {
		if e.Version != 1 || e.Time.IsZero() || !strings.HasPrefix(e.Remote, "127.0.0.1:") {
			t.Errorf("incomplete: %+v", e)
		}
		got = append(got, fmt.Sprint(e.TokenID == token.ID, e.TokenName == "acme-deploy", " ", e.Method, " ", e.Path, " ", e.Status, " ", e.Object))
	}
	want := []string{
		"false false POST /v1/tenants/acme/tokens 201 " + token.ID,
		"true true POST /v1/tenants/acme/jobs 202 new",
		"true true GET /v1/tenants/other 403 ",
		"false false DELETE /v1/tenants/acme 401 ",
		"true true GET /v1/tenants/acme/export 200 ",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
