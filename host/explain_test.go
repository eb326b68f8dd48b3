package host_test

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

func TestPropertyExplanations(t *testing.T) {
	eachSeed(t, 15, func(t *testing.T, g *generator) { newTrial(t, g, g.mixedConditions, 25).checkExplanations() })
}

func TestPropertyExplanationsOfValues(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, g *generator) {
		g.strays, g.computes = 0, true
		newTrial(t, g, g.valueConditions(4), 20).checkExplanations()
	})
}

func TestPropertyExplanationsOfPlugins(t *testing.T) {
	eachSeed(t, 1, func(t *testing.T, g *generator) {
		g.plugins = true
		newTrial(t, g, func() []string { return repeated(20, func() string { return g.condition(recordFields, 3) }) }, 12).checkExplanations()
	})
}

// checkExplanations holds the decision, every part of every rule and every text
// that was read against the reference interpreter.
func (c *trial) checkExplanations() {
	rules := c.load("")
	explainer := rules.NewExplainer()
	defer explainer.Close()
	decoder, err := json.Format{}.NewDecoder(codecs.Request{Views: rules.Views()})
	c.must(err)
	rows := c.draw(c.json, len(c.json))
	decoded, err := decoder.Decode(c.Context(), &codecs.Chunk{Messages: [][]byte{ndjsonOf(rows)}})
	c.must(err)
	c.checkExplained(explainer, decoded.Columns, rows)
	rows = c.draw(c.arrow, len(c.arrow))
	c.checkExplained(explainer, c.g.arrowBatch(converted(rows, func(s *sample) any { return s.record })), rows)
}

func (c *trial) checkExplained(explainer *host.Explainer, batch arrow.RecordBatch, rows []*sample) {
	for i, row := range rows {
		x, err := explainer.Explain(c.Context(), batch, i, host.Step{})
		c.must(err)
		want := row.want
		if (x.Rejected != nil) != want.Rejected || (len(x.Mismatches) > 0) != (len(want.mismatches) > 0) {
			c.Fatalf("%#v: got %+v, want %+v\n%s", row.record, x, want, c.source)
		}
		if !want.Rejected {
			winner, matched := "", []string{}
			if want.Winner >= 0 {
				winner = c.file.Ranked()[want.Winner].ID
			}
			for _, rule := range want.Counted {
				matched = append(matched, c.file.Ranked()[rule].ID)
			}
			got := []any{x.Decision, x.Band, x.Score, x.Winner, x.MatchedRules, len(x.Rules)}
			if n := len(x.ScoreSteps); !reflect.DeepEqual(got, []any{want.Label, want.Band, want.Score, winner, matched, len(c.file.Rules) + min(len(c.file.Thresholds), 1)}) ||
				n > 0 && x.ScoreSteps[n-1].Total != want.Score {
				c.Fatalf("%#v: got %+v, want %+v\n%s", row.record, x.Verdict, want, c.source)
			}
		}
		in := &interpreter{file: c.file, mode: c.options.Mismatch, now: sampleNow.UnixMilli(), eventNow: c.options.EventNow, lookups: sampleLookups}
		in.scopes, in.mismatches = []any{row.record}, map[string]int{}
		for _, rule := range x.Rules {
			at := slices.IndexFunc(c.file.Rules, func(r *syntax.Rule) bool { return r.ID == rule.ID })
			if at >= 0 {
				c.checkCondition(in, syntax.OutlineOf(c.file.Rules[at].Condition), rule.Condition)
			}
		}
	}
}

func (c *trial) checkCondition(in *interpreter, o *syntax.Outline, got host.Condition) {
	want := host.Unknown
	switch t := in.condition(o.Cond); {
	case t.isTrue.certain:
		want = host.True
	case t.isFalse.certain:
		want = host.False
	case t.isTrue.hangsOn != nil || t.isFalse.hangsOn != nil:
		want = host.Failed
	}
	if got.Result != want || got.Text == "" {
		c.Fatalf("%#v: line %d, %s: got %s, want %s\n%s", in.scopes, got.Line, got.Text, got.Result, want, c.source)
	}
	for i, read := range o.Reads {
		seen, right := got.Values[i], true
		if f, bare := read.Expr.(*syntax.Field); !bare {
			v := in.typed(read.Expr, function.Any)
			_, failed := v.(failure)
			right = (v == nil || failed) == (seen.Type == "unknown")
		} else {
			switch v := in.value(*f).(type) {
			case nil:
				right = seen.Type == "null" || syntax.HasEach(f.Path) && seen.Type == "array"
			case string:
				right = seen.Value == v || seen.Type == "bytes" || strings.HasSuffix(seen.Value, "...")
			case int64:
				right = seen.Value == strconv.FormatInt(v, 10)
			case bool:
				right = seen.Value == strconv.FormatBool(v)
			}
		}
		if !right {
			c.Fatalf("%#v: line %d, %s: read %+v\n%s", in.scopes, got.Line, got.Text, seen, c.source)
		}
	}
	q, ok := o.Cond.(*syntax.Quantifier)
	if !ok {
		for i, term := range o.Terms {
			c.checkCondition(in, term, got.Terms[i])
		}
		return
	}
	elements, _ := toArray(in.value(q.Field))
	if object, lone := in.value(q.Field).(map[string]any); lone && !q.All {
		elements = []any{object}
	}
	if len(got.Terms) != len(elements) {
		c.Fatalf("%#v: %s has %d terms\n%s", in.scopes, got.Text, len(got.Terms), c.source)
	}
	for _, term := range got.Terms {
		in.scopes = append(in.scopes, elements[*term.Element])
		c.checkCondition(in, o.Terms[0], term)
		in.scopes = in.scopes[:len(in.scopes)-1]
	}
}
