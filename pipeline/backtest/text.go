package backtest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// maxLines is the most rules or changes that the text lists.
const maxLines = 12

// WriteText writes a summary for a terminal.
func (r *Result) WriteText(to io.Writer) error {
	var text bytes.Buffer
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	line := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = output.Printable(strings.ReplaceAll(cell, "\t", " "))
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	more := func(all int) {
		if all > maxLines {
			line(fmt.Sprintf("and %d more; --json lists all", all-maxLines))
		}
	}
	line(r.headline() + ".")
	for _, sentence := range r.gist() {
		line(sentence)
	}
	line()
	line("", "A", "B", "CHANGE")
	for _, d := range r.Decisions {
		line(d.Decision, number(d.A.Records), number(d.B.Records), signed(d.B.Records-d.A.Records))
	}
	if t := r.Timers; t != nil {
		line("timers", number(t.A), number(t.B), signed(t.B-t.A))
	}
	line("matched", percent(r.FireRateA), percent(r.FireRateB), points(&r.FireRateA, &r.FireRateB))
	if r.Accuracy != nil {
		line("precision", maybePercent(r.PrecisionA), maybePercent(r.PrecisionB), points(r.PrecisionA, r.PrecisionB))
		line("recall", maybePercent(r.RecallA), maybePercent(r.RecallB), points(r.RecallA, r.RecallB))
	}
	for _, row := range r.amountRows() {
		line(row[:]...)
	}
	if len(r.Changes) > 0 {
		line()
		line("A → B", "RECORDS", "FIRST")
	}
	for _, c := range r.Changes[:min(len(r.Changes), maxLines)] {
		title, first := c.From+" → "+c.To, undefined
		if aside := c.aside(); aside != "" {
			title = c.From + ", " + aside
		}
		if len(c.Samples) > 0 {
			first = c.Samples[0].place()
			for _, path := range r.fields {
				first += " " + path + "=" + string(c.Samples[0].Fields[path])
			}
		}
		line(title, number(c.Records), human.Clip(first, maxQuoted))
	}
	more(len(r.Changes))

	rules, precision := r.drivers(), ""
	if r.Accuracy != nil {
		precision = "PRECISION"
	}
	if len(rules) > 0 {
		line()
		line("RULE", "STATUS", "MATCHES", "GAINED", "LOST", "WINS", precision)
	}
	for _, rule := range rules[:min(len(rules), maxLines)] {
		if r.Accuracy != nil {
			precision = rule.pair((*RuleSide).precision)
		}
		line(rule.ID, rule.Status, rule.pair((*RuleSide).matches), number(rule.Gained), number(rule.Lost), rule.pair((*RuleSide).wins), precision)
	}
	more(len(rules))
	flushed := w.Flush()
	_, err := text.WriteTo(to)
	return cmp.Or(flushed, err)
}
