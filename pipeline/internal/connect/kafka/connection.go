//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	// connectWait bounds each step of connecting, and downWait one that no broker answers.
	connectWait = 10 * time.Second
	downWait    = 2 * time.Second
	// requestWait bounds a request that is tried again, so that it can be given up.
	requestWait = 2 * time.Second
)

// connection is what a consumer and a producer share. It passes on what librdkafka says,
// without secrets and without the repeats of an outage, and explains a failure to connect.
type connection struct {
	config Config
	// listen waits for a while, in which note hears of any trouble.
	listen func(time.Duration)

	// mu guards what follows.
	mu sync.Mutex
	// connected ends the time in which trouble is kept for the error of connecting, and not logged.
	connected bool
	trouble   rd.Error
	allDown   bool
	// warned has the details that were logged after since.
	warned map[string]bool
	since  time.Time
}

// newConnection checks the properties, and reaches nothing.
func newConnection(config Config) (*connection, error) {
	config, err := config.withProperties()
	if err != nil {
		return nil, err
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.Secrets = slices.Clone(config.Secrets)
	config.Secrets.AddSettings(config.ConsumerConf)
	config.Secrets.AddSettings(config.ProducerConf)
	if config.Headers == nil {
		config.Headers = new(Headers)
		config.Headers.required.Store(true)
	}
	return &connection{config: config, listen: time.Sleep, warned: map[string]bool{}}, nil
}

// hide takes the secrets out of an error that leaves the package.
func (c *connection) hide(err error) error { return c.config.Secrets.Error(err) }

func (c *connection) markConnected() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.connected = true
}

// log takes a line of librdkafka's, with its syslog level.
func (c *connection) log(level int, text string) {
	// A gapless producer stops at a refusal, which its messages' reports explain better.
	if level <= 4 && !strings.Contains(text, "gapless") && !strings.Contains(text, "gap-less") {
		c.warn("Kafka client warning", text)
	} else {
		c.config.Logger.Debug("Kafka client", "detail", c.config.Secrets.Text(text))
	}
}

func (c *connection) warn(message, detail string) {
	level := slog.LevelWarn
	c.mu.Lock()
	if time.Since(c.since) > 30*time.Second {
		c.since = time.Now()
		clear(c.warned)
	}
	if c.warned[detail] || !c.connected {
		level = slog.LevelDebug
	}
	c.warned[detail] = true
	c.mu.Unlock()
	c.config.Logger.Log(context.Background(), level, message, "detail", c.config.Secrets.Text(detail))
}

// note takes an error that librdkafka goes on from.
func (c *connection) note(err rd.Error) {
	if strings.Contains(err.String(), "gap-less") {
		return // The failures of the messages say more.
	}
	c.mu.Lock()
	if err.Code() == rd.ErrAllBrokersDown {
		c.allDown = true
	} else if !loginFailed(c.trouble) && !is(c.trouble, rd.ErrSsl) {
		c.trouble = err
	}
	c.mu.Unlock()
	c.warn("Kafka is in trouble; retrying", err.Error())
}

// retry repeats a step of connecting while Kafka's errors leave hope.
func (c *connection) retry(ctx context.Context, brokers string, request func(wait time.Duration) error) error {
	start, waits := time.Now(), sleep.Backoff{Least: 500 * time.Millisecond, Most: requestWait}
	for {
		err := request(waits.Next())
		if !errors.As(err, new(rd.Error)) || permanent(err) {
			return err
		}
		c.listen(50 * time.Millisecond)
		c.mu.Lock()
		trouble, down := c.trouble, c.allDown && is(err, rd.ErrTransport, rd.ErrAllBrokersDown)
		c.mu.Unlock()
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

// findTopic checks that a topic is there, and counts its partitions.
func (c *connection) findTopic(ctx context.Context, brokers, role, topic string, ask func(string, time.Duration) (int, error)) (int32, error) {
	var count int
	start := time.Now()
	err := c.retry(ctx, brokers, func(wait time.Duration) (err error) {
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

// loginFailed goes by the text too, for brokers that hang up in place of an answer.
func loginFailed(err rd.Error) bool {
	return is(err, rd.ErrAuthentication) || strings.Contains(err.String(), "SASL authentication error")
}

// is reports whether err is a Kafka error with one of the codes.
func is(err error, codes ...rd.ErrorCode) bool {
	e, ok := errors.AsType[rd.Error](err)
	return ok && slices.Contains(codes, e.Code())
}

// permanent reports whether trying again would meet the same refusal.
func permanent(err error) bool {
	return is(err, rd.ErrTopicAuthorizationFailed, rd.ErrGroupAuthorizationFailed, rd.ErrClusterAuthorizationFailed,
		rd.ErrTransactionalIDAuthorizationFailed, rd.ErrInconsistentGroupProtocol, rd.ErrInvalidSessionTimeout,
		rd.ErrInvalidGroupID, rd.ErrFencedInstanceID, rd.ErrInvalidTransactionTimeout, rd.ErrMsgSizeTooLarge,
		rd.ErrRecordListTooLarge, rd.ErrInvalidRecord, rd.ErrInvalidTimestamp, rd.ErrPolicyViolation,
		rd.ErrTopicException, rd.ErrUnsupportedCompressionType, rd.ErrUnsupportedFeature, rd.ErrInvalidArg, rd.ErrFs)
}
