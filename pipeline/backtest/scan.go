package backtest

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// scanner is the sink of a run without rules, which reads a few fields of each record.
type scanner struct {
	fields []string
	// visit gets each record's values as JSON, in input order. An error ends the run.
	visit func(at pipeline.Location, values [][]byte) error
}

func (s scanner) config(stopAtFault bool) pipeline.Config {
	return pipeline.Config{Sinks: []pipeline.Sink{s}, StopAtFault: stopAtFault}
}

// Keep implements [pipeline.Sink].
func (s scanner) Keep() []string { return s.fields }

// NewEncoder implements [pipeline.Sink].
func (s scanner) NewEncoder(_ *host.Ruleset, kept []string) (pipeline.Encoder, error) {
	return scanEncoder{s, kept}, nil
}

// Write implements [pipeline.Sink].
func (scanner) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	out.Deliver(ctx, confirm)
}

type scanEncoder struct {
	scanner
	kept []string
}

// Encode implements [pipeline.Encoder].
func (e scanEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) (err error) {
	var places []pipeline.Location
	var values [][]byte
	for _, span := range b.Spans {
		for row := span.Start; row < span.End; row++ {
			places = append(places, locate(b, row))
			for _, field := range e.fields {
				start := len(out.Data)
				if out.Data, err = b.Rows.AppendKept(out.Data, row, slices.Index(e.kept, field)); err != nil {
					return fmt.Errorf("%s: cannot read %s: %w", locate(b, row), field, err)
				}
				values = append(values, out.Data[start:])
			}
		}
	}
	out.Deliver = func(_ context.Context, confirm func(error)) {
		var err error
		for i := 0; i < len(places) && err == nil; i++ {
			err = e.visit(places[i], values[i*len(e.fields):][:len(e.fields)])
		}
		confirm(err)
	}
	return nil
}

// textOf returns the text of a single JSON value without the spaces around it. That of null is empty.
func textOf(value []byte) []byte {
	if string(value) == "null" {
		return nil
	}
	return bytes.TrimSpace(jsontext.Text(value))
}
