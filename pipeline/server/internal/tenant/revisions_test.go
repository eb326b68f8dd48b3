package tenant

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestStaticChecks(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	for words, change := range map[string]func(*spec.Job){
		`no stream "other"`:     func(j *spec.Job) { j.Streams = []string{"other"} },
		"named twice":           func(j *spec.Job) { j.Streams = []string{"in", "in"} },
		"needs rules":           func(j *spec.Job) { j.Rules = "" },
		"unknown decision":      func(j *spec.Job) { j.Sinks[0].Only = []string{"blok"} },
		"type of sink":          func(j *spec.Job) { j.Sinks[0].Type = "pigeon" },
		"takes no topic":        func(j *spec.Job) { j.Sinks[0].Topic = "t" },
		"not webhook":           func(j *spec.Job) { j.Sinks[0].Type = connect.Webhook },
		"dead letters takes no": func(j *spec.Job) { j.Sinks[0].DeadLetters, j.Sinks[0].MatchedRules = true, true },
		"valid: block, drop":    func(j *spec.Job) { j.Buffer.WhenFull = "spill" },
		"type_mismatch_mode":    func(j *spec.Job) { j.TypeMismatchMode = "guess" },
		"dedupe_ttl_seconds":    func(j *spec.Job) { j.DedupeTTLSeconds = -1 },
	} {
		job := plain("k")
		change(&job)
		w.refused(w.put(job), apierror.Invalid, words)
	}
	job := plain("k")
	job.Sinks[0].Only = []string{"block"}
	w.ok(second(w.a.PutJob(t.Context(), job, Put{DryRun: true})))
	w.equal(len(w.a.Jobs()), 1)
	w.refused(w.a.DeleteStream("in"), apierror.Conflict, `job "j"`)
}

func TestAnUpdateThatFailsLeavesTheJobRunning(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	w.upload("rules.yaml", "rules: [{id: a, action: blok, conditions: {field: x, op: gtt, value: 1}}]")
	w.refused(second(w.a.PutJob(t.Context(), plain("j"), Put{DryRun: true})), apierror.Invalid, "rules.yaml:1")
	w.equal(w.states(), []string{active})
	for range 2 {
		w.equal(len(w.refusal(w.put(plain("j")), apierror.Invalid, "rules.yaml:1").Problems), 2)
	}
	s := w.status("j")
	w.equal([]any{s.Revision, s.LatestRevision, strings.Contains(s.UpdateError, "blok")}, []any{1, 2, true})

	w.upload("rules.yaml", over("amount", 100))
	job := plain("j")
	job.Sinks[0].Path = "taken"
	w.ok(os.Mkdir(filepath.Join(w.out, "taken"), 0o700))
	w.ok(w.put(job))
	w.until("the failure", func() bool { return strings.Contains(w.status("j").UpdateError, "cannot start: sink 1") })
	w.push(50)
	w.decided("j", block)
	w.reopen()
	w.running("j", 1)
	w.equal(w.states(), []string{active, failed, failed})

	// The same definition is tried again.
	w.ok(os.Remove(filepath.Join(w.out, "taken")))
	w.ok(w.put(job))
	w.running("j", 4)
	w.equal(w.status("j").UpdateError, "")
	w.push(50)
	w.decided("taken", approve)
}

func TestRevisionsPinTheirFiles(t *testing.T) {
	w := newWorld(t)
	w.upload("lists/cards.csv", "\ufeffname;value\r\nx;c\r\n")
	w.start("lookups: {stolen: {type: string_set, path: lists/cards.csv}}\nrules: [{id: s, action: block, conditions: {field: card, op: in_lookup, lookup: stolen}}]")
	w.ok(w.put(plain("j")))
	w.equal(w.states(), []string{active})
	w.refused(second(w.a.Rollback(t.Context(), "j", 0, "")), apierror.Conflict, "no other revision")

	w.upload("lists/cards.csv", "value\nd\n")
	w.reopen()
	w.equal(w.evaluate(`{"card":"c"}`), block)
	w.ok(w.put(plain("j")))
	w.running("j", 2)
	w.equal(w.evaluate(`{"card":"c"}`), approve)

	w.ok(w.a.DeleteFile("lists/cards.csv"))
	w.ok(second(w.a.Rollback(t.Context(), "j", 0, "ann")))
	w.running("j", 3)
	w.equal(w.evaluate(`{"card":"c"}`), block)
	revisions, err := w.a.Revisions("j")
	w.ok(err)
	w.equal([]any{revisions[0].By, revisions[0].Note, revisions[0].Files}, []any{"ann", "restores revision 1", revisions[2].Files})
	w.equal(w.read(w.a.File("lists/cards.csv", revisions[1].Files["lists/cards.csv"])), "value\nd\n")
	w.refused(second(w.a.File("x", "../checkpoints.db")), apierror.NotFound, "no copy")

	w.equal(w.blobs(), 3)
	w.ok(w.a.DeleteJob("j"))
	w.equal(w.blobs(), 1)
	w.ok(w.a.DeleteStream("in"))
	w.ok(w.a.DeleteFile("rules.yaml"))
	w.equal([]any{w.blobs(), w.a.Info().Usage.DiskBytes}, []any{0, 0})
}

func TestOldRevisionsAreDropped(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	for i := range keptRevisions + 5 {
		w.upload("rules.yaml", fmt.Sprint("broken: ", i))
		w.refused(w.put(plain("j")), apierror.Invalid, "")
	}
	states := w.states()
	w.equal([]any{len(states), states[0], w.blobs()}, []any{keptRevisions + 1, active, keptRevisions + 1})
	w.refused(second(w.a.Rollback(t.Context(), "j", 2, "")), apierror.NotFound, "no revision 2")
}

func TestAPendingRevisionSurvivesACrash(t *testing.T) {
	for _, starts := range []bool{true, false} {
		w := newWorld(t)
		w.start(over("amount", 10))
		// Once the flow has ended, the store stays as a crash just after the reply would leave it.
		w.ok(w.a.flow.Close(t.Context()))
		w.upload("rules.yaml", over("amount", 100))
		job := plain("j")
		job.Sinks[0].Path = "next"
		w.ok(w.put(job))
		w.equal(w.states(), []string{active, pending})
		if !starts {
			w.ok(os.Mkdir(filepath.Join(w.out, "next"), 0o700))
		}
		w.reopen()
		w.until("the outcome", func() bool { return w.states()[1] != pending })
		w.push(50)
		if starts {
			w.decided("next", approve)
		} else {
			w.decided("j", block)
			w.equal(w.states(), []string{active, failed})
		}
	}
}

func TestAStoppedJobStartsWithItsLatestRevision(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	w.ok(second(w.a.StopJob(t.Context(), "j")))
	w.reopen()
	w.equal([]string{w.status("j").Expected, w.status("j").Runtime}, []string{spec.Stopped, spec.Stopped})
	w.push(50)
	w.upload("rules.yaml", over("amount", 100))
	w.ok(w.put(plain("j")))
	w.ok(second(w.a.StartJob(t.Context(), "j")))
	w.decided("j", approve)
	w.ok(second(w.a.RestartJob(t.Context(), "j")))
	w.push(500)
	w.decided("j", approve, block)
}

func TestAShadowSurvivesARestartAndIsPromoted(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	w.upload("rules.yaml", over("amount", 100))
	for range 2 {
		w.ok(second(w.a.PutJob(t.Context(), plain("j"), Put{Shadow: true})))
	}
	w.reopen()
	w.equal(w.states(), []string{active, shadow})
	w.push(1, 50)
	w.decided("j", approve, block)
	w.until("the disagreement", func() bool {
		s := w.status("j").Shadow
		return s != nil && s.Revision == 2 && s.Compared == 2 && s.Disagreements == 1
	})
	w.ok(second(w.a.Rollback(t.Context(), "j", 2, "")))
	w.running("j", 3)
	w.equal([]any{w.states(), w.status("j").Shadow}, []any{[]string{superseded, superseded, active}, nil})
	w.refused(w.a.EndShadow("j"), apierror.NotFound, "no shadow")
	w.ok(second(w.a.PutJob(t.Context(), plain("j"), Put{Shadow: true})))
	w.ok(w.a.EndShadow("j"))
	w.equal(w.status("j").Shadow, nil)
}

func TestAJobThatCannotBeBuiltAtStartCanBeUpdated(t *testing.T) {
	w := newWorld(t)
	w.start(counting)
	w.push(1, 1)
	w.decided("j", approve, approve)
	w.ok(os.WriteFile(filepath.Join(w.a.dir, "blobs", w.a.Files()[0].SHA256), []byte("rules: []"), 0o600))
	w.reopen()
	w.failed("damaged")
	w.push(1)
	w.upload("rules.yaml", counting+"\n")
	w.ok(w.put(plain("j")))
	w.decided("j", approve, approve, block)
}

func TestADeletedJobLeavesNothingToItsNamesake(t *testing.T) {
	for _, crash := range []bool{false, true} {
		w := newWorld(t)
		w.start(counting)
		w.ok(second(w.a.Push(t.Context(), "in", []byte("not json"))))
		w.until("a dead letter", func() bool { return strings.Contains(w.read(w.a.DeadLetterLog("j")), "not json") })
		w.evaluate(`{"card":"c"}`)
		w.evaluate(`{"card":"c"}`)
		if crash {
			w.ok(w.a.write(w.a.jobTable.Put("j", jobRecord{Name: "j", Deleting: true})))
			w.reopen()
		} else {
			w.ok(w.a.DeleteJob("j"))
		}
		w.ok(w.put(spec.Job{Name: "j", Settings: engine.Settings{Rules: "rules.yaml"}}))
		w.equal([]any{w.evaluate(`{"card":"c"}`), w.states(), w.read(w.a.DeadLetterLog("j"))}, []any{approve, []string{active}, ""})
	}
}

func TestAThousandJobsComeBack(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	const jobs = 1000
	for i := 1; i < jobs; i++ {
		w.ok(w.put(spec.Job{Name: fmt.Sprint("j", i), Streams: []string{"in"}, Settings: engine.Settings{Rules: "rules.yaml"}}))
	}
	w.reopen()
	w.push(11)
	for _, job := range w.a.Jobs() {
		w.until(job.Name+" decide", func() bool { return w.status(job.Name).Counters.Decisions[block] == 1 })
	}
	w.equal(w.a.Info().Usage.Jobs, jobs)
}

func TestARevisionPinsWhatAGlobMatched(t *testing.T) {
	w := newWorld(t)
	w.upload("teams/a/rules.yaml", over("amount", 10))
	w.start("include: ['*/*/*.yaml']")
	w.ok(w.put(plain("j")))
	w.equal(w.states(), []string{active})
	w.upload("teams/b/rules.yaml", "rules: [{id: card, action: block, conditions: {sql: card = 'c'}}]")
	w.reopen()
	w.equal([]any{w.evaluate(`{"amount":11}`), w.evaluate(`{"card":"c"}`)}, []any{block, approve})
	w.ok(w.put(plain("j")))
	w.running("j", 2)
	w.equal(w.evaluate(`{"card":"c"}`), block)

	for glob, words := range map[string]string{"../*": ".. is not allowed", "/*/*": "absolute path", "s3://bucket/*": "a URL", "*/../../*": ".. is not allowed"} {
		w.upload("rules.yaml", "include: ['"+glob+"']")
		w.refused(w.put(plain("j")), apierror.Invalid, words)
	}
}

func TestTwoRequestsThatCreateOneJobShareItsPluginLog(t *testing.T) {
	w := newWorld(t)
	w.withPlugin("")
	w.upload("r.yaml", "plugins: {p: {path: p.wasm}}\nrules: [{id: r, action: review, conditions: {sql: p.positive(n)}}]")
	w.ok(w.a.compiling.enter(t.Context()))
	errs := make(chan error)
	for _, mebibytes := range []int64{1, 2} {
		job := inline("j")
		job.Buffer.Bytes = mebibytes << 20
		go func() { errs <- w.put(job) }()
	}
	w.until("both wait to compile", func() bool { return w.a.compiling.waiting.Load() == 2 })
	w.a.compiling.leave()
	w.ok(errors.Join(<-errs, <-errs))
	w.running("j", 2)
	watcher, err := w.a.Watch("j")
	w.ok(err)
	w.evaluate(strings.Repeat(`{"n":-1}`, 300)) // The host warns of a plugin that fails so often.
	w.equal(strings.Contains(encode(watcher.Logs(0)), "plugin=p"), true)
}
