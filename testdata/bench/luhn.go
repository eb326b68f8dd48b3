package main

import (
	"context"
	"os"
	"path/filepath"
)

const (
	luhnCase   = "Luhn plugin on every row"
	luhnFigure = luhnCase + ", NDJSON, time over the 40 rules alone"
	luhnRules  = "rules-luhn.yaml"
)

const luhnMethod = `The 40 rules with and without one more, which gives every row's 16-digit card number to the reference plugin in Rust. NDJSON to
rule-counts, with the compiled plugin cached, the median of %d runs in turn. The counts agreed with BlazeRules' and DuckDB's.

| Case | Cores | 40 rules s | MB | With the plugin s | MB | Added |
|---|--:|--:|--:|--:|--:|--:|
`

// prepareLuhn builds the plugin and writes its rules, once in a run. It returns
// the file of what they should count.
func (b *bench) prepareLuhn(ctx context.Context) string {
	if b.luhnCounts != "" {
		return b.luhnCounts
	}
	const module = "luhn.wasm"
	project := filepath.Join(b.scratch, "luhn")
	execute(ctx, b.sluice, "plugin", "init", "--lang", "rust", "--example", "reference", project)
	execute(ctx, b.sluice, "plugin", "build", project)
	check(os.Rename(filepath.Join(project, "plugin.wasm"), b.data(module)))
	oracle := &program{name: "Luhn in SQL", command: func(b *bench, j job) []string {
		return []string{b.peer("python"), workload + "luhn.py", b.data(j.rules), b.data(luhnRules), j.events, module}
	}}
	b.luhnCounts = b.answer(ctx, oracle, b.job(arrowIPC, "rules.yaml", counts))
	return b.luhnCounts
}

func (b *bench) measureLuhn(ctx context.Context) {
	wantWith := b.prepareLuhn(ctx)
	b.printf(luhnMethod, briefRounds*b.runs)
	b.withAndWithout(ctx, luhnRules, wantWith, briefRounds*b.runs, func(cores int, with, without sample) {
		added := 100 * (with.seconds/without.seconds - 1)
		b.note(luhnFigure, cores, added)
		b.printf("| %s | %d | %.3f | %.0f | %.3f | %.0f | **%.1f%%** |\n", luhnCase, cores,
			without.seconds, without.megabytes(), with.seconds, with.megabytes(), added)
	})
}
