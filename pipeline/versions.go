package pipeline

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
)

// A batch is evaluated by up to two rule sets. These index whatever is kept for each.
const (
	deciding  = iota // from Config.Rules
	candidate        // from Config.Candidate
	roles
)

var errRulesClosed = errors.New("the rule set is closed")

// rulesVersion is what a runner makes for one pair of rule sets, which it retains until it
// is replaced and its last task is released. The scratch belongs here and not to the workers,
// so an idle worker holds nothing of a rule set that is gone, and a runner has only as much
// scratch as it has had batches at once.
type rulesVersion struct {
	// Either of sets may be nil.
	sets  [roles]*host.Ruleset
	names [roles]ruleNames
	// views serve both rule sets. decidingViews leave out the candidate's, so that it cannot
	// change which records the rules get.
	views, decidingViews *arrow.Schema

	// users counts the unreleased tasks, and one more while the version is the current one.
	users atomic.Int64

	mu   sync.Mutex
	idle []*scratch // A sync.Pool would drop some, but their shards must be closed.
}

// newRulesVersion fails if one of the rule sets is closed.
func newRulesVersion(sets [roles]*host.Ruleset) (*rulesVersion, error) {
	v := &rulesVersion{decidingViews: arrow.NewSchema(nil, nil)}
	for role, rules := range sets {
		if rules == nil {
			continue
		}
		if !rules.Retain() {
			return nil, errors.Join(errRulesClosed, v.close())
		}
		v.sets[role], v.names[role] = rules, namesOf(rules)
	}
	if rules := sets[deciding]; rules != nil {
		v.decidingViews = rules.Views()
	}
	v.views = v.decidingViews
	if rules := sets[candidate]; rules != nil {
		v.views = JoinViews(v.views, rules.Views())
	}
	v.users.Store(1)
	return v, nil
}

func (v *rulesVersion) close() (err error) {
	for _, s := range v.idle {
		err = errors.Join(err, s.reset())
	}
	for _, rules := range v.sets {
		if rules != nil {
			err = errors.Join(err, rules.Close())
		}
	}
	return err
}

func (v *rulesVersion) takeScratch() (s *scratch) {
	v.mu.Lock()
	defer v.mu.Unlock()
	n := len(v.idle)
	if n == 0 {
		return new(scratch)
	}
	s, v.idle = v.idle[n-1], v.idle[:n-1]
	return s
}

func (v *rulesVersion) putScratch(s *scratch) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.idle = append(v.idle, s)
}

// rulesVersions follows Config.Rules and Config.Candidate from one rule set to the next.
type rulesVersions struct {
	mu      sync.Mutex
	current *rulesVersion // nil before the first task

	closeErr atomic.Pointer[error] // the first failure to close a version
}

// acquire returns the version for the next task, which must release it.
func (l *rulesVersions) acquire(config *Config) (*rulesVersion, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	sets := config.ruleSets()
	for l.current == nil || l.current.sets != sets {
		next, err := newRulesVersion(sets)
		if err == nil {
			l.release(l.current)
			l.current = next
			break
		}
		// The owner may have replaced and closed a rule set just after it gave it.
		closed := sets
		sets = config.ruleSets()
		if sets == closed {
			return nil, err
		}
	}
	l.current.users.Add(1)
	return l.current, nil
}

func (c *Config) ruleSets() (sets [roles]*host.Ruleset) {
	if c.Rules != nil {
		sets[deciding] = c.Rules()
	}
	if c.Candidate != nil && sets[deciding] != nil {
		sets[candidate] = c.Candidate()
	}
	return sets
}

// release takes nil too.
func (l *rulesVersions) release(v *rulesVersion) {
	if v == nil || v.users.Add(-1) > 0 {
		return
	}
	if err := guard.In("closing a rule set", v.close); err != nil {
		l.closeErr.CompareAndSwap(nil, &err)
	}
}

func (l *rulesVersions) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.release(l.current)
	l.current = nil
	return *cmp.Or(l.closeErr.Load(), new(error))
}
