package main

import (
	"context"
	"log"
	"os"
	"path/filepath"
)

const (
	startUpCase   = "Start-up"
	pluginStartUp = startUpCase + " to first decision, 40 rules and a cached plugin"
	manyStartUp   = startUpCase + ", loading 10,000 rules and deciding one event"
)

const startUpMethod = `The whole process, from its start to its exit, on a file of one event: the median of %d runs, after one
that fills the cache of compiled plugins. The decision with the plugin agreed with BlazeRules', and the counts of the 10,000 rules with Polars'.

| Case | Cores | Sluice ms | MB |
|---|--:|--:|--:|
`

func (b *bench) measureStartUp(ctx context.Context) {
	b.prepareLuhn(ctx)
	event := b.firstEvents(1)
	j := b.job(ndjson, "", decisions)
	j.events = filepath.Join(b.scratch, "first.ndjson")
	check(os.WriteFile(j.events, lines(event), 0o600))
	b.printf(startUpMethod, briefRounds*b.runs)
	for _, c := range []struct {
		name, rules string
		output      output
		peer        *program
		peerRules   string
	}{
		// The first card number is valid, so the plugin's rule leaves the decision as it is.
		{pluginStartUp, luhnRules, decisions, blazeRules, "rules.yaml"},
		// BlazeRules takes a minute to load these.
		{manyStartUp, "rules-10000.yaml", counts, polars, "rules-10000.yaml"},
	} {
		log.Print(c.name)
		j.rules, j.output = c.peerRules, c.output
		want := b.answer(ctx, c.peer, j)
		j.rules = c.rules
		for cores := 1; cores <= len(b.cpus); cores++ {
			s := inTurn(ctx, briefRounds*b.runs, b.checked(sluice, j.on(cores), want))
			b.note(c.name, cores, 1000*s[0].seconds)
			b.printf("| %s | %d | %.0f | %.0f |\n", c.name, cores, 1000*s[0].seconds, s[0].megabytes())
		}
	}
}
