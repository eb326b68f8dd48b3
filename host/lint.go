package host

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/analysis"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Lint is something in a rule file that is valid, but probably not meant.
type Lint struct {
	// Kind is never_matches, needs_array, duplicate, never_wins, unused_value, unchecked or absent_field.
	Kind string `json:"kind"`
	// Rule and Line name the rule at fault. For an absent field that is the first to read it, if any does.
	Rule string `json:"rule,omitempty"`
	Line int    `json:"line,omitempty"`
	// OtherRule and OtherLine name the rule that it repeats or loses to.
	OtherRule string `json:"other_rule,omitempty"`
	OtherLine int    `json:"other_line,omitempty"`
	// File and OtherFile are set for a rule that is in an included file.
	File      string `json:"file,omitempty"`
	OtherFile string `json:"other_file,omitempty"`
	// Field is the field at issue, if one is.
	Field string `json:"field,omitempty"`
	// Rules are the first hundred that read an absent field, and Suggestion is the
	// nearest field that the data has.
	Rules      []string `json:"rules,omitempty"`
	Suggestion string   `json:"suggestion,omitempty"`
	Message    string   `json:"message"`
}

// Problem places the lint in its file, given the name of the root file.
func (l Lint) Problem(file string) Problem {
	return Problem{File: cmp.Or(l.File, file), Line: l.Line, Rule: l.Rule, Message: l.Message, Suggestion: l.Suggestion}
}

// Lint returns the values that nothing uses, the steps of patterns that nothing meets and then, in file order, the rules that can never match, that repeat an
// earlier rule's condition, or that never win. What it says holds for every record
// and every mismatch mode, but it does not find every such rule. Its work is
// bounded; where that cuts it short, the last lint says so.
func (r *Ruleset) Lint() (lints []Lint) {
	used := r.file.UsedValues(r.opts.DedupeKeys)
	for _, v := range r.file.Values {
		if !used[v] {
			lints = append(lints, Lint{Kind: "unused_value", File: r.included(v.File), Line: v.Line, Field: v.Name,
				Message: fmt.Sprintf("no enabled rule and no output uses the value %q, so it is not computed", v.Name)})
		}
	}
	lints = append(lints, r.lintSteps()...)
	for _, flaw := range analysis.Prove(r.file, r.policy.Strongest()) {
		rule := r.file.Rules[flaw.Rule]
		l := Lint{Rule: rule.ID, File: r.included(rule.File), Line: rule.Line, Field: flaw.Field}
		other, field := "", "one value"
		if flaw.Other >= 0 {
			first := r.file.Rules[flaw.Other]
			l.OtherRule, l.OtherFile, l.OtherLine = first.ID, r.included(first.File), first.Line
			other = fmt.Sprintf("%q (line %d)", first.ID, first.Line)
			if first.File != rule.File {
				other = fmt.Sprintf("%q (%s:%d)", first.ID, first.File, first.Line)
			}
		}
		if l.Field != "" {
			field = fmt.Sprintf("%q", l.Field)
		}
		switch flaw.Defect {
		case analysis.Never:
			l.Kind, l.Message = "never_matches", "can never match"
			if l.Field != "" {
				l.Message += ": its tests of " + field + " exclude each other"
			}
		case analysis.Negative:
			l.Kind, l.Message = "never_matches", "can never match: no count, length or distance is below 0"
		case analysis.Itself:
			l.Kind, l.Message = "never_matches", "can never match: it compares "+field+" with itself"
		case analysis.OnlyArrays:
			l.Kind, l.Message = "needs_array", "can match only if "+field+" is an array: no single value passes all its tests"
		case analysis.Duplicate:
			l.Kind, l.Message = "duplicate", "has the same condition as "+other
		case analysis.Beaten:
			if r.policy.ByScore() && rule.Action == syntax.Score {
				continue // It is there for its weight.
			}
			l.Kind, l.Message = "never_wins", "never wins: "+other+" outranks it and matches every record that it does"
			if rule.Weight != 0 {
				l.Message += fmt.Sprintf("; it still adds %g to the score", rule.Weight)
			}
		case analysis.Unchecked:
			l.Kind, l.Message = "unchecked", "this rule and those after it were not compared with the others: the file is too large"
		}
		lints = append(lints, l)
	}
	return lints
}

// LintFields returns a lint for each of [Ruleset.Fields] that some data lacks,
// given the fields that the data has.
func (r *Ruleset) LintFields(absent, present []string) (lints []Lint) {
	const mostNamed, mostKept, mostSuggested = 5, 100, 1000
	readers := analysis.Readers(r.file)
	for i, field := range absent {
		l := Lint{Kind: "absent_field", Field: field, Message: fmt.Sprintf("no record has a value for %q", field)}
		if i < mostSuggested && !slices.Contains(present, field) {
			l.Suggestion = nearestField(field, present)
		}
		rules := readers[field]
		for _, rule := range rules[:min(len(rules), mostKept)] {
			l.Rules = append(l.Rules, r.file.Rules[rule].ID)
		}
		if len(rules) > 0 {
			first := r.file.Rules[rules[0]]
			l.Rule, l.File, l.Line = first.ID, r.included(first.File), first.Line
		}
		if len(rules) > 1 {
			l.Message += ", also read by " + strings.Join(l.Rules[1:min(len(rules), mostNamed)], ", ")
		}
		if len(rules) > mostNamed {
			l.Message += fmt.Sprintf(" and %d more", len(rules)-mostNamed)
		}
		lints = append(lints, l)
	}
	return lints
}

// nearestField finds a field that is spelt much alike, or that lies within an object.
func nearestField(field string, present []string) string {
	if i := slices.IndexFunc(present, func(name string) bool { return strings.HasSuffix(name, "."+field) }); i >= 0 {
		return present[i]
	}
	return human.Nearest(field, present)
}
