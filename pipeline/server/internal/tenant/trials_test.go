package tenant

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func fileSource(path string) connect.SourceDefinition {
	return connect.SourceDefinition{Type: connect.File, Connection: "out", Path: path}
}

func TestAStoppedJobKeepsItsRevisionIfTheNextCannotStart(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	w.ok(os.Mkdir(filepath.Join(w.out, "folder"), 0o700))
	w.ok(w.putStream("bad", fileSource("folder")))
	badSink, badStream := plain("j"), plain("j")
	badSink.Sinks[0].Path, badStream.Streams = "folder", []string{"bad"}
	for words, job := range map[string]spec.Job{"cannot start: sink 1": badSink, `cannot start: stream "bad"`: badStream} {
		w.ok(second(w.a.StopJob(t.Context(), "j")))
		w.ok(w.put(job))
		w.until(words, func() bool { return strings.Contains(w.status("j").UpdateError, words) })
		w.ok(second(w.a.StartJob(t.Context(), "j")))
		w.running("j", 1)
	}
	w.push(50)
	w.decided("j", block)
	w.equal(w.states(), []string{active, failed, failed})
}

func TestAStoppedJobFallsBackIfItsNewRevisionLaterCannotStart(t *testing.T) {
	w := newWorld(t)
	w.start(counting)
	w.push(1, 1)
	w.decided("j", approve, approve)
	putStopped := func(path string, revision int) {
		w.ok(second(w.a.StopJob(t.Context(), "j")))
		job := plain("j")
		job.Sinks[0].Path = path
		w.ok(w.put(job))
		w.until("the revision in force", func() bool { return w.status("j").Revision == revision })
	}
	spoil := func(path string) {
		w.ok(os.Remove(filepath.Join(w.out, path)))
		w.ok(os.Mkdir(filepath.Join(w.out, path), 0o700))
	}
	putStopped("two", 2)
	putStopped("three", 3)
	spoil("three")
	w.push(1)
	w.reopen()
	w.ok(second(w.a.StartJob(t.Context(), "j")))
	w.running("j", 1)
	w.decided("j", approve, approve, block)
	w.reopen()
	w.running("j", 1)
	w.equal([]any{w.states(), strings.Contains(w.status("j").UpdateError, "cannot start: sink 1")}, []any{[]string{active, superseded, failed}, true})
	w.refused(second(w.a.Rollback(t.Context(), "j", 0, "")), apierror.Conflict, "no other revision")

	// One that has started stays.
	putStopped("four", 4)
	w.ok(second(w.a.StartJob(t.Context(), "j")))
	w.running("j", 4)
	spoil("four")
	w.reopen()
	w.failed("four")
	w.equal(w.status("j").Revision, 4)

	// So does one that is no worse than the one before.
	putStopped("five", 5)
	spoil("five")
	w.ok(second(w.a.StartJob(t.Context(), "j")))
	w.failed("five")
	w.equal(w.states()[3:], []string{superseded, active})
}

func TestANewSourceIsTriedBeforeItReplacesOneInUse(t *testing.T) {
	w := newWorld(t)
	w.upload("rules.yaml", over("amount", 10))
	w.ok(os.Mkdir(filepath.Join(w.out, "folder"), 0o700))
	w.ok(os.WriteFile(filepath.Join(w.out, "one"), []byte("{\"amount\":50}\n"), 0o600))
	w.ok(os.WriteFile(filepath.Join(w.out, "two"), []byte("{\"amount\":5}\n"), 0o600))
	w.ok(w.putStream("in", fileSource("one")))
	w.ok(w.put(plain("j")))
	w.decided("j", block)
	w.until("the count", func() bool { return w.status("j").Counters.Records == 1 })

	w.refused(w.putStream("in", fileSource("folder")), apierror.Invalid, `cannot be opened: file "folder"`)
	w.equal(w.a.Streams()[0].Source.Path, "one")
	w.running("j", 1)
	w.ok(w.putStream("in", fileSource("two")))
	w.decided("j", block, approve)
	left, err := filepath.Glob(filepath.Join(w.a.dir, "streams", "trial.*"))
	w.ok(err)
	w.equal(len(left), 0)
}
