package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// tenant is a tenant of a server, with the workload's 40 rules uploaded as rules.yaml.
type tenant struct {
	*server
	path string
}

// newTenant lifts the quotas of number and rate, and leaves those of memory.
func (s *server) newTenant(ctx context.Context, name string, connections ...object) *tenant {
	var grants []object
	for _, c := range connections {
		s.call(ctx, fmt.Sprint("PUT /v1/connections/", c["name"]), c, nil)
		grants = append(grants, object{"connection": c["name"]})
	}
	t := &tenant{s, "/v1/tenants/" + name}
	quotas := object{"jobs": 2 * fanOutJobs, "rules": 100_000, "events_per_second": 100_000_000, "disk_bytes": 10 << 30}
	s.call(ctx, "PUT "+t.path, object{"name": name, "quotas": quotas, "grants": grants}, nil)
	for _, file := range []string{"rules.yaml", "stolen_cards.csv", "bad_networks.csv"} {
		t.upload(ctx, s.data(file))
	}
	return t
}

// call takes a route within the tenant.
func (t *tenant) call(ctx context.Context, route string, body, reply any) {
	t.server.call(ctx, strings.Replace(route, " ", " "+t.path+"/", 1), body, reply)
}

func (t *tenant) upload(ctx context.Context, path string) {
	data := must(os.ReadFile(path))
	t.call(ctx, "PUT files/"+filepath.Base(path), data, nil)
}

// deploy makes a job, with a stream of the same name if there is a source.
func (t *tenant) deploy(ctx context.Context, name, rules string, source object) {
	job := object{"name": name, "rules": rules}
	if source != nil {
		t.call(ctx, "POST streams", object{"name": name, "source": source}, nil)
		job["streams"] = []string{name}
	}
	t.call(ctx, "POST jobs", job, nil)
}

// jobStatus is the part of a job's status that the cases read.
type jobStatus struct {
	Runtime   string `json:"runtime_status"`
	LastError string `json:"last_error"`
	Counters  struct {
		Records, Decided, Dropped int
		RuleMatches               map[string]int `json:"rule_matches"`
	}
}

// await waits until a job runs and has read some records, and fails if it has had an error.
func (t *tenant) await(ctx context.Context, job string, records int) (status jobStatus) {
	t.until(ctx, func() bool {
		status = jobStatus{}
		t.call(ctx, "GET jobs/"+job+"/status", nil, &status)
		if status.LastError != "" {
			failf("job %s: %s", job, status.LastError)
		}
		return status.Runtime == "running" && status.Counters.Records >= records
	})
	return status
}

// expect fails unless the job decided just that many events, with the wanted matches for each rule.
func (s jobStatus) expect(job string, events int, want map[string]int) {
	c := s.Counters
	if c.Records != events || c.Decided != events || c.Dropped != 0 || len(want) == 0 {
		failf("of %d events job %s, of %d rules, read %d, decided %d and dropped %d", events, job, len(want), c.Records, c.Decided, c.Dropped)
	}
	for _, counts := range []map[string]int{want, c.RuleMatches} {
		for id := range counts {
			if c.RuleMatches[id] != want[id] {
				failf("job %s, rule %s: %d matches against %d", job, id, c.RuleMatches[id], want[id])
			}
		}
	}
}
