package main

import (
	"cmp"
	"context"
	"io"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// sample is what one run cost.
type sample struct {
	seconds    float64
	peakKB     int64
	cpuSeconds float64 // only of a run on Kafka
}

// result is the runs of one case on some number of cores.
type result struct {
	name    string
	cores   int
	samples map[*program][]sample
}

// measure runs a case on each number of cores. The programs take turns, so that
// a machine that drifts treats them alike.
func (b *bench) measure(ctx context.Context, c benchCase) []result {
	j := job{benchCase: c, events: b.data(c.format.file), cores: len(b.cpus)}
	programs, runs := append([]*program{sluice}, c.peers...), b.runs
	expected := b.outputOf
	if c.times > 1 || c.format.truth != nil {
		// The peers answer once, on the events that they can read rightly.
		once := b.job(*cmp.Or(c.format.truth, &c.format), c.rules, c.output)
		answers := map[*program]string{}
		expected = func(p *program) string { return answers[p] }
		for _, peer := range c.peers {
			path := b.answer(ctx, peer, once)
			defer os.Remove(path)
			answers[peer] = path
		}
	}
	if c.times > 1 {
		repeated := filepath.Join(b.scratch, c.format.file)
		defer os.Remove(repeated)
		execute(ctx, b.peer("python"), workload+"repeat.py", j.events, repeated, strconv.Itoa(c.times))
		j.events, programs, runs = repeated, programs[:1], 1
	}

	var results []result
	for j.cores = 1; j.cores <= len(b.cpus); j.cores++ {
		log.Printf("%s, cores: %d", c.name, j.cores)
		r := result{c.name, j.cores, map[*program][]sample{}}
		for turn := range runs {
			// Some machines drop pages that have been idle for a while.
			warm(j.events)
			for _, p := range programs {
				if turn > 0 && p != sluice && c.slowPeers() {
					continue
				}
				s := b.run(ctx, p, j)
				r.samples[p] = append(r.samples[p], s)
			}
			for _, peer := range c.peers {
				if err := c.output.agree(b.outputOf(sluice), expected(peer), c.times); err != nil {
					failf("%s and %s disagree: %w", sluice.name, peer.name, err)
				}
			}
		}
		b.noteResult(r)
		results = append(results, r)
	}
	return results
}

func (b *bench) noteResult(r result) {
	ours := summarize(r.samples[sluice])
	b.note(memoryOf(r.name), r.cores, ours.megabytes())
	for p, samples := range r.samples {
		if p != sluice {
			b.note(against(r.name, p), r.cores, summarize(samples).seconds/ours.seconds)
		}
	}
}

func (b *bench) outputOf(p *program) string { return filepath.Join(b.scratch, p.name+".out") }

// run does a job once. Linux starts a child's peak memory at its parent's, so
// this program never holds a file in memory.
func (b *bench) run(ctx context.Context, p *program, j job) sample {
	// A file that is truncated, as opposed to new, is flushed to disk on close.
	check(os.RemoveAll(b.outputOf(p)))
	out := must(os.Create(b.outputOf(p)))
	defer out.Close()
	var stderr strings.Builder
	cmd := pinned(ctx, b.cpus[j.firstCore:][:j.cores], p.command(b, j))
	cmd.Stdout, cmd.Stderr = out, &stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		failf("%s: %w\n%s", cmd, err, &stderr)
	}
	s := sample{seconds: time.Since(start).Seconds(), peakKB: cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss}
	if p.timesItself {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		s.seconds = must(strconv.ParseFloat(lines[len(lines)-1], 64))
	}
	return s
}

// warm brings a file into the page cache, with nothing left to write back.
func warm(path string) {
	f := must(os.Open(path))
	defer f.Close()
	must(io.Copy(io.Discard, f))
	check(f.Sync())
}
