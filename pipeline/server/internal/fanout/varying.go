package fanout

import (
	"context"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// CheckDestination implements [connect.VaryingOutput].
func (*sink) CheckDestination(topic string) error { return checkTopic(topic, false) }

// OpenVarying implements [connect.VaryingOutput]. Nothing is held for a topic.
func (s *sink) OpenVarying(ctx context.Context) (connect.Writer, error) { return s.Open(ctx) }

// takeTopics gives the decisions the topics of the parts, which only a sink with {field} in its topic gets.
func takeTopics(parts []pipeline.Part, runs ...*decided) {
	for i := 0; i < len(runs) && len(parts) > 0; i++ {
		d := runs[i]
		for _, part := range parts[:len(d.rows)] {
			d.logs = append(d.logs, codecs.Log{Topic: part.Label})
		}
		parts = parts[len(d.rows):]
	}
}

// isFor reports whether the subscriptions with a filter get the decisions.
func (d *decided) isFor(filter string) bool {
	if d.logs != nil {
		return d.filter == filter
	}
	return connect.Matches(filter, d.sink.topic)
}

// publishByFilter publishes decisions that have topics of their own. Each subscription gets all that it
// matches as one batch. A batch for each topic would put them out of order, and they would pass for repeats.
func (t *Topics) publishByFilter(ctx context.Context, d *decided, confirm func(error)) {
	filters := map[string]bool{}
	t.mu.Lock()
	for _, s := range t.subscriptions {
		filters[s.filter] = true
	}
	t.mu.Unlock()

	// A failure is confirmed at once, after which the sender no longer holds the source.
	d.source.holders.Add(1)
	defer d.source.Release()
	var waiting atomic.Int64
	var failed atomic.Bool
	settle := func(err error) {
		if err != nil && !failed.Swap(true) || err == nil && waiting.Add(-1) == 0 {
			confirm(err)
		}
	}
	waiting.Store(1)
	for filter := range filters {
		var indexes []int
		for i, log := range d.logs {
			if log.Topic != "" && connect.Matches(filter, log.Topic) {
				indexes = append(indexes, i)
			}
		}
		if indexes != nil {
			some := d.pick(indexes)
			some.logs, some.filter = pick(d.logs, indexes), filter
			waiting.Add(1)
			t.publish(ctx, some, settle)
		}
	}
	settle(nil)
}
