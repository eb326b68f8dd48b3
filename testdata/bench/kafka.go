package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var kafkaCases = []tableCase[*broker]{
	{"Kafka to rows", drainHeading, func(k *broker, ctx context.Context) string { return k.compare(ctx, "rows") }},
	{"Kafka to none", drainHeading, func(k *broker, ctx context.Context) string { return k.compare(ctx, "none") }},
	{"Kafka latency", latencyHeading, (*broker).latency},
	{"Kafka backlog, stalled standard output", stallHeading, (*broker).stallPipe},
	{"Kafka backlog, stalled output topic", stallHeading, (*broker).stallTopic},
}

const drainHeading = `Each program drains the same uncompressed topic with two workers and a fresh group, after one untimed run. The clock runs from
the start of the process until the broker, asked every 10 ms, has the last offset committed. Both get --max-messages, so
neither waits for an empty poll. CPU is the whole process's. Medians; a ratio above 1 favours Sluice. The counts of events,
of matches and of each decision in the output topic agreed.

| Case | Sluice events/s | CPU µs/event | MB | BlazeRules events/s | ratio | CPU µs/event | ratio | MB |
|---|--:|--:|--:|--:|--:|--:|--:|--:|
`

// measureKafka runs cases on one broker.
func (b *bench) measureKafka(ctx context.Context, cases []tableCase[*broker]) {
	k := b.startBroker(ctx)
	defer k.client.Close()
	b.printf("Apache Kafka %s: one broker on the same %d cores as the programs, topics of %d partitions.\n", k.version, len(b.cpus), partitions)
	tabulate(b, cases, func(c tableCase[*broker]) string { return c.measure(k, ctx) })
}

// stream returns the command that both programs take.
func (k *broker) stream(binary, rules, group, input string, more ...string) []string {
	return append([]string{
		binary, "stream", "kafka", "--rules", rules, "--brokers", k.address, "--group-id", group, "--input-topic", input, "--workers", "2",
	}, more...)
}

// events yields a copy of each of the workload's events.
func (b *bench) events(yield func([]byte) bool) {
	f := must(os.Open(b.data(ndjson.file)))
	defer f.Close()
	lines := bufio.NewScanner(f)
	for lines.Scan() && yield(bytes.Clone(lines.Bytes())) {
	}
	check(lines.Err())
}

// tally is what a program made of a topic.
type tally struct {
	Messages, Matched int
	decisions         map[string]int
}

func (t tally) equal(other tally) bool {
	return t.Messages == other.Messages && t.Matched == other.Matched && maps.Equal(t.decisions, other.decisions)
}

func (k *broker) compare(ctx context.Context, mode string) string {
	if k.payments == "" {
		k.payments = k.fill(ctx, k.events, kgo.NoCompression())
	}
	var ours, theirs []sample
	for range 1 + k.runs {
		a, made := k.drain(ctx, k.sluice, mode)
		b, peerMade := k.drain(ctx, k.peer("blazerules"), mode)
		if !made.equal(peerMade) || made.Messages != k.rows {
			failf("of %d events, %s makes %+v and %s %+v", k.rows, sluice.name, made, blazeRules.name, peerMade)
		}
		ours, theirs = append(ours, a), append(theirs, b)
	}
	// The first turn warms up the broker's compiler.
	a, b := summarize(ours[1:]), summarize(theirs[1:])
	k.note(cpuOf("Kafka to "+mode), len(k.cpus), b.cpuSeconds/a.cpuSeconds)
	return drainCells(k.rows, a, b)
}

func drainCells(events int, ours, theirs sample) string {
	figures := func(s sample) (rate, microseconds, megabytes float64) {
		return float64(events) / s.seconds, s.cpuSeconds * 1e6 / float64(events), s.megabytes()
	}
	rate, cpu, memory := figures(ours)
	peerRate, peerCPU, peerMemory := figures(theirs)
	return fmt.Sprintf("%.0f | %.2f | %.0f | %.0f | **%.2f** | %.2f | **%.2f** | %.0f", rate, cpu, memory, peerRate, rate/peerRate, peerCPU, peerCPU/cpu, peerMemory)
}

func (k *broker) drain(ctx context.Context, binary, mode string) (d sample, made tally) {
	output := k.newTopic(ctx)
	group, start := k.fresh(), time.Now()
	// With a shorter poll, BlazeRules may give up before it has joined its group.
	p := k.start(ctx, nil, k.stream(binary, k.data("rules.yaml"), group, k.payments,
		"--output-mode", mode, "--output-topic", output, "--poll-timeout-ms", "5000", "--max-messages", strconv.Itoa(k.rows)))
	defer p.kill()
	p.until(ctx, func() bool {
		d.peakKB = max(d.peakKB, p.memoryKB("VmHWM"))
		return must(k.committed(ctx, group)) == k.rows
	})
	d.seconds = time.Since(start).Seconds()
	p.until(ctx, p.ended)
	state := p.cmd.ProcessState
	d.cpuSeconds = (state.UserTime() + state.SystemTime()).Seconds()
	stats := regexp.MustCompile(`(?m)^\{.*"messages".*`).FindString(p.output())
	if !state.Success() || json.Unmarshal([]byte(stats), &made) != nil {
		p.fail("did not end well, with a line of stats")
	}
	log.Printf("  %s: %.2f s, %.2f s of CPU", filepath.Base(binary), d.seconds, d.cpuSeconds)
	made.decisions = k.countDecisions(ctx, output)
	must(k.admin.DeleteTopic(ctx, output))
	return d, made
}

func (k *broker) countDecisions(ctx context.Context, topic string) map[string]int {
	n := must(k.size(ctx, topic))
	client := k.connect(kgo.ConsumeTopics(topic))
	defer client.Close()
	counts := map[string]int{}
	check(consume(ctx, client, n, func(r *kgo.Record) {
		var row struct{ Decision string }
		check(json.Unmarshal(r.Value, &row))
		counts[row.Decision]++
	}))
	return counts
}
