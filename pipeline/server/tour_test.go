package server_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// exchange is a request of the tour with its reply.
type exchange struct {
	Route, Status, Media, Sent, Reply string
}

func TestTheTourSucceedsOnEveryRoute(t *testing.T) {
	s := start(t)
	described, visited := operations(t, s.client), map[string]bool{}
	for _, e := range tour(t, s) {
		if e.Status < "400" {
			visited[e.Route] = true
			if described[e.Route].Responses[e.Status].Description == "" {
				t.Errorf("%s answers %s, which the document does not say", e.Route, e.Status)
			}
		}
	}
	for route := range described {
		if !visited[route] {
			t.Errorf("the tour misses %s", route)
		}
	}
}

// tour goes through a tenant's life, from its making to its removal.
func tour(t *testing.T, s *site) (exchanges []exchange) {
	mux, routes := http.NewServeMux(), map[string]string{}
	for route := range allowed {
		pattern := strings.NewReplacer("{name}", "{name...}", "{file}", "{file...}").Replace(route)
		routes[pattern] = route
		mux.Handle(pattern, http.NotFoundHandler())
	}
	s.seen = func(r reply) {
		_, pattern := mux.Handler(r.Request)
		exchanges = append(exchanges, exchange{routes[pattern], strconv.Itoa(r.StatusCode), r.Header.Get("Content-Type"), r.sent, r.text})
	}
	const acme, job = "/v1/tenants/acme", "/v1/tenants/acme/jobs/screen"

	stranger := s.with("")
	has(t, stranger.get("/healthz"), "ok")
	has(t, stranger.get("/openapi.json"), "/v1/tenants/{tenant}")
	has(t, stranger.get("/"+stranger.want(302, "GET /", "").Header.Get("Location")), "<html")

	// The admin makes room.
	out := t.TempDir()
	s.want(200, "PUT /v1/connections/disk", fmt.Sprintf(`{"type":"file","address":%q}`, out))
	has(t, s.get("/v1/connections/disk"), `"name":"disk"`)
	has(t, s.get("/v1/connections"), `"name":"disk"`)
	s.want(200, "PUT "+acme, `{"quotas":{"jobs":2},"grants":[{"connection":"disk"}]}`)
	has(t, s.get("/v1/tenants"), `"name":"acme"`)
	second := parse[spec.Token](t, s.want(201, "POST /v1/tokens", `{"name":"second"}`).text)
	has(t, s.with(second.Secret).get("/v1/tokens"), second.ID)
	s.want(204, "DELETE /v1/tokens/"+second.ID, "")
	token := s.newToken("acme", spec.Deploy)
	has(t, s.get(acme+"/tokens"), token.ID)
	deploy, ingest, read := s.with(token.Secret), s.with(s.newToken("acme", spec.Ingest).Secret), s.with(s.newToken("acme", spec.Read).Secret)
	has(t, ingest.get("/v1/whoami"), `"tenant":"acme"`, `"role":"ingest"`)

	// The tenant deploys, and sends events.
	const definition = `{"name":"screen","streams":["payments"],"rules":"rules/main.yaml","sinks":[{"type":"file","connection":"disk","path":"blocked.ndjson","only":["BLOCK"],"keep":["id"]}]}`
	first := parse[spec.FileInfo](t, deploy.want(200, "PUT "+acme+"/files/rules/main.yaml", rulesAbove("large", 100)).text)
	has(t, read.get(acme+"/files"), first.SHA256)
	deploy.want(201, "POST "+acme+"/streams", `{"name":"payments","source":{"type":"http"}}`)
	deploy.want(200, "PUT "+acme+"/streams/payments", `{"source":{"type":"http"},"format":{"type":"json"}}`)
	deploy.want(200, "POST "+acme+"/jobs?dry_run=true", definition)
	read.want(404, "GET "+job, "")
	deploy.want(202, "POST "+acme+"/jobs", definition)
	read.await(job, running(1))
	has(t, ingest.want(200, "POST "+acme+"/streams/payments/events", "{\"id\":\"a\",\"amount\":50}\n{\"id\":\"b\",\"amount\":500}\nbroken\n").text, `"accepted":3`)
	read.await(job, func(s spec.JobStatus) bool { return s.Counters.Decided == 2 && s.Counters.Rejected == 1 })
	blocked := func(want ...string) {
		t.Helper()
		eventually(t, func() error {
			content, err := os.ReadFile(filepath.Join(out, "blocked.ndjson"))
			var got []string
			for line := range strings.Lines(string(content)) {
				if strings.HasSuffix(line, "\n") {
					got = append(got, parse[decided](t, line).Event.ID)
				}
			}
			if !slices.Equal(got, want) {
				return errors.Join(fmt.Errorf("the sink has %q, want %q", content, want), err)
			}
			return nil
		})
	}
	blocked("b")

	// It looks at what happened.
	has(t, read.get(acme+"/streams/payments")+read.get(acme+"/streams"), `"jobs":["screen"]`)
	has(t, read.get(acme+"/jobs"), `"large":1`)
	has(t, read.get(job), `"runtime_status":"running"`)
	has(t, read.get(job+"/decisions"), `"winning_rule_id":"large"`)
	has(t, read.get(job+"/dead-letters"), "broken")
	has(t, read.get(job+"/dead-letters/log"), "broken")
	deploy.want(204, "DELETE "+job+"/dead-letters/log", "")
	if kept := read.get(job + "/dead-letters/log"); kept != "" {
		t.Errorf("the cleared dead letters are %q", kept)
	}
	list[spec.Rate](read, job+"/rates", "rates")
	lines := list[spec.LogLine](read, job+"/logs", "lines")
	if len(lines) == 0 || slices.Contains(list[spec.LogLine](read, fmt.Sprint(job, "/logs?after=", lines[0].Sequence), "lines"), lines[0]) {
		t.Errorf("the log is %v", lines)
	}
	has(t, read.get("/metrics"),
		`sluice_job_status{expected="running",job_name="screen",runtime="running",tenant="acme"} 1`,
		`sluice_job_decisions_total{decision="BLOCK",job_name="screen",tenant="acme"} 1`,
		`sluice_job_records_rejected_total{job_name="screen",tenant="acme"} 1`,
		`sluice_stream_messages_total{stream="payments",tenant="acme"} 3`,
		`sluice_tenant_quota_limit{quota="jobs",tenant="acme"} 2`, `sluice_tenant_quota_used{quota="jobs",tenant="acme"} 1`)
	has(t, read.want(200, "POST "+job+"/explain", `{"amount":500}`).text, "BLOCK", "large")
	has(t, deploy.want(200, "POST "+acme+"/playground", fmt.Sprintf(`{"rules":%q,"event":{"amount":5}}`, rulesAbove("tiny", 1))).text, "BLOCK", "tiny")
	decide := func(want ...string) {
		t.Helper()
		var got []string
		for _, d := range parse[spec.Evaluation](t, ingest.want(200, "POST "+job+"/evaluate", `[{"amount":50},{"amount":500}]`).text).Decisions {
			got = append(got, d.Decision)
		}
		if !slices.Equal(got, want) {
			t.Errorf("inline decisions are %q, want %q", got, want)
		}
	}
	decide("APPROVE", "BLOCK")

	// Broken rules are refused, and stricter ones run in shadow, are promoted, and are rolled back.
	deploy.want(200, "PUT "+acme+"/files/rules/main.yaml", strings.Replace(rulesAbove("large", 10), "op: gt", "op: gtt", 1))
	has(t, deploy.want(400, "PUT "+job, definition).text, "gtt")
	deploy.want(200, "PUT "+acme+"/files/rules/main.yaml", rulesAbove("large", 10))
	candidate := parse[spec.JobInfo](t, deploy.want(202, "PUT "+job+"?shadow=true", definition).text).Status.LatestRevision
	read.await(job, func(s spec.JobStatus) bool { return s.Shadow != nil })
	pushed := 0
	read.await(job, func(s spec.JobStatus) bool {
		pushed++
		ingest.want(200, "POST "+acme+"/streams/payments/events", `{"id":"c","amount":50}`)
		return s.Shadow.Disagreements > 0
	})
	read.await(job, func(s spec.JobStatus) bool { return s.Counters.Decided-s.Counters.Inline == int64(2+pushed) })
	has(t, read.get("/metrics"), "sluice_job_shadow_disagreements_total{")
	has(t, read.get(fmt.Sprint(job, "/revisions/", candidate)), `"state":"shadow"`, `"by":"acme-deploy"`)
	deploy.want(204, "DELETE "+job+"/shadow", "")
	deploy.want(202, "POST "+job+"/rollback", fmt.Sprintf(`{"revision":%d}`, candidate))
	read.await(job, running(candidate+1))
	decide("BLOCK", "BLOCK")
	deploy.want(202, "POST "+job+"/rollback", "")
	read.await(job, running(candidate+2))
	decide("APPROVE", "BLOCK")
	has(t, read.get(job+"/revisions"), first.SHA256)
	has(t, read.get(acme+"/files/rules/main.yaml?sha256="+first.SHA256), rulesAbove("large", 100))

	// A stopped job catches up.
	deploy.want(202, "POST "+job+"/stop", "")
	read.await(job, func(s spec.JobStatus) bool { return s.Runtime == spec.Stopped })
	ingest.want(200, "POST "+acme+"/streams/payments/events", `{"id":"d","amount":500}`)
	deploy.want(202, "POST "+job+"/start", "")
	blocked("b", "d")
	deploy.want(202, "POST "+job+"/restart", "")
	ingest.want(200, "POST "+acme+"/streams/payments/events", `{"id":"e","amount":500}`)
	blocked("b", "d", "e")

	s.get("/v1/backup")
	s.want(200, "POST "+acme+"/recover", "")

	// It moves to another tenant, and leaves.
	archive := deploy.get(acme + "/export")
	deploy.want(409, "DELETE "+acme+"/streams/payments", "")
	for _, object := range []string{"/jobs/screen", "/streams/payments", "/files/rules/main.yaml"} {
		deploy.want(204, "DELETE "+acme+object, "")
		read.want(404, "GET "+acme+object, "")
	}
	has(t, read.get(acme), `"connection":"disk"`)
	s.want(204, "DELETE "+acme+"/tokens/"+token.ID, "")
	s.want(204, "DELETE "+acme, "")
	s.want(200, "PUT /v1/tenants/heir", `{"grants":[{"connection":"disk"}]}`)
	s.want(202, "POST /v1/tenants/heir/import", archive)
	s.await("/v1/tenants/heir/jobs/screen", running(candidate+2))
	s.want(204, "DELETE /v1/tenants/heir", "")
	s.want(204, "DELETE /v1/connections/disk", "")
	has(t, s.get("/v1/audit?limit=1"), "/v1/connections/disk")
	return exchanges
}

// decided is a line of a file sink that keeps the field id.
type decided struct {
	Event struct{ ID string }
	Score int
}
