//go:build integration

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// A window covers so many events, of which ten come in a second.
	windowEvents = 3000
	cards        = 601
	roundEvents  = 8000
	mostCounted  = 25
)

// windowTrial is a stream of payments whose decisions name each one's count.
type windowTrial struct {
	*trial
	scope, rules string
	random       *rand.Rand
	cards        []int
}

func (r rig) testWindows(t *testing.T) {
	for _, delivery := range deliveries {
		for scope, assignor := range map[string]string{"partition": "range", "process": "range", "partition,cooperative": "cooperative-sticky"} {
			t.Run(delivery+","+scope, func(t *testing.T) {
				t.Parallel()
				r.newWindowTrial(t, delivery, strings.Split(scope, ",")[0], assignor).run()
			})
		}
	}
	t.Run("without the restore", func(t *testing.T) {
		t.Parallel()
		w := r.newWindowTrial(t, deliveries[0], "partition", "range")
		w.pay()
		w.finish(w.join("--until-end"))
		stored, err := w.admin.FetchOffsets(t.Context(), w.group)
		w.must(err)
		bare := kadm.Offsets{}
		stored.Each(func(o kadm.OffsetResponse) { bare.AddOffset(o.Topic, o.Partition, o.At, -1) })
		w.must(w.admin.CommitAllOffsets(t.Context(), w.group, bare))
		w.pay()
		w.finish(w.join("--until-end"))
		if w.wrong() == 0 {
			t.Error("the counts are right, so the other trials prove nothing")
		}
	})
}

func (r rig) newWindowTrial(t *testing.T, delivery, scope, assignor string) *windowTrial {
	w := &windowTrial{
		trial: &trial{stream: r.newStream(t), delivery: delivery, assignor: assignor},
		scope: scope, rules: filepath.Join(t.TempDir(), "rules.yaml"), random: rand.New(rand.NewPCG(5, 6)),
	}
	text := "schema_version: \"2.1\"\ntime: {field: at, lateness_seconds: 10}\nruleset:\n  name: counts\n  version: \"1\"\n  rules:\n"
	for n := range mostCounted {
		text += fmt.Sprintf("    - {id: n%d, action: flag, conditions: {window: {entity_field: card, function: count, duration_seconds: %d, op: eq, value: %d}}}\n", n, windowEvents/10, n)
	}
	w.must(os.WriteFile(w.rules, []byte(text), 0o600))
	return w
}

func (w *windowTrial) join(args ...string) *process {
	return w.trial.join(append(args, "--rules", w.rules, "--window-scope", w.scope, "--batch-size", "200", "--flush-interval-ms", "2000")...)
}

// pay sends a round of events. Only in partition scope do they follow their card.
func (w *windowTrial) pay() {
	var records []*kgo.Record
	for range roundEvents {
		n, card := len(w.cards), w.random.IntN(cards)
		r := &kgo.Record{Partition: w.random.Int32N(partitions), Timestamp: paymentsStart.Add(time.Duration(n) * 100 * time.Millisecond)}
		r.Value = fmt.Appendf(nil, `{"n":%d,"card":%d,"at":%d}`, n, card, r.Timestamp.UnixMilli())
		if w.scope == "partition" {
			r.Key, r.Partition = fmt.Append(nil, card), int32(card%partitions)
		}
		records, w.cards = append(records, r), append(w.cards, card)
	}
	w.must(w.client.ProduceSync(w.t.Context(), records...).FirstErr())
}

// paymentsStart is recent, so that retention leaves the topics alone.
var paymentsStart = time.Now().Add(-2 * time.Hour).Truncate(time.Second)

func (w *windowTrial) awaitLog(p *process, text string) {
	w.await(text, func(context.Context) error {
		if !strings.Contains(p.output(), text) {
			return fmt.Errorf("%s has not said so", p.name)
		}
		return nil
	})
}

func (w *windowTrial) run() {
	// The backlog is whole before a process starts: a merge cannot wait for what is not yet sent.
	w.pay()
	w.finish(w.join("--max-messages", "5000"))
	w.pay()
	w.pay()
	written, a := w.ends(w.out).sum(), w.join()
	w.await("work in flight", func(context.Context) error {
		if w.ends(w.out).sum() < written+1000 {
			return os.ErrNotExist
		}
		return nil
	})
	w.kill(a)
	a = w.join()
	w.awaitLog(a, "restoring windows")
	if w.scope == "partition" {
		w.pay()
		b := w.join()
		w.awaitLog(b, "restoring windows")
		w.pay()
		w.kill(a)
		a = b
		w.pay()
	}
	w.awaitCommitted(w.ends(w.in))
	w.terminate(a)
	if wrong := w.wrong(); wrong > 0 {
		w.t.Errorf("%d decisions have a wrong count", wrong)
	}
	w.t.Logf("%d events, %d decided again", len(w.cards), len(w.read(w.out, kgo.ReadUncommitted()))-len(w.cards))
}

// wrong compares every decision, repeats too, with a plain count.
func (w *windowTrial) wrong() (wrong int) {
	want, earlier := make([]string, len(w.cards)), map[int][]int{}
	for n, card := range w.cards {
		for len(earlier[card]) > 0 && earlier[card][0]/10 <= (n-windowEvents)/10 && n >= windowEvents {
			earlier[card] = earlier[card][1:]
		}
		want[n], earlier[card] = fmt.Sprint("n", len(earlier[card])), append(earlier[card], n)
	}
	records, seen := w.read(w.out, kgo.ReadCommitted()), map[int]bool{}
	for _, r := range records {
		var d struct {
			Winner string `json:"winning_rule_id"`
			Event  struct{ N int }
		}
		w.must(json.Unmarshal(r.Value, &d))
		seen[d.Event.N] = true
		if d.Winner != want[d.Event.N] {
			wrong++
		}
	}
	if len(seen) != len(want) || w.delivery == "exactly-once" && len(records) != len(want) {
		w.t.Errorf("%d events have %d decisions, which cover %d", len(want), len(records), len(seen))
	}
	return wrong
}
