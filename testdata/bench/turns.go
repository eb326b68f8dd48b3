package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// briefRounds multiplies -runs where only Sluice is timed: such runs are short,
// and the differences sought are small.
const briefRounds = 3

// trial is a timed run that checks its result.
type trial func(context.Context) (sample, error)

// checked runs a program, whose output must agree with the file at want.
func (b *bench) checked(p *program, j job, want string) trial {
	return func(ctx context.Context) (sample, error) {
		s, err := b.run(ctx, p, j)
		if err != nil {
			return s, err
		}
		if err := j.output.agree(b.outputOf(p), want, 1); err != nil {
			return s, fmt.Errorf("%s and its peer disagree: %w", p.name, err)
		}
		return s, nil
	}
}

// inTurn summarizes the runs of each trial, after an untimed one that fills the caches.
func inTurn(ctx context.Context, rounds int, trials ...trial) ([]sample, error) {
	samples := make([][]sample, len(trials))
	for range 1 + rounds {
		for i, run := range trials {
			s, err := run(ctx)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], s)
		}
	}
	summaries := make([]sample, len(trials))
	for i := range samples {
		summaries[i] = summarize(samples[i][1:])
	}
	return summaries, nil
}

// answer has a peer do a job on all cores, and returns a file of its own with the output.
func (b *bench) answer(ctx context.Context, peer *program, j job) (string, error) {
	j.cores = len(b.cpus)
	if _, err := b.run(ctx, peer, j); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(b.scratch, "answer-")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, peer.name)
	return path, os.Rename(b.outputOf(peer), path)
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
