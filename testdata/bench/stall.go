package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"
)

const stallHeading = `Sluice's resident MB while its sink takes nothing more and small, zstd-compressed events wait: a quarter into the stall, at its
end, and at the peak. Standard output is a pipe that nobody reads; the topic's producer has a quota of one byte a second.

| Case | Backlog | Committed | Stall s | Early MB | Late MB | Peak MB |
|---|--:|--:|--:|--:|--:|--:|
`

func (k *broker) stallPipe(ctx context.Context) string {
	r, w, err := os.Pipe()
	check(err)
	defer r.Close()
	defer w.Close()
	return k.stall(ctx, w, func() bool { return must(unix.IoctlGetInt(int(r.Fd()), unix.TIOCINQ)) > 0 })
}

// stallTopic has the broker take one request, and then ignore the connection to pay for it.
func (k *broker) stallTopic(ctx context.Context) string {
	id := k.fresh()
	altered := must(k.admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &id}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1}},
	}}))
	check(altered[0].Err)
	output := k.newTopic(ctx)
	return k.stall(ctx, nil, func() bool { return must(k.size(ctx, output)) > 0 }, "--output-topic", output, "--producer-conf", "client.id="+id)
}

// stall watches Sluice from the moment that its first decisions have reached the sink.
func (k *broker) stall(ctx context.Context, stdout *os.File, reached func() bool, args ...string) string {
	backlog := 10 * k.rows
	if k.backlog == "" {
		k.backlog = k.fill(ctx, func(yield func([]byte) bool) {
			for n := 0; n < backlog && yield(fmt.Appendf(nil, `{"id":%d,"amount":%d}`, n, n%2500)); n++ {
			}
		}, kgo.ZstdCompression())
	}
	group := k.fresh()
	p := k.start(ctx, stdout, k.stream(k.sluice, workload+"backlog.yaml", group, k.backlog, args...))
	defer p.kill()
	p.until(ctx, reached)
	var early, late, peak sample
	start := time.Now()
	p.until(ctx, func() bool {
		late.peakKB, peak.peakKB = p.memoryKB("VmRSS"), p.memoryKB("VmHWM")
		if early.peakKB == 0 && time.Since(start) >= k.hold/4 {
			early = late
		}
		return time.Since(start) >= k.hold && peak.peakKB > 0
	})
	committed := must(k.committed(ctx, group))
	if committed > backlog/2 {
		failf("%d of %d events are committed: the sink did not stall", committed, backlog)
	}
	return fmt.Sprintf("%d | %d | %.0f | %.0f | %.0f | %.0f", backlog, committed, k.hold.Seconds(), early.megabytes(), late.megabytes(), peak.megabytes())
}
