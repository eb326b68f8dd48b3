//go:build integration

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

const (
	partitions = 6
	// patience bounds each wait. Only a failing test uses it up.
	patience = 90 * time.Second
)

// rig is what the tests share.
type rig struct {
	sluice string
	broker *testbed.Kafka
}

// stream is one test's topics, group and processes.
type stream struct {
	rig
	t                    *testing.T
	group, in, out, dead string
	client               *kgo.Client
	admin                *kadm.Client
	// running holds the processes that must not end by themselves.
	running []*process
	started int
}

func (r rig) newStream(t *testing.T) *stream {
	t.Helper()
	name := regexp.MustCompile(`\W+`).ReplaceAllString(t.Name(), "-")
	s := &stream{rig: r, t: t, group: name, in: name + "-in", out: name + "-out", dead: name + "-dead"}
	s.client = s.connect()
	s.admin = kadm.NewClient(s.client)
	created, err := s.admin.CreateTopics(t.Context(), partitions, 1, nil, s.in, s.out, s.dead)
	s.must(err)
	s.must(created.Error())
	for _, topic := range []string{s.in, s.out, s.dead} {
		s.ends(topic)
	}
	return s
}

func (s *stream) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stream) connect(options ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(s.broker.Address), kgo.DefaultProduceTopic(s.in), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }))...)
	s.must(err)
	s.t.Cleanup(client.Close)
	return client
}

// await polls until the condition returns nil.
func (s *stream) await(what string, condition func(context.Context) error) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	var last error
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		for _, p := range s.running {
			if p.ended() {
				s.t.Fatalf("waiting for %s: %s ended by itself: %v", what, p.name, p.cmd.ProcessState)
			}
		}
		err := condition(ctx)
		if err == nil {
			return
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
	}
	s.t.Fatalf("gave up waiting for %s: %v", what, last)
}

// offsets has one offset for each partition.
type offsets [partitions]int64

func (o offsets) reach(goal offsets) bool {
	for p := range o {
		if o[p] < goal[p] {
			return false
		}
	}
	return true
}

func (o offsets) sum() (n int64) {
	for _, offset := range o {
		n += offset
	}
	return n
}

func (s *stream) ends(topic string) (ends offsets) {
	s.t.Helper()
	s.await("the end of "+topic, func(ctx context.Context) error {
		listed, err := s.admin.ListEndOffsets(ctx, topic)
		if err != nil {
			return err
		}
		for p := range ends {
			end, ok := listed.Lookup(topic, int32(p))
			if !ok || end.Err != nil {
				return fmt.Errorf("partition %d: %+v", p, end)
			}
			ends[p] = end.Offset
		}
		return nil
	})
	return ends
}

func (s *stream) fetchCommitted(ctx context.Context) (committed offsets, err error) {
	fetched, err := s.admin.FetchOffsets(ctx, s.group)
	if err != nil {
		return committed, err
	}
	fetched.Each(func(o kadm.OffsetResponse) { committed[o.Partition] = max(o.At, 0) })
	return committed, fetched.Error()
}

// awaitCommitted returns the group's offsets once they reach the goal.
func (s *stream) awaitCommitted(goal offsets) (committed offsets) {
	s.t.Helper()
	s.await("commits", func(ctx context.Context) (err error) {
		committed, err = s.fetchCommitted(ctx)
		if err == nil && !committed.reach(goal) {
			err = fmt.Errorf("the group is at %v, short of %v", committed, goal)
		}
		return err
	})
	return committed
}

// read returns all that a topic holds, in the order of each partition.
func (s *stream) read(topic string, level kgo.IsolationLevel) (records []*kgo.Record) {
	s.t.Helper()
	// A partition may end with a transaction's marker, so markers count as progress.
	client := s.connect(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))
	defer client.Close()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	var at offsets
	for ends := s.ends(topic); !at.reach(ends); {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			s.t.Fatalf("reading %s, at %v of %v: %v", topic, at, ends, err)
		}
		for r := range fetches.RecordsAll() {
			at[r.Partition] = r.Offset + 1
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
		}
	}
	return records
}

// event returns the nth event. Two in three have a key, and one in 97 is cut short. A key
// stays in one partition, which is not the one that it hashes to.
func event(n int) *kgo.Record {
	r := &kgo.Record{Partition: int32(n / 3 % partitions)}
	r.Value = fmt.Appendf(nil, `{"n":%d,"amount":%d,"card":{"country":"SE"}}`, n, n%2500)
	if n%3 != 0 {
		r.Key, r.Partition = fmt.Append(nil, "card-", n%1009), int32(n%1009%partitions)
	}
	if n%97 == 0 {
		r.Value = append(r.Value[:len(r.Value)-4], 0xff)
	}
	return r
}

// send produces events from first up to end.
func (s *stream) send(client *kgo.Client, first, end int) {
	s.t.Helper()
	var records []*kgo.Record
	for n := first; n < end; n++ {
		records = append(records, event(n))
	}
	s.must(client.ProduceSync(s.t.Context(), records...).FirstErr())
}

const (
	decisionContent = "event %d of %s, key %q, is %s in partition %d"
	letterContent   = "dead letter %q of %s, key %q"
)

// expected works out from the input topic what each message's answer must be.
func (s *stream) expected() map[place]string {
	s.t.Helper()
	// franz-go's default for keys is the Java client's: murmur2, made positive, modulo the count.
	java := kgo.StickyKeyPartitioner(nil).ForTopic(s.out)
	want := map[place]string{}
	for _, r := range s.read(s.in, kgo.ReadCommitted()) {
		var e struct{ N, Amount int }
		if json.Unmarshal(r.Value, &e) != nil {
			want[place{r.Partition, r.Offset}] = fmt.Sprintf(letterContent, r.Value, s.in, r.Key)
			continue
		}
		label, partition := "APPROVE", int(r.Partition)
		if e.Amount > 2000 {
			label = "BLOCK"
		}
		if r.Key != nil {
			partition = java.Partition(r, partitions)
		}
		want[place{r.Partition, r.Offset}] = fmt.Sprintf(decisionContent, e.N, s.in, r.Key, label, partition)
	}
	return want
}

// answers reads the committed decisions and dead letters.
func (s *stream) answers() (answers []answer) {
	s.t.Helper()
	for _, r := range s.read(s.out, kgo.ReadCommitted()) {
		var d struct {
			Topic, Decision string
			Partition       int32
			Offset          int64
			Event           struct{ N int }
		}
		s.must(json.Unmarshal(r.Value, &d))
		content := fmt.Sprintf(decisionContent, d.Event.N, d.Topic, r.Key, d.Decision, r.Partition)
		answers = append(answers, answer{place{d.Partition, d.Offset}, fmt.Sprint("out/", r.Partition), content})
	}
	for _, r := range s.read(s.dead, kgo.ReadCommitted()) {
		headers := map[string]string{}
		for _, h := range r.Headers {
			headers[h.Key] = string(h.Value)
		}
		partition, err := strconv.ParseInt(headers["sluice.partition"], 10, 32)
		s.must(err)
		offset, err := strconv.ParseInt(headers["sluice.offset"], 10, 64)
		s.must(err)
		content := fmt.Sprintf(letterContent, r.Value, headers["sluice.topic"], r.Key)
		answers = append(answers, answer{place{int32(partition), offset}, fmt.Sprint("dead/", r.Partition), content})
	}
	return answers
}

// require fails the test unless the answers keep the guarantee.
func (s *stream) require(want map[place]string, answers []answer, exactlyOnce bool) verdict {
	s.t.Helper()
	v := check(want, answers)
	if len(v.wrong) > 0 {
		i := slices.IndexFunc(answers, func(a answer) bool { return a.to == v.wrong[0] })
		s.t.Errorf("%v: got %s, want %s", v.wrong[0], answers[i].content, want[v.wrong[0]])
	}
	if !v.keeps(exactlyOnce) {
		s.t.Fatalf("of %d messages: %v", len(want), v)
	}
	return v
}

// requireOnce fails the test unless the input has count messages, each answered once.
func (s *stream) requireOnce(count int) {
	s.t.Helper()
	want := s.expected()
	if len(want) != count {
		s.t.Fatalf("the input has %d messages, want %d", len(want), count)
	}
	s.require(want, s.answers(), true)
}

// before returns the part of want that lies before the given offsets.
func before(want map[place]string, ends offsets) map[place]string {
	want = maps.Clone(want)
	maps.DeleteFunc(want, func(p place, _ string) bool { return p.offset >= ends[p.partition] })
	return want
}
