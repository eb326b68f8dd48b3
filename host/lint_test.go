package host_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
)

type lintedText string

func (text lintedText) Read(context.Context, host.FileKind, string) ([]byte, error) {
	return []byte(text), nil
}

func TestLintNamesRulesAndLines(t *testing.T) {
	rules, err := host.Load("r.yaml", host.Options{Resolver: lintedText(`rules:
- {id: weak, conditions: {sql: a > 9}, weight: 5}
- {id: strong, conditions: {sql: a > 5}, action: block}
- {id: again, conditions: {field: a, op: gt, value: 5.0}}
- {id: dead, conditions: {sql: b > 2 AND NOT b > 1}}
- {id: watching, conditions: {sql: a > 10}, shadow: true}
- {id: items, conditions: {sql: "any_match(items, x -> x.price > b)"}}
- {id: self, conditions: {field: c, op: gt_field, other_field: c}}
- {id: few, conditions: {window: {entity_field: c, duration_seconds: 9, op: lt, value: 0}}}`)})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, l := range append(rules.Lint(), rules.LintFields([]string{"b", "items[].price"}, []string{"x.b", "items[].prise"})...) {
		got = append(got, l.Problem("r.yaml").String())
	}
	want := []string{
		`r.yaml:2: rule "weak": never wins: "strong" (line 3) outranks it and matches every record that it does; it still adds 5 to the score`,
		`r.yaml:4: rule "again": has the same condition as "strong" (line 3)`,
		`r.yaml:5: rule "dead": can never match: its tests of "b" exclude each other`,
		`r.yaml:8: rule "self": can never match: it compares "c" with itself`,
		`r.yaml:9: rule "few": can never match: no count, length or distance is below 0`,
		`r.yaml:5: rule "dead": no record has a value for "b", also read by items; did you mean "x.b"?`,
		`r.yaml:7: rule "items": no record has a value for "items[].price"; did you mean "items[].prise"?`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestCurlyQuotesLoadWithAWarning(t *testing.T) {
	rules, err := host.Load("r.yaml", host.Options{Resolver: lintedText(`rules:
- {id: pasted, conditions: {field: a, op: eq, value: “SE”}}
- {id: meant, conditions: {field: a, op: in, values: ["“SE”", l’été, ’]}}`)})
	if err != nil {
		t.Fatal(err)
	}
	const want = `r.yaml:2:54: rule "pasted": "“SE”" is in curly quotes`
	if got := rules.Warnings(); len(got) != 1 || !strings.HasPrefix(got[0].String(), want) {
		t.Errorf("got %v, want %s", got, want)
	}
}

// relatedConditions combine a few tests of two fields, so that many rules repeat,
// imply or contradict each other.
func (g *generator) relatedConditions() []string {
	f, other := pick(g, recordFields...), pick(g, recordFields...)
	tested, fields := []sampleField{f, f, f, other}, slices.Concat(recordFields, g.values)
	if g.computes {
		f = recordFields[0]
		tested[0], tested[1] = pick(g, g.values...), pick(g, g.values...)
		tested[2] = tested[0]
	}
	tests := repeated(8, func() string { return g.test(fields, pick(g, tested...), 1) })
	window := fmt.Sprintf("entity_field: vip, duration_seconds: 86400, value_field: %s, where: %s", f.path, pick(g, tests...))
	for range 3 {
		tests = append(tests, fmt.Sprintf("{window: {%s, function: %s, op: %s, value: %d}}", window,
			pick(g, "count", "count", "max"), pick(g, "gt", "lte", "eq", "neq"), g.IntN(5)-1))
	}
	if g.hints[f.path] == "" {
		// These differ as written, and are alike after coercion or in float32.
		alike := func() string {
			return pick(g, "0.1", "0.10000000001", `"0.1"`, "3", `"3"`, "3.0", "16777216", "16777217", "true", `"true"`, "a", "2026-03-29")
		}
		for range 6 {
			tests = append(tests, fmt.Sprintf("{field: %s, op: %s}", f.path, pick(g,
				"in, values: "+flowList(repeated(1+g.IntN(3), alike)),
				pick(g, "gt", "gte", "lt")+", value: "+pick(g, "0.1", "0.10000000001", "3", "16777216", "16777217"))))
		}
	}
	var combine func(depth int) string
	combine = func(depth int) string {
		c := pick(g, tests...)
		if depth > 0 && g.chance(60) {
			c = fmt.Sprintf("{%s: [%s, %s]}", pick(g, "and", "and", "or"), combine(depth-1), combine(depth-1))
		}
		return fmt.Sprintf(pick(g, "%s", "%s", "{not: %s}"), c)
	}
	return repeated(120, func() string { return combine(2) })
}

func TestPropertyLintIsSound(t *testing.T) {
	kinds := map[string]int{}
	eachSeed(t, 80, func(t *testing.T, g *generator) {
		g.computes = g.strays == 0 && g.chance(50)
		c := &trial{T: t, g: g, source: g.ruleFile(g.relatedConditions)}
		c.options = host.Options{Resolver: c, Mismatch: pick(g, host.Coerce, host.NullOnTypeError), Now: func() time.Time { return sampleNow }}
		rules := c.load("auto")
		lints, shard := rules.Lint(), rules.NewShard()
		defer shard.Close()
		for _, l := range lints {
			kinds[l.Kind]++
		}
		check := func(batch arrow.RecordBatch, records []any) {
			result, err := shard.Evaluate(t.Context(), batch)
			c.must(err)
			c.checkLints(rules, lints, outcomesOf(rules, result), records)
		}
		var records []any
		var ndjson []byte
		for range 200 {
			record := g.record()
			records, ndjson = append(records, record), append(append(ndjson, g.jsonText(inJSON(record))...), '\n')
		}
		check(g.arrowBatch(records), records)
		decoder, err := json.Format{Records: json.Whole}.NewDecoder(codecs.Request{Views: rules.Views()})
		c.must(err)
		batch, err := decoder.Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{ndjson}})
		c.must(err)
		check(batch.Columns, records)
	})
	for _, kind := range []string{"never_matches", "needs_array", "duplicate", "never_wins"} {
		if kinds[kind] == 0 {
			t.Errorf("no case had a lint of kind %s: %v", kind, kinds)
		}
	}
}

func (c *trial) checkLints(rules *host.Ruleset, lints []host.Lint, outcomes []rowOutcome, records []any) {
	index, lines := map[string]int{}, strings.Split("\n"+c.source, "\n")
	for i, rule := range rules.Rules() {
		index[rule.ID] = i
	}
	for row, o := range outcomes {
		for _, l := range lints {
			own, other := slices.Contains(o.Matches, index[l.Rule]), slices.Contains(o.Matches, index[l.OtherRule])
			var wrong bool
			switch l.Kind {
			case "never_matches":
				wrong = own
			case "unused_value":
			case "needs_array":
				wrong = own && !slices.ContainsFunc(recordFields, func(f sampleField) bool {
					return holdsArray(records[row], f.path) && (c.g.computes || strings.Contains(lines[l.Line], f.path))
				})
			case "duplicate":
				wrong = own != other
			default:
				wrong = own && (!other || o.Winner == index[l.Rule])
			}
			if wrong {
				c.Fatalf("%+v\n%s\n%s\nmode %v, hints %v, record %#v", l, lines[l.Line], lines[l.OtherLine], c.options.Mismatch, c.g.hints, records[row])
			}
		}
	}
}

func holdsArray(value any, path string) bool {
	for key := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		if whole, ok := object[path]; ok {
			value = whole
			break
		}
		value, path = object[key], strings.TrimPrefix(path, key+".")
	}
	_, ok := value.([]any)
	return ok
}
