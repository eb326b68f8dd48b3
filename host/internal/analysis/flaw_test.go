package analysis

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// proven names the flaw of the last condition, when the earlier ones outrank it.
func proven(t *testing.T, conditions ...string) string {
	t.Helper()
	src := "plugins: {open: {path: p, on_error: match}, shut: {path: p, on_error: no_match}, p: {path: p}}\nrules:\n"
	var contenders []int
	for i, c := range conditions {
		if !strings.HasPrefix(c, "{") {
			c = fmt.Sprintf("{sql: %q}", c)
		}
		src, contenders = src+fmt.Sprintf("- {id: r%d, conditions: %s}\n", i, c), append(contenders, i)
	}
	f, problems := syntax.Parse("", []byte(src), nil, nil)
	if problems != nil {
		t.Fatalf("%+v\n%s", problems, src)
	}
	for _, flaw := range Prove(f, contenders) {
		if flaw.Rule == len(conditions)-1 {
			return [...]string{"never", "negative", "itself", "arrays", "duplicate", "beaten", "unchecked"}[flaw.Defect]
		}
	}
	return ""
}

func TestProve(t *testing.T) {
	window := func(more string, above int) string {
		return fmt.Sprintf("{window: {entity_field: c, duration_seconds: 9, %s op: gt, value: %d}}", more, above)
	}
	count := func(function, op string, value int) string {
		if function != "count" {
			function += ", value_field: v"
		}
		return fmt.Sprintf("{window: {entity_field: c, duration_seconds: 9, function: %s, op: %s, value: %d}}", function, op, value)
	}
	model := func(more, op, value string) string {
		return fmt.Sprintf("{model_score: {model: m, features: [a], %s op: %s, value: %s}}", more, op, value)
	}
	for _, c := range [][]string{
		{"arrays", "a > 5 AND a < 3"},
		{"never", "a > 5 AND NOT a > 3"},
		{"arrays", "NOT a > 3 AND NOT a < 5"},
		{"never", "a + 1 > 5 AND a + 1 < 3"},
		{"never", "a BETWEEN 2 AND 3 AND a NOT BETWEEN 1 AND 9"},
		{"", "a[].b > 5 AND a[].b < 3"},
		{"", "a[].b IS NULL AND a[].c > 1"},
		{"never", "a BETWEEN 5 AND 3"},
		{"never", "a IS NULL AND (a > 1 OR a LIKE 'x%')"},
		{"arrays", "a = 5 AND a > 10"},
		{"never", "a = 'x' AND a NOT IN ('x', 'y')"},
		{"never", "a > b AND b >= a"},
		{"arrays", "any_match(xs, x -> x > 2 AND x < 1)"},
		{"never", "p.f(a) AND NOT p.f(a)"},
		{"", "open.f(a) AND NOT open.f(a)"},
		{"", "all_match(xs, x -> x > 2 AND x < 1)"},
		{"", "a >= 16777217 AND a <= 16777216"},
		{"", "any_match(xs, x -> x > 2) AND any_match(xs, x -> x < 1)"},
		{"negative", count("count", "lt", 0)},
		{"negative", count("distinct_count", "eq", -1)},
		{"negative", "{not: " + count("count", "gte", 0) + "}"},
		{"negative", "{and: [{sql: b > 1}, {field: a, op: length_lt, value: 0}]}"},
		{"", count("count", "lte", 0)},
		{"", count("count", "neq", -1)},
		{"", count("sum", "lt", 0)},
		{"itself", "a > a"},
		{"itself", "b = 1 AND a <> a"},
		{"itself", "NOT a + 1 <= a + 1"},
		{"", "a >= a"},
		{"", "a = a"},
		{"", "a > a OR b = 1"},
		{"", "any_match(xs, x -> x.a > a)"},
		{"arrays", "a = 'SE' AND a = 'NO'"},
		{"", "a = 1 AND a = '1.0'"},

		{"duplicate", "a > 1 AND b IN ('x', 'y')", "{and: [{field: b, op: in, values: [y, x]}, {field: a, op: gt, value: 1}]}"},
		{"", "a > 1", "NOT a <= 1"},
		{"duplicate", "NOT (a < b OR c = d)", "d <> c AND b <= a"},
		{"duplicate", window("where: {sql: a > 1},", 3), window("where: {field: a, op: gt, value: 1},", 3)},
		{"", "a = 1", "a = '1'"},

		{"beaten", "a > 1 OR z = 1", "a >= 2 AND b = 1"},
		{"beaten", "a BETWEEN 1 AND 9", "a BETWEEN 2 AND 3"},
		{"beaten", "a > 1", "a BETWEEN 2 AND 3"},
		{"", "a BETWEEN 1 AND 9", "a >= 2 AND a <= 3"},
		{"beaten", "a IN ('x', 'y')", "a = 'x'"},
		{"beaten", "a <> 'x'", "a NOT IN ('x', 'y')"},
		{"beaten", "a LIKE '%b%'", "a LIKE 'abc%'"},
		{"beaten", "a IS NOT NULL", "a > 1"},
		{"beaten", "{field: a, op: ip_in_subnet, value: 10.0.0.0/8}", "{field: a, op: ip_in_subnet, value: 10.1.0.0/16}"},
		{"beaten", window("", 3), window("", 5)},
		{"beaten", model("", "gt", "0.5"), model("", "gte", "0.9")},
		{"beaten", "p.f(a)", "p.f(a) AND b > 1"},
		{"", "shut.f(a)", "shut.f(a) AND b > 1"},
		{"", "b > 1", "open.f(a) AND b > 1"},
		{"", window("include_current: true,", 3), window("", 5)},
		{"", model("class: x,", "gt", "0.5"), model("", "gt", "0.9")},
		{"", model("", "gt", "0.5"), model("", "gte", "0.50000000001")},
		{"", "a > 1 OR a <= 1", "b = 1"},
		{"", "a > 1", "a = 5"},
		{"", "a <> 1", "a NOT IN (1, 'x')"},
		{"", "a IN ('2026-01-01', 'x')", "a = '2026-01-01'"},
	} {
		if got := proven(t, c[1:]...); got != c[0] {
			t.Errorf("%q: got %q, want %q", c[1:], got, c[0])
		}
	}
}
