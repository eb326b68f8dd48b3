package pipeline

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
)

// rulesVersion is a rule set's time in a runner, with all that was made for it. The
// scratch belongs here and not to the workers, so an idle worker holds nothing of
// a rule set that is gone, and a runner has only as much as it has had batches at once.
type rulesVersion struct {
	number int64
	// sets are the rules, which are nil in a run without any, and the candidate.
	sets                                     [2]*host.Ruleset
	views                                    *arrow.Schema
	ruleIDs, labels, fields, plugins, models []string

	// deciding are the views of the rules alone, so that a candidate cannot change which records they get.
	deciding *arrow.Schema

	spare spares
	tasks int // those not yet released; guarded by rulesVersions.mu
}

func newRulesVersion(number int64, sets [2]*host.Ruleset) *rulesVersion {
	e := &rulesVersion{number: number, sets: sets, views: arrow.NewSchema(nil, nil)}
	if rules := sets[0]; rules != nil {
		e.views, e.labels, e.fields, e.plugins = rules.Views(), rules.Labels(), rules.Fields(), rules.Plugins()
		e.models = rules.Models()
		for _, rule := range rules.Rules() {
			e.ruleIDs = append(e.ruleIDs, rule.ID)
		}
	}
	e.deciding = e.views
	if sets[1] != nil {
		e.views = JoinViews(e.views, sets[1].Views())
	}
	return e
}

// close frees the shards, once the rules version has no tasks.
func (e *rulesVersion) close() (err error) {
	for _, s := range e.spare.idle {
		err = errors.Join(err, s.reset())
	}
	return err
}

// spares is a pool of scratch. Unlike a sync.Pool it drops none, as shards must be closed.
type spares struct {
	mu   sync.Mutex
	idle []*scratch
}

func (p *spares) take() (s *scratch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := len(p.idle)
	if n == 0 {
		return new(scratch)
	}
	s, p.idle = p.idle[n-1], p.idle[:n-1]
	return s
}

func (p *spares) put(s *scratch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
}

// rulesVersions follows Config.Rules from one rule set to the next.
type rulesVersions struct {
	config *Config

	mu   sync.Mutex
	live []*rulesVersion // oldest first; the last is the current one
	err  error      // the first failure to retire one
}

// acquire returns the rules version for the next task, which must release it.
func (l *rulesVersions) acquire() *rulesVersion {
	l.mu.Lock()
	defer l.mu.Unlock()
	var sets [2]*host.Ruleset
	if l.config.Rules != nil {
		sets[0] = l.config.Rules()
	}
	if l.config.Candidate != nil && sets[0] != nil {
		sets[1] = l.config.Candidate()
	}
	var e *rulesVersion
	if n := len(l.live); n == 0 {
		e = newRulesVersion(1, sets)
		l.live = append(l.live, e)
	} else {
		e = l.live[n-1]
		if e.sets != sets {
			e = newRulesVersion(e.number+1, sets)
			l.live = append(l.live, e)
			l.retireUnused()
		}
	}
	e.tasks++
	return e
}

func (l *rulesVersions) release(e *rulesVersion) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.tasks--
	l.retireUnused()
}

func (l *rulesVersions) retireUnused() {
	for len(l.live) > 1 && l.live[0].tasks == 0 {
		e := shift(&l.live)
		l.err = cmp.Or(l.err, guard.In("the retirement of a rule set", func() error {
			err := e.close()
			for i, rules := range e.sets {
				// A candidate may go on as the rules, and the rules beside another candidate.
				used := slices.Contains(l.live[0].sets[:], rules) || slices.Contains(e.sets[:i], rules)
				if l.config.Retire != nil && rules != nil && !used {
					l.config.Retire(rules)
				}
			}
			return err
		}))
	}
}

func (l *rulesVersions) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.err
	for _, e := range l.live {
		err = errors.Join(err, e.close())
	}
	return err
}
