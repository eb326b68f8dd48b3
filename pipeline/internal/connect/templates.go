package connect

import (
	"cmp"
	"context"
	"fmt"
	"mime"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/template"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// VaryingOutput is an [Output] that can send each part to a topic or a path of its own, its destination.
type VaryingOutput interface {
	// CheckDestination makes the constructor's checks of a topic or a path, that of the grant's prefix too.
	CheckDestination(name string) error
	// OpenVarying is Open for a writer that takes each part's Label as its destination, which has passed
	// CheckDestination. It keeps the order for each, and refuses the parts of one that it cannot use.
	OpenVarying(ctx context.Context) (Writer, error)
}

// eventPrefix leads to a field of the event whose name the decision has too.
const eventPrefix = "event."

// decisionKeys are the names that a template takes from the decision.
var decisionKeys = func() []string {
	keys := []string{
		"decision", "matched", "score", "risk_band", "winning_rule_id", "matched_rules", "reason_codes", "timer",
		"ruleset_version", "ruleset_hash", "topic", "partition", "offset",
	}
	for c := range host.Caveats {
		keys = append(keys, c.String())
	}
	return keys
}()

// templates are those of a sink. key is nil if the sink's key is the name of a field, and body if it has none.
type templates struct {
	// noun is "topic" or "path", and source the destination as it is written.
	noun, source           string
	destination, key, body *template.Template
}

func (s SinkDefinition) templates() (t templates, err error) {
	invalid := func(key string, err error) (templates, error) {
		return t, apierror.Errorf(apierror.Invalid, "%s: %v", key, err)
	}
	t.noun, t.source = "topic", s.Topic
	if s.Path != "" {
		t.noun, t.source = "path", s.Path
	}
	t.destination, err = template.Parse(t.source, template.Text)
	if err != nil {
		return invalid(t.noun+" "+human.Quote(t.source), err)
	}
	if strings.ContainsAny(s.OutputKey, "{}") {
		t.key, err = template.Parse(s.OutputKey, template.Text)
		if err != nil {
			return invalid("key", err)
		}
	}
	if s.Body == "" && s.ContentType == "" {
		return t, nil
	}
	syntax, known := syntaxOf(s.BodyType())
	if !known || s.Body == "" {
		return t, apierror.Errorf(apierror.Invalid, "content_type goes with body, and is application/json, a type that ends in +json, application/x-www-form-urlencoded or text/plain, in UTF-8")
	}
	t.body, err = template.Parse(s.Body, syntax)
	if err != nil {
		return invalid("body", err)
	}
	return t, nil
}

// BodyType returns the content type of the sink's Body.
func (s SinkDefinition) BodyType() string { return cmp.Or(s.ContentType, "application/json") }

// syntaxOf knows only the types in which a value can be kept as text.
func syntaxOf(contentType string) (_ template.Syntax, known bool) {
	name, parameters, err := mime.ParseMediaType(contentType)
	printable := !strings.ContainsFunc(contentType, func(r rune) bool { return r < ' ' || r > '~' })
	switch {
	case err != nil || !printable || !strings.EqualFold(cmp.Or(parameters["charset"], "utf-8"), "utf-8"):
		return 0, false
	case name == "application/json" || strings.HasSuffix(name, "+json"):
		return template.JSON, true
	case name == "application/x-www-form-urlencoded":
		return template.Form, true
	}
	return template.Text, name == "text/plain"
}

func (t templates) names() []string {
	return slices.Concat(t.destination.Names(), t.key.Names(), t.body.Names())
}

// eventPaths returns the fields of the event that a name may stand for, of which the first with a value counts.
func eventPaths(name string) []string {
	if slices.Contains(decisionKeys, name) || strings.HasPrefix(name, output.ValuesKey+".") {
		return nil
	}
	if path, ok := strings.CutPrefix(name, eventPrefix); ok && path != "" {
		return []string{name, path}
	}
	return []string{name}
}

// Reads lists what the sink reads of an event, under rules with these outputs. Each entry has the paths of which one is needed.
func (s SinkDefinition) Reads(outputs []string) (fields [][]string) {
	t, _ := s.templates() // A sink whose templates do not parse never runs.
	for _, path := range s.Keep {
		fields = append(fields, []string{path})
	}
	if s.OutputKey != "" && t.key == nil {
		fields = append(fields, []string{s.OutputKey})
	}
	for _, name := range t.names() {
		if paths := eventPaths(name); paths != nil && !slices.Contains(outputs, name) {
			fields = append(fields, paths)
		}
	}
	return fields
}

// CheckOutputs refuses a template that names a value which is not among the rules' outputs.
func (s SinkDefinition) CheckOutputs(outputs []host.Output) error {
	t, err := s.templates()
	for _, name := range t.names() {
		if value, ok := strings.CutPrefix(name, output.ValuesKey+"."); ok && !hasOutput(outputs, value) {
			return apierror.Errorf(apierror.Invalid, "{%s} needs %s among the outputs of the rules", name, value)
		}
	}
	return err
}

func hasOutput(outputs []host.Output, name string) bool {
	return slices.ContainsFunc(outputs, func(o host.Output) bool { return o.Name == name })
}

// Reaches reports whether a source on the same connection could read what a sink sends.
func (c *Connector) Reaches(sink SinkDefinition, source SourceDefinition) bool {
	if c.Filter != nil {
		source.Topic = c.Filter(source.Topic)
	}
	t, err := sink.templates()
	return err == nil && t.destination.MayMatch(source.Topic+source.Path, c.Filter != nil)
}

// Output checks a sink and makes its output, which fills the sink's templates.
func (c *Connector) Output(env Env, sink SinkDefinition) (inner Output, err error) {
	t, err := sink.templates()
	if err != nil {
		return nil, err
	}
	varies := t.destination.Names() != nil
	if sink.DeadLetters && (varies || t.body != nil) {
		return nil, apierror.Errorf(apierror.Invalid, "a sink of dead letters takes no body and no {field}, since a bad record has no fields")
	}
	if t.key != nil && sink.Type != Kafka {
		return nil, apierror.Errorf(apierror.Invalid, "key: only a kafka sink sends one")
	}
	// If two words both keep the destination within the prefix, then its own text does.
	for _, word := range []string{"x", "y"} {
		if sink.Path != "" {
			sink.Path = t.destination.With(word)
		} else {
			sink.Topic = t.destination.With(word)
		}
		inner, err = c.NewOutput(env, sink)
		if err != nil && varies {
			return nil, fmt.Errorf("%s %s, with %q for each field: %w", t.noun, human.Quote(t.source), word, err)
		}
		if err != nil || !varies {
			break
		}
	}
	if err != nil || !varies && t.key == nil && t.body == nil {
		return inner, err
	}
	return newTemplatedOutput(inner, t, sink)
}
