package engine

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/host"
)

var quick = timing{settle: 20 * time.Millisecond, poll: 5 * time.Millisecond, slowPoll: 40 * time.Millisecond, patience: 20 * time.Second}

// ruleFile names the lookup list and the plugin plugin.wasm.
func ruleFile(version, list string) string {
	return fmt.Sprintf(`schema_version: "2.1"
lookups: {stolen: {type: string_set, path: %s}}
plugins: {p: {path: plugin.wasm}}
ruleset:
  name: t
  version: %q
  rules:
  - {id: listed, action: block, conditions: {field: card, op: in_lookup, lookup: stolen}}
  - {id: called, action: flag, conditions: {wasm: {plugin: p, function: quiet, args: [n]}}}
`, list, version)
}

func plugin(t *testing.T) string {
	data, err := os.ReadFile("../../testdata/plugin.wasm")
	must(t, err)
	return string(data)
}

// site is a folder of rules, and the log of their reloads.
type site struct {
	*Rules
	t   *testing.T
	dir string

	logMu sync.Mutex
	log   []byte
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir()}
	s.fill("", "1", "value\na\n")
	return s
}

func (s *site) fill(folder, version, list string) {
	must(s.t, os.MkdirAll(s.path(folder), 0o700))
	s.put(filepath.Join(folder, "list.csv"), list)
	s.put(filepath.Join(folder, "plugin.wasm"), plugin(s.t))
	s.put(filepath.Join(folder, "rules.yaml"), ruleFile(version, "list.csv"))
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// put replaces a file in one step.
func (s *site) put(name, text string) {
	must(s.t, os.WriteFile(s.path("new"), []byte(text), 0o600))
	must(s.t, os.Rename(s.path("new"), s.path(name)))
}

func (s *site) start(opts Options, timing timing) *site {
	s.t.Helper()
	if opts.Path == "" {
		opts.Path = s.path("rules.yaml")
	}
	opts.Logger = slog.New(slog.NewTextHandler(s, nil))
	var err error
	s.Rules, err = start(s.t.Context(), opts, timing)
	must(s.t, err)
	s.t.Cleanup(func() { must(s.t, s.Close()) })
	return s
}

func (s *site) Write(p []byte) (int, error) {
	s.logMu.Lock()
	defer s.logMu.Unlock()
	s.log = append(s.log, p...)
	return len(p), nil
}

func (s *site) text() string {
	s.logMu.Lock()
	defer s.logMu.Unlock()
	return string(s.log)
}

func (s *site) eventually(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s; the log:\n%s", what, s.text())
		}
	}
}

// await waits until the log holds text n times.
func (s *site) await(n int, text string) {
	s.t.Helper()
	s.eventually(text, func() bool { return strings.Count(s.text(), text) >= n })
}

// expect waits for a state, and checks that it lasts through several polls.
func (s *site) expect(version string, entries int, loaded, failed int64) {
	s.t.Helper()
	want := fmt.Sprintln(version, entries, loaded, failed)
	state := func() string {
		status := s.Status()
		rules, loaded, failed := status.Ruleset, status.Loaded, status.Refused
		return fmt.Sprintln(rules.Version(), rules.Lookups()[0].Entries, loaded, failed)
	}
	s.eventually(want, func() bool { return state() == want })
	time.Sleep(3 * quick.slowPoll)
	if state() != want {
		s.t.Fatalf("version, entries, loaded and failed went from %s to %s", want, state())
	}
}

// isOpen reports whether the plugin of a rule set can still be called.
func isOpen(t *testing.T, rules *host.Ruleset) bool {
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"n":1}]`))
	must(t, err)
	shard := rules.NewShard()
	defer shard.Close()
	result, err := shard.Evaluate(t.Context(), batch)
	return err == nil && len(result.PluginFailures()) == 0
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
