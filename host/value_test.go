package host_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/csv"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

var ndjson = json.Format{Records: json.Whole}

// withGuest is a rule file whose plugins are all wasmtest.Guest.
type withGuest struct {
	testing.TB
	source string
}

func (w withGuest) Read(_ context.Context, kind host.FileKind, _ string) ([]byte, error) {
	if kind == host.PluginFile {
		return wasmtest.BuildGo(w, wasmtest.Guest), nil
	}
	return []byte(w.source), nil
}

func loadText(t testing.TB, source string) *host.Ruleset {
	t.Helper()
	rules, err := host.Load("r.yaml", host.Options{Resolver: withGuest{t, source}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { rules.Close() })
	return rules
}

func decodeFor(t testing.TB, rules *host.Ruleset, format codecs.Format, text string) arrow.RecordBatch {
	t.Helper()
	decoder, err := format.NewDecoder(codecs.Request{Views: rules.Views()})
	if err != nil {
		t.Fatal(err)
	}
	batch, err := decoder.Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{[]byte(text)}})
	if err != nil || len(batch.Bad) > 0 {
		t.Fatal(err, batch.Bad)
	}
	return batch.Columns
}

func decideOn(t testing.TB, rules *host.Ruleset, format codecs.Format, text string) *host.Result {
	t.Helper()
	shard := rules.NewShard()
	t.Cleanup(func() { shard.Close() })
	result, err := shard.Evaluate(t.Context(), decodeFor(t, rules, format, text))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// outputLines gives each row's outputs with its caveats, or the code of its rejection.
func outputLines(result *host.Result) (lines []string) {
	for row := range result.Len() {
		line := string(result.AppendOutputsJSON(nil, row))
		for caveat := range host.Caveats {
			if names := result.AppendCaveat(nil, caveat, row); names != nil {
				line += fmt.Sprint(" ", caveat, names)
			}
		}
		lines = append(lines, line)
	}
	for _, r := range result.Rejected() {
		lines[r.Row] = r.Code
	}
	return lines
}

func checkLines(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s\n got %s\nwant %s", what, strings.Join(got, "\n     "), strings.Join(want, "\n     "))
	}
}

func TestOutputs(t *testing.T) {
	const hints = "time: {zone: Asia/Tokyo}\nfields: {t: {type: timestamp, unit: s}, day: {type: timestamp, zone: Pacific/Auckland}, f: {type: float32}}\n"
	for _, c := range [][3]string{
		{`x`, `{"x":9007199254740993} {"x":18446744073709551615} {"x":"a\"\n"} {"x":true} {"x":1.5e300} {}`, `9007199254740993 18446744073709551615 "a\"\n" true 1.5e+300 null`},
		{`x`, `{"x":[1,"a",null,[true]]} {"x":[]}`, `[1,"a",null,[true]] []`},
		{`x[].y`, `{"x":[{"y":1},{},{"y":"a"}]} {"x":{"y":2}} {}`, `[1,null,"a"] [2] null`},
		{`x[].y[]`, `{"x":[{"y":[1,2]},{},{"y":[3]}]}`, `[1,2,3]`},
		{`t`, `{"t":1767225600.25} {"t":"2026-01-01T09:00:00+09:00"}`, `"2026-01-01T00:00:00.25Z" "2026-01-01T00:00:00Z"`},
		{`f`, `{"f":0.1}`, `0.1`},
		{`"'a'"`, `{}`, `"a"`},
		{`0.1 + 0.2`, `{}`, `0.3`},
		{`x * x`, `{"x":1e300} {"x":-3}`, `null 9`},
		{`x > 1`, `{"x":2} {"x":1} {}`, `true false null`},
		{`coalesce(x, y)`, `{"x":1,"y":"a"} {"y":"a"} {"y":false}`, `1 "a" false`},
		{`isodow(coalesce(day, t))`, `{"day":"2026-01-01"} {"t":"2026-01-01T15:00:00Z"}`, `4 5`},
		{`x || TRUE || 1e2 || 'TRUE1e2' || 1.50`, `{"x": "a"}`, `"atrue100TRUE1e21.50"`},
		{`isodow('2026-01-01') || hour('2026-01-01')`, `{}`, `"40"`},
		{`greatest(t, '2026-01-01T00:00:00Z')`, `{"t":0} {}`, `"2026-01-01T00:00:00Z" "2026-01-01T00:00:00Z"`},
		{`CASE WHEN end > start THEN end ELSE case END`, `{"end":2,"start":1} {"case":7}`, `2 7`},
		{`TRY_CAST(x AS DOUBLE)`, `{"x":"1e1"} {"x":"no"} {"x":[1]} {"x":{"a":1}}`, `10 null null null`},
		{`distance_km(0, 0, 0, x)`, `{"x":0}`, `0`},
	} {
		rules := loadText(t, hints+"rules: []\noutputs: [v]\nvalues:\n  v: "+c[0])
		got := strings.Join(outputLines(decideOn(t, rules, ndjson, strings.ReplaceAll(c[1], "} {", "}\n{"))), " ")
		if want := `{"v":` + strings.ReplaceAll(c[2], " ", `} {"v":`) + "}"; got != want {
			t.Errorf("%s of %s\n got %s\nwant %s", c[0], c[1], got, want)
		}
	}
}

func TestOutputsSayTheirTypes(t *testing.T) {
	rules := loadText(t, "fields: {t: {type: timestamp}}\nvalues: {a: x.y, b: a > 1, c: t, d: lower(e), n: abs(a), o: z}\noutputs: [a, b, c, d, n, o, a]\nrules: []")
	want := []host.Output{{"a", host.AnyType, "x.y"}, {"b", host.BooleanType, ""}, {"c", host.TimeType, "t"}, {"d", host.TextType, ""}, {"n", host.NumberType, ""}, {"o", host.AnyType, "z"}}
	if !slices.Equal(rules.Outputs(), want) {
		t.Errorf("got %v", rules.Outputs())
	}
	result := decideOn(t, rules, ndjson, `{"x":{"y":-2},"t":5,"e":"A","z":{"k":1}}`+"\n"+`{"z":[{"k":1}]}`)
	var got []string
	for row := range 2 {
		for output := range want {
			got = append(got, scalarText(result.Output(output, row)))
		}
	}
	checkLines(t, "scalars", got, "number -2", "boolean false", "time 5", `text "a"`, "number 2", "nested", "null", "null", "null", "null", "null", "nested")
}

func TestCellsOfCSVKeepTheirSpelling(t *testing.T) {
	rules := loadText(t, "values: {v: a, w: 'lower(coalesce(b, a))'}\noutputs: [v, w]\nrules: []")
	cells, err := csv.NewFormat(csv.Options{Columns: []string{"a", "b"}})
	if err != nil {
		t.Fatal(err)
	}
	checkLines(t, "CSV", outputLines(decideOn(t, rules, cells, "1.50,\n007,\n+4670,\n1E5,\nTRUE,\nT,\n")),
		`{"v":1.5,"w":"1.50"}`, `{"v":"007","w":"007"}`, `{"v":"+4670","w":"+4670"}`, `{"v":"1E5","w":"1e5"}`, `{"v":true,"w":"true"}`, `{"v":"T","w":"t"}`)
}

func TestNamesOfValues(t *testing.T) {
	for _, c := range [][4]string{
		{"{email: trim(lower(email))}", "email = 'a@b'", `{"email":" A@B "} {"email":"c"}`, "yn"},
		{"{card: pay.card}", "card.bin = 4", `{"pay":{"card":{"bin":4}}} {"card":{"bin":4}}`, "yn"},
		{"{card: card.id}", "card = 1 AND card.bin = 4", `{"card":{"id":1,"bin":4}}`, "y"},
		{"{lines: order.items, cap: credit / 2}", "any_match(lines, l -> l.price > cap)", `{"order":{"items":[{"price":1},{"price":6}]},"credit":10} {"order":{"items":[{"price":4}]},"credit":10}`, "yn"},
		{"{big: 'any_match(a, x -> x > 5)'}", "any_match(b, y -> y = 1 AND big)", `{"a":[6],"b":[0,1]} {"a":[1],"b":[1,9]}`, "yn"},
		{"{cap: 5}", "{array_any: {path: a, where: {field: cap, op: eq, value: 1}}}", `{"a":[{"cap":1}]}`, "y"},
		{"{most: 5, se: \"'SE'\"}", "x > most AND c IN (se, 'NO')", `{"x":6,"c":"SE"} {"x":6,"c":"se"}`, "yn"},
		{"{half: {expr: {op: div, left: x, right: 2}}}", "{field: y, op: gt_field, other_field: half}", `{"x":4,"y":3} {"x":8,"y":3}`, "yn"},
		{"{near: {vector_distance: {dims: [x, twice], reference: [1, 2], metric: l2}}, twice: 2 * x}", "near < 1", `{"x":1} {"x":2}`, "yn"},
		{"{low: lower(tags)}", "low = 'a'", `{"tags":["A"]}`, "m"},
		{"{either: 'coalesce(a, b)'}", "either > 1", `{"b":2} {"a":"x"} {"a":[2]}`, "ymm"},
	} {
		if got := answersTo(t, "values: "+c[0], c[1], ndjson, strings.ReplaceAll(c[2], "} {", "}\n{")); got != c[3] {
			t.Errorf("%s with %s: got %s, want %s", c[1], c[0], got, c[3])
		}
	}
}

func TestAFailureBehindAnOutputIsListed(t *testing.T) {
	const source = "plugins: {p: {path: p.wasm}}\nvalues: {ok: {wasm: {plugin: p, function: act, args: [low]}}, low: lower(a), safe: 'coalesce(ok, false)'}\n" +
		"outputs: [safe]\nrules: [{id: r, action: approve, conditions: NOT safe}]"
	const events = `{"a":"YES"}` + "\n" + `{"a":"ERROR"}` + "\n{}"
	result := decideOn(t, loadText(t, source), ndjson, events)
	checkLines(t, "dead_letter", outputLines(result), `{"safe":true}`, `{"safe":null} failed_rules [r values.safe]`, `{"safe":false}`)
	if failures := result.PluginFailures(); len(failures) != 1 || failures[0].Rows != 1 || !slices.Equal(result.AppendFailedRules(nil, 1), []int{0}) {
		t.Errorf("failures %+v, of the rules %v", failures, result.AppendFailedRules(nil, 1))
	}
}

func TestALateWindowBehindAValueIsListed(t *testing.T) {
	rules := loadText(t, "time: {field: t, lateness_seconds: 10, disorder: 1s}\nvalues: {n: {window: {entity_field: k, duration: 10s}}, word: \"CASE WHEN coalesce(n, 0) > 0 THEN 'some' ELSE 'none' END\"}\n"+
		"outputs: [word]\nrules: [{id: r, conditions: word <> 'some'}]")
	var events string
	for second := range 5000 {
		events += fmt.Sprintf(`{"k":%d,"t":%d}`+"\n", second%3, 1767225600000+1000*second)
	}
	lines := outputLines(decideOn(t, rules, ndjson, events+`{"k":1,"t":1767225605000}`))
	checkLines(t, "lateness", []string{lines[0], lines[3], lines[5000]}, `{"word":"none"}`, `{"word":"some"}`, `{"word":null} late_rules [r values.word]`)
}

func TestAValueIsADeduplicationKey(t *testing.T) {
	rules, err := host.Load("r.yaml", host.Options{Resolver: lintedText("values: {id: trim(lower(id))}\nrules: []"), DedupeKeys: []string{"id"}})
	if err != nil {
		t.Fatal(err)
	}
	defer rules.Close()
	checkLines(t, "keys", outputLines(decideOn(t, rules, ndjson, `{"id":"a"}`+"\n"+`{"id":" A"}`+"\n"+`{"id":"b"}`)), "{}", host.Duplicate, "{}")
	if lints := rules.Lint(); lints != nil {
		t.Errorf("got %+v", lints)
	}
}

func TestExplanationsGiveEachValue(t *testing.T) {
	rules := loadText(t, "values:\n  domain: lower(split_part(email, '@', 2))\n  odd: domain = 'b' AND n % 2 = 1\n  unused: z\noutputs: [domain]\nrules: [{id: r, conditions: odd}]")
	explainer := rules.NewExplainer()
	defer explainer.Close()
	x, err := explainer.Explain(t.Context(), decodeFor(t, rules, ndjson, `{"email":"a@B","n":3}`), 0, host.Step{})
	if err != nil {
		t.Fatal(err)
	}
	domain, odd := host.Value{Name: "domain", Type: "text", Value: "b"}, host.Value{Name: "odd", Type: "boolean", Value: "true"}
	want := []host.NamedValue{
		{Value: domain, Line: 2, Definition: `lower(split_part(email, "@", 2))`, Output: true, From: []host.Value{
			{Name: "email", Type: "text", Value: "a@B"}, {Name: `split_part(email, "@", 2)`, Type: "text", Value: "B"},
		}},
		{Value: odd, Line: 3, Definition: `domain = "b" and n % 2 = 1`, From: []host.Value{
			domain, {Name: "n", Type: "number", Value: "3"}, {Name: "n % 2", Type: "number", Value: "1"},
		}},
	}
	if c := x.Rules[0].Condition; !reflect.DeepEqual(x.Values, want) || c.Text != "odd" || c.Result != host.True || !slices.Equal(c.Values, []host.Value{odd}) {
		t.Errorf("got %+v\nand %+v", x.Values, c)
	}
}

func TestLintKnowsValues(t *testing.T) {
	rules := loadText(t, `values: {d: lower(e), big: x > 5, spare: 1, off: 2, either: 'coalesce(a, b)', n: 'levenshtein(a, b)'}
rules:
- {id: clash, conditions: d = 'a' AND d = 'b'}
- {id: through, conditions: big AND NOT x > 3}
- {id: negative, conditions: n < 0}
- {id: fine, conditions: either = 'x' AND either > 1}
- {id: again, conditions: either > 1 AND either = 'x'}
- {id: disabled, enabled: false, conditions: x > off}`)
	var got []string
	for _, l := range rules.Lint() {
		got = append(got, strings.TrimSpace(l.Kind+" "+l.Rule+" "+l.Field))
	}
	checkLines(t, "lints", got, "unused_value  spare", "unused_value  off", "never_matches clash d", "never_matches through x", "never_matches negative n", "duplicate again")
	if lints := rules.LintFields([]string{"e"}, nil); lints[0].Rule != "clash" {
		t.Errorf("e is read by %+v", lints)
	}
}

func TestBuiltTextIsBounded(t *testing.T) {
	doubled := func(times int) string {
		source := "values:\n  v0: a\n"
		for i := range times {
			source += fmt.Sprintf("  v%d: v%d || v%[2]d\n", i+1, i)
		}
		return source + fmt.Sprintf("rules: [{id: r, conditions: length(v%d) > 1}]", times)
	}
	if _, err := host.Load("r.yaml", host.Options{Resolver: lintedText(doubled(17))}); err == nil || !strings.Contains(err.Error(), "r.yaml:19:8") {
		t.Errorf("got %v", err)
	}
	result := decideOn(t, loadText(t, doubled(16)), ndjson, `{"a":"x"}`+"\n"+`{"a":"`+strings.Repeat("x", 1<<20)+`"}`+"\n"+`{"a":"y"}`)
	checkLines(t, "a long text", outputLines(result), "{}", "RECORD_TOO_LARGE", "{}")
	if result.Matched()[0] != 0b101 {
		t.Errorf("rows %b match", result.Matched()[0])
	}
}

func TestAFunctionPastItsLimitFails(t *testing.T) {
	// The long row repeats, so that one is answered from the other.
	long := `{"a":"` + strings.Repeat("x", 5000) + `","b":"` + strings.Repeat("y", 5000) + `"`
	events := long + "}\n" + long + `,"stolen":true}` + strings.Repeat("\n"+`{"a":"x","b":"y"}`, 70)
	for _, sql := range []string{"levenshtein(a, b)", "jaro_winkler_similarity(a, b)", "length(replace(a, 'x', b))"} {
		rules := loadText(t, "values:\n  n: coalesce("+sql+", -1)\n  known: n >= 0\noutputs: [known]\n"+
			"rules: [{id: far, action: block, conditions: n > 100}, {id: stolen, action: block, conditions: stolen}]")
		result := decideOn(t, rules, ndjson, events)
		checkLines(t, sql, outputLines(result)[:3], "RECORD_TOO_LARGE", `{"known":null} failed_rules [far values.known]`, `{"known":true}`)
	}
}

func TestNestedFunctionsAreLimitedByWhatTheyBuild(t *testing.T) {
	sql := "a"
	for letter := 'A'; letter <= 'Z'; letter++ {
		sql = fmt.Sprintf("replace(%s, '%c', '%s')", sql, letter, strings.Repeat(string(letter+'a'-'A'), 19)+string(letter+1))
	}
	rules := loadText(t, fmt.Sprintf("values: {n: %q}\noutputs: [n]\nrules: [{id: r, action: block, conditions: n > 1}]", "length("+sql+")"))
	events := `{"a":"Y"}` + "\n" + `{"a":"Z` + strings.Repeat(".", 9999) + `"}` + "\n" + `{"a":"` + strings.Repeat("A", 1000) + `"}`
	checkLines(t, "26 of replace", outputLines(decideOn(t, rules, ndjson, events)), `{"n":39}`, `{"n":10019}`, "RECORD_TOO_LARGE")
}

func TestALongLiteralYieldsBetweenRows(t *testing.T) {
	rules := loadText(t, fmt.Sprintf("rules: [{id: r, conditions: \"contains('%s', a)\"}]", strings.Repeat("x", 1<<20)))
	shard, yields := rules.NewShard(), 0
	defer shard.Close()
	batch := decodeFor(t, rules, ndjson, strings.Repeat(`{"a":"y"}`+"\n", 200))
	if _, err := shard.EvaluateStep(t.Context(), batch, host.Step{Pacer: pacer(func() { yields++ })}); err != nil || yields < 20 {
		t.Errorf("%d yields, %v", yields, err)
	}
}

func TestAFailedDeduplicationKeyRejectsItsRecord(t *testing.T) {
	for _, list := range []string{"[]", "[{id: r, shadow: true, conditions: a = 'x'}]"} {
		rules, err := host.Load("r.yaml", host.Options{Resolver: lintedText("values: {id: 'levenshtein(a, a)'}\nrules: " + list), DedupeKeys: []string{"id"}})
		if err != nil {
			t.Fatal(err)
		}
		defer rules.Close()
		result := decideOn(t, rules, ndjson, `{"a":"`+strings.Repeat("x", 5000)+`"}`+"\n"+`{"a":"x"}`)
		checkLines(t, list, outputLines(result), "RECORD_TOO_LARGE", "{}")
	}
}

func TestTextThatEachElementRepeatsIsBounded(t *testing.T) {
	rules := loadText(t, "values: {low: lower(a)}\nrules: [{id: r, conditions: 'any_match(items, i -> starts_with(low, i))'}]")
	const small = `{"a":"XY","items":["y","x"]}`
	large := `{"a":"` + strings.Repeat("x", 1<<20) + `","items":["y"` + strings.Repeat(`,"y"`, 200) + "]}"
	result := decideOn(t, rules, ndjson, small+"\n"+large+"\n"+small)
	checkLines(t, "many copies", outputLines(result), "{}", "RECORD_TOO_LARGE", "{}")
	if result.Matched()[0] != 0b101 {
		t.Errorf("rows %b match", result.Matched()[0])
	}
}

func TestARecordWithTooMuchOutputIsRejectedAlone(t *testing.T) {
	source, names := "rules: []\nvalues:\n", []string{}
	for i := range 200 {
		names = append(names, fmt.Sprint("v", i))
		source += "  " + names[i] + ": a\n"
	}
	result := decideOn(t, loadText(t, source+"outputs: "+flowList(names)), ndjson, `{"a":"`+strings.Repeat("x", 1<<20)+`"}`+"\n"+`{"a":"y"}`)
	if rejected := result.Rejected(); len(rejected) != 1 || rejected[0].Row != 0 || string(result.Output(199, 1).Text) != "y" {
		t.Errorf("rejected %+v", rejected)
	}
}

func TestTheTimeFieldMayHaveAnotherName(t *testing.T) {
	rules := loadText(t, "time: {field: at}\nvalues: {at: meta.created}\nrules: []")
	if rules.TimeField() != "meta.created" || rules.Lint() != nil {
		t.Errorf("the time is read from %q, with %+v", rules.TimeField(), rules.Lint())
	}
}

// timedValues are typical uses of the functions.
var timedValues = []string{
	"lower(email)", "lower(split_part(email, '@', 2))", "trim(name)", "substr(card, 1, 6)", "replace(email, '.', '')", "card || name", "strip_accents(name)",
	"sha256(email)", "sha256(shop)", `regexp_extract(email, '^([^+@]+)', 1)`, `regexp_extract(shop, '[a-z]+(\d)', 1)`, "levenshtein(email, name)", "levenshtein(shop, 'paypal')",
	"jaro_winkler_similarity(email, name)", "jaro_winkler_similarity(shop, 'paypal')", "length(email)", "amount * 3", "abs(amount - 50) / greatest(n, 1)", "round(amount, 1)", "n % 7", "hour(t)",
	"coalesce(amount, 0)", "CASE WHEN n > 50 THEN 'high' WHEN n > 5 THEN shop ELSE 'low' END", "TRY_CAST(card AS BIGINT)",
}

const timedRows = 8192

func timedEvents() string {
	var b strings.Builder
	for i := range timedRows {
		n := uint32(i) * 2654435761
		fmt.Fprintf(&b, `{"email":"First.Last%d+x@Mail%d.example","name":"%s %d","card":"4000%012d","shop":"paypa%d","amount":%d.%02d,"n":%d,"t":%d}`+"\n",
			n, n%50, []string{"Ann Lee", "Bo Li", "Zoë Müller", "Sam Poe"}[n>>8%4], n%1000, n, n%200, n%500, n%100, n>>4%100, 1767225600000+1000*i)
	}
	return b.String()
}

// evaluation returns a function that decides on a batch, and prints each row's outputs.
func evaluation(t testing.TB, source string) func() {
	rules := loadText(t, source)
	batch, shard := decodeFor(t, rules, ndjson, timedEvents()), rules.NewShard()
	var line []byte
	return func() {
		result, err := shard.Evaluate(t.Context(), batch)
		if err != nil {
			t.Fatal(err)
		}
		for row := 0; row < result.Len() && len(rules.Outputs()) > 0; row++ {
			line = result.AppendOutputsJSON(line[:0], row)
		}
	}
}

func TestValuesAllocateNothingForEachRow(t *testing.T) {
	source, names := "rules: []\nvalues:\n  when: TRY_CAST(t AS TIMESTAMP)\n", []string{"when"}
	for i, sql := range timedValues {
		names = append(names, fmt.Sprint("v", i))
		source += fmt.Sprintf("  v%d: %q\n", i, sql)
	}
	evaluate := evaluation(t, source+"outputs: "+flowList(names))
	evaluate()
	if allocations := testing.AllocsPerRun(2, evaluate); allocations > 20 {
		t.Errorf("%d rows take %v allocations", timedRows, allocations)
	}
}

func BenchmarkValues(b *testing.B) {
	for _, sql := range timedValues {
		b.Run(sql, func(b *testing.B) {
			evaluate := evaluation(b, fmt.Sprintf("rules: [{id: r, conditions: %q}]", "("+sql+") IS NULL"))
			for b.Loop() {
				evaluate()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*timedRows), "ns/row")
		})
	}
}
