//go:build cgo && !nokafka

package stream_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/stream"
)

const (
	windowSeconds = 20
	mostCounted   = 12
)

// countingRules has a rule for each count, so that the winner tells the count.
func countingRules() string {
	text := "schema_version: \"2.1\"\ntime: {field: at, lateness_seconds: 5}\nruleset:\n  name: counts\n  version: \"1\"\n  rules:\n"
	for n := range mostCounted {
		text += fmt.Sprintf("    - {id: n%d, action: flag, conditions: {window: {entity_field: card, function: count, duration_seconds: %d, op: eq, value: %d}}}\n", n, windowSeconds, n)
	}
	return text
}

// payments is a topic of three partitions with what each event's count must be.
type payments struct {
	*bed
	admin   *kadm.Client
	writer  *kgo.Client
	options stream.Options
	random  *rand.Rand
	cards   []int
	// byCard keys the topic by the card. Otherwise the partitions are filled at random.
	byCard bool
}

func newPayments(t *testing.T, scope string) *payments {
	p := &payments{bed: newBed(t), random: rand.New(rand.NewPCG(1, 2)), byCard: scope == "partition"}
	p.admin = kadm.NewClient(p.client)
	_, err := p.admin.CreateTopic(t.Context(), 3, 1, nil, "payments")
	must(t, err)
	p.writer, err = kgo.NewClient(kgo.SeedBrokers(p.broker), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	t.Cleanup(p.writer.Close)
	p.options = p.bed.options()
	p.options.Rules, p.options.Topics, p.options.GroupID = filepath.Join(t.TempDir(), "rules.yaml"), []string{"payments"}, "g"
	p.options.WindowScope, p.options.Keep, p.options.BatchSize = scope, []string{"n"}, 50
	p.options.ConsumerConf["heartbeat.interval.ms"] = "50"
	must(t, os.WriteFile(p.options.Rules, []byte(countingRules()), 0o600))
	return p
}

// pay sends more events, which are a second apart.
func (p *payments) pay(events int) {
	var records []*kgo.Record
	for range events {
		n, card := len(p.cards), p.random.IntN(9)
		r := &kgo.Record{Topic: "payments", Partition: p.random.Int32N(3), Timestamp: time.Unix(1_700_000_000+int64(n), 0)}
		r.Value = fmt.Appendf(nil, `{"n":%d,"card":"c%d","at":%d}`, n, card, r.Timestamp.UnixMilli())
		if p.byCard {
			r.Key, r.Partition = fmt.Append(nil, "c", card), int32(card%3)
		}
		records, p.cards = append(records, r), append(p.cards, card)
	}
	must(p.T, p.writer.ProduceSync(p.Context(), records...).FirstErr())
}

// wrong counts the decisions that differ from a plain count. Each event must have one.
func (p *payments) wrong() (wrong int) {
	p.Helper()
	seen := map[int]bool{}
	places := map[[2]int64]bool{}
	for _, r := range p.read("out") {
		var d struct {
			Winner            string `json:"winning_rule_id"`
			Partition, Offset int64
			Event             struct{ N int }
		}
		must(p.T, json.Unmarshal(r.Value, &d))
		n, count := d.Event.N, 0
		for _, card := range p.cards[max(n-windowSeconds+1, 0):n] {
			if card == p.cards[n] {
				count++
			}
		}
		seen[n], places[[2]int64{d.Partition, d.Offset}] = true, true
		if d.Winner != fmt.Sprint("n", count) {
			wrong++
		}
	}
	equal(p.T, len(seen), len(p.cards))
	equal(p.T, len(places), len(p.cards))
	return wrong
}

func (p *payments) stored() kadm.OffsetResponses {
	offsets, err := p.admin.FetchOffsets(p.Context(), "g")
	must(p.T, err)
	return offsets
}

// get asks the metrics server.
func (p *payments) get(path string) (status int, body string) {
	var serving struct{ Address string }
	must(p.T, json.Unmarshal([]byte(p.awaitLog("serving metrics")), &serving))
	answer, err := http.Get("http://" + serving.Address + path)
	must(p.T, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	must(p.T, err)
	return answer.StatusCode, string(text)
}

func inEachScope(t *testing.T, test func(*payments)) {
	t.Parallel()
	for _, scope := range []string{"partition", "process"} {
		t.Run(scope, func(t *testing.T) { test(newPayments(t, scope)) })
	}
}
