package cases

import (
	"slices"

	"github.com/sluice-rules/sluice/host"
)

// Coverage says which rules, and which conditions inside them, the cases have
// seen both true and false. For a rule, unknown counts as false, since it then
// does not match; for a condition it counts as neither.
type Coverage struct {
	Rules, CoveredRules       int
	Branches, CoveredBranches int
	// Gaps are in file order.
	Gaps []Gap
}

// Gap is a rule, or with Condition a branch of it, that lacks a result.
type Gap struct {
	Rule, Condition     string
	Line                int
	SeenTrue, SeenFalse bool
	// File holds the rule.
	File string
}

// sightings holds the results that a condition and its terms have had.
type sightings struct {
	Gap
	terms []*sightings
}

func (s *sightings) see(c *host.Condition) {
	s.Condition, s.Line = c.Text, c.Line
	s.SeenTrue, s.SeenFalse = s.SeenTrue || c.Result == host.True, s.SeenFalse || c.Result == host.False
	for i := range c.Terms {
		place := i
		if c.Terms[i].Element != nil {
			place = 0
		}
		if place == len(s.terms) {
			s.terms = append(s.terms, &sightings{Gap: Gap{Rule: s.Rule}})
		}
		s.terms[place].see(&c.Terms[i])
	}
}

// tracker holds the sightings of each rule, by id.
type tracker map[string]*sightings

func (t tracker) see(x *host.Explanation) {
	if x.Rejected != nil {
		return
	}
	for _, rule := range x.Rules {
		if t[rule.ID] == nil {
			t[rule.ID] = &sightings{Gap: Gap{Rule: rule.ID}}
		}
		rule.Condition.Result = host.False
		if rule.Matched {
			rule.Condition.Result = host.True
		}
		t[rule.ID].see(&rule.Condition)
	}
}

func (t tracker) coverage(rules []host.Rule) (c Coverage) {
	count := func(g Gap, all, covered *int) {
		*all++
		if g.SeenTrue && g.SeenFalse {
			*covered++
		} else {
			c.Gaps = append(c.Gaps, g)
		}
	}
	for _, rule := range rules {
		var root sightings
		if t[rule.ID] != nil {
			root = *t[rule.ID]
		}
		count(Gap{rule.ID, "", rule.Line, root.SeenTrue, root.SeenFalse, rule.File}, &c.Rules, &c.CoveredRules)
		for open := root.terms; len(open) > 0; open = slices.Concat(open[0].terms, open[1:]) {
			open[0].File = rule.File
			count(open[0].Gap, &c.Branches, &c.CoveredBranches)
		}
	}
	return c
}
