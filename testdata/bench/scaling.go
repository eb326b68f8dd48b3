package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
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

func (b *bench) measureScaling(ctx context.Context) (string, error) {
	if len(b.cpus) < 2 {
		return scalingCase + " is not measured: there is one core.\n", nil
	}
	want, err := b.answer(ctx, blazeRules, b.job(arrowIPC, "rules.yaml", counts))
	if err != nil {
		return "", err
	}
	var report strings.Builder
	fmt.Fprintf(&report, scalingMethod, briefRounds*b.runs)
	for _, f := range scalingFormats {
		log.Print(scalingFigure(f))
		j := b.job(f, "rules.yaml", counts)
		beside := j.on(1)
		beside.firstCore = 1
		one, other := b.checked(sluice, j.on(1), want), b.checked(&program{name: "A second Sluice", command: sluice.command}, beside, want)
		s, err := inTurn(ctx, briefRounds*b.runs, one, b.checked(sluice, j.on(2), want), atOnce(one, other))
		if err != nil {
			return "", err
		}
		gain, control := s[0].seconds/s[1].seconds, 2*s[0].seconds/s[2].seconds
		b.figures = append(b.figures, figure{scalingFigure(f), 2, gain, fmt.Sprintf(" (control %.2f)", control)})
		fmt.Fprintf(&report, "| %s | %.3f | %.3f | **%.2f** | %.3f | %.2f |\n", f.input, s[0].seconds, s[1].seconds, gain, s[2].seconds, control)
	}
	return report.String(), nil
}

// atOnce runs two trials at the same time, and gives the mean of their times.
func atOnce(first, second trial) trial {
	return func(ctx context.Context) (sample, error) {
		var other sample
		done := make(chan error)
		go func() {
			var err error
			other, err = second(ctx)
			done <- err
		}()
		s, err := first(ctx)
		err = errors.Join(err, <-done)
		return summarize([]sample{s, other}), err
	}
}
