package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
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
func (b *bench) prepareLuhn(ctx context.Context) (_ string, err error) {
	if b.luhnCounts != "" {
		return b.luhnCounts, nil
	}
	const module = "luhn.wasm"
	project := filepath.Join(b.scratch, "luhn")
	if err := execute(ctx, b.sluice, "plugin", "init", "--lang", "rust", "--example", "reference", project); err != nil {
		return "", err
	}
	if err := execute(ctx, b.sluice, "plugin", "build", project); err != nil {
		return "", err
	}
	if err := os.Rename(filepath.Join(project, "plugin.wasm"), b.data(module)); err != nil {
		return "", err
	}
	oracle := &program{name: "Luhn in SQL", command: func(b *bench, j job) []string {
		return []string{b.peer("python"), workload + "luhn.py", b.data(j.rules), b.data(luhnRules), j.events, module}
	}}
	b.luhnCounts, err = b.answer(ctx, oracle, b.job(arrowIPC, "rules.yaml", counts))
	return b.luhnCounts, err
}

func (b *bench) measureLuhn(ctx context.Context) (string, error) {
	wantWith, err := b.prepareLuhn(ctx)
	if err != nil {
		return "", err
	}
	wantWithout, err := b.answer(ctx, blazeRules, b.job(arrowIPC, "rules.yaml", counts))
	if err != nil {
		return "", err
	}
	var report strings.Builder
	fmt.Fprintf(&report, luhnMethod, briefRounds*b.runs)
	for cores := 1; cores <= len(b.cpus); cores++ {
		log.Printf("%s, cores: %d", luhnCase, cores)
		s, err := inTurn(ctx, briefRounds*b.runs,
			b.checked(sluice, b.job(ndjson, "rules.yaml", counts).on(cores), wantWithout),
			b.checked(sluice, b.job(ndjson, luhnRules, counts).on(cores), wantWith))
		if err != nil {
			return "", err
		}
		without, with := s[0], s[1]
		added := 100 * (with.seconds/without.seconds - 1)
		b.note(luhnFigure, cores, added)
		fmt.Fprintf(&report, "| %s | %d | %.3f | %.0f | %.3f | %.0f | **%.1f%%** |\n", luhnCase, cores,
			without.seconds, without.megabytes(), with.seconds, with.megabytes(), added)
	}
	return report.String(), nil
}
