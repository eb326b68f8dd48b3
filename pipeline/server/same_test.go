//go:build cgo && !nokafka

package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/stream"
)

// messages returns the first n messages of a topic, each as its key and its value.
func (k fakeKafka) messages(topic string, n int) (all []string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.ListenAddrs()...), kgo.ConsumeTopics(topic))
	k.must(err)
	defer client.Close()
	if end := k.PartitionInfo(topic, 0).HighWatermark; end != int64(n) {
		k.t.Fatalf("%s has %d messages, want %d", topic, end, n)
	}
	for len(all) < n {
		fetches := client.PollFetches(k.t.Context())
		k.must(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { all = append(all, fmt.Sprintf("%s %s", r.Key, r.Value)) })
	}
	return all
}

func TestAJobAndStreamKafkaGiveTheSameMessages(t *testing.T) {
	t.Parallel()
	s, k := startWithKafka(t, 1, "http://unused.invalid", "")
	for _, topic := range []string{"job.rest", "job.blocked", "stream.rest", "stream.blocked", "stream.dead"} {
		k.must(k.CreateTopic(topic, 1, nil))
	}
	producer, err := kgo.NewClient(kgo.SeedBrokers(k.ListenAddrs()...), kgo.DefaultProduceTopic("in"))
	k.must(err)
	defer producer.Close()
	for n := range 20 {
		message := fmt.Sprintf("Payments;of today\ncard;amount\nc%d;%d,5\nd%d;1,5\n", n, 90+n, n)
		k.must(producer.ProduceSync(t.Context(), kgo.KeyStringRecord("input", message)).FirstErr())
	}
	k.must(producer.ProduceSync(t.Context(), kgo.StringRecord("Payments\ncard;amount\nbad;1.5\n")).FirstErr())

	const job = kafkaTenant + "/jobs/j"
	s.want(200, "PUT "+kafkaTenant+"/streams/s", `{"source":{"type":"kafka","connection":"k","topic":"in"},"format":{"type":"csv","header_row":2,"decimal":","}}`)
	s.want(202, "PUT "+job, `{"streams":["s"],"rules":"r.yaml","sinks":[{"type":"kafka","connection":"k",
		"topic":"job.rest","route":{"block":"job.blocked"},"key":"card","keep":["amount"],"matched_rules":true}]}`)
	rules := filepath.Join(t.TempDir(), "r.yaml")
	k.must(os.WriteFile(rules, []byte(rulesAbove("big", 100)), 0o600))
	_, err = stream.Run(t.Context(), stream.Options{
		Engine:  eval.Engine{Rules: rules, Options: input.Options{Format: "csv", CSVHeaderRow: 2, CSVDecimal: ","}},
		Brokers: k.ListenAddrs()[0], GroupID: "g", Topics: []string{"in"}, UntilEnd: true, DLQTopic: "stream.dead",
		OutputTopic: "stream.rest", Routes: map[string]string{"block": "stream.blocked"}, OutputKey: "card", Keep: []string{"amount"}, MatchedRules: true,
	})
	k.must(err)
	s.await(job, hasDecided(40))

	// Batches end wherever the messages at hand do.
	batchRow := regexp.MustCompile(`"batch_row":\d+`)
	for topic, n := range map[string]int{"rest": 30, "blocked": 10} {
		got, want := k.messages("job."+topic, n), k.messages("stream."+topic, n)
		if !slices.EqualFunc(got, want, func(a, b string) bool { return batchRow.ReplaceAllString(a, "") == batchRow.ReplaceAllString(b, "") }) {
			t.Errorf("the job wrote\n%q, and the stream\n%q", got, want)
		}
	}
	has(t, k.messages("job.blocked", 10)[0], `c10 {`, `"decision":"BLOCK"`, `"offset":10`, `"event":{"amount":`)
	eventually(t, func() error {
		if letters := s.get(job + "/dead-letters"); !regexp.MustCompile(`decimal mark that decimal gives`).MatchString(letters) {
			return fmt.Errorf("the dead letters are %s", letters)
		}
		return nil
	})
}

func TestRoutesAndFormatsAreChecked(t *testing.T) {
	t.Parallel()
	s, _ := startWithKafka(t, 1, "http://unused.invalid", "")
	s.want(200, "PUT "+kafkaTenant, `{"grants":[{"connection":"k","prefix":"in"},{"connection":"w"}]}`)
	const sink = `"type":"kafka","connection":"k","topic":"in.rest",`
	for words, keys := range map[string]string{
		`route: unknown decision \"blok\"`: sink + `"route":{"blok":"in.b"}`,
		"route names BLOCK twice":          sink + `"route":{"block":"in.b","BLOCK":"in.c"}`,
		"names no topic":                   sink + `"route":{"block":""}`,
		"prefix":                           sink + `"route":{"block":"other"}`,
		"cycle":                            sink + `"route":{"block":"in"}`,
		"key takes one field":              sink + `"key":"*"`,
		"dead letters takes no":            sink + `"dead_letters":true,"key":"id"`,
		"type webhook takes no route":      `"type":"webhook","connection":"w","route":{"block":"b"}`,
	} {
		has(t, s.do("PUT "+kafkaTenant+"/jobs/j", `{"streams":["s"],"rules":"r.yaml","sinks":[{`+keys+`}]}`).text, `"error"`, words)
	}
	for words, format := range map[string]string{
		"unknown format.arrow_validation":    `"type":"arrow","arrow_validation":"trusted"`,
		"unknown format.type":                `"type":"kafka-log"`,
		"format.header_row cannot be":        `"type":"csv","header_row":-1`,
		"only the type debezium":             `"envelope":"avro"`,
		"separator is":                       `"type":"csv","separator":"ab"`,
		"give descriptor (a descriptor set ": `"type":"protobuf"`,
		"unknown key":                        `"AWSProfile":"p"`,
	} {
		has(t, s.want(400, "PUT "+kafkaTenant+"/streams/t", `{"source":{"type":"http"},"format":{`+format+`}}`).text, words)
	}
}
