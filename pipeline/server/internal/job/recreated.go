package job

import (
	"context"
	"math/rand/v2"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const recreatedReason = "the topic was deleted and created again, so whatever the job had not read of the old one is gone"

// openReader opens the feed's reader, at positions that belong to the topic that it finds.
func (d *feed) openReader() (connect.Reader, error) {
	ctx, cancel := context.WithTimeout(d.ctx, d.flow.timing.open)
	defer cancel()
	for {
		reader, err := d.source.Open(ctx, d.name, d.origin())
		if err != nil {
			return nil, err
		}
		if identified, ok := reader.(connect.Identified); !ok || !d.adoptTopic(identified.TopicID(), reader.Start()) {
			return reader, nil
		}
		if err := reader.Close(); err != nil {
			return nil, err
		}
	}
}

// adoptTopic notes the topic's id in the progress of the feed's jobs. A job whose position
// is in an earlier topic goes to the start of this one, and the result is then true.
// Queued deliveries keep the old progress.
func (d *feed) adoptTopic(id string, partitions connect.Position) (moved bool) {
	d.stream.mu.Lock()
	defer d.stream.mu.Unlock()
	d.topicID = id
	for in := range d.inputs {
		if !d.readsOtherTopic(in) {
			continue
		}
		in.progress = &progress{Identity: in.progress.Identity, TopicID: id, Position: connect.Position{}, Gaps: in.progress.Gaps, Epoch: rand.Uint64()}
		in.next = connect.Position{}
		for partition := range partitions {
			in.learn(partition, 0)
		}
		in.addGap(spec.Gap{From: in.heard, Reason: recreatedReason})
		moved = true
	}
	return moved
}

// readsOtherTopic reports whether the feed's offsets mean nothing to a job.
func (d *feed) readsOtherTopic(in *input) bool {
	return d.topicID != "" && in.progress.TopicID != "" && d.topicID != in.progress.TopicID
}
