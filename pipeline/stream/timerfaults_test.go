//go:build cgo && !nokafka

package stream_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/stream"
)

// absences gives options whose rules each wait a second after a payment, and have the given actions.
func (b *bed) absences(actions ...string) stream.Options {
	rules := "time: {field: ts, lateness_seconds: 600}\nrules:\n"
	for _, action := range actions {
		rules += fmt.Sprintf("- {id: %s, action: %[1]s, conditions: {absent: {entity_field: id, after: {where: pay}, expect: {where: confirm}, within: 1s}}}\n", action)
	}
	options := b.options()
	options.Rules, options.Routes = filepath.Join(b.TempDir(), "rules.yaml"), map[string]string{"review": "blocked"}
	must(b.T, os.WriteFile(options.Rules, []byte(rules), 0o600))
	return options
}

func TestARunWithNothingNewFiresTheTimersThatAreDueAtTheEnd(t *testing.T) {
	b := newBed(t)
	options := b.absences("review")
	b.send(`{"ts":1700000000000,"id":"a","pay":true}`, `{"ts":1700000060000,"id":"b","pay":true}`, `{"ts":1700000060000}`)
	// This run commits all that it reads, and stops before its end, as a killed one can.
	first := options
	first.MaxBatches = 1
	if report := b.run(first); report.Records != 3 || report.Timers != 0 {
		t.Fatalf("the first run has %+v", report.Totals)
	}
	for _, timers := range []int64{1, 0} {
		if report := b.run(options); report.Records != 0 || report.Timers != timers || report.OpenWaits != 1 {
			t.Errorf("want %d timers and an open wait, got %+v", timers, report.Totals)
		}
	}
	equal(t, b.pick("blocked", "offset"), "0")
}

func TestAStopAtABadMessageLosesNoWait(t *testing.T) {
	b := newBed(t)
	options := b.absences("review")
	b.send(`{"ts":1700000000000,"id":"a","pay":true}`, `{"ts":1700000060000}`)
	b.run(options)
	// This wait ends before the time up to which timers have fired.
	b.send(`{"ts":1700000030000,"id":"b","pay":true}`, `{`)
	if _, err := b.try(options); err == nil {
		t.Fatal("the bad message did not stop the run")
	}
	options.IngestErrorMode = "skip_and_count"
	b.run(options)
	equal(t, b.pick("blocked", "offset"), "0; 2")
}

func TestARefusedTimerIsADeadLetterAndTheOtherOfItsRecordIsSent(t *testing.T) {
	b := newBed(t)
	must(t, b.cluster.DeleteTopic("blocked"))
	must(t, b.cluster.CreateTopic("blocked", 1, map[string]string{"max.message.bytes": "1000"}))
	options := b.absences("review", "flag")
	options.Delivery, options.DLQTopic, options.Keep = "exactly-once", "dlq", []string{"pad"}
	// A producer that compresses learns of the limit only from the broker.
	options.ProducerConf = map[string]string{"compression.type": "lz4"}
	pad := make([]byte, 2000)
	_, err := rand.NewChaCha8([32]byte{}).Read(pad)
	must(t, err)
	b.send(fmt.Sprintf(`{"ts":1700000000000,"id":"a","pay":true,"pad":"%x"}`, pad), `{"ts":1700000060000}`)
	if report := b.run(options); report.Undelivered != 1 {
		t.Errorf("the run has %+v", report.Totals)
	}
	equal(t, b.pick("dlq", "decision", "timer", "offset"), "REVIEW true 0")
	holds(t, b.pick("out", "decision", "timer"), "FLAG true")
}

func TestABurstOfTimersOnAnIdleTopicIsSentOnce(t *testing.T) {
	const waits = 9000
	b := newBed(t)
	options := b.absences("review")
	options.Delivery, options.OutputMode = "exactly-once", "grouped"
	var payments []byte
	for n := range waits {
		payments = fmt.Appendf(payments, `{"ts":%d,"id":%d,"pay":true}`+"\n", 1700000000000+n/100, n)
	}
	b.send(string(payments))
	b.run(options)
	sent := func() (timers int) {
		for _, r := range b.read("blocked") {
			count, err := strconv.Atoi(pick(t, string(r.Value), "count"))
			must(t, err)
			timers += count
		}
		return timers
	}
	stop := b.start(options)
	b.await("timers", func() bool { return sent() >= waits })
	_, err := stop()
	must(t, err)
	if report := b.run(options); report.Timers != 0 || report.OpenWaits != 0 || sent() != waits {
		t.Errorf("%d timers were sent, and the last run has %+v", sent(), report.Totals)
	}
}

func TestInEventsModeATimerIsItsRecordWithAMark(t *testing.T) {
	b := newBed(t)
	options := b.absences("review")
	options.OutputMode = "events"
	b.send(`{"ts":1700000000000,"id":"a","pay":true,"timer":3}`, `{"ts":1700000060000}`)
	b.run(options)
	equal(t, b.pick("blocked", "id", "timer", "_timer"), "a 3 true")
}
