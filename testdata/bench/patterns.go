package main

import (
	"context"
	"path/filepath"
	"strconv"
)

const patternCase = "Patterns"

// patterns are the cases, each with the rule file that patterns.py writes for it.
var patterns = []struct{ name, rules string }{
	{"A sequence of three steps", "sequence.yaml"},
	{"An absence", "absent.yaml"},
}

func rateOf(work string) string { return work + ", against the stateless rate" }

const patternMethod = `The 40 rules with and without one pattern, NDJSON to rule-counts, on the same file. It has three events for each entity, and all
entities have state at once. Rate is the time without the pattern over the time with it. The counts of the 40 rules agreed with DuckDB's,
and those of matches and timers with a count in Python.

| Case | Entities | Cores | Stateless s | MB | Pattern s | MB | Rate |
|---|--:|--:|--:|--:|--:|--:|--:|
`

// measurePatterns times the rules with and without each pattern, in turn.
func (b *bench) measurePatterns(ctx context.Context) {
	dir := filepath.Join(b.scratch, "patterns")
	execute(ctx, b.peer("python"), workload+"patterns.py", b.data("rules.yaml"), b.data(ndjson.file), b.data(arrowIPC.file), dir)
	ours := &program{name: sluice.name, command: func(b *bench, j job) []string {
		return []string{b.sluice, "eval", "--rules", filepath.Join(dir, j.rules), "--output", counts.name, "--threads", strconv.Itoa(j.cores), filepath.Join(dir, ndjson.file)}
	}}
	b.printf(patternMethod)
	for cores := 1; cores <= len(b.cpus); cores++ {
		trialOf := func(rules string) trial {
			return b.checked(ours, b.job(ndjson, rules, counts).on(cores), filepath.Join(dir, rules+".json"))
		}
		trials := []trial{trialOf("stateless.yaml")}
		for _, p := range patterns {
			trials = append(trials, trialOf(p.rules))
		}
		s := inTurn(ctx, b.runs, trials...)
		for i, p := range patterns {
			without, with := s[0], s[1+i]
			b.note(rateOf(p.name), cores, without.seconds/with.seconds)
			b.note(memoryOf(p.name), cores, with.megabytes())
			b.printf("| %s | %d | %d | %.3f | %.0f | %.3f | %.0f | **%.2f** |\n", p.name, b.rows, cores,
				without.seconds, without.megabytes(), with.seconds, with.megabytes(), without.seconds/with.seconds)
		}
	}
}
