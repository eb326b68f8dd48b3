//go:build cgo

package model

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"

	ort "github.com/yalue/onnxruntime_go"
)

// Supported says whether this build can open ONNX Runtime.
const Supported = true

// opening guards the binding's global state. The library stays open for the life
// of the process; a failure is not remembered, so a reload can find a new install.
var opening sync.Mutex

func openLibrary() error {
	opening.Lock()
	defer opening.Unlock()
	if ort.IsInitialized() {
		return nil
	}
	paths, err := Libraries()
	if err != nil {
		return err
	}
	// Official builds report to their maker as they start, before any call could stop them.
	if err := os.Setenv("ORT_DISABLE_TELEMETRY", "1"); err != nil {
		return err
	}
	var first error
	for _, path := range paths {
		ort.SetSharedLibraryPath(path)
		err := ort.InitializeEnvironment(ort.WithLogLevelFatal())
		switch {
		case err == nil:
			return ort.DisableTelemetry()
		case first != nil:
		case strings.Contains(err.Error(), "ORT API base"):
			first = fmt.Errorf("the ONNX Runtime at %s is older than %s; %s", path, oldestRuntime, howToInstall)
		default:
			first = fmt.Errorf("cannot open %s as ONNX Runtime (%w); %s", path, err, howToInstall)
		}
	}
	return first
}

type runtimeSession struct {
	*ort.DynamicAdvancedSession
	inputs  []port
	tensors []string
}

func newSession(g *graph, file []byte) (session, error) {
	if err := openLibrary(); err != nil {
		return nil, err
	}
	options, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer options.Destroy() //nolint:errcheck // It fails only when called twice.
	// The workers are the parallelism, and one thread keeps sums in one order. The
	// format is fixed so that the library reads the file as readGraph did.
	if err = errors.Join(options.SetIntraOpNumThreads(1), options.SetInterOpNumThreads(1),
		options.SetLogSeverityLevel(ort.LoggingLevelFatal), options.AddSessionConfigEntry("session.load_model_format", "ONNX")); err != nil {
		return nil, err
	}
	s := &runtimeSession{inputs: g.inputs}
	var names []string
	for _, in := range g.inputs {
		names = append(names, in.name)
	}
	for _, out := range g.outputs {
		if out.floats() && !slices.Contains(s.tensors, out.tensor) {
			s.tensors = append(s.tensors, out.tensor)
		}
	}
	if s.DynamicAdvancedSession, err = ort.NewDynamicAdvancedSessionWithONNXData(file, names, s.tensors, options); err != nil {
		return nil, fmt.Errorf("ONNX Runtime %s refuses it: %s", ort.GetVersion(), oneLine(err))
	}
	return s, nil
}

func (s *runtimeSession) Close() error { return s.Destroy() }

func (s *runtimeSession) run(ctx context.Context, b *Buffers, rows int, tensor string) (_ []float32, err error) {
	values := make([]ort.Value, len(s.inputs)+len(s.tensors))
	defer func() {
		for _, value := range values {
			if value != nil {
				err = errors.Join(err, value.Destroy())
			}
		}
	}()
	inputs, outputs := values[:len(s.inputs)], values[len(s.inputs):]
	for i, in := range s.inputs {
		shape := ort.Shape{int64(rows), int64(b.inputs[i].columns)}
		if len(in.shape) == 1 {
			shape = shape[:1]
		}
		var value ort.Value
		if in.element == float64Type {
			value, err = ort.NewTensor(shape, b.inputs[i].doubles)
		} else {
			value, err = ort.NewTensor(shape, b.inputs[i].singles)
		}
		if err != nil {
			return nil, err
		}
		inputs[i] = value
	}
	if err := s.runUntil(ctx, inputs, outputs); err != nil {
		// The binding leaves a nil pointer in the place of an output that it cannot convert.
		for i, out := range outputs {
			if out != nil && reflect.ValueOf(out).IsNil() {
				outputs[i] = nil
			}
		}
		return nil, errors.New(oneLine(err))
	}
	// The binding has copied these to Go's memory, so they outlive their tensor.
	switch out := outputs[slices.Index(s.tensors, tensor)].(type) {
	case *ort.Tensor[float32]:
		return out.GetData(), nil
	case *ort.Tensor[float64]:
		singles := make([]float32, len(out.GetData()))
		for i, v := range out.GetData() {
			singles[i] = float32(v)
		}
		return singles, nil
	}
	return nil, fmt.Errorf("its output %.80q is not of the type that it declares", tensor)
}

// runUntil stops between two operators once ctx is done.
func (s *runtimeSession) runUntil(ctx context.Context, inputs, outputs []ort.Value) error {
	options, err := ort.NewRunOptions()
	if err != nil {
		return err
	}
	terminated := make(chan error, 1)
	stop := context.AfterFunc(ctx, func() { terminated <- options.Terminate() })
	err = s.RunWithOptions(inputs, outputs, options)
	if !stop() {
		err = errors.Join(err, <-terminated)
	}
	return errors.Join(err, options.Destroy())
}

// oneLine makes a message of the library, which quotes the model's names, safe to print.
func oneLine(err error) string {
	words := strings.FieldsFunc(err.Error(), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.500s", strings.Join(words, " "))
}
