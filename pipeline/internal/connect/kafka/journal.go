//go:build cgo && !nokafka

package kafka

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline/internal/secret"
)

// journal passes on what librdkafka says, without secrets and without the
// repeats of an outage.
type journal struct {
	logger  *slog.Logger
	secrets secret.Values

	mu sync.Mutex
	// connected ends the time in which trouble is kept for Connect's error.
	connected bool
	trouble   rd.Error
	allDown   bool
	warned    map[string]bool
	since     time.Time
}

func newJournal(config *Config) *journal {
	j := &journal{logger: config.Logger, warned: map[string]bool{}}
	j.secrets.AddSettings(config.ConsumerConf)
	j.secrets.AddSettings(config.ProducerConf)
	return j
}

func (j *journal) connect() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.connected = true
}

// log takes a line of librdkafka's, with its syslog level.
func (j *journal) log(level int, text string) {
	// A gapless producer stops at a refusal, which its messages' reports explain better.
	if level <= 4 && !strings.Contains(text, "gapless") && !strings.Contains(text, "gap-less") {
		j.warn("Kafka client warning", text)
	} else {
		j.logger.Debug("Kafka client", "detail", j.secrets.Text(text))
	}
}

func (j *journal) warn(message, detail string) {
	level := slog.LevelWarn
	j.mu.Lock()
	if time.Since(j.since) > 30*time.Second {
		j.since = time.Now()
		clear(j.warned)
	}
	if j.warned[detail] || !j.connected {
		level = slog.LevelDebug
	}
	j.warned[detail] = true
	j.mu.Unlock()
	j.logger.Log(context.Background(), level, message, "detail", j.secrets.Text(detail))
}

// note takes an error that librdkafka goes on from.
func (j *journal) note(err rd.Error) {
	if strings.Contains(err.String(), "gap-less") {
		return // The failures of the messages say more.
	}
	j.mu.Lock()
	if err.Code() == rd.ErrAllBrokersDown {
		j.allDown = true
	} else if !loginFailed(j.trouble) && !is(j.trouble, rd.ErrSsl) {
		j.trouble = err
	}
	j.mu.Unlock()
	j.warn("Kafka is in trouble; retrying", err.Error())
}

// loginFailed goes by the text too, for brokers that hang up in place of an answer.
func loginFailed(err rd.Error) bool {
	return is(err, rd.ErrAuthentication) || strings.Contains(err.String(), "SASL authentication error")
}

// is reports whether err is a Kafka error with one of the codes.
func is(err error, codes ...rd.ErrorCode) bool {
	var e rd.Error
	return errors.As(err, &e) && slices.Contains(codes, e.Code())
}

// permanent reports whether trying again would meet the same refusal.
func permanent(err error) bool {
	return is(err, rd.ErrTopicAuthorizationFailed, rd.ErrGroupAuthorizationFailed, rd.ErrClusterAuthorizationFailed,
		rd.ErrTransactionalIDAuthorizationFailed, rd.ErrInconsistentGroupProtocol, rd.ErrInvalidSessionTimeout,
		rd.ErrInvalidGroupID, rd.ErrFencedInstanceID, rd.ErrInvalidTransactionTimeout, rd.ErrMsgSizeTooLarge,
		rd.ErrRecordListTooLarge, rd.ErrInvalidRecord, rd.ErrInvalidTimestamp, rd.ErrPolicyViolation,
		rd.ErrTopicException, rd.ErrUnsupportedCompressionType, rd.ErrUnsupportedFeature, rd.ErrInvalidArg, rd.ErrFs)
}
