package tenant

import (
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

func (w *world) used() int64 { return w.a.Info().Usage.DiskBytes }

func (w *world) warns(words string) {
	w.Helper()
	w.until("the warning "+words, func() bool { return strings.Contains(strings.Join(w.status("j").Warnings, "\n"), words) })
}

func TestAFileSinkWaitsAtTheDiskQuota(t *testing.T) {
	w := newWorld(t)
	w.quotas(spec.Quotas{DiskBytes: 160_000})
	w.start(over("amount", 10))
	path := filepath.Join(w.out, "j")
	w.ok(os.WriteFile(path, []byte(strings.Repeat("{}\n", 45_000)), 0o600))
	w.push(1)
	w.until("the file count", func() bool { return w.used() > 135_000 && w.status("j").Counters.Decided == 1 })
	w.push(make([]int, 120)...)
	w.warns("sink 1 (file) and the job wait, since the tenant's quota disk_bytes")
	w.equal(w.status("j").Counters.Decided, 1)

	w.ok(os.Rename(path, path+".1"))
	w.until("the decisions", func() bool { return w.status("j").Counters.Decided == 121 })
	content, err := os.ReadFile(path)
	w.ok(err)
	w.equal([]any{strings.Count(string(content), "\n"), w.status("j").Restarts}, []any{120, 0})

	// The file outlasts its job, and so does the charge.
	w.ok(w.a.DeleteJob("j"))
	w.ok(w.a.DeleteStream("in"))
	w.ok(w.a.DeleteFile("rules.yaml"))
	w.reopen()
	w.equal(w.used(), len(content))
	w.ok(os.Remove(path))
	w.reopen()
	w.equal(w.used(), 0)
}

func TestPushedEventsLeaveRoomForTheirDecisions(t *testing.T) {
	w := newWorld(t)
	w.quotas(spec.Quotas{DiskBytes: 160_000})
	w.upload("rules.yaml", over("amount", 10))
	w.ok(w.putStream("in", connect.SourceDefinition{Type: connect.HTTP}))
	w.ok(second(w.a.PutJob(t.Context(), plain("j"), Put{Stopped: true})))
	var pushed int64
	for _, size := range []int{16_000, 2000} {
		event := []byte(`{"note":"` + strings.Repeat("x", size) + `"}`)
		for second(w.a.Push(t.Context(), "in", event)) == nil {
			pushed++
		}
	}
	w.ok(second(w.a.StartJob(t.Context(), "j")))
	w.until("the decisions", func() bool { return w.status("j").Counters.Decided == pushed })
}

func TestWindowStateCountsAgainstTheDiskQuota(t *testing.T) {
	w := newWorld(t)
	w.upload("rules.yaml", counting)
	w.ok(w.putStream("in", fileSource("in")))
	w.ok(w.put(spec.Job{Name: "j", Streams: []string{"in"}, Settings: engine.Settings{Rules: "rules.yaml"}}))
	var lines []byte
	for i := range 2000 {
		lines = fmt.Appendf(lines, "{\"card\":\"card number %d\"}\n", i)
	}
	w.appendTo("in", string(lines))
	w.until("the state count", func() bool { return w.status("j").Counters.Decided == 2000 && w.used() > 20_000 })

	w.quotas(spec.Quotas{DiskBytes: 20_000})
	w.appendTo("in", "{}\n")
	w.warns("no room for more window state")
	w.until("an event wait", func() bool { return w.status("j").Inputs[0].BufferedBytes > 0 })
	w.refused(second(w.a.Evaluate(t.Context(), "j", "", []byte("{}"), false)), apierror.OverQuota, "disk_bytes")
	w.ok(second(w.a.Evaluate(t.Context(), "j", "", []byte("{}"), true)))
	w.equal(w.status("j").Inputs[0].BufferedBytes > 0, true)

	w.quotas(spec.Quotas{})
	w.until("the event pass", func() bool { return w.status("j").Inputs[0].BufferedBytes == 0 })
	w.ok(w.a.DeleteJob("j"))
	w.equal(w.used(), len(counting))
}
