//go:build cgo && !nokafka

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTheManualsRekeyingRecipe(t *testing.T) {
	const events, cards = 600, 7
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "payments", "payments-by-card", "decisions"))
	must(t, err)
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("payments"), kgo.ConsumeTopics("decisions"))
	must(t, err)
	defer client.Close()
	var records []*kgo.Record
	for id := range events {
		at := time.Unix(1_700_000_000+int64(id), 0)
		value := fmt.Appendf(nil, `{"id":%d,"card":"c\u00e9%d","at":%d}`, id, id%cards, at.UnixMilli())
		records = append(records, &kgo.Record{Key: fmt.Append(nil, id), Value: value, Timestamp: at})
	}
	must(t, client.ProduceSync(ctx, records...).FirstErr())

	// A card pays every 7 seconds, so from its third payment on two lie in the window.
	dir := t.TempDir()
	for name, condition := range map[string]string{
		"pass.yaml": "{field: id, op: gte, value: 0}",
		"card.yaml": "{window: {entity_field: card, function: count, duration_seconds: 20, op: eq, value: 2}}",
	} {
		text := `{schema_version: "2.1", time: {field: at}, ruleset: {name: r, version: "1", rules: [{id: r, action: flag, conditions: ` + condition + `}]}}`
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	manual, err := os.ReadFile("../../docs/kafka.md")
	must(t, err)
	_, section, _ := strings.Cut(string(manual), "### Re-keying")
	recipe := strings.NewReplacer("sh\nsluice", "sluice", "\\\n", "", "kafka:9092", cluster.ListenAddrs()[0]).Replace(strings.Split(section, "```")[1])
	for line := range strings.Lines(recipe) {
		cmd := exec.CommandContext(ctx, "sluice", append(strings.Fields(line)[1:], "--until-end")...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "WARNING") {
			t.Fatalf("%s%v\n%s", line, err, out)
		}
	}
	for seen := 0; seen < events; {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for _, r := range fetches.Records() {
			var d struct {
				Matched bool
				Event   struct{ ID int }
			}
			must(t, json.Unmarshal(r.Value, &d))
			seen++
			if d.Matched != (d.Event.ID >= 2*cards) || string(r.Key) != fmt.Sprint("cé", d.Event.ID%cards) {
				t.Fatalf("key %s has %s", r.Key, r.Value)
			}
		}
	}
}
