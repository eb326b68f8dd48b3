package backtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/engine"

	"github.com/apache/arrow-go/v18/arrow"
	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host"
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
	// definitions has each rule as it is written, by id, without its prose and with the meaning of its condition.
	definitions map[string]map[string]any
}

// load compiles the rule file. Unless now is given, the clock is the event's where
// it can be, and else start, so that both sides and all batches read the same time.
func (s *side) load(ctx context.Context, loader *engine.Loader, options host.Options, start time.Time) (err error) {
	chosen := s.now != ""
	if options.Now == nil {
		options.Now = func() time.Time { return start }
	}
	options.EventNow = options.EventNow || !chosen
	s.rules, err = loader.Load(ctx, s.path, options)
	// Only within_last without time.field loads on one clock and not on the other.
	if _, invalid := errors.AsType[*host.LoadError](err); invalid && !chosen {
		options.EventNow = false
		s.rules, err = loader.Load(ctx, s.path, options)
	}
	if err != nil {
		return err
	}

	s.definitions = map[string]map[string]any{}
	for _, path := range s.rules.RuleFiles() {
		s.outline(loader.Text(path))
	}
	for i, rule := range s.rules.Rules() {
		if definition := s.definitions[rule.ID]; definition != nil {
			definition["meaning"] = s.rules.Meaning(i)
		}
	}
	timed := s.rules.TimeField() != ""
	if timed && !chosen {
		s.now = "event"
	}
	s.now = cmp.Or(s.now, start.Format(time.RFC3339))
	if !chosen && !options.EventNow {
		s.notes = append(s.notes, fmt.Sprintf("%s has no time.field, so within_last counts back from the system clock, %s; "+
			"name the field, or pin the clock with --now TIME", s.path, s.now))
	}
	if !timed && len(s.rules.Windows()) > 0 {
		s.notes = append(s.notes, fmt.Sprintf("WARNING: %s has no time.field, so to windows and de-duplication all records "+
			"arrive at one instant and nothing expires; name the field with time: {field: ...}", s.path))
	}
	return nil
}

// Close frees the rules, if they loaded.
func (s *side) Close() error {
	if s.rules == nil {
		return nil
	}
	return s.rules.Close()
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
