// Package watch keeps what people want to see of a job, in bounded memory: its
// counters, rates, recent decisions, dead letters, disagreements and log.
package watch

import (
	"cmp"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/words"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// maxChanges bounds the pairs of decisions that a shadow's status tells apart.
const maxChanges = 256

// Job watches one job across its runs and revisions. It is safe for concurrent use,
// and has no goroutine.
type Job struct {
	now    func() time.Time
	logger *slog.Logger
	log    logLines
	pace   pace

	// total has the counts of all runs and inline calls. inline and latest are parts of it,
	// for the inline calls and for the run that began last.
	total   pipeline.Ledger
	inline  *pipeline.Ledger
	latest  atomic.Pointer[pipeline.Ledger]
	dropped atomic.Int64
	// comparison is nil without a shadow revision.
	comparison atomic.Pointer[comparison]

	// mu guards these, and the counts of any comparison.
	mu          sync.Mutex
	rates       rates
	decisions   []spec.Recent // oldest first
	deadLetters []spec.Recent
}

// comparison counts how a shadow revision differs from the one in force.
type comparison struct {
	revision             int
	compared, differing  int64
	timers, shadowTimers int64
	changes              map[change]int64
}

type change struct{ from, to string }

// New returns a watcher whose log also goes to parent, if that is not nil.
func New(parent *slog.Logger) *Job {
	j := &Job{now: time.Now}
	j.inline = j.total.Part()
	j.latest.Store(j.total.Part())
	j.logger = slog.New(slog.NewMultiHandler(slog.NewTextHandler(&j.log, nil), cmp.Or(parent, slog.New(slog.DiscardHandler)).Handler()))
	return j
}

// Logger writes to the job's log.
func (j *Job) Logger() *slog.Logger { return j.logger }

// Ledger is for the runner of the job's inline calls, which needs CountMatches too.
func (j *Job) Ledger() *pipeline.Ledger { return j.inline }

// Dropped counts messages that a full buffer lost.
func (j *Job) Dropped(messages int) { j.dropped.Add(int64(messages)) }

// Shadow starts the comparison with a revision afresh. 0 ends it.
func (j *Job) Shadow(revision int) {
	var c *comparison
	if revision != 0 {
		c = &comparison{revision: revision}
	}
	j.comparison.Store(c)
	j.mu.Lock()
	defer j.mu.Unlock()
	for i := range j.decisions {
		j.decisions[i].Candidate = ""
	}
}

// Fill sets Stats, Counters, Shadow and Warnings.
func (j *Job) Fill(status *spec.JobStatus) {
	inline, total := j.inline.Stats(), j.total.Stats()
	status.Stats = total
	status.Counters = spec.Counters{
		Records: total.Records, Decided: total.Decided, Matched: total.Matched, Rejected: total.Rejected,
		Duplicates: total.Duplicates, Undelivered: total.Undelivered, Skipped: total.Skipped,
		Timers: total.Timers, LateExpects: total.LateExpects, Suppressed: total.Suppressed,
		Dropped: j.dropped.Load(), Inline: inline.Records, Decisions: total.Decisions, RuleMatches: total.RuleMatches,
	}
	status.Warnings, status.Shadow = warnings(new(j.latest.Load().Stats())), nil
	c := j.comparison.Load()
	if c == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	s := &spec.ShadowStatus{Revision: c.revision, Compared: c.compared, Disagreements: c.differing, Timers: c.timers, ShadowTimers: c.shadowTimers}
	for pair, n := range c.changes {
		s.Changes = append(s.Changes, spec.Change{From: pair.from, To: pair.to, Count: n})
	}
	slices.SortFunc(s.Changes, func(a, b spec.Change) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	status.Shadow = s
}

// Decisions returns a sample of recent decisions, newest first, in which rare ones are not crowded out.
func (j *Job) Decisions() []spec.Recent { return j.newestFirst(&j.decisions) }

// DeadLetters returns the latest dead letters, newest first.
func (j *Job) DeadLetters() []spec.Recent { return j.newestFirst(&j.deadLetters) }

func (j *Job) newestFirst(kept *[]spec.Recent) []spec.Recent {
	j.mu.Lock()
	defer j.mu.Unlock()
	list := append([]spec.Recent{}, *kept...)
	slices.Reverse(list)
	return list
}

func add[K comparable](sums *map[K]int64, key K, n int64) {
	if *sums == nil {
		*sums = map[K]int64{}
	}
	(*sums)[key] += n
}

func warnings(stats *pipeline.Stats) (texts []string) {
	for _, finding := range words.Findings(stats, true, spec.Spelling) {
		texts = append(texts, human.Clip(strings.TrimPrefix(finding.Text, "WARNING: "), maxLineBytes))
	}
	return texts
}
