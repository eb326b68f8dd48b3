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
	stateless := job{benchCase: benchCase{format: ndjson, rules: "rules.yaml", output: counts}, events: b.data(ndjson.file)}
	windowed := stateless
	windowed.rules = "rules-windows.yaml"

	// The script writes the rules, and then prints what they should count.
	oracle := &program{name: "Windows in SQL", command: func(b *bench, j job) []string {
		return []string{b.peer("python"), script, b.data(stateless.rules), b.data(j.rules), b.data(arrowIPC.file), b.scratch + "/entities.json"}
	}}
	windowed.cores = len(b.cpus)
	if _, err := b.run(ctx, oracle, windowed); err != nil {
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
	if err := warm(stateless.events); err != nil {
		return "", err
	}

	var report strings.Builder
	report.WriteString(windowMethod)
	for cores := 1; cores <= len(b.cpus); cores++ {
		log.Printf("%s, cores: %d", windowCase, cores)
		var samples [2][]sample
		for range b.runs {
			for i, j := range [...]job{stateless, windowed} {
				j.cores = cores
				s, err := b.run(ctx, sluice, j)
				if err != nil {
					return "", err
				}
				samples[i] = append(samples[i], s)
			}
			if err := sameCounts(b.outputOf(sluice), b.outputOf(oracle), 1); err != nil {
				return "", fmt.Errorf("%s and %s disagree: %w", sluice.name, duckDB.name, err)
			}
		}
		without, with := summarize(samples[0]), summarize(samples[1])
		fmt.Fprintf(&report, "| %s | %d | %d | %.3f | %.0f | %.3f | %.0f | **%.2f** |\n", windowCase, entities, cores,
			without.seconds, without.megabytes(), with.seconds, with.megabytes(), without.seconds/with.seconds)
	}
	return report.String(), nil
}
