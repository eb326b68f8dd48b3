package fanout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// A record of a memory topic has the keys that a decision has in JSON, with the
// kept fields under eventKey, so the same rules read it from Kafka or MQTT.
const (
	eventKey        = "event"
	matchedRulesKey = "matched_rules"
)

var (
	decisionKeys = []string{"matched", "decision", "score", "risk_band", "winning_rule_id"}
	recordKeys   = slices.Concat(decisionKeys, listKeys, []string{output.TimerKey, output.ValuesKey, eventKey})
)

// Carries reports whether the records of a memory sink have a field, which is
// named as in [host.Ruleset.Fields] or in another sink's keep.
func Carries(sink connect.SinkDefinition, field string) bool {
	field, _, _ = strings.Cut(field, "[]")
	path, inEvent := strings.CutPrefix(field, eventKey+".")
	switch {
	case inEvent:
		return slices.ContainsFunc(sink.Keep, func(kept string) bool {
			return kept == pipeline.KeepAll || kept == path || strings.HasPrefix(path, kept+".")
		})
	case field == matchedRulesKey:
		return sink.MatchedRules
	case slices.Contains(listKeys, field), inValues(field), field == output.TimerKey:
		return true
	case field == eventKey:
		return len(sink.Keep) > 0
	}
	return slices.Contains(decisionKeys, field) || field == pipeline.KeepAll || field == "__key" || field == "__timestamp"
}

// Output returns a memory sink, for a runner whose chunks all come from [Chunk.Lend].
// It confirms a batch when all the streams that it was sent to have acknowledged it.
// name tells it from the job's other sinks.
func (t *Topics) Output(name string, definition connect.SinkDefinition) (connect.Output, error) {
	if definition.DeadLetters {
		return nil, apierror.Errorf(apierror.Invalid, "a memory sink cannot take dead letters, since they may not be readable")
	}
	for _, path := range definition.Keep {
		if codecs.InMetadata(path) {
			return nil, apierror.Errorf(apierror.Invalid, "a memory sink cannot keep %s; its subscribers read __key and __timestamp as they are", path)
		}
	}
	if err := checkTopic(definition.Topic, false); err != nil {
		return nil, err
	}
	identity := fmt.Sprintf("%q %q %q", name, definition.Topic, slices.Concat(definition.Only, definition.Except))
	return &sink{topics: t, topic: definition.Topic, definition: definition, identity: identity}, nil
}

// sink is an output, and its own writer and encoder.
type sink struct {
	topics     *Topics
	topic      string
	definition connect.SinkDefinition
	// identity is the same in later revisions, while the sink sends the same records to the same place.
	identity string
}

// decided is the part of a batch that a sink lets through. It copies no value of the
// events: a subscriber's columns are the source's own, seen through rows.
type decided struct {
	sink   *sink
	source *Chunk
	// logs, if the sink's topic has fields, has each row's topic, which is empty for a row that is not sent.
	// filter is set once the rows are those that match it.
	logs   []codecs.Log
	filter string
	// total counts the rows of the source. rows index them, and messages its messages.
	total          int
	rows, messages []int32
	decisions      []host.Decision
	labels, ids    []string
	// views are those of the sender's rules, which settle what rows the source has.
	views *arrow.Schema
	// matches has the rules that match each row, if the sink asks for them.
	matches [][]int
	caveats []caveatEntry
	// values is nil without outputs. Those of a row of the source lie between its entry in valueEnds and the next.
	values    []byte
	valueEnds []int
	ranks     []SentRank
	// timers says that they are all timers' decisions, whose source holds what their waits kept.
	timers bool
}

func (s *sink) Open(context.Context) (connect.Writer, error) { return s, nil }

func (*sink) Close() error { return nil }

// Keep is empty, since it is the subscribers who say what is to be decoded.
func (s *sink) Keep() []string { return nil }

func (s *sink) NewEncoder(rules *host.Ruleset, kept []string) (pipeline.Encoder, error) {
	e := &encoder{sink: s, labels: rules.Labels(), views: rules.Views(), kept: kept}
	for _, rule := range rules.Rules() {
		e.ids = append(e.ids, rule.ID)
	}
	for _, label := range e.labels {
		e.passes = append(e.passes, s.definition.Passes(label))
	}
	return e, nil
}

type encoder struct {
	*sink
	labels, ids, kept []string
	views             *arrow.Schema
	passes            []bool
}

func (e *encoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	if b.Work.Passage != nil {
		return e.deliver(b, new(decided), out)
	}
	lent, ok := b.Work.Chunk.Part.(*sharedPart)
	if !ok {
		return errors.New("a memory sink needs a shared chunk")
	}
	d, err := e.gather(b, out)
	if err != nil {
		return err
	}
	d.source = lent.chunk
	d.rank(b, lent.epoch)
	return e.deliver(b, d, out)
}

// gather takes the decisions of a batch, or of its timers, that pass the filter.
func (e *encoder) gather(b *pipeline.Batch, out *pipeline.Output) (*decided, error) {
	d := &decided{sink: e.sink, total: b.Result.Len(), labels: e.labels, ids: e.ids, views: e.views}
	var matches []int
	for _, span := range b.Spans {
		for row := span.Start; row < span.End; row++ {
			decision := b.Result.Decision(row)
			if !e.passes[decision.Label] {
				out.Omitted++
				continue
			}
			d.rows, d.messages = append(d.rows, int32(row)), append(d.messages, int32(b.Rows.Place(row).Message))
			d.decisions = append(d.decisions, decision)
			if b.Result.HasCaveats(row) {
				d.addCaveats(b.Result, row)
			}
			if e.definition.MatchedRules {
				first := len(matches)
				matches = b.Result.AppendMatchedRules(matches, row)
				d.matches = append(d.matches, matches[first:])
			}
		}
	}
	return d, d.addValues(b, out.Limit)
}

func (*sink) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	if out.Deliver != nil {
		out.Deliver(ctx, confirm)
	} else {
		confirm(nil)
	}
}
