package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice-rules/sluice/pipeline/settings"
)

// samples holds rules.yaml and events.ndjson, which every script starts with.
const samples = "../../pipeline/testdata"

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"sluice": main})
}

func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("testdata/*.txtar")
	must(t, err)
	testscript.Run(t, testscript.Params{
		Files:               scripts,
		RequireExplicitExec: true,
		Setup:               func(env *testscript.Env) error { return os.CopyFS(env.WorkDir, os.DirFS(samples)) },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// fails runs sluice and expects exit code 2.
			"fails": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec("sluice", args...); exitCode(err) != exitError {
					ts.Fatalf("want exit code %d, got %v", exitError, err)
				}
			},
			// unquote-to writes a file from a Go string literal, for bytes that a script cannot hold.
			"unquote-to": func(ts *testscript.TestScript, _ bool, args []string) {
				text, err := strconv.Unquote(args[1])
				ts.Check(err)
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
			},
		},
	})
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConformance(t *testing.T) {
	folders, _ := filepath.Glob("../../testdata/conformance/*/*")
	if len(folders) == 0 {
		t.Fatal("no cases")
	}
	for _, folder := range folders {
		for mode, file := range map[string]string{"decisions-jsonl": "decisions.jsonl", "rule-counts": "counts.json"} {
			t.Run(filepath.Base(folder)+"/"+mode, func(t *testing.T) {
				var stderr bytes.Buffer
				cmd := exec.Command("sluice", "eval", "--rules", "rules.yaml", "--input", "ndjson", "--path", "events.ndjson", "--output", mode)
				cmd.Dir, cmd.Stderr = folder, &stderr
				printed, err := cmd.Output()
				if err != nil {
					t.Fatalf("%v: %s", err, &stderr)
				}
				expected, err := os.ReadFile(filepath.Join(folder, file))
				must(t, err)
				got, want := jsonValues(t, printed), jsonValues(t, expected)
				if len(got) != len(want) {
					t.Fatalf("%d lines, want %d", len(got), len(want))
				}
				for i := range got {
					// BlazeRules has no such key, so the files leave it out.
					delete(got[i].(map[string]any), "mismatched_fields")
					if !reflect.DeepEqual(got[i], want[i]) {
						t.Fatalf("line %d is\n%v, want\n%v", i+1, got[i], want[i])
					}
				}
			})
		}
	}
}

func jsonValues(t *testing.T, text []byte) (values []any) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.More(); {
		var value any
		must(t, decoder.Decode(&value))
		values = append(values, value)
	}
	return values
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte("rules: r.yaml\ninput: &a {path: [a, b], input: *a}\nengine: {threads: 2}\nmodels: [{name: m}]\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		values, _ := settings.ParseConfig("f", text, configSettings())
		for key := range values {
			if !slices.ContainsFunc(configSettings(), func(s settings.Setting) bool { return slices.Contains(s.ConfigKeys, key) }) {
				t.Errorf("accepted the key %q", key)
			}
		}
	})
}

func FuzzNormalize(f *testing.F) {
	f.Add("--stdin false --threads=2 --keep a,b --mmap")
	app := newApp(commandsFor(nil, newScreen()))
	f.Fuzz(func(t *testing.T, line string) {
		once, err := normalize(app, append([]string{"sluice", "eval"}, strings.Fields(line)...))
		if err != nil {
			return
		}
		if twice, err := normalize(app, once); err != nil || !slices.Equal(once, twice) {
			t.Errorf("%q becomes %q, %v", once, twice, err)
		}
	})
}
