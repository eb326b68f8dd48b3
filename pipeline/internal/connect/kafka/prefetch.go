//go:build cgo && !nokafka

package kafka

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

const (
	// stallAfter is how long a reader may go unasked before that counts as a stall.
	stallAfter = 100 * time.Millisecond
	// messageOverhead is about what librdkafka allocates for a message beside its bytes.
	messageOverhead = 300
	// partitionPrefetch is what a partition holds by default: its queue, and one fetch on top.
	partitionPrefetch = 3 << 20
	// minBatchBytes is what a batch may hold however small the allowance is.
	minBatchBytes = 64 << 10
)

// prefetch keeps what a consumer has fetched ahead within an allowance.
type prefetch struct {
	consumer  *consumer
	allowance connect.Allowance
	// stopped says that nothing is fetched or held until the allowance permits.
	stopped bool
	// messageBytes is the average of the last batch. librdkafka tells only how many messages it holds.
	messageBytes int64
	activity     connect.Activity
	// reported is when the allowance last heard, and asked when messages were last wanted.
	reported, asked time.Time
}

// connect makes a consumer whose limits fit the allowance, which it takes over.
func (p *prefetch) connect(ctx context.Context, config Config, allowance connect.Allowance) error {
	p.allowance, p.stopped = allowance, true
	open := func() error {
		conn, err := newConnection(config)
		if err == nil {
			p.consumer, err = newConsumer(ctx, conn, true, false)
			err = conn.hide(err)
		}
		if err != nil {
			allowance.Close()
		}
		return err
	}
	if err := open(); err != nil {
		return err
	}
	// The limits of a consumer are set when it is made, and apply to each partition.
	room, _ := allowance.Sizes()
	partitions := int64(len(p.consumer.list()))
	if room/partitions >= partitionPrefetch {
		return nil
	}
	go p.consumer.disconnect()
	config.ConsumerConf = smallerPrefetch(config.ConsumerConf, partitions, room)
	return open()
}

// smallerPrefetch returns properties with which so many partitions hold about room bytes.
// A broker still sends a producer's batch whole, whatever its size.
func smallerPrefetch(properties map[string]string, partitions, room int64) map[string]string {
	fetch := max(room/partitions/3, 16<<10)
	smaller := map[string]string{
		"queued.max.messages.kbytes": strconv.FormatInt(2*fetch>>10, 10),
		"queued.min.messages":        strconv.FormatInt(2*fetch/messageOverhead, 10),
		"max.partition.fetch.bytes":  strconv.FormatInt(fetch, 10),
	}
	if properties["message.max.bytes"] == "" {
		// librdkafka wants no fetch to be smaller than this, which otherwise does not bind a consumer.
		smaller["message.max.bytes"] = strconv.FormatInt(fetch, 10)
		smaller["fetch.max.bytes"] = strconv.FormatInt(min(fetch*partitions, 4<<20), 10)
	}
	maps.Copy(smaller, properties)
	return smaller
}

func (p *prefetch) batchBytes() int {
	_, room := p.allowance.Sizes()
	return int(min(max(room, minBatchBytes), connect.MaxBytes))
}

// startFetching reports whether the partitions are being fetched, and starts them if it may.
func (p *prefetch) startFetching() bool {
	p.asked = time.Now()
	if p.stopped && p.allowance.Start() {
		if err := p.consumer.start(p.consumer.cursors); err != nil {
			p.consumer.end(err)
			return false
		}
		p.stopped, p.activity, p.reported = false, connect.Fetching, time.Now()
	}
	return !p.stopped
}

func (p *prefetch) stopFetching() {
	if p.stopped {
		return
	}
	p.stopped = true
	if err := p.consumer.stop(); err != nil {
		p.consumer.end(err)
	}
}

// withdraw keeps others from waiting behind a reader that no longer asks.
func (p *prefetch) withdraw() {
	if p.stopped {
		p.allowance.Hold(0, connect.CaughtUp)
	}
}

// account follows each read, which has given a batch or nil.
func (p *prefetch) account(b *batch) {
	switch {
	case b != nil:
		p.messageBytes = int64(b.chunk.Bytes / len(b.chunk.Messages))
		p.hold(connect.Delivering)
	case slices.ContainsFunc(p.consumer.cursors, func(cur *cursor) bool { return !cur.atEnd }):
		p.hold(connect.Fetching)
	default:
		p.hold(connect.CaughtUp)
	}
}

func (p *prefetch) noteStall() {
	if time.Since(p.asked) >= stallAfter {
		p.hold(connect.Stalled)
	}
}

// hold tells the allowance what is held, and drops it if the allowance says so.
func (p *prefetch) hold(activity connect.Activity) {
	if p.stopped || activity == p.activity && (activity == connect.CaughtUp || time.Since(p.reported) < pollPace) {
		return
	}
	var bytes int64
	for _, cur := range p.consumer.cursors {
		if p.messageBytes == 0 && len(cur.held) > 0 {
			p.messageBytes = int64(len(cur.held[0].Value()))
		}
		bytes += int64(p.consumer.queues[cur.id].Len()+len(cur.held)) * (p.messageBytes + messageOverhead)
	}
	if activity == connect.CaughtUp {
		bytes = 0
	}
	p.activity, p.reported = activity, time.Now()
	if !p.allowance.Hold(bytes, activity) {
		p.stopFetching()
	}
}
