package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// The text shows this many of the rules that matched and as many of the others,
// and this many elements of an array that no single element settles.
const (
	maxRules    = 20
	maxElements = 3
)

var windowNotes = map[string]string{
	"no_time":      "the record has no time, so its windows are unknown",
	"future_time":  "the record is dated over a day into the future, so its windows are unknown",
	"out_of_order": "the record is a whole window or more older than its entity's latest, and takes that time",
	"seconds":      "the record's time is in early 1970; times are epoch milliseconds, and this looks like seconds",
	"no_entity":    "the record lacks the entity of a window, so that window is unknown",
	"late":         "the record is so late that its history may have expired",
}

// WindowNote puts a [host.WindowNote.Kind] in words.
func WindowNote(kind string) string { return cmp.Or(windowNotes[kind], kind) }

// page holds lines that are safe for a terminal.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(output.Printable(strings.TrimRight(fmt.Sprintf(format, args...), " ")) + "\n")
}

// String gives the report as text: the decision and its reasons, then the rules.
func (r *Report) String() string {
	var p page
	if r.Row != nil {
		p.line("Row       %d (%s)", *r.Row, r.Source)
	}
	switch refusal := r.Rejected; {
	case refusal == nil:
		p.verdict(r.Verdict)
	case refusal.Code == host.Duplicate:
		p.line("Duplicate %s, so this one gets no decision", refusal.Reason)
	default:
		p.line("Rejected  %s", Refusal(refusal))
	}
	p.WriteString(Notes(r.Explanation))
	split := len(r.Rules)
	if i := slices.IndexFunc(r.Rules, func(rule host.RuleExplanation) bool { return !rule.Matched }); i >= 0 {
		split = i
	}
	r.rules(&p, r.Rules[:split], "matched")
	r.rules(&p, r.Rules[split:], "did not match")
	return p.String()
}

func (r *Report) rules(p *page, rules []host.RuleExplanation, that string) {
	hidden := 0
	for i, rule := range rules {
		if won := r.Verdict != nil && rule.ID == r.Winner; i < maxRules || r.chosen || won || rule.Condition.Result == host.Failed {
			p.WriteString("\n" + Rule(rule))
		} else {
			hidden++
		}
	}
	if hidden > 0 {
		p.line("")
		p.line("%d more %s; see one with --rule ID, or all with --json", hidden, that)
	}
}

func (p *page) verdict(v *host.Verdict) {
	p.line("Decision  %s: %s", v.Decision, v.Why)
	p.line("Score     %v", v.Score)
	for i, step := range v.ScoreSteps {
		switch {
		case step.Capped:
			p.line("          %+g %s, capped at %v", step.Weight, step.Rule, step.Total)
		case i < maxRules:
			p.line("          %+g %s", step.Weight, step.Rule)
		case i == maxRules:
			p.line("          and %d more rules", len(v.ScoreSteps)-i)
		}
	}
	p.line("Band      %s: %s", v.Band, v.WhyBand)
}

// Notes gives a line for each mismatch, and for each trouble with the windows.
func Notes(x *host.Explanation) string {
	var p page
	for _, mismatch := range x.Mismatches {
		p.line("Mismatch  %s: %s", mismatch.Field, mismatch.Reason)
	}
	for _, note := range x.WindowNotes {
		p.line("Windows   %s", WindowNote(note))
	}
	return p.String()
}

// Refusal gives the code, the field and the reason of a rejection.
func Refusal(r *host.Refusal) string {
	return strings.Join(slices.DeleteFunc([]string{r.Code, r.Field, r.Reason}, func(s string) bool { return s == "" }), ": ")
}

// Rule gives one rule and its conditions as lines that are safe for a terminal.
func Rule(rule host.RuleExplanation) string {
	status := "did not match"
	switch {
	case rule.Matched && rule.Shadow:
		status = "matched, and changes nothing"
	case rule.Lost != "":
		status = "matched, and lost: " + rule.Lost
	case rule.Matched:
		status = "matched, and won"
	case rule.Condition.Result == host.Failed && !rule.Settled:
		status = "failed"
	case rule.Condition.Result == host.True:
		status = "would match, but the record is rejected"
	}
	if rule.Settled {
		status += "; a call failed, so its on_error settled the rule"
	}
	label := rule.Label
	if rule.Shadow {
		label = "shadow " + label
	}
	var p page
	p.line("%s (%s, line %d) %s", rule.ID, label, rule.Line, status)
	p.condition(rule.Condition, "")
	return p.String()
}

func (p *page) condition(c host.Condition, indent string) {
	text := c.Text
	if c.Element != nil {
		text = fmt.Sprintf("element %d: %s", *c.Element, text)
	}
	p.line("  %4d  %-7s  %s%s", c.Line, c.Result, indent, text)
	const gutter = "                 "
	for _, v := range c.Values {
		p.line("%s%s  | %s", gutter, indent, value(v))
	}
	if c.Failure != "" && !slices.ContainsFunc(c.Values, func(v host.Value) bool { return v.Problem == c.Failure }) {
		p.line("%s%s  | %s", gutter, indent, c.Failure)
	}
	terms := c.Terms
	if len(terms) > 0 && terms[0].Element != nil {
		i := slices.IndexFunc(terms, func(t host.Condition) bool { return t.Result == c.Result })
		needsAll := strings.HasPrefix(c.Text, "array_all ") && c.Result == host.True || strings.HasPrefix(c.Text, "array_any ") && c.Result == host.False
		if terms = terms[:min(len(terms), maxElements)]; i >= 0 && !needsAll {
			terms = c.Terms[i : i+1]
		}
	}
	for _, term := range terms {
		p.condition(term, indent+"  ")
	}
}

func value(v host.Value) string {
	text := v.Value
	switch v.Type {
	case "text":
		text = strconv.Quote(text)
	case "null":
		text = "null or missing"
	case "object", "array":
		text = cmp.Or(text, "an "+v.Type)
	case "bytes", "unknown":
		text = v.Type
	}
	if v.Problem != "" {
		text += " (" + v.Problem + ")"
	}
	return v.Name + " is " + text
}
