//go:build cgo && !nokafka

package stream_test

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-rules/sluice/pipeline/stream"
)

func (b *bed) waitingOptions() stream.Options {
	options := b.options()
	options.Rules, options.Keep, options.Routes = filepath.Join(b.TempDir(), "rules.yaml"), []string{"id"}, map[string]string{"review": "blocked"}
	const rules = `
time: {field: ts}
rules: [{id: unconfirmed, action: review, conditions: {absent: {entity_field: id, after: {where: pay}, expect: {where: confirm}, within: 1s}}}]`
	must(b.T, os.WriteFile(options.Rules, []byte(rules), 0o600))
	return options
}

func TestAWaitOutlastsARunAndFiresOnceOnAnIdleTopic(t *testing.T) {
	b := newBed(t)
	options := b.waitingOptions()
	b.produce(&kgo.Record{Topic: "in", Key: []byte("k"), Value: []byte(`[{"ts":1700000000000,"id":"a","pay":true},{"ts":1700000000000,"id":"b","pay":true}]`)})
	b.send(`{"ts":1700000000100,"id":"a","confirm":true}`)
	if report := b.run(options); report.Timers != 0 || report.OpenWaits != 1 {
		t.Errorf("the first run has %+v", report.Totals)
	}

	stop := b.start(options)
	b.await("the timer", func() bool { return len(b.read("blocked")) > 0 })
	report, err := stop()
	must(t, err)
	if report.Timers != 1 || report.Records != 0 || report.Emitted != 1 {
		t.Errorf("the idle run has %+v", report)
	}
	timer := b.read("blocked")[0]
	equal(t, string(timer.Key), "k")
	holds(t, string(timer.Value), `"topic":"in","partition":0,"offset":0,"index":1,"timer":true,"event":{"id":"b"}`)

	b.send(`{"ts":1700000060000,"id":"b","confirm":true}`)
	if report := b.run(options); report.Timers != 0 || report.OpenWaits != 0 {
		t.Errorf("the last run has %+v", report.Totals)
	}
}

func TestNoTimerFiresWhileItsExpectCannotBeFetched(t *testing.T) {
	b := newBed(t)
	options := b.waitingOptions()
	options.ConsumerConf["max.partition.fetch.bytes"] = "1"
	b.send(`{"ts":1700000000000,"id":"a","pay":true}`)
	b.send(`{"ts":1700000000100,"id":"a","confirm":true}`)
	// The broker hangs at the second message, for longer than the wait lasts.
	var hung atomic.Bool
	b.cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if topics := request.(*kmsg.FetchRequest).Topics; len(topics) > 0 && topics[0].Partitions[0].FetchOffset == 1 && !hung.Swap(true) {
			b.cluster.SleepControl(func() { time.Sleep(2 * time.Second) })
		}
		return nil, nil, false
	})
	stop := b.start(options)
	b.awaitOutput(2)
	report, err := stop()
	must(t, err)
	if report.Timers != 0 || report.OpenWaits != 0 || !hung.Load() {
		t.Errorf("the run has %+v", report.Totals)
	}
}
