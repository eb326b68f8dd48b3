package server_test

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func zipped(t *testing.T, content string) string {
	t.Helper()
	var out strings.Builder
	w := gzip.NewWriter(&out)
	if _, err := w.Write([]byte(content)); err != nil || w.Close() != nil {
		t.Fatal("cannot compress")
	}
	return out.String()
}

func TestBadRequestsSayWhatIsWrong(t *testing.T) {
	s := start(t)
	acme := s.furnish("acme", "thing")
	for _, c := range []struct {
		status              int
		request, body, says string
	}{
		{400, "PUT %s/jobs/new", `{"rules":"thing.yaml","sinks":[{"typ":"file"}]}`, `sinks[0] has an unknown key "typ"; did you mean "type"?`},
		{400, "PUT %s/jobs/new", `{"name":"old","rules":"thing.yaml"}`, `the body names the job "old", but the path names "new"`},
		{400, "PUT %s/streams/new", `{"name":"old"}`, `the stream "old"`},
		{400, "PUT %s", `{"name":"old"}`, `the tenant "old"`},
		{400, "PUT %s/jobs/new", ``, "not JSON"},
		{400, "PUT %s/jobs/new?dryrun=true", `{"rules":"thing.yaml"}`, `did you mean "dry_run"?`},
		{400, "PUT %s/jobs/new?dry_run", `{"rules":"thing.yaml"}`, "true or false"},
		{400, "PUT %s/jobs/new?dry_run=false&dry_run=true", `{"rules":"thing.yaml"}`, "twice"},
		{400, "DELETE %s/jobs/thing?dry_run=true", ``, "no query"},
		{400, "GET %s/jobs/thing/logs?after=-1", ``, "whole number"},
		{400, "POST %s/jobs", `{"rules":"thing.yaml"}`, "needs a name"},
		{404, "GET %s/jobs/thing/revisions/9", ``, "no revision"},
		{409, "POST %s/jobs", `{"name":"thing","rules":"thing.yaml"}`, "exists"},
		{409, "POST %s/streams", `{"name":"thing","source":{"type":"http"}}`, "exists"},
	} {
		has(t, parse[apierror.Error](t, s.want(c.status, fmt.Sprintf(c.request, acme), c.body).text).Message, c.says)
	}
	if jobs := list[spec.JobInfo](s.client, acme+"/jobs", "jobs"); len(jobs) != 1 || jobs[0].Status.LatestRevision != 1 {
		t.Errorf("bad requests left %+v", jobs)
	}
}

func TestOnlyOnePostTakesAName(t *testing.T) {
	s := start(t)
	acme := s.furnish("acme", "thing")
	var made, refused atomic.Int64
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			switch r, err := s.try("POST "+acme+"/jobs", `{"name":"new","rules":"thing.yaml"}`); {
			case err == nil && r.StatusCode == http.StatusAccepted:
				made.Add(1)
			case err == nil && r.StatusCode == http.StatusConflict:
				refused.Add(1)
			}
		})
	}
	group.Wait()
	if made.Load() != 1 || refused.Load() != 7 {
		t.Errorf("%d made, %d refused", made.Load(), refused.Load())
	}
}

func TestBodiesHaveLimitsAndMayBeCompressed(t *testing.T) {
	s := start(t)
	acme := s.furnish("acme", "thing")
	events := "POST " + acme + "/streams/thing/events"
	for request, limit := range map[string]int{
		events: 16 << 20, "POST " + acme + "/jobs/thing/evaluate": 4 << 20, "POST " + acme + "/playground": 4 << 20, "PUT " + acme + "/jobs/new": 1 << 20,
	} {
		r := s.want(413, request, zipped(t, strings.Repeat(" ", limit+1)), "Content-Encoding", "gzip")
		has(t, r.text, fmt.Sprint(limit>>20, " MiB"))
	}
	good := zipped(t, "{\"amount\":1}\n{\"amount\":2}\n")
	s.want(400, events, good[:len(good)-4], "Content-Encoding", "gzip")
	s.want(400, events, `{"amount":1}`, "Content-Encoding", "gzip")
	s.want(400, events, good, "Content-Encoding", "br")
	s.want(400, "PUT "+acme+"/files/zipped", good, "Content-Encoding", "gzip")
	has(t, s.want(200, events, good, "Content-Encoding", "gzip").text, `"accepted":2`)
	s.await(acme+"/jobs/thing", func(s spec.JobStatus) bool { return s.Counters.Records == 2 && s.Counters.Decided == 2 })

	s.want(200, "PUT "+acme, `{"quotas":{"upload_bytes":1000}}`)
	s.want(200, "PUT "+acme+"/files/fits", strings.Repeat("x", 1000))
	s.want(413, "PUT "+acme+"/files/large", strings.Repeat("x", 1001))
	s.want(404, "GET "+acme+"/files/large", "")
}

func TestAFullStreamSaysWhenToRetry(t *testing.T) {
	s := start(t)
	acme := s.furnish("acme", "thing")
	s.want(200, "PUT "+acme+"/streams/thing", `{"source":{"type":"http","max_bytes":65536}}`)
	s.want(202, "POST "+acme+"/jobs/thing/stop", "")
	s.await(acme+"/jobs/thing", func(s spec.JobStatus) bool { return s.Runtime == spec.Stopped })
	event := fmt.Sprintf(`{"amount":1,"pad":%q}`, strings.Repeat("x", 10_000))
	var accepted int64
	for ; ; accepted++ {
		r := s.do("POST "+acme+"/streams/thing/events", event)
		if r.StatusCode == http.StatusTooManyRequests && r.Header.Get("Retry-After") == "1" && accepted > 0 {
			break
		}
		if r.StatusCode != http.StatusOK || accepted > 100 {
			t.Fatalf("push %d: %s %v %s", accepted, r.Status, r.Header, r.text)
		}
	}
	s.want(202, "POST "+acme+"/jobs/thing/start", "")
	s.await(acme+"/jobs/thing", func(s spec.JobStatus) bool { return s.Counters.Decided == accepted })
	eventually(t, func() error {
		if r := s.do("POST "+acme+"/streams/thing/events", event); r.StatusCode != http.StatusOK {
			return fmt.Errorf("the stream stays full: %s", r.text)
		}
		return nil
	})
}

func TestAnUploadIsNeverShownAsAPage(t *testing.T) {
	s := start(t)
	s.want(200, "PUT /v1/tenants/acme", `{}`)
	const file, page = "/v1/tenants/acme/files/web/page.html", "<html><p>hello</p></html>"
	s.want(200, "PUT "+file, page, "Content-Type", "text/html")
	r := s.want(200, "GET "+file, "")
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Disposition": "attachment; filename=page.html", "X-Content-Type-Options": "nosniff",
		"Cache-Control": "no-store", "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
	} {
		if got := r.Header.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if r.text != page {
		t.Errorf("the file is %q", r.text)
	}
}

func TestADryRunLeavesInlineWindowsAlone(t *testing.T) {
	s := start(t)
	const acme = "/v1/tenants/acme"
	s.want(200, "PUT "+acme, `{}`)
	s.want(200, "PUT "+acme+"/files/count.yaml", countingRules(1))
	s.want(202, "PUT "+acme+"/jobs/count", `{"rules":"count.yaml"}`)
	s.await(acme+"/jobs/count", running(1))
	for i, c := range []struct {
		query   string
		earlier float64
	}{{"", 0}, {"?dry_run=true", 1}, {"?dry_run=true", 1}, {"?dry_run=false", 1}, {"", 2}} {
		r := s.want(200, "POST "+acme+"/jobs/count/evaluate"+c.query, `{"card":"a","ts":1700000000000}`)
		if got := parse[spec.Evaluation](t, r.text).Decisions[0].Score; got != c.earlier {
			t.Errorf("call %d sees %v earlier events, want %v", i, got, c.earlier)
		}
	}
}

func TestAnInlineCallThatCannotBeDecidedSaysWhy(t *testing.T) {
	s := start(t)
	acme := s.furnish("acme", "thing")
	s.want(202, "PUT "+acme+"/jobs/strict", `{"rules":"thing.yaml","type_mismatch_mode":"hard_fail_type"}`)
	has(t, s.want(400, "POST "+acme+"/jobs/strict/evaluate", `{"amount":"much"}`).text, "amount", "expected a number")
	has(t, s.want(200, "POST "+acme+"/jobs/strict/evaluate", `{"amount":500}`).text, "BLOCK")

	s.want(200, "PUT "+acme, `{"quotas":{"window_bytes":1}}`)
	s.want(200, "PUT "+acme+"/files/count.yaml", countingRules(1))
	s.want(202, "PUT "+acme+"/jobs/count", `{"rules":"count.yaml"}`)
	has(t, s.want(200, "POST "+acme+"/jobs/count/evaluate", `{"card":"a","ts":1700000000000}`).text, "WINDOW_STATE_FULL")
}

// mostCounted is where the score of countingRules stops.
const mostCounted = 12

// countingRules give as the score the number of the card's earlier events.
func countingRules(version int) string {
	rules := fmt.Sprintf("schema_version: \"2.1\"\ntime: {field: ts}\nruleset:\n  name: count\n  version: \"%d\"\n  rules:\n", version)
	for n := 1; n <= mostCounted; n++ {
		rules += fmt.Sprintf("    - {id: r%d, weight: 1, conditions: {window: {entity_field: card, function: count, duration_seconds: 3600, op: gte, value: %d}}}\n", n, n)
	}
	return rules
}
