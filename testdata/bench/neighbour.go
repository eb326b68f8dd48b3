package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"
)

const neighbourHeading = `A tenant's job follows the workload's file with the 40 rules, from its creation to the last event, over and over: first alone, and then beside a tenant
with eight jobs on the same file. Two of those call a plugin that never returns. Six call one that burns nearly all its fuel on every row and then
answers. Burnt is the rows that those six decided meanwhile. The counts agreed with BlazeRules's.

| Case | Alone events/s | Beside events/s | Kept | Burnt rows/s |
|---|--:|--:|--:|--:|
`

const spinningRules = `schema_version: "2.1"
plugins:
  slow: {path: spin.wasm, on_error: no_match}
ruleset:
  name: spinning
  rules:
    - id: slow
      conditions: {wasm: {plugin: slow, function: %s, args: [account_age_days]}}
`

var workloadFile = object{"type": "file", "connection": "workload", "path": ndjson.file}

func (s *server) neighbour(ctx context.Context) (string, error) {
	want, err := s.trueCounts(ctx, "rules.yaml", nil)
	if err != nil {
		return "", err
	}
	folder := object{"name": "workload", "type": "file", "address": s.data("")}
	quiet, err := s.newTenant(ctx, "quiet", folder)
	if err != nil {
		return "", err
	}
	noisy, err := s.newTenant(ctx, "noisy", folder)
	if err != nil {
		return "", err
	}
	alone, err := quiet.rate(ctx, want)
	if err != nil {
		return "", err
	}

	if err := noisy.upload(ctx, workload+"spin.wasm"); err != nil {
		return "", err
	}
	var burners []string
	for i, function := range []string{"burn", "burn", "burn", "spin", "burn", "burn", "burn", "spin"} {
		name := fmt.Sprint(function, "-", i)
		if err := cmp.Or(
			noisy.call(ctx, "PUT files/"+name+".yaml", fmt.Appendf(nil, spinningRules, function), nil),
			noisy.deploy(ctx, name, name+".yaml", workloadFile),
		); err != nil {
			return "", err
		}
		if function == "burn" {
			burners = append(burners, name)
		}
	}
	burnt := func() (rows int, err error) {
		for _, name := range burners {
			status, err := noisy.await(ctx, name, 1)
			if err != nil {
				return 0, err
			}
			rows += status.Counters.Decided
			if status.Counters.Records == s.rows {
				return 0, fmt.Errorf("job %s ran out of events to spin on; raise -rows or lower -hold", name)
			}
		}
		return rows, nil
	}
	before, err := burnt()
	if err != nil {
		return "", err
	}
	start := time.Now()
	beside, err := quiet.rate(ctx, want)
	if err != nil {
		return "", err
	}
	after, err := burnt()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%.0f | %.0f | **%.0f%%** | %.0f", alone, beside, 100*beside/alone, float64(after-before)/time.Since(start).Seconds()), nil
}

// rate reads the workload's file as many times as it takes to fill half the hold, and returns the events a second.
func (t *tenant) rate(ctx context.Context, want map[string]int) (float64, error) {
	var spent time.Duration
	events := 0
	for ; events == 0 || spent < t.hold/2; events += t.rows {
		name, start := fmt.Sprint("pass-", time.Now().UnixNano()), time.Now()
		if err := t.deploy(ctx, name, "rules.yaml", workloadFile); err != nil {
			return 0, err
		}
		status, err := t.await(ctx, name, t.rows)
		if err != nil {
			return 0, err
		}
		spent += time.Since(start)
		log.Printf("  a pass: %.2f s", time.Since(start).Seconds())
		if err := cmp.Or(status.check(t.rows, want), t.call(ctx, "DELETE jobs/"+name, nil, nil), t.call(ctx, "DELETE streams/"+name, nil, nil)); err != nil {
			return 0, err
		}
	}
	return float64(events) / spent.Seconds(), nil
}
