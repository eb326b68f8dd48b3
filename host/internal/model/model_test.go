package model

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

func (m message) withText(number protowire.Number, text string) message {
	return m.with(number, []byte(text))
}

func (m message) withInt(number protowire.Number, v uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), v)
}

func info(name string, element uint64, sizes ...uint64) message {
	var shape message
	for _, size := range sizes {
		shape = shape.with(shapeDimension, message{}.withInt(dimSize, size))
	}
	tensor := message{}.withInt(typeElement, element).with(typeShape, shape)
	return message{}.withText(valueName, name).with(valueType, message{}.with(typeTensor, tensor))
}

func node(operator, input, output string) message {
	return message{}.withText(nodeOperator, operator).withText(nodeInput, input).withText(nodeOutput, output)
}

// classifier is the graph of a model with two features and a ZipMap of three classes.
func classifier() message {
	classes := message{}.withText(attributeName, "classlabels_int64s").withInt(attributeInts, 10).with(attributeInts, []byte{20, 30})
	return message{}.with(graphInput, info("x", float32Type, 0, 2)).
		with(graphNode, node("Forest", "x", "label").withText(nodeOutput, "p")).
		with(graphNode, node("ZipMap", "p", "maps").with(nodeAttribute, classes)).
		with(graphNode, node("Identity", "maps", "out")).
		with(graphOutput, info("label", int64Type, 0)).with(graphOutput, message{}.withText(valueName, "out"))
}

func fileOf(graph message) message { return message{}.with(modelGraph, graph) }

func TestAZipMapIsBypassed(t *testing.T) {
	g, file, err := readGraph(fileOf(classifier()))
	if err != nil {
		t.Fatal(err)
	}
	if out := g.outputs[1]; out.tensor != "p" || !slices.Equal(out.classes, []string{"10", "20", "30"}) {
		t.Errorf("got %+v", out)
	}
	again, _, err := readGraph(file)
	if err != nil || again.outputs[1].name != "p" || len(message(file).last(modelGraph).body.all(graphNode)) != 1 {
		t.Errorf("the file to run is %q: %v", file, err)
	}
}

func TestUnusableFilesAreRefused(t *testing.T) {
	external := message{}.withText(tensorName, "w").withInt(tensorLocation, 1)
	constant := node("Constant", "", "c").with(nodeAttribute, message{}.with(5, external))
	branch := func(graph message) message {
		return message{}.with(graphNode, node("If", "", "i").with(nodeAttribute, message{}.with(6, graph)))
	}
	var deep message
	for range 50 {
		deep = branch(deep)
	}
	for _, c := range []struct {
		file message
		want string
	}{
		{nil, "not an ONNX file"},
		{fileOf(classifier())[:40], "cut short"},
		{append(fileOf(classifier()), fileOf(nil)...), "not an ONNX file"},
		{fileOf(classifier().with(graphInitializer, external)), `"w" is kept in another file`},
		{fileOf(classifier().with(graphInitializer, message{}.with(tensorExternal, nil))), "another file"},
		{fileOf(classifier().with(15, message{}.with(1, external))), "another file"},
		{fileOf(append(classifier(), branch(message{}.with(graphNode, constant))...)), "another file"},
		{fileOf(classifier()).with(25, message{}.with(7, constant)), "another file"},
		{fileOf(deep), "levels deep"},
		{fileOf(classifier().with(graphInput, info("country", 8, 0, 1))), `"country" is not a tensor of float32`},
		{fileOf(classifier().with(graphInput, info("image", float32Type, 0, 8, 8))), "[rows, features]"},
		{fileOf(classifier().with(graphInput, info("y", float32Type, 1<<40, 1))), "export it for any number"},
		{fileOf(message{}.with(graphInput, info("x", float32Type, 0, 1))), "no output"},
	} {
		if _, err := Load("m", c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

// echo gives each row's two features and their sum, and fails a run that holds a negative one.
type echo struct{ runs *int }

func (echo) Close() error { return nil }

func (e echo) run(_ context.Context, b *Buffers, _ int, _ string) (values []float32, err error) {
	*e.runs++
	for row := range slices.Chunk(b.inputs[0].singles, 2) {
		if row[0] < 0 {
			return nil, errors.New("negative")
		}
		values = append(values, row[0], row[1], row[0]+row[1])
	}
	return values, nil
}

func TestOnlyRowsThatFailAloneAreBlamed(t *testing.T) {
	g, _, _ := readGraph(fileOf(classifier()))
	var runs int
	score, err := (&Model{g, echo{&runs}, "m", runLimit}).Score(t.Context(), 2, -1, "30")
	if err != nil {
		t.Fatal(err)
	}
	const n = 2000
	features, scores := [][]float64{make([]float64, n), make([]float64, n)}, make([]float64, n)
	var rows []int
	for row := 0; row < n; row += 2 {
		rows, features[0][row], features[1][row] = append(rows, row), float64(row), 0.5
	}
	features[0][600], features[0][601], features[1][1998] = -1, -1, math.NaN()
	failed := map[int]string{}
	if err = score.Compute(t.Context(), &Buffers{}, features, rows, scores, func(row int, reason string) { failed[row] = reason }); err != nil {
		t.Fatal(err)
	}
	if len(failed) != 2 || failed[600] != "negative" || !strings.Contains(failed[1998], "NaN") || runs > 5+runRows {
		t.Errorf("got %v in %d runs", failed, runs)
	}
	for _, row := range rows {
		if failed[row] == "" && scores[row] != float64(row)+0.5 {
			t.Fatalf("row %d scores %v", row, scores[row])
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err = score.Compute(ctx, &Buffers{}, features, []int{600}, scores, nil)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// stuck is an echo that never returns by itself from a row that starts with a 7.
type stuck struct{ echo }

func (s stuck) run(ctx context.Context, b *Buffers, rows int, tensor string) ([]float32, error) {
	if values, err := s.echo.run(ctx, b, rows, tensor); b.inputs[0].singles[0] != 7 {
		return values, err
	}
	<-ctx.Done()
	return nil, errors.New("terminated")
}

func TestAnOverdueRunIsAnErrorAndIsNotRepeated(t *testing.T) {
	g, _, _ := readGraph(fileOf(classifier()))
	var runs int
	score, err := (&Model{g, stuck{echo{&runs}}, "m", time.Millisecond}).Score(t.Context(), 2, -1, "30")
	if err != nil {
		t.Fatal(err)
	}
	err = score.Compute(t.Context(), &Buffers{}, [][]float64{{7, 7}, {0, 0}}, []int{0, 1}, make([]float64, 2), nil)
	if err == nil || err.Error() != `model "m": it was stopped after 1ms without a score` || runs != 2 {
		t.Errorf("got %v in %d runs", err, runs)
	}
}

// pair gives each row's two features as its scores.
type pair struct{ echo }

func (pair) run(_ context.Context, b *Buffers, _ int, _ string) ([]float32, error) {
	return b.inputs[0].singles, nil
}

func TestTextLabelsNeedAClass(t *testing.T) {
	g, _, _ := readGraph(fileOf(classifier()))
	m := &Model{g, pair{}, "m", runLimit}
	g.classes, g.outputs[1].classes = nil, []string{"0", "1"}
	if s, err := m.Score(t.Context(), 2, -1, ""); err != nil || s.column != 1 {
		t.Errorf("numbers give column %d, %v", s.column, err)
	}
	g.outputs[1].classes = []string{"fraud", "legit"}
	if _, err := m.Score(t.Context(), 2, -1, ""); err == nil || !strings.Contains(err.Error(), `class: one of ["fraud" "legit"]`) {
		t.Errorf("got %v", err)
	}
	if s, err := m.Score(t.Context(), 2, -1, "fraud"); err != nil || s.column != 0 {
		t.Errorf("a class gives column %d, %v", s.column, err)
	}
	if s, err := m.Score(t.Context(), 2, 1, ""); err != nil || s.column != 1 {
		t.Errorf("an output_index gives column %d, %v", s.column, err)
	}
}

func TestAMissingLibrarySaysWhatToDo(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(libraryVariable, dir)
	want := func(text string) {
		t.Helper()
		if !Supported {
			text = "CGO_ENABLED=1"
		}
		if _, err := Load("m", fileOf(classifier())); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	want("holds no libonnxruntime; install it with pip")
	capi := filepath.Join(dir, "lib/python3.12/site-packages/onnxruntime/capi")
	if err := errors.Join(os.MkdirAll(capi, 0o700), os.WriteFile(filepath.Join(capi, "libonnxruntime.so.1.31.0"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	want("cannot open " + capi)
	t.Setenv(libraryVariable, "")
	t.Setenv("LD_LIBRARY_PATH", ".")
	t.Setenv("VIRTUAL_ENV", dir)
	t.Chdir(capi)
	if found, _ := Libraries(); Supported && filepath.Dir(found[0]) != capi {
		t.Errorf("found %q", found)
	}
}

func FuzzReadGraph(f *testing.F) {
	table := message{}.withText(tensorName, "t").withInt(tensorType, int32Type).with(tensorRaw, []byte{1, 0, 0, 0})
	f.Add([]byte(fileOf(classifier())))
	f.Add([]byte(fileOf(classifier().with(graphInitializer, table).with(graphNode, node("ArrayFeatureExtractor", "t", "label")))))
	f.Fuzz(func(t *testing.T, file []byte) {
		g, runnable, err := readGraph(file)
		if err != nil {
			return
		}
		if err := message(runnable).check("model", 0); err != nil {
			t.Errorf("the file to run is unsound: %v", err)
		}
		if out, err := g.output(-1); err == nil && !out.floats() {
			t.Errorf("chose %+v", out)
		}
	})
}
