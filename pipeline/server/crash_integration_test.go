//go:build integration

package server_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

var (
	crashSeed  = flag.Uint64("crash.seed", 1, "the seed of the moments at which the server is killed")
	crashKills = flag.Int("crash.kills", 10, "how often the server is killed")
)

// process is the built command, serving.
type process struct {
	client
	cmd *exec.Cmd
	log *text
}

func serve(t *testing.T, binary, dir string) *process {
	t.Helper()
	p := &process{log: new(text), cmd: exec.Command(binary, "serve", "--data-dir", dir, "--listen", "127.0.0.1:0", "--log-format", "json")}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), "SLUICE_ADMIN_TOKEN="+adminToken), p.log
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if p.cmd.ProcessState == nil {
			_ = p.end(syscall.SIGKILL)
			t.Logf("the last server's log:\n%s", p.log)
		}
	})
	address := regexp.MustCompile(`"url":"([^"]+)"`)
	eventually(t, func() error {
		match := address.FindStringSubmatch(p.log.String())
		if match == nil {
			return fmt.Errorf("the server does not start:\n%s", p.log)
		}
		p.client = newClient(t, match[1], adminToken)
		return nil
	})
	return p
}

func (p *process) end(signal syscall.Signal) error {
	// Wait says what became of a process that has ended already.
	_ = p.cmd.Process.Signal(signal)
	return p.cmd.Wait()
}

const (
	tenantPath = "/v1/tenants/acme"
	batchSize  = 20
	// cardBatches is how many batches in a row have an event of one card.
	cardBatches = 8
)

// An event's id is "CARD/BATCH". A pusher has its own cards, and sends one batch at a
// time and none twice, so the stream has each card's events in the order of their ids.
type pusher struct {
	name, batches int
	acknowledged  []string
}

func (p *pusher) push(c client) error {
	p.batches++
	var ids []string
	var body strings.Builder
	for i := range batchSize {
		card := fmt.Sprintf("%d-%d-%d", p.name, i, (p.batches+i)/cardBatches)
		ids = append(ids, fmt.Sprintf("%s/%08d", card, p.batches))
		fmt.Fprintf(&body, `{"id":%q,"card":%q,"amount":%d,"ts":1700000000000}`+"\n", ids[i], card, i)
	}
	r, err := c.try("POST "+tenantPath+"/streams/events/events", body.String())
	switch {
	case err != nil:
	case r.StatusCode == http.StatusOK:
		p.acknowledged = append(p.acknowledged, ids...)
	case r.StatusCode != http.StatusTooManyRequests:
		c.t.Errorf("push: %s %s", r.Status, r.text)
	}
	return err
}

// The jobs share one stream, but for relay, which reads what count decides. What count
// repeats after a crash is new to relay, so its counts are right only by de-duplication.
var crashJobs = map[string]string{
	"count":  `"streams":["events"],"sinks":[{"type":"memory","topic":"counted","keep":["id","card","ts"]},`,
	"relay":  `"streams":["counted"],"dedupe_keys":["event.id"],"sinks":[`,
	"steady": `"streams":["events"],"sinks":[`,
	"paused": `"streams":["events"],"sinks":[`,
}

func definition(job string) string {
	return fmt.Sprintf(`{"rules":"%s.yaml",%s{"type":"file","connection":"disk","path":"%s.ndjson","keep":["*"]}]}`, job, crashJobs[job], job)
}

func rulesOf(job string, version int) string {
	if job == "relay" {
		return strings.NewReplacer("field: ts", "field: event.ts", "field: card", "field: event.card").Replace(countingRules(version))
	}
	return countingRules(version)
}

// deployer changes definitions, and remembers what the server accepted.
type deployer struct {
	random *rand.Rand
	steps  int
	// uploads has hashes by file, and revisions those of the rule file by "JOB/revisions/N".
	uploads, revisions map[string]string
	// paused is that job's expected status, or "" while a change of it has had no answer.
	paused string
}

func (d *deployer) step(c client) (err error) {
	d.steps++
	send := func(method, path, body string) (r reply) {
		if err == nil {
			r, err = c.try(method+" "+tenantPath+path, body)
			if err == nil && r.StatusCode >= 300 {
				err = fmt.Errorf("%s %s: %s %s", method, path, r.Status, r.text)
				c.t.Error(err)
			}
		}
		return r
	}
	switch choice := d.random.IntN(4); choice {
	case 0:
		name, content := fmt.Sprint("uploads/", d.steps), strings.Repeat(fmt.Sprintln(d.steps), d.random.IntN(50_000))
		send("PUT", "/files/"+name, content)
		if err == nil {
			d.uploads[name] = hash(content)
		}
	case 1:
		action, expected := "start", spec.Running
		if d.paused == spec.Running {
			action, expected = "stop", spec.Stopped
		}
		d.paused = ""
		send("POST", "/jobs/paused/"+action, "")
		if err == nil {
			d.paused = expected
		}
	default:
		job := []string{"count", "relay"}[choice-2]
		rules := rulesOf(job, d.steps)
		send("PUT", "/files/"+job+".yaml", rules)
		if r := send("PUT", "/jobs/"+job, definition(job)); err == nil {
			d.revisions[fmt.Sprint(job, "/revisions/", parse[spec.JobInfo](c.t, r.text).Status.LatestRevision)] = hash(rules)
		}
	}
	return err
}

// check looks for what was accepted before the last kill.
func (d *deployer) check(c client) {
	t := c.t
	for _, file := range list[spec.FileInfo](c, tenantPath+"/files", "files") {
		if want, ok := d.uploads[file.Name]; ok && want != file.SHA256 || hash(c.get(tenantPath+"/files/"+file.Name)) != file.SHA256 {
			t.Errorf("the file %s is damaged", file.Name)
		}
		if strings.HasPrefix(file.Name, "uploads/") {
			c.want(204, "DELETE "+tenantPath+"/files/"+file.Name, "")
			delete(d.uploads, file.Name)
		}
	}
	if len(d.uploads) > 0 {
		t.Errorf("lost files: %v", d.uploads)
	}
	for path, want := range d.revisions {
		r := parse[spec.Revision](t, c.get(tenantPath+"/jobs/"+path))
		if r.Files[r.Job.Rules] != want || hash(c.get(tenantPath+"/files/"+r.Job.Rules+"?sha256="+want)) != want {
			t.Errorf("%s is %+v, want the rules %s", path, r, want)
		}
	}
	clear(d.revisions)
	for job := range crashJobs {
		status := c.await(tenantPath+"/jobs/"+job, func(s spec.JobStatus) bool { return s.Runtime == s.Expected && s.Revision == s.LatestRevision })
		if job == "paused" && d.paused != "" && status.Expected != d.paused || job != "paused" && status.Expected != spec.Running {
			t.Errorf("%s came back %s", job, status.Expected)
		}
	}
}

func TestSIGKILLLosesNothingThatWasAccepted(t *testing.T) {
	binary, dir, out := testbed.Build(t, "-ldflags=-w"), t.TempDir(), t.TempDir()
	random := rand.New(rand.NewPCG(*crashSeed, 0))
	p := serve(t, binary, dir)
	p.want(200, "PUT /v1/connections/disk", fmt.Sprintf(`{"type":"file","address":%q}`, out))
	p.want(200, "PUT "+tenantPath, `{"grants":[{"connection":"disk"}]}`)
	p.want(200, "PUT "+tenantPath+"/streams/events", `{"source":{"type":"http"},"shared":true}`)
	p.want(200, "PUT "+tenantPath+"/streams/counted", `{"source":{"type":"memory","topic":"counted"}}`)
	for _, job := range slices.Sorted(maps.Keys(crashJobs)) {
		p.want(200, "PUT "+tenantPath+"/files/"+job+".yaml", rulesOf(job, 0))
		p.want(202, "PUT "+tenantPath+"/jobs/"+job, definition(job))
	}
	token := p.newToken("acme", spec.Deploy).Secret
	d := &deployer{random: rand.New(rand.NewPCG(*crashSeed, 1)), uploads: map[string]string{}, revisions: map[string]string{}, paused: spec.Running}
	d.check(p.with(token))
	pushers := []*pusher{{name: 0}, {name: 1}, {name: 2}}

	for range *crashKills {
		// The moment is counted in pushes, so that a slow machine does as much work as a fast one.
		var pushes atomic.Int64
		var load sync.WaitGroup
		c := p.with(token)
		for _, pusher := range pushers {
			load.Go(func() {
				for pusher.push(c) == nil {
					pushes.Add(1)
				}
			})
		}
		load.Go(func() {
			for d.step(c) == nil {
				continue
			}
		})
		moment := 1 + random.Int64N(300)
		for deadline := time.Now().Add(time.Minute); pushes.Load() < moment && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		if err := p.end(syscall.SIGKILL); err == nil || err.Error() != "signal: killed" || pushes.Load() < moment {
			t.Errorf("after %d pushes the server ended with %v:\n%s", pushes.Load(), err, p.log)
		}
		load.Wait()
		p = serve(t, binary, dir)
		if random.IntN(4) == 0 {
			// Recovery can be cut short too.
			_ = p.end(syscall.SIGKILL)
			p = serve(t, binary, dir)
		}
		d.check(p.with(token))
		if t.Failed() {
			t.FailNow()
		}
	}

	// One more batch marks the end of the stream.
	p.want(202, "POST "+tenantPath+"/jobs/paused/start", "")
	p.want(200, "POST "+tenantPath+"/streams/events/events", `{"id":"last/0","card":"last","ts":1700000000000}`)
	for job := range crashJobs {
		eventually(t, func() error {
			if !strings.Contains(readFile(t, filepath.Join(out, job+".ndjson")), "last/0") {
				return fmt.Errorf("%s does not reach the end: %s", job, p.get(tenantPath+"/jobs/"+job+"/status"))
			}
			return nil
		})
	}
	if err := p.end(syscall.SIGTERM); err != nil {
		t.Errorf("after SIGTERM: %v\n%s", err, p.log)
	}
	checkSinks(t, out, pushers)
}

// checkSinks takes the stream to be the acknowledged events, and any others that some
// job saw. Every job must have decided them all, each time with the right count.
func checkSinks(t *testing.T, out string, pushers []*pusher) {
	earlier, outputs := map[string]int{}, map[string][]decided{}
	for _, p := range pushers {
		for _, id := range p.acknowledged {
			earlier[id] = 0
		}
	}
	acknowledged := len(earlier)
	for job := range crashJobs {
		for line := range strings.Lines(readFile(t, filepath.Join(out, job+".ndjson"))) {
			d := parse[decided](t, line)
			if job == "relay" {
				// Its event is a decision of count.
				d.Event = parse[struct{ Event decided }](t, line).Event.Event
			}
			outputs[job], earlier[d.Event.ID] = append(outputs[job], d), 0
		}
	}
	cards := map[string]int{}
	for _, id := range slices.Sorted(maps.Keys(earlier)) {
		card, _, _ := strings.Cut(id, "/")
		earlier[id] = cards[card]
		cards[card]++
	}
	for job, lines := range outputs {
		missing := maps.Clone(earlier)
		var wrong []string
		for _, d := range lines {
			delete(missing, d.Event.ID)
			if d.Score != earlier[d.Event.ID] {
				wrong = append(wrong, fmt.Sprintf("%s counts %d, want %d", d.Event.ID, d.Score, earlier[d.Event.ID]))
			}
		}
		t.Logf("%s: %d decisions of %d events, %d of them acknowledged", job, len(lines), len(earlier), acknowledged)
		if len(missing) > 0 {
			t.Errorf("%s lost %d events, such as %s", job, len(missing), slices.Min(slices.Collect(maps.Keys(missing))))
		}
		if len(wrong) > 0 {
			t.Errorf("%s has %d wrong counts: %s", job, len(wrong), strings.Join(wrong[:min(len(wrong), 3)], "; "))
		}
	}
}
