//go:build cgo && !nokafka

package kafka

import (
	"maps"
	"slices"
	"strconv"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

const (
	// stallAfter is how long a follower may go unasked before that counts as a stall.
	stallAfter = 100 * time.Millisecond
	// messageOverhead is about what librdkafka allocates for a message beside its bytes.
	messageOverhead = 300
	// partitionPrefetch is what a partition holds by default: its queue, and one fetch on top.
	partitionPrefetch = 3 << 20
)

// prefetch is a follower's account of what librdkafka has fetched for it. Follower.mu guards it.
type prefetch struct {
	allowance connect.Allowance
	// stopped says that nothing is fetched or held until the allowance permits. Of the
	// partitions, those in unassigned have yet to begin, and the others are paused.
	stopped    bool
	unassigned []rd.TopicPartition
	// messageBytes is the average of the last batch. librdkafka tells only how many messages it holds.
	messageBytes int64
	activity     connect.Activity
	reported     time.Time
	// stall fires while nobody calls Next.
	stall *time.Timer
}

// unlimited is the allowance of a follower that is given none.
type unlimited struct{}

func (unlimited) Sizes() (prefetch, batch int64)    { return 1 << 50, maxBatchBytes }
func (unlimited) Start() bool                       { return true }
func (unlimited) Hold(int64, connect.Activity) bool { return true }
func (unlimited) Close()                            {}

// smallerPrefetch returns properties with which so many partitions hold about room bytes, or nil
// if the defaults do. A broker still sends a producer's batch whole, whatever its size.
func smallerPrefetch(properties map[string]string, partitions int32, room int64) map[string]string {
	each := room / int64(partitions)
	if each >= partitionPrefetch {
		return nil
	}
	fetch := max(each/3, 16<<10)
	smaller := map[string]string{
		"queued.max.messages.kbytes": strconv.FormatInt(2*fetch>>10, 10),
		"queued.min.messages":        strconv.FormatInt(2*fetch/messageOverhead, 10),
		"max.partition.fetch.bytes":  strconv.FormatInt(fetch, 10),
	}
	if properties["message.max.bytes"] == "" {
		// librdkafka wants no fetch to be smaller than this, which otherwise does not bind a consumer.
		smaller["message.max.bytes"] = strconv.FormatInt(fetch, 10)
		smaller["fetch.max.bytes"] = strconv.FormatInt(min(fetch*int64(partitions), 4<<20), 10)
	}
	maps.Copy(smaller, properties)
	return smaller
}

// fetching reports whether the partitions are being fetched, and starts them if it may.
func (f *Follower) fetching() (bool, error) {
	p, consumer := &f.prefetch, f.poller.consumer
	if p.stopped {
		if !p.allowance.Start() {
			return false, nil
		}
		p.stopped, p.activity, p.reported = false, connect.Fetching, time.Now()
		assigned := f.assigned()
		if err := consumer.Resume(assigned); err != nil {
			return false, err
		}
		// A pause goes back only to what librdkafka handed over last, and some of that was dropped.
		// The seek comes last because it also wakes the thread that fetches, which a resume does not.
		heard := slices.DeleteFunc(slices.Clone(assigned), func(start rd.TopicPartition) bool { return !f.poller.partitions[idOf(start)].heard })
		if len(heard) > 0 {
			if _, err := offsetsOf(consumer.SeekPartitions(heard)); err != nil {
				return false, err
			}
		}
	}
	if starts := p.unassigned; len(starts) > 0 {
		p.unassigned = nil
		return true, consumer.IncrementalAssign(starts)
	}
	return true, nil
}

// assigned lists the partitions that have begun, at their cursors.
func (f *Follower) assigned() (starts []rd.TopicPartition) {
	for _, part := range f.lane.members[:len(f.lane.members)-len(f.prefetch.unassigned)] {
		starts = append(starts, part.start())
	}
	return starts
}

// account tells the allowance what is held, and drops it if the allowance says so.
func (f *Follower) account(activity connect.Activity) {
	p := &f.prefetch
	unchanged := activity == p.activity && (activity == connect.CaughtUp || time.Since(p.reported) < controlPace)
	if p.stopped || unchanged {
		return
	}
	var bytes int64
	for _, part := range f.lane.members {
		if p.messageBytes == 0 && len(part.held) > 0 {
			p.messageBytes = int64(len(part.held[0].Value()))
		}
		bytes += int64(f.poller.queues[part.id].Len()+len(part.held)) * (p.messageBytes + messageOverhead)
	}
	if activity == connect.CaughtUp {
		bytes = 0
	}
	p.activity, p.reported = activity, time.Now()
	if !p.allowance.Hold(bytes, activity) {
		f.stopFetching()
	}
}

func (f *Follower) stopFetching() {
	f.prefetch.stopped = true
	if err := f.poller.consumer.Pause(f.assigned()); err != nil {
		f.poller.end(err)
	}
	for _, part := range f.lane.members {
		part.held, part.atEnd = nil, false
		// Messages from before the pause are freed and passed over, so that only errors can come.
		f.peek(part)
	}
}

// noteStall runs while nobody asks for messages.
func (f *Follower) noteStall() {
	if !f.mu.TryLock() {
		return // Next is running, and sets the timer when it returns.
	}
	defer f.mu.Unlock()
	if f.poller.closing() {
		return
	}
	f.account(connect.Stalled)
	if !f.prefetch.stopped {
		f.prefetch.stall.Reset(stallAfter)
	}
}
