package host

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/model"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// ModelsSupported says whether this build can run models, which takes cgo.
const ModelsSupported = model.Supported

// ModelLibrary returns the file that is tried first as ONNX Runtime when a rule
// uses a model, or an error that says how to install one. It does not open it.
func ModelLibrary() (string, error) {
	paths, err := model.Libraries()
	if err != nil {
		return "", err
	}
	return paths[0], nil
}

// ModelFailure counts the rows on which a rule depended on a score that a model
// could not give.
type ModelFailure struct {
	Model          string
	Rows, FirstRow int
	FirstReason    string
}

// Models returns the names of the models that the rules use, in order of first use.
func (r *Ruleset) Models() []string { return r.plan.Models }

// ModelFailures returns the failures that mattered, to shadow rules too, by model.
func (r *Result) ModelFailures() (failures []ModelFailure) {
	for i, t := range r.outcome.Models {
		if t.Rows > 0 {
			name := r.rules.plan.Models[i]
			failures = append(failures, ModelFailure{name, t.Rows, t.FirstRow, strings.TrimPrefix(t.FirstReason, "model "+name+": ")})
		}
	}
	return failures
}

// FunctionFailures counts the rows on which a function that mattered was past its limit, and describes the first.
func (r *Result) FunctionFailures() (rows, firstRow int, firstReason string) {
	t := r.outcome.Functions
	return t.Rows, t.FirstRow, t.FirstReason
}

// ModelTime returns how long the batch spent in models.
func (r *Result) ModelTime() time.Duration { return r.outcome.ModelTime }

// loadedModel has a model, or why there is none.
type loadedModel struct {
	*model.Model
	err error
}

// score finds what a rule asks of a model, which is loaded at its first use.
func (l *loader) score(ctx context.Context, e *syntax.Model) (model.Score, *syntax.Problem) {
	path, ok := l.opts.Models[e.Name]
	if !ok {
		setting := "Options.Models"
		if l.opts.SettingName != nil {
			setting = l.opts.SettingName("model", "NAME=PATH")
		}
		return model.Score{}, &syntax.Problem{
			Message:    fmt.Sprintf("model %q is not registered: name its file with %s", e.Name, setting),
			Suggestion: human.Nearest(e.Name, slices.Sorted(maps.Keys(l.opts.Models))),
		}
	}
	loaded, ok := l.models[e.Name]
	if !ok {
		var file []byte
		file, _, loaded.err = l.read(ctx, ModelFile, path)
		if loaded.err == nil {
			loaded.Model, loaded.err = model.Load(e.Name, file)
		}
		l.models[e.Name] = loaded
	}
	if loaded.err != nil {
		return model.Score{}, &syntax.Problem{Message: fmt.Sprintf("cannot load model %q from %s: %v", e.Name, path, loaded.err)}
	}
	score, err := loaded.Score(ctx, len(e.Features), e.Output, e.Class)
	if err != nil {
		return score, &syntax.Problem{Message: fmt.Sprintf("model %q: %v", e.Name, err)}
	}
	return score, nil
}
