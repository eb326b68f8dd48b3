package pipeline

import (
	"maps"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/codecs"
)

// Totals are the plain counts of a run. Records is always Decided + Rejected + Duplicates.
type Totals struct {
	// Batches counts the batches that held records.
	Batches int64
	// Bytes is how much input the counts stand for.
	Bytes int64
	// Records counts all records, Decided those with a decision, and Rejected
	// those that were unreadable or refused by the rules.
	Records, Decided, Rejected int64
	// Duplicates counts the records that de-duplication left out.
	Duplicates int64
	// Undelivered counts the decisions that a sink can never take, once for each such sink.
	Undelivered int64
	// Matched counts the decided records that some rule matched.
	Matched int64
	// Skipped counts what the format defines as no record, such as blank lines.
	Skipped int64
	// Decode, Evaluate and Encode are the workers' time in each stage, summed.
	Decode, Evaluate, Encode time.Duration
	// Windows is the part of Evaluate in which one batch of a domain changes its state.
	Windows time.Duration
	// Models is the part of Evaluate that is spent in models.
	Models time.Duration
}

func (t *Totals) add(u Totals) {
	t.Batches += u.Batches
	t.Bytes += u.Bytes
	t.Records += u.Records
	t.Decided += u.Decided
	t.Rejected += u.Rejected
	t.Duplicates += u.Duplicates
	t.Undelivered += u.Undelivered
	t.Windows += u.Windows
	t.Models += u.Models
	t.Matched += u.Matched
	t.Skipped += u.Skipped
	t.Decode += u.Decode
	t.Evaluate += u.Evaluate
	t.Encode += u.Encode
}

// Stats is all that a runner has counted. Rules and fields go by name, so the
// counts carry over a change of rule set. Names that the rules no longer have are
// forgotten once a map holds more than 1,000 of them.
type Stats struct {
	Totals
	// Faults counts the rejected records by code.
	Faults map[string]int64
	// Samples are the first faults, up to Config.MaxSamples. One that stops the
	// run is the run's error instead.
	Samples []Fault
	// RuleMatches counts matches by rule id, if Config.CountMatches is set.
	RuleMatches map[string]int64
	// Decisions counts the decided records by label, if Config.CountMatches is set.
	Decisions map[string]int64
	// Mismatches counts, by field, the values of a type that the rules cannot use.
	Mismatches map[string]Trouble
	// WindowNotes counts the records of each [host.WindowNote.Kind].
	WindowNotes map[string]Trouble
	// PluginFailures counts, by plugin, the rows for which a needed call failed.
	PluginFailures map[string]Trouble
	// ModelFailures counts, by model, the rows for which a needed score could not be had.
	ModelFailures map[string]Trouble
	// PluginTime is the workers' time in the calls of each plugin, summed.
	PluginTime map[string]time.Duration
	// Latency is the time from the source's handing over a batch that holds
	// records to the last sink's confirming it and all before it in its domain.
	Latency Histogram
	// AbsentFields lists, sorted, the fields that rules read and no record had.
	AbsentFields []string
	// Unreadable lists, sorted, the origins that had records and no readable one.
	Unreadable []string
}

// Histogram summarizes durations.
type Histogram struct {
	Count int64
	Sum   time.Duration
	// AtMost counts the durations that do not exceed each of some fixed bounds.
	AtMost map[time.Duration]int64
}

var latencyBounds = [...]time.Duration{
	500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, time.Minute,
}

// maxStaleNames bounds what a run keeps of the rule sets that it has left behind.
const maxStaleNames = 1000

// Trouble is a recurring problem, with its first occurrence.
type Trouble struct {
	Count  int64
	First  Location
	Reason string
}

type namedTrouble struct {
	name string
	Trouble
}

// batchCounts is one batch's share of the stats, counted on the worker.
type batchCounts struct {
	Totals
	readable          bool
	matches           []int64         // parallel to the rules version's ruleIDs
	decisions         []int64         // to its labels
	present           []bool          // to its fields
	pluginTime        []time.Duration // to its plugins
	codes             map[string]int64
	samples           []Fault
	mismatches, notes []namedTrouble
	failures          []namedTrouble
	unscored          []namedTrouble
}

// emptied returns blank counts that reuses the memory of t.
func (t *batchCounts) emptied() batchCounts {
	clear(t.codes)
	return batchCounts{
		matches: t.matches[:0], decisions: t.decisions[:0], present: t.present[:0], pluginTime: t.pluginTime[:0], codes: t.codes,
		samples: t.samples[:0], mismatches: t.mismatches[:0], notes: t.notes[:0], failures: t.failures[:0],
		unscored: t.unscored[:0],
	}
}

// count tallies a batch, which covers the first rows of its result.
func (t *batchCounts) count(b *Batch, e *rulesVersion, decoded *codecs.Batch, rows int, stop *Fault, config *Config) {
	t.Records, t.Rejected, t.Duplicates = int64(b.Records), int64(len(b.Faults)), int64(b.Duplicates)
	t.Decided, t.Batches = t.Records-t.Rejected-t.Duplicates, min(t.Records, 1)
	t.Bytes, t.Skipped = int64(b.Work.Chunk.Bytes), int64(decoded.Skipped)
	t.readable = decoded.Columns.NumRows() > 0
	for i := range b.Faults {
		if t.codes == nil {
			t.codes = map[string]int64{}
		}
		t.codes[b.Faults[i].Code]++
		if i < config.MaxSamples && (stop == nil || b.Faults[i].Row != stop.Row) {
			t.samples = append(t.samples, b.Faults[i].detached())
		}
	}
	if b.Result == nil {
		return
	}
	for _, span := range b.Spans {
		t.Matched += countBits(b.Result.Matched(), span.Start, span.End)
	}
	if config.CountMatches {
		t.decisions = b.Result.AppendLabelCounts(t.decisions, rows)
		t.matches = b.Result.AppendMatchCounts(t.matches, rows)
	}
	for plugin := range e.plugins {
		t.pluginTime = append(t.pluginTime, b.Result.PluginTime(plugin))
	}
	note := func(list []namedTrouble, name string, count, first int, reason string) []namedTrouble {
		// The result's counts would take in the rows after a stop.
		if count == 0 || rows < b.Result.Len() {
			return list
		}
		return append(list, namedTrouble{name, Trouble{int64(count), b.locate(first, decoded.Bad), reason}})
	}
	for i, field := range b.Result.Fields() {
		t.present = append(t.present, field.Present)
		t.mismatches = note(t.mismatches, e.fields[i], field.Mismatches, field.FirstRow, field.FirstReason)
	}
	t.Windows, t.Models = b.Result.WindowTime(), b.Result.ModelTime()
	for _, f := range b.Result.ModelFailures() {
		t.unscored = note(t.unscored, f.Model, f.Rows, f.FirstRow, f.FirstReason)
	}
	for _, n := range b.Result.WindowNotes() {
		t.notes = note(t.notes, n.Kind, n.Rows, n.FirstRow, "")
	}
	for _, f := range b.Result.PluginFailures() {
		t.failures = note(t.failures, f.Plugin, f.Rows, f.FirstRow, f.FirstReason)
	}
}

// ledger sums tallies.
type ledger struct {
	Stats
	present  map[string]bool               // by field
	readable map[string]bool               // by origin
	latency  [len(latencyBounds) + 1]int64 // by the first bound that is not exceeded
	// matches has, in the order of ruleIDs, the counts of the newest rules version that are not
	// yet in RuleMatches. Adding each batch's by name would be dear with many rules.
	matches []int64
	ruleIDs []string
	edition int64 // the number of the newest that was counted
}

// add returns the faults that became samples.
func (l *ledger) add(task *task, maxSamples int) []Fault {
	t, e, origin := &task.counts, task.version, task.work.Origin
	if l.present == nil {
		l.present, l.readable = map[string]bool{}, map[string]bool{}
		l.Faults, l.RuleMatches, l.ModelFailures = map[string]int64{}, map[string]int64{}, map[string]Trouble{}
		l.Mismatches, l.PluginFailures = map[string]Trouble{}, map[string]Trouble{}
		l.Decisions, l.PluginTime, l.WindowNotes = map[string]int64{}, map[string]time.Duration{}, map[string]Trouble{}
	}
	if e.number > l.edition {
		l.turnTo(e)
	}
	for i := range task.outputs {
		t.Undelivered += int64(len(task.outputs[i].Refused))
	}
	l.Totals.add(t.Totals)
	if t.Records > 0 {
		took := time.Since(task.start)
		bucket, _ := slices.BinarySearch(latencyBounds[:], took)
		l.latency[bucket]++
		l.Latency.Sum += took
	}
	if t.Records > 0 && !l.readable[origin] {
		l.readable[origin] = t.readable
	}
	for i, present := range t.present {
		if t.readable && !l.present[e.fields[i]] {
			l.present[e.fields[i]] = present
		}
	}
	if e.number == l.edition && len(t.matches) == len(l.matches) {
		for i, n := range t.matches {
			l.matches[i] += n
		}
	} else {
		addByName(l.RuleMatches, e.ruleIDs, t.matches)
	}
	addByName(l.Decisions, e.labels, t.decisions)
	addByName(l.PluginTime, e.plugins, t.pluginTime)
	for code, n := range t.codes {
		l.Faults[code] += n
	}
	addTroubles(l.WindowNotes, t.notes)
	addTroubles(l.Mismatches, t.mismatches)
	addTroubles(l.PluginFailures, t.failures)
	addTroubles(l.ModelFailures, t.unscored)
	fresh := t.samples[:min(len(t.samples), max(maxSamples-len(l.Samples), 0))]
	l.Samples = append(l.Samples, fresh...)
	return fresh
}

func (l *ledger) turnTo(e *rulesVersion) {
	addByName(l.RuleMatches, l.ruleIDs, l.matches)
	l.edition, l.ruleIDs, l.matches = e.number, e.ruleIDs, make([]int64, len(e.ruleIDs))
	forgetStale(l.RuleMatches, e.ruleIDs)
	forgetStale(l.Decisions, e.labels)
	forgetStale(l.present, e.fields)
	forgetStale(l.Mismatches, e.fields)
	forgetStale(l.PluginFailures, e.plugins)
	forgetStale(l.PluginTime, e.plugins)
	forgetStale(l.ModelFailures, e.models)
}

// forgetStale deletes the keys other than names, if there are too many of them.
func forgetStale[V any](m map[string]V, names []string) {
	if len(m) <= maxStaleNames {
		return
	}
	live := map[string]V{}
	for _, name := range names {
		if v, ok := m[name]; ok {
			live[name] = v
		}
	}
	if len(m)-len(live) > maxStaleNames {
		clear(m)
		maps.Copy(m, live)
	}
}

func addByName[N ~int64](sums map[string]N, names []string, values []N) {
	for i, n := range values {
		if n > 0 {
			sums[names[i]] += n
		}
	}
}

func addTroubles(sums map[string]Trouble, troubles []namedTrouble) {
	for _, t := range troubles {
		if sum, ok := sums[t.name]; ok {
			sum.Count += t.Count
			t.Trouble = sum
		}
		sums[t.name] = t.Trouble
	}
}

func (l *ledger) snapshot() Stats {
	latency := Histogram{Sum: l.Latency.Sum, AtMost: make(map[time.Duration]int64, len(latencyBounds))}
	for i, n := range l.latency {
		latency.Count += n
		if i < len(latencyBounds) {
			latency.AtMost[latencyBounds[i]] = latency.Count
		}
	}
	matches := maps.Clone(l.RuleMatches)
	addByName(matches, l.ruleIDs, l.matches)
	return Stats{
		Totals:         l.Totals,
		Faults:         maps.Clone(l.Faults),
		Samples:        slices.Clone(l.Samples),
		RuleMatches:    matches,
		Decisions:      maps.Clone(l.Decisions),
		PluginTime:     maps.Clone(l.PluginTime),
		Latency:        latency,
		WindowNotes:    maps.Clone(l.WindowNotes),
		Mismatches:     maps.Clone(l.Mismatches),
		PluginFailures: maps.Clone(l.PluginFailures),
		ModelFailures:  maps.Clone(l.ModelFailures),
		AbsentFields:   falseKeys(l.present),
		Unreadable:     falseKeys(l.readable),
	}
}

func falseKeys(m map[string]bool) []string {
	var keys []string
	for key, value := range m {
		if !value {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
