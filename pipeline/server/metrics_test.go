package server_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// awaitMetrics waits until one scrape has all the lines, and returns it.
func (c client) awaitMetrics(lines ...string) (scrape string) {
	c.t.Helper()
	eventually(c.t, func() error {
		scrape = c.get("/metrics")
		for _, line := range lines {
			if !strings.Contains(scrape, "\nsluice_"+line+"\n") {
				return fmt.Errorf("no line %s in\n%s", line, scrape)
			}
		}
		return nil
	})
	return scrape
}

func TestAJobHasLatencyLagMismatchAndPluginSeries(t *testing.T) {
	s := start(t)
	acme := s.furnish("acme", "j")
	job := acme + "/jobs/j"
	s.want(200, "PUT "+acme+"/files/p.wasm", readFile(t, "../testdata/plugin.wasm"))
	s.want(200, "PUT "+acme+"/files/j.yaml", `plugins: {p: {path: p.wasm, on_error: no_match}}
rules:
  - {id: big, action: block, conditions: {field: n, op: gt, value: 5}}
  - {id: called, action: flag, conditions: {wasm: {plugin: p, function: trap, args: [m]}}}
`)
	s.want(202, "PUT "+job, `{"streams":["j"],"rules":"j.yaml"}`)
	s.await(job, running(2))
	s.want(200, "POST "+acme+"/streams/j/events", `{"n":"x"}`+"\n"+`{"n":"y"}`+"\n"+`{"n":1,"m":1}`)
	s.await(job, func(s spec.JobStatus) bool { return s.Counters.Decided == 3 })

	// The counts outlive the runner, and take in an inline call but no dry run.
	s.want(202, "POST "+job+"/stop", "")
	s.await(job, func(s spec.JobStatus) bool { return s.Runtime == spec.Stopped })
	s.want(200, "POST "+acme+"/streams/j/events", strings.Repeat(`{"n":9}`+"\n", 4))
	s.awaitMetrics(`job_lag{job_name="j",partition="0",stream="j",tenant="acme"} 4`)
	s.want(202, "POST "+job+"/start", "")
	s.await(job, running(2))
	s.want(200, "POST "+job+"/evaluate", `{"n":"z"}`)
	s.want(200, "POST "+job+"/evaluate?dry_run=true", `{"n":"z"}`)

	scrape := s.awaitMetrics(
		`job_lag{job_name="j",partition="0",stream="j",tenant="acme"} 0`,
		`job_records_total{job_name="j",tenant="acme"} 8`,
		`job_records_inline_total{job_name="j",tenant="acme"} 1`,
		`job_type_mismatches_total{field="n",job_name="j",tenant="acme"} 3`,
		`job_plugin_failures_total{job_name="j",plugin="p",tenant="acme"} 1`,
		`job_batch_latency_seconds_count{job_name="j",tenant="acme"} 3`,
		`job_batch_latency_seconds_bucket{job_name="j",tenant="acme",le="+Inf"} 3`)
	for _, name := range []string{"plugin_seconds_total", "batch_latency_seconds_sum"} {
		if !regexp.MustCompile(`\nsluice_job_` + name + `\{.*\} [0.]*[1-9]`).MatchString(scrape) {
			t.Errorf("%s is missing or zero in\n%s", name, scrape)
		}
	}
}
