package main

import (
	"context"
	"errors"
	"fmt"
	"log"
)

const scalingCase = "Two cores against one"

const scalingMethod = `Sluice alone, the 40 rules to rule-counts, the median of %d runs in turn. The control is two independent one-core runs at
once, one on each core: twice the one-core time over the mean of their times, which is what the machine's second core gives when nothing
is shared. All counts agreed with BlazeRules' on Arrow.

| Format | One core s | Two cores s | Gain | Two at once s | Control |
|---|--:|--:|--:|--:|--:|
`

var scalingFormats = []format{ndjson, arrowIPC, parquet, avro, protobuf, csv}

func scalingFigure(f format) string { return scalingCase + ", " + f.input }

func (b *bench) measureScaling(ctx context.Context) {
	if len(b.cpus) < 2 {
		b.printf("%s is not measured: there is one core.\n", scalingCase)
		return
	}
	want := b.answer(ctx, blazeRules, b.job(arrowIPC, "rules.yaml", counts))
	b.printf(scalingMethod, briefRounds*b.runs)
	for _, f := range scalingFormats {
		log.Print(scalingFigure(f))
		j := b.job(f, "rules.yaml", counts)
		beside := j.on(1)
		beside.firstCore = 1
		one, other := b.checked(sluice, j.on(1), want), b.checked(&program{name: "A second Sluice", command: sluice.command}, beside, want)
		s := inTurn(ctx, briefRounds*b.runs, one, b.checked(sluice, j.on(2), want), atOnce(one, other))
		gain, control := s[0].seconds/s[1].seconds, 2*s[0].seconds/s[2].seconds
		b.figures = append(b.figures, figure{scalingFigure(f), 2, gain, fmt.Sprintf(" (control %.2f)", control)})
		b.printf("| %s | %.3f | %.3f | **%.2f** | %.3f | %.2f |\n", f.input, s[0].seconds, s[1].seconds, gain, s[2].seconds, control)
	}
}

// atOnce runs two trials at the same time, and gives the mean of their times.
func atOnce(first, second trial) trial {
	return func(ctx context.Context) sample {
		var samples [2]sample
		done := make(chan error)
		go func() { done <- try(func() { samples[1] = second(ctx) }) }()
		err := try(func() { samples[0] = first(ctx) })
		check(errors.Join(err, <-done))
		return summarize(samples[:])
	}
}
