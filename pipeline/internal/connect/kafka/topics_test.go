//go:build cgo && !nokafka

package kafka_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOffsetsOfADeletedTopicAreNotUsedInItsSuccessor(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.put(numbered(0, 10, 1)...)
		b.must(b.runToEnd())
		// A commit can come after the deletion, which drops the group's offsets.
		stored, err := b.admin.FetchOffsets(b.Context(), "g")
		b.must(err)
		b.recreate("in", 1)
		b.must(b.admin.CommitAllOffsets(b.Context(), "g", stored.Offsets()))
		b.put(numbered(10, 25, 1)...)
		b.config.From = "latest"
		b.must(b.runToEnd())
		b.wantEvents(0, 25, false)
		b.wantCommitted(15)
	})
}

func TestAnOffsetWithNoTopicIDIsKept(t *testing.T) {
	t.Parallel()
	b := newBed(t, 1)
	b.put(numbered(0, 10, 1)...)
	b.must(b.admin.CommitAllOffsets(b.Context(), "g", kadm.Offsets{"in": {0: {Topic: "in", At: 4, LeaderEpoch: -1}}}))
	b.must(b.runToEnd())
	b.wantEvents(4, 10, false)
}

func TestATopicThatIsRecreatedDuringARunIsReadFromItsStart(t *testing.T) {
	tests := map[string]func(*testing.T){}
	for name, events := range map[string]int{"longer/": 25, "shorter/": 13} {
		test := func(b *bed) {
			b.put(numbered(0, 10, 1)...)
			m := b.start()
			b.eventually("the old topic is done", func() bool { return m.Status().Produced == 10 && (!b.config.Commit || b.committed() == 10) })
			b.recreate("in", 1)
			b.put(numbered(10, events, 1)...)
			b.eventually("the new topic is done", func() bool { return m.Status().Produced >= int64(events) })
			b.must(m.finish())
			b.wantEvents(0, events, false)
		}
		maps.Copy(tests, bothModes(name, 1, test))
		tests[name+"no group"] = func(t *testing.T) {
			b := newBed(t, 1)
			b.config.GroupID, b.config.Commit = "", false
			test(b)
		}
	}
	waiting(t, tests)
}

func TestANewPartitionIsFound(t *testing.T) {
	tests := map[string]func(*testing.T){}
	for _, group := range []string{"g", ""} {
		tests["group "+group] = func(t *testing.T) {
			b := newBed(t, 1)
			b.recreate("out", 2)
			b.config.GroupID, b.config.Commit = group, group != ""
			b.put(numbered(0, 5, 1)...)
			m := b.start()
			b.eventually("the first partition is done", func() bool { return m.Status().Produced == 5 })
			_, err := b.admin.CreatePartitions(b.Context(), 1, "in")
			b.must(err)
			b.client.PurgeTopicsFromClient("in")
			b.put(numbered(5, 10, 2)...)
			b.eventually("the second partition is done", func() bool { return m.Status().Produced >= 10 })
			b.must(m.finish())
			b.wantEvents(0, 10, false)
		}
	}
	waiting(t, tests)
}

func TestADamagedBatchStopsTheRun(t *testing.T) {
	t.Parallel()
	b := newBed(t, 1)
	b.put(numbered(0, 1, 1)...)
	b.cluster.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.KeepControl()
		record := kmsg.Record{Value: []byte(event(0))}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch := kmsg.RecordBatch{Magic: 2, CRC: 1, ProducerID: -1, NumRecords: 1, Records: record.AppendTo(nil)}
		batch.Length = int32(len(batch.AppendTo(nil)) - 12)
		response, asked := request.ResponseKind().(*kmsg.FetchResponse), request.(*kmsg.FetchRequest).Topics[0]
		partition := kmsg.NewFetchResponseTopicPartition()
		partition.HighWatermark, partition.LastStableOffset, partition.RecordBatches = 1, 1, batch.AppendTo(nil)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{partition}}}
		return response, nil, true
	})
	b.wantError(b.runToEnd(), "in/0: cannot read offset 0", "CRC")
	b.wantCommitted(0)
}

func TestNothingIsCommittedThatOtherSinksCannotMakeSafe(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.put(numbered(0, 5, 1)...)
		b.config.BeforeCommit = func() error { return errors.New("the disk is on fire") }
		b.wantError(b.runToEnd(), "on fire")
		b.wantCommitted(0)
	})
}
