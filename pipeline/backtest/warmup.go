package backtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/closing"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
)

// warmUp is the period whose records fill the windows and are not compared.
type warmUp struct {
	// rules name the field that dates a record, and say how to read it.
	rules *host.Ruleset
	until time.Time
}

// timeOf reads a record's time from its JSON.
func (w *warmUp) timeOf(value []byte) (_ time.Time, ok bool) {
	at, err := w.rules.ParseEventTime(string(textOf(value)))
	return at, err == nil
}

// findWarmUp returns nil if there is none. For a duration it reads the events as far as the first time.
func (o *Options) findWarmUp(ctx context.Context, sides [2]*side, stored bool) (_ *warmUp, err error) {
	if o.WarmUp == "" {
		return nil, nil
	}
	w := &warmUp{rules: sides[bit(sides[0].rules.TimeField() == "")].rules}
	if w.rules.TimeField() == "" {
		return nil, errors.New("--warm-up needs the records' times: name their field in a rule file, with time: {field: ...}")
	}
	length, isDuration := parseDuration(o.WarmUp)
	if !isDuration {
		// A bare number would pass for a time in 1970.
		w.until, err = host.ParseTime(o.WarmUp)
		if err != nil || w.until.Year() <= 1970 {
			return nil, fmt.Errorf("--warm-up is %q; give a duration such as 30d or 12h, or a time such as 2026-01-31T00:00:00Z", o.WarmUp)
		}
		return w, nil
	}
	if !stored {
		return nil, errors.New("with events from a pipe, --warm-up takes the time at which it ends, such as 2026-01-31T00:00:00Z")
	}
	source, err := events.Open(ctx, o.Paths, nil, o.Options)
	if err != nil {
		return nil, err
	}
	defer closing.Into(&err, source)
	found := errors.New("the first time is found")
	s := scanner{[]string{w.rules.TimeField()}, func(_ pipeline.Location, values [][]byte) error {
		if first, ok := w.timeOf(values[0]); ok && w.until.IsZero() {
			w.until = first.Add(length)
		}
		if w.until.IsZero() {
			return nil
		}
		return found
	}}
	_, err = source.Run(ctx, s.config(false), nil, nil)
	if w.until.IsZero() {
		return nil, cmp.Or(err, fmt.Errorf("--warm-up starts at the first record's time, but no record has one in %s", w.rules.TimeField()))
	}
	return w, nil
}

// parseDuration reads a duration as rule files write one.
func parseDuration(text string) (_ time.Duration, ok bool) {
	unit, ok := map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': 24 * time.Hour}[text[len(text)-1]]
	count, err := strconv.ParseUint(text[:len(text)-1], 10, 32)
	return time.Duration(count) * unit, ok && err == nil && count <= uint64(math.MaxInt64/unit)
}
