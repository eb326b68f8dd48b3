package host_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
)

// inFolder writes files into a new working folder.
func inFolder(t *testing.T, files folder) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func ruleNamed(id string) string { return "rules: [{id: " + id + ", conditions: {sql: v > 0}}]\n" }

func TestIncludeMergesFilesInOrder(t *testing.T) {
	inFolder(t, folder{
		"[prod]/rules.yaml":          "name: root\ninclude: [z.yaml, 'teams/*.yaml', 'more/**/*.yml', '*.yaml']\n" + ruleNamed("own"),
		"[prod]/z.yaml":              "name: other\ninclude: ./rules.yaml\nrules: [{id: z, conditions: {field: v, op: in_lookup, lookup: ids}}]",
		"[prod]/teams/b.yaml":        "include: [../z.yaml]\nlookups: {ids: {type: int_set, path: ids.csv}}\n" + ruleNamed("b"),
		"[prod]/teams/a.yaml":        "ruleset: {" + ruleNamed("a") + "}",
		"[prod]/teams/.#a.yaml":      "not YAML: [",
		"[prod]/teams/old.yaml/x":    "",
		"[prod]/teams/ids.csv":       "7\n",
		"[prod]/more/top.yml":        ruleNamed("top"),
		"[prod]/more/deep/er/in.yml": ruleNamed("deep"),
	})
	load := func() *host.Ruleset {
		rules, err := host.Load("./[prod]/rules.yaml", host.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return rules
	}
	rules := load()
	var ids []string
	for _, rule := range rules.Rules() {
		ids = append(ids, rule.ID)
	}
	if want := []string{"z", "a", "b", "deep", "top", "own"}; !slices.Equal(ids, want) || rules.Name() != "root" || rules.Rules()[1].File != "[prod]/teams/a.yaml" {
		t.Errorf("%s has the rules %+v, want %q", rules.Name(), rules.Rules(), want)
	}
	if got := rowsOf(evaluated(t, rules.NewShard(), intBatch(1, 7)).Matches(0)); !slices.Equal(got, []int{1}) {
		t.Errorf("the lookup of another file matches rows %v", got)
	}
	if files := rules.Files(); len(files) != 7 || files[6] != (host.File{Kind: host.LookupFile, Path: "[prod]/teams/ids.csv"}) || len(rules.RuleFiles()) != 6 {
		t.Errorf("the files are %v, and the rule files %q", files, rules.RuleFiles())
	}
	if lint := rules.Lint()[0].Problem("root").String(); lint != `[prod]/teams/b.yaml:3: rule "b": has the same condition as "a" ([prod]/teams/a.yaml:1)` {
		t.Errorf("the first lint is %s", lint)
	}

	if err := os.WriteFile("[prod]/teams/c.yaml", []byte("rules: []"), 0o600); err != nil {
		t.Fatal(err)
	}
	glob := rules.Globs()[0]
	if now, err := glob.Find(t.Context(), host.LocalFiles{}); err != nil || !slices.Equal(now, append(glob.Matches, "[prod]/teams/c.yaml")) {
		t.Errorf("%+v now finds %q, %v", glob, now, err)
	}
	if load().Hash() == rules.Hash() {
		t.Error("the hash does not cover an included file")
	}
}

func TestIncludeProblems(t *testing.T) {
	const lookup, plugin = "lookups: {l: {type: int_set, path: l.csv}}\n", "plugins: {p: {path: p.wasm}}\n"
	for _, c := range [][3]string{
		{ruleNamed("r"), ruleNamed("r"), `rules.yaml:2:14: rule "r": duplicate rule id "r"; the first is at in/a.yaml:1:9`},
		{lookup, lookup, `rules.yaml:2:11: lookup "l" is defined twice; the first is at in/a.yaml:1:11`},
		{plugin, plugin, `rules.yaml:2:11: plugin "p" is defined twice; the first is at in/a.yaml:1:11`},
		{"fields: [{name: a}]", "fields: {a: {type: text}}", `rules.yaml:2:17: field "a" has a hint already, at in/a.yaml:1:10`},
		{"", "time: {field: t}", "in/a.yaml:1:1: an included file cannot set time; move it to rules.yaml"},
		{"", "decisions: {default: block}", "in/a.yaml:1:1: an included file cannot set decisions"},
		{"rules: []", "# nothing", "in/a.yaml:1:1: the file is empty"},
		{"", "fields: {}", "rules.yaml:1:1: the file has no rules"},
		{"", "rules: [", "in/a.yaml:1"},
		{"", "\nrules: [{id: r, conditions: {sql: a > > 1}}]", "in/a.yaml:2:39"},
		{"rules: []", lookup, `in/a.yaml:1:36: cannot read lookup "l": open in/l.csv`},
		{"", "include: [b.yaml]", `in/a.yaml:1:11: cannot include "b.yaml": open in/b.yaml`},
		{"", "include: [teems/*.yaml]", `in/a.yaml:1:11: cannot include "teems/*.yaml": no file matches in/teems/*.yaml`},
		{"", "include: ['[a']", "syntax error in pattern"},
		{"", "include: {a: b}", "include must be a list"},
	} {
		inFolder(t, folder{"rules.yaml": "include: [in/a.yaml]\n" + c[0], "in/a.yaml": c[1]})
		if _, err := host.Load("rules.yaml", host.Options{}); !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%q: got %v, want %s", c[:2], err, c[2])
		}
	}
}

func TestIncludeLimits(t *testing.T) {
	deep, wide := folder{}, folder{"0": "include:\n"}
	for i := range 40 {
		deep[fmt.Sprint(i)] = fmt.Sprint("include: ", i+1)
	}
	var names strings.Builder
	for i := range 10_000 {
		wide[fmt.Sprint(i+1)] = "rules: []"
		fmt.Fprintln(&names, "-", i+1)
	}
	wide["0"] += names.String()
	for want, files := range map[string]folder{
		"32:1:10: includes are nested more than 32 files deep": deep, "more than 10000 rule files": wide, "folders cannot be listed here": {"0": "include: '*'"},
	} {
		if _, err := host.Load("0", host.Options{Resolver: files}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestGlobsAreLimited(t *testing.T) {
	inFolder(t, folder{"rules.yaml": "include:\n" + strings.Repeat("- '*.yaml'\n", 1001) + ruleNamed("r")})
	if _, err := host.Load("rules.yaml", host.Options{}); !strings.Contains(fmt.Sprint(err), `rules.yaml:1002:3: cannot include "*.yaml": the rule set has more than 1000 globs`) {
		t.Errorf("got %v", err)
	}
}
