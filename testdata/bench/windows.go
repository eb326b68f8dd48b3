package main

import (
	"context"
)

const windowCase = "Windows"

const windowMethod = `The 40 rules with and without three windows, NDJSON to rule-counts, on the same file. The windows are a count by card, a sum
by address and a maximum by merchant, and nothing expires during the run. Entities is their total. Rate is the time without windows over
the time with them. All counts agreed with DuckDB's.

| Case | Entities | Cores | Stateless s | MB | Windows s | MB | Rate |
|---|--:|--:|--:|--:|--:|--:|--:|
`

// measureWindows times the rules with and without windows, in turn.
func (b *bench) measureWindows(ctx context.Context) {
	const script = workload + "windows.py"
	windowed := b.job(ndjson, "rules-windows.yaml", counts)

	// The script writes the rules, and then prints what they should count.
	oracle := &program{name: "Windows in SQL", command: func(b *bench, j job) []string {
		return []string{b.peer("python"), script, b.data("rules.yaml"), b.data(j.rules), b.data(arrowIPC.file), b.scratch + "/entities.json"}
	}}
	wantWith := b.answer(ctx, oracle, windowed)
	byField := readCounts(b.scratch + "/entities.json")
	entities := 0
	for _, n := range byField {
		entities += n
	}

	b.printf(windowMethod)
	b.withAndWithout(ctx, windowed.rules, wantWith, b.runs, func(cores int, with, without sample) {
		b.printf("| %s | %d | %d | %.3f | %.0f | %.3f | %.0f | **%.2f** |\n", windowCase, entities, cores,
			without.seconds, without.megabytes(), with.seconds, with.megabytes(), without.seconds/with.seconds)
	})
}
