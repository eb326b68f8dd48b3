// Package metrics shows tenants' jobs, streams and quotas to Prometheus.
// docs/server.md lists the metrics.
package metrics

import (
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-rules/sluice/pipeline/internal/exposition"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// Tenant is a tenant at one moment.
type Tenant struct {
	Info    spec.TenantInfo
	Jobs    []spec.JobInfo
	Streams []spec.StreamInfo
}

// Handler shows those tenants and, if asked, the process, whose load all tenants have a part in.
func Handler(tenants []Tenant, process bool) http.Handler {
	collect := func(out chan<- prometheus.Metric) {
		series{out: out, families: map[string]exposition.Family{}}.tenants(tenants)
	}
	return exposition.Handler(collect, exposition.Options{Process: process})
}

func (s series) tenants(tenants []Tenant) {
	for _, t := range tenants {
		tenant := s.with("tenant", t.Info.Name)
		tenant.quotas(t.Info)
		for _, stream := range t.Streams {
			tenant.with("stream", stream.Name).stream(stream.Status)
		}
		for _, job := range t.Jobs {
			// Prometheus keeps the label "job" for itself.
			tenant.with("job_name", job.Name).job(job.Status)
		}
	}
}

// series is a set of labels.
type series struct {
	out           chan<- prometheus.Metric
	families      map[string]exposition.Family
	names, values []string
}

func (s series) with(name, value string) series {
	n := len(s.names)
	s.names, s.values = append(s.names[:n:n], name), append(s.values[:n:n], value)
	return s
}

func (s series) family(name, help string) exposition.Family {
	if s.families[name] == nil {
		s.families[name] = exposition.NewFamily(s.out, name, help, s.names...)
	}
	return s.families[name]
}

func (s series) send(name, help string, value int64) {
	s.family(name, help)(float64(value), s.values...)
}

func (s series) flag(name, help string, value bool) {
	s.family(name, help)(exposition.Bit(value), s.values...)
}

// summed are the quotas that have a use as well as a limit.
var summed = map[string]bool{
	"jobs": true, "plugin_memory_bytes": true, "buffered_bytes": true, "window_bytes": true,
	"rules": true, "lookup_entries": true, "disk_bytes": true, "events_per_second": true,
}

func (s series) quotas(info spec.TenantInfo) {
	limits, usage := reflect.ValueOf(info.Quotas), reflect.ValueOf(info.Usage)
	for i := range limits.NumField() {
		name, _, _ := strings.Cut(limits.Type().Field(i).Tag.Get("json"), ",")
		quota := s.with("quota", name)
		quota.send("tenant_quota_limit", "What each quota allows.", limits.Field(i).Int())
		if summed[name] {
			quota.send("tenant_quota_used", "What the tenant uses of each quota that adds up.", usage.Field(i).Int())
		}
	}
}

func (s series) stream(status spec.StreamStatus) {
	s.flag("stream_reading", "1 while the stream is read.", status.Reading)
	s.flag("stream_failing", "1 while the stream's status has an error.", status.LastError != "")
	s.send("stream_jobs", "Jobs that name the stream.", int64(len(status.Jobs)))
	s.send("stream_messages_total", "Messages read.", status.Messages)
	s.send("stream_bytes_total", "Bytes read.", status.Bytes)
}

func (s series) job(status spec.JobStatus) {
	s.with("expected", status.Expected).with("runtime", status.Runtime).send("job_status", "Always 1; the labels give the job's status.", 1)
	s.send("job_revision", "The revision in force.", int64(status.Revision))
	s.flag("job_update_failed", "1 while the latest revision is one that could not start.", status.UpdateError != "")
	s.send("job_restarts_total", "Starts after a failure.", status.Restarts)

	c := status.Counters
	s.send("job_records_total", "Records: decided, rejected or duplicates.", c.Records)
	s.send("job_records_decided_total", "Records that got a decision.", c.Decided)
	s.send("job_records_matched_total", "Decided records that some rule matched.", c.Matched)
	s.send("job_records_rejected_total", "Records that got no decision.", c.Rejected)
	s.send("job_decisions_undelivered_total", "Decisions that a sink can never take.", c.Undelivered)
	s.send("job_records_duplicate_total", "Records that de-duplication left out.", c.Duplicates)
	s.send("job_records_inline_total", "Records that came through evaluate.", c.Inline)
	s.send("job_skipped_total", "Input that is no record, such as tombstones.", c.Skipped)
	s.send("job_dropped_total", "Messages lost to a full buffer that drops.", c.Dropped)
	for decision, n := range c.Decisions {
		s.with("decision", decision).send("job_decisions_total", "Decisions, by label.", n)
	}
	for rule, n := range c.RuleMatches {
		s.with("rule", rule).send("job_rule_matches_total", "Records that each rule matched.", n)
	}
	for _, input := range status.Inputs {
		in := s.with("stream", input.Stream)
		in.flag("job_attached", "1 while the job is level with the stream.", input.State == "attached")
		in.send("job_buffered_bytes", "Input that waits for the job.", input.BufferedBytes)
		in.send("job_gaps", "Stretches of the stream that the job's status lists as missed.", int64(len(input.Gaps)))
	}
	for i, window := range status.Windows {
		w := s.with("rule", window.Rule).with("window", strconv.Itoa(i))
		w.send("job_window_entities", "Entities that each window holds.", window.Entities)
		w.send("job_window_bytes", "Memory of each window.", window.Bytes)
		w.send("job_window_warming_seconds", "While above 0, the window may count too little.", window.WarmingSeconds)
	}
	if shadow := status.Shadow; shadow != nil {
		candidate := s.with("revision", strconv.Itoa(shadow.Revision))
		candidate.send("job_shadow_compared_total", "Records that the shadow revision has seen.", shadow.Compared)
		candidate.send("job_shadow_disagreements_total", "Records that the shadow revision decides in another way.", shadow.Disagreements)
	}
}
