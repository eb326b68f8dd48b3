package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/exposition"
)

func (c Sources) collect(out chan<- prometheus.Metric) {
	s := scrape(out)
	var known names
	if c.Rules != nil {
		known = s.rules(c.Rules)
	}
	if c.Stats != nil {
		s.stats(c.Stats(), known)
	}
	if c.Queue != nil {
		batches, bytes := c.Queue()
		s.family("queue_batches", "Batches that are read and not yet confirmed.")(float64(batches))
		s.family("queue_bytes", "Input that the queued batches stand for.")(float64(bytes))
	}
	if c.Transport != nil {
		s.transport(c.Transport())
	}
	if c.Windows != nil {
		s.windows(c.Windows())
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) family(name, help string, labels ...string) exposition.Family {
	return exposition.NewFamily(s, name, help, labels...)
}

// names are those of the rule set in force. Their series start at zero, since a
// rate misses the first step of a series that does not.
type names struct{ rules, labels, fields, plugins, models []string }

func (s scrape) rules(rules *engine.Rules) names {
	status := rules.Status()
	set := status.Ruleset
	s.family("ruleset_info", "The rule set in force.", "name", "version", "hash")(1, set.Name(), set.Version(), set.Hash())
	s.family("ruleset_rules", "Enabled rules in force.")(float64(len(set.Rules())))
	s.family("ruleset_loaded_timestamp_seconds", "When the rule set came into force.")(float64(status.Since.UnixMilli()) / 1000)
	s.family("ruleset_behind", "1 while the files hold a version that was refused.")(exposition.Bit(status.Behind))
	entries := s.family("lookup_entries", "Entries of each lookup in force.", "lookup")
	for _, lookup := range set.Lookups() {
		entries(float64(lookup.Entries), lookup.Name)
	}
	loaded, failed := status.Loaded, status.Refused
	reloads := s.family("reloads_total", "New versions of the rules, by result.", "result")
	reloads(float64(loaded), "loaded")
	reloads(float64(failed), "failed")

	known := names{labels: set.Labels(), fields: set.Fields(), plugins: set.Plugins(), models: set.Models()}
	for _, rule := range set.Rules() {
		known.rules = append(known.rules, rule.ID)
	}
	return known
}

func (s scrape) stats(stats pipeline.Stats, known names) {
	s.family("batches_total", "Batches that held records.")(float64(stats.Batches))
	s.family("input_bytes_total", "Bytes of input.")(float64(stats.Bytes))
	s.family("records_total", "Records: decided, rejected or duplicates.")(float64(stats.Records))
	s.family("records_decided_total", "Records that got a decision.")(float64(stats.Decided))
	s.family("records_matched_total", "Decided records that some rule matched.")(float64(stats.Matched))
	s.family("records_rejected_total", "Records that got no decision.")(float64(stats.Rejected))
	s.family("decisions_undelivered_total", "Decisions that their topic can never take.")(float64(stats.Undelivered))
	s.family("records_duplicate_total", "Records that de-duplication left out.")(float64(stats.Duplicates))
	s.family("skipped_total", "Input that is no record, such as tombstones.")(float64(stats.Skipped))
	stage := s.family("stage_seconds_total", "The workers' time, by stage.", "stage")
	stage(stats.Decode.Seconds(), "decode")
	stage(stats.Evaluate.Seconds(), "evaluate")
	stage(stats.Encode.Seconds(), "encode")

	rows := func(t pipeline.Trouble) float64 { return float64(t.Count) }
	byName(s.family("faults_total", "Rejected records, by code.", "code"), nil, stats.Faults, count)
	byName(s.family("decisions_total", "Decisions, by label.", "decision"), known.labels, stats.Decisions, count)
	byName(s.family("rule_matches_total", "Records that each rule matched.", "rule"), known.rules, stats.RuleMatches, count)
	byName(s.family("type_mismatches_total", "Values of a type that the rules cannot use.", "field"), known.fields, stats.Mismatches, rows)
	notes := []string{"no_time", "no_entity", "late"}
	byName(s.family("window_notes_total", "Records that the windows could not place well.", "kind"), notes, stats.WindowNotes, rows)
	byName(s.family("plugin_seconds_total", "The workers' time in each plugin.", "plugin"), known.plugins, stats.PluginTime, time.Duration.Seconds)
	byName(s.family("plugin_failures_total", "Records for which a needed call failed.", "plugin"), known.plugins, stats.PluginFailures, rows)
	byName(s.family("model_failures_total", "Records for which a needed score failed.", "model"), known.models, stats.ModelFailures, rows)

	buckets := map[float64]uint64{}
	for bound, n := range stats.Latency.AtMost {
		buckets[bound.Seconds()] = uint64(n)
	}
	desc := prometheus.NewDesc("sluice_batch_latency_seconds", "Time from reading a batch to the confirmation of its output.", nil, nil)
	s <- prometheus.MustNewConstHistogram(desc, uint64(stats.Latency.Count), stats.Latency.Sum.Seconds(), buckets)
}

func byName[V any](send exposition.Family, known []string, values map[string]V, number func(V) float64) {
	all := map[string]float64{}
	for _, name := range known {
		all[name] = 0
	}
	for name, value := range values {
		all[name] = number(value)
	}
	for name, value := range all {
		send(value, name)
	}
}

func (s scrape) transport(t Transport) {
	s.family("ready", "1 while /readyz answers 200.")(exposition.Bit(t.Ready))
	s.family("kafka_paused", "1 while reading waits for the output.")(exposition.Bit(t.Paused))
	s.family("kafka_messages_total", "Messages read.")(float64(t.Messages))
	s.family("kafka_produced_total", "Decision messages delivered.")(float64(t.Produced))
	s.family("kafka_dead_letters_total", "Dead letters delivered.")(float64(t.DeadLetters))
	s.family("kafka_delivery_errors_total", "Messages that could not be delivered.")(float64(t.DeliveryErrors))
	s.family("kafka_commits_total", "Commits of offsets.")(float64(t.Commits))
	s.family("kafka_rebalances_total", "Changes of the assigned partitions.")(float64(t.Rebalances))
	lag := s.family("kafka_lag", "Offsets still to be done in each assigned partition.", "topic", "partition")
	for partition, n := range t.Lag {
		lag(float64(n), partition.Topic, strconv.Itoa(int(partition.Number)))
	}
}

func (s scrape) windows(w Windows) {
	s.family("window_state_bytes", "Memory of all windows.")(float64(w.Bytes))
	s.family("window_state_limit_bytes", "The most memory that the windows may take.")(float64(w.Limit))
	s.family("window_restore_offsets", "Offsets still to be read again before decisions resume.")(float64(w.Restoring))
	entities := s.family("window_entities", "Entities that each window holds.", "window")
	bytes := s.family("window_bytes", "Memory of each window.", "window")
	warming := s.family("window_warming_seconds", "The part of each window that lies before its first record.", "window")
	for name, status := range w.Each {
		entities(float64(status.Entities), name)
		bytes(float64(status.Bytes), name)
		warming(status.Warming.Seconds(), name)
	}
	byName(s.family("window_split_records_total", "Records whose entity was last seen in another partition.", "entity"), nil, w.Split, count)
	byName(s.family("window_unkeyed_records_total", "Records whose entity does not follow the message key.", "entity"), nil, w.Unkeyed, count)
}

func count(n int64) float64 { return float64(n) }
