// Package metrics declares every Prometheus metric of "stream kafka" and of the server, and
// serves them. The tables in docs/operations.md and docs/server.md are made from the one here.
package metrics

import (
	"maps"
	"strconv"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
)

// Command says what serves a metric.
type Command uint8

// The server gives a metric of Both for each job, with job_ before its name.
const (
	Stream Command = 1 << iota
	Server
	Both = Stream | Server
)

// metric is a counter if its name ends in _total, a histogram if its value is one, and else a gauge.
type metric struct {
	in Command
	// name follows "sluice_". labels has spaces between them.
	name, labels, help string
	// read gives what [Scrape.Send] takes as a value.
	read func(*Reading) any
}

// Reading is a run at one moment. Of a server's job it has only Stats.
type Reading struct {
	// Stats has matches and decisions only with the runner's Config.CountMatches.
	pipeline.Stats
	Rules        engine.Status
	Kafka        kafka.Status
	QueueBatches int
	QueueBytes   int64
	// Windows has each by a name of its own. WindowBytes and WindowLimit are those of their budget.
	Windows                  map[string]host.WindowStatus
	WindowBytes, WindowLimit int64
	// Split and Unkeyed count records by the fields of their entity.
	Split, Unkeyed map[string]int64
}

var table = []metric{
	// What the runner counts.
	{Both, "records_total", "", "Records: those decided, those rejected and the duplicates", func(r *Reading) any { return r.Records }},
	{Both, "records_decided_total", "", "Records that got a decision", func(r *Reading) any { return r.Decided }},
	{Both, "records_matched_total", "", "Decided records that some rule matched", func(r *Reading) any { return r.Matched }},
	{Both, "records_rejected_total", "", "Records that were unreadable, or that the rules refused", func(r *Reading) any { return r.Rejected }},
	{Both, "faults_total", "code", "Rejected records, by cause", func(r *Reading) any { return r.Faults }},
	{Both, "records_duplicate_total", "", "Records that de-duplication left out", func(r *Reading) any { return r.Duplicates }},
	{Both, "skipped_total", "", "Input that is no record, such as tombstones", func(r *Reading) any { return r.Skipped }},
	{Both, "input_bytes_total", "", "Bytes of input", func(r *Reading) any { return r.Bytes }},
	{Both, "batches_total", "", "Batches that held records", func(r *Reading) any { return r.Batches }},
	{Both, "decisions_total", "decision", "Decisions on records, including those that a filter leaves out", func(r *Reading) any { return named(r, r.Decisions, (*host.Ruleset).Labels) }},
	{Both, "decisions_undelivered_total", "", "Decisions that their topic or sink can never take", func(r *Reading) any { return r.Undelivered }},
	{Both, "rule_matches_total", "rule", "Records that each rule matched, or its timers, shadow rules too", func(r *Reading) any { return named(r, r.RuleMatches, ruleIDs) }},
	{Both, "timers_total", "", "Decisions of `absent` rules, which are no records", func(r *Reading) any { return r.Timers }},
	{Both, "open_waits", "", "Waits of `absent` rules that are neither closed nor over", func(r *Reading) any { return r.OpenWaits }},
	{Both, "late_expects_total", "", "Records that would have closed a wait, but came after its timer", func(r *Reading) any { return r.LateExpects }},
	{Both, "dropped_waits_total", "", "Open waits that ended without a timer, because new rules lack their rule", func(r *Reading) any { return r.DroppedWaits }},
	{Both, "suppressed_matches_total", "", "Matches that `suppress` took away", func(r *Reading) any { return r.Suppressed }},
	{Both, "type_mismatches_total", "field", "Values of a type that the rules cannot use", func(r *Reading) any { return named(r, r.Mismatches, (*host.Ruleset).Fields) }},
	{Both, "plugin_seconds_total", "plugin", "Time in the plugin's calls, summed over workers", func(r *Reading) any { return named(r, r.PluginTime, (*host.Ruleset).Plugins) }},
	{Both, "plugin_failures_total", "plugin", "Records for which a call that a rule needed failed", func(r *Reading) any { return named(r, r.PluginFailures, (*host.Ruleset).Plugins) }},
	{Both, "model_failures_total", "model", "Records for which a score that a rule needed failed", func(r *Reading) any { return named(r, r.ModelFailures, (*host.Ruleset).Models) }},
	{Both, "window_notes_total", "kind", "Records with `no_time` or `no_entity`, and those that came too `late` for the history that a window needs", func(r *Reading) any { return named(r, r.WindowNotes, windowNotes) }},
	{Both, "stage_seconds_total", "stage", "Time in `decode`, `evaluate` and `encode`, summed over workers", (*Reading).stages},
	{Both, "batch_latency_seconds", "", "Histogram of the time from a batch's entering the queue to the confirmation of its output. Time spent waiting in the source shows as lag instead", func(r *Reading) any { return r.Latency }},

	// The state of `stream kafka`.
	{Stream, "window_entities", "window", "Entities that each window, or the de-duplication, holds", func(r *Reading) any { return each(r.Windows, func(w host.WindowStatus) any { return w.Entities }) }},
	{Stream, "window_bytes", "window", "The window's memory. Windows that share their counts each show all of it", func(r *Reading) any { return each(r.Windows, func(w host.WindowStatus) any { return w.Bytes }) }},
	{Stream, "window_warming_seconds", "window", "How much of the window lies before its first record, in the coldest partition. Above 0 it may count too little", func(r *Reading) any { return each(r.Windows, func(w host.WindowStatus) any { return w.Warming }) }},
	{Stream, "window_state_bytes", "", "The memory of all windows", func(r *Reading) any { return r.WindowBytes }},
	{Stream, "window_state_limit_bytes", "", "`--window-max-mb`. New entities are rejected from seven eighths of it", func(r *Reading) any { return r.WindowLimit }},
	{Stream, "window_restore_offsets", "", "Offsets still to be read again before decisions resume", func(r *Reading) any { return r.Kafka.Restoring }},
	{Stream, "window_split_records_total", "entity", "In partition scope, records whose entity was last seen in another partition", func(r *Reading) any { return r.Split }},
	{Stream, "window_unkeyed_records_total", "entity", "In partition scope, records with no message key, or another than their entity had before", func(r *Reading) any { return r.Unkeyed }},
	{Stream, "queue_batches", "", "Batches that are read and not yet confirmed", func(r *Reading) any { return r.QueueBatches }},
	{Stream, "queue_bytes", "", "The input that the queued batches stand for", func(r *Reading) any { return r.QueueBytes }},
	{Stream, "ruleset_info", "name version hash", "Always 1; names the rule set in force", (*Reading).rulesetInfo},
	{Stream, "ruleset_rules", "", "Enabled rules in force", func(r *Reading) any { return len(r.Rules.Ruleset.Rules()) }},
	{Stream, "ruleset_loaded_timestamp_seconds", "", "When the rule set came into force", func(r *Reading) any { return r.Rules.Since }},
	{Stream, "ruleset_behind", "", "1 while the latest attempt to reload stands refused", func(r *Reading) any { return r.Rules.Behind }},
	{Stream, "lookup_entries", "lookup", "Entries of each lookup in force", (*Reading).lookups},
	{Stream, "reloads_total", "result", "Versions after the first, `loaded` or `failed`", func(r *Reading) any { return map[string]int64{"loaded": r.Rules.Loaded, "failed": r.Rules.Refused} }},
	{Stream, "ready", "", "1 while `/readyz` answers 200", func(r *Reading) any { return r.Kafka.Ready }},
	{Stream, "kafka_lag", "topic partition", "Offsets still to be done, for each partition that this process holds", (*Reading).lag},
	{Stream, "kafka_paused", "", "1 while reading waits for the output", func(r *Reading) any { return r.Kafka.Paused }},
	{Stream, "kafka_messages_total", "", "Messages read", func(r *Reading) any { return r.Kafka.Messages }},
	{Stream, "kafka_produced_total", "", "Decision messages delivered", func(r *Reading) any { return r.Kafka.Produced }},
	{Stream, "kafka_dead_letters_total", "", "Dead letters delivered", func(r *Reading) any { return r.Kafka.DeadLetters }},
	{Stream, "kafka_delivery_errors_total", "", "Messages that could not be delivered", func(r *Reading) any { return r.Kafka.DeliveryErrors }},
	{Stream, "kafka_commits_total", "", "Commits of offsets", func(r *Reading) any { return r.Kafka.Commits }},
	{Stream, "kafka_rebalances_total", "", "Changes of the assigned partitions", func(r *Reading) any { return r.Kafka.Rebalances }},

	// The state of the server, which its package api sends by name.
	{Server, "tenant_quota_limit", "quota", "What each quota allows", nil},
	{Server, "tenant_quota_used", "quota", "What the tenant uses of each quota that adds up", nil},
	{Server, "stream_reading", "", "1 while the stream is read", nil},
	{Server, "stream_failing", "", "1 while the stream's status has an error", nil},
	{Server, "stream_jobs", "", "Jobs that name the stream", nil},
	{Server, "stream_messages_total", "", "Messages read", nil},
	{Server, "stream_bytes_total", "", "Bytes read", nil},
	{Server, "job_status", "expected runtime", "Always 1; the labels give the job's status", nil},
	{Server, "job_revision", "", "The revision in force", nil},
	{Server, "job_update_failed", "", "1 while the job's status has an `update_error`", nil},
	{Server, "job_restarts_total", "", "Starts after a failure", nil},
	{Server, "job_records_inline_total", "", "Records that came through `evaluate`", nil},
	{Server, "job_dropped_total", "", "Messages lost to a full buffer that drops", nil},
	{Server, "job_lag", "stream partition", "Offsets that the job has yet to finish, where the source tells its end", nil},
	{Server, "job_attached", "stream", "1 unless the job is detached from the stream or catching up", nil},
	{Server, "job_buffered_bytes", "stream", "Input that waits for the job", nil},
	{Server, "job_gaps", "stream", "Stretches of the stream that the job's status lists as missed", nil},
	{Server, "job_window_entities", "rule window", "Entities that each window holds", nil},
	{Server, "job_window_bytes", "rule window", "The window's memory", nil},
	{Server, "job_window_warming_seconds", "rule window", "While above 0, the window may count too little", nil},
	{Server, "job_shadow_compared_total", "revision", "Records that the shadow revision has seen", nil},
	{Server, "job_shadow_disagreements_total", "revision", "Records that the shadow revision decides in another way", nil},
}

// named adds a zero for each name that the rules in force have and the counts lack, since
// a rate misses the first step of a series that does not start at zero.
func named[V any](r *Reading, counts map[string]V, names func(*host.Ruleset) []string) map[string]V {
	if r.Rules.Ruleset == nil {
		return counts
	}
	all := map[string]V{}
	for _, name := range names(r.Rules.Ruleset) {
		all[name] = *new(V)
	}
	maps.Copy(all, counts)
	return all
}

func ruleIDs(rules *host.Ruleset) (ids []string) {
	for _, rule := range rules.Rules() {
		ids = append(ids, rule.ID)
	}
	return ids
}

func windowNotes(*host.Ruleset) []string { return []string{"no_time", "no_entity", "late"} }

func (r *Reading) stages() any {
	return map[string]time.Duration{"decode": r.Decode, "evaluate": r.Evaluate, "encode": r.Encode}
}

func (r *Reading) rulesetInfo() any {
	rules := r.Rules.Ruleset
	return []sample{{1, []string{rules.Name(), rules.Version(), rules.Hash()}}}
}

func (r *Reading) lookups() any {
	entries := map[string]int64{}
	for _, lookup := range r.Rules.Ruleset.Lookups() {
		entries[lookup.Name] = int64(lookup.Entries)
	}
	return entries
}

func (r *Reading) lag() any {
	var samples []sample
	for partition, n := range r.Kafka.Lag {
		samples = append(samples, sample{n, []string{partition.Topic, strconv.Itoa(int(partition.Number))}})
	}
	return samples
}
