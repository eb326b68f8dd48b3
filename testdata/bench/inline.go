package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"
)

const inlineHeading = `One caller sends one event at a time to evaluate, with the 40 rules, over a kept connection on loopback. The time is the caller's, from the
request to the decoded reply, and no call is left out. Each decision, score and winning rule agreed with BlazeRules's.

| Case | Calls | p50 ms | p99 ms | Max ms |
|---|--:|--:|--:|--:|
`

type verdict struct {
	Decision string
	Score    float64
	Winner   string `json:"winning_rule_id"`
}

func (s *server) inline(ctx context.Context) string {
	events := s.firstEvents(20_000)
	path := s.truth(ctx, "rules.yaml", decisions, events)
	text := must(os.ReadFile(path))
	wants, decoder := make([]verdict, len(events)), json.NewDecoder(bytes.NewReader(text))
	for i := range wants {
		check(decoder.Decode(&wants[i]))
	}
	t := s.newTenant(ctx, "inline")
	t.deploy(ctx, "payments", "rules.yaml", nil)
	t.await(ctx, "payments", 0)

	var delays []float64
	for start := time.Now(); len(delays) == 0 || time.Since(start) < s.hold; {
		var reply struct{ Decisions []verdict }
		i, sent := len(delays)%len(events), time.Now()
		t.call(ctx, "POST jobs/payments/evaluate", events[i], &reply)
		delays = append(delays, time.Since(sent).Seconds()*1000)
		if len(reply.Decisions) != 1 || reply.Decisions[0] != wants[i] {
			failf("event %d: %+v against %+v", i, reply.Decisions, wants[i])
		}
	}
	return fmt.Sprintf("%d | %.2f | **%.2f** | %.1f", len(delays), percentile(delays, 50), percentile(delays, 99), percentile(delays, 100))
}
