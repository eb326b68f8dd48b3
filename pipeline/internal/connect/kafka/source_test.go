//go:build cgo && !nokafka

package kafka_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
)

func TestUntilEndReadsWhatWasThereAndResumes(t *testing.T) {
	inBothModes(t, 4, func(b *bed) {
		// The fourth partition is empty, and the producer's queue is often full.
		b.config.ProducerConf["queue.buffering.max.messages"] = "150"
		b.put(numbered(0, 3000, 3)...)
		b.config.UntilEnd = true
		m := b.start()
		b.put(numbered(3000, 3300, 3)...)
		b.must(m.wait())
		b.wantEvents(0, 3000, false)
		b.wantCommitted(3000)
		if s := m.Status(); s.Messages != 3000 || s.Produced != 3000 || s.Commits == 0 || s.Rebalances != 1 || s.Ready {
			b.Errorf("status %+v", s)
		}
		b.must(b.runToEnd())
		b.wantEvents(0, 3300, false)
	})
}

func TestLimitsAreExact(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.put(numbered(0, 500, 1)...)
		b.config.BatchSize, b.config.MaxMessages = 50, 123
		b.must(b.start().wait())
		b.wantEvents(0, 123, false)
		b.wantCommitted(123)

		b.config.MaxMessages, b.config.MaxBatches = 0, 2
		m := b.start()
		b.must(m.wait())
		if s := m.Status(); s.Batches != 2 {
			b.Errorf("status %+v", s)
		}
		b.wantCommitted(123 + m.Status().Messages)
	})
}

func TestWithoutCommitNothingIsStored(t *testing.T) {
	t.Parallel()
	b := newBed(t, 2)
	b.config.Commit = false
	b.put(numbered(0, 10, 2)...)
	b.must(b.runToEnd())
	b.wantEvents(0, 10, false)
	b.wantCommitted(0)
}

func TestMarkersTombstonesAndAbortedBatchesLeaveNoLag(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		producer := b.connect(kgo.TransactionalID("upstream"))
		transact := func(end kgo.TransactionEndTry, records ...*kgo.Record) {
			b.must(producer.BeginTransaction())
			b.must(producer.ProduceSync(b.Context(), records...).FirstErr())
			b.must(producer.EndTransaction(b.Context(), end))
		}
		transact(kgo.TryCommit, numbered(0, 2, 1)...)
		transact(kgo.TryCommit, numbered(2, 3, 1)...)
		m := b.start()
		b.eventually("the last marker is committed", func() bool { return b.committed() == 5 })
		if lag, held := m.Status().Lag[kafka.Partition{Topic: "in"}]; lag != 0 || !held {
			b.Errorf("status %+v", m.Status())
		}
		b.must(m.finish())

		b.put(&kgo.Record{Key: []byte("gone")}, &kgo.Record{Value: []byte("[]")})
		transact(kgo.TryAbort, numbered(3, 5, 1)...)
		b.must(b.runToEnd())
		b.wantEvents(0, 3, false)
		b.wantCommitted(10)
	})
}

func TestFromPlacesOnlyANewGroup(t *testing.T) {
	epoch := time.Now().Add(-time.Hour)
	tests := bothModes("latest/", 2, func(b *bed) {
		b.put(numbered(0, 10, 2)...)
		b.config.From = "latest"
		b.must(b.runToEnd())
		b.wantCommitted(10)
		b.put(numbered(10, 20, 2)...)
		b.must(b.runToEnd())
		b.wantEvents(10, 20, false)
	})
	tests["a partition that was added meanwhile"] = func(t *testing.T) {
		b := newBed(t, 1)
		b.recreate("out", 2)
		b.put(numbered(0, 10, 1)...)
		b.config.From = "latest"
		b.must(b.runToEnd())
		_, err := b.admin.CreatePartitions(b.Context(), 1, "in")
		b.must(err)
		b.client.PurgeTopicsFromClient("in")
		b.put(numbered(10, 20, 2)...)
		b.must(b.runToEnd())
		b.wantEvents(10, 20, false)
	}
	tests["time"] = func(t *testing.T) {
		b := newBed(t, 2)
		for n, r := range numbered(0, 10, 1) {
			r.Timestamp = epoch.Add(time.Duration(n) * time.Second)
			b.put(r)
		}
		b.put(&kgo.Record{Value: []byte(event(-1)), Partition: 1, Timestamp: epoch})
		b.config.FromTime = epoch.Add(6 * time.Second)
		b.must(b.runToEnd())
		b.config.FromTime = epoch
		b.must(b.runToEnd())
		b.wantEvents(6, 10, false)
	}
	waiting(t, tests)
}

func TestAnOffsetOutOfRangeIsLoud(t *testing.T) {
	at := func(offset int64) (offsets kadm.Offsets) {
		offsets.AddOffset("in", 0, offset, -1)
		return offsets
	}
	tests := map[string]func(*testing.T){}
	for _, offset := range []int64{2, 99} {
		tests[fmt.Sprint(offset)] = func(t *testing.T) {
			b := newBed(t, 1)
			b.put(numbered(0, 10, 1)...)
			b.must(b.admin.CommitAllOffsets(b.Context(), "g", at(offset)))
			_, err := b.admin.DeleteRecords(b.Context(), at(5))
			b.must(err)
			b.wantError(b.runToEnd(), fmt.Sprintf("in/0: offset %d is out of range", offset))
			b.wantCommitted(offset)

			b.config.ConsumerConf["auto.offset.reset"] = "earliest"
			b.must(b.runToEnd())
			b.wantEvents(5, 10, false)
			if logs := b.logs.String(); !strings.Contains(logs, "WARN") || !strings.Contains(logs, "offset reset") {
				b.Error("the reset was silent")
			}
		}
	}
	waiting(t, tests)
}

func TestAStalledSinkPausesAndStaysInTheGroup(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.config.BatchSize = 10
		b.config.ConsumerConf["max.poll.interval.ms"] = "1000"
		b.put(numbered(0, 500, 1)...)
		v := newValve()
		m := b.start(v)
		<-v.reached
		b.put(numbered(500, 600, 1)...)
		time.Sleep(2200 * time.Millisecond)
		b.eventually("the lag shows", func() bool { return m.Status().Lag[kafka.Partition{Topic: "in"}] == 600 })
		if s := m.Status(); !s.Paused || !s.Ready || s.Messages > 40 {
			b.Errorf("status %+v", s)
		}
		b.wantCommitted(0)
		close(v.open)
		b.eventually("all is committed", func() bool { return b.committed() == 600 })
		if s := m.Status(); s.Paused || s.Rebalances != 1 {
			b.Errorf("status %+v", s)
		}
		b.must(m.finish())
		b.wantEvents(0, 600, false)
	})
}

// underEachProtocol runs a test under each kind of delivery and of rebalance.
func underEachProtocol(t *testing.T, partitions int32, test func(*bed)) {
	tests := map[string]func(*testing.T){}
	for _, strategy := range []string{"range", "cooperative-sticky"} {
		maps.Copy(tests, bothModes(strategy+"/", partitions, func(b *bed) {
			b.config.ConsumerConf["partition.assignment.strategy"] = strategy
			test(b)
		}))
	}
	waiting(t, tests)
}

func TestMembersComeAndGo(t *testing.T) {
	underEachProtocol(t, 4, func(b *bed) {
		sent := 0
		feedUntil := func(what string, holds func() bool) {
			b.eventually(what, func() bool {
				b.put(numbered(sent, sent+20, 4)...)
				sent += 20
				return holds()
			})
		}
		first := b.start()
		feedUntil("the first member works", func() bool { return first.Status().Produced > 0 })
		second := b.start()
		feedUntil("the second member works", func() bool { return second.Status().Produced > 0 })
		b.must(first.finish())
		feedUntil("the second member has it all", func() bool { return len(second.Status().Lag) == 4 })
		b.eventually("all is committed", func() bool { return b.committed() == int64(sent) })
		b.must(second.finish())
		b.wantEvents(0, sent, !b.config.ExactlyOnce)
	})
}

func TestUntilEndWaitsForTheWholeGroup(t *testing.T) {
	underEachProtocol(t, 2, func(b *bed) {
		b.config.UntilEnd, b.config.FlushTimeout = true, 2*time.Second
		b.put(numbered(0, 100, 2)...)
		v := newValve()
		slow := b.start(v)
		<-v.reached
		quick := b.start()
		b.eventually("the quick member has done its share", func() bool { return b.committed() == 50 })
		// The slow member dies with its work, which the quick one must still be there for.
		slow.cancel()
		b.must(quick.wait())
		b.wantEvents(0, 100, false)
		b.wantCommitted(100)
	})
}

func TestAStaleCompletionIsIgnored(t *testing.T) {
	t.Parallel()
	b := newBed(t, 1)
	b.config.OutputTopic, b.config.FlushTimeout = "", 100*time.Millisecond
	b.put(numbered(0, 10, 1)...)
	client, err := kafka.Connect(b.Context(), b.config)
	b.must(err)
	defer client.Close()
	stale, err := client.Next(b.Context())
	b.must(err)

	// A member for another topic forces a rebalance, after which the partition returns.
	b.config.Topics, b.config.FlushTimeout = []string{"other"}, flushTimeout
	b.start()
	fresh, err := client.Next(b.Context())
	b.must(err)
	if !stale.Domain.Revoked() || fresh.Domain.Epoch <= stale.Domain.Epoch || fresh.Chunk.Metadata[0].Offset != 0 || fresh.Domain.Name != "in/0" {
		t.Fatalf("got %+v after %+v", fresh, stale)
	}
	b.must(client.Ack(stale))
	stale.Chunk.Release()
	if !stale.Domain.Revoked() {
		t.Error("a work must outlive its chunk")
	}
	time.Sleep(5 * b.config.CommitInterval)
	b.wantCommitted(0)
	b.must(client.Ack(fresh))
	b.eventually("the fresh work is committed", func() bool { return b.committed() == fresh.Position })
}
