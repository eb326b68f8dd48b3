package syntax

import "testing"

func TestOutlinesKeepTheAuthorsWords(t *testing.T) {
	for condition, want := range map[string]string{
		`{field: a, op: neq, value: NO}`:                                     `a != "NO"`,
		`{not: {field: a, op: eq, value: 1.50}}`:                             `not (a = 1.50)`,
		`{field: a, op: neq_field, other_field: b}`:                          `a != b`,
		`{field: a, op: not_in, values: [01234, 7]}`:                         `a not_in ["01234", 7]`,
		`{field: a, op: not_intersects, values: [x]}`:                        `a not_intersects ["x"]`,
		`{field: a, op: between_excluding, value: [1, 2]}`:                   `a between_excluding 1 and 2`,
		`{field: a, op: flags_none, mask: 6}`:                                `a flags_none 6`,
		`{field: a, op: not_in_lookup, lookup: bad}`:                         `a not_in_lookup bad`,
		`{field: a, op: length_gt, value: 3}`:                                `length(a) > 3`,
		`{field: a, op: not_regex, value: '^\d'}`:                            `a not_regex /^\d/`,
		`{field: a, op: day_of_week_in, value: [6, 7]}`:                      `a day_of_week_in [Sun, Sat]`,
		`{field: a, op: time_of_day_between, value: [9.5, 2]}`:               `a time_of_day_between 9.5 and 2`,
		`{not: {wasm: {plugin: cards, function: f, args: [a, {value: x}]}}}`: `not (cards.f(a, "x"))`,
		`{window: {entity_field: [a, b], function: sum, value_field: c, duration_seconds: 60, where: {sql: d > 1}, op: gt, value: 5}}`: `sum(c by a, b over 1m where d > 1) > 5`,
		`{model_score: {model: m, features: [a], class: fraud, op: gt, value: 0.5}}`:                                                   `model_score(m, class fraud) > 0.5`,
		sqlCondition(`(a + 1) * 2 <> b OR c IS NOT NULL AND d NOT BETWEEN 1 AND 2`):                                                    `(a + 1) * 2 != b or (c is_not_null and d not_between 1 and 2)`,
		sqlCondition(`a > 1 AND a < 5`):                                     `a > 1 and a < 5`,
		sqlCondition(`a NOT LIKE 'x%'`):                                     `a not starts_with "x"`,
		sqlCondition(`any_match(o, x -> all_match(x.l, y -> y > x.least))`): `array_any o (array_all o[].l (o[].l[] > o[].least))`,
	} {
		if got := OutlineOf(mustParse(t, withCondition(condition)).Rules[0].Condition).line(); got != want {
			t.Errorf("%s\n got %s\nwant %s", condition, got, want)
		}
	}
}
