package main

import (
	"cmp"
	"debug/buildinfo"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
)

// describe says what was measured, and on what.
func (b *bench) describe() string {
	read := func(path string) string { return strings.TrimSpace(string(must(os.ReadFile(path)))) }
	cpu, kernel, pins := read("/proc/cpuinfo"), read("/proc/sys/kernel/osrelease"), strings.Split(read(workload+"requirements.txt"), "\n")
	machine := cmp.Or(property(cpu, "model name"), runtime.GOARCH)
	if flags := strings.Fields(property(cpu, "flags")); slices.Contains(flags, "avx512f") {
		machine += " with AVX-512"
	} else if slices.Contains(flags, "avx2") {
		machine += " with AVX2"
	}
	versions := []string{"Sluice of an unknown version"}
	if info, err := buildinfo.ReadFile(b.sluice); err == nil {
		versions[0] = fmt.Sprintf("Sluice %s built with %s", info.Main.Version, info.GoVersion)
	}
	for _, peer := range allPeers {
		for _, pin := range pins {
			if version, ok := strings.CutPrefix(pin, strings.ToLower(peer.name)+"=="); ok {
				versions = append(versions, peer.name+" "+version)
			}
		}
	}
	return fmt.Sprintf(`- Machine: %s, %d CPUs, Linux %s.
- Versions: %s.
- %d events, the median of %d runs in turn, pinned to the cores. MB is the highest peak resident memory of any run.
`, machine, runtime.NumCPU(), kernel, strings.Join(versions, ", "), b.rows, b.runs)
}

const fileMethod = `- Seconds with the page cache warm. Sluice and BlazeRules are timed as whole processes, DuckDB and Polars by their
  query alone. Rows with 10x events are one run, and so is BlazeRules with 10,000 rules, much of whose time is loading.
- Varied NDJSON has the same events, each with its own order of keys, and with spaces, escapes and optional keys. Wide files
  have a tenth of the events, with 200 fields of which the rules read the same 22.
- A ratio is the peer's time over Sluice's. All results agreed, except that BlazeRules reads an empty CSV cell as text;
  Sluice's counts on CSV are checked against its counts on Arrow.
`

func table(results []result) string {
	var out strings.Builder
	out.WriteString("| Case | Cores | Sluice s | MB |")
	for _, peer := range allPeers {
		fmt.Fprintf(&out, " %s s | ratio | MB |", peer.name)
	}
	out.WriteString("\n|---|" + strings.Repeat("--:|", 3+3*len(allPeers)) + "\n")
	for _, r := range results {
		ours := summarize(r.samples[sluice])
		fmt.Fprintf(&out, "| %s | %d | %.3f | %.0f |", r.name, r.cores, ours.seconds, ours.megabytes())
		for _, peer := range allPeers {
			if len(r.samples[peer]) == 0 {
				out.WriteString(" | | |")
				continue
			}
			theirs := summarize(r.samples[peer])
			fmt.Fprintf(&out, " %.3f | **%.2f** | %.0f |", theirs.seconds, theirs.seconds/ours.seconds, theirs.megabytes())
		}
		out.WriteString("\n")
	}
	return out.String()
}

// summarize returns the median times and the highest peak.
func summarize(samples []sample) (s sample) {
	var seconds, cpu []float64
	for _, run := range samples {
		seconds, cpu, s.peakKB = append(seconds, run.seconds), append(cpu, run.cpuSeconds), max(s.peakKB, run.peakKB)
	}
	s.seconds, s.cpuSeconds = median(seconds), median(cpu)
	return s
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (s sample) megabytes() float64 { return float64(s.peakKB) * 1024 / 1e6 }
