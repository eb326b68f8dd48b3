package plan

import (
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/decide"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Undecided is a rule that has no answer for a row, because of a failure that no
// on_error turns into one. Its Rejection holds if the answer could change the row's label.
type Undecided struct {
	Rejection
	Rule int
}

// settle applies on_error to the rows where root depends on a failed call. A model
// fails as a plugin does under dead_letter.
//
// root is the rule's condition, or the where of one of its windows. A row that a
// window cannot count is always rejected, since later rows' labels may depend on it.
func (m *Machine) settle(rule int, root *node, rows, matches bitmap.Bits) {
	for row := range rows.Rows() {
		worst, why, cause := syntax.OnError(0), "", PluginFailed
		root.blame(m, row, func(culprit int, reason string) {
			m.countFailure(culprit, row, reason)
			onError, kind := syntax.DeadLetter, ModelFailed
			if culprit < len(m.plan.Plugins) {
				onError, kind = m.plan.Plugins[culprit].OnError, PluginFailed
			}
			if why == "" || onError > worst {
				worst, why, cause = onError, reason, kind
			}
		})
		switch {
		case m.plan.shadow[rule]:
		case worst == syntax.Fail:
			m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: PluginFatal, Reason: why})
		case worst == syntax.DeadLetter && root != m.plan.rules[rule]:
			m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: cause, Reason: why})
		case worst == syntax.DeadLetter:
			m.out.Failed.add(m.start+row, rule)
			m.out.Undecided = append(m.out.Undecided, Undecided{Rejection{Row: m.start + row, Cause: cause, Reason: why}, rule})
		default:
			m.out.Failed.add(m.start+row, rule)
			if worst == syntax.Match {
				matches.Set(row)
			}
		}
	}
}

// RejectUndecided rejects the rows whose label an undecided rule could have changed.
// Trying each rule alone is enough: whichever of them match, the winner is one of
// them or the rule that wins without them.
func (o *Outcome) RejectUndecided(policy *decide.Policy) {
	if len(o.Undecided) == 0 {
		return
	}
	o.winners, o.scores = grown(o.winners, o.Rows), grown(o.scores, o.Rows)
	policy.Decide(o.winners, o.scores, o.Hits)
	for _, u := range o.Undecided {
		if policy.ChangesLabel(u.Rule, o.winners[u.Row]) {
			o.Rejected = append(o.Rejected, u.Rejection)
		}
	}
	o.finish()
}

func (m *Machine) countFailure(culprit, row int, reason string) {
	if m.failed[culprit] == nil {
		m.failed[culprit] = m.arena.None(m.len(m.plan.scopes[0]))
	}
	if m.failed[culprit].Has(row) {
		return
	}
	m.failed[culprit].Set(row)
	if plugins := len(m.plan.Plugins); culprit >= plugins {
		m.out.Models[culprit-plugins].add(m.start+row, reason)
	} else {
		m.out.Plugins[culprit].add(m.start+row, reason)
	}
}
