package plan

import (
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// suppression has the places of a rule and of the pattern of its suppress.
type suppression struct{ rule, pattern int }

// ruleCondition returns the node that is true where a rule matches.
func (c *compiler) ruleCondition(rule *syntax.Rule) *node {
	fallibles := c.fallibles
	root := c.cond(rule.Condition, false)
	if rule.Suppress == nil {
		if c.fallibles > fallibles && !rule.Shadow {
			c.rejecting = append(c.rejecting, root)
		}
		return root
	}
	s := &suppression{rule: len(c.rules)}
	c.suppressions = append(c.suppressions, s)
	return c.junction(false, root, c.node(costKernel, false, dense(func(m *Machine) bitmap.Bits {
		return m.arena.Copy(m.table(m.plan.scopes[0]).All, m.counted.Rows).Remove(m.counted.Patterns[s.pattern].Found)
	})))
}

// planSuppressions follows the rules and outputs. If a call can fail, suppressions come after the
// windows of those, since only then can it be told whether a row may be rejected.
func (c *compiler) planSuppressions() {
	if len(c.suppressions) == 0 || len(c.Plugins)+len(c.Models) == 0 && !c.limited {
		c.rejecting = nil
	} else {
		for _, windows := range c.windowsOf {
			for _, w := range windows {
				c.suppressStage = max(c.suppressStage, c.Windows[w].stage+1)
			}
		}
	}
	for _, root := range c.rejecting {
		root.uses += 2
	}
	if len(c.problems) > 0 {
		// The conditions are planned again here, which would repeat their problems.
		return
	}
	all := c.rules
	for _, s := range c.suppressions {
		// The planner takes the rule that follows c.rules for the one that it is planning.
		rule := c.file.Rules[s.rule]
		c.rule, c.rules = rule.ID, all[:s.rule]
		clear(c.planned)
		s.pattern = c.plannedWindow(rule.Suppress, c.file.IdentityOf(rule.Suppress)).pattern()
	}
	c.rules = all
}

// doubtSuppressions keeps the rows that a failure in another rule may reject from beginning a
// suppression at some stage, since their alerts may never be sent.
func (m *Machine) doubtSuppressions(stage int) {
	if len(m.plan.rejecting) == 0 {
		return
	}
	for i, p := range m.plan.patterns {
		if m.plan.Layout.Patterns[i].Kind != window.Suppress || m.plan.Windows[p.window].stage != stage {
			continue
		}
		step := &m.counted.Patterns[i].Steps[0]
		if !step.Rows.Keep(m.live).Any() {
			continue
		}
		for _, root := range m.plan.rejecting {
			m.addRejectable(step.Doubts, root, step.Rows)
		}
	}
}

// addRejectable adds to dst those of rows on which root depends on a failure that on_error gives no answer for.
func (m *Machine) addRejectable(dst bitmap.Bits, root *node, rows bitmap.Bits) {
	defer m.stack.Rewind(m.stack.Mark())
	for row := range m.temp(m.truth(root, rows).maybe, rows).Keep(rows).Rows() {
		root.blame(m, row, func(culprit int, reason string) {
			if onError := m.failure(culprit, row, reason).onError; onError == syntax.DeadLetter || onError == syntax.Fail {
				dst.Set(row)
			}
		})
	}
}
