package syntax

import (
	"fmt"
	"strings"
	"testing"
)

const someValues = "values: {low: lower(a), big: num > 1, same: b.c, five: 5}\n"

func TestValuesInConditions(t *testing.T) {
	for sql, want := range map[string]string{
		`a % 2 * 3 || b + 1 = 'x'`:                       `In((((a % 2) * 3) || (b + 1)) ['x'])`,
		`big AND NOT big = false`:                        `And([$big Not(Not($big))])`,
		`low IN bad OR low NOT IN ('x', five)`:           `Or([InLookup($low bad) Not(In($low ['x' 5]))])`,
		`same.d[0] > five`:                               `Compare(> b.c.d[0] 5)`,
		`CONTAINS(a, 'x') AND ends_with(a, b)`:           `And([Text(contains a x) ends_with(a, b)])`,
		`regexp_matches(low, 'x', 'is')`:                 `Regex($low (?i)(?s)x)`,
		`in_subnet(a, '10.1.0.0/8')`:                     `Subnet(a 10.0.0.0/8)`,
		`end > start AND case = when`:                    `And([Compare(> end start) Same(case when)])`,
		`CASE a WHEN 1 THEN NULL ELSE else END > 1`:      `Compare(> Choice([In(a [1])?NULL else] any) 1)`,
		`nullif(num, 0) IS NULL`:                         `IsNull(Choice([In(num [0])?NULL num] number))`,
		`coalesce(ts, '1970-01-02') < a`:                 `Compare(< Time(Choice([ts 86400000] time)) Time(a))`,
		`cards.f(low, a > 1)`:                            `Call(cards f [$low Truth(Compare(> a 1))])`,
		`try_cast(a AS int) = 1 OR hour(a) = length(as)`: `Or([Compare(= TRY_CAST(a AS INTEGER) 1) Compare(= hour(a) length(as))])`,
	} {
		if got := show(mustParse(t, someValues+withCondition(fmt.Sprintf("%q", sql))).Rules[0].Condition); got != want {
			t.Errorf("%s\n got %s\nwant %s", sql, got, want)
		}
	}
}

func TestProblemsWithFunctions(t *testing.T) {
	for _, c := range [][3]string{
		{`§lowre(a) = 'x'`, "unknown function", "lower"},
		{`§max(a, b) > 1`, "function of a window", "greatest"},
		{`§CAST(a AS INT) > 1`, "unknown function", "TRY_CAST"},
		{`TRY_CAST(a AS §DOUBEL) > 1`, "unknown type", "DOUBLE"},
		{`§substr(a) = 'x'`, "write substr(text, start, [length]); this call has 1 argument"},
		{`substr(a, §1.5) = 'x'`, "whole number"},
		{`§low > 1`, `"low" is text, but a number is needed here; convert it with TRY_CAST(... AS DOUBLE)`},
		{`lower(§num + 1) = 'x'`, "TRY_CAST(... AS VARCHAR)"},
		{`§abs(a) LIKE '1%'`, "text is needed"},
		{`abs(a) IN (1, §'x')`, "is a number"},
		{`low = §big`, "text is needed"},
		{`hour(§big) > 1`, "a time is needed"},
		{`a || §least(ts, b) = 'x'`, "is a time"},
		{`§TRY_CAST(least(ts, b) AS INT) = 1`, "cannot be cast"},
		{`§low`, "expected a condition"},
		{`coalesce(low, §abs(a)) = 'x'`, "text is needed"},
		{`CASE WHEN a THEN 'x' ELSE §1 END = 'x'`, "an earlier choice is text"},
		{`CASE WHEN a THEN 1 §ESLE 2 END = 1`, "expected END", "ELSE"},
		{`regexp_matches(a, §b)`, "must be a literal"},
		{`regexp_matches(a, 'x', §'g')`, "options"},
		{`regexp_extract(a, §'(') = ''`, "RE2"},
		{`regexp_extract(a, '(x)', §2) = ''`, "no group 2"},
		{`in_subnet(a, §'10/8')`, "not a CIDR"},
		{`a IN §bda`, "unknown lookup", "bad"},
		{`§bad[a].b = 1`, "only a lookup of type table"},
		{`any_match(§low, x -> x)`, "no array"},
		{`{field: a, op: gt, value: §five}`, "other_field"},
		{`{field: §big, op: contains, value: x}`, "text is needed"},
	} {
		checkProblem(t, someValues+withCondition(c[0]), c[1], c[2])
	}
}

func TestProblemsWithValues(t *testing.T) {
	const rules = "rules: [{id: r, conditions: a > 1 AND b > 1}]\n"
	for _, c := range [][3]string{
		{"values: {a: b + 1, b: c + 1, c: §a + 1}", `in a circle: "a" uses "b" uses "c" uses "a"`},
		{"values: {a: §lowre(x), b: a + 1}", "unknown function", "lower"},
		{"time: {field: §t}\nvalues: {t: seconds * 1000}", "computed value"},
		{"values: {a: §[1, 2]}", "SQL or a map"},
		{"values: {a: §null}", "SQL or a map"},
		{"values: {a: 1, §a: 2}", "duplicate key"},
		{"values: {§\"a[0]\": 1}", "brackets"},
		{"values: {a: {window: §{entity_field: k, duration: 1m, value: 1}}}", `missing key "op"`},
		{"values: {usual: 1}\noutputs: [§usaul]", "unknown value", "usual"},
	} {
		checkProblem(t, rules+c[0], c[1], c[2])
	}
}

func TestLimitsOfValues(t *testing.T) {
	chain := func(n, step int, definition string) string {
		var b strings.Builder
		for i := range n {
			fmt.Fprintf(&b, "  v%d: %s\n", i, strings.ReplaceAll(definition, "$", fmt.Sprint("v", i+step)))
		}
		return "rules: []\nvalues:\n" + strings.ReplaceAll(b.String(), "v-1", "a")
	}
	mustParse(t, chain(maxValueDepth, 1, "$ + 1"))
	mustParse(t, chain(maxValueDepth, -1, "$ + 1"))
	for _, c := range [][2]string{
		{chain(maxValueDepth+1, 1, "$ + 1"), "levels deep"},
		{chain(maxValueDepth+1, -1, "$ + 1"), "levels deep"},
		{chain(100, 1, "$ + $"), "written out"},
		{withCondition(strings.Repeat("nullif(", 100) + "a" + strings.Repeat(", 1)", 100)), "written out"},
		{withCondition(strings.Repeat("CASE WHEN ", 60) + "a" + strings.Repeat(" THEN 1 END BETWEEN 1 AND 2", 60)), "written out"},
		{withCondition(strings.Repeat("CASE WHEN ", 100_000) + "a"), "levels deep"},
		{withCondition("CASE" + strings.Repeat(" WHEN a THEN b", maxArguments+1) + " END"), "1000 branches"},
		{withCondition("coalesce(a" + strings.Repeat(", a", maxArguments) + ")"), "1000 arguments"},
	} {
		if _, problems := Parse("", []byte(c[0]), nil, nil); len(problems) != 1 || !strings.Contains(problems[0].Message, c[1]) {
			t.Errorf("want %q, got %+v", c[1], problems)
		}
	}
}
