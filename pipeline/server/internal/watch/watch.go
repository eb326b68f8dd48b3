// Package watch keeps what people want to see of a job, in bounded memory: its
// counters, rates, recent decisions, dead letters, disagreements and log.
package watch

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/words"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const (
	// maxStaleNames bounds the counts of rules and labels that earlier revisions had.
	maxStaleNames = 1000
	// maxChanges bounds the pairs of decisions that a shadow's status tells apart.
	maxChanges = 256
)

// Job watches one job across its runs and revisions. It is safe for concurrent use,
// and has no goroutine.
type Job struct {
	now    func() time.Time
	logger *slog.Logger
	log    book
	pace   pace

	mu          sync.Mutex
	runs        []*Run
	counted     spec.Counters // of inline calls and of the runs that have ended
	warnings    []string      // of the run that ended last
	rates       rates
	decisions   []spec.Recent // oldest first
	deadLetters []spec.Recent
	shadow      int
	compared    int64
	differing   int64
	changes     map[change]int64
}

type change struct{ from, to string }

// New returns a watcher whose log also goes to parent, if that is not nil.
func New(parent *slog.Logger) *Job {
	j := &Job{now: time.Now}
	h := &handler{book: &j.log, parent: slog.DiscardHandler}
	if parent != nil {
		h.parent = parent.Handler()
	}
	j.logger = slog.New(h)
	return j
}

// Logger writes to the job's log.
func (j *Job) Logger() *slog.Logger { return j.logger }

// Dropped counts messages that a full buffer lost.
func (j *Job) Dropped(messages int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counted.Dropped += int64(messages)
}

// Shadow starts the comparison with a revision afresh. 0 ends it.
func (j *Job) Shadow(revision int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.shadow, j.compared, j.differing, j.changes = revision, 0, 0, nil
	for _, r := range j.runs {
		for _, t := range r.pending {
			t.compared, t.changes = 0, nil
		}
	}
	for i := range j.decisions {
		j.decisions[i].Candidate = ""
	}
}

// Fill sets Counters, Shadow and Warnings.
func (j *Job) Fill(status *spec.JobStatus) {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.counted
	c.Decisions, c.RuleMatches = maps.Clone(c.Decisions), maps.Clone(c.RuleMatches)
	status.Warnings = nil
	if len(j.runs) == 0 {
		status.Warnings = slices.Clone(j.warnings)
	}
	for _, r := range j.runs {
		if r.stats != nil {
			stats := r.stats()
			addStats(&c, &stats)
			status.Warnings = append(status.Warnings, warnings(&stats)...)
		}
	}
	status.Counters, status.Shadow = c, nil
	if j.shadow == 0 {
		return
	}
	s := &spec.ShadowStatus{Revision: j.shadow, Compared: j.compared, Disagreements: j.differing}
	for pair, n := range j.changes {
		s.Changes = append(s.Changes, spec.Change{From: pair.from, To: pair.to, Count: n})
	}
	slices.SortFunc(s.Changes, func(a, b spec.Change) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	status.Shadow = s
}

// Decisions returns a sample of recent decisions, newest first, in which rare ones are not crowded out.
func (j *Job) Decisions() []spec.Recent {
	j.mu.Lock()
	defer j.mu.Unlock()
	return newestFirst(j.decisions)
}

// DeadLetters returns the latest dead letters, newest first.
func (j *Job) DeadLetters() []spec.Recent {
	j.mu.Lock()
	defer j.mu.Unlock()
	return newestFirst(j.deadLetters)
}

func newestFirst(kept []spec.Recent) []spec.Recent {
	list := append([]spec.Recent{}, kept...)
	slices.Reverse(list)
	return list
}

func addStats(c *spec.Counters, s *pipeline.Stats) {
	c.Records += s.Records
	c.Decided += s.Decided
	c.Matched += s.Matched
	c.Rejected += s.Rejected
	c.Duplicates += s.Duplicates
	c.Undelivered += s.Undelivered
	c.Skipped += s.Skipped
	for label, n := range s.Decisions {
		add(&c.Decisions, label, n)
	}
	for id, n := range s.RuleMatches {
		add(&c.RuleMatches, id, n)
	}
}

func add[K comparable](sums *map[K]int64, key K, n int64) {
	if *sums == nil {
		*sums = map[K]int64{}
	}
	(*sums)[key] += n
}

// forgetStale drops the names that are not live, once there are too many of them.
func forgetStale(sums, live map[string]int64) {
	if len(live) > 0 && len(sums) > len(live)+maxStaleNames {
		maps.DeleteFunc(sums, func(name string, _ int64) bool { return live[name] == 0 })
	}
}

// serverTerms turns advice about flags into advice about what a server has in their place.
var serverTerms = strings.NewReplacer("WARNING: ", "", "--window-max-mb", "the tenant's window_bytes", "a --dedupe-key", "one of the dedupe_keys")

func warnings(stats *pipeline.Stats) (texts []string) {
	for _, finding := range words.Findings(stats, true) {
		texts = append(texts, human.Clip(serverTerms.Replace(finding.Text), maxLineBytes))
	}
	return texts
}
