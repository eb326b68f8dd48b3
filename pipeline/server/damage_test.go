package server_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// stopped is the folder of a server whose tenants a and b have each decided the events 0 to 3.
// older is a copy from before the last two, and from before a had its second file and stream.
type stopped struct{ dir, older, out string }

func newStopped(t *testing.T) stopped {
	f := stopped{dir: t.TempDir(), older: t.TempDir(), out: t.TempDir()}
	for round := range 2 {
		s := startOn(t, f.dir)
		for _, tenant := range []string{"a", "b"} {
			s.want(200, "POST "+s.counting(tenant, f.out)+"/streams/s/events", numbered(2*round, 2*round+2))
			s.await("/v1/tenants/"+tenant+"/jobs/j", func(s spec.JobStatus) bool { return s.Counters.Decided == 2 })
		}
		if round == 1 {
			s.want(200, "PUT /v1/tenants/a/files/later", "text")
			s.want(200, "PUT /v1/tenants/a/streams/later", `{"source":{"type":"http"}}`)
			s.want(200, "POST /v1/tenants/a/streams/later/events", "{}")
			s.want(200, "PUT /v1/tenants/later", "{}")
		}
		s.stop()
		if round == 0 {
			succeed(t, os.CopyFS(f.older, os.DirFS(f.dir)))
		}
	}
	return f
}

// damaged returns a copy of the folder in which the one match of a pattern has had a kind of damage.
func (f stopped) damaged(t *testing.T, pattern, kind string) string {
	dir := t.TempDir()
	succeed(t, errors.Join(os.CopyFS(dir, os.DirFS(f.dir)), os.RemoveAll(f.out), os.Mkdir(f.out, 0o700)))
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) != 1 {
		t.Fatalf("%s matches %q: %v", pattern, paths, err)
	}
	if kind == "missing" {
		succeed(t, os.RemoveAll(paths[0]))
		return dir
	}
	text := readFile(t, paths[0])
	switch kind {
	case "empty":
		text = ""
	case "cut":
		text = text[:len(strings.TrimRight(text, "\x00"))/3]
	case "zeroed":
		kept := min(len(text)/2, 2*os.Getpagesize())
		text = text[:kept] + strings.Repeat("\x00", len(text)-kept)
	case "flipped":
		text = strings.NewReplacer("c0", "b0", "http", "htup", "card", "bard").Replace(text)
	case "older":
		text = readFile(t, f.older+strings.TrimPrefix(paths[0], dir))
	}
	succeed(t, os.WriteFile(paths[0], []byte(text), 0o600))
	return dir
}

var kindsOfDamage = []string{"missing", "empty", "cut", "zeroed", "flipped", "older"}

func TestDamagedDefinitionsAreRefusedAndNothingIsDeleted(t *testing.T) {
	f := newStopped(t)
	for _, kind := range kindsOfDamage {
		dir := f.damaged(t, "definitions.db", kind)
		before := contents(t, dir)
		has(t, refusalOf(t, server.Options{DataDir: dir}), "definitions.db", "restore a backup")
		if !maps.Equal(contents(t, dir), before) {
			t.Errorf("%s: the folder was changed", kind)
		}
	}

	dir := f.damaged(t, "definitions.db", "older")
	succeed(t, os.Remove(filepath.Join(dir, "definitions.db.writes")))
	before := contents(t, dir)
	s := startOn(t, dir)
	s.stop()
	has(t, s.log.String(), "no definition names", "tenants/later.", "streams/later.", "/blobs/")
	for path := range before {
		_, err := os.Stat(path)
		succeed(t, err)
	}
}

func TestDamageStopsOneTenantUntilItIsRecovered(t *testing.T) {
	f := newStopped(t)
	const a, b = "/v1/tenants/a", "/v1/tenants/b"
	// Each job is left with the windows that the score of the next event shows.
	try := func(pattern, kind, words string, score int) {
		t.Run(filepath.Base(pattern)+" "+kind, func(t *testing.T) {
			dir := f.damaged(t, pattern, kind)
			s := startOn(t, dir)
			s.want(200, "POST "+b+"/streams/s/events", numbered(4, 5))
			if got := scores(t, filepath.Join(f.out, "b"), "4"); !maps.Equal(got, map[string]int{"4": 4}) {
				t.Errorf("the other tenant decided %v", got)
			}
			status := s.await(a+"/jobs/j", func(s spec.JobStatus) bool { return s.Runtime == spec.Failed })
			has(t, status.LastError, words)
			has(t, s.log.String(), "level=ERROR", "tenant=a")
			if info := s.get(a); !strings.Contains(info, `"damage"`) || strings.Contains(info+status.LastError, dir) {
				t.Errorf("the tenant's status hides the damage, or shows a path: %s %s", info, status.LastError)
			}
			startOn(t, unpack(t, s.get("/v1/backup"))).stop()

			s.want(200, "PUT "+a+"/files/rules.yaml", countingRules(1))
			s.want(200, "POST "+a+"/recover", "")
			s.await(a+"/jobs/j", running(1))
			s.want(200, "POST "+a+"/streams/s/events", numbered(4, 5))
			if got := scores(t, filepath.Join(f.out, "a"), "4"); got["4"] != score+len(got)-1 {
				t.Errorf("the recovered tenant decided %v", got)
			}
			s.stop()
			if info := startOn(t, dir).get(a); strings.Contains(info, "sluice tenant recover") {
				t.Errorf("the damage is back: %s", info)
			}
		})
	}
	const advice = "sluice tenant recover a"
	for _, kind := range kindsOfDamage {
		try("tenants/a.*/checkpoints.db", kind, advice, 0)
		try("tenants/a.*/streams/s.*/*.log", kind, advice, 4)
	}
	try("tenants/a.*/streams", "missing", advice, 4)
	try("tenants/a.*", "missing", "upload it again", 0)
	try("tenants/a.*/blobs/"+hash(countingRules(1)), "flipped", "upload it again", 4)
	try("tenants/a.*/blobs", "missing", "upload it again", 4)
}

func hash(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }
