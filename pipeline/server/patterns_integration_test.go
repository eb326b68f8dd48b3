//go:build integration && cgo && !nokafka

package server_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// testPatternsUnderSIGKILL holds a job that is killed at random moments to the timers and sequences of a clean run.
func testPatternsUnderSIGKILL(t *testing.T, binary string, broker *testbed.Kafka) {
	dir, out, kills := t.TempDir(), t.TempDir(), *crashKills/2
	producer := kafkaClient(t, broker, kgo.DefaultProduceTopic("events"))
	if _, err := kadm.NewClient(producer).CreateTopic(t.Context(), 1, 1, nil, "events"); err != nil {
		t.Fatal(err)
	}
	events := &testbed.Patterns{Random: rand.New(rand.NewPCG(*crashSeed, 2))}
	var records []*kgo.Record
	add := func(event []byte, _ int) bool {
		records = append(records, kgo.SliceRecord(event))
		return true
	}
	send := func(count int) {
		for range count {
			add(events.Next())
		}
		if err := producer.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
		records = nil
	}

	const job = tenantPath + "/jobs/j"
	p := serve(t, binary, dir)
	p.want(200, "PUT /v1/connections/disk", fmt.Sprintf(`{"type":"file","address":%q}`, out))
	p.want(200, "PUT /v1/connections/broker", fmt.Sprintf(`{"type":"kafka","address":%q}`, broker.Address))
	p.want(200, "PUT "+tenantPath, `{"grants":[{"connection":"disk"},{"connection":"broker"}]}`)
	p.want(200, "PUT "+tenantPath+"/streams/s", `{"source":{"type":"kafka","connection":"broker","topic":"events"}}`)
	p.want(200, "PUT "+tenantPath+"/files/r.yaml", testbed.PatternRules)
	p.want(202, "PUT "+job, `{"streams":["s"],"rules":"r.yaml","sinks":[{"type":"file","connection":"disk","path":"out","only":["FLAG"],"keep":["n"]}]}`)
	for range kills {
		send(6000)
		p.await(job, func(s spec.JobStatus) bool { return s.Counters.Records > 0 })
		time.Sleep(time.Duration(events.Random.IntN(25)*events.Random.IntN(25)) * time.Millisecond)
		_ = p.end(syscall.SIGKILL) // The error is the signal.
		p = serve(t, binary, dir)
	}
	events.Quiet(add)
	send(0)
	p.await(job, func(s spec.JobStatus) bool {
		return len(s.Inputs) == 1 && s.Inputs[0].Position[0] == int64(kills*6000+100) && s.Counters.OpenWaits == 0
	})
	if err := p.end(syscall.SIGTERM); err != nil {
		t.Errorf("after SIGTERM: %v\n%s", err, p.log)
	}
	var got []string
	for line := range strings.Lines(readFile(t, filepath.Join(out, "out"))) {
		got = append(got, testbed.Alert([]byte(line)))
	}
	slices.Sort(got)
	if got, want := slices.Compact(got), events.Alerts(); !slices.Equal(got, want) {
		t.Errorf("the %d alerts are not the %d of a clean run", len(got), len(want))
	}
}
