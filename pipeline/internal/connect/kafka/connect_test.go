//go:build cgo && !nokafka

package kafka_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
)

func (b *bed) connectError() error {
	client, err := kafka.Connect(b.Context(), b.config)
	if err == nil {
		b.must(client.Close())
	}
	return err
}

func TestConnectSaysWhatIsWrong(t *testing.T) {
	consumer := func(name, value string) func(*bed) { return func(b *bed) { b.config.ConsumerConf[name] = value } }
	producer := func(name, value string) func(*bed) { return func(b *bed) { b.config.ProducerConf[name] = value } }
	tests := map[string]func(*testing.T){}
	for want, spoil := range map[string]func(*bed){
		"consumer property enable.auto.commit":          consumer("enable.auto.commit", "true"),
		"consumer property isolation.level":             consumer("isolation.level", "read_uncommitted"),
		"consumer property go.events.channel.enable":    consumer("go.events.channel.enable", "true"),
		"consumer property auto.offset.reset":           consumer("auto.offset.reset", "newest"),
		`No such configuration property: "fetch.typo"`:  consumer("fetch.typo", "1"),
		`No such configuration property: "linger.typo"`: producer("linger.typo", "1"),
		"producer property acks":                        producer("acks", "0"),
		"producer property topic.request.required.acks": producer("topic.request.required.acks", "1"),
		"producer property enable.idempotence":          producer("enable.idempotence", "false"),
		"transactional.id needs exactly-once":           producer("transactional.id", "x"),
		`input topic "nope" does not exist`:             func(b *bed) { b.config.Topics = []string{"in", "nope"} },
		`output topic "nope" does not exist`:            func(b *bed) { b.config.Routes = map[string]string{"BLOCK": "nope"} },
		"cannot reach Kafka at":                         func(b *bed) { b.cluster.Close() },
		"Topic authorization failed":                    func(b *bed) { b.refuse(kmsg.Metadata, "out", kerr.TopicAuthorizationFailed, -1) },
	} {
		tests[want] = func(t *testing.T) {
			b := newBed(t, 1)
			spoil(b)
			b.wantError(b.connectError(), want)
		}
	}
	waiting(t, tests)
}

func TestPasswordsAreCheckedAndNeverShown(t *testing.T) {
	t.Parallel()
	b := newBed(t, 1, kfake.EnableSASL(), kfake.Superuser("PLAIN", "user", "right-horse"))
	// The producer logs in with the consumer's settings.
	b.config.ConsumerConf = map[string]string{
		"security.protocol": "sasl_plaintext", "sasl.mechanisms": "PLAIN", "sasl.username": "user", "sasl.password": "right-horse", "debug": "all",
	}
	b.must(b.connectError())

	b.config.ConsumerConf["sasl.password"] = "wrong-horse"
	refused := b.connectError()
	b.wantError(refused, "cannot log in")
	// librdkafka quotes a value that it cannot parse.
	b.config.ConsumerConf["security.protocol"] = "wrong-horse"
	misplaced := b.connectError()
	b.wantError(misplaced, "[hidden]")
	if text := refused.Error() + misplaced.Error() + b.logs.String(); strings.Contains(text, "horse") || !strings.Contains(b.logs.String(), "SASL") {
		t.Errorf("a password is shown, or librdkafka's logs are not: %v; %v", refused, misplaced)
	}
}

func TestAnUntrustedCertificateIsRefused(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	b := newBed(t, 1, kfake.TLS(donor.TLS))
	b.config.ConsumerConf["security.protocol"] = "ssl"
	b.wantError(b.connectError(), "cannot set up TLS", "certificate verify failed")
}
