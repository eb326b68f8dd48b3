//go:build cgo && !nokafka

package kafka_test

import (
	"context"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
)

// reading is the server's reader of the topic in.
type reading struct {
	*bed
	connect.Reader
	input     connect.Input
	allowance *stingy
	// next is the position after what was read, and lost counts the messages in gaps.
	next connect.Position
	lost int64
}

func (b *bed) open(merged bool, from connect.Position) *reading {
	b.Helper()
	r := &reading{bed: b, allowance: new(stingy)}
	env := connect.Env{Connection: connect.Connection{Address: b.config.Brokers}, Logger: b.config.Logger, NewAllowance: func() connect.Allowance { return r.allowance }}
	var err error
	r.input, err = kafka.Connector.NewInput(env, connect.SourceDefinition{Topic: "in"})
	b.must(err)
	r.input.Demand(connect.Demand{Windows: merged})
	r.Reader, err = r.input.Open(b.Context(), "", from)
	b.must(err)
	b.Cleanup(func() { b.must(r.Close()) })
	r.next = r.Start()
	return r
}

// take checks that each partition's offsets come in turn, until at least so many have.
func (r *reading) take(messages int) error {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	for messages > 0 {
		work, err := r.Next(ctx)
		if err != nil {
			return err
		}
		if work.Gap != nil {
			r.lost += work.Gap.Messages
			r.next[work.Partition] += work.Gap.Messages
		}
		for i, m := range work.Chunk.Metadata {
			partition := work.Log(i).Partition
			if m.Offset != r.next[partition] {
				r.Fatalf("partition %d gives offset %d in place of %d", partition, m.Offset, r.next[partition])
			}
			r.next[partition]++
			messages--
		}
		for partition, end := range connect.Ends(work) {
			if end != r.next[partition] {
				r.Fatalf("work that reaches %v ends at %v", r.next, connect.Ends(work))
			}
		}
		work.Chunk.Release()
		r.must(r.Ack(work))
	}
	return nil
}

func inBothOrders(t *testing.T, partitions int32, test func(b *bed, merged bool)) {
	waiting(t, map[string]func(*testing.T){
		"as it comes": func(t *testing.T) { test(newBed(t, partitions), false) },
		"merged":      func(t *testing.T) { test(newBed(t, partitions), true) },
	})
}

func TestAReaderNeedsNoGroupAndEndsWithItsTopic(t *testing.T) {
	t.Parallel()
	b := newBed(t, 1)
	b.refuse(kmsg.FindCoordinator, "", kerr.GroupAuthorizationFailed, -1)
	r := b.open(false, nil)
	b.eventually("the group is denied", func() bool {
		b.put(numbered(0, 1, 1)...)
		b.must(r.take(1))
		return strings.Contains(b.logs.String(), "without permission for the group")
	})
	b.put(numbered(0, 5, 1)...)
	b.must(r.take(5))

	b.recreate("in", 1)
	b.put(numbered(0, int(r.next[0])+5, 1)...)
	b.wantError(r.take(1), "created again")
	if was, is := r.Reader.(connect.Identified).TopicID(), b.open(false, nil).Reader.(connect.Identified).TopicID(); is == "" || is == was {
		t.Errorf("the ids are %q and %q", was, is)
	}
}

func TestAReaderReportsDeletedMessagesAndFindsNewPartitions(t *testing.T) {
	inBothOrders(t, 2, func(b *bed, merged bool) {
		b.put(numbered(0, 20, 2)...)
		_, err := b.admin.DeleteRecords(b.Context(), kadm.Offsets{"in": {0: {Topic: "in", At: 7}, 1: {Topic: "in", Partition: 1, At: 10}}})
		b.must(err)
		r := b.open(merged, connect.Position{0: 2, 1: 4})
		b.must(r.take(3))
		_, err = b.admin.CreatePartitions(b.Context(), 1, "in")
		b.must(err)
		b.client.PurgeTopicsFromClient("in")
		b.put(numbered(0, 9, 3)...)
		b.must(r.take(9))
		if r.lost != 5+6 {
			b.Errorf("%d messages are reported lost", r.lost)
		}
		b.eventually("the ends are known", func() bool { return maps.Equal(r.input.(connect.Measured).Ends(""), r.next) })
		b.wantError(b.open(merged, connect.Position{0: 99}).take(99), "in/0", "cut or replaced")
	})
}

// stingy lets a reader keep nothing past a batch or a stall, once it is told to.
type stingy struct {
	refuses     atomic.Bool
	held, drops atomic.Int64
}

func (*stingy) Sizes() (prefetch, batch int64) { return 1 << 20, 0 }
func (*stingy) Start() bool                    { return true }
func (*stingy) Close()                         {}

func (s *stingy) Hold(bytes int64, activity connect.Activity) bool {
	s.held.Store(bytes)
	if !s.refuses.Load() || activity == connect.CaughtUp || activity == connect.Fetching {
		return true
	}
	s.drops.Add(1)
	return false
}

func TestAReaderCountsWhatIsFetchedAheadAndLosesNothingByDroppingIt(t *testing.T) {
	inBothOrders(t, 3, func(b *bed, merged bool) {
		for range 30 {
			var records []*kgo.Record
			for n := range int32(30) {
				records = append(records, &kgo.Record{Value: make([]byte, 1000), Partition: n % 3})
			}
			b.put(records...)
		}
		r := b.open(merged, nil)
		b.must(r.take(1))
		b.eventually("the prefetch is counted", func() bool { return r.allowance.held.Load() > 100_000 })
		r.allowance.refuses.Store(true)
		b.eventually("the stalled reader drops it", func() bool { return r.allowance.drops.Load() == 1 })
		b.must(r.take(900 - int(r.next[0]+r.next[1]+r.next[2])))
		if drops := r.allowance.drops.Load(); drops < 3 {
			b.Errorf("it dropped its messages only %d times", drops)
		}
	})
}

func TestHeadersAreReadOnceTheyAreRequiredAndNoBatchLacksThem(t *testing.T) {
	t.Parallel()
	b := newBed(t, 1)
	b.config.Headers, b.config.BatchSize, b.config.Scope = new(kafka.Headers), 1, kafka.ProcessScope
	for range 5 {
		b.put(&kgo.Record{Value: []byte("{}"), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}})
	}
	client, err := kafka.Connect(b.Context(), b.config)
	b.must(err)
	defer client.Close()
	work, err := client.Next(b.Context())
	b.must(err)
	glance, cancel := context.WithTimeout(b.Context(), 50*time.Millisecond)
	defer cancel()
	if len(work.Chunk.Metadata[0].Headers) != 0 || b.config.Headers.Require(glance) == nil {
		t.Fatal("headers were read before they were required, or a batch without them was not waited for")
	}
	// One more batch may have been made by then.
	for range 2 {
		work.Chunk.Release()
		work, err = client.Next(b.Context())
		b.must(err)
	}
	b.must(b.config.Headers.Require(b.Context()))
	if got := work.Chunk.Metadata[0].Headers; len(got) != 1 || string(got[0].Value) != "v" {
		t.Errorf("got the headers %q", got)
	}
}
