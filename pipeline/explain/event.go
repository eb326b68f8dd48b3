// Package explain says how rules decide on one event. [Run] is "sluice explain".
package explain

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/input"
)

// Event explains one JSON event. Its windows read state, which may be nil, and
// which stays as it is. For many events, keep an [Events].
func Event(ctx context.Context, rules *host.Ruleset, event []byte, state *host.State) (*host.Explanation, error) {
	events, err := NewEvents(ctx, rules)
	if err != nil {
		return nil, err
	}
	x, err := events.Explain(ctx, event, host.Step{State: state, DryRun: true})
	return x, errors.Join(err, events.Close())
}

// Events explains JSON events. One goroutine may use it at a time.
type Events struct {
	explainer *host.Explainer
	decoder   codecs.Decoder
}

// NewEvents returns an Events, which must be closed before the rules.
func NewEvents(ctx context.Context, rules *host.Ruleset) (*Events, error) {
	return newEvents(ctx, rules, "")
}

// newEvents takes the path of the event in a wrapper, if it has one.
func newEvents(ctx context.Context, rules *host.Ruleset, records string) (*Events, error) {
	format, err := input.MessageFormat(ctx, input.Auto, input.Options{Records: records})
	if err != nil {
		return nil, err
	}
	decoder, err := format.NewDecoder(codecs.Request{Views: rules.Views()})
	if err != nil {
		return nil, err
	}
	return &Events{rules.NewExplainer(), decoder}, nil
}

// Explain explains one event; see [host.Explainer.Explain] for the step. An event
// that is no JSON object is an error.
func (e *Events) Explain(ctx context.Context, event []byte, step host.Step) (*host.Explanation, error) {
	_, most := host.ProcessMemory().Events.Bytes()
	allowance := &codecs.Allowance{Limit: int(most / 8)}
	batch, err := allowance.Decode(ctx, e.decoder, &codecs.Chunk{Messages: [][]byte{event}})
	switch {
	case errors.Is(err, codecs.ErrTooLarge):
		return nil, fmt.Errorf("the event needs more than %d MiB of memory once it is decoded", allowance.Limit>>20)
	case err != nil:
		return nil, err
	case len(batch.Bad) > 0:
		return nil, fmt.Errorf("the event cannot be read: %s", batch.Bad[0].Reason)
	case batch.Records() != 1:
		return nil, fmt.Errorf("the event must be one JSON object, but holds %d", batch.Records())
	}
	return e.explainer.Explain(ctx, batch.Columns, 0, step)
}

// Close ends the plugin instances.
func (e *Events) Close() error { return e.explainer.Close() }
