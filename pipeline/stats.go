package pipeline

import (
	"slices"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
)

// Totals are the plain counts of a run. Records is always Decided + Rejected + Duplicates.
type Totals struct {
	// Batches counts the batches that held records.
	Batches int64
	// Bytes is how much input the counts stand for, and Messages how many messages, if it came in any.
	Bytes, Messages int64
	// Records counts all records, Decided those with a decision, and Rejected
	// those that were unreadable or refused by the rules.
	Records, Decided, Rejected int64
	// Duplicates counts the records that de-duplication left out.
	Duplicates int64
	// Omitted counts the decisions that a sink's filter left out, and Undelivered those that
	// a sink can never take. Both count a decision once for each such sink.
	Omitted, Undelivered int64
	// Matched counts the decided records that some rule matched.
	Matched int64
	// Skipped counts what the format defines as no record, such as blank lines.
	Skipped int64
	// Timers counts the decisions of timers, which are no records, and Suppressed the matches that suppress took away.
	Timers, Suppressed int64
	// LateExpects and DroppedWaits are the sums of those of [host.Waits].
	LateExpects, DroppedWaits int64
	// OpenWaits is no sum: it is how many waits were open after the last batch, in its domain.
	OpenWaits int64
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
	t.Messages += u.Messages
	t.Records += u.Records
	t.Decided += u.Decided
	t.Rejected += u.Rejected
	t.Duplicates += u.Duplicates
	t.Omitted += u.Omitted
	t.Undelivered += u.Undelivered
	t.Windows += u.Windows
	t.Models += u.Models
	t.Matched += u.Matched
	t.Skipped += u.Skipped
	t.Timers += u.Timers
	t.Suppressed += u.Suppressed
	t.LateExpects += u.LateExpects
	t.DroppedWaits += u.DroppedWaits
	t.Decode += u.Decode
	t.Evaluate += u.Evaluate
	t.Encode += u.Encode
}

// Stats is all that a [Ledger] has counted. Rules and fields go by name, so the
// counts carry over a change of rule set. Names that the rules no longer have are
// forgotten once a map holds more than 1,000 of them.
type Stats struct {
	Totals
	// Faults counts the rejected records by code. Rejections has the first of each too.
	Faults     map[string]int64
	Rejections map[string]Trouble
	// Samples are the first faults, up to Config.MaxSamples. One that stops the
	// run is the run's error instead.
	Samples []Fault
	// RuleMatches counts matches and timers by rule id, if Config.CountMatches is set.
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
	// FunctionFailures counts the rows for which a needed function was past its limit.
	FunctionFailures Trouble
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

// Trouble is a recurring problem, with its first occurrence.
type Trouble struct {
	Count  int64
	First  Location
	Reason string
}

// troubleKind stands for one of the maps of troubles in [Stats].
type troubleKind uint8

const (
	rejection troubleKind = iota
	mismatch
	windowNote
	pluginFailure
	modelFailure
	functionFailure
	troubleKinds
)

type namedTrouble struct {
	kind troubleKind
	name string
	Trouble
}

// batchCounts is what one rule set made of one batch. It is counted on the worker, and
// joins a ledger once the sinks have confirmed the batch.
type batchCounts struct {
	Totals
	readable, tellsOpenWaits bool
	// suppressed is scratch of countSuppressed.
	suppressed []int64
	// These run parallel to the ruleIDs, labels, fields and plugins of [ruleNames].
	matches, decisions []int64
	present            []bool
	pluginTime         []time.Duration

	samples  []Fault
	troubles []namedTrouble
}

// emptied returns blank counts that reuse the memory of c.
func (c *batchCounts) emptied() batchCounts {
	return batchCounts{
		matches: c.matches[:0], decisions: c.decisions[:0], present: c.present[:0], pluginTime: c.pluginTime[:0],
		suppressed: c.suppressed[:0], samples: c.samples[:0], troubles: c.troubles[:0],
	}
}

// count counts a batch, which covers the first rows of its result.
func (c *batchCounts) count(b *Batch, decoded *codecs.Batch, rows int, stop *Fault, config *Config) {
	c.Records, c.Rejected, c.Duplicates = int64(b.Records), int64(len(b.Faults)), int64(b.Duplicates)
	c.Decided, c.Batches = c.Records-c.Rejected-c.Duplicates, min(c.Records, 1)
	c.Bytes, c.Messages, c.Skipped = int64(b.Work.Chunk.Bytes), int64(len(b.Work.Chunk.Messages)), int64(decoded.Skipped)
	c.readable = decoded.Columns.NumRows() > 0
	for i := range b.Faults {
		f := &b.Faults[i]
		if !c.rejectAgain(f.Code) {
			c.troubles = append(c.troubles, namedTrouble{rejection, f.Code, Trouble{1, f.Location, f.Reason}})
		}
		if i < config.MaxSamples && (stop == nil || f.Row != stop.Row) {
			c.samples = append(c.samples, f.detached())
		}
	}
	if b.Result == nil {
		return
	}
	for _, span := range b.Spans {
		c.Matched += countBits(b.Result.Matched(), span.Start, span.End)
	}
	if config.CountMatches {
		c.decisions = b.Result.AppendLabelCounts(c.decisions, rows)
		c.matches = b.Result.AppendMatchCounts(c.matches, rows)
	}
	for plugin := range b.Rules.Plugins() {
		c.pluginTime = append(c.pluginTime, b.Result.PluginTime(plugin))
	}
	c.Windows, c.Models = b.Result.WindowTime(), b.Result.ModelTime()
	c.countTroubles(b, b.Rules, b.Result, rows)
}

func (c *batchCounts) countSuppressed(result *host.Result, rows int) {
	c.suppressed = result.AppendSuppressedCounts(c.suppressed, rows)
	for _, n := range c.suppressed {
		c.Suppressed += n
	}
}

// countCandidate counts only the candidate's troubles.
func (c *batchCounts) countCandidate(b *Batch, rows int) {
	c.readable = b.CandidateResult.Len() > 0
	for _, r := range b.CandidateResult.Rejected() {
		if r.Code != host.Duplicate && !c.rejectAgain(r.Code) {
			c.troubles = append(c.troubles, namedTrouble{rejection, r.Code, Trouble{1, b.Locate(r.Row, b.RowOf(r.Row)), r.Reason}})
		}
	}
	c.countTroubles(b, b.Candidate, b.CandidateResult, rows)
}

// rejectAgain counts a rejection if the batch already has one with that code.
func (c *batchCounts) rejectAgain(code string) bool {
	i := slices.IndexFunc(c.troubles, func(t namedTrouble) bool { return t.name == code })
	if i >= 0 {
		c.troubles[i].Count++
	}
	return i >= 0
}

func (c *batchCounts) countTroubles(b *Batch, rules *host.Ruleset, result *host.Result, rows int) {
	note := func(kind troubleKind, name string, count, first int, reason string) {
		// The result's counts would take in the rows after a stop.
		if count > 0 && rows == result.Len() {
			c.troubles = append(c.troubles, namedTrouble{kind, name, Trouble{int64(count), b.Locate(first, b.RowOf(first)), reason}})
		}
	}
	for i, field := range result.Fields() {
		c.present = append(c.present, field.Present)
		note(mismatch, rules.Fields()[i], field.Mismatches, field.FirstRow, field.FirstReason)
	}
	for _, f := range result.ModelFailures() {
		note(modelFailure, f.Model, f.Rows, f.FirstRow, f.FirstReason)
	}
	failed, first, reason := result.FunctionFailures()
	note(functionFailure, "", failed, first, reason)
	for _, n := range result.WindowNotes() {
		note(windowNote, n.Kind, n.Rows, n.FirstRow, "")
	}
	for _, f := range result.PluginFailures() {
		note(pluginFailure, f.Plugin, f.Rows, f.FirstRow, f.FirstReason)
	}
}
