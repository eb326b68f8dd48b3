package plan

import (
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/decide"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// undecided holds the rules that one plugin or model has left without an answer, where
// no on_error gives them one.
type undecided struct {
	rules RowLists
	// rejections has what becomes of each row if those rules could change its label.
	rejections map[int]Rejection
}

// failure is a failed call, with the rejection that it may lead to.
type failure struct {
	Rejection
	culprit int
	onError syntax.OnError
}

// limitCulprit stands for every function that refuses a row as past its limit.
func (p *Plan) limitCulprit() int { return len(p.Plugins) + len(p.Models) }

// failure describes a failed call in a row. A model or a function fails as a plugin does under dead_letter.
func (m *Machine) failure(culprit, row int, reason string) failure {
	f := failure{Rejection{Row: m.start + row, Cause: ModelFailed, Reason: reason}, culprit, syntax.DeadLetter}
	if culprit < len(m.plan.Plugins) {
		f.Cause, f.onError = PluginFailed, m.plan.Plugins[culprit].OnError
	} else if culprit == m.plan.limitCulprit() {
		f.Cause = TooLarge
	}
	if f.onError == syntax.Fail {
		f.Cause = PluginFatal
	}
	return f
}

// settle applies on_error to the rows where root depends on a failed call.
//
// root is the rule's condition, or the where of one of its windows. A row that a
// window cannot count is always rejected, since later rows' labels may depend on it.
// So is one with no de-duplication key, for which rule is noRule.
func (m *Machine) settle(rule int, root *node, rows, matches bitmap.Bits) {
	// Of the calls that a row depends on, f is the one whose on_error is the strictest.
	var row int
	var f failure
	visit := func(culprit int, reason string) {
		m.countFailure(culprit, row, reason)
		if next := m.failure(culprit, row, reason); f.Reason == "" || next.onError > f.onError {
			f = next
		}
	}
	for row = range rows.Rows() {
		m.spend(costRow)
		f = failure{}
		root.blame(m, row, visit)
		if !m.live.Has(row) || rule != noRule && m.plan.shadow[rule] {
			continue
		}
		if rule == noRule || f.onError == syntax.Fail || f.onError == syntax.DeadLetter && root != m.plan.rules[rule] {
			m.live.Clear(row)
			m.out.Rejected = append(m.out.Rejected, f.Rejection)
		}
		if rule == noRule {
			continue
		}
		m.out.Failed.add(f.Row, rule)
		switch {
		case !m.live.Has(row):
		case rule >= m.plan.RuleCount:
			// An output changes no decision.
		case f.onError == syntax.DeadLetter:
			m.out.undecided[f.culprit].add(rule, f.Rejection)
		case f.onError == syntax.Match:
			matches.Set(row)
		}
	}
}

func (u *undecided) add(rule int, rejection Rejection) {
	u.rules.add(rejection.Row, rule)
	if u.rejections == nil {
		u.rejections = map[int]Rejection{}
	}
	if _, ok := u.rejections[rejection.Row]; !ok {
		u.rejections[rejection.Row] = rejection
	}
}

// Conclude follows Run. It rejects the rows whose label an undecided rule could have changed,
// and adds the hits of the score rule.
func (o *Outcome) Conclude(policy *decide.Policy) {
	var open []bitmap.Piece
	for _, u := range o.undecided {
		open = append(open, u.rules...)
	}
	if open == nil && !policy.ByScore() {
		return
	}
	o.winners, o.scores = grown(o.winners, o.Rows), grown(o.scores, o.Rows)
	policy.Decide(o.winners, o.scores, o.Hits)
	if open != nil {
		o.rejectUndecided(policy, policy.Spans(o.Rows, o.Hits, open))
	}
	if policy.ByScore() {
		o.Hits = policy.AppendScoreHits(o.Hits, o.scores)
		o.rules++
	}
	o.finish()
}

// rejectUndecided tries each undecided rule alone, which is enough: whichever of them match, the
// winner is one of them, a threshold within the row's span, or the rule that wins without them.
func (o *Outcome) rejectUndecided(policy *decide.Policy, spans []decide.Span) {
	for _, u := range o.undecided {
		for _, piece := range u.rules {
			for row := range piece.Rows() {
				if rejection, ok := u.rejections[row]; ok && policy.ChangesLabel(int(piece.Set), o.winners[row], o.scores[row], spans[row]) {
					o.Rejected = append(o.Rejected, rejection)
					delete(u.rejections, row)
				}
			}
		}
	}
}

// Undecided reports whether a failure left a rule without an answer in some row.
func (o *Outcome) Undecided(rule int) bool {
	return slices.ContainsFunc(o.undecided, func(u undecided) bool {
		return slices.ContainsFunc(u.rules, func(piece bitmap.Piece) bool { return int(piece.Set) == rule })
	})
}

func (m *Machine) countFailure(culprit, row int, reason string) {
	if m.failed[culprit] == nil {
		m.failed[culprit] = m.arena.None(m.len(m.plan.scopes[0]))
	}
	if m.failed[culprit].Has(row) {
		return
	}
	m.failed[culprit].Set(row)
	switch plugins := len(m.plan.Plugins); {
	case culprit == m.plan.limitCulprit():
		m.out.Functions.add(m.start+row, reason)
	case culprit >= plugins:
		m.out.Models[culprit-plugins].add(m.start+row, reason)
	default:
		m.out.Plugins[culprit].add(m.start+row, reason)
	}
}
