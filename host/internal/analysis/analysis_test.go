package analysis

import (
	"fmt"
	"testing"

	"github.com/sluice-rules/sluice/host/internal/syntax"
)

func parse(t *testing.T, conditions ...string) *syntax.File {
	t.Helper()
	src := "rules:\n"
	for i, c := range conditions {
		src += fmt.Sprintf("- {id: r%d, conditions: %s}\n", i, c)
	}
	f, problems := syntax.Parse("", []byte(src), nil, nil)
	if problems != nil {
		t.Fatal(problems)
	}
	return f
}

func sql(s string) string { return fmt.Sprintf("{sql: %q}", s) }

func TestCount(t *testing.T) {
	for name, c := range map[string]struct {
		rules []string
		want  Counts
	}{
		"open ends do not touch": {[]string{sql("a < 5"), sql("a >= 5")}, Counts{Conflicts: 1}},
		"closed ends touch":      {[]string{sql("a <= 5"), sql("a >= 5")}, Counts{}},
		"a conflict a field": {
			[]string{sql("a = 1 AND s = 'x'"), sql("s IN ('y', 'z') AND a = 2")},
			Counts{Conflicts: 2},
		},
		"the later rule is wider": {[]string{sql("a > 9 AND b = 1"), sql("5 < a")}, Counts{Subsumptions: 1}},
		"wider each way":          {[]string{sql("a > 9 AND b > 1"), sql("a > 5 AND b > 2")}, Counts{}},
		"identical":               {[]string{sql("a > 9"), sql("a > 9.0")}, Counts{}},
		"integers are exact":      {[]string{sql("a = 9007199254740992"), sql("a = 9007199254740993")}, Counts{Conflicts: 1}},
		"neq allows any number":   {[]string{sql("a <> 1"), sql("a = 1")}, Counts{Subsumptions: 1}},
		"sets are united":         {[]string{sql("s = 'x' AND s = 'y'"), sql("s = 'y'")}, Counts{Subsumptions: 1}},
		"sets among sets":         {[]string{sql("s IN ('x', 'y')"), sql("s IN ('y', 'z')"), sql("s = 'x'"), sql("s IN ('x', 'y', 'z')")}, Counts{Conflicts: 1, Subsumptions: 4}},
		"dead":                    {[]string{sql("a > 5 AND (b > 0 AND a < 3)")}, Counts{DeadRules: 1}},
		"a lone reversed range":   {[]string{sql("a BETWEEN 5 AND 3")}, Counts{}},
		"or and not are ignored":  {[]string{sql("a = 1"), sql("a = 2 OR a = 3"), sql("NOT a = 1")}, Counts{}},
		"arrays are ignored":      {[]string{sql("s = 'x'"), "{field: s, op: contains_any, values: [y]}"}, Counts{}},
	} {
		if got := Count(parse(t, c.rules...)); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
