package engine

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

func TestWatchFollowsRulesLookupsAndPlugins(t *testing.T) {
	t.Parallel()
	s := newSite(t).start(Options{Watch: true}, quick)
	s.put("rules.yaml", ruleFile("2", "list.csv"))
	s.expect("2", 1, 1, 0)
	s.put("list.csv", "value\na\nb\n")
	s.expect("2", 2, 2, 0)
	s.await(1, "lookup=stolen entries=2")
	s.put("plugin.wasm", plugin(t)+"\x00\x02\x01x") // an empty custom section
	s.expect("2", 2, 3, 0)
	s.await(1, "ruleset_version=2 ruleset_hash="+s.Current().Hash())
	s.put("list.csv", "value\n")
	s.await(1, "it has no entries")
}

func TestWatchFollowsAGlob(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.put("a.yml", "rules: []")
	s.put("rules.yaml", ruleFile("1", "list.csv")+"include: ['*.yml']")
	s.start(Options{Watch: true}, quick)
	s.put("b.yml", "rules: [{id: new, conditions: {sql: a}}]")
	s.expect("1", 1, 1, 0)
	s.await(1, "rules=3")
	s.put("rules.yaml", ruleFile("2", "list.csv")+"include: ['*.json']")
	s.expect("1", 1, 1, 1)
	s.put("c.json", `{"rules": []}`)
	s.expect("2", 1, 2, 1)
}

func TestWithoutWatchOnlyReloadReads(t *testing.T) {
	t.Parallel()
	s := newSite(t).start(Options{}, quick)
	first := s.Current()
	s.Reload()
	s.await(1, "rules unchanged")
	s.put("rules.yaml", ruleFile("2", "list.csv"))
	s.expect("1", 1, 0, 0)
	if s.Current() != first {
		t.Error("the same files gave a new rule set")
	}
	s.Reload()
	s.expect("2", 1, 1, 0)
}

func TestBadVersionIsRefusedOnceAndItsFilesAreWatched(t *testing.T) {
	t.Parallel()
	s := newSite(t).start(Options{Watch: true}, quick)
	s.put("rules.yaml", ruleFile("2", "later.csv"))
	s.expect("1", 1, 0, 1)
	if n := strings.Count(s.text(), "later.csv: no such file"); n != 1 || !s.Status().Behind {
		t.Errorf("status %+v, and the log:\n%s", s.Status(), s.text())
	}
	s.Reload()
	s.await(2, "later.csv: no such file")
	s.put("later.csv", "value\na\nb\nc\n")
	s.expect("2", 3, 1, 2)

	must(t, os.Remove(s.path("rules.yaml")))
	s.expect("2", 3, 1, 3)
	s.put("rules.yaml", ruleFile("2", "later.csv"))
	s.await(1, "rules unchanged")
	if s.Status().Behind {
		t.Error("still behind once the files are restored")
	}
}

func TestCheckRefusesAndOldVersionsAreClosed(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	s := newSite(t).start(Options{Check: func(rules *host.Ruleset, _ []string) error {
		seen.Store(rules.Version(), rules)
		switch rules.Version() {
		case "refused":
			return errors.New("no route for it")
		case "panics":
			panic("a bug")
		}
		return nil
	}}, quick)
	open := func() (list string) {
		for _, version := range []string{"1", "2", "refused", "3", "4", "5"} {
			if rules, _ := seen.Load(version); isOpen(t, rules.(*host.Ruleset)) {
				list += version
			}
		}
		return list
	}
	var lent []*host.Ruleset
	for i, version := range []string{"2", "refused", "panics", "3", "4", "5", "5"} {
		if v := s.Status().Ruleset.Version(); v == "1" || v == "3" || v == "4" {
			lent = append(lent, s.Current())
			s.Current().Retain()
		}
		s.put("rules.yaml", ruleFile(version, "list.csv"))
		s.Reload()
		s.await(i+2, " path=")
	}
	s.await(1, "no route for it")
	s.await(1, "a bug")
	if got := open(); got != "1345" {
		t.Errorf("versions %s are open, want those lent and the current one", got)
	}
	must(t, errors.Join(lent[0].Close(), lent[1].Close()))
	if open() != "45" {
		t.Errorf("versions %s are open after 1 and 3 were let go", open())
	}
	must(t, errors.Join(s.Close(), lent[2].Close()))
	if open() != "" {
		t.Errorf("versions %s are open after Close", open())
	}
}

// Kubernetes links each file through ..data, and renames a new link over that.
func TestSymlinkSwap(t *testing.T) {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir()}
	publish := func(version, list string) {
		s.fill(".."+version, version, list)
		must(t, os.Symlink(".."+version, s.path("..data_tmp")))
		must(t, os.Rename(s.path("..data_tmp"), s.path("..data")))
	}
	publish("1", "value\na\n")
	for _, name := range []string{"rules.yaml", "list.csv", "plugin.wasm"} {
		must(t, os.Symlink("..data/"+name, s.path(name)))
	}
	s.start(Options{Watch: true}, quick)
	publish("2", "value\na\nb\n")
	must(t, os.RemoveAll(s.path("..1")))
	s.expect("2", 2, 1, 0)
}

// Each change comes between the reading of the files and the end of their settling.
func TestChangeAfterTheReadIsSeen(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(list string){
		"appended": func(list string) { must(t, os.WriteFile(list, []byte("value\na\nb\n"), 0o600)) },
		"same size and time": func(list string) {
			info, err := os.Stat(list)
			must(t, err)
			must(t, os.WriteFile(list, []byte("value\nb\n"), 0o600))
			must(t, os.Chtimes(list, info.ModTime(), info.ModTime()))
		},
	} {
		s := newSite(t).start(Options{}, quick)
		a := s.compile(t.Context(), false)
		must(t, a.err)
		if got := s.findChanging(t.Context(), a); got != "" {
			t.Errorf("%s is changing before any change", got)
		}
		change(s.path("list.csv"))
		if s.findChanging(t.Context(), a) != s.path("list.csv") {
			t.Errorf("%s: the change went unseen", name)
		}
		must(t, a.rules.Close())
	}
}

// The writer closes the file after each line, and every prefix is a valid lookup.
func TestFileThatGrowsIsLoadedOnlyWhole(t *testing.T) {
	t.Parallel()
	slow := quick
	slow.settle = time.Second
	s := newSite(t).start(Options{Watch: true}, slow)
	for i := range 30 {
		file, err := os.OpenFile(s.path("list.csv"), os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		_, err = fmt.Fprintln(file, "card", i)
		must(t, errors.Join(err, file.Close()))
		if i == 0 {
			s.Reload()
		}
		time.Sleep(10 * time.Millisecond)
	}
	s.expect("1", 31, 1, 0)
}

func TestStartFailsAtOnceOnBadRules(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.put("rules.yaml", "ruleset: [")
	_, err := start(t.Context(), Options{Path: s.path("rules.yaml")}, quick)
	if _, ok := errors.AsType[*host.LoadError](err); !ok {
		t.Errorf("got %v, want a load error", err)
	}
	if _, err := Start(t.Context(), Options{Path: s.path("none.yaml")}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v for a missing file", err)
	}
}

func TestS3IsFollowedThroughAFailure(t *testing.T) {
	s := newSite(t)
	var denyReads atomic.Bool
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		data, err := os.ReadFile(s.path(path.Base(r.URL.Path)))
		if err != nil || denyReads.Load() && r.Method == http.MethodGet {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(string(data)))
	}))
	t.Cleanup(server.Close)
	testbed.IsolateAWS(t, server.URL)
	s.start(Options{Path: "s3://bucket/rules.yaml", Watch: true}, quick)
	s.put("list.csv", "value\na\nb\n")
	s.expect("1", 2, 1, 0)

	denyReads.Store(true)
	s.put("rules.yaml", ruleFile("2", "list.csv"))
	s.expect("1", 2, 1, 1)
	denyReads.Store(false)
	s.expect("2", 2, 2, 1)
	must(t, s.Close())

	rarely := quick
	rarely.slowPoll = time.Hour
	s = (&site{t: t}).start(Options{Path: "s3://bucket/rules.yaml", Watch: true}, rarely)
	before := requests.Load()
	s.expect("2", 2, 0, 0)
	if requests.Load() > before+3 {
		t.Errorf("the fast poll made %d requests", requests.Load()-before)
	}
}
