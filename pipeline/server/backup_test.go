package server_test

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unpack returns a new folder with the files of a tar.gz.
func unpack(t *testing.T, archive string) string {
	t.Helper()
	dir := t.TempDir()
	packed, err := gzip.NewReader(strings.NewReader(archive))
	succeed(t, err)
	for files := tar.NewReader(packed); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		succeed(t, err)
		content, err := io.ReadAll(files)
		path := filepath.Join(dir, header.Name)
		succeed(t, errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)))
	}
}

// contents returns what each file in and below a folder holds.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	succeed(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = readFile(t, path)
		}
		return err
	}))
	return files
}

func startOn(t *testing.T, dir string) *site {
	t.Helper()
	return startWith(t, server.Options{DataDir: dir, AdminToken: adminToken})
}

func refusalOf(t *testing.T, options server.Options) string {
	t.Helper()
	options.Listen, options.AdminToken = "127.0.0.1:0", adminToken
	options.Ready = func(string) { t.Fatal("the server started") }
	return fmt.Sprint(server.Run(t.Context(), options))
}

const cardEvents = 8

// numbered returns the events from one number up to another. Event n is the one after n%cardEvents others of its card.
func numbered(from, to int) (events string) {
	for n := from; n < to; n++ {
		events += fmt.Sprintf(`{"id":"%d","card":"c%d","ts":1700000000000,"padding":"%200s"}`+"\n", n, n/cardEvents, "")
	}
	return events
}

// counting makes a tenant whose job j counts the cards of the stream s, into a file of the tenant's name in out.
func (c client) counting(tenant, out string) string {
	c.t.Helper()
	path := "/v1/tenants/" + tenant
	c.want(200, "PUT /v1/connections/out", fmt.Sprintf(`{"type":"file","address":%q}`, out))
	c.want(200, "PUT "+path, `{"grants":[{"connection":"out"}]}`)
	c.want(200, "PUT "+path+"/files/rules.yaml", countingRules(1))
	c.want(200, "PUT "+path+"/streams/s", `{"source":{"type":"http","max_bytes":200000}}`)
	c.want(202, "PUT "+path+"/jobs/j", fmt.Sprintf(`{"streams":["s"],"rules":"rules.yaml","sinks":[{"type":"file","connection":"out","path":%q,"keep":["id"]}]}`, tenant))
	c.await(path+"/jobs/j", running(1))
	return path
}

// scores waits for an event in a sink's file, and returns the score of each by its id.
func scores(t *testing.T, path, last string) (byID map[string]int) {
	t.Helper()
	eventually(t, func() error {
		text, _ := os.ReadFile(path)
		if !strings.Contains(string(text), `"id":"`+last+`"`) || !strings.HasSuffix(string(text), "\n") {
			return fmt.Errorf("%s lacks event %s", path, last)
		}
		byID = map[string]int{}
		for line := range strings.Lines(string(text)) {
			d := parse[decided](t, line)
			byID[d.Event.ID] = d.Score
		}
		return nil
	})
	return byID
}

func (c client) inlineScore(job, event string) int {
	c.t.Helper()
	return int(parse[spec.Evaluation](c.t, c.want(200, "POST "+job+"/evaluate", event).text).Decisions[0].Score)
}

func TestABackupUnderLoadRestoresExactCountsAndWindows(t *testing.T) {
	s, out := start(t), t.TempDir()
	acme := s.counting("acme", out)
	token := s.newToken("acme", spec.Deploy).Secret
	var accepted atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	load.Go(func() {
		for !stop.Load() {
			n := int(accepted.Load())
			if r, err := s.try("POST "+acme+"/streams/s/events", numbered(n, n+21)); err != nil {
				t.Error(err)
				return
			} else if r.StatusCode == http.StatusOK {
				accepted.Add(21)
			}
		}
	})
	load.Go(func() {
		for !stop.Load() {
			for _, request := range [][2]string{{"PUT /v1/tenants/brief", "{}"}, {"PUT /v1/tenants/brief/files/f", "text"}, {"DELETE /v1/tenants/brief"}} {
				_, _ = s.try(request[0], request[1])
			}
		}
	})
	var backups []string
	var least []int64
	for round := range int64(4) {
		eventually(t, func() error {
			if accepted.Load() < 700*(round+1) {
				return errors.New("too few events are accepted")
			}
			return nil
		})
		s.inlineScore(acme+"/jobs/j", numbered(0, 1))
		least, backups = append(least, accepted.Load()), append(backups, s.get("/v1/backup"))
	}
	stop.Store(true)
	load.Wait()
	s.stop()

	for round, backup := range backups {
		sink := filepath.Join(out, "acme")
		succeed(t, os.Remove(sink))
		restored := startOn(t, unpack(t, backup))
		c := restored.with(token)
		c.await(acme+"/jobs/j", running(1))
		c.want(200, "PUT "+acme+"/streams/s", `{"source":{"type":"http"}}`)
		c.want(200, "POST "+acme+"/streams/s/events", `{"id":"end"}`)
		got := scores(t, sink, "end")
		status := c.await(acme+"/jobs/j", func(s spec.JobStatus) bool {
			return s.Counters.Decided == int64(len(got)) && s.Inputs[0].BufferedBytes == 0
		})
		end := int(status.Inputs[0].Position[0]) - 1
		if int64(end) < least[round] || len(status.Inputs[0].Gaps) > 0 {
			t.Fatalf("backup %d has %d of %d events, and the gaps %v", round, end, least[round], status.Inputs[0].Gaps)
		}
		c.want(200, "POST "+acme+"/streams/s/events", numbered(end, end+cardEvents))
		got = scores(t, sink, fmt.Sprint(end+cardEvents-1))
		for n := end + cardEvents - (len(got) - 1); n < end+cardEvents; n++ {
			if score, ok := got[fmt.Sprint(n)]; !ok || score != n%cardEvents {
				t.Fatalf("backup %d: event %d has the score %d (decided: %v)", round, n, score, ok)
			}
		}
		if score := c.inlineScore(acme+"/jobs/j", numbered(0, 1)); score != round+1 {
			t.Errorf("backup %d: the inline windows count %d", round, score)
		}
		has(t, restored.get("/v1/audit?tenant=acme&limit=10000"), acme+"/files/rules.yaml")
		restored.stop()
		if strings.Contains(restored.log.String(), "level=ERROR") {
			t.Errorf("backup %d: %s", round, restored.log)
		}
	}
}

// The first release wrote this folder. Its job has decided three events of a card, and two inline. It is stopped, and a fourth waits.
func firstVersionFolder(t *testing.T) string {
	return unpack(t, readFile(t, "testdata/data-version-1.tar.gz"))
}

func TestAFolderOfTheFirstVersionOpensWhole(t *testing.T) {
	dir := firstVersionFolder(t)
	startOn(t, dir).stop()
	s := startOn(t, dir)
	const job = "/v1/tenants/acme/jobs/j"
	s.want(202, "POST "+job+"/start", "")
	status := s.await(job, func(s spec.JobStatus) bool { return s.Counters.Decided > 0 })
	if matches := status.Counters.RuleMatches; status.Counters.Decided != 1 || matches["r3"] != 1 || matches["r4"] != 0 {
		t.Errorf("the waiting event gave %+v", status.Counters)
	}
	if score := s.inlineScore(job, `{"card":"a","ts":1700000000000}`); score != 2 {
		t.Errorf("the inline windows count %d", score)
	}
	has(t, s.get("/v1/audit"), "/v1/connections/hook")
}

func TestSecretsAreEncryptedOnceAKeyIsGiven(t *testing.T) {
	dir, first, second := firstVersionFolder(t), strings.Repeat("1", 32), strings.Repeat("2", 32)
	plain := func(dir, secret string) bool { return strings.Contains(fmt.Sprint(contents(t, dir)), secret) }
	// Putting an empty value keeps the stored secret, and is refused if there is none.
	const put, keep = "PUT /v1/connections/hook", `{"type":"webhook","address":"http://127.0.0.1:1","secrets":{"header.Authorization":""}}`
	with := func(key string) server.Options {
		return server.Options{DataDir: dir, AdminToken: adminToken, SecretsKey: key}
	}
	if !plain(dir, "swordfish") {
		t.Fatal("the folder has no plain secret to begin with")
	}
	s := startWith(t, with(first))
	s.want(200, "PUT /v1/connections/other", strings.Replace(keep, `""`, `"marlin"`, 1))
	backup := unpack(t, s.get("/v1/backup"))
	s.stop()
	if plain(dir, "swordfish") || plain(dir, "marlin") || plain(backup, "swordfish") || plain(backup, "marlin") {
		t.Error("a secret is on disk in the clear")
	}
	has(t, refusalOf(t, with("")), "no key was given", "--secrets-key-file")
	has(t, refusalOf(t, with(second)), "is not theirs")
	has(t, refusalOf(t, with("short")), "at least 32")
	has(t, refusalOf(t, server.Options{DataDir: backup}), "no key was given")

	keyFile := filepath.Join(t.TempDir(), "key")
	succeed(t, os.WriteFile(keyFile, []byte("\uFEFF"+second+"\r\n"+first+"\r\n"), 0o600))
	startWith(t, server.Options{DataDir: dir, AdminToken: adminToken, SecretsKeyFile: keyFile}).stop()
	has(t, refusalOf(t, with(first)), "is not theirs")
	s = startWith(t, with(second))
	s.want(200, put, keep)
	s.stop()

	forgetting := with(first)
	forgetting.ForgetSecrets = true
	startWith(t, forgetting).stop()
	has(t, startWith(t, with(first)).want(400, put, keep).text, "none is stored")
}
