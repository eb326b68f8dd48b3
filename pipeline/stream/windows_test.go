//go:build cgo && !nokafka

package stream_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestWindowsOutliveRestarts(t *testing.T) {
	for _, delivery := range []string{"at-least-once", "exactly-once"} {
		t.Run(delivery, func(t *testing.T) {
			inEachScope(t, func(p *payments) {
				p.options.Delivery = delivery
				p.pay(6000)
				for _, limit := range []int64{7, 3900, 333, 0} {
					p.options.MaxMessages = limit
					if report := p.run(p.options); limit > 0 {
						equal(p.T, report.Records, limit)
					}
				}
				equal(p.T, p.wrong(), 0)
				equal(p.T, len(p.read("out")), 6000)
				holds(p.T, &p.log, "restoring windows", "windows restored", "window is warm")
				p.stored().Each(func(o kadm.OffsetResponse) {
					var from int64
					_, err := fmt.Sscanf(o.Metadata, "sluice.v2 topic=%s from=%d", new(string), &from)
					if err != nil || from < o.At/2 || from >= o.At {
						p.Errorf("offset %d has the note %q", o.At, o.Metadata)
					}
				})
			})
		})
	}
}

func TestARestoreKnowsWhatItLeftOut(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"1", "2"} {
		t.Run(version, func(t *testing.T) {
			p := newPayments(t, "process")
			send := func(card string, second int64) {
				value := fmt.Appendf(nil, `{"card":%q,"at":%d}`, card, (1_700_000_000+second)*1000)
				r := &kgo.Record{Topic: "payments", Value: value, Timestamp: time.Unix(1_700_000_000+int64(len(p.cards)), 0)}
				must(t, p.writer.ProduceSync(t.Context(), r).FirstErr())
			}
			p.pay(1500)
			send("c1", 5_000_000)
			p.run(p.options)
			offsets := kadm.Offsets{}
			p.stored().Each(func(o kadm.OffsetResponse) {
				if version == "1" {
					// Such a stretch may be too short to give the stream a time.
					o.Metadata = fmt.Sprint("sluice.windows.v1 from=", o.At-25)
				}
				offsets.Add(o.Offset)
			})
			must(t, p.admin.CommitAllOffsets(p.Context(), "g", offsets))

			send("new", 1497)
			send("new", 1499)
			send("new", 1498)
			send("c1", 5_000_001)
			send("c1", 100)
			p.run(p.options)
			var answers []string
			for _, r := range p.read("out")[1501:] {
				var d struct {
					Winner string   `json:"winning_rule_id"`
					Late   []string `json:"late_rules"`
				}
				must(t, json.Unmarshal(r.Value, &d))
				answers = append(answers, fmt.Sprint(d.Winner, "/", len(d.Late)))
			}
			equal(t, strings.Join(answers, " "), fmt.Sprint("n0/0 n1/0 n1/0 n1/0 /", mostCounted))
		})
	}
}

func TestARestoreIsNotReadyAndMayBeCutShort(t *testing.T) {
	inEachScope(t, func(p *payments) {
		p.pay(300)
		p.run(p.options)
		p.pay(100)
		var serving atomic.Bool
		p.cluster.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
			p.cluster.KeepControl()
			return request.ResponseKind(), nil, !serving.Load()
		})
		stalled := p.options
		stalled.MetricsListen = "127.0.0.1:0"
		stop := p.start(stalled)
		p.await("the assignment", func() bool { return strings.Count(p.log.String(), "partitions assigned") == 2 })
		status, _ := p.get("/readyz")
		equal(p.T, status, http.StatusServiceUnavailable)
		if _, body := p.get("/metrics"); !regexp.MustCompile(`sluice_window_restore_offsets [1-9]`).MatchString(body) {
			p.Error("the metrics show no restore")
		}
		_, err := stop()
		must(p.T, err)
		serving.Store(true)
		equal(p.T, p.run(p.options).Records, 100)
		equal(p.T, p.wrong(), 0)
	})
}

func TestAnOffsetWithoutANoteWarmsUp(t *testing.T) {
	inEachScope(t, func(p *payments) {
		p.pay(300)
		p.run(p.options)
		offsets := kadm.Offsets{}
		p.stored().Each(func(o kadm.OffsetResponse) {
			o.Metadata = "sluice.windows.v9 from=0"
			offsets.Add(o.Offset)
		})
		must(p.T, p.admin.CommitAllOffsets(p.Context(), "g", offsets))
		p.pay(15)
		p.run(p.options)
		holds(p.T, &p.log, "start empty and warm up", "window is warming up")
		if p.wrong() == 0 {
			p.Error("the counts are right without a restore, so the other tests prove nothing")
		}
	})
}

func TestARestoreGoesPastDeletedMessages(t *testing.T) {
	test := func(p *payments) {
		p.pay(150)
		p.run(p.options)
		offsets := kadm.Offsets{}
		p.stored().Each(func(o kadm.OffsetResponse) {
			// One partition loses all, and the others keep what the window still covers.
			o.At -= 20 * int64(o.Partition)
			offsets.Add(o.Offset)
		})
		_, err := p.admin.DeleteRecords(p.Context(), offsets)
		must(p.T, err)
		p.pay(100)
		equal(p.T, p.run(p.options).Decided, 100)
		holds(p.T, &p.log, "that the windows need were deleted")
		if wrong := p.wrong(); wrong == 0 || wrong >= windowSeconds {
			p.Errorf("%d counts are wrong", wrong)
		}
	}
	inEachScope(t, test)
	t.Run("cooperative", func(t *testing.T) {
		p := newPayments(t, "partition")
		p.options.ConsumerConf["partition.assignment.strategy"] = "cooperative-sticky"
		test(p)
	})
}

func TestAnAbortedTransactionIsNotCountedTwice(t *testing.T) {
	inEachScope(t, func(p *payments) {
		p.options.Delivery, p.options.MaxMessages = "exactly-once", 500
		p.pay(1000)
		p.run(p.options)
		p.cluster.ControlKey(int16(kmsg.TxnOffsetCommit), func(request kmsg.Request) (kmsg.Response, error, bool) {
			refusal := request.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
			for _, topic := range request.(*kmsg.TxnOffsetCommitRequest).Topics {
				answer := kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic}
				for _, partition := range topic.Partitions {
					answer.Partitions = append(answer.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: partition.Partition, ErrorCode: kerr.IllegalGeneration.Code})
				}
				refusal.Topics = append(refusal.Topics, answer)
			}
			return refusal, nil, true
		})
		p.options.MaxMessages = 0
		p.run(p.options)
		holds(p.T, &p.log, "transaction aborted", "windows restored")
		equal(p.T, p.wrong(), 0)
	})
}

func TestWindowsFollowARebalance(t *testing.T) {
	p := newPayments(t, "partition")
	p.pay(300)
	stopFirst := p.start(p.options)
	p.awaitOutput(300)
	stopSecond := p.start(p.options)
	p.awaitLog("windows restored")
	p.pay(300)
	p.awaitOutput(600)
	_, err := stopFirst()
	must(t, err)
	p.pay(300)
	p.awaitOutput(900)
	_, err = stopSecond()
	must(t, err)
	equal(t, p.wrong(), 0)
	// Each partition moves once. Where it stays, so does its state.
	equal(t, strings.Count(p.log.String(), "restoring windows"), 3)
}

func TestASecondProcessDoesNotSplitTheCounts(t *testing.T) {
	p := newPayments(t, "process")
	p.pay(300)
	stop := p.start(p.options)
	p.awaitOutput(300)
	report, err := p.try(p.options)
	holds(t, err, "--window-scope process needs all 3")
	equal(t, report.Records, 0)
	p.await("the partitions back", func() bool { return strings.Count(p.log.String(), "partitions assigned") == 2 })
	for range 10 {
		p.pay(1)
		p.awaitOutput(len(p.cards))
	}
	_, err = stop()
	must(t, err)
	equal(t, p.wrong(), 0)
}

func TestSeveralPartitionsNeedAScope(t *testing.T) {
	p := newPayments(t, "")
	_, err := p.try(p.options)
	holds(t, err, "3 partitions", "--window-scope process", "--window-scope partition")

	stateless, err := os.ReadFile(rulesPath)
	must(t, err)
	must(t, os.WriteFile(p.options.Rules, stateless, 0o600))
	reloads := make(chan os.Signal)
	p.options.Reload = reloads
	stop := p.start(p.options)
	p.awaitLog("partitions assigned")
	must(t, os.WriteFile(p.options.Rules, []byte(countingRules()), 0o600))
	reloads <- syscall.SIGHUP
	holds(t, p.awaitLog("new rules refused"), "--window-scope")
	p.pay(30)
	p.awaitOutput(30)
	_, err = stop()
	must(t, err)
	p.stored().Each(func(o kadm.OffsetResponse) { equal(t, strings.Contains(o.Metadata, "from="), false) })
}

func TestASplitEntityIsReported(t *testing.T) {
	p := newPayments(t, "partition")
	p.pay(200)
	p.run(p.options)
	if strings.Contains(p.log.String(), "WARNING") {
		t.Fatalf("a topic that is keyed by the entity is reported:\n%s", &p.log)
	}
	p.byCard, p.options.MetricsListen = false, "127.0.0.1:0"
	p.pay(200)
	stop := p.start(p.options)
	p.awaitLog(`"kind":"window_split","name":"card"`)
	p.awaitLog(`"kind":"window_unkeyed","name":"card"`)
	_, body := p.get("/metrics")
	for _, series := range []string{`split_records_total{entity="card"}`, `entities{window="n0 count by card over 20s"}`, "state_bytes"} {
		if !regexp.MustCompile(`(?m)^sluice_window_` + regexp.QuoteMeta(series) + ` [1-9]`).MatchString(body) {
			t.Errorf("no %s above zero in:\n%s", series, body)
		}
	}
	_, err := stop()
	must(t, err)
}

func TestDuplicatesAreCountedAndCommitted(t *testing.T) {
	b := newBed(t)
	options := b.options()
	options.DedupeKeys, options.Keep = []string{"id"}, []string{"id"}
	b.send(approved, approved, approved+"\n"+blocked, blocked+"\n"+approved)
	line, err := json.Marshal(b.run(options))
	must(t, err)
	holds(t, string(line), `"records":6,"decided":2,"rejected":0,"duplicates":4`)

	b.send(blocked, reviewed, approved, broken)
	_, err = b.try(options)
	holds(t, err, "offset 7")
	equal(t, b.pick("out", "offset", "index", "event"), `0 - {"id":1}; 2 1 {"id":2}; 5 - {"id":3}`)
	options.DLQTopic = "dlq"
	equal(t, b.run(options).Messages, 1)
}

func TestAFullStateMakesDeadLetters(t *testing.T) {
	b := newBed(t)
	options := b.options()
	options.DedupeKeys, options.WindowMaxMB, options.DLQTopic, options.OutputMode = []string{"id"}, 1, "dlq", "none"
	var events []string
	for id := range 14_000 {
		events = append(events, fmt.Sprintf(`{"id":%d}`, id))
	}
	b.send(events...)
	report, letters := b.run(options), b.read("dlq")
	equal(t, report.Decided+int64(len(letters)), 14_000)
	holds(t, &b.log, "the window state is full", `"code":"WINDOW_STATE_FULL"`)
}

func TestAMergedBatchStopsAtItsBadMessage(t *testing.T) {
	p := newPayments(t, "process")
	p.pay(130)
	bad := &kgo.Record{Topic: "payments", Partition: 2, Value: []byte(broken), Timestamp: time.UnixMilli(1_700_000_129_500)}
	must(t, p.writer.ProduceSync(t.Context(), bad).FirstErr())
	p.pay(70)
	_, err := p.try(p.options)
	holds(t, err, fmt.Sprint("payments/2: offset ", bad.Offset))
	equal(t, len(p.read("out")), 130)
	p.options.DLQTopic = "dlq"
	equal(t, p.run(p.options).Decided, 70)
	equal(t, p.wrong(), 0)
	equal(t, string(p.read("dlq")[0].Headers[2].Value), "2")
}
