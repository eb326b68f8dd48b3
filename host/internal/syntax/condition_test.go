package syntax

import "testing"

func TestConditions(t *testing.T) {
	for _, c := range []struct{ yaml, sql, want string }{
		{`{field: a, op: GT, value: "1.5"}`, `a > '1.5'`, `Compare(> a 1.5)`},
		{`{field: a, op: lte, values: -2}`, `(a) <= -2`, `Compare(<= a -2)`},
		{`{field: a, op: lt, value: .inf}`, ``, `Compare(< a +Inf)`},
		{`{field: a, op: neq, value: 9007199254740993}`, `9007199254740993 <> a`, `Not(In(a [9007199254740993]))`},
		{`{field: a, op: in, values: [NO, 01234, "5", 5, True, it's]}`, `a in ("NO", 01234, '5', 5, TRUE, 'it''s',)`, `In(a ['NO' '01234' '5' 5 true 'it's'])`},
		{`{field: a, op: eq, value: !!str 5}`, `a == '5'`, `In(a ['5'])`},
		{`{field: a, op: not_in, value: []}`, `a NOT IN ()`, `Not(In(a []))`},
		{`{field: a, op: eq, value: true}`, `a`, `In(a [true])`},
		{`{field: num, op: in, values: ["5", 007]}`, `num IN ('5', 007)`, `In(num [5 7])`},
		{`{field: ts, op: eq, value: 1970-01-02}`, `ts = '1970-01-02'`, `In(ts [86400000])`},
		{`{field: flag, op: eq, value: "False"}`, `flag = 'false'`, `In(flag [false])`},
		{`{field: a, op: contains_all, values: [x]}`, ``, `In(a ['x'] All)`},
		{`{field: a, op: eq, other_field: b}`, `a = b`, `Same(a b)`},
		{`{field: a b, op: gte_field, other_field: c.and}`, "`a b` >= c.`and`", `Compare(>= a b c.and)`},
		{`{field: a, op: between_including, value: [1, 2]}`, `a BETWEEN 1 AND 2`, `And([Compare(>= a 1) Compare(<= a 2)])`},
		{`{field: a, op: between_excluding, value: [1, 2]}`, `a > 1 AND a < 2`, `And([Compare(> a 1) Compare(< a 2)])`},
		{`{field: a, op: is_not_none}`, `a IS NOT NULL`, `Not(IsNull(a))`},
		{`{field: a, op: not_empty}`, ``, `Not(IsEmpty(a))`},
		{`{and: []}`, `FALSE`, `Const()`},
		{``, `a OR NOT b AND c`, `Or([In(a [true]) And([Not(In(b [true])) In(c [true])])])`},
		{`{expr: a > 1}`, `((a > 1))`, `Compare(> a 1)`},
		{`{op: eq, expr: {op: "*", args: [{op: add, left: a, right: "1"}, {field: b}]}, other_field: c}`, `(a + 1) * b = c`, `Compare(= ((a + 1) * b) c)`},
		{`{op: gt_field, expr: {op: sub, left: {literal: 0}, right: a}, value: 1}`, `-a > 1`, `Compare(> (0 - a) 1)`},
		{``, `a-1-b/2*c<1e+2`, `Compare(< ((a - 1) - ((b / 2) * c)) 100)`},
		{``, `a * 2 IN (1, b)`, `Or([Compare(= (a * 2) 1) Compare(= (a * 2) b)])`},
		{``, `1 = 1.0 AND 'a' = 'b'`, `And([Compare(= 1 1) Const()])`},
		{`{field: a, op: contains, value: 1.50}`, `a LIKE '%%1.50%'`, `Text(contains a 1.50)`},
		{`{field: a, op: starts_with, value: 5%_!}`, `a LIKE '5!%!_!!%' ESCAPE '!'`, `Text(prefix a 5%_!)`},
		{`{field: a, op: ends_with, value: x}`, `a LIKE '%x'`, `Text(suffix a x)`},
		{`{field: a, op: ci_eq, value: x}`, `a ILIKE 'x'`, `Text(fold a x)`},
		{`{field: a, op: not_regex, value: '(?s)^a\..*b.$'}`, `a NOT LIKE 'a.%b_'`, `Not(Regex(a (?s)^a\..*b.$))`},
		{``, `a LIKE 'x' OR a ILIKE '%x'`, `Or([Regex(a (?s)^x$) Regex(a (?is)x$)])`},
		{`{field: a, op: array_len_eq, value: 0x10}`, ``, `Compare(= array_length(a) 16)`},
		{`{field: a, op: flags_none, mask: 0xFFFFFFFFFFFFFFFF}`, ``, `Not(Flags(a 18446744073709551615))`},
		{`{field: a, op: in_subnet, value: "::ffff:10.1.2.3/104"}`, ``, `Subnet(a 10.0.0.0/8)`},
		{`{field: a, op: ip_in_subnet, value: "2001:db8::1"}`, ``, `Subnet(a 2001:db8::1/128)`},
		{`{field: a, op: not_in_lookup, lookup: bad}`, ``, `Not(InLookup(a bad))`},
		{`{field: a, op: after, value: "1970-01-01T01:00:01+01:00"}`, `a > '1970-01-01 00:00:01Z'`, `Compare(> Time(a) 1000)`},
		{`{field: a, op: before, value: 5}`, ``, `Compare(< Time(a) 5)`},
		{`{field: a, op: within_last, value: 1.001}`, ``, `WithinLast(a 1001)`},
		{`{field: a, op: day_of_week_in, value: [7, 1]}`, ``, `day_of_week_in(a, 3)`},
		{`{field: a, op: time_of_day_between, value: [22, 9.1]}`, ``, `time_of_day_between(a, 79200000, 32760000)`},
		{`{op: geo_distance_lt, lat_field: a, lon_field: b, other_lat_field: c, other_lon_field: d, value: 5}`, ``, `Compare(< distance_km(a, b, c, d) 5)`},
		{`{vector_distance: {dims: [a, b], reference: [1, 2]}, value: 0.5}`, ``, `Compare(> Vector(0 [a b]  [1 2]) 0.5)`},
		{`{vector_distance: {field: v, metric: INNER, reference: [1], op: neq, value: 2}}`, ``, `Not(Compare(= Vector(2 [] v [1]) 2))`},
		{`{wasm: {plugin: cards, function: f, args: [a, {value: x}, 2]}}`, `cards.f(a, 'x', 2) = true`, `Call(cards f [a 'x' 2])`},
		{`{wasm: {plugin: cards, function: f, op: lt}, value: 3}`, `cards.f() < 3`, `Compare(< Call(cards f []) 3)`},
		{`{wasm: {plugin: cards, function: f, op: is_null}}`, `cards.f() IS NULL`, `IsNull(Call(cards f []))`},
		{`{array_all: {path: a, where: {array_any: {where: {field: ., op: gt, value: 1}}}}}`, `all_match(a, x -> ANY_MATCH(x, x -> x > 1))`, `Quantifier(a Quantifier(^ Compare(> ^^ 1)) All)`},
		{`{array_any: {path: a, where: {sql: "num = '5'"}}}`, `any_match(a, x -> x.num = '5')`, `Quantifier(a In(^num ['5']))`},
		{``, `any_match(a, x -> any_match(x.b, y -> y.c > x.d + xe))`, `Quantifier(a Quantifier(^b Compare(> ^^c (^d + xe))))`},
	} {
		forms := []string{c.yaml}
		if c.sql != "" {
			forms = append(forms, sqlCondition(c.sql))
		}
		for _, form := range forms {
			if form == "" {
				continue
			}
			if got := show(mustParse(t, withCondition(form)).Rules[0].Condition); got != c.want {
				t.Errorf("%s\n got %s\nwant %s", form, got, c.want)
			}
		}
	}
}
