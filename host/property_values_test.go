package host_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host/internal/function"
)

func TestPropertyValues(t *testing.T) {
	eachSeed(t, 60, func(t *testing.T, g *generator) {
		g.strays, g.computes = 0, true
		newTrial(t, g, g.valueConditions(pick(g, 2, 6, 15)), 80).checkShards(300, 1, 7, 64, 65, 200)
	})
}

// Hundreds of tests on a few values reach the planner's indexes, and fill a lazy value in many steps.
func TestPropertyCrowdedValues(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, g *generator) {
		g.strays, g.computes = 0, true
		conditions := func() []string {
			fields := slices.Concat(recordFields, g.values)
			crowded := []sampleField{g.field(g.values, kindText), g.field(g.values, kindNumber)}
			return repeated(400, func() string {
				test := g.test(fields, pick(g, crowded...), 0)
				if g.chance(40) {
					test = fmt.Sprintf("{field: %s, op: %s, value: %d.5}", crowded[1].path, pick(g, "gt", "lte"), g.IntN(200))
				}
				return fmt.Sprintf("{and: [%s, %s]}", g.test(recordFields, recordFields[2], 0), test)
			})
		}
		newTrial(t, g, conditions, 60).checkShards(1300, 33, 1300)
	})
}

func TestPropertyValuesOfPlugins(t *testing.T) {
	cache := t.TempDir()
	eachSeed(t, 2, func(t *testing.T, g *generator) {
		g.strays, g.computes, g.plugins = 0, true, true
		c := newTrial(t, g, g.valueConditions(20), 40)
		c.options.CacheDir = cache
		c.checkShards(36, 1, 12)
	})
}

func TestEveryFunctionIsGenerated(t *testing.T) {
	var all string
	for _, forms := range templates {
		all += strings.Join(forms, "\n")
	}
	for _, form := range []function.Form{function.Scalar, function.Operator, function.Cast} {
		for _, e := range function.All(form) {
			if written := []string{e.Name + "(", " " + e.Name + " ", "AS " + e.Name}[form]; !strings.Contains(all, written) {
				t.Errorf("no template has %s", e.Name)
			}
		}
	}
}

func (g *generator) valueConditions(n int) func() []string {
	return func() []string {
		fields := slices.Concat(recordFields, g.values, g.values, g.values)
		return repeated(n, func() string {
			if g.chance(40) {
				return strconv.Quote(g.computed(kindBool, 1+g.IntN(3)))
			}
			return g.condition(fields, g.IntN(3))
		})
	}
}

// valueSections defines values, each of which may use those before it, and outputs some.
func (g *generator) valueSections() string {
	g.values = nil
	var lines, outputs []string
	for i := range 3 + g.IntN(5) {
		name, kind := fmt.Sprint("v", i), []fieldKind{kindText, kindNumber, pick(g, kindText, kindNumber, kindBool, kindBool, kindTime)}[min(i, 2)]
		definition := g.function(kind, 1+g.IntN(3))
		// A choice between fields has no type, and is output as the record held it.
		if untyped := strings.Contains(definition, "coalesce") || strings.Contains(definition, "nullif") || strings.Contains(definition, "CASE"); !untyped && g.chance(70) {
			outputs = append(outputs, name)
		}
		definition = strconv.Quote(definition)
		if kind == kindBool && g.chance(40) {
			definition = "{and: [" + g.condition(slices.Concat(recordFields, g.values), 1) + "]}"
		}
		lines, g.values = append(lines, name+": "+definition), append(g.values, sampleField{name, kind})
	}
	slices.Reverse(lines)
	return "values:\n  " + strings.Join(lines, "\n  ") + "\noutputs: " + flowList(outputs) + "\n"
}

// templates has the ways to compute each kind. After $ stands a kind: text, number, small
// whole number, boolean, date or time, or $$ for the template's own.
var (
	choices = []string{
		"coalesce($$, $$)", "coalesce($$, $$, $$)", "nullif($$, $$)", "CASE WHEN $b THEN $$ ELSE $$ END",
		"CASE WHEN $b THEN $$ WHEN $b THEN NULL WHEN $b THEN $$ END", "CASE $t WHEN 'a' THEN $$ WHEN $t THEN $$ END",
	}
	templates = map[fieldKind][]string{
		kindText: append([]string{
			"lower($t)", "upper($t)", "trim($t)", "trim($t, $t)", "substr($t, $i)", "substr($t, $i, $i)", "split_part($t, $t, $i)",
			"split_part($t, 'b', $i)", "replace($t, 'a', 'é!')", "replace($t, $t, 'xy')", "($t || $t)", "($t || $n)", "strip_accents($t)", "sha256($t)",
			`regexp_extract($t, '[a-c]+')`, `regexp_extract($t, '(a|b)*?(c|é)', 1)`, `regexp_extract($t, '^(.)\B(B)?', 2, 'i')`,
			"TRY_CAST($n AS VARCHAR)", "TRY_CAST($b AS VARCHAR)",
		}, choices...),
		kindNumber: append([]string{
			"($n + $n)", "($n - $n)", "($n * $n)", "($n / $n)", "($n % $n)", "abs($n)", "round($n)", "round($n, 1)", "floor($n)", "ceil($n)", "sqrt($n)", "ln($n)",
			"pow($n, $i)", "least($n, $n)", "greatest($n, $n, $n)", "length($t)", "length(tags)", "array_length(tags)", "levenshtein($t, $t)", "jaro_winkler_similarity($t, $t)",
			"epoch($d)", "hour($d)", "isodow($d)", "distance_km(lat, $i, $i, lon)", "TRY_CAST($t AS DOUBLE)", "TRY_CAST($t AS BIGINT)", "TRY_CAST($n AS INTEGER)",
		}, choices...),
		kindBool: append([]string{
			"($t = $t)", "($t <> 'ab')", "($t IN ('a', 'ab', ''))", "($t NOT LIKE 'a%')", "($n > $n)", "($n = $n)", "($n BETWEEN $i AND $n)", "($n NOT IN (1, 2, 3))",
			"($d < $d)", "($t IS NULL)", "($n IS NOT NULL)", "($b AND $b)", "($b OR NOT $b)", "($b = $b)", "contains($t, $t)", "starts_with($t, $t)", "ends_with($t, $t)",
			"regexp_matches($t, '^A|b$', 'i')", "in_subnet(coalesce(ip, '10.0.0.1'), '10.0.0.0/8')", "($t IN string_set)", "($n NOT IN int_set)",
			"TRY_CAST($t AS BOOLEAN)", "TRY_CAST($n AS BOOLEAN)", "(lower(tags[]) = 'ab')", "any_match(items, i -> upper(i.maker.name) <> $t AND i.count > $n)",
		}, choices...),
		kindTime: append([]string{"TRY_CAST($d AS TIMESTAMP)", "greatest(TRY_CAST($d AS TIMESTAMP), $d)"}, choices...),
	}
)

// computed returns SQL for a value of a kind: a function, a field, a named value or a literal.
func (g *generator) computed(kind fieldKind, depth int) string {
	switch n := g.IntN(10); {
	case depth > 0 && n < 7:
		return g.function(kind, depth)
	case n == 7 && kind == kindText:
		return sqlQuote(g.fragment())
	case n == 7 && kind == kindNumber:
		return g.numberText(pick(g, kindNumber, kindInteger))
	case n == 8 && g.plugins && kind == kindBool:
		return pick(g, "p", "q") + ".act(" + g.computed(kindText, depth-1) + ")"
	case n == 8 && g.plugins && kind == kindNumber:
		return "CASE WHEN p.act(note) THEN q.brand_distance(" + g.computed(kindText, depth-1) + ") END"
	case kind == kindNumber:
		return g.field(slices.Concat(recordFields, g.values), kindNumber, kindInteger).path
	}
	return g.field(slices.Concat(recordFields, g.values), kind).path
}

func (g *generator) function(kind fieldKind, depth int) string {
	var b strings.Builder
	for rest := pick(g, templates[kind]...); ; {
		before, after, _ := strings.Cut(rest, "$")
		b.WriteString(before)
		if after == "" {
			return b.String()
		}
		switch inner, ok := map[byte]fieldKind{'t': kindText, 'n': kindNumber, 'b': kindBool, 'd': kindTime, '$': kind}[after[0]]; {
		case ok:
			b.WriteString(g.computed(inner, depth-1))
		case after[0] == 'i':
			b.WriteString(pick(g, "count", fmt.Sprint(g.IntN(9)-4), fmt.Sprint(g.IntN(4))))
		default:
			b.WriteString("$" + after[:1])
		}
		rest = after[1:]
	}
}
