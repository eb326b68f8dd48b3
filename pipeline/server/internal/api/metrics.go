package api

import (
	"reflect"
	"strconv"

	"github.com/sluice-rules/sluice/pipeline/internal/metrics"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/tenant"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

func sendTenant(s metrics.Scrape, t *tenant.Tenant) {
	info := t.Info()
	s = s.With("tenant", info.Name)
	limits, usage := reflect.ValueOf(info.Quotas), reflect.ValueOf(info.Usage)
	for _, quota := range settings.InAPI(limits.Type()) {
		s.Send("tenant_quota_limit", limits.FieldByIndex(quota.Index).Int(), quota.APIKey)
		if quota.Is("summed") {
			s.Send("tenant_quota_used", usage.FieldByIndex(quota.Index).Int(), quota.APIKey)
		}
	}
	for _, stream := range t.Streams() {
		s, status := s.With("stream", stream.Name), stream.Status
		s.Send("stream_reading", status.Reading)
		s.Send("stream_failing", status.LastError != "")
		s.Send("stream_jobs", len(status.Jobs))
		s.Send("stream_messages_total", status.Messages)
		s.Send("stream_bytes_total", status.Bytes)
	}
	for _, job := range t.Jobs() {
		// Prometheus keeps the label "job" for itself.
		sendJob(s.With("job_name", job.Name), &job.Status)
	}
}

func sendJob(s metrics.Scrape, status *spec.JobStatus) {
	s.Read(&metrics.Reading{Stats: status.Stats})
	s.Send("job_status", 1, status.Expected, status.Runtime)
	s.Send("job_revision", status.Revision)
	s.Send("job_update_failed", status.UpdateError != "")
	s.Send("job_restarts_total", status.Restarts)
	s.Send("job_records_inline_total", status.Counters.Inline)
	s.Send("job_dropped_total", status.Counters.Dropped)
	for _, input := range status.Inputs {
		s.Send("job_lag", input.Lag, input.Stream)
		s.Send("job_attached", input.State == "attached", input.Stream)
		s.Send("job_buffered_bytes", input.BufferedBytes, input.Stream)
		s.Send("job_gaps", len(input.Gaps), input.Stream)
	}
	for i, window := range status.Windows {
		s.Send("job_window_entities", window.Entities, window.Rule, strconv.Itoa(i))
		s.Send("job_window_bytes", window.Bytes, window.Rule, strconv.Itoa(i))
		s.Send("job_window_warming_seconds", window.WarmingSeconds, window.Rule, strconv.Itoa(i))
	}
	if shadow := status.Shadow; shadow != nil {
		s.Send("job_shadow_compared_total", shadow.Compared, strconv.Itoa(shadow.Revision))
		s.Send("job_shadow_disagreements_total", shadow.Disagreements, strconv.Itoa(shadow.Revision))
	}
}
