package job

import (
	"context"
	"math/rand/v2"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const recreatedReason = "the topic was deleted and created again, so whatever the job had not read of the old one is gone"

// openReader opens the feed's reader, at positions that belong to the topic that it finds.
func (f *feed) openReader() (connect.Reader, error) {
	ctx, cancel := context.WithTimeout(f.ctx, f.flow.timing.open)
	defer cancel()
	for {
		reader, err := f.source.Open(ctx, f.name, f.origin())
		if err != nil {
			return nil, err
		}
		if identified, ok := reader.(connect.Identified); !ok || !f.adoptTopic(identified.TopicID(), reader.Start()) {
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
func (f *feed) adoptTopic(id string, partitions connect.Position) (moved bool) {
	f.stream.mu.Lock()
	defer f.stream.mu.Unlock()
	f.topicID = id
	for m := range f.members {
		if !f.readsOtherTopic(m) {
			continue
		}
		m.progress = &progress{Identity: m.progress.Identity, TopicID: id, Position: connect.Position{}, Gaps: m.progress.Gaps, Epoch: rand.Uint64()}
		m.next = connect.Position{}
		for partition := range partitions {
			m.learn(partition, 0)
		}
		m.addGap(spec.Gap{From: m.heard, Reason: recreatedReason})
		moved = true
	}
	return moved
}

// readsOtherTopic reports whether the feed's offsets mean nothing to a job.
func (f *feed) readsOtherTopic(m *membership) bool {
	return f.topicID != "" && m.progress.TopicID != "" && f.topicID != m.progress.TopicID
}
