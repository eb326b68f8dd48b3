package syntax

import "testing"

func TestPasteDamageIsNamed(t *testing.T) {
	const rule = "  - id: r\n    conditions: {sql: a > 1}\n"
	for _, c := range [][2]string{
		{"rules:\n§\t- id: r\n", "a tab indents"},
		{"rules:\n  - id: r\n  §\tconditions: {sql: a > 1}\n", "a tab indents"},
		{"§```yaml\nrules:\n" + rule + "```\n", "Markdown fence"},
		{"rules:\n" + rule + "§```\n", "Markdown fence"},
		{"§~~~\nrules:\n" + rule, "Markdown fence"},
		{"rules:\n§\u00a0\u00a0- id: r\n\u00a0\u00a0\u00a0\u00a0conditions: {sql: a > 1}\n", "no-break space (U+00A0)"},
		{"rules:\n  - id: r\n    action:§\u00a0block\n    conditions: {sql: a > 1}\n", "no-break space"},
		{"rules:\n  - id: r\n    conditions: {field:§\u00a0a, op: is_null}\n", "no-break space"},
		{"rules:\n  - id: r\n  §\u2003 conditions: {sql: a > 1}\n", "special space (U+2003)"},
	} {
		checkProblem(t, c[0], c[1], "")
	}
	mustParse(t, "description: |\n  ```\n  \ta\u00a0b\n  ```\nfields: {a\u00a0b: {type: text}}\nrules:\n"+rule)
}

func TestCurlyQuotesAreDoubted(t *testing.T) {
	for condition, want := range map[string]int{
		`{field: a, op: eq, value: “SE”}`:               1,
		`{field: a, op: in, values: [x, ‘SE’]}`:         1,
		`{field: a, op: contains, value: „x“}`:          1,
		`{or: [&c {field: a, op: eq, value: “x”}, *c]}`: 1,
		`{field: a, op: in, values: ["“a”", “, it’s]}`:  0,
	} {
		file, problems := Parse("", []byte(`rules: [{id: r, description: “a”, conditions: `+condition+`}]`), nil, nil)
		if len(problems) > 0 {
			t.Fatalf("%s: %+v", condition, problems)
		}
		if len(file.Doubts) != want {
			t.Errorf("%s: got %+v, want %d doubts", condition, file.Doubts, want)
		}
	}
}
