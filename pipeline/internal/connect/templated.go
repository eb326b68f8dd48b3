package connect

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/template"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// The limits of what a template gives. Each connector has a lower one for its destinations.
const (
	maxNameBytes = 16 << 10
	maxBodyBytes = 1 << 20
)

var null = []byte("null")

// templatedOutput fills a sink's templates for each decision, and has the connector's output send the result.
//
// The runner's output holds the decisions' usual lines, so that a dead letter has the decision and not
// a body. The connector gets an output of its own, without the decisions that could not be filled in.
type templatedOutput struct {
	templates
	connector string
	inner     Output
	// varying is inner, if the destination has fields.
	varying VaryingOutput
	// lines renders the decisions as the sink asks, and values the same ones with all that the templates name.
	lines, values *output.Messages
}

func newTemplatedOutput(inner Output, t templates, sink SinkDefinition) (_ Output, err error) {
	o, options := &templatedOutput{templates: t, connector: sink.Type, inner: inner}, sink.Options
	if t.destination.Names() != nil {
		o.varying = inner.(VaryingOutput)
	}
	if t.key != nil {
		options.OutputKey = ""
	}
	o.lines, err = output.NewMessages(options, output.NoDeadParts)
	if err != nil {
		return nil, err
	}
	named := output.Options{Only: options.Only, Except: options.Except}
	for _, name := range t.names() {
		named.Keep = append(named.Keep, eventPaths(name)...)
		named.MatchedRules = named.MatchedRules || name == "matched_rules" || name == "reason_codes"
	}
	o.values, err = output.NewMessages(named, output.NoDeadParts)
	return o, err
}

// TemplateOf returns the template of an output's destination, if it is of that type and has one.
func TemplateOf(o Output, connector string) *template.Template {
	if templated, ok := o.(*templatedOutput); ok && templated.connector == connector {
		return templated.destination
	}
	return nil
}

func (o *templatedOutput) Open(ctx context.Context) (Writer, error) {
	open := o.inner.Open
	if o.varying != nil {
		open = o.varying.OpenVarying
	}
	inner, err := open(ctx)
	if err != nil {
		return nil, err
	}
	return &templatedWriter{o, inner}, nil
}

// templatedWriter is a whole [pipeline.Sink].
type templatedWriter struct {
	*templatedOutput
	writer Writer
}

func (w *templatedWriter) Keep() []string {
	keep := slices.Concat(w.lines.Keep(), w.values.Keep())
	slices.Sort(keep)
	return slices.Compact(keep)
}

func (w *templatedWriter) NewEncoder(rules *host.Ruleset, kept []string) (_ pipeline.Encoder, err error) {
	e := &templatedEncoder{templatedWriter: w, places: map[string][]place{}}
	for _, name := range w.names() {
		e.places[name] = placesOf(name, rules.Outputs())
	}
	e.lineEncoder, err = w.lines.NewEncoder(rules, kept)
	if err == nil {
		e.valueEncoder, err = w.values.NewEncoder(rules, kept)
	}
	if own, ok := w.writer.(pipeline.Sink); ok && err == nil {
		e.own, err = own.NewEncoder(rules, kept)
	}
	return e, err
}

func (*templatedWriter) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	out.Deliver(ctx, confirm)
}

// Obstacle implements [Waiter].
func (w *templatedWriter) Obstacle() error {
	if waiter, ok := w.writer.(Waiter); ok {
		return waiter.Obstacle()
	}
	return nil
}

func (w *templatedWriter) Close() error { return w.writer.Close() }

// place is a key of a decision's line, and if that holds an object, a key within it.
type place struct{ key, member string }

// placesOf returns where a name's value is looked for. As in rules, an output hides a field.
func placesOf(name string, outputs []host.Output) (places []place) {
	if slices.Contains(decisionKeys, name) {
		return []place{{key: name}}
	}
	if value := strings.TrimPrefix(name, output.ValuesKey+"."); hasOutput(outputs, value) {
		return []place{{output.ValuesKey, value}}
	}
	for _, path := range eventPaths(name) {
		places = append(places, place{"event", path})
	}
	return places
}

type templatedEncoder struct {
	*templatedWriter
	lineEncoder, valueEncoder pipeline.Encoder
	// own is that of a connector which sends no bytes. Its output comes with a part for
	// each decision, whose Label is its destination, or empty if it is not to be sent.
	own    pipeline.Encoder
	places map[string][]place

	// named is the output of valueEncoder, and line its part for the decision at hand.
	named pipeline.Output
	line  []byte
}

func (e *templatedEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	if err := e.lineEncoder.Encode(b, out); err != nil || len(out.Parts) == 0 {
		return err
	}
	e.named = pipeline.Output{Work: out.Work, Limit: out.Limit, Data: e.named.Data[:0], Parts: e.named.Parts[:0]}
	if err := e.valueEncoder.Encode(b, &e.named); err != nil {
		return err
	}
	sent := &selection{Output: pipeline.Output{Work: out.Work, Limit: out.Limit}, of: out}
	size := len(out.Data)
	for i := range out.Parts {
		e.line = e.named.PartData(i)
		destination, key, body, err := e.fill(out, i)
		if err != nil {
			out.Refused = append(out.Refused, pipeline.Refusal{Part: i, Reason: err.Error()})
		}
		if err == nil || e.own != nil {
			sent.add(i, destination, key, body)
		}
		size += len(destination) + len(key) + len(body)
		if size > out.Limit && out.Limit > 0 {
			return pipeline.ErrOutputTooLarge
		}
	}
	if e.own != nil {
		if err := e.own.Encode(b, &sent.Output); err != nil {
			return err
		}
	}
	writer := e.writer
	out.Deliver = func(ctx context.Context, confirm func(error)) {
		if len(sent.Parts) == 0 {
			confirm(nil)
			return
		}
		writer.Write(ctx, &sent.Output, func(err error) {
			if err == nil {
				sent.passRefusalsBack()
				slices.SortFunc(out.Refused, func(a, b pipeline.Refusal) int { return a.Part - b.Part })
			}
			confirm(err)
		})
	}
	return nil
}

// fill returns what is sent for a part. An error says why it cannot be.
func (e *templatedEncoder) fill(out *pipeline.Output, part int) (label string, key, body []byte, err error) {
	label, key, body = out.Parts[part].Label, out.Key(part), out.PartData(part)
	if e.varying != nil {
		label, err = e.fillDestination()
		if err != nil {
			return "", nil, nil, fmt.Errorf("%s %s cannot be filled in: %w", e.noun, human.Quote(e.source), err)
		}
	}
	var fits bool
	if e.key != nil {
		for _, name := range e.key.Names() {
			if bytes.Equal(e.value(name), null) {
				return "", nil, nil, fmt.Errorf("the key cannot be filled in: {%s} is missing or null", name)
			}
		}
		key, fits = e.key.Append([]byte{}, maxNameBytes, e.value)
		if !fits {
			return "", nil, nil, fmt.Errorf("the key is longer than %d bytes", maxNameBytes)
		}
	}
	if e.body != nil {
		body, fits = e.body.Append(nil, maxBodyBytes, e.value)
		if !fits {
			return "", nil, nil, fmt.Errorf("the body is longer than %d bytes", maxBodyBytes)
		}
		body = append(body, '\n')
	}
	return label, key, body, nil
}

func (e *templatedEncoder) fillDestination() (string, error) {
	for _, name := range e.destination.Names() {
		if err := template.CheckLevels(name, e.value(name)); err != nil {
			return "", fmt.Errorf("{%s} %w", name, err)
		}
	}
	name, fits := e.destination.Append(nil, maxNameBytes, e.value)
	if !fits {
		return "", fmt.Errorf("it is longer than %d bytes", maxNameBytes)
	}
	return string(name), e.varying.CheckDestination(string(name))
}

// value returns what a name stands for in the decision at hand, as JSON.
func (e *templatedEncoder) value(name string) []byte {
	for _, at := range e.places[name] {
		value := member(e.line, at.key)
		if at.member != "" && value[0] == '{' {
			value = member(value, at.member)
		}
		if !bytes.Equal(value, null) {
			return value
		}
	}
	return null
}

func member(object []byte, name string) []byte {
	for key, value := range jsontext.Members(object) {
		if string(key) == name {
			return value
		}
	}
	return null
}
