//go:build integration

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

// testPatterns kills a process at random moments, in work and in idleness, and then has a second take over partitions.
func (r rig) testPatterns(t *testing.T, delivery string) {
	t.Parallel()
	tr := &trial{stream: r.newStream(t), delivery: delivery, assignor: "range"}
	rules, events := filepath.Join(t.TempDir(), "rules.yaml"), &testbed.Patterns{Random: rand.New(rand.NewPCG(7, 8))}
	tr.must(os.WriteFile(rules, []byte(testbed.PatternRules), 0o600))
	// With the ids of the one that was killed, a process need not wait for that to time out.
	join := func(id string) *process {
		args := []string{"--rules", rules, "--window-scope", "partition", "--batch-size", "100", "--flush-interval-ms", "100", "--consumer-conf", "group.instance.id=" + id}
		if delivery == "exactly-once" {
			args = append(args, "--producer-conf", "transactional.id="+tr.group+id)
		}
		return tr.join(args...)
	}
	var records []*kgo.Record
	add := func(event []byte, customer int) bool {
		records = append(records, &kgo.Record{Key: fmt.Append(nil, customer), Value: event, Partition: int32(customer % partitions)})
		return true
	}
	send := func(count int) {
		for range count {
			add(events.Next())
		}
		tr.must(tr.client.ProduceSync(t.Context(), records...).FirstErr())
		records = nil
	}
	for range 5 {
		send(6000)
		written, p := tr.ends(tr.out).sum(), join("a")
		tr.await("work in flight", func(context.Context) error {
			if tr.ends(tr.out).sum() < written+500 {
				return os.ErrNotExist
			}
			return nil
		})
		time.Sleep(time.Duration(events.Random.IntN(25)*events.Random.IntN(25)) * time.Millisecond)
		tr.kill(p)
	}
	a := join("a")
	tr.awaitCommitted(tr.ends(tr.in))
	b := join("b")
	send(3000)
	(&windowTrial{trial: tr}).awaitLog(b, "restoring windows")
	events.Quiet(add)
	send(0)

	var got []string
	want := events.Alerts()
	read := func() {
		got = nil
		for _, r := range tr.read(tr.out, kgo.ReadCommitted()) {
			if alert := testbed.Alert(r.Value); alert != "" {
				got = append(got, alert)
			}
		}
		slices.Sort(got)
		if delivery != "exactly-once" {
			got = slices.Compact(got)
		}
	}
	tr.awaitCommitted(tr.ends(tr.in))
	tr.await("the last timers", func(context.Context) error {
		read()
		if len(got) < len(want) {
			return fmt.Errorf("there are %d of %d alerts", len(got), len(want))
		}
		return nil
	})
	tr.terminate(a)
	tr.terminate(b)
	read()
	if !slices.Equal(got, want) {
		t.Errorf("the %d alerts are not the %d of a clean run", len(got), len(want))
	}
}
