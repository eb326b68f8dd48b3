package host_test

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/host/internal/syntax"
)

var sampleLookups = map[string][]string{
	"string_set":    {"a", "abcdefg", "abcdefgh", "åäö", "3", "true", "0.1", "aab"},
	"int_set":       {"0", "3", "-2", "77", "9007199254740993", "9223372036854775807", "-9223372036854775808"},
	"ipv4_cidr_set": {"10.1.0.0/16", "192.168.1.77/32", "255.0.0.0/8"},
	"cidr_set":      {"10.0.0.0/8", "2001:db8::/32", "::1/128"},
}

// ruleFile returns a rule file that has each rule on a line of its own.
func (g *generator) ruleFile(conditions func() []string) string {
	for {
		clear(g.hints)
		source := g.anyRuleFile(conditions)
		_, problems := syntax.Parse("", []byte(source), nil, nil)
		if !slices.ContainsFunc(problems, func(p syntax.Problem) bool {
			return unlucky.MatchString(p.Message) || g.computes && mistyped.MatchString(p.Message)
		}) {
			return source
		}
	}
}

// unlucky are the problems that anyRuleFile takes no care to avoid.
var unlucky = regexp.MustCompile("precedence ranks|write the time out|no zone|in the field's unit")

// mistyped are those that a hint brings to a choice between fields.
var mistyped = regexp.MustCompile("is needed here|expected a number|hinted as|which .* is not|cannot be cast|an earlier choice")

func (g *generator) anyRuleFile(conditions func() []string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "time: {field: at, zone: %s}\nfields:\n", pick(g, "UTC", "UTC", "Europe/Paris", "America/St_Johns", "Asia/Kolkata"))
	for _, f := range recordFields {
		suited := map[fieldKind][]string{
			kindNumber: {"float64", "float32"}, kindInteger: {"int64", "int32", "entity_key"}, kindText: {"string"}, kindBool: {"bool"},
			kindTime: {"timestamp", "timestamp", "int64"}, kindAddress: {"string"}, kindTags: {"categorical"}, kindCounts: {"int64"},
		}[f.kind]
		if g.chance(g.strays) {
			suited = []string{"float64", "float32", "timestamp", "bool", "string"}
		}
		if suited != nil && g.chance(30) {
			g.hints[f.path] = pick(g, suited...)
			fmt.Fprintf(&b, "  %s: {type: %s, nullable: %t}\n", f.path, g.hints[f.path], g.chance(85))
		}
	}
	b.WriteString("lookups:\n")
	for _, kind := range []string{"string_set", "int_set", "ipv4_cidr_set", "cidr_set"} {
		fmt.Fprintf(&b, "  %s: {type: %[1]s, path: %[1]s}\n", kind)
	}
	if g.plugins {
		answer := func() string { return pick(g, "match", "no_match", "match", "no_match", "dead_letter", "fail") }
		fmt.Fprintf(&b, "plugins: {p: {path: guest.wasm, on_error: %s}, q: {path: guest.wasm, on_error: %s}}\n", answer(), answer())
	}
	if g.computes {
		b.WriteString(g.valueSections())
	}

	labels := []string{"approve", "score", "flag", "review", "block", "step up", "hold"}
	var precedence []string
	for _, i := range g.Perm(len(labels))[:pick(g, 0, 0, 2, 4, 7)] {
		precedence = append(precedence, labels[i])
	}
	fmt.Fprintf(&b, "decisions: {default: %s, precedence: %s, bands: {medium: %d, high: %d}",
		pick(g, "approve", pick(g, labels...)), flowList(precedence), pick(g, 40, 0, 25), pick(g, 80, 45, 500))
	if g.byScore {
		fmt.Fprintf(&b, ", by_score: {%s: %d, review: %d, block: %d}", pick(g, labels[:3]...), pick(g, 0, 10), pick(g, 5, 20, 40), pick(g, 20, 60))
	}
	b.WriteString("}\nrules:\n")
	caps := pick(g, 0, 20)
	for i, condition := range conditions() {
		fmt.Fprintf(&b, "- {id: r%d, conditions: %s, action: %s, severity: %s, priority: %d, shadow: %t, enabled: %t",
			i, condition, pick(g, labels[:5]...), pick(g, "low", "low", "medium", "high", "critical"), g.IntN(3)-1, g.chance(10), g.chance(95))
		if g.chance(60) {
			fmt.Fprintf(&b, ", weight: %v", pick(g, 0, 5, 15, -7, 0.1, 0.7))
		}
		if g.chance(caps) {
			fmt.Fprintf(&b, ", score_cap: %d", pick(g, 10, 40, 75))
		}
		if g.chance(20) {
			fmt.Fprintf(&b, ", label: %s", pick(g, labels...))
		}
		b.WriteString("}\n")
	}
	return b.String()
}

func flowList(items []string) string { return "[" + strings.Join(items, ", ") + "]" }

func repeated(n int, make func() string) (items []string) {
	for range n {
		items = append(items, make())
	}
	return items
}

// mixedConditions are a few of any shape, which now and then share a part.
func (g *generator) mixedConditions() (conditions []string) {
	for range pick(g, 1, 3, 8, 20) {
		c := g.condition(recordFields, g.IntN(4))
		if len(conditions) > 0 && g.chance(20) {
			c = fmt.Sprintf(pick(g, "{and: [%s, %s]}", "{or: [%s, {not: %s}]}"), c, pick(g, conditions...))
		}
		conditions = append(conditions, c)
	}
	return conditions
}

// crowdedConditions are hundreds on a few fields, which the planner indexes.
func (g *generator) crowdedConditions() []string {
	fields := []sampleField{pick(g, recordFields[:2]...), pick(g, recordFields[2:4]...), pick(g, recordFields[4:6]...), pick(g, recordFields...)}
	test := func() string {
		f := pick(g, fields...)
		if f.kind == kindText && g.chance(50) {
			return fmt.Sprintf("{field: %s, op: contains, value: %q}", f.path, g.fragment())
		}
		return g.test(recordFields, f, 0)
	}
	return repeated(pick(g, 130, 400), func() string {
		return fmt.Sprintf(pick(g, "{and: %s}", "{and: %s}", "{or: %s}", "{not: {or: %s}}"), flowList(repeated(1+g.IntN(3), test)))
	})
}

// field draws a field of some kind, or any field when the case strays or there is none.
func (g *generator) field(fields []sampleField, kinds ...fieldKind) sampleField {
	suited := slices.DeleteFunc(slices.Clone(fields), func(f sampleField) bool { return !slices.Contains(kinds, f.kind) })
	if len(suited) == 0 || g.chance(g.strays) {
		suited = fields
	}
	return pick(g, suited...)
}

func yamlName(f sampleField) string {
	if f.path == "" {
		return "."
	} else if strings.Contains(f.path, "[") {
		return strconv.Quote(f.path)
	}
	return f.path
}

func (g *generator) condition(fields []sampleField, depth int) string {
	terms := func() string {
		return flowList(repeated(pick(g, 0, 1, 2, 2, 2, 2, 2, 3, 3, 3), func() string { return g.condition(fields, depth-1) }))
	}
	switch n := g.IntN(10); {
	case n == 0:
		return fmt.Sprintf("{sql: %q}", g.sql(fields, depth))
	case depth <= 0 || n < 3:
		return g.test(fields, pick(g, fields...), depth)
	case n < 5:
		return "{not: " + g.condition(fields, depth-1) + "}"
	case n < 8:
		return "{and: " + terms() + "}"
	}
	return "{or: " + terms() + "}"
}

// testedAs returns the kind by which to test f.
func (g *generator) testedAs(f sampleField) fieldKind {
	switch {
	case g.chance(g.strays):
		return fieldKind(g.IntN(int(fieldKinds)))
	case g.plugins && !g.computes && f.kind != kindText && g.chance(10):
		return kindText
	}
	return f.kind
}

func (g *generator) test(fields []sampleField, f sampleField, depth int) string {
	for elementFields[f.kind] != nil && g.chance(35) {
		inner := pick(g, elementFields[f.kind]...)
		brackets := pick(g, "[0]", "[1]", "[]", "[]")
		if inner.kind == kindVector || inner.kind == kindDegrees || g.strays > 0 || g.plugins {
			// Some tests of these need one value.
			brackets = "[1]"
		}
		f = sampleField{syntax.Join(f.path+brackets, inner.path), inner.kind}
	}
	kind := g.testedAs(f)
	leaf := func(op, rest string, args ...any) string {
		return fmt.Sprintf("{field: %s, op: %s", yamlName(f), pick(g, strings.Fields(op)...)) + fmt.Sprintf(rest, args...) + "}"
	}
	other := func(kinds ...fieldKind) string { return yamlName(g.field(fields, kinds...)) }
	literal := func() string { return g.literal(f, kind, strconv.Quote) }
	switch n := g.IntN(20); {
	case g.plugins && n < 8:
		call := fmt.Sprintf("{wasm: {plugin: %s, args: [%s], function: ", pick(g, "p", "q"), other(kindText))
		return call + pick(g, "act}}", "act}}", "act}, op: is_null}", "brand_distance}, "+g.comparison()+"}", "brand_distance}, op: is_null}")
	case n == 8:
		return leaf("is_null is_not_null is_empty is_not_empty", "")
	case kind > kindCounts || kind == kindVector || kind == kindDegrees:
	case n < 3:
		return leaf("eq neq", ", value: %s", literal())
	case n < 6 || kind >= kindTags && n < 12:
		return leaf("in not_in contains_any contains_all intersects not_intersects", ", values: %s", flowList(repeated(pick(g, 0, 1, 2, 2, 3, 12, 70), literal)))
	case n == 6 && kind < kindTags:
		return leaf("eq_field neq_field", ", other_field: %s", other(kind))
	}
	type choice = func() string
	lookup := func(kinds ...string) choice {
		return func() string { return leaf("in_lookup not_in_lookup", ", lookup: %s", pick(g, kinds...)) }
	}
	threshold := func() string { return leaf("gt gte lt lte", ", value: %s", g.numberText(kind)) }
	numeric := []choice{
		threshold, threshold, threshold,
		func() string {
			return leaf("between_including between_excluding", ", value: [%s, %s]", g.numberText(kind), g.numberText(kind))
		},
		func() string {
			return leaf("gt_field gte_field lt_field lte_field", ", other_field: %s", other(kindNumber, kindInteger))
		},
	}
	switch kind {
	case kindInteger:
		numeric = append(numeric, lookup("int_set"), func() string {
			return leaf("flags_any flags_all flags_none", ", mask: %s", pick(g, "0", "1", "6", "0x41", "0x20000000000001", "0x8000000000000000"))
		})
		fallthrough
	case kindNumber:
		return pick(g, append(numeric, func() string { return "{expr: " + g.arithmetic(fields, 2) + ", " + g.comparison() + "}" })...)()
	case kindText:
		return pick(g,
			leaf("contains starts_with ends_with", ", value: %q", g.fragment()),
			leaf("contains starts_with ends_with", ", value: %q", g.fragment()),
			leaf("ci_eq", ", value: %q", pick(g, strings.ToUpper, strings.ToLower)(g.text())),
			leaf("length_gt length_lt length_eq", ", value: %d", g.IntN(10)),
			leaf("regex not_regex", ", value: %q", pick(g, "", "^a", "b$", "^$", "a.c", "(?i)ab+|k", `^\d+$`, `\bl`, "[^a-c]{2}", "^(ab)*c?$", "(?m)^l", "^.{3}$", "abc(def|ab)")),
			lookup("string_set")())
	case kindBool:
		return leaf("eq neq", ", value: %s", literal())
	case kindTime:
		return pick(g, pick(g, numeric...)(),
			leaf("before after", ", value: %s", pick(g, g.numberText(kindTime), strconv.Quote(g.instant(2).(string)))),
			leaf("within_last", ", value: %v", pick(g, 0, 0.001, 1800, 86400, 1e9)),
			leaf("day_of_week_in", ", value: [%d, %d]", g.IntN(8), g.IntN(8)),
			leaf("time_of_day_between", ", value: [%v, %v]", float64(g.IntN(49))/2, float64(g.IntN(12))/2))
	case kindAddress:
		return pick(g, lookup("ipv4_cidr_set", "cidr_set")(),
			leaf("ip_in_subnet ip_not_in_subnet", ", value: %q", pick(g, "10.0.0.0/8", "10.1.2.3", "0.0.0.0/0", "192.168.1.0/25", "2001:db8::/32", "::/0", "::ffff:10.1.0.0/112")))
	case kindDegrees:
		// Far outside the globe, and at a threshold, the last bits of a sine would decide.
		degrees := slices.DeleteFunc(slices.Clone(fields), func(f sampleField) bool { return f.kind != kindDegrees || g.habit(f).noise > 0 })
		if len(degrees) > 0 && g.chance(60) {
			p := repeated(4, func() string { return yamlName(pick(g, degrees...)) })
			return fmt.Sprintf("{op: %s, lat_field: %s, lon_field: %s, other_lat_field: %s, other_lon_field: %s, value: %d.37}",
				pick(g, "distance_gt", "distance_lt"), p[0], p[1], p[2], p[3], g.IntN(9000))
		}
		return g.vector("dims: " + flowList(repeated(3, func() string { return other(kindDegrees, kindNumber) })))
	case kindVector:
		return g.vector("field: " + yamlName(f))
	}
	if depth < -1 || g.chance(20) {
		return leaf("array_len_gt array_len_lt array_len_eq", ", value: %d", g.IntN(4))
	}
	quantifier := pick(g, "array_any", "array_all")
	if syntax.HasEach(f.path) {
		quantifier = "array_any"
	}
	return fmt.Sprintf("{%s: {path: %s, where: %s}}", quantifier, yamlName(f), g.condition(elementFields[kind], depth-1))
}

func (g *generator) comparison() string {
	return fmt.Sprintf("op: %s, value: %s", pick(g, "gt", "gte", "lt", "lte", "eq", "neq"), g.numberText(kindInteger))
}

func (g *generator) vector(source string) string {
	return fmt.Sprintf("{vector_distance: {%s, metric: %s, reference: %s, op: %s, value: %s}}", source, pick(g, "cosine", "l2", "dot"),
		pick(g, "[1, -2, 0.5]", "[30, 0, 0.1]", "[0, 0, 0]"), pick(g, "gt", "lte"), pick(g, "0.3137", "-0.1234", "80.0123"))
}

func (g *generator) arithmetic(fields []sampleField, depth int) string {
	operand := func() string {
		if depth > 0 && g.chance(30) {
			return g.arithmetic(fields, depth-1)
		}
		name := yamlName(g.field(fields, kindNumber, kindInteger))
		return pick(g, name, name, g.numberText(pick(g, kindNumber, kindInteger)))
	}
	return fmt.Sprintf("{op: %s, left: %s, right: %s}", pick(g, "add", "sub", "mul", "div"), operand(), operand())
}

func (g *generator) fragment() string {
	runes := []rune(g.text())
	if g.chance(30) {
		return string(runes)
	}
	start := pick(g, 0, g.IntN(len(runes)+1))
	return string(runes[start:min(len(runes), start+1+g.IntN(5))])
}

// numberText spells a number that a field of the kind may well hold.
func (g *generator) numberText(kind fieldKind) string {
	if kind == kindTime {
		return fmt.Sprint(g.instant(4))
	}
	if kind != kindInteger || g.chance(20) {
		if v, ok := g.fraction(2).(float64); ok && !math.IsNaN(v) && !math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	}
	return fmt.Sprint(g.value(kindInteger, 1))
}

// literal spells a value for eq or in that the hint on f's name, if any, allows.
func (g *generator) literal(f sampleField, kind fieldKind, quote func(string) string) string {
	if g.chance(2 * g.strays) {
		kind = pick(g, kindNumber, kindInteger, kindText, kindBool)
	}
	var text string
	switch hint := g.hints[strings.TrimRight(f.path, "[]01")]; {
	case hint == "timestamp" && g.chance(50):
		return quote(g.instant(0).(time.Time).Format(time.RFC3339Nano))
	case hint == "bool":
		text = fmt.Sprint(g.chance(50))
	case hint == "timestamp" || strings.HasPrefix(hint, "float") || strings.HasPrefix(hint, "int"):
		text = g.numberText(kind)
	case kind == kindText || kind == kindTags:
		return quote(g.text())
	case kind == kindAddress:
		return quote(pick(g, sampleAddresses...))
	case kind == kindBool:
		text = pick(g, "true", "false", "TRUE")
	default:
		text = g.numberText(pick(g, kind, kindInteger))
	}
	if g.chance(g.strays) {
		return quote(text)
	}
	return text
}

// sqlScope is the fields that a SQL condition can name, by how it names them.
type sqlScope struct {
	fields []sampleField
	names  []string
}

func (g *generator) sql(fields []sampleField, depth int) string {
	return g.sqlCondition(sqlScope{fields, converted(fields, func(f sampleField) string { return "`" + yamlName(f) + "`" })}, depth+1)
}

func (g *generator) sqlName(s sqlScope, kinds ...fieldKind) string {
	f := g.field(s.fields, kinds...)
	for {
		if i := g.IntN(len(s.fields)); s.fields[i] == f {
			return s.names[i]
		}
	}
}

func sqlQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

func (g *generator) sqlCondition(s sqlScope, depth int) string {
	if depth > 0 && g.chance(50) {
		return fmt.Sprintf(pick(g, "%s AND %s", "(%s OR %s)", "NOT (%s AND %s)", "%s or not %s"), g.sqlCondition(s, depth-1), g.sqlCondition(s, depth-1))
	}
	// The last fields are those of the innermost lambda.
	i := max(g.IntN(len(s.fields)), pick(g, 0, len(s.fields)-1-g.IntN(3)))
	f, name, not := s.fields[i], s.names[i], pick(g, "", "NOT ")
	kind := g.testedAs(f)
	literal := func() string { return g.literal(f, kind, sqlQuote) }
	order := pick(g, "<", "<=", ">", ">=")
	switch n := g.IntN(10); {
	case n == 0:
		return name + " IS " + not + "NULL"
	case elementFields[kind] != nil && depth >= -1:
		variable := fmt.Sprint("x", len(s.fields))
		inner := sqlScope{slices.Concat(s.fields, elementFields[kind]), slices.Clone(s.names)}
		for _, e := range elementFields[kind] {
			inner.names = append(inner.names, strings.TrimSuffix(variable+"."+e.path, "."))
		}
		return fmt.Sprintf("%s(%s, %s -> %s)", pick(g, "any_match", "all_match"), name, variable, g.sqlCondition(inner, depth-1))
	case g.plugins && n < 4:
		return fmt.Sprintf("%s%s.act(%s)", not, pick(g, "p", "q"), pick(g, g.sqlName(s, kindText), g.sqlName(s, kindText), "'ab'"))
	case n < 3 || kind == kindBool && n < 8 || kind == kindAddress:
		return pick(g, name+" = "+literal(), literal()+" <> "+name, name+" "+not+"IN ("+strings.Join(repeated(g.IntN(4), literal), ", ")+")")
	case n == 3 || kind == kindBool:
		return name + pick(g, " = ", " != ") + g.sqlName(s, kind)
	case kind == kindText:
		pattern := pick(g, "", "%", "_") + g.fragment() + pick(g, "", "%", "_%", "%b")
		return name + " " + not + pick(g, "LIKE ", "ILIKE ") + sqlQuote(pattern)
	case kind == kindTime:
		return name + order + pick(g, sqlQuote(g.instant(2).(string)), g.numberText(kind), g.sqlName(s, kind)+" + 1800000")
	}
	sum := func() string { return g.sqlSum(s, g.IntN(3)) }
	return pick(g, name+order+sum(), sum()+order+name, sum()+pick(g, order, " = ", " <> ")+"("+sum()+" + 0)",
		sum()+" "+not+"BETWEEN "+sum()+" AND "+sum(), sum()+" IS "+not+"NULL")
}

func (g *generator) sqlSum(s sqlScope, depth int) string {
	switch {
	case depth > 0:
		return fmt.Sprintf(pick(g, "%s %s %s", "(%s %s %s)", "-(%s %s %s)"), g.sqlSum(s, depth-1), pick(g, "+", "-", "*", "/"), g.sqlSum(s, g.IntN(depth)))
	case g.plugins && g.chance(20):
		return pick(g, "p", "q") + ".brand_distance(" + g.sqlName(s, kindText) + ")"
	case g.chance(35):
		return g.numberText(pick(g, kindNumber, kindInteger))
	}
	return g.sqlName(s, kindNumber, kindInteger)
}
