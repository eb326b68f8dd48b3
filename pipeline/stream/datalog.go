package stream

import (
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/words"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

const (
	// repeatAfter is how long the log stays quiet about a trouble that it has named.
	repeatAfter = time.Minute
	// absentAfter is how many records must lack a field before that is news.
	absentAfter = 1000
)

// dataLog logs what is wrong with the data as it happens, at a bounded rate.
type dataLog struct {
	plan *plan

	// The sink's goroutine owns these.
	left     int
	refilled time.Time

	// review owns this.
	mentions map[[2]string]mention
}

// mention is when the log last named a finding.
type mention struct {
	count int64
	at    time.Time
}

func (l *dataLog) badMessage(work *pipeline.Work, fault *pipeline.Fault) {
	if now := time.Now(); now.Sub(l.refilled) >= repeatAfter {
		l.left, l.refilled = l.plan.MaxErrorSamples, now
	}
	if l.left <= 0 {
		return
	}
	l.left--
	log := work.Log(fault.Message)
	l.plan.Logger.Warn("bad message", "topic", log.Topic, "partition", log.Partition, "offset", fault.MessageOffset,
		"code", fault.Code, "field", fault.Field, "reason", fault.Reason, "fate", l.plan.fate)
}

// review logs the findings that are new, and those that have grown since their
// last mention, if that was long enough ago or this is the last chance.
func (l *dataLog) review(stats pipeline.Stats, more []words.Finding, last bool) {
	findings := append(words.Findings(&stats, last || stats.Decided >= absentAfter, settings.Flags), more...)
	for code, n := range stats.Faults {
		findings = append(findings, words.Finding{Kind: "rejected", Name: code, Count: n, Text: words.Plural(n, "record") + " rejected so far as " + code})
	}
	for _, topic := range stats.Unreadable {
		findings = append(findings, words.Finding{Kind: "unreadable", Name: topic, Count: 1, Text: "not one record of " + topic + " could be read so far; check --format"})
	}
	now := time.Now()
	for _, f := range findings {
		key := [2]string{f.Kind, f.Name}
		if before := l.mentions[key]; f.Count != before.count && (last || now.Sub(before.at) >= repeatAfter) {
			l.mentions[key] = mention{f.Count, now}
			l.plan.Logger.Warn(f.Text, "kind", f.Kind, "name", f.Name, "count", f.Count)
		}
	}
}
