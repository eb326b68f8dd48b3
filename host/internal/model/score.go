package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	// runRows bounds the memory of a run, and the work of finding the rows that fail it.
	runRows = 256
	// ONNX Runtime multiplies a matrix of one row by other code, which rounds
	// differently. Every run is padded to a multiple of rowMultiple, so that a
	// score does not depend on how many rows came with it.
	rowMultiple = 4
)

var errOverdue = errors.New("it was stopped")

// Buffers hold the features of a run. The zero value is ready, for one goroutine.
type Buffers struct {
	inputs []buffer // parallel to the graph's
}

// buffer is a row-major tensor, of which the slice of its type is used.
type buffer struct {
	columns int
	singles []float32
	doubles []float64
}

// Compute sets scores[row], for each of rows, from features[i][row]. For a row on
// which the model fails alone, or gives NaN, it calls fail instead. An error is
// that of ctx, or says that a run passed its time limit.
func (s Score) Compute(ctx context.Context, b *Buffers, features [][]float64, rows []int, scores []float64, fail func(row int, reason string)) error {
	try := func(rows []int) (failure, fatal error) {
		failure = s.place(ctx, b, features, rows, scores, fail)
		if errors.Is(failure, errOverdue) {
			return nil, fmt.Errorf("model %q: %w", s.model.name, failure)
		}
		return failure, ctx.Err()
	}
	for some := range slices.Chunk(rows, cmp.Or(s.model.rows, runRows)) {
		failure, err := try(some)
		for i := 0; err == nil && failure != nil && i < len(some); i++ {
			var alone error
			alone, err = try(some[i : i+1])
			if err == nil && alone != nil {
				fail(some[i], alone.Error())
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// place is Compute for one run, which fails as a whole.
func (s Score) place(ctx context.Context, b *Buffers, features [][]float64, rows []int, scores []float64, fail func(int, string)) error {
	values, padded, err := s.run(ctx, b, features, rows)
	if err != nil {
		return err
	}
	if len(values) != padded*s.columnsOfTensor {
		return fmt.Errorf("it gave %d values for %d rows of %d columns", len(values), padded, s.columnsOfTensor)
	}
	for i, row := range rows {
		scores[row] = float64(values[i*s.columnsOfTensor+s.column])
		switch {
		case !math.IsNaN(scores[row]):
		case slices.ContainsFunc(features, func(f []float64) bool { return math.IsNaN(f[row]) }):
			fail(row, "the score is NaN; a feature is null, and the model may not accept missing values")
		default:
			fail(row, "the score is NaN")
		}
	}
	return nil
}

// run returns the tensor for rows and for the copies of the last that pad them.
// A nil feature is all zeros.
func (s Score) run(ctx context.Context, b *Buffers, features [][]float64, rows []int) (values []float32, padded int, err error) {
	padded = cmp.Or(s.model.rows, (len(rows)+rowMultiple-1)/rowMultiple*rowMultiple)
	for len(b.inputs) < len(s.model.inputs) {
		b.inputs = append(b.inputs, buffer{})
	}
	for i, in := range s.model.inputs {
		to := &b.inputs[i]
		to.columns = cmp.Or(in.columns(), s.features)
		if in.element == float64Type {
			to.doubles = gather(to.doubles, features[:to.columns], rows, padded)
		} else {
			to.singles = gather(to.singles, features[:to.columns], rows, padded)
		}
		features = features[to.columns:]
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.model.limit, errOverdue)
	defer cancel()
	values, err = s.model.session.run(ctx, b, padded, s.tensor)
	if err != nil && errors.Is(context.Cause(ctx), errOverdue) {
		err = fmt.Errorf("%w after %v without a score", errOverdue, s.model.limit)
	}
	return values, padded, err
}

func gather[T float32 | float64](to []T, features [][]float64, rows []int, padded int) []T {
	to = append(to[:0], make([]T, padded*len(features))...)
	for column, feature := range features {
		for i := 0; i < padded && feature != nil; i++ {
			to[i*len(features)+column] = T(feature[rows[min(i, len(rows)-1)]])
		}
	}
	return to
}
