package cases

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
)

var known = vocabulary{[]host.Rule{{ID: "large"}, {ID: "trial", Shadow: true}}, []string{"APPROVE", "HOLD"}, []string{"amount"}, nil}

const scalars = `fixtures: [&base {kept: 1, big: 0}]
tests:
- expect: {decision: hold}
  event: {<<: *base, big: 9007199254740993, zip: 01234, country: NO, at: 2026-01-31T09:00:00Z, day: 2026-01-31, hex: 0x1F,
    phone: +4712, n: -1.50e3, quoted: "12", tagged: !!str 7, yes: True, none: ~, 5: [1_000, {}, [], 12:30]}
`

func TestScalarsReachTheRulesAsWritten(t *testing.T) {
	const want = `{"big":9007199254740993,"zip":"01234","country":"NO","at":"2026-01-31T09:00:00Z","day":"2026-01-31","hex":"0x1F",` +
		`"phone":"+4712","n":-1.50e3,"quoted":"12","tagged":"7","yes":true,"none":null,"5":["1_000",{},[],"12:30"],"kept":1}`
	cases, err := parse("f", []byte(scalars), true, known)
	if err != nil {
		t.Fatal(err)
	}
	if got := string(cases[0].steps[0].event); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

var mistakes = map[string]string{
	`{event: {}, expect: {}}`:                                         "expect is empty",
	`{event: {}, expect: }`:                                           "expect is empty",
	`{event: {}}`:                                                     "has no expect",
	`{events: [{event: {}}]}`:                                         "has no expect",
	`{expect: {score: 1}}`:                                            "needs an event",
	`{event: {}, expcet: {score: 1}}`:                                 `did you mean "expect"?`,
	`{event: {}, expect: {desicion: BLOCK}}`:                          `did you mean "decision"?`,
	`{event: {}, expect: {decision: BLOK}}`:                           `did you mean "BLOCK"?`,
	`{event: {}, expect: {not_matched: [larg]}}`:                      `did you mean "large"?`,
	`{event: {}, expect: {not_matched: []}}`:                          "could never fail",
	`{event: {}, expect: {matched_rules: large}}`:                     "must be a list",
	`{event: {}, expect: {matched_rules: [trial]}}`:                   "under shadow_rules",
	`{event: {}, expect: {mismatched_fields: [amont]}}`:               `did you mean "amount"?`,
	`{event: {}, expect: {score: high}}`:                              "must be a number",
	`{event: {}, expect: {rejected: true, score: 1}}`:                 "no decision to expect",
	`{event: [], expect: {score: 1}}`:                                 "event must be a map",
	`{event: {a: 1, a: 2}, expect: {score: 1}}`:                       "given twice",
	`{event: &e {a: *e}, expect: {score: 1}}`:                         "inside its own anchor",
	`{event: {}, now: noon, expect: {score: 1}}`:                      `now takes a time: "noon"`,
	`{events: [{amount: 1}], expect: {score: 1}}`:                     "needs the key event",
	`{events: [{event: {}, at: +30}], expect: {score: 1}}`:            `at is "+30"`,
	`{events: [{event: {}, repeat: 0}], expect: {score: 1}}`:          `repeat is "0"`,
	`{events: [{event: {}, expect: {score: 2}}], expect: {score: 1}}`: "has its own",
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for c, want := range mistakes {
		_, err := parse("f.yaml", []byte("tests:\n- "+c), true, known)
		if err == nil || !strings.HasPrefix(err.Error(), "f.yaml:2:") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one line with %q", c, err, want)
		}
	}
}

func TestAliasesAreBounded(t *testing.T) {
	src := "fixtures:\n- &a " + strings.Repeat("x", 4096) + "\n"
	for name := 'b'; name <= 'z'; name++ {
		src += "- &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+", ", 9) + "]\n"
	}
	_, err := parse("f", []byte(src+"tests: [{event: {a: *z}, expect: {score: 0}}]"), true, known)
	if err == nil || !strings.Contains(err.Error(), "aliases expand to more than") {
		t.Errorf("got %v", err)
	}
}

func TestTheSchemaHasTheKeysOfCases(t *testing.T) {
	type shape struct {
		Properties map[string]*shape
		Items      *shape
	}
	var root shape
	if err := json.Unmarshal(host.JSONSchema(), &root); err != nil {
		t.Fatal(err)
	}
	aCase := root.Properties["tests"].Items
	aStep := aCase.Properties["events"].Items
	for s, keys := range map[*shape][]string{aCase: caseKeys, aStep: stepKeys, aCase.Properties["expect"]: expectKeys, aStep.Properties["expect"]: expectKeys} {
		if got := slices.Sorted(maps.Keys(s.Properties)); !slices.Equal(got, slices.Sorted(slices.Values(keys))) {
			t.Errorf("the schema has %q, and the reader %q", got, keys)
		}
	}
}

func TestCasesInARuleFileOfJSONAreRead(t *testing.T) {
	cases, err := parse("f", []byte("\t"+`{"tests": [{"event": {"a": "\/\ud83d\ude00"}, "expect": {"score": 0}}]}`), false, known)
	if err != nil || string(cases[0].steps[0].event) != `{"a":"/😀"}` {
		t.Errorf("got %+v, %v", cases, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(scalars))
	for c := range mistakes {
		f.Add([]byte("tests:\n- " + c))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		cases, _ := parse("f", src, true, known)
		for _, c := range cases {
			checks := 0
			for _, s := range c.steps {
				checks += len(s.checks)
				if !json.Valid(s.event) || s.event[0] != '{' || s.repeat < 1 {
					t.Errorf("accepted %+v", s)
				}
			}
			if checks == 0 {
				t.Errorf("accepted a case that cannot fail: %+v", c)
			}
		}
	})
}
