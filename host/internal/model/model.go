// Package model scores rows with ONNX models.
//
// It reads a model's graph itself, to learn its inputs, outputs and classes, and
// leaves the arithmetic to ONNX Runtime, a shared library that it opens when the
// first model is loaded.
package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Model is a loaded model. It is safe for concurrent use.
type Model struct {
	*graph
	session session
	name    string
	// limit is the time that one run may take.
	limit time.Duration
}

// runLimit is thousands of times what a run takes, since passing it ends the
// evaluation: a record's fate must not depend on how busy the machine is.
const runLimit = 30 * time.Second

// session runs a graph.
type session interface {
	// run returns an output tensor, flat, for the features in b.
	run(ctx context.Context, b *Buffers, rows int, tensor string) ([]float32, error)
	Close() error
}

// Load checks and prepares the model in an ONNX file. The name is for errors.
func Load(name string, file []byte) (*Model, error) {
	g, runnable, err := readGraph(file)
	if err != nil {
		return nil, err
	}
	s, err := newSession(g, runnable)
	if err != nil {
		return nil, err
	}
	return &Model{g, s, name, runLimit}, nil
}

// Close frees the model, which nothing may be using.
func (m *Model) Close() error { return m.session.Close() }

// Score is one column of one output of a model. Equal Scores give equal values.
type Score struct {
	model                   *Model
	features                int
	tensor                  string
	column, columnsOfTensor int
}

// Score picks the value that a rule asks for, given so many features. An output
// of -1 and an empty class leave the choice to it.
func (m *Model) Score(ctx context.Context, features, output int, class string) (Score, error) {
	wanted := 0
	for _, in := range m.inputs {
		wanted += in.columns()
	}
	if features == 0 {
		return Score{}, errors.New("it needs features, and the rule gives none")
	} else if wanted != 0 && features != wanted {
		return Score{}, fmt.Errorf("it takes %d features, but the rule gives %d", wanted, features)
	}
	out, err := m.output(output)
	if err != nil {
		return Score{}, err
	}
	s := Score{model: m, features: features, tensor: out.tensor}
	if s.columnsOfTensor, err = s.countColumns(ctx, out); err != nil {
		return Score{}, err
	}
	classes := m.columnNames(out, s.columnsOfTensor)
	// The greater of two numbers is the positive class by custom. Words are only sorted.
	worded := slices.ContainsFunc(slices.Concat(classes, m.classes), func(label string) bool {
		_, err := strconv.ParseFloat(label, 64)
		return err != nil
	})
	s.column = s.columnsOfTensor - 1
	switch {
	case class == "" && (output >= 0 || s.columnsOfTensor <= 2 && !worded):
	case classes == nil:
		return Score{}, fmt.Errorf("it does not say which class each of the %d columns of %.80q stands for; export it with ZipMap, or take the last column with output_index and no class", s.columnsOfTensor, out.name)
	case class == "":
		return Score{}, fmt.Errorf("it has %d classes, so say which to score with class: one of %s", len(classes), list(classes))
	default:
		s.column = slices.Index(classes, class)
		if s.column < 0 {
			return Score{}, fmt.Errorf("it has no class %q; it has %s", class, list(classes))
		}
	}
	return s, nil
}

// output returns the output at an index, or for -1 the probabilities or the only one with scores.
func (g *graph) output(index int) (port, error) {
	var usable, probabilities []port
	var choices []string
	for i, out := range g.outputs {
		if !out.floats() {
			continue
		}
		usable, choices = append(usable, out), append(choices, fmt.Sprintf("%d for %.80q", i, out.name))
		if out.classes != nil || strings.Contains(strings.ToLower(out.name), "prob") {
			probabilities = append(probabilities, out)
		}
	}
	hint := "set output_index to " + strings.Join(choices[:min(len(choices), maxListed)], " or ")
	switch {
	case index >= len(g.outputs):
		return port{}, fmt.Errorf("it has no output %d (output_index picks a tensor, and class a column); %s", index, hint)
	case index >= 0 && !g.outputs[index].floats():
		return port{}, fmt.Errorf("its output %d, %.80q, holds no scores; %s", index, g.outputs[index].name, hint)
	case index >= 0:
		return g.outputs[index], nil
	case len(usable) == 1:
		return usable[0], nil
	case len(probabilities) == 1:
		return probabilities[0], nil
	}
	return port{}, errors.New("it has several outputs with scores; " + hint)
}

// countColumns tries the model on zeros, because exporters declare shapes loosely.
// Zero may be a value that the model refuses, and then the file is believed.
func (s Score) countColumns(ctx context.Context, out port) (int, error) {
	values, rows, err := s.run(ctx, &Buffers{}, make([][]float64, s.features), []int{0})
	if errors.Is(err, errOverdue) {
		return 0, err
	} else if err != nil {
		for _, declared := range []int{len(out.classes), out.columns(), len(s.model.classes)} {
			if declared > 0 && s.model.inputs[0].columns() > 0 && ctx.Err() == nil {
				return declared, nil
			}
		}
		return 0, fmt.Errorf("it fails on a trial row of %d zeros: %w", s.features, err)
	}
	if len(values) == 0 || len(values)%rows != 0 {
		return 0, fmt.Errorf("its output %.80q has %d values for %d rows, and not a score for each row", out.name, len(values), rows)
	}
	return len(values) / rows, nil
}

// columnNames returns the class of each column, or nil if they are not known. A
// model that gives no labels has its columns numbered from 0.
func (g *graph) columnNames(out port, columns int) (names []string) {
	switch {
	case out.classes != nil:
		names = out.classes
	case slices.ContainsFunc(g.outputs, func(p port) bool { return !p.floats() }):
		names = g.classes
	default:
		for i := range columns {
			names = append(names, strconv.Itoa(i))
		}
	}
	if len(names) != columns {
		return nil
	}
	return names
}

const maxListed = 20

func list(names []string) string {
	text := fmt.Sprintf("%.80q", names[:min(len(names), maxListed)])
	if len(names) > maxListed {
		text += fmt.Sprintf(" and %d more", len(names)-maxListed)
	}
	return text
}
