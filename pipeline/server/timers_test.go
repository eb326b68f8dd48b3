package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func waitingRules(within string) string {
	return `
time: {field: ts}
values: {double: amount * 2}
outputs: [double]
rules: [{id: unconfirmed, action: review, conditions: {absent: {entity_field: id, after: {where: amount > 0}, expect: {where: confirmed}, within: ` + within + `}}}]`
}

func hasTimers(timers, open int64) func(spec.JobStatus) bool {
	return func(s spec.JobStatus) bool { return s.Counters.Timers == timers && s.Counters.OpenWaits == open }
}

func TestAWaitOutlastsARestartAndAnUpdateAndFiresWhileIdle(t *testing.T) {
	t.Parallel()
	const (
		acme, job, relay = "/v1/tenants/acme", "/v1/tenants/acme/jobs/j", "/v1/tenants/acme/jobs/relay"
		definition       = `{"streams":["in"],"rules":"r.yaml","sinks":[{"type":"memory","topic":"m","keep":["id","card.country"]}]}`
	)
	s, out := start(t), t.TempDir()
	s.want(200, "PUT /v1/connections/disk", fmt.Sprintf(`{"type":"file","address":%q}`, out))
	s.want(200, "PUT "+acme, `{"grants":[{"connection":"disk"}]}`)
	s.want(200, "PUT "+acme+"/streams/in", `{"source":{"type":"http"}}`)
	s.want(200, "PUT "+acme+"/streams/m", `{"source":{"type":"memory","topic":"m"}}`)
	s.want(200, "PUT "+acme+"/files/r.yaml", waitingRules("1h"))
	s.want(200, "PUT "+acme+"/files/relay.yaml", `rules: [{id: swedish, conditions: "timer AND event.card.country = 'SE' AND values.double = 14"}]`)
	s.want(202, "PUT "+job, definition)
	s.want(202, "PUT "+relay, `{"streams":["m"],"rules":"relay.yaml","sinks":[{"type":"file","connection":"disk","path":"out","only":["FLAG"],"keep":["*"]}]}`)
	s.await(job, running(1))
	s.await(relay, running(1))
	const events = `{"ts":1700000000000,"id":"a","amount":7,"card":{"country":"SE"}}
{"ts":1700000000000,"id":"b","amount":7,"card":{"country":"SE"}}
{"ts":1700000000500,"id":"b","confirmed":true}`
	s.want(200, "POST "+acme+"/streams/in/events", events)
	s.want(200, "POST "+job+"/evaluate", events)
	s.await(relay, func(s spec.JobStatus) bool { return s.Counters.Decided == 3 })
	s.await(job, hasTimers(0, 1))
	s.stop()

	s = startWith(t, server.Options{DataDir: s.dir, AdminToken: adminToken})
	s.await(job, hasTimers(0, 1))
	s.await(relay, running(1))
	s.want(200, "PUT "+acme+"/files/r.yaml", waitingRules("1s"))
	s.want(202, "PUT "+job, definition)
	if counters := s.await(job, hasTimers(1, 0)).Counters; counters.Records != 0 || counters.RuleMatches["unconfirmed"] != 1 {
		t.Errorf("the counters are %+v", counters)
	}
	written := readFile(t, filepath.Join(out, "out"))
	has(t, written, `"decision":"REVIEW"`, `"timer":true,"values":{"double":14},"event":{"id":"a","card.country":"SE"}`)
	if strings.Count(written, "\n") != 1 {
		t.Errorf("the relay wrote %s", written)
	}
	has(t, s.get(job+"/decisions"), `"timer":true`, `"id":"a"`, "offset 0")
}

func TestAShadowThatAddsTheFirstAbsenceCountsItsTimers(t *testing.T) {
	t.Parallel()
	const acme, job = "/v1/tenants/acme", "/v1/tenants/acme/jobs/j"
	s := start(t)
	s.want(200, "PUT "+acme, `{}`)
	s.want(200, "PUT "+acme+"/streams/in", `{"source":{"type":"http"}}`)
	s.want(200, "PUT "+acme+"/files/r.yaml", `rules: [{id: large, conditions: amount > 100}]`)
	s.want(200, "PUT "+acme+"/files/s.yaml", waitingRules("1s"))
	s.want(202, "PUT "+job, `{"streams":["in"],"rules":"r.yaml"}`)
	s.await(job, running(1))
	s.want(202, "PUT "+job+"?shadow=true", `{"streams":["in"],"rules":"s.yaml"}`)
	s.await(job, func(s spec.JobStatus) bool { return s.Shadow != nil })
	s.want(200, "POST "+acme+"/streams/in/events", `{"ts":1700000000000,"id":"a","amount":7}`)
	s.await(job, func(s spec.JobStatus) bool { return s.Shadow.ShadowTimers == 1 })
}

func TestTimersOfAFollowedFileAndOfAShadow(t *testing.T) {
	t.Parallel()
	const acme, job = "/v1/tenants/acme", "/v1/tenants/acme/jobs/j"
	s, dir := start(t), t.TempDir()
	s.want(200, "PUT /v1/connections/disk", fmt.Sprintf(`{"type":"file","address":%q}`, dir))
	s.want(200, "PUT "+acme, `{"grants":[{"connection":"disk"}]}`)
	path := filepath.Join(dir, "log")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s.want(200, "PUT "+acme+"/streams/in", `{"source":{"type":"file","connection":"disk","path":"log"}}`)
	s.want(200, "PUT "+acme+"/files/r.yaml", waitingRules("1h"))
	s.want(200, "PUT "+acme+"/files/s.yaml", waitingRules("1s"))
	s.want(202, "PUT "+job, `{"streams":["in"],"rules":"r.yaml"}`)
	s.await(job, running(1))
	s.want(202, "PUT "+job+"?shadow=true", `{"streams":["in"],"rules":"s.yaml"}`)
	s.await(job, func(s spec.JobStatus) bool { return s.Shadow != nil })
	if err := os.WriteFile(path, []byte(`{"ts":1700000000000,"id":"a","amount":7}`+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	status := s.await(job, func(s spec.JobStatus) bool { return s.Shadow.ShadowTimers == 1 })
	if !hasTimers(0, 1)(status) || status.Shadow.Timers != 0 {
		t.Errorf("the revision in force has %+v", status.Counters)
	}
}
