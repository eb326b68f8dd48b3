package syntax

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// checkProblem wants exactly one problem, at the place that § marks in src.
func checkProblem(t *testing.T, src, message, suggestion string) {
	t.Helper()
	before, after, _ := strings.Cut(src, "§")
	want := Pos{"", strings.Count(before, "\n") + 1, len([]rune(before[strings.LastIndex(before, "\n")+1:])) + 1}
	_, got := Parse("", []byte(before+after), nil, nil)
	if len(got) != 1 || got[0].Pos != want || !strings.Contains(got[0].Message, message) || got[0].Suggestion != suggestion {
		t.Errorf("%s\n got %+v\nwant %v %q %q", strings.TrimPrefix(src, declarations), got, want, message, suggestion)
	}
}

func TestConditionProblems(t *testing.T) {
	for _, c := range [][3]string{
		{`{field: a, op: §contians, value: x}`, "unknown operator", "contains"},
		{`{field: a, op: §">=", value: 1}`, "unknown operator", "gte"},
		{`{§feild: a, op: gt, value: 1}`, "unknown key", "field"},
		{`{§adn: []}`, "unknown key", "and"},
		{`§{field: a, op: gt}`, `missing key "value"`},
		{`§[{field: a, op: is_null}]`, "not a list"},
		{`{and: [], §or: []}`, "cannot stand beside"},
		{`{field: a, op: gt, value: 1, §value: 2}`, "duplicate key"},
		{`{field: a, op: gt, value: 1, §values: 2}`, "not both"},
		{`{field: a, op: gt, value: §1_000}`, "expected a number"},
		{`{field: a, op: gt, value: §.nan}`, "expected a number"},
		{`{field: a, op: eq, value: §null}`, "is_null"},
		{`{field: a, op: eq, value: §[x]}`, "use in"},
		{`{field: a, op: eq, value: §!urgent x}`, "tag"},
		{`{field: a, op: in, values: §x}`, "must be a list"},
		{`{field: num, op: eq, value: §x}`, "hinted as a number"},
		{`{field: flag, op: eq, value: §yes}`, "hinted as a boolean"},
		{`{field: §., op: is_null}`, "outside where"},
		{`{field: a, op: between_including, value: §5}`, "exactly two"},
		{`{field: a, op: regex, value: §"(?=x)"}`, "RE2"},
		{`{field: a, op: flags_any, mask: §-1}`, "0 or more"},
		{`{field: a, op: flags_any, mask: §010}`, "octal"},
		{`{field: a, op: ip_in_subnet, value: §10.0.0.0/33}`, "not a CIDR"},
		{`{field: a, op: in_lookup, lookup: §bda}`, "unknown lookup", "bad"},
		{`{field: a, op: after, value: §"2026-01-01T00:00:00 CET"}`, "neither"},
		{`{field: a, op: day_of_week_in, value: [§8]}`, "from 0 to 7"},
		{`{field: a, op: time_of_day_between, value: [§"09:30", 17]}`, "hour"},
		{`{op: gt, value: 1, expr: {op: add, args: §[a, b, c]}}`, "exactly two"},
		{`{vector_distance: {dims: [a], reference: §[1, 2], value: 1}}`, "2 numbers for 1 dims"},
		{`{wasm: {plugin: cards, function: f, op: §regex, value: x}}`, "computed number"},
		{`{wasm: §{plugin: cards, function: f, value: 1}}`, `missing key "op"`},

		{`{sql: a > 1 §ADN b}`, "expected an operator", "AND"},
		{`{sql: "a >§"}`, "found the end"},
		{`{sql: &x 'é = ''it''''s'' AND b = §NULL'}`, "IS NULL"},
		{`{sql: "a = \"\u00e9\\\"\tAND\n b §& c"}`, "unexpected character", "AND"},
		{"\n    sql: >- # a > b\r\n      a > 1\r\n      AND §10px > 2", "not a number"},
		{"\n    sql: a > 1\n      AND b = §'x", "never closed"},
		{`{sql: a > 1 §-- 2}`, "comments"},
		{`{sql: §a + 1}`, "expected a condition"},
		{`{sql: (§a > 1) + 1 > 2}`, "a number is needed"},
		{`{sql: a IN (§US)}`, "quote a text"},
		{`{sql: §card.f(a)}`, "unknown plugin", "cards"},
		{`{sql: §any_mach(a)}`, "unknown function", "any_match"},
		{`{sql: a LIKE §'x!' ESCAPE '!'}`, "ends with its escape"},
	} {
		checkProblem(t, withCondition(c[0]), c[1], c[2])
	}
}

func TestFileProblems(t *testing.T) {
	const rule = "rules:\n- id: r\n  conditions: {and: []}\n"
	for _, c := range [][3]string{
		{"§", "no rules"},
		{"§rule: []", "unknown key", "rules"},
		{"schema_version: §3.0\nrules: []", "1.x or 2.x"},
		{rule + "§---\nrules: []", "second YAML document"},
		{rule + "  action: flag\n §weight: 1\n  name: x\n", "invalid YAML"},
		{rule + "  §label: *nowhere\n  name: x\n", "unknown anchor"},
		{rule + "  action: §blok", "unknown action", "block"},
		{rule + "  enabled: §0", "true or false"},
		{rule + "  priority: §1.5", "whole number"},
		{rule + "  weight: §.inf", "a number"},
		{rule + "  label: §null", "text"},
		{rule + "- {id: §r, conditions: {and: []}}", "first is on line 2"},
		{rule + "- {id: s, enabled: no, conditions: {op: §xyzzy}}", "unknown operator"},
		{rule + "- {id: §\"\\e[0m\", conditions: {and: []}}", "control"},
		{rule + "fields: {a: {type: §flaot}}", "field type", "float"},
		{rule + "fields: {a: §float32}", "{type: float64}"},
		{rule + "time: {zone: §Local}", "IANA"},
		{rule + "decisions: {precedence: [flag, §FLAG]}", "twice"},
		{rule + "decisions: {bands: §{medium: 90}}", "above the high band"},
		{rule + "plugins: {p: {path: p.wasm, sha256: §abc}}", "64 hex"},
		{rule + "plugins: {p: {path: p.wasm, limits: {memory: §64}}}", "64MiB"},
		{rule + "instances: &a [§*a]", "its own anchor"},
	} {
		checkProblem(t, c[0], c[1], c[2])
	}
}

func TestEveryProblemIsReportedAndValidPartsAreKept(t *testing.T) {
	f, problems := Parse("", []byte(`
rules:
- {id: a, action: x, conditions: {and: [{sql: "("}, {sql: p.f(x)}, {field: x, op: in_lookup, lookup: broken}]}}
- {id: b, conditions: {op: x}}
lookups: {broken: {type: x, path: x}, fine: {type: int_set, path: y}}
plugins: {p: {path: p.wasm}}
`), nil, nil)
	var rules []string
	for _, p := range problems {
		rules = append(rules, p.Rule)
	}
	if !slices.Equal(rules, []string{"a", "a", "b", ""}) {
		t.Errorf("problems: %+v", problems)
	}
	if got := show(f.Lookups) + show(f.Rules[0].Condition); got != "[fine]And([Const() Call(p f [x]) Const()])" {
		t.Errorf("kept %s", got)
	}
}

func TestLimits(t *testing.T) {
	nest := func(open, core, closing string, n int) string {
		return strings.Repeat(open, n) + core + strings.Repeat(closing, n)
	}
	mustParse(t, withCondition(nest("{not: ", "{and: []}", "}", maxDepth)))
	mustParse(t, withCondition(sqlCondition(nest("(", "a", ")", maxDepth))))

	bomb, faults := "instances:\n- &a0 [x]\n", "rules: []\n"
	for i := range 70 {
		bomb += fmt.Sprintf("- &a%d [*a%d, *a%d]\n", i+1, i, i)
	}
	for i := range 2 * maxProblems {
		faults += fmt.Sprintf("k%d: 1\n", i)
	}
	for _, c := range [][2]string{
		{withCondition(nest("{not: ", "{and: []}", "}", maxDepth+1)), "levels deep"},
		{withCondition(sqlCondition(nest("(", "a", ")", 100_000))), "levels deep"},
		{withCondition(sqlCondition(nest("NOT ", "a", "", 100_000))), "levels deep"},
		{withCondition(sqlCondition(nest("a + ", "a > 0", "", 100_000))), "levels deep"},
		{withCondition("{field: a, op: regex, value: " + strings.Repeat("a", maxPattern+1) + "}"), "longer than"},
		{"rules: [" + strings.Repeat("{},", maxRules+1) + "]", "more than 100000 rules"},
		{strings.Repeat(" ", MaxFileSize+1), "larger than"},
		{bomb, "aliases expand"},
		{faults, "only the first"},
	} {
		if _, problems := Parse("", []byte(c[0]), nil, nil); len(problems) == 0 || !strings.Contains(problems[len(problems)-1].Message, c[1]) {
			t.Errorf("want %q, got %+v", c[1], problems)
		}
	}
}

func checkAnyInput(t *testing.T, src string) {
	f, problems := Parse("", []byte(src), nil, nil)
	if f == nil && problems == nil {
		t.Fatal("neither a file nor a problem")
	}
	for _, p := range problems {
		if p.Line < 1 || p.Column < 1 || strings.ContainsAny(p.Message+p.Rule, "\n\x1b") {
			t.Fatalf("%+v", p)
		}
	}
	for i := 0; f != nil && i < len(f.Rules); i++ {
		show(f.Rules[i].Condition)
		OutlineOf(f.Rules[i].Condition)
	}
}

func FuzzYAML(f *testing.F) {
	f.Add(fullFile)
	f.Add(`{"rules": [{"id": "\ud83d\ude00", "conditions": {"sql": "a = \"\/\""}}]}`)
	f.Add(withCondition(`{array_any: {path: a, where: {vector_distance: {reference: [1]}, op: between_including, value: [0, 1]}}}`))
	f.Add(withCondition(`{or: [{op: gt, expr: {op: add, args: [a, {value: 1}]}, value: 2}, {wasm: {plugin: cards, function: f, args: [a]}}]}`))
	f.Fuzz(checkAnyInput)
}

func FuzzSQL(f *testing.F) {
	f.Add("a / -(b + 1e3) NOT BETWEEN 1 AND 2 OR NOT cards.f(`c d`, 'it''s') AND e IS NOT NULL")
	f.Add("any_match(a, x -> x.b IN (1, TRUE) AND x ILIKE '%a!__' ESCAPE '!') OR ts >= '2026-01-01'")
	f.Add("CASE a % 2 WHEN 1 THEN lower(b || 'x') WHEN end THEN NULL ELSE coalesce(c, nullif(d, '')) END NOT IN bad")
	f.Add("TRY_CAST(regexp_extract(a, '(x)', 1, 'i') AS INT) BETWEEN least(1, v) AND hour(ts) OR in_subnet(a, '::1') OR broken[a].b")
	f.Fuzz(func(t *testing.T, sql string) {
		checkAnyInput(t, withCondition(fmt.Sprintf("{sql: %q}", sql)))
		checkAnyInput(t, fmt.Sprintf("values: {v: %q, a: v}\nlookups: {broken: {}}\nrules: [{id: r, conditions: v OR a}]", sql))
	})
}
