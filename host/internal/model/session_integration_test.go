//go:build integration && cgo

package model

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// endless is a model whose Loop has neither a count nor a condition that fails.
func endless() message {
	const irVersion, opsets, opsetVersion, graphName, attributeGraph, attributeType, aGraph, boolType = 1, 8, 2, 2, 6, 20, 5, 9
	body := message{}.withText(graphName, "body").
		with(graphInput, info("i", int64Type)).with(graphInput, info("go", boolType)).with(graphInput, info("v", float32Type, 4, 1)).
		with(graphNode, node("Identity", "go", "again")).with(graphNode, node("Neg", "v", "next")).
		with(graphOutput, info("again", boolType)).with(graphOutput, info("next", float32Type, 4, 1))
	loop := node("Loop", "", "y").withText(nodeInput, "").withText(nodeInput, "x").
		with(nodeAttribute, message{}.withText(attributeName, "body").withInt(attributeType, aGraph).with(attributeGraph, body))
	graph := message{}.withText(graphName, "endless").
		with(graphInput, info("x", float32Type, 4, 1)).with(graphNode, loop).with(graphOutput, info("y", float32Type, 4, 1))
	return fileOf(graph).withInt(irVersion, 8).with(opsets, message{}.withInt(opsetVersion, 17))
}

func TestAModelThatNeverReturnsIsStopped(t *testing.T) {
	t.Setenv(libraryVariable, filepath.Join(os.Getenv("SLUICE_TOOLS"), "python"))
	m, err := Load("m", endless())
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	score := Score{model: m, features: 1, tensor: "y", columnsOfTensor: 1}
	if err := score.Compute(ctx, &Buffers{}, [][]float64{{1}}, []int{0}, []float64{0}, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the caller's end gives %v", err)
	}
	m.limit = 50 * time.Millisecond
	if _, err := m.Score(t.Context(), 1, -1, ""); !errors.Is(err, errOverdue) {
		t.Errorf("the trial run gives %v", err)
	}
}
