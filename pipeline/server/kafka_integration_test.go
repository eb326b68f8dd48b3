//go:build integration && cgo && !nokafka

package server_test

import (
	"bytes"
	"fmt"
	"maps"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func kafkaClient(t *testing.T, broker *testbed.Kafka, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(broker.Address), kgo.ProducerLinger(0))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// consume gathers a topic's messages, one to a line, until the test ends.
func consume(t *testing.T, broker *testbed.Kafka, topic string) *text {
	lines, c := new(text), kafkaClient(t, broker, kgo.ConsumeTopics(topic))
	go func() {
		for t.Context().Err() == nil {
			c.PollFetches(t.Context()).EachRecord(func(r *kgo.Record) { fmt.Fprintf(lines, "%s\n", bytes.TrimSpace(r.Value)) })
		}
	}()
	return lines
}

// The jobs count and plain share a stream, and relay reads the topic that count writes.
func TestJobsOnKafka(t *testing.T) {
	binary, dir, broker := testbed.Build(t, "-ldflags=-w"), t.TempDir(), testbed.StartKafka(t)
	t.Run("patterns", func(t *testing.T) { testPatternsUnderSIGKILL(t, binary, broker) })
	producer := kafkaClient(t, broker)
	admin := kadm.NewClient(producer)
	for _, topic := range []string{"acme.events", "acme.count", "acme.plain", "acme.relay", "other.events"} {
		if _, err := admin.CreateTopic(t.Context(), 3, 1, nil, topic); err != nil {
			t.Fatal(err)
		}
	}
	ends := map[int32]int64{}
	f := newFeed(t, func(batch []payment) error {
		var records []*kgo.Record
		for _, p := range batch {
			records = append(records, &kgo.Record{Topic: "acme.events", Key: []byte(p.card), Value: []byte(p.text)})
		}
		err := producer.ProduceSync(t.Context(), records...).FirstErr()
		for _, r := range records {
			ends[r.Partition] = r.Offset + 1
		}
		return err
	})
	atEnd := func(s spec.JobStatus) bool {
		return len(s.Inputs) == 1 && s.Inputs[0].State == "attached" && maps.Equal(s.Inputs[0].Position, ends)
	}

	const count, plain = tenantPath + "/jobs/count", tenantPath + "/jobs/plain"
	p := serve(t, binary, dir)
	p.want(200, "PUT /v1/connections/broker", fmt.Sprintf(`{"type":"kafka","address":%q}`, broker.Address))
	p.want(200, "PUT "+tenantPath, `{"grants":[{"connection":"broker","prefix":"acme."}]}`)
	p.want(200, "PUT "+tenantPath+"/streams/events", brokerStream(connect.Kafka, "acme.events"))
	p.want(200, "PUT "+tenantPath+"/streams/counted", brokerStream(connect.Kafka, "acme.count"))
	p.deployOn(connect.Kafka, "count", "events", "acme.count", rulesOf("count", 0))
	p.deployOn(connect.Kafka, "plain", "events", "acme.plain", rulesAbove("large", 9))
	p.deployOn(connect.Kafka, "relay", "counted", "acme.relay", rulesOf("relay", 0))

	tenant := p.with(p.newToken("acme", spec.Deploy).Secret)
	for path, body := range map[string]string{
		"/streams/foreign": brokerStream(connect.Kafka, "other.events"),
		"/jobs/foreign":    `{"streams":["events"],"rules":"plain.yaml","sinks":[{"type":"kafka","connection":"broker","topic":"other.events"}]}`,
	} {
		has(t, tenant.want(403, "PUT "+tenantPath+path, body).text, "other.events", "acme.", "prefix")
		tenant.want(404, "GET "+tenantPath+path, "")
	}

	// Cards are open across the stop, so their counts depend on the window that count kept.
	f.add(20)
	p.await(count, atEnd)
	if len(ends) != 3 {
		t.Fatalf("the events fill only the partitions %v", ends)
	}
	stoppedAt := maps.Clone(ends)
	p.want(202, "POST "+count+"/stop", "")
	p.await(count, func(s spec.JobStatus) bool { return s.Runtime == spec.Stopped })
	f.add(100)
	p.await(plain, atEnd)
	if in := parse[spec.JobStatus](t, p.get(count+"/status")).Inputs[0]; in.State != "detached" || !maps.Equal(in.Position, stoppedAt) {
		t.Errorf("the stopped job has %+v, want it detached at %v", in, stoppedAt)
	}
	f.during(func() {
		p.want(202, "POST "+count+"/start", "")
		p.await(count, func(s spec.JobStatus) bool {
			return s.Inputs[0].State == "attached" && s.Counters.Decided > 120*batchSize
		})
	})
	f.add(20)
	for _, job := range []string{count, plain} {
		if got := p.await(job, atEnd).Counters.Records; got != int64(len(f.earlier)) {
			t.Errorf("without a crash %s read %d events, want %d", job, got, len(f.earlier))
		}
	}

	p = f.crash(p, binary, dir)
	for _, job := range []string{count, plain} {
		if gaps := p.await(job, atEnd).Inputs[0].Gaps; len(gaps) > 0 {
			t.Errorf("%s has the gaps %+v", job, gaps)
		}
	}
	f.decisions(p.client, "plain", consume(t, broker, "acme.plain"))
	for _, job := range []string{"count", "relay"} {
		f.checkCounts(job, f.decisions(p.client, job, consume(t, broker, "acme."+job)))
	}
	if err := p.end(syscall.SIGTERM); err != nil {
		t.Errorf("after SIGTERM: %v\n%s", err, p.log)
	}
}
