package main

import (
	"context"
	"fmt"
	"log"
	"strings"
)

const windowCase = "Windows"

const windowMethod = `The 40 rules with and without three windows, NDJSON to rule-counts, on the same file. The windows are a count by card, a sum
by address and a maximum by merchant, and nothing expires during the run. Entities is their total. Rate is the time without windows over
the time with them. All counts agreed with DuckDB's.

| Case | Entities | Cores | Stateless s | MB | Windows s | MB | Rate |
|---|--:|--:|--:|--:|--:|--:|--:|
`

// measureWindows times the rules with and without windows, in turn.
func (b *bench) measureWindows(ctx context.Context) (string, error) {
	const script = workload + "windows.py"
	stateless, windowed := b.job(ndjson, "rules.yaml", counts), b.job(ndjson, "rules-windows.yaml", counts)

	// The script writes the rules, and then prints what they should count.
	oracle := &program{name: "Windows in SQL", command: func(b *bench, j job) []string {
		return []string{b.peer("python"), script, b.data(stateless.rules), b.data(j.rules), b.data(arrowIPC.file), b.scratch + "/entities.json"}
	}}
	wantWith, err := b.answer(ctx, oracle, windowed)
	if err != nil {
		return "", err
	}
	wantWithout, err := b.answer(ctx, blazeRules, b.job(arrowIPC, stateless.rules, counts))
	if err != nil {
		return "", err
	}
	byField, err := readCounts(b.scratch + "/entities.json")
	if err != nil {
		return "", err
	}
	entities := 0
	for _, n := range byField {
		entities += n
	}

	var report strings.Builder
	report.WriteString(windowMethod)
	for cores := 1; cores <= len(b.cpus); cores++ {
		log.Printf("%s, cores: %d", windowCase, cores)
		s, err := inTurn(ctx, b.runs, b.checked(sluice, stateless.on(cores), wantWithout), b.checked(sluice, windowed.on(cores), wantWith))
		if err != nil {
			return "", err
		}
		without, with := s[0], s[1]
		fmt.Fprintf(&report, "| %s | %d | %d | %.3f | %.0f | %.3f | %.0f | **%.2f** |\n", windowCase, entities, cores,
			without.seconds, without.megabytes(), with.seconds, with.megabytes(), without.seconds/with.seconds)
	}
	return report.String(), nil
}
