//go:build cgo && !nokafka

package stream_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/stream"
)

func headers(r *kgo.Record) (all string) {
	for _, h := range r.Headers {
		all += fmt.Sprintf("%s=%s\n", h.Key, h.Value)
	}
	return all
}

func TestRows(t *testing.T) {
	for _, delivery := range []string{"at-least-once", "exactly-once"} {
		t.Run(delivery, func(t *testing.T) {
			b := newBed(t)
			mixed := approved + "\n" + broken + "\n" + reviewed
			b.send(blocked, broken, mixed)
			b.produce(&kgo.Record{Topic: "in", Key: []byte("gone")})
			o := b.options()
			o.Delivery, o.DLQTopic, o.Keep, o.MatchedRules = delivery, "dlq", []string{"id"}, true
			report := b.run(o)

			rules, err := host.Load(rulesPath, host.Options{})
			must(t, err)
			defer rules.Close()
			out := b.read("out")
			equal(t, string(out[0].Value), `{"batch_row":0,"matched":true,"decision":"BLOCK","score":80,"risk_band":"HIGH","winning_rule_id":"large_amount",`+
				`"ruleset_version":"1.0.0","ruleset_hash":"`+rules.Hash()+`","topic":"in","partition":0,"offset":0,`+
				`"matched_rules":["large_amount"],"reason_codes":["AMOUNT"],"event":{"id":2}}`+"\n")
			equal(t, b.pick("out", "offset", "index", "winning_rule_id"), "0 - large_amount; 2 0 -; 2 2 far_away")
			equal(t, fmt.Sprintf("%s %s %s", out[0].Key, out[1].Key, out[2].Key), "k0 k2 k2")
			dead := b.read("dlq")
			equal(t, len(dead), 2)
			equal(t, string(dead[0].Value)+string(dead[1].Value), broken+mixed)
			holds(t, headers(dead[1]), "MALFORMED_JSON", "[1]")

			line, err := json.Marshal(report)
			must(t, err)
			equal(t, pick(t, string(line), "messages", "matched", "emitted", "dlq_routed", "delivery_errors", "totals"),
				`4 2 3 2 0 {"records":5,"decided":3,"rejected":2,"skipped":1,"omitted":0}`)
			equal(t, b.run(o).Messages, 0)
		})
	}
}

func TestGroupedAndNone(t *testing.T) {
	b := newBed(t)
	b.send(strings.Join([]string{reviewed, blocked, approved, blocked, broken}, "\n"))
	o := b.options()
	o.OutputMode, o.DLQTopic, o.NoCommit = "none", "dlq", true
	report := b.run(o)
	equal(t, [3]int64{report.Decided, report.Emitted, report.DeadLetters}, [3]int64{4, 0, 1})
	o.OutputMode = "grouped"
	equal(t, b.run(o).Emitted, 3)
	equal(t, b.pick("out", "decision", "count", "batch_records", "ruleset_version"), "APPROVE 1 4 1.0.0; BLOCK 2 4 1.0.0; REVIEW 1 4 1.0.0")
	equal(t, len(b.read("dlq")), 2)
}

func TestMessagesListMismatchedFields(t *testing.T) {
	for mode, want := range map[string]string{"rows": `APPROVE -; APPROVE ["amount"]; BLOCK -`, "grouped": `APPROVE {"amount":1}; BLOCK -`} {
		t.Run(mode, func(t *testing.T) {
			b := newBed(t)
			b.send(strings.Join([]string{approved, `{"amount":"much"}`, blocked}, "\n"))
			o := b.options()
			o.OutputMode = mode
			b.run(o)
			equal(t, b.pick("out", "decision", "mismatched_fields"), want)
		})
	}
}

func TestRoutesOnlyAndStdout(t *testing.T) {
	b := newBed(t)
	b.send(approved, blocked, reviewed)
	o := b.options()
	o.OutputTopic, o.Routes, o.Only = "", map[string]string{"block": "blocked"}, []string{"BLOCK", "review"}
	o.DecisionLog = filepath.Join(t.TempDir(), "decisions")
	report := b.run(o)
	equal(t, [2]int64{report.Emitted, report.Omitted}, [2]int64{2, 1})
	equal(t, b.pick("blocked", "offset", "decision"), "1 BLOCK")
	equal(t, pick(t, b.stdout.String(), "offset", "decision"), "2 REVIEW")
	log, err := os.ReadFile(o.DecisionLog)
	must(t, err)
	equal(t, pick(t, string(log), "decision"), "APPROVE; BLOCK; REVIEW")
}

func TestBadMessageStopsTheRun(t *testing.T) {
	// A batch's counts are sent whole or not at all.
	for mode, before := range map[string]string{"rows": "APPROVE", "grouped": ""} {
		t.Run(mode, func(t *testing.T) {
			b := newBed(t)
			b.send(approved, blocked+"\n"+broken, reviewed)
			o := b.options()
			o.OutputMode = mode
			for range 2 {
				_, err := b.try(o)
				holds(t, err, "offset 1", "MALFORMED_JSON")
				equal(t, b.pick("out", "decision"), before)
			}
			o.IngestErrorMode = "skip_and_count"
			equal(t, b.run(o).Rejected, 1)
			equal(t, b.pick("out", "decision"), "APPROVE; BLOCK; REVIEW")
		})
	}
}

func TestDeadLetterLog(t *testing.T) {
	b := newBed(t)
	b.send(broken, approved)
	o := b.options()
	o.DeadLetterLog = filepath.Join(t.TempDir(), "dead")
	equal(t, b.run(o).Decided, 1)
	log, err := os.ReadFile(o.DeadLetterLog)
	must(t, err)
	equal(t, pick(t, string(log), "source", "offset", "code"), "in 0 MALFORMED_JSON")
}

func TestReplay(t *testing.T) {
	b := newBed(t)
	b.send(`{"amount":"2500"}`, approved, broken)
	o := b.options()
	o.DLQTopic, o.TypeMismatchMode = "dlq", "hard_fail_type"
	equal(t, b.run(o).DeadLetters, 2)
	o.Topics, o.DLQTopic, o.TypeMismatchMode, o.GroupID = []string{"dlq"}, "dlq2", "coerce", "replay"
	o.Keep = []string{"__headers.sluice.offset"}
	equal(t, b.run(o).DeadLetters, 1)
	equal(t, b.pick("out", "topic", "decision", "event"), `in APPROVE -; dlq BLOCK {"__headers.sluice.offset":"0"}`)
	equal(t, string(b.read("out")[1].Key), "k0")
	equal(t, string(b.read("dlq2")[0].Value), broken)
}

func TestReloadMetricsAndDrain(t *testing.T) {
	b := newBed(t)
	original, err := os.ReadFile(rulesPath)
	must(t, err)
	o, hangups := b.options(), make(chan os.Signal)
	o.Rules, o.Reload, o.MetricsListen = filepath.Join(t.TempDir(), "rules.yaml"), hangups, "127.0.0.1:0"
	install := func(oldNew ...string) {
		must(t, os.WriteFile(o.Rules, []byte(strings.NewReplacer(oldNew...).Replace(string(original))), 0o600))
	}
	install("action: review", "action: review\n      label: MANUAL")
	o.Routes = map[string]string{"MANUAL": "blocked"}
	stop := b.start(o)
	b.send(approved)
	b.awaitOutput(1)

	install("1.0.0", "2.0.0")
	hangups <- syscall.SIGHUP
	holds(t, b.awaitLog("refused"), "--route", "MANUAL")
	install("action: review", "action: review\n      label: MANUAL", "1.0.0", "3.0.0", "2000", "20")
	hangups <- syscall.SIGHUP
	b.awaitLog("rules reloaded")
	b.send(approved)
	b.awaitOutput(2)
	equal(t, b.pick("out", "ruleset_version", "decision"), "1.0.0 APPROVE; 3.0.0 BLOCK")

	b.await("match in the metrics", func() bool { return strings.Contains(b.metrics(), `{rule="large_amount"} 1`) })
	report, err := stop()
	must(t, err)
	equal(t, report.Decided, 2)
	equal(t, b.run(o).Messages, 0)
}

func TestRulesThatAReloadBringsReadHeaders(t *testing.T) {
	b := newBed(t)
	o, reloads := b.options(), make(chan os.Signal)
	o.Rules, o.Reload = filepath.Join(t.TempDir(), "rules.yaml"), reloads
	decide := func(field string, decisions int) {
		must(t, os.WriteFile(o.Rules, []byte("rules: [{id: r, action: block, conditions: {field: "+field+", op: eq, value: x}}]"), 0o600))
		if decisions == 1 {
			b.start(o)
		} else {
			reloads <- syscall.SIGHUP
			b.awaitLog("rules reloaded")
		}
		b.produce(&kgo.Record{Topic: "in", Value: []byte(approved), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("x")}}})
		b.awaitOutput(decisions)
	}
	decide("name", 1)
	decide("__headers.h", 2)
	equal(t, b.pick("out", "decision"), "APPROVE; BLOCK")
}

func TestLogIsPromptAndBounded(t *testing.T) {
	b := newBed(t)
	o := b.options()
	o.IngestErrorMode, o.MaxErrorSamples = "skip_and_count", 3
	b.send(append(slices.Repeat([]string{broken}, 200), `{"amount":"lots"}`)...)
	stop := b.start(o)
	equal(t, pick(t, b.awaitLog("wrong type"), "kind", "name", "count"), "mismatch amount 1")
	equal(t, pick(t, b.awaitLog("bad message"), "offset", "code", "fate"), "0 MALFORMED_JSON skipped")
	_, err := stop()
	must(t, err)
	equal(t, strings.Count(b.log.String(), `"bad message"`), 3)
	b.awaitLog("200 records rejected")
}

func TestStalledStdoutCannotHoldUpShutdown(t *testing.T) {
	b := newBed(t)
	b.send(approved)
	reader, writer := io.Pipe()
	defer reader.Close()
	o := b.options()
	o.OutputTopic, o.Stdout, o.FlushTimeout = "", writer, 500*time.Millisecond
	stop := b.start(o)
	_, err := reader.Read(make([]byte, 1))
	must(t, err)
	_, err = stop()
	holds(t, err, "--flush-timeout-ms")
	equal(t, b.run(b.options()).Decided, 1)
}

func TestStalledOutputBoundsTheDecisionsHeld(t *testing.T) {
	b := newBed(t)
	// Each is 120 kB of input and about 10 MB of decisions.
	b.send(slices.Repeat([]string{strings.Repeat("{}\n", 40_000)}, 20)...)
	reader, writer := io.Pipe()
	o := b.options()
	o.OutputTopic, o.Stdout, o.BatchSize, o.MetricsListen = "", writer, 1, "127.0.0.1:0"
	stop := b.start(o)
	b.await("pause", func() bool { return strings.Contains(b.metrics(), "\nsluice_kafka_paused 1\n") })
	_, rest, _ := strings.Cut(b.metrics(), "\nsluice_queue_batches ")
	var held int
	if _, err := fmt.Sscan(rest, &held); err != nil || held < 1 || held > 10 {
		t.Errorf("the queue holds %d of 20 batches (%v)", held, err)
	}
	must(t, reader.Close())
	_, err := stop()
	holds(t, err, "closed pipe")
}

func (b *bed) metrics() string {
	response, err := http.Get("http://" + pick(b.T, b.awaitLog("serving metrics"), "address") + "/metrics")
	must(b.T, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(b.T, err)
	return string(page)
}

func TestRefusals(t *testing.T) {
	b := newBed(t)
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte("hunter2\n"), 0o600))
	for want, change := range map[string]func(*stream.Options){
		"--output-topic is in":      func(o *stream.Options) { o.OutputTopic = "in" },
		"--dlq-topic is in":         func(o *stream.Options) { o.DLQTopic = "in" },
		"--route BLOCK is in":       func(o *stream.Options) { o.Routes = map[string]string{"BLOCK": "in"} },
		"--route: unknown decision": func(o *stream.Options) { o.Routes = map[string]string{"BLOK": "out"} },
		"names BLOCK twice":         func(o *stream.Options) { o.Routes = map[string]string{"BLOCK": "out", "block": "dlq"} },
		"--only: unknown decision":  func(o *stream.Options) { o.Only = []string{"BLOK"} },
		"--commit-offsets false":    func(o *stream.Options) { o.Delivery, o.NoCommit = "exactly-once", true },
		"standard output":           func(o *stream.Options) { o.Delivery, o.OutputTopic = "exactly-once", "" },
		"nowhere to go":             func(o *stream.Options) { o.Stdout, o.OutputTopic = nil, "" },
		"needs --dlq-topic":         func(o *stream.Options) { o.IngestErrorMode = "skip_to_dead_letter" },
		"without braces":            func(o *stream.Options) { o.OutputKey = "{a}:{b}" },
		"--from takes":              func(o *stream.Options) { o.From = "yesterday" },
		"is the same file":          func(o *stream.Options) { o.DecisionLog = o.Rules },
		"is not set":                func(o *stream.Options) { o.KafkaConf = map[string]string{"sasl.password": "${env:hunter2}"} },
		"cannot read the file":      func(o *stream.Options) { o.KafkaConf = map[string]string{"sasl.password": "${file:hunter2}"} },
		"security.protocol": func(o *stream.Options) {
			o.KafkaConf = map[string]string{"security.protocol": "${file:" + secret + "}"}
		},
	} {
		o := b.options()
		change(&o)
		_, err := b.try(o)
		holds(t, err, want)
		if strings.Contains(fmt.Sprint(err, &b.log), "hunter2") {
			t.Errorf("a secret shows in %v\n%s", err, &b.log)
		}
	}
}
