package host_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
)

func TestPropertyByScore(t *testing.T) {
	eachSeed(t, 25, func(t *testing.T, g *generator) {
		g.byScore = true
		c := newTrial(t, g, func() []string { return repeated(6, func() string { return g.condition(recordFields, 1) }) }, 40)
		c.checkShards(150, 1, 65, 150)
		c.checkExplanations()
	})
}

func TestByScore(t *testing.T) {
	shard := shardOf(t, folder{"rules.yaml": `decisions: {by_score: {BLOCK: 2, review: 0.8}}
rules:
- {id: a, action: score, weight: 0.7, conditions: {sql: v > 0}}
- {id: b, action: score, weight: 0.1, conditions: {sql: v > 1}}
- {id: c, action: review, weight: 0, conditions: {sql: v > 2}}
- {id: d, action: score, weight: 5, conditions: {sql: v > 3}}
- {id: e, action: score, score_cap: 1, conditions: {sql: v > 4}}
- {id: score, enabled: false, conditions: {sql: v > 0}}
`}, host.Options{})
	result := evaluated(t, shard, intBatch(0, 1, 2, 3, 4, 5))
	var got []string
	for row := range result.Len() {
		d := result.Decision(row)
		got = append(got, fmt.Sprint(d.Label, d.Rule, d.Band))
	}
	// The labels are APPROVE, SCORE, REVIEW and BLOCK, and rule 5 is score.
	if want := []string{"0 -1 LOW", "1 0 LOW", "2 5 MEDIUM", "2 2 MEDIUM", "3 5 HIGH", "2 2 MEDIUM"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := fmt.Sprint(result.AppendLabelCounts(nil, 5), result.AppendMatchCounts(nil, 6)); got != "[1 1 2 1] [5 4 3 2 1 4]" {
		t.Errorf("the counts of labels and rules are %s", got)
	}
}

func TestByScoreProblems(t *testing.T) {
	for src, want := range map[string]string{
		"decisions: {by_score: {block: 9}}\nrules: [{id: score, conditions: {sql: a}}]":          `rules.yaml:2:9: by_score, on line 1, decides under the id "score"`,
		"decisions: {by_score: {blok: 9}}\nrules: []":                                            `did you mean "block"`,
		"decisions: {by_score: {block: high}}\nrules: []":                                        "a threshold must be a number",
		"decisions: {by_score: {block: 1, BLOCK: 2}}\nrules: []":                                 "has block twice",
		"decisions: {by_score: {block: 9}, precedence: [block, approve]}\nrules: []":             `rule "score" could never decide`,
		"decisions: {by_score: {review: 90, block: 60}}\nrules: [{id: a, conditions: {sql: a}}]": "warning: rules.yaml:1:24: by_score never gives REVIEW",
	} {
		rules, err := host.Load("rules.yaml", host.Options{Resolver: folder{"rules.yaml": src}})
		got := fmt.Sprint(err)
		if err == nil {
			got = "warning: " + fmt.Sprint(rules.Warnings())[1:]
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s, want %s", src, got, want)
		}
	}
}
