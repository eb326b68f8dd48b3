package stream

import (
	"log/slog"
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

// journal logs what is wrong with the data as it happens, at a bounded rate.
type journal struct {
	logger *slog.Logger
	fate   string // of a bad message

	// The sink's goroutine owns these.
	budget, left int
	refilled     time.Time

	// review owns this.
	told map[[2]string]telling
}

// telling is the last mention of a finding.
type telling struct {
	count int64
	at    time.Time
}

func newJournal(p *plan) *journal {
	j := &journal{logger: p.Logger, budget: p.MaxErrorSamples, told: map[[2]string]telling{}}
	switch {
	case p.DLQTopic != "":
		j.fate = "goes to " + p.DLQTopic
	case p.stopAtBad:
		j.fate = "stops the run"
	case p.DeadLetterLog != "":
		j.fate = "written to " + p.DeadLetterLog
	default:
		j.fate = "skipped"
	}
	return j
}

func (j *journal) badMessage(work *pipeline.Work, fault *pipeline.Fault) {
	if now := time.Now(); now.Sub(j.refilled) >= repeatAfter {
		j.left, j.refilled = j.budget, now
	}
	if j.left <= 0 {
		return
	}
	j.left--
	log := work.Log(fault.Message)
	j.logger.Warn("bad message", "topic", log.Topic, "partition", log.Partition, "offset", fault.MessageOffset,
		"code", fault.Code, "field", fault.Field, "reason", fault.Reason, "fate", j.fate)
}

// review logs the findings that are new, and those that have grown since their
// last mention, if that was long enough ago or this is the last chance.
func (j *journal) review(stats pipeline.Stats, more []words.Finding, last bool) {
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
		if told := j.told[key]; f.Count != told.count && (last || now.Sub(told.at) >= repeatAfter) {
			j.told[key] = telling{f.Count, now}
			j.logger.Warn(f.Text, "kind", f.Kind, "name", f.Name, "count", f.Count)
		}
	}
}
