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

func (s *server) inline(ctx context.Context) (string, error) {
	events, err := s.firstEvents(20_000)
	if err != nil {
		return "", err
	}
	path, err := s.truth(ctx, "rules.yaml", decisions, events)
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	wants, decoder := make([]verdict, len(events)), json.NewDecoder(bytes.NewReader(text))
	for i := range wants {
		if err := decoder.Decode(&wants[i]); err != nil {
			return "", fmt.Errorf("decision %d of %s: %w", i, blazeRules.name, err)
		}
	}
	t, err := s.newTenant(ctx, "inline")
	if err != nil {
		return "", err
	}
	if err := t.deploy(ctx, "payments", "rules.yaml", nil); err != nil {
		return "", err
	}
	if _, err := t.await(ctx, "payments", 0); err != nil {
		return "", err
	}

	var delays []float64
	for start := time.Now(); len(delays) == 0 || time.Since(start) < s.hold; {
		var reply struct{ Decisions []verdict }
		i, sent := len(delays)%len(events), time.Now()
		if err := t.call(ctx, "POST jobs/payments/evaluate", events[i], &reply); err != nil {
			return "", err
		}
		delays = append(delays, time.Since(sent).Seconds()*1000)
		if len(reply.Decisions) != 1 || reply.Decisions[0] != wants[i] {
			return "", fmt.Errorf("event %d: %+v against %+v", i, reply.Decisions, wants[i])
		}
	}
	return fmt.Sprintf("%d | %.2f | **%.2f** | %.1f", len(delays), percentile(delays, 50), percentile(delays, 99), percentile(delays, 100)), nil
}
