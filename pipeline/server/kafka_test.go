//go:build cgo && !nokafka

package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const kafkaTenant = "/v1/tenants/a"

// fakeKafka is a broker whose topic "in" is the stream "s" of a tenant. Its topic "small" takes 1,000 bytes.
type fakeKafka struct {
	*kfake.Cluster
	t *testing.T
}

func startWithKafka(t *testing.T, partitions int32, webhook, quotas string) (*site, fakeKafka) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "in"))
	k := fakeKafka{cluster, t}
	k.must(err)
	t.Cleanup(cluster.Close)
	k.must(k.CreateTopic("small", 1, map[string]string{"max.message.bytes": "1000"}))
	s := start(t)
	s.want(200, "PUT /v1/connections/k", fmt.Sprintf(`{"type":"kafka","address":%q}`, cluster.ListenAddrs()[0]))
	s.want(200, "PUT /v1/connections/w", fmt.Sprintf(`{"type":"webhook","address":%q}`, webhook))
	s.want(200, "PUT "+kafkaTenant, `{"grants":[{"connection":"k"},{"connection":"w"}],"quotas":{`+quotas+`}}`)
	s.want(200, "PUT "+kafkaTenant+"/files/r.yaml", rulesAbove("big", 100))
	s.want(200, "PUT "+kafkaTenant+"/streams/s", `{"source":{"type":"kafka","connection":"k","topic":"in"}}`)
	return s, k
}

func (k fakeKafka) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

// put sends events with a note of some length, in batches of at most 64 KiB.
func (k fakeKafka) put(events, noteBytes int) {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.ListenAddrs()...), kgo.DefaultProduceTopic("in"), kgo.ProducerBatchMaxBytes(64<<10),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	k.must(err)
	defer client.Close()
	var records []*kgo.Record
	for n := range events {
		records = append(records, kgo.StringRecord(fmt.Sprintf(`{"amount":%d,"note":%q}`, n, strings.Repeat("x", noteBytes))))
	}
	k.must(client.ProduceSync(k.t.Context(), records...).FirstErr())
}

func (k fakeKafka) recreate() {
	k.must(k.DeleteTopic("in"))
	k.must(k.CreateTopic("in", 1, nil))
}

func hasDecided(records int64) func(spec.JobStatus) bool {
	return func(s spec.JobStatus) bool { return s.Counters.Decided == records }
}

func TestAJobOutlastsARecreatedTopicAndADecisionThatIsTooLarge(t *testing.T) {
	t.Parallel()
	s, k := startWithKafka(t, 1, "http://unused.invalid", "")
	const job = kafkaTenant + "/jobs/j"
	s.want(202, "PUT "+job, `{"streams":["s"],"rules":"r.yaml","sinks":[{"type":"kafka","connection":"k","topic":"small","keep":["note"]}]}`)
	k.put(10, 0)
	k.put(1, 2000)
	k.put(9, 0)
	if status := s.await(job, hasDecided(20)); status.Counters.Undelivered != 1 || status.Restarts != 0 {
		t.Errorf("got %+v", status)
	}
	has(t, s.get(job+"/dead-letters/log"), `"code":"SINK_REFUSED"`, `"offset":10`, "too large")

	k.recreate()
	k.put(30, 0)
	s.await(job, hasDecided(50))
	s.stop()
	k.recreate()
	k.put(40, 0)
	s = startWith(t, server.Options{DataDir: s.dir, AdminToken: adminToken})
	gaps := s.await(job, hasDecided(40)).Inputs[0].Gaps
	if sent := k.PartitionInfo("small", 0).HighWatermark; len(gaps) != 2 || sent != 89 {
		t.Errorf("%d decisions were sent, and the gaps are %v", sent, gaps)
	}
}

func TestARevisionInForceMissesNothingOfAStreamFromLatest(t *testing.T) {
	t.Parallel()
	s, k := startWithKafka(t, 1, "http://unused.invalid", "")
	const job = kafkaTenant + "/jobs/j"
	k.put(3, 0)
	s.want(200, "PUT "+kafkaTenant+"/streams/h", `{"source":{"type":"http"}}`)
	s.want(200, "PUT "+kafkaTenant+"/streams/new", `{"source":{"type":"kafka","connection":"k","topic":"in","from":"latest"}}`)
	s.want(202, "PUT "+job, `{"streams":["h"],"rules":"r.yaml"}`)
	s.await(job, running(1))
	s.want(202, "PUT "+job, `{"streams":["h","new"],"rules":"r.yaml"}`)
	status := s.await(job, func(s spec.JobStatus) bool { return s.Revision == 2 })
	k.put(5, 0)
	if len(status.Inputs) != 2 || status.Inputs[1].Position[0] != 3 {
		t.Fatalf("the revision is in force with the inputs %+v", status.Inputs)
	}
	s.await(job, hasDecided(5))
}

func TestACompactedTopicTakesDeadLettersThatHaveNoKey(t *testing.T) {
	t.Parallel()
	s, k := startWithKafka(t, 1, "http://unused.invalid", "")
	k.must(k.CreateTopic("dead", 1, map[string]string{"cleanup.policy": "compact"}))
	const job = kafkaTenant + "/jobs/j"
	s.want(202, "PUT "+job, `{"streams":["s"],"rules":"r.yaml","sinks":[{"type":"kafka","connection":"k","topic":"small","keep":["note"]},
		{"type":"kafka","connection":"k","topic":"dead","dead_letters":true}]}`)
	k.put(2, 2000)
	s.await(job, hasDecided(2))
	client, err := kgo.NewClient(kgo.SeedBrokers(k.ListenAddrs()...), kgo.ConsumeTopics("dead"))
	k.must(err)
	defer client.Close()
	for offset := range 2 {
		fetched := client.PollRecords(t.Context(), 1)
		k.must(fetched.Err())
		letter := fetched.Records()[0]
		has(t, string(letter.Key), fmt.Sprint("in/0/", offset))
		has(t, fmt.Sprintf("%s %s", letter.Value, letter.Headers), strings.Repeat("x", 2000), "{sluice.code SINK_REFUSED}", "too large")
	}
}

func TestANewJobOnASharedKafkaStreamStartsWhereFromSays(t *testing.T) {
	t.Parallel()
	s, k := startWithKafka(t, 2, "http://unused.invalid", "")
	k.put(10, 0)
	// The first job is put with 10 messages in the topic, and the second with 20. Then 10 more come.
	wants := map[string][2]int64{"earliest": {30, 30}, "latest": {20, 10}, "": {30, 10}}
	job := func(from string, n int) string { return fmt.Sprint(kafkaTenant, "/jobs/j", from, n) }
	for from := range wants {
		s.want(200, "PUT "+kafkaTenant+"/streams/s"+from, fmt.Sprintf(`{"shared":true,"source":{"type":"kafka","connection":"k","topic":"in","from":%q}}`, from))
	}
	for n := range 2 {
		for from := range wants {
			s.want(202, "PUT "+job(from, n), `{"streams":["s`+from+`"],"rules":"r.yaml"}`)
			s.await(job(from, n), func(s spec.JobStatus) bool { return s.Runtime == spec.Running })
		}
		k.put(10, 0)
		for from, want := range wants {
			decided := want[n] - int64(10*(1-n))
			s.await(job(from, n), func(s spec.JobStatus) bool { return s.Counters.Decided == decided && s.Inputs[0].State == "attached" })
		}
	}
	for from, want := range wants {
		s.await(job(from, 0), hasDecided(want[0]))
	}
}

func TestKafkaReadersStayWithinTheirTenantsBuffer(t *testing.T) {
	t.Parallel()
	const jobs, events, quota = 8, 6000, 2 << 20
	open := make(chan struct{})
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case <-open:
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(receiver.Close)
	s, k := startWithKafka(t, 4, receiver.URL, fmt.Sprint(`"buffered_bytes":`, quota))
	k.put(events, 1000)
	for j := range jobs {
		s.want(202, fmt.Sprint("PUT ", kafkaTenant, "/jobs/j", j), `{"streams":["s"],"rules":"r.yaml","sinks":[{"type":"webhook","connection":"w"}]}`)
	}
	eventually(t, func() error {
		var inJobs int64
		for j := range jobs {
			status := s.await(fmt.Sprint(kafkaTenant, "/jobs/j", j), func(s spec.JobStatus) bool { return s.Inputs != nil && s.Inputs[0].BufferedBytes > 0 })
			inJobs += status.Inputs[0].BufferedBytes
		}
		// Each job may hold one batch past the quota.
		if used := parse[spec.TenantInfo](t, s.get(kafkaTenant)).Usage.BufferedBytes; used < quota || used > 2*quota {
			return fmt.Errorf("the tenant holds %d bytes, of which its jobs have %d", used, inJobs)
		}
		return nil
	})
	close(open)
	for j := range jobs {
		s.await(fmt.Sprint(kafkaTenant, "/jobs/j", j), hasDecided(events))
	}
	eventually(t, func() error {
		if used := parse[spec.TenantInfo](t, s.get(kafkaTenant)).Usage.BufferedBytes; used != 0 {
			return fmt.Errorf("the tenant still holds %d bytes", used)
		}
		return nil
	})
}

func TestAJobsLagIsWhatItsTopicHoldsPastItsPosition(t *testing.T) {
	t.Parallel()
	blocked := make(chan struct{})
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-blocked }))
	t.Cleanup(webhook.Close)
	unblock := sync.OnceFunc(func() { close(blocked) })
	defer unblock()
	s, k := startWithKafka(t, 2, webhook.URL, "")
	const job = kafkaTenant + "/jobs/j"
	s.want(202, "PUT "+job, `{"streams":["s"],"rules":"r.yaml","sinks":[{"type":"webhook","connection":"w"}]}`)
	s.await(job, running(1))
	lag := func(partition, n int) string {
		return fmt.Sprintf(`job_lag{job_name="j",partition="%d",stream="s",tenant="a"} %d`, partition, n)
	}
	k.put(14, 0)
	s.awaitMetrics(lag(0, 7), lag(1, 7))
	unblock()
	s.awaitMetrics(lag(0, 0), lag(1, 0), `job_records_total{job_name="j",tenant="a"} 14`)
}
