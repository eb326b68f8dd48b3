//go:build cgo && !nokafka

package kafka_test

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (b *bed) refuse(key kmsg.Key, topic string, err *kerr.Error, count int) *kfake.FaultHandle {
	return b.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: err, Count: count})
}

func TestShutdownWithSendsInFlightCommitsNothingPastThem(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.config.BatchSize, b.config.FlushTimeout = 1, 500*time.Millisecond
		if b.config.ExactlyOnce {
			b.config.ProducerConf["transactional.id"] = "mine"
		}
		stopped := b.refuse(kmsg.Produce, "out", kerr.NotEnoughReplicas, -1)
		// The second message needs no output, so it is done while the first waits.
		b.put(numbered(0, 1, 1)[0], &kgo.Record{Value: []byte(`{"quiet":1}`)})
		m := b.start()
		b.eventually("the send is tried twice", func() bool { return stopped.Hits() >= 2 })
		m.cancel()
		if err := m.wait(); !errors.Is(err, context.Canceled) || m.Status().Produced != 0 {
			b.Errorf("got %v and status %+v", err, m.Status())
		}
		b.wantCommitted(0)

		stopped.Remove()
		b.config.FlushTimeout = flushTimeout
		b.must(b.runToEnd())
		b.wantEvents(0, 1, !b.config.ExactlyOnce)
		b.wantCommitted(2)
	})
}

func TestARefusedDecisionIsNeverCommittedPast(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.config.BatchSize, b.config.Routes = 1, map[string]string{"BLOCK": "other"}
		b.put(numbered(0, 1, 1)[0], &kgo.Record{Value: []byte(`{"block":1}`)}, numbered(1, 2, 1)[0])
		b.refuse(kmsg.Produce, "other", kerr.TopicAuthorizationFailed, 1)
		b.wantError(b.runToEnd(), "in/0: offsets 1 to 1", "a decision was not delivered")
		if got := b.committed(); got > 1 {
			b.Fatalf("committed %d", got)
		}

		b.refuse(kmsg.Produce, "other", kerr.NotLeaderForPartition, 1)
		b.must(b.runToEnd())
		b.wantEvents(0, 2, !b.config.ExactlyOnce)
		if got := len(b.read("other")); got != 1 {
			b.Errorf("got the refused decision %d times", got)
		}
	})
}

func TestAFailedTransactionIsDoneAgain(t *testing.T) {
	tests := map[string]func(*testing.T){}
	for name, fault := range map[string]struct {
		key   kmsg.Key
		topic string
		err   *kerr.Error
	}{
		"stale generation": {kmsg.TxnOffsetCommit, "", kerr.IllegalGeneration},
		"failed send":      {kmsg.Produce, "out", kerr.UnknownServerError},
		"timed out":        {kmsg.EndTxn, "", kerr.ProducerFenced},
	} {
		tests[name] = func(t *testing.T) {
			b := newBed(t, 3)
			b.config.ExactlyOnce, b.config.BatchSize, b.config.MaxMessages = true, 50, 600
			b.put(numbered(0, 300, 3)...)
			m := b.start()
			b.eventually("the first half is committed", func() bool { return b.committed() == 300 })
			b.refuse(fault.key, fault.topic, fault.err, 1)
			b.put(numbered(300, 600, 3)...)
			b.must(m.wait())
			b.wantEvents(0, 600, false)
			b.wantCommitted(600)
			if !strings.Contains(b.logs.String(), "transaction aborted") {
				t.Error("no transaction was aborted")
			}
		}
	}
	waiting(t, tests)
}

func TestASecondHolderOfATransactionalIDStopsTheFirst(t *testing.T) {
	t.Parallel()
	b := newBed(t, 1)
	b.config.ExactlyOnce, b.config.ProducerConf["transactional.id"] = true, "mine"
	m := b.start()
	_, _, err := b.connect(kgo.TransactionalID("mine")).ProducerID(b.Context())
	b.must(err)
	b.put(numbered(0, 5, 1)...)
	b.wantError(m.wait(), "same transactional.id")
	b.wantCommitted(0)
}

func TestLostPartitionsAreReadAgain(t *testing.T) {
	underEachProtocol(t, 2, func(b *bed) {
		b.put(numbered(0, 100, 2)...)
		v := newValve()
		m := b.start(v)
		<-v.reached
		b.refuse(kmsg.Heartbeat, "", kerr.IllegalGeneration, 1)
		b.eventually("the partitions are lost", func() bool { return strings.Contains(b.logs.String(), "partitions lost") })
		b.eventually("they return", func() bool { return m.Status().Rebalances > 1 })
		close(v.open)
		b.eventually("all is committed", func() bool { return b.committed() == 100 })
		b.must(m.finish())
		b.wantEvents(0, 100, false)
	})
}

func TestABrokerRestartIsRiddenOut(t *testing.T) {
	tests := map[string]func(*testing.T){}
	for name, exactlyOnce := range map[string]bool{"at-least-once": false, "exactly-once": true} {
		tests[name] = func(t *testing.T) {
			disk := kfake.DataDir(t.TempDir())
			b := newBed(t, 2, disk)
			b.config.ExactlyOnce = exactlyOnce
			b.put(numbered(0, 100, 2)...)
			v := newValve()
			m := b.start(v)
			<-v.reached
			b.cluster.Close()
			close(v.open)
			time.Sleep(200 * time.Millisecond)
			b.boot(disk, kfake.Ports(int(netip.MustParseAddrPort(b.config.Brokers).Port())))
			b.put(numbered(100, 200, 2)...)
			b.eventually("all is committed", func() bool { return b.committed() == 200 })
			b.must(m.finish())
			b.wantEvents(0, 200, !exactlyOnce)
		}
	}
	waiting(t, tests)
}

func TestCloseGivesUpOnADeadBroker(t *testing.T) {
	t.Parallel()
	b := newBed(t, 1)
	b.config.OutputTopic, b.config.CommitInterval, b.config.FlushTimeout = "", time.Hour, 200*time.Millisecond
	b.put(numbered(0, 5, 1)...)
	v := newValve()
	m := b.start(v)
	<-v.reached
	b.cluster.Close()
	close(v.open)
	b.wantError(m.finish(), "will be read again")
}
