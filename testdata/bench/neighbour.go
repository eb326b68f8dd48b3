package main

import (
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

func (s *server) neighbour(ctx context.Context) string {
	want := s.trueCounts(ctx, "rules.yaml", nil)
	folder := object{"name": "workload", "type": "file", "address": s.data("")}
	quiet := s.newTenant(ctx, "quiet", folder)
	noisy := s.newTenant(ctx, "noisy", folder)
	alone := quiet.rate(ctx, want)

	noisy.upload(ctx, workload+"spin.wasm")
	var burners []string
	for i, function := range []string{"burn", "burn", "burn", "spin", "burn", "burn", "burn", "spin"} {
		name := fmt.Sprint(function, "-", i)
		noisy.call(ctx, "PUT files/"+name+".yaml", fmt.Appendf(nil, spinningRules, function), nil)
		noisy.deploy(ctx, name, name+".yaml", workloadFile)
		if function == "burn" {
			burners = append(burners, name)
		}
	}
	burnt := func() (rows int) {
		for _, name := range burners {
			status := noisy.await(ctx, name, 1)
			rows += status.Counters.Decided
			if status.Counters.Records == s.rows {
				failf("job %s ran out of events to spin on; raise -rows or lower -hold", name)
			}
		}
		return rows
	}
	before := burnt()
	start := time.Now()
	beside := quiet.rate(ctx, want)
	after := burnt()
	return fmt.Sprintf("%.0f | %.0f | **%.0f%%** | %.0f", alone, beside, 100*beside/alone, float64(after-before)/time.Since(start).Seconds())
}

// rate reads the workload's file as many times as it takes to fill half the hold, and returns the events a second.
func (t *tenant) rate(ctx context.Context, want map[string]int) float64 {
	var spent time.Duration
	events := 0
	for ; events == 0 || spent < t.hold/2; events += t.rows {
		name, start := fmt.Sprint("pass-", time.Now().UnixNano()), time.Now()
		t.deploy(ctx, name, "rules.yaml", workloadFile)
		status := t.await(ctx, name, t.rows)
		spent += time.Since(start)
		log.Printf("  a pass: %.2f s", time.Since(start).Seconds())
		status.expect(name, t.rows, want)
		t.call(ctx, "DELETE jobs/"+name, nil, nil)
		t.call(ctx, "DELETE streams/"+name, nil, nil)
	}
	return float64(events) / spent.Seconds()
}
