package starter_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/cases"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/starter"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheCookbookShowsEachRecipeAsItIs(t *testing.T) {
	page, err := os.ReadFile("../../docs/cookbook.md")
	must(t, err)
	shown := map[string]bool{}
	for _, block := range regexp.MustCompile("(?s)```(?:yaml|csv)\n(.*?)```").FindAllSubmatch(page, -1) {
		shown[string(block[1])] = true
	}
	paths, err := filepath.Glob("examples/*/recipes/*")
	must(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		if !shown[string(text)] {
			t.Errorf("the cookbook lacks %s, or differs from it", path)
		}
		delete(shown, string(text))
	}
	for block := range shown {
		t.Errorf("no recipe has\n%s", block)
	}
}

func TestEveryExamplePassesItsTests(t *testing.T) {
	for _, name := range starter.Examples() {
		dir := t.TempDir()
		_, err := starter.InitExample(dir, name)
		must(t, err)
		report, err := cases.Run(t.Context(), cases.Options{Files: []string{dir}}, eval.Console{Stdout: io.Discard})
		must(t, err)
		if report.Failed() > 0 || strings.Contains(report.String(), "note ") {
			t.Errorf("%s:\n%s", name, report)
		}
	}
}

func TestFraudRulesMatchWhatIsPlantedAndLittleElse(t *testing.T) {
	dir := t.TempDir()
	_, err := starter.InitExample(dir, "fraud")
	must(t, err)
	var options eval.Options
	options.Rules, options.Paths = filepath.Join(dir, "rules.yaml"), []string{filepath.Join(dir, "events.ndjson")}
	options.Keep, options.MatchedRules = []string{"fraud", "planted"}, true
	var out bytes.Buffer
	report, err := eval.Run(t.Context(), options, eval.Console{Stdout: &out})
	must(t, err)

	if len(report.WindowNotes) > 0 {
		t.Errorf("notes on windows: %v", report.WindowNotes)
	}

	planted, matched, innocent := map[string]bool{}, map[string]bool{}, int64(0)
	for line := range bytes.Lines(out.Bytes()) {
		var d struct {
			Rules []string `json:"matched_rules"`
			Timer bool
			Event struct {
				Fraud   bool
				Planted string
			}
		}
		must(t, json.Unmarshal(line, &d))
		if d.Event.Planted != "" && d.Timer == (d.Event.Planted == "unconfirmed") {
			planted[d.Event.Planted] = true
			if !slices.Contains(d.Rules, d.Event.Planted) {
				t.Errorf("missed: %s", line)
			}
		}
		for _, rule := range d.Rules {
			matched[rule] = true
		}
		if len(d.Rules) > 0 && !d.Event.Fraud {
			innocent++
		}
	}
	if len(planted) != 15 || len(matched) != len(planted) || innocent > report.Records/500 {
		t.Errorf("%d rules are planted and %d match, also %d of %d ordinary events", len(planted), len(matched), innocent, report.Records)
	}
}

func TestDeviceRulesFindTheSilentAndTheHotSensors(t *testing.T) {
	dir := t.TempDir()
	_, err := starter.InitExample(dir, "devices")
	must(t, err)
	var options eval.Options
	options.Rules, options.Paths = filepath.Join(dir, "rules.yaml"), []string{filepath.Join(dir, "events.ndjson")}
	options.Only, options.Keep = []string{"FLAG", "REVIEW"}, []string{"__key", "__timestamp"}
	var out bytes.Buffer
	_, err = eval.Run(t.Context(), options, eval.Console{Stdout: &out})
	must(t, err)
	var got []string
	for _, found := range regexp.MustCompile(`"winning_rule_id":"(\w+)".*sensors/(\w+)".*T(\d+:\d+)`).FindAllStringSubmatch(out.String(), -1) {
		got = append(got, strings.Join(found[1:], " "))
	}
	slices.Sort(got)
	if want := []string{"hot t8 09:40", "hot t8 10:41", "silent t3 10:30", "silent t5 09:00"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
