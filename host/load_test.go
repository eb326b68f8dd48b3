package host_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
)

func TestLoadReportsEveryProblemWithItsPlace(t *testing.T) {
	_, err := host.Load("team/rules.yaml", host.Options{Resolver: folder{
		"team/ids.csv":    "value\n1\n12x\n",
		"team/cards.wasm": "not a module",
		"team/rules.yaml": `lookups:
  ids: {type: int_set, path: ids.csv}
  gone: {type: string_set, path: gone.csv}
plugins:
  cards: {path: cards.wasm}
rules:
  - id: typo
    conditions: {field: a, op: contians, value: x}
  - id: fine
    conditions: {and: [{field: a, op: in_lookup, lookup: gone}, {sql: "cards.check(a)"}]}
`}})
	var failure *host.LoadError
	if !errors.As(err, &failure) {
		t.Fatalf("got %v, want a LoadError", err)
	}
	want := []host.Problem{
		{File: "team/ids.csv", Line: 3},
		{File: "team/rules.yaml", Line: 3, Column: 34},
		{File: "team/rules.yaml", Line: 5, Column: 17},
		{File: "team/rules.yaml", Line: 8, Column: 32, Rule: "typo", Suggestion: "contains"},
	}
	if len(failure.Problems) != len(want) {
		t.Fatalf("want %d problems, got:\n%v", len(want), err)
	}
	for i, got := range failure.Problems {
		want[i].Message = got.Message
		if got != want[i] {
			t.Errorf("got %#v, want %#v", got, want[i])
		}
	}
}

func TestHashCoversLookups(t *testing.T) {
	hash := func(lookup string) string {
		rules, err := host.Load("s3://bucket/a/rules.yaml", host.Options{Resolver: folder{
			"s3://bucket/a/rules.yaml": "lookups: {l: {type: string_set, path: ../l.csv}}\nrules: [{id: r, conditions: {sql: a = 1}}]",
			"s3://bucket/l.csv":        lookup,
		}})
		if err != nil {
			t.Fatal(err)
		}
		return rules.Hash()
	}
	first, again, other := hash("value\na\n"), hash("value\na\n"), hash("value\nb\n")
	if first != again || first == other {
		t.Errorf("hashes of the same lookup twice and of another: %s, %s, %s", first, again, other)
	}
}

func TestLikelyMistakesAreWarnedOf(t *testing.T) {
	rules, err := host.Load("rules.yaml", host.Options{Resolver: folder{
		"bare.csv": "4012888888881881\n", "empty.csv": "value\n", "good.csv": "value\n1.0\n",
		"rules.yaml": `lookups:
  bare: {type: string_set, path: bare.csv}
  empty: {type: string_set, path: empty.csv}
  good: {type: string_set, path: good.csv}
decisions: {default: blok, precedence: [approve, step_up, block]}
rules: [{id: r, conditions: {sql: a = 1}}]
`}})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"taken as an entry", "no entries", `did you mean "BLOCK"`}
	if len(rules.Warnings()) != len(want) {
		t.Fatalf("want %d warnings, got %v", len(want), rules.Warnings())
	}
	for i, warning := range rules.Warnings() {
		if !strings.Contains(warning.String(), want[i]) {
			t.Errorf("%q lacks %q", warning, want[i])
		}
	}
}
