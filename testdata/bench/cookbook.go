package main

import (
	"context"
	"path/filepath"
	"strconv"
)

const (
	cookbookCase  = "Cookbook"
	twelveWindows = "Twelve windows on one entity, against one"
	tableLoad     = "Loading a table of 5 million rows"
)

const cookbookMethod = `The cookbook's rules on its example's events, which are repeated for more entities, NDJSON to rule-counts on one core. DuckDB does the
same with window functions. The cost of windows is the time that they add to a rule with none, on those events. The table's time is
the whole process, with one event. All counts agreed with DuckDB's.

| Case | Seconds | MB |
|---|--:|--:|
`

// measureCookbook times what rules compute: the recipes, many windows and a large table.
func (b *bench) measureCookbook(ctx context.Context) {
	const script = workload + "cookbook.py"
	dir := filepath.Join(b.scratch, "cookbook")
	execute(ctx, b.sluice, "init", "--example", "fraud", dir)
	execute(ctx, b.peer("python"), script, dir, "prepare", strconv.Itoa(b.rows))
	ours := &program{name: sluice.name, command: func(b *bench, j job) []string {
		return []string{b.sluice, "eval", "--rules", filepath.Join(dir, j.rules), "--output", counts.name, j.events}
	}}
	peer := &program{name: duckDB.name, timesItself: true, command: func(b *bench, j job) []string {
		return []string{b.peer("python"), script, dir, j.rules, strconv.Itoa(j.cores)}
	}}
	rows := []struct {
		name, rules, events string
		program             *program
	}{
		{cookbookCase, "rules.yaml", "many.ndjson", ours},
		{cookbookCase + " in DuckDB", "rules.yaml", "many.ndjson", peer},
		{"No window", "rules-0.yaml", "many.ndjson", ours},
		{"One window", "rules-1.yaml", "many.ndjson", ours},
		{"Twelve windows", "rules-12.yaml", "many.ndjson", ours},
		{tableLoad, "rules-table.yaml", "one.ndjson", ours},
	}
	var trials []trial
	for _, row := range rows {
		j := b.job(ndjson, row.rules, counts).on(1)
		j.events = filepath.Join(dir, row.events)
		trials = append(trials, b.checked(row.program, j, b.answer(ctx, peer, j)))
	}
	s := inTurn(ctx, b.runs, trials...)
	b.note(against(cookbookCase, duckDB), 1, s[1].seconds/s[0].seconds)
	b.note(twelveWindows, 1, (s[4].seconds-s[2].seconds)/(s[3].seconds-s[2].seconds))
	b.note(tableLoad, 1, 1000*s[5].seconds)
	b.printf(cookbookMethod)
	for i, row := range rows {
		b.printf("| %s | %.3f | %.0f |\n", row.name, s[i].seconds, s[i].megabytes())
	}
}
