package syntax

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// rank places the rules and the default in the precedence. It refuses one that
// keeps a rule from winning over a default that is milder.
func (p *parser) rank(decisions *yaml.Node) {
	f := p.file
	f.DefaultRank, _ = listedRank(f.Precedence, f.Default)
	for _, rule := range f.Ranked() {
		rule.Rank = rankOf(f.Precedence, rule)
	}
	mildness := f.defaultAction()
	for _, rule := range f.Ranked() {
		if rule.Rank < f.DefaultRank && rule.Action > mildness && !rule.Shadow {
			key, _ := mapping{decisions}.entry("precedence")
			p.errorf(at(cmp.Or(key, decisions)), "precedence ranks the default %s above %s, so rule %s could never decide; list the mildest label first, "+
				"and give a rule that must override the others a label of its own, listed last", f.Default, rule.Label, quote(rule.ID))
			return
		}
	}
}

// defaultAction returns the action that the default stands for. A label of the file's own
// takes that of a rule which has it. Failing that it is taken for a review, unless it is ranked last.
func (f *File) defaultAction() Action {
	for a := range Block + 1 {
		if a.Label() == f.Default {
			return a
		}
	}
	if i := slices.IndexFunc(f.Rules, func(r *Rule) bool { return r.Label == f.Default }); i >= 0 {
		return f.Rules[i].Action
	}
	if f.Precedence[len(f.Precedence)-1] == f.Default {
		return Approve
	}
	return Review
}

// rankStep leaves room for the unlisted actions on both sides of a listed label.
const rankStep = 16

func listedRank(precedence []string, label string) (int, bool) {
	for i, listed := range slices.Backward(precedence) {
		if listed == label {
			return i * rankStep, true
		}
	}
	return 0, false
}

// rankOf places a rule by its label, else by its action. An unlisted action stands
// just above the nearest milder one that is listed; failing that just below the
// nearest harsher one; and with no action listed, above every label.
func rankOf(precedence []string, rule *Rule) int {
	if r, ok := listedRank(precedence, rule.Label); ok {
		return r
	}
	action := int(rule.Action)
	for milder := action; milder >= 0; milder-- {
		if r, ok := listedRank(precedence, Action(milder).Label()); ok {
			return r + action - milder
		}
	}
	for harsher := action + 1; harsher <= int(Block); harsher++ {
		if r, ok := listedRank(precedence, Action(harsher).Label()); ok {
			return r + action - harsher
		}
	}
	return len(precedence)*rankStep + action
}
