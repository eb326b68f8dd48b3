//go:build cgo && !nokafka

package stream_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAWaitOutlastsARunAndFiresOnceOnAnIdleTopic(t *testing.T) {
	b := newBed(t)
	options := b.options()
	options.Rules, options.Keep, options.Routes = filepath.Join(t.TempDir(), "rules.yaml"), []string{"id"}, map[string]string{"review": "blocked"}
	const rules = `
time: {field: ts}
rules: [{id: unconfirmed, action: review, conditions: {absent: {entity_field: id, after: {where: pay}, expect: {where: confirm}, within: 1s}}}]`
	must(t, os.WriteFile(options.Rules, []byte(rules), 0o600))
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
