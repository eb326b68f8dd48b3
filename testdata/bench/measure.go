package main

import (
	"cmp"
	"context"
	"fmt"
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
	seconds float64
	peakKB  int64
}

// result is the runs of one case on some number of cores.
type result struct {
	name    string
	cores   int
	samples map[*program][]sample
}

// measure runs a case on each number of cores. The programs take turns, so that
// a machine that drifts treats them alike.
func (b *bench) measure(ctx context.Context, c benchCase) ([]result, error) {
	j := job{benchCase: c, events: b.data(c.format.file), cores: len(b.cpus)}
	programs, runs := append([]*program{sluice}, c.peers...), b.runs
	expected := b.outputOf
	if c.times > 1 || c.format.truth != nil {
		// The peers answer once, on the events that they can read rightly.
		once := b.job(*cmp.Or(c.format.truth, &c.format), c.rules, c.output)
		answers := map[*program]string{}
		expected = func(p *program) string { return answers[p] }
		for _, peer := range c.peers {
			path, err := b.answer(ctx, peer, once)
			if err != nil {
				return nil, err
			}
			defer os.Remove(path)
			answers[peer] = path
		}
	}
	if c.times > 1 {
		repeated := filepath.Join(b.scratch, c.format.file)
		defer os.Remove(repeated)
		if err := execute(ctx, b.peer("python"), workload+"repeat.py", j.events, repeated, strconv.Itoa(c.times)); err != nil {
			return nil, err
		}
		j.events, programs, runs = repeated, programs[:1], 1
	}

	var results []result
	for j.cores = 1; j.cores <= len(b.cpus); j.cores++ {
		log.Printf("%s, cores: %d", c.name, j.cores)
		r := result{c.name, j.cores, map[*program][]sample{}}
		for turn := range runs {
			// Some machines drop pages that have been idle for a while.
			if err := warm(j.events); err != nil {
				return nil, err
			}
			for _, p := range programs {
				if turn > 0 && p != sluice && c.slowPeers() {
					continue
				}
				s, err := b.run(ctx, p, j)
				if err != nil {
					return nil, err
				}
				r.samples[p] = append(r.samples[p], s)
			}
			for _, peer := range c.peers {
				if err := c.output.agree(b.outputOf(sluice), expected(peer), c.times); err != nil {
					return nil, fmt.Errorf("%s and %s disagree: %w", sluice.name, peer.name, err)
				}
			}
		}
		b.noteResult(r)
		results = append(results, r)
	}
	return results, nil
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
func (b *bench) run(ctx context.Context, p *program, j job) (sample, error) {
	// A file that is truncated, as opposed to new, is flushed to disk on close.
	if err := os.RemoveAll(b.outputOf(p)); err != nil {
		return sample{}, err
	}
	out, err := os.Create(b.outputOf(p))
	if err != nil {
		return sample{}, err
	}
	defer out.Close()
	var stderr strings.Builder
	cmd := pinned(ctx, b.cpus[j.firstCore:][:j.cores], p.command(b, j))
	cmd.Stdout, cmd.Stderr = out, &stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return sample{}, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	s := sample{time.Since(start).Seconds(), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss}
	if p.timesItself {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		if s.seconds, err = strconv.ParseFloat(lines[len(lines)-1], 64); err != nil {
			return sample{}, fmt.Errorf("%s did not report its time: %w", p.name, err)
		}
	}
	return s, nil
}

// warm brings a file into the page cache, with nothing left to write back.
func warm(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.Copy(io.Discard, f); err != nil {
		return err
	}
	return f.Sync()
}
