package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// kafkaCase is a measurement on a broker. Cases with the same heading share a table.
type kafkaCase struct {
	name, heading string
	// measure returns the cells that follow the name.
	measure func(*broker, context.Context) (string, error)
}

var kafkaCases = []kafkaCase{
	{"Kafka to rows", drainHeading, func(k *broker, ctx context.Context) (string, error) { return k.compare(ctx, "rows") }},
	{"Kafka to none", drainHeading, func(k *broker, ctx context.Context) (string, error) { return k.compare(ctx, "none") }},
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

// measureKafka runs cases on one broker and returns their report, as far as it got.
func (b *bench) measureKafka(ctx context.Context, cases []kafkaCase) (string, error) {
	k, err := b.startBroker(ctx)
	if err != nil {
		return "", err
	}
	defer k.stop()
	var out strings.Builder
	fmt.Fprintf(&out, "Apache Kafka %s: one broker on the same %d cores as the programs, topics of %d partitions.\n", k.version, len(b.cpus), partitions)
	for i, c := range cases {
		log.Print(c.name)
		cells, err := c.measure(k, ctx)
		if err != nil {
			return out.String(), fmt.Errorf("%s: %w", c.name, err)
		}
		if i == 0 || c.heading != cases[i-1].heading {
			out.WriteString("\n" + c.heading)
		}
		fmt.Fprintf(&out, "| %s | %s |\n", c.name, cells)
	}
	return out.String(), nil
}

// stream returns the command that both programs take.
func (k *broker) stream(binary, rules, group, input string, more ...string) []string {
	return append([]string{
		binary, "stream", "kafka", "--rules", rules, "--brokers", k.address, "--group-id", group, "--input-topic", input, "--workers", "2",
	}, more...)
}

// events calls yield with a copy of each of the workload's events, until it returns false.
func (b *bench) events(yield func([]byte) bool) error {
	f, err := os.Open(b.data(ndjson.file))
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	for lines.Scan() && yield(bytes.Clone(lines.Bytes())) {
	}
	return lines.Err()
}

// tally is what a program made of a topic.
type tally struct {
	Messages, Matched int
	decisions         map[string]int
}

func (t tally) equal(other tally) bool {
	return t.Messages == other.Messages && t.Matched == other.Matched && maps.Equal(t.decisions, other.decisions)
}

// drained is one run over a topic.
type drained struct {
	sample
	cpuSeconds float64
	tally
}

func (k *broker) compare(ctx context.Context, mode string) (string, error) {
	if k.payments == "" {
		var readErr, err error
		k.payments, err = k.fill(ctx, func(yield func([]byte) bool) { readErr = k.events(yield) }, kgo.NoCompression())
		if err := cmp.Or(err, readErr); err != nil {
			return "", err
		}
	}
	var ours, theirs []drained
	for range 1 + k.runs {
		a, err := k.drain(ctx, k.sluice, mode)
		if err != nil {
			return "", err
		}
		b, err := k.drain(ctx, k.peer("blazerules"), mode)
		if err != nil {
			return "", err
		}
		if !a.equal(b.tally) || a.Messages != k.rows {
			return "", fmt.Errorf("of %d events, %s makes %+v and %s %+v", k.rows, sluice.name, a.tally, blazeRules.name, b.tally)
		}
		ours, theirs = append(ours, a), append(theirs, b)
	}
	// The first turn warms up the broker's compiler.
	ours, theirs = ours[1:], theirs[1:]
	k.note(cpuOf("Kafka to "+mode), len(k.cpus), medianCPU(theirs)/medianCPU(ours))
	return drainCells(k.rows, ours, theirs), nil
}

func medianCPU(runs []drained) float64 {
	var seconds []float64
	for _, run := range runs {
		seconds = append(seconds, run.cpuSeconds)
	}
	return median(seconds)
}

func drainCells(events int, ours, theirs []drained) string {
	figures := func(runs []drained) (rate, microseconds, megabytes float64) {
		var samples []sample
		for _, run := range runs {
			samples = append(samples, run.sample)
		}
		s := summarize(samples)
		return float64(events) / s.seconds, medianCPU(runs) * 1e6 / float64(events), s.megabytes()
	}
	rate, cpu, memory := figures(ours)
	peerRate, peerCPU, peerMemory := figures(theirs)
	return fmt.Sprintf("%.0f | %.2f | %.0f | %.0f | **%.2f** | %.2f | **%.2f** | %.0f", rate, cpu, memory, peerRate, rate/peerRate, peerCPU, peerCPU/cpu, peerMemory)
}

func (k *broker) drain(ctx context.Context, binary, mode string) (d drained, err error) {
	output, err := k.newTopic(ctx)
	if err != nil {
		return d, err
	}
	group, start := k.fresh(), time.Now()
	// With a shorter poll, BlazeRules may give up before it has joined its group.
	p, err := k.start(ctx, nil, k.stream(binary, k.data("rules.yaml"), group, k.payments,
		"--output-mode", mode, "--output-topic", output, "--poll-timeout-ms", "5000", "--max-messages", strconv.Itoa(k.rows)))
	if err != nil {
		return d, err
	}
	defer p.kill()
	if err := p.until(ctx, func() (bool, error) {
		d.peakKB = max(d.peakKB, p.memoryKB("VmHWM"))
		n, err := k.committed(ctx, group)
		return n == k.rows, err
	}); err != nil {
		return d, err
	}
	d.seconds = time.Since(start).Seconds()
	if err := p.until(ctx, func() (bool, error) { return p.ended(), nil }); err != nil {
		return d, err
	}
	state := p.cmd.ProcessState
	d.cpuSeconds = (state.UserTime() + state.SystemTime()).Seconds()
	stats := regexp.MustCompile(`(?m)^\{.*"messages".*`).FindString(p.output())
	if !state.Success() || json.Unmarshal([]byte(stats), &d.tally) != nil {
		return d, p.failure("did not end well, with a line of stats")
	}
	log.Printf("  %s: %.2f s, %.2f s of CPU", filepath.Base(binary), d.seconds, d.cpuSeconds)
	if d.decisions, err = k.countDecisions(ctx, output); err != nil {
		return d, err
	}
	_, err = k.admin.DeleteTopic(ctx, output)
	return d, err
}

func (k *broker) countDecisions(ctx context.Context, topic string) (map[string]int, error) {
	n, err := k.size(ctx, topic)
	if err != nil {
		return nil, err
	}
	client, err := k.connect(kgo.ConsumeTopics(topic))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	counts := map[string]int{}
	return counts, consume(ctx, client, n, func(r *kgo.Record) error {
		var row struct{ Decision string }
		err := json.Unmarshal(r.Value, &row)
		counts[row.Decision]++
		return err
	})
}
