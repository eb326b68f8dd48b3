package backtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/internal/yamlfile"
)

// sideNames are what users call the two rule files.
var sideNames = [2]string{"A", "B"}

// side is one of the two rule files.
type side struct {
	path  string
	rules *host.Ruleset
	// now is "event", or the time that the clock is pinned to.
	now string
	// notes tell of a clock that the user may not expect.
	notes []string
	// definitions has each rule as it is written, by id, without its prose.
	definitions map[string]map[string]any
}

// load compiles a rule file. Unless now is given, the clock is the event's where
// it can be, and else start, so that both sides and all batches read the same time.
func load(ctx context.Context, pass *eval.Pass, path, now string, start time.Time) (*side, error) {
	s, file, eventNow := &side{path: path, now: now}, &ruleFiles{texts: map[string][]byte{}}, true
	adjust := func(o *host.Options) {
		file.Resolver, o.Resolver = o.Resolver, file
		if o.Now == nil {
			o.Now = func() time.Time { return start }
		}
		if now == "" {
			o.EventNow = eventNow
		}
	}
	var err error
	s.rules, err = pass.Load(ctx, path, adjust)
	// Only within_last without time.field loads on one clock and not on the other.
	if _, invalid := errors.AsType[*host.LoadError](err); invalid && now == "" {
		eventNow = false
		s.rules, err = pass.Load(ctx, path, adjust)
	}
	if err != nil {
		return nil, err
	}

	s.definitions = map[string]map[string]any{}
	for _, path := range s.rules.RuleFiles() {
		s.outline(file.texts[path])
	}
	timed := s.rules.TimeField() != ""
	if timed && now == "" {
		s.now = "event"
	}
	s.now = cmp.Or(s.now, start.Format(time.RFC3339))
	if !eventNow {
		s.notes = append(s.notes, fmt.Sprintf("%s has no time.field, so within_last counts back from the system clock, %s; "+
			"name the field, or pin the clock with --now TIME", path, s.now))
	}
	if !timed && len(s.rules.Windows()) > 0 {
		s.notes = append(s.notes, fmt.Sprintf("WARNING: %s has no time.field, so to windows and de-duplication all records "+
			"arrive at one instant and nothing expires; name the field with time: {field: ...}", path))
	}
	return s, nil
}

// approves says whether a decision is APPROVE, or an approve rule's under another label.
func (s *side) approves(d host.Decision) bool {
	return s.rules.Labels()[d.Label] == "APPROVE" || d.Rule >= 0 && s.rules.Rules()[d.Rule].Approves
}

// outline adds the definitions of one rule file.
func (s *side) outline(text []byte) {
	var file struct {
		Rules     []yaml.Node
		Ruleset   struct{ Rules []yaml.Node }
		Decisions struct {
			ByScore map[string]any `yaml:"by_score"`
		}
	}
	// The file has loaded. A rule that this misses is compared by its matches alone.
	yamlfile.Skim(text, &file)
	if len(file.Decisions.ByScore) > 0 {
		s.definitions["score"] = file.Decisions.ByScore
	}
	for _, node := range append(file.Rules, file.Ruleset.Rules...) {
		var rule struct {
			ID   string
			Rest map[string]any `yaml:",inline"`
		}
		if node.Decode(&rule) == nil {
			for _, prose := range []string{"name", "description", "tags"} {
				delete(rule.Rest, prose)
			}
			s.definitions[rule.ID] = rule.Rest
		}
	}
}

// retyped lists the paths that both sides read, but not as the same types.
func retyped(a, b *arrow.Schema) (paths []string) {
	types := func(views *arrow.Schema, path string) (set uint64) {
		for _, i := range views.FieldIndices(path) {
			set |= 1 << views.Field(i).Type.ID()
		}
		return set
	}
	for _, view := range a.Fields() {
		if path := view.Name; b.HasField(path) && types(a, path) != types(b, path) && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// ruleFiles is a resolver that keeps the rule files, and reads each only once, since it may be a pipe.
type ruleFiles struct {
	host.Resolver
	texts map[string][]byte
}

func (f *ruleFiles) Read(ctx context.Context, kind host.FileKind, path string) (_ []byte, err error) {
	if kind != host.RuleFile && kind != host.IncludedFile {
		return f.Resolver.Read(ctx, kind, path)
	}
	if f.texts[path] == nil {
		f.texts[path], err = f.Resolver.Read(ctx, kind, path)
	}
	return f.texts[path], err
}

// ReadDir implements [host.FolderReader], as the resolver of every command does.
func (f *ruleFiles) ReadDir(ctx context.Context, folder string) ([]string, error) {
	return f.Resolver.(host.FolderReader).ReadDir(ctx, folder)
}
