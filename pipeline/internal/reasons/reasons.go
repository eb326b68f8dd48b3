// Package reasons puts the parts of a [host.Explanation] in words, for "sluice explain"
// and for the failures of "sluice test".
package reasons

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// maxElements is how many elements are shown of an array that no single element settles.
const maxElements = 3

var windowNotes = map[string]string{
	"no_time":   "the record has no time, so its windows are unknown",
	"no_entity": "the record lacks the entity of a window, so that window is unknown",
	"late":      "history that the record needs was let go, so some of its windows are unknown",
}

// WindowNote puts a [host.WindowNote.Kind] in words.
func WindowNote(kind string) string { return cmp.Or(windowNotes[kind], kind) }

// Page holds lines that are safe for a terminal.
type Page struct{ strings.Builder }

// Line adds a line.
func (p *Page) Line(format string, args ...any) {
	p.WriteString(output.Printable(strings.TrimRight(fmt.Sprintf(format, args...), " ")) + "\n")
}

// Notes gives a line for each mismatch, and for each trouble with the windows.
func Notes(x *host.Explanation) string {
	var p Page
	for _, mismatch := range x.Mismatches {
		p.Line("Mismatch  %s: %s", mismatch.Field, mismatch.Reason)
	}
	for _, note := range x.WindowNotes {
		p.Line("Windows   %s", WindowNote(note))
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
	case rule.SuppressedBy != nil:
		status = "is suppressed by its match on " + record(*rule.SuppressedBy)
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
	var p Page
	p.Line("%s (%s, %s) %s", rule.ID, label, place(rule.File, rule.Line), status)
	p.condition(rule.Condition, "")
	return p.String()
}

// place leaves out the root rule file, whose name is "".
func place(file string, line int) string {
	if file == "" {
		return fmt.Sprint("line ", line)
	}
	return fmt.Sprint(file, ":", line)
}

// NamedValue gives a value, its definition and what that read, as lines that are safe for a terminal.
func NamedValue(v host.NamedValue) string {
	var p Page
	p.Line("%s", value(v.Value))
	p.Line("    = %s (%s)", v.Definition, place(v.File, v.Line))
	for _, read := range v.From {
		p.Line("    | %s", value(read))
	}
	return p.String()
}

func (p *Page) condition(c host.Condition, indent string) {
	text := c.Text
	if c.Element != nil {
		text = fmt.Sprintf("element %d: %s", *c.Element, text)
	}
	p.Line("  %4d  %-7s  %s%s", c.Line, c.Result, indent, text)
	const gutter = "                 "
	for _, v := range c.Values {
		p.Line("%s%s  | %s", gutter, indent, value(v))
	}
	if c.Failure != "" && !slices.ContainsFunc(c.Values, func(v host.Value) bool { return v.Problem == c.Failure }) {
		p.Line("%s%s  | %s", gutter, indent, c.Failure)
	}
	for _, step := range c.Steps {
		p.step(step, indent+"  ")
	}
	terms := c.Terms
	if len(terms) > 0 && terms[0].Element != nil {
		i := slices.IndexFunc(terms, func(t host.Condition) bool { return t.Result == c.Result })
		needsAll := strings.HasPrefix(c.Text, "array_all ") && c.Result == host.True || strings.HasPrefix(c.Text, "array_any ") && c.Result == host.False
		terms = terms[:min(len(terms), maxElements)]
		if i >= 0 && !needsAll {
			terms = c.Terms[i : i+1]
		}
	}
	for _, term := range terms {
		p.condition(term, indent+"  ")
	}
}

func value(v host.Value) string { return v.Name + " is " + Spell(v) }

// Spell gives a value, with its problem or its origin.
func Spell(v host.Value) string {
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
	if note := cmp.Or(v.Problem, v.Origin); note != "" {
		text += " (" + note + ")"
	}
	return text
}
