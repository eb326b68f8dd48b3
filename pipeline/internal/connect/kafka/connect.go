//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

const (
	// connectWait bounds each step of Connect, and downWait one that no broker answers.
	connectWait = 10 * time.Second
	downWait    = 2 * time.Second
	// requestWait bounds a request that is tried again, so that it can be given up.
	requestWait = 2 * time.Second
)

// Connect checks the brokers, the credentials and every topic, and starts to
// join the group. ctx bounds only this call. The caller must close the client.
func Connect(ctx context.Context, config Config) (*Client, error) {
	config, err := config.checked()
	if err != nil {
		return nil, err
	}
	p, err := newPoller(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := p.connect(ctx); err != nil {
		return nil, p.journal.secrets.Error(errors.Join(err, p.disconnect()))
	}
	p.journal.connect()
	go p.run()
	return p.Client, nil
}

func newClient(config Config) *Client {
	c := &Client{
		config: config, journal: newJournal(&config),
		works: make(chan *pipeline.Work), wake: make(chan struct{}, 1), ended: make(chan struct{}), closed: make(chan struct{}),
		partitions: map[Partition]*partition{}, groups: map[*pipeline.Domain]*partitionGroup{},
	}
	c.alive, c.stop = context.WithCancel(context.Background())
	c.sender = newSender(c)
	return c
}

func newPoller(ctx context.Context, config Config) (_ *poller, err error) {
	c := newClient(config)
	if c.consumer, err = rd.NewConsumer(config.consumerSettings()); err != nil {
		return nil, c.journal.secrets.Error(fmt.Errorf("the consumer's properties: %w", err))
	}
	go func() {
		for line := range c.consumer.Logs() {
			c.journal.log(line.Level, line.Message)
		}
	}()
	p := &poller{
		Client: c, spans: map[Partition]span{}, queues: map[Partition]*native.Queue{}, uncommitted: map[Partition]checkpoint{}, timer: time.NewTimer(0),
		topics: topics{ids: map[string]string{}, counts: map[string]int32{}, deleted: map[string]bool{}},
	}
	p.admin, err = rd.NewAdminClientFromConsumer(c.consumer)
	if err == nil {
		p.stopTokens, err = c.supplyTokens(ctx, config.ConsumerConf, c.consumer.SetOAuthBearerToken)
	}
	if err != nil {
		return nil, c.journal.secrets.Error(errors.Join(err, c.consumer.Close()))
	}
	return p, nil
}

// findInputs checks the topics that are read, and learns their partitions and ids.
func (p *poller) findInputs(ctx context.Context) (err error) {
	for _, topic := range p.config.Topics {
		if p.topics.counts[topic], err = p.countPartitions(ctx, p.config.Brokers, "input", topic, p.inputPartitions); err != nil {
			return err
		}
	}
	return p.insist(ctx, p.config.Brokers, p.describeInputs)
}

func (p *poller) connect(ctx context.Context) (err error) {
	if p.queue, err = native.NewQueue(p.consumer); err != nil {
		return err
	}
	if err := p.sender.open(ctx); err != nil {
		return err
	}
	if err := p.findInputs(ctx); err != nil {
		return err
	}
	all := p.inputList()
	p.inputs.Store(int64(len(all)))
	if err := p.CheckScope(); err != nil && p.config.Windowed() {
		return err
	}
	if err := p.findOutputs(ctx); err != nil {
		return err
	}
	if err := p.insist(ctx, p.config.Brokers, func(wait time.Duration) error { return p.survey(all, wait) }); err != nil {
		return fmt.Errorf("reading the offsets of the input: %w", err)
	}
	if p.config.ExactlyOnce {
		if err := p.insist(ctx, p.config.Brokers, p.sender.producer.Init); err != nil {
			return fmt.Errorf("starting transactions: %w", err)
		}
		if err := p.sender.producer.Begin(); err != nil {
			return err
		}
	}
	if p.config.GroupID == "" {
		// To take the partitions can wait on the brokers, so the poller does it.
		p.topics.outdated = true
		return nil
	}
	return p.join()
}

// findOutputs checks the topics that are written, and learns their partitions and limits.
func (p *poller) findOutputs(ctx context.Context) (err error) {
	for topic, out := range p.sender.topics {
		if out.partitions, err = p.countPartitions(ctx, p.config.outputBrokers(), "output", topic, p.sender.producer.Partitions); err != nil {
			return err
		}
	}
	return p.sender.fitTopics(ctx)
}

func (p *poller) inputPartitions(topic string, wait time.Duration) (int, error) {
	metadata, err := p.consumer.GetMetadata(&topic, false, int(wait.Milliseconds()))
	if err != nil {
		return 0, err
	}
	if found := metadata.Topics[topic]; found.Error.Code() != rd.ErrNoError {
		return 0, found.Error
	}
	return len(metadata.Topics[topic].Partitions), nil
}

func (p *poller) countPartitions(ctx context.Context, brokers, role, topic string, ask func(string, time.Duration) (int, error)) (int32, error) {
	var count int
	start := time.Now()
	err := p.insist(ctx, brokers, func(wait time.Duration) (err error) {
		count, err = ask(topic, wait)
		switch missing := is(err, rd.ErrUnknownTopicOrPart, rd.ErrUnknownTopic) || err == nil && count == 0; {
		case missing && time.Since(start) < time.Second:
			// A new topic takes a moment to reach every broker.
			return rd.NewError(rd.ErrUnknownTopic, "", false)
		case missing:
			return fmt.Errorf("the %s topic %q does not exist on %s; create it or check its name", role, topic, brokers)
		case permanent(err):
			return fmt.Errorf("the %s topic %q: %w", role, topic, err)
		}
		return err
	})
	return int32(count), err
}

// insist repeats a request of Connect while Kafka's errors leave hope.
func (p *poller) insist(ctx context.Context, brokers string, request func(wait time.Duration) error) error {
	start := time.Now()
	for wait := 500 * time.Millisecond; ; wait = min(2*wait, requestWait) {
		err := request(wait)
		if !errors.As(err, new(rd.Error)) || permanent(err) {
			return err
		}
		p.listen(50 * time.Millisecond)
		p.journal.mu.Lock()
		trouble, down := p.journal.trouble, p.journal.allDown && is(err, rd.ErrTransport, rd.ErrAllBrokersDown)
		p.journal.mu.Unlock()
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case loginFailed(trouble):
			return fmt.Errorf("cannot log in to Kafka at %s; check the user name, the password or token, and the mechanism: %w", brokers, trouble)
		case is(trouble, rd.ErrSsl):
			return fmt.Errorf("cannot set up TLS with Kafka at %s; check the certificates: %w", brokers, trouble)
		case time.Since(start) > connectWait || down && time.Since(start) > downWait:
			if trouble.Code() != rd.ErrNoError {
				err = trouble
			}
			return fmt.Errorf("cannot reach Kafka at %s: %w", brokers, err)
		}
	}
}

// listen waits for a while, in which the journal hears of any trouble.
func (p *poller) listen(wait time.Duration) {
	if p.consumer == nil {
		time.Sleep(wait)
		return
	}
	for event := p.consumer.Poll(int(wait.Milliseconds())); event != nil; event = p.consumer.Poll(0) {
		if e, ok := event.(rd.Error); ok && !p.ignores(e) {
			p.journal.note(e)
		}
	}
}

// span is a partition as it was on Connect. Placing partitions by it, and not
// when they are assigned, skips nothing that arrives in between.
type span struct {
	// start is where a group with no offset begins.
	start, end int64
	// recreated says that its topic has been replaced since, so that all of it is new.
	recreated bool
}

func (p *poller) survey(all []Partition, wait time.Duration) error {
	ends, err := p.offsetsAt(all, rd.OffsetEnd, wait)
	if err != nil {
		return err
	}
	starts := ends
	if !p.config.FromTime.IsZero() {
		starts, err = p.offsetsAt(all, rd.Offset(max(p.config.FromTime.UnixMilli(), 0)), wait)
	} else if p.config.From == earliest {
		starts, err = p.offsetsAt(all, rd.OffsetBeginning, wait)
	}
	if err != nil {
		return err
	}
	for _, id := range all {
		s := span{start: starts[id], end: ends[id]}
		if s.start < 0 {
			s.start = s.end
		}
		p.spans[id] = s
	}
	return nil
}

// offsetsAt looks up a time in milliseconds, or either end of the partitions.
func (c *Client) offsetsAt(ids []Partition, at rd.Offset, wait time.Duration) (map[Partition]int64, error) {
	return offsetsOf(c.consumer.OffsetsForTimes(listOf(ids, at), int(wait.Milliseconds())))
}

// groupOffsets waits for open transactions. An offset in an earlier topic of the same name counts as none.
func (p *poller) groupOffsets(ids []Partition) (_ map[Partition]checkpoint, err error) {
	stored := make(map[Partition]checkpoint, len(ids))
	for _, id := range ids {
		stored[id] = cmp.Or(p.uncommitted[id], checkpoint{offset: -1})
	}
	if len(ids) > 0 && p.config.GroupID != "" {
		var list []rd.TopicPartition
		list, err = p.consumer.Committed(listOf(ids, rd.OffsetInvalid), int(requestWait.Milliseconds()))
		for _, entry := range list {
			stored[idOf(entry)] = checkpoint{offset: int64(entry.Offset), note: *cmp.Or(entry.Metadata, new(""))}
		}
		_, err = offsetsOf(list, err)
	}
	for id, c := range stored {
		stored[id] = c.within(p.topics.ids[id.Topic])
	}
	return stored, err
}

func (p Partition) at(offset rd.Offset) rd.TopicPartition {
	return rd.TopicPartition{Topic: &p.Topic, Partition: p.Number, Offset: offset}
}

func idOf(entry rd.TopicPartition) Partition { return Partition{*entry.Topic, entry.Partition} }

func listOf(ids []Partition, offset rd.Offset) []rd.TopicPartition {
	list := make([]rd.TopicPartition, len(ids))
	for i, id := range ids {
		list[i] = id.at(offset)
	}
	return list
}

// offsetsOf takes an answer, which has failed if any of its partitions has.
func offsetsOf(list []rd.TopicPartition, err error) (map[Partition]int64, error) {
	offsets := make(map[Partition]int64, len(list))
	for _, entry := range list {
		offsets[idOf(entry)] = int64(entry.Offset)
		if err == nil && entry.Error != nil {
			err = fmt.Errorf("%s: %w", idOf(entry), entry.Error)
		}
	}
	return offsets, err
}
