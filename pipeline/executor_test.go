package pipeline_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/sluice-rules/sluice/pipeline"
)

func TestAShareRunsWhileAnotherHoldsEveryWorker(t *testing.T) {
	executor := pipeline.NewExecutor(2)
	defer executor.Close()
	var held atomic.Int64
	stuck, gate := newSource(4), make(chan struct{})
	stuck.beforeDecode(func(int) {
		held.Add(1)
		<-gate
	})
	done := start(t.Context(), newRunner(t, 0, pipeline.Config{Executor: executor.Share()}), stuck)
	eventually(t, "both workers to be held", func() bool { return held.Load() == 2 })
	err := newRunner(t, 0, pipeline.Config{Executor: executor.Share()}).Run(t.Context(), newSource(200))
	close(gate)
	if err := errors.Join(err, <-done); err != nil {
		t.Error(err)
	}
	stuck.expect(t, "[0 1 2 3]")
}

func TestABatchThatWaitsForItsTurnHoldsNoWorker(t *testing.T) {
	executor := pipeline.NewExecutor(2)
	defer executor.Close()
	var decoded atomic.Int64
	stuck, gate := newSource(2), make(chan struct{})
	stuck.beforeDecode(func(position int) {
		decoded.Add(1)
		if position == 0 {
			<-gate
		}
	})
	done := start(t.Context(), newRunner(t, 0, pipeline.Config{Executor: executor}), stuck)
	eventually(t, "both batches to start", func() bool { return decoded.Load() == 2 })
	err := newRunner(t, 0, pipeline.Config{Executor: executor}).Run(t.Context(), newSource(20))
	close(gate)
	if err := errors.Join(err, <-done); err != nil {
		t.Error(err)
	}
	stuck.expect(t, "[0 1]")
}

func TestClosingAShareSparesTheOthers(t *testing.T) {
	executor := pipeline.NewExecutor(1)
	closed, open := executor.Share(), executor.Share()
	closed.Close()
	run := func(e *pipeline.Executor) error {
		return newRunner(t, 0, pipeline.Config{Executor: e}).Run(t.Context(), newSource(3))
	}
	if run(closed) == nil {
		t.Error("the closed share ran")
	}
	if err := errors.Join(run(open), run(executor)); err != nil {
		t.Error(err)
	}
	executor.Close()
	if run(open) == nil {
		t.Error("a share outlived its executor")
	}
}
