package eval

import (
	"fmt"
	"strings"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/words"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// Whole reports whether every piece of the input became a printed decision, and there is no more to tell.
func (r *Report) Whole() bool {
	return r.Rejected == 0 && r.Skipped == 0 && r.Duplicates == 0 && r.Omitted == 0 && r.Timers+r.OpenWaits+r.Suppressed == 0
}

// String gives the totals in a line, such as "5 records: 4 decided (1 matched), 1 rejected".
func (r *Report) String() string {
	line := fmt.Sprintf("%s: %d decided (%d matched", words.Plural(r.Records, "record"), r.Decided, r.Matched)
	if r.Omitted > 0 && r.Timers == 0 {
		line += fmt.Sprintf(", %d left out by --only", r.Omitted)
	}
	line += fmt.Sprintf("), %d rejected", r.Rejected)
	if r.Duplicates > 0 {
		line += ", " + words.Plural(r.Duplicates, "duplicate")
	}
	if r.Skipped > 0 {
		line += fmt.Sprintf("; %d skipped as no record (blank lines, tombstones and the like)", r.Skipped)
	}
	if r.Timers > 0 {
		line += "; " + words.Plural(r.Timers, "timer")
	}
	if r.Omitted > 0 && r.Timers > 0 {
		line += "; " + words.Plural(r.Omitted, "decision") + " left out by --only"
	}
	if r.OpenWaits > 0 {
		line += "; " + words.Plural(r.OpenWaits, "wait") + " still open"
	}
	if r.Suppressed > 0 {
		line += fmt.Sprintf("; %d suppressed", r.Suppressed)
	}
	return line
}

func (o *Options) warnOfIdleOptions(mode output.Mode, console Console) {
	for _, option := range []struct {
		flag string
		idle bool
	}{
		{"--keep", len(o.Keep) > 0 && !mode.Details},
		{"--matched-rules", o.MatchedRules && !mode.Details},
		{"--with-source", o.WithSource && !mode.Details},
		{"--only", len(o.Only) > 0 && !mode.Filters},
	} {
		if option.idle {
			console.warnf("%s has no effect on --output %s", option.flag, mode.Name)
		}
	}
	// The command line passes the default whether or not it was asked for.
	var defaults Engine
	settings.SetDefaults(&defaults)
	if ttl := o.DedupeTTLSeconds; len(o.DedupeKeys) == 0 && ttl != 0 && ttl != defaults.DedupeTTLSeconds {
		console.warnf("--dedupe-ttl-seconds has no effect without --dedupe-key")
	}
	if strings.EqualFold(o.IngestErrorMode, SkipToDeadLetter) && o.DeadLetterLog == "" {
		console.warnf("%s needs --dead-letter-log; without it bad records are only counted", SkipToDeadLetter)
	}
}

// warnOfFindings sums up what went wrong with the data. What no record had, or
// no record was, can be said only of a complete run.
func warnOfFindings(stats *pipeline.Stats, deadLetterLog string, complete bool, console Console) {
	for _, finding := range words.Findings(stats, complete, settings.Flags) {
		console.warnf("%s", finding.Text)
	}
	for _, message := range words.Rejections(stats, deadLetterLog, complete) {
		console.warnf("%s", message)
	}
}
