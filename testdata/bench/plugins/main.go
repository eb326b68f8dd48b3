// Command plugins measures the reference predicates in each plugin language under
// production limits, against native Go, the same module with no metering, and a
// call for each record through Extism. It prints a Markdown table.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// projects are languages with the example to build. The starters have only Luhn.
var projects = []struct{ language, example string }{
	{"rust", "reference"}, {"c", "reference"}, {"zig", "reference"}, {"assemblyscript", "reference"}, {"go", "reference"},
	{"rust", "starter"}, {"c", "starter"},
}

const heading = `Nanoseconds a row in batches of %d, the median of %d rounds in turn, on one goroutine. "Sluice" is the whole of
Shard.Evaluate for a rule that only calls the plugin. "Unmetered" is the same module on the same runtime with no limits, its
arguments copied in likewise; the metering ratio sets Sluice's time in the sandbox against it. Extism calls the predicate, written
in C, once for each record, in 3 rounds. All gave the same answers. Native Go and the starters check Luhn a digit at a time; the reference
in Rust, C and Zig takes several digits a turn.

| Predicate | Plugin | Sluice ns | Unmetered ns | Metering | Native Go ns | Times native | Extism ns | Times as fast |
|---|---|--:|--:|--:|--:|--:|--:|--:|
`

// way is one means of answering a predicate for all the rows of a sample. It
// returns how many are true, and the time in the sandbox if it can tell.
type way func() (trues int, inside time.Duration)

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	sluice := flag.String("sluice", "../../bin/sluice", "the `binary` that builds the plugins")
	work := flag.String("work", "../../.cache/bench", "`folder` for the plugin projects")
	rounds := flag.Int("rounds", 51, "timed rounds")
	flag.Parse()
	run(context.Background(), *sluice, *work, max(*rounds, 1))
}

// check ends the program at an error, since no measurement can go on after one.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func run(ctx context.Context, sluice, work string, rounds int) {
	dir := must(os.MkdirTemp(work, "plugins-"))
	defer os.RemoveAll(dir)
	for _, p := range projects {
		log.Printf("building the %s plugin in %s", p.example, p.language)
		project := filepath.Join(dir, p.language+" "+p.example)
		execute(ctx, sluice, "plugin", "init", "--lang", p.language, "--example", p.example, project)
		execute(ctx, sluice, "plugin", "build", project)
	}
	perRecord := loadExtism(ctx, dir)
	defer perRecord.Close(ctx)
	fmt.Printf(heading, rows, rounds)
	for _, s := range samples() {
		log.Printf("measuring %s through Extism", s.function)
		extism := measure(s, 3, extismWay(perRecord, s))
		for _, p := range projects {
			if p.example != "starter" || s.function == "luhn_valid" {
				compare(ctx, s, filepath.Join(dir, p.language+" "+p.example), extism[0].whole, rounds)
			}
		}
	}
}

// compare prints a row of the table.
func compare(ctx context.Context, s *sample, project string, extism float64, rounds int) {
	log.Printf("measuring %s in %s", s.function, filepath.Base(project))
	hosted, closeHosted := hostedWay(ctx, project, s)
	defer closeHosted()
	bare, closeBare := unmeteredWay(ctx, filepath.Join(project, "plugin.wasm"), s)
	defer closeBare()
	costs := measure(s, rounds, hosted, bare, s.native)
	ours, inside, unmetered, native := costs[0].whole, costs[0].inside, costs[1].whole, costs[2].whole
	fmt.Printf("| `%s` | %s | %.2f | %.2f | %.2f | %.2f | %.2f | %.0f | **%.0f** |\n",
		s.function, filepath.Base(project), ours, unmetered, inside/unmetered, native, ours/native, extism, extism/ours)
}

// cost is the median nanoseconds of a row: in all, and in the sandbox.
type cost struct{ whole, inside float64 }

// measure times the ways in turn, and checks their answers against native Go.
func measure(s *sample, rounds int, ways ...way) []cost {
	want, _ := s.native()
	whole, inside := make([][]float64, len(ways)), make([][]float64, len(ways))
	for range rounds {
		for i, answer := range ways {
			// The first of two passes brings the way's memory back into cache.
			for pass := range 2 {
				start := time.Now()
				trues, sandboxed := answer()
				elapsed := time.Since(start)
				switch {
				case trues != want:
					log.Fatalf("way %d finds %d rows true, and native Go %d", i, trues, want)
				case pass == 1:
					whole[i], inside[i] = append(whole[i], float64(elapsed)/rows), append(inside[i], float64(sandboxed)/rows)
				}
			}
		}
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[rounds/2] }
	costs := make([]cost, len(ways))
	for i := range costs {
		costs[i] = cost{median(whole[i]), median(inside[i])}
	}
	return costs
}

func execute(ctx context.Context, program string, args ...string) {
	cmd := exec.CommandContext(ctx, program, args...)
	if out, err := cmd.CombinedOutput(); err != nil {
		log.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
