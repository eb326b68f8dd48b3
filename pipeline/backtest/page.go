package backtest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// What the page shows at most, so that it stays readable. The JSON has everything.
const (
	maxDecisions = 8 // the smaller ones share one more row
	maxDrivers   = 12
	maxChanges   = 12
	maxCell      = 300 // bytes of a sample's value
)

// page is a result, laid out for report.html.
type page struct {
	*Result
	Headline, Gist, LeftOutCauses string
	Tiles                         []tile
	Bars                          []decisionRow
	// Top are the rules that drive the change, and Rest all others.
	Top, Rest ruleTable
	Groups    []sampleGroup
	// MoreGroups counts the kinds of change that have no samples on the page.
	MoreGroups int64
	Fields     []string
	Gauges     [2]bars // precision and recall
	Amounts    [][4]string
}

// tile is a headline figure. Tone is good, bad or empty.
type tile struct{ Title, Before, Value, Note, Tone string }

// bars is a figure under A and B, with the widths that draw it.
type bars struct{ A, B, WidthA, WidthB string }

type decisionRow struct {
	Decision
	Bars                   bars
	Step, ShareA, ShareB   string
	PositivesA, PositivesB string
	Cells                  []heatCell
}

// heatCell is a cell of the matrix. Class gives its colour.
type heatCell struct {
	Count
	Class string
}

type ruleTable struct {
	Rows           []ruleRow
	Labels, Charts bool
}

type ruleRow struct {
	Rule
	Gives, Matches, Wins, Precision string
	// The lost bar ends, and the gained bar starts, in the middle of their chart.
	LostStart, LostWidth, GainedWidth string
}

type sampleGroup struct {
	*Change
	Aside string
	Rows  []sampleRow
}

type sampleRow struct {
	*Sample
	Place, Label string
	Values       []string
}

func newPage(r *Result) *page {
	p := &page{Result: r, Headline: r.headline(), Gist: strings.Join(r.gist(), " "), LeftOutCauses: r.LeftOut.causes(), Amounts: r.amountRows()}
	p.layTiles()
	p.layDecisions()
	p.layRules()
	p.laySamples()
	return p
}

// width gives a share of a chart's width. Nothing but zero is too thin to see.
func width(share float64) string {
	if share > 0 {
		share = max(share, 0.005)
	}
	return fmt.Sprintf("%.2f%%", 100*share)
}

func (p *page) layTiles() {
	p.Tiles = []tile{
		{Title: "Decisions changed", Value: number(p.Changed), Note: "of " + counted(p.Compared, "record")},
		{Title: "Matched by a rule", Before: percent(p.FireRateA), Value: percent(p.FireRateB), Note: number(p.MatchedA) + " → " + counted(p.MatchedB, "record")},
	}
	if p.Accuracy == nil {
		p.Tiles = append(p.Tiles,
			tile{Title: "Newly matched", Value: number(p.NewPositives), Note: "by B and not by A"},
			tile{Title: "No longer matched", Value: number(p.LostPositives), Note: "by A and not by B"})
		return
	}
	for i, figure := range [...]struct {
		title string
		a, b  *float64
	}{{"Precision", p.PrecisionA, p.PrecisionB}, {"Recall", p.RecallA, p.RecallB}} {
		t := tile{Title: figure.title, Before: maybePercent(figure.a), Value: maybePercent(figure.b), Note: "cannot be compared"}
		if figure.a != nil && figure.b != nil {
			t.Note, t.Tone = points(figure.a, figure.b), [...]string{"bad", "", "good"}[1+cmp.Compare(*figure.b, *figure.a)]
		}
		p.Tiles = append(p.Tiles, t)
		p.Gauges[i] = bars{t.Before, t.Value, width(*cmp.Or(figure.a, new(0.0))), width(*cmp.Or(figure.b, new(0.0)))}
	}
}

func (p *page) layDecisions() {
	shown := slices.DeleteFunc(slices.Clone(p.Decisions), func(d Decision) bool { return d.A.Records+d.B.Records == 0 })
	if len(shown) > maxDecisions+1 {
		slices.SortStableFunc(shown, func(d, e Decision) int { return cmp.Compare(e.A.Records+e.B.Records, d.A.Records+d.B.Records) })
		others := Decision{Decision: fmt.Sprintf("%d others", len(shown)-maxDecisions)}
		for _, d := range shown[maxDecisions:] {
			others.A.add(d.A)
			others.B.add(d.B)
		}
		shown = append(shown[:maxDecisions], others)
	}
	var longest, hottest int64
	for _, d := range shown {
		longest = max(longest, d.A.Records, d.B.Records)
	}
	for _, d := range shown {
		p.Bars = append(p.Bars, decisionRow{
			Decision: d, Step: signed(d.B.Records - d.A.Records), Cells: make([]heatCell, len(shown)),
			Bars:   bars{number(d.A.Records), number(d.B.Records), width(share(d.A.Records, longest)), width(share(d.B.Records, longest))},
			ShareA: percent(share(d.A.Records, p.Compared)), ShareB: percent(share(d.B.Records, p.Compared)),
			PositivesA: maybePercent(d.A.precision()), PositivesB: maybePercent(d.B.precision()),
		})
	}
	index := func(name string) int {
		return slices.IndexFunc(shown[:len(shown)-1], func(d Decision) bool { return d.Decision == name })
	}
	// Only the shared row can hold changed and unchanged records in one cell.
	changed := map[*heatCell]int64{}
	for _, c := range p.Matrix {
		cell := &p.Bars[(index(c.From)+len(shown))%len(shown)].Cells[(index(c.To)+len(shown))%len(shown)]
		cell.add(c.Count)
		cell.Class = "same"
		if c.From != c.To {
			changed[cell] += c.Records
			hottest = max(hottest, changed[cell])
		}
	}
	for cell, n := range changed {
		cell.Class = fmt.Sprintf("heat%.0f", math.Ceil(4*share(n, hottest)))
	}
}

func (p *page) layRules() {
	p.Top, p.Rest = ruleTable{Labels: p.Labels != nil, Charts: true}, ruleTable{Labels: p.Labels != nil}
	top := p.drivers()
	top = top[:min(len(top), maxDrivers)]
	var longest int64
	for _, rule := range top {
		longest = max(longest, rule.Gained, rule.Lost)
	}
	for i, rule := range p.Rules {
		row := ruleRow{
			Rule: rule, Gives: cmp.Or(rule.B, rule.A).gives(),
			Matches: rule.pair((*RuleSide).matches), Wins: rule.pair((*RuleSide).wins), Precision: rule.pair((*RuleSide).precision),
		}
		if rule.A != nil && rule.A.gives() != row.Gives {
			row.Gives = rule.pair((*RuleSide).gives)
		}
		if i >= len(top) {
			p.Rest.Rows = append(p.Rest.Rows, row)
			continue
		}
		lost := share(rule.Lost, longest) / 2
		row.LostStart, row.LostWidth, row.GainedWidth = width(0.5-lost), width(lost), width(share(rule.Gained, longest)/2)
		p.Top.Rows = append(p.Top.Rows, row)
	}
}

func (s *RuleSide) gives() string {
	if s.Shadow {
		return s.Decision + " (shadow)"
	}
	return s.Decision
}

func (p *page) laySamples() {
	for _, path := range p.fields {
		if path == pipeline.KeepAll {
			path = "Record"
		}
		p.Fields = append(p.Fields, path)
	}
	for i := range p.Changes {
		c := &p.Changes[i]
		if len(c.Samples) == 0 {
			continue
		}
		if len(p.Groups) == maxChanges {
			p.MoreGroups++
			continue
		}
		group := sampleGroup{Change: c, Aside: c.aside()}
		for j := range c.Samples {
			group.Rows = append(group.Rows, p.sampleRow(&c.Samples[j]))
		}
		p.Groups = append(p.Groups, group)
	}
}

func (p *page) sampleRow(s *Sample) sampleRow {
	row := sampleRow{Sample: s, Place: s.place()}
	row.Place = row.Place[strings.LastIndexByte(s.Source, '/')+1:]
	if s.Positive != nil {
		row.Label = [...]string{"negative", "positive"}[bit(*s.Positive)]
	}
	for _, path := range p.fields {
		value := undefined
		if raw := s.Fields[path]; string(raw) != "null" {
			value = output.Printable(human.Clip(string(jsontext.Text(raw)), maxCell))
		}
		row.Values = append(row.Values, value)
	}
	return row
}
