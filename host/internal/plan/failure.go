package plan

import (
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// settle applies on_error to the rows where a rule depends on a failed call. A
// model has no on_error: its rows are rejected.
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
		case worst == syntax.DeadLetter:
			m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: cause, Reason: why})
		default:
			m.out.Failed.add(m.start+row, rule)
			if worst == syntax.Match {
				matches.Set(row)
			}
		}
	}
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
		m.out.Plugins[culprit].Failed.add(m.start+row, reason)
	}
}
