package backtest

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"
)

// undefined stands for a figure that has no value.
const undefined = "–"

// number groups the digits of a count in threes.
func number(n int64) string { return grouped(strconv.FormatInt(n, 10)) }

func grouped(digits string) string {
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func signed(n int64) string {
	switch {
	case n > 0:
		return "+" + number(n)
	case n < 0:
		return "−" + number(-n)
	}
	return "0"
}

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// percent never rounds some to none, or most to all.
func percent(share float64) string {
	switch {
	case share == 0 || share == 1:
		return fmt.Sprintf("%.0f%%", 100*share)
	case share < 0.0001:
		return "<0.01%"
	case share < 0.01:
		return fmt.Sprintf("%.2f%%", 100*share)
	case share > 0.999:
		return ">99.9%"
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

func maybePercent(share *float64) string {
	if share == nil {
		return undefined
	}
	return percent(*share)
}

// points gives the step between two shares in percentage points.
func points(a, b *float64) string {
	if a == nil || b == nil {
		return ""
	}
	step := 100 * (*b - *a)
	direction := "up"
	if step < 0 {
		direction = "down"
	}
	step = math.Abs(step)
	switch {
	case step == 0:
		return "no change"
	case step < 0.05:
		return direction + " less than 0.1 points"
	}
	return fmt.Sprintf("%s %.1f points", direction, step)
}

// headline is the result in a sentence.
func (r *Result) headline() string {
	switch {
	case r.Compared == 0:
		return "No record could be compared"
	case r.Changed == 0:
		return "Rules B change no decision in " + counted(r.Compared, "record")
	}
	return fmt.Sprintf("Rules B change the decision on %s of %s (%s)", number(r.Changed), counted(r.Compared, "record"), percent(share(r.Changed, r.Compared)))
}

// gist is what follows the headline: the largest move, and what the labels say.
func (r *Result) gist() (sentences []string) {
	if r.Changed > 0 {
		c := r.Changes[0]
		sentences = append(sentences, fmt.Sprintf("The largest move is %s from %s to %s.", counted(c.Records, "record"), c.From, c.To))
	}
	if r.Labels != nil && r.Labels.Positive > 0 {
		a, b := r.ConfusionA, r.ConfusionB
		sentences = append(sentences, fmt.Sprintf("B catches %s of the %s (A: %s), with %s (A: %s).",
			number(b.TruePositives), counted(r.Labels.Positive, "known positive"), number(a.TruePositives),
			counted(b.FalsePositives, "false alarm"), number(a.FalsePositives)))
	} else if r.Compared > 0 {
		sentences = append(sentences, fmt.Sprintf("B matches %s that A does not, and drops %s that A matches.", counted(r.NewPositives, "record"), number(r.LostPositives)))
	}
	if r.Timers != nil {
		sentences = append(sentences, r.Timers.sentence())
	}
	if r.Labels != nil && r.Labels.Assumed > 0 {
		sentences = append(sentences, fmt.Sprintf("The negatives include %s with no label.", counted(r.Labels.Assumed, "record")))
	}
	if w := r.Weighted; w != nil && r.Changed > 0 {
		sentences = append(sentences, fmt.Sprintf("The changed decisions come to %s of %s in %s.", amount(w.Changed.Amount), amount(w.All.Amount), w.Column))
	}
	if !r.WarmUpUntil.IsZero() {
		sentences = append(sentences, fmt.Sprintf("Records before %s only fill the windows.", r.WarmUpUntil.Format(time.RFC3339)))
	}
	return sentences
}

// aside says what differs in a change that keeps the decision.
func (c *Change) aside() string {
	return [len(kinds)]string{
		newPositive: "newly matched", lostPositive: "no longer matched", otherWinner: "another rule wins", otherScore: "another score or band",
	}[kindIndex(c.Kind)]
}

// drivers returns the rules that differ or that win a changed decision.
func (r *Result) drivers() (rules []Rule) {
	for _, rule := range r.Rules {
		if rule.Status != Unchanged || rule.Changed > 0 {
			rules = append(rules, rule)
		}
	}
	return rules
}

// pair gives one figure of a rule on each side that has the rule.
func (r *Rule) pair(figure func(*RuleSide) string) string {
	if r.A == nil || r.B == nil {
		return figure(cmp.Or(r.A, r.B))
	}
	return figure(r.A) + " → " + figure(r.B)
}

func (s *RuleSide) matches() string {
	if s.Timers > 0 {
		return counted(s.Timers, "timer")
	}
	return number(s.Matches)
}

func (s *RuleSide) wins() string      { return number(s.Wins) }
func (s *RuleSide) precision() string { return maybePercent(s.Precision) }

func (s *Sample) place() string {
	if s.Line > 0 {
		return fmt.Sprintf("%s:%d", s.Source, s.Line)
	}
	return fmt.Sprintf("%s: row %d", s.Source, s.Row)
}
