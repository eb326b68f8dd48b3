//go:build cgo && !nokafka

package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// Available says whether this build can reach Kafka.
const Available = true

// Client is a member of a consumer group, and the [pipeline.Source] and the [pipeline.Writer] of one run.
// Each of its works is messages of one partition, or of all under [ProcessScope].
//
// It holds what the runner's goroutines share with the one that reads, which is a dispatcher.
type Client struct {
	*connection
	consumer *consumer
	producer *producer

	works    chan *pipeline.Work // unbuffered, so the dispatcher knows what the runner has
	wake     sleep.Signal        // tells the dispatcher to look again
	draining atomic.Bool
	ends     atomic.Pointer[logEnds] // nil unless the brokers have answered watchEnds
	// deadline gives the time by which Close returns, counted from the first call of Drain or Close.
	deadline func() time.Time

	alive    context.Context // ends when Close is called
	stop     context.CancelFunc
	closed   chan struct{} // closed when the dispatcher has returned closeErr
	closeErr error

	// committing keeps commits in order. It is taken before mu.
	committing sync.Mutex

	// mu guards what follows, and is never held over a call to Kafka. Only the
	// dispatcher changes the maps and status.Batches, so it reads them freely.
	mu         sync.Mutex
	partitions map[Partition]*partition
	groups     map[*pipeline.Domain]*partitionGroup
	inputs     int // the partitions of the topics, whoever holds them
	status     Status
	// failedSend is why the open transaction cannot be committed.
	failedSend error
}

// Connect checks the brokers, the credentials and every topic, and starts to
// join the group. ctx bounds only this call. The caller must close the client.
func Connect(ctx context.Context, config Config) (*Client, error) {
	conn, err := newConnection(config)
	if err != nil {
		return nil, err
	}
	c := &Client{
		connection: conn, producer: newProducer(conn), works: make(chan *pipeline.Work), wake: sleep.NewSignal(), closed: make(chan struct{}),
		partitions: map[Partition]*partition{}, groups: map[*pipeline.Domain]*partitionGroup{},
	}
	if c.consumer, err = newConsumer(ctx, conn, config.Scope == ProcessScope, config.GroupID != ""); err != nil {
		return nil, c.hide(err)
	}
	c.alive, c.stop = context.WithCancel(context.Background())
	c.deadline = sync.OnceValue(func() time.Time { return time.Now().Add(config.FlushTimeout) })
	d := &dispatcher{member: newMember(c)}
	if err := d.connect(ctx); err != nil {
		return nil, c.hide(errors.Join(err, d.disconnect()))
	}
	c.markConnected()
	go d.run()
	return c, nil
}

// Next waits for a batch. It returns io.EOF at a limit of the [Config] and after Drain.
func (c *Client) Next(ctx context.Context) (*pipeline.Work, error) {
	select {
	case work := <-c.works:
		return work, nil
	case <-c.consumer.input.Done():
		return nil, c.hide(context.Cause(c.consumer.input))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Ack lets the work's offsets be committed, unless its partition was revoked.
func (c *Client) Ack(work *pipeline.Work) error {
	windowed, timed := c.config.Windowed(), c.config.Timed()
	c.update(work.Domain, func(g *partitionGroup) {
		g.acknowledge(work, windowed)
		g.state.RememberTimers(work, timed)
		if !work.Replay && !c.config.ExactlyOnce {
			g.repeatable -= int64(len(work.Chunk.Messages))
		}
	})
	c.wake.Send()
	return nil
}

// update changes a domain's partitions, unless their epoch has ended.
func (c *Client) update(domain *pipeline.Domain, change func(*partitionGroup)) {
	var restored bool
	c.locked(func() {
		if g := c.groups[domain]; g != nil {
			change(g)
			restored = g.settle()
		}
	})
	if !restored {
		return
	}
	c.config.Logger.Info("windows restored", "partition", domain.Name)
	// New entities are rejected from seven eighths of the limit.
	if used, limit := c.config.Budget.Bytes(); used >= limit/8*7-limit/64 {
		c.config.Logger.Warn("the window state is full or nearly so, and the restore may have left records out; raise --window-max-mb and restart",
			"partition", domain.Name)
	}
}

// Drain ends the input after the batches that are already made, and starts the flush timeout. Any goroutine may call it.
func (c *Client) Drain() {
	c.deadline()
	c.draining.Store(true)
	c.wake.Send()
}

// Close commits what is confirmed and leaves the group. Call it once the run has
// returned. After the flush timeout it stops waiting and says so.
func (c *Client) Close() error {
	c.stop()
	c.consumer.end(io.EOF)
	select {
	case <-c.closed:
		return c.hide(c.closeErr)
	case <-time.After(time.Until(c.deadline())):
		return fmt.Errorf("could not commit and leave the group within --flush-timeout-ms (%v); what is not committed will be read again", c.config.FlushTimeout)
	}
}

// Status returns the state of the moment. Any goroutine may call it.
func (c *Client) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.status
	status.Ready = status.Ready && !c.consumer.hasEnded() && !c.draining.Load()
	status.Produced, status.DeadLetters, status.DeliveryErrors = c.producer.produced.Load(), c.producer.deadLetters.Load(), c.producer.failures.Load()
	status.Lag = make(map[Partition]int64, len(c.partitions))
	for id, p := range c.partitions {
		status.Lag[id] = max(p.high, p.next, p.confirmed) - p.confirmed
		if p.group.restoring {
			status.Ready, status.Restoring = false, status.Restoring+max(p.committed-p.trail.End, 0)
		}
	}
	return status
}

// States returns the window states of the assigned partitions. Any goroutine may call it.
func (c *Client) States() []*host.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return mapped(slices.Collect(maps.Keys(c.groups)), func(d *pipeline.Domain) *host.State { return d.State })
}

// CheckScope returns why rules with windows cannot run, if they cannot. Any goroutine may call it.
func (c *Client) CheckScope() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inputs > 1 && c.config.Scope == "" {
		return fmt.Errorf("windows and de-duplication on %d partitions need a choice: --window-scope process counts across all of them in one process, "+
			"and --window-scope partition counts within each, which is right only if the topic is keyed by the entity", c.inputs)
	}
	return nil
}

// watchLag keeps the ends of the partitions fresh, in a pause too.
func (c *Client) watchLag() {
	for tick := 1; c.sleep(250 * time.Millisecond); tick++ {
		status := c.Status()
		ends := c.consumer.ends(slices.Collect(maps.Keys(status.Lag)), status.Paused && tick%8 == 0)
		c.locked(func() {
			for id, p := range c.partitions {
				p.high = max(p.high, ends[id])
			}
		})
	}
}

func (c *Client) closing() bool { return c.alive.Err() != nil }

// sleep returns false, at once, when the client closes.
func (c *Client) sleep(d time.Duration) bool { return sleep.For(c.alive, d) == nil }

// rest waits a moment, or until something changes.
func (c *Client) rest() {
	select {
	case <-c.wake:
	case <-time.After(pollPace):
	}
}

// locked runs f under mu.
func (c *Client) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// all reports whether every assigned partition passes a test.
func (c *Client) all(test func(*partition) bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.partitions {
		if !test(p) {
			return false
		}
	}
	return true
}
