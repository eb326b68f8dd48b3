package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	eventsPerSecond = 10_000
	// warmUp events go first and are not timed.
	warmUp = 3 * eventsPerSecond

	latencyHeading = `Milliseconds from the moment that an event is due to be produced until a consumer has its decision, at 10,000 events a second,
with Sluice's defaults. BlazeRules' decisions do not name their events, so it cannot be timed this way.

| Case | Events | p50 | p99 | max |
|---|--:|--:|--:|--:|
`
)

func (k *broker) latency(ctx context.Context) string {
	events := k.firstEvents(min(k.rows, eventsPerSecond))
	input := k.fill(ctx, slices.Values(events[:1]), kgo.NoCompression())
	output := k.newTopic(ctx)
	p := k.start(ctx, nil, k.stream(k.sluice, k.data("rules.yaml"), k.fresh(), input, "--output-topic", output))
	defer p.kill()
	// The decision on the one event in the topic shows that Sluice has joined its group.
	p.until(ctx, func() bool { return must(k.size(ctx, output)) > 0 })
	client := k.connect(kgo.ConsumeTopics(output), kgo.DefaultProduceTopic(input), kgo.ProducerLinger(0))
	defer client.Close()
	check(consume(ctx, client, 1, func(*kgo.Record) {}))

	// Timing from the schedule counts the delay of a producer that is held up, too.
	start, total := time.Now(), warmUp+max(int(k.hold.Seconds()*eventsPerSecond), 1)
	due := func(n int) time.Time { return start.Add(time.Duration(n) * time.Second / eventsPerSecond) }
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for n := 0; n < total && ctx.Err() == nil; n++ {
			time.Sleep(time.Until(due(n)))
			r := &kgo.Record{Partition: int32(n % partitions), Key: binary.BigEndian.AppendUint64(nil, uint64(n)), Value: events[n%len(events)]}
			client.Produce(ctx, r, func(_ *kgo.Record, err error) {
				if err != nil {
					cancel(err)
				}
			})
		}
	}()
	var delays []float64
	err := consume(ctx, client, total, func(r *kgo.Record) {
		if len(r.Key) != 8 {
			failf("a decision has the key %q, which no event has", r.Key)
		}
		if n := int(binary.BigEndian.Uint64(r.Key)); n >= warmUp {
			delays = append(delays, time.Since(due(n)).Seconds()*1000)
		}
	})
	if err != nil {
		p.fail(fmt.Sprintf("did not answer every event (%v)", cmp.Or(context.Cause(ctx), err)))
	}
	return fmt.Sprintf("%d | %.1f | %.1f | %.1f", len(delays), percentile(delays, 50), percentile(delays, 99), percentile(delays, 100))
}

// percentile returns the least value that p percent of the values do not exceed.
func percentile(values []float64, p float64) float64 {
	slices.Sort(values)
	return values[int(math.Ceil(p*float64(len(values))/100))-1]
}
