package plugin

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/cases"
	"github.com/sluice-rules/sluice/pipeline/eval"
)

func TestGoProjects(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	testProjects(t, &languages[0], func(t *testing.T, dir string) {
		if unformatted := run(t, dir, "gofmt", "-l", "."); unformatted != "" {
			t.Errorf("gofmt would change %s", unformatted)
		}
	})
}

// testProjects takes each example of a language down an author's path.
func testProjects(t *testing.T, l *language, lint func(t *testing.T, dir string)) {
	cache := t.TempDir()
	for _, example := range l.examples() {
		t.Run(example, func(t *testing.T) {
			t.Parallel()
			dir, opts := start(t, l.name, example), Options{CacheDir: cache}
			var log bytes.Buffer
			if _, err := Build(t.Context(), dir, opts, &log); err != nil {
				t.Fatalf("%v\n%s", err, &log)
			}
			run(t, dir, strings.Fields(l.test)...)
			lint(t, dir)
			switch example {
			case "starter":
				testStarter(t, dir, cache)
			case "reference":
				opts.Config = brandsConfig
				testReference(t, dir, cache)
			}
			report, err := Check(t.Context(), dir, opts)
			must(t, err)
			if report.Failed > 0 || len(report.Checks) == 0 {
				t.Error(report)
			}
		})
	}
}

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	printed, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("%s: %v\n%s", args, err, printed)
	}
	return string(printed)
}

func testStarter(t *testing.T, dir, cache string) {
	var printed bytes.Buffer
	_, err := eval.Run(t.Context(), eval.Options{
		Engine: eval.Engine{Rules: filepath.Join(dir, "rules.yaml"), CacheDir: cache},
		Paths:  []string{filepath.Join(dir, "events.ndjson")},
		Keep:   []string{"id"},
	}, eval.Console{Stdout: &printed})
	must(t, err)
	var got []string
	for decoder := json.NewDecoder(&printed); decoder.More(); {
		var line struct {
			Decision string
			Event    struct{ ID string }
		}
		must(t, decoder.Decode(&line))
		got = append(got, line.Event.ID+" "+line.Decision)
	}
	if want := []string{"good APPROVE", "typo BLOCK", "large REVIEW", "junk BLOCK", "cash APPROVE"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	report, err := cases.Run(t.Context(), cases.Options{Engine: eval.Engine{CacheDir: cache}, Files: []string{filepath.Join(dir, "rules.yaml")}}, eval.Console{})
	must(t, err)
	if report.Failed() > 0 || len(report.Suites[0].Cases) != 3 {
		t.Error(report)
	}
}
