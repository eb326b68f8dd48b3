package main

import (
	"context"
	"log"
	"os"
	"path/filepath"
)

// briefRounds multiplies -runs where only Sluice is timed: such runs are short,
// and the differences sought are small.
const briefRounds = 3

// trial is a timed run that checks its result.
type trial func(context.Context) sample

// checked runs a program, whose output must agree with the file at want.
func (b *bench) checked(p *program, j job, want string) trial {
	return func(ctx context.Context) sample {
		s := b.run(ctx, p, j)
		if err := j.output.agree(b.outputOf(p), want, 1); err != nil {
			failf("%s and its peer disagree: %w", p.name, err)
		}
		return s
	}
}

// inTurn summarizes the runs of each trial, after an untimed one that fills the caches.
func inTurn(ctx context.Context, rounds int, trials ...trial) []sample {
	samples := make([][]sample, len(trials))
	for range 1 + rounds {
		for i, run := range trials {
			s := run(ctx)
			samples[i] = append(samples[i], s)
		}
	}
	summaries := make([]sample, len(trials))
	for i := range samples {
		summaries[i] = summarize(samples[i][1:])
	}
	return summaries
}

// withAndWithout times some rules, whose counts are in the file want, against the 40 that they add to.
func (b *bench) withAndWithout(ctx context.Context, rules, want string, rounds int, report func(cores int, with, without sample)) {
	plain := b.answer(ctx, blazeRules, b.job(arrowIPC, "rules.yaml", counts))
	for cores := 1; cores <= len(b.cpus); cores++ {
		log.Printf("%s, cores: %d", rules, cores)
		s := inTurn(ctx, rounds, b.checked(sluice, b.job(ndjson, "rules.yaml", counts).on(cores), plain), b.checked(sluice, b.job(ndjson, rules, counts).on(cores), want))
		report(cores, s[1], s[0])
	}
}

// answer has a peer do a job on all cores, and returns a file of its own with the output.
func (b *bench) answer(ctx context.Context, peer *program, j job) string {
	j.cores = len(b.cpus)
	b.run(ctx, peer, j)
	dir := must(os.MkdirTemp(b.scratch, "answer-"))
	path := filepath.Join(dir, peer.name)
	check(os.Rename(b.outputOf(peer), path))
	return path
}

// job returns a job on all the events of a format.
func (b *bench) job(f format, rules string, mode output) job {
	return job{benchCase: benchCase{format: f, rules: rules, output: mode}, events: b.data(f.file)}
}

// on returns the job for a number of cores.
func (j job) on(cores int) job {
	j.cores = cores
	return j
}
