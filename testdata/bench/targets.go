package main

import (
	"fmt"
	"strings"
)

// figure is a measured value that a target may be about.
type figure struct {
	name   string
	cores  int
	value  float64
	remark string
}

func (b *bench) note(name string, cores int, value float64) {
	b.figures = append(b.figures, figure{name: name, cores: cores, value: value})
}

func against(work string, peer *program) string { return work + ", against " + peer.name }
func memoryOf(work string) string               { return work + ", peak memory" }
func cpuOf(work string) string                  { return against(work+", CPU per event", blazeRules) }

// target is a bound on the figures of a name.
type target struct {
	name, wording string
	// layout prints a figure's value.
	layout string
	met    func(value float64) bool
}

func atLeast(name string, times float64) target {
	return target{name, fmt.Sprintf("%g times", times), "%.2f times", func(v float64) bool { return v >= times }}
}

func under(name string, limit float64, unit string) target {
	return target{name, fmt.Sprintf("under %g %s", limit, unit), "%.0f " + unit, func(v float64) bool { return v < limit }}
}

func targets() []target {
	list := []target{
		atLeast(against("NDJSON to rule-counts", blazeRules), 3),
		atLeast(against("NDJSON to decisions-jsonl", blazeRules), 3),
		atLeast(against("NDJSON to rule-counts", duckDB), 2.5),
		atLeast(against("Varied NDJSON to rule-counts", blazeRules), 2),
		atLeast(against("Arrow IPC to rule-counts", blazeRules), 6),
		atLeast(against("Arrow IPC to rule-counts", polars), 2.5),
		atLeast(against("Parquet to rule-counts", blazeRules), 3),
		{against("Parquet to rule-counts", polars), "ahead", "%.2f times", func(v float64) bool { return v > 1 }},
		atLeast(against("Avro to rule-counts", blazeRules), 8),
		atLeast(against("Protobuf to rule-counts", blazeRules), 4),
		atLeast(against("CSV to rule-counts", blazeRules), 3),
		atLeast(against("Arrow IPC to rule-counts, 1,000 rules", blazeRules), 15),
		atLeast(against("Arrow IPC to rule-counts, 10,000 rules", blazeRules), 30),
		under(memoryOf("Arrow IPC to rule-counts, 10,000 rules"), 300, "MB"),
		under(manyStartUp, 1000, "ms"),
		atLeast(cpuOf("Kafka to none"), 2.5),
		atLeast(cpuOf("Kafka to rows"), 2),
		{luhnFigure, "within 10%", "%+.1f%%", func(v float64) bool { return v <= 10 }},
		atLeast(against(cookbookCase, duckDB), 3),
		{twelveWindows, "at most 4 times", "%.2f times", func(v float64) bool { return v > 0 && v <= 4 }},
		under(tableLoad, 1000, "ms"),
	}
	for _, p := range patterns {
		list = append(list, atLeast(rateOf(p.name), 0.4), under(memoryOf(p.name), 500, "MB"))
	}
	for _, f := range scalingFormats {
		list = append(list, atLeast(scalingFigure(f), 1.7))
	}
	return append(list, under(pluginStartUp, 100, "ms"))
}

// targetTable sets the figures against their targets. It is empty if none has one.
func targetTable(figures []figure) string {
	var rows strings.Builder
	for _, t := range targets() {
		for _, f := range figures {
			if f.name != t.name {
				continue
			}
			verdict := "**missed**"
			if t.met(f.value) {
				verdict = "met"
			}
			fmt.Fprintf(&rows, "| %s | %d | %s | %s%s | %s |\n", t.name, f.cores, t.wording, fmt.Sprintf(t.layout, f.value), f.remark, verdict)
		}
	}
	if rows.Len() == 0 {
		return ""
	}
	return "\nTargets, from the tables below.\n\n| Work | Cores | Target | Measured | Result |\n|---|--:|--:|--:|---|\n" + rows.String()
}
