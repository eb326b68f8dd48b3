//go:build integration

package faults

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

func TestKafka(t *testing.T) {
	r := rig{broker: testbed.StartKafka(t), sluice: testbed.Build(t)}
	t.Run("keys", r.testKeys)
	t.Run("secrets", r.testSecrets)
	t.Run("tokens", r.testTokens)
	t.Run("refusals", r.testRefusals)
	for _, delivery := range deliveries {
		t.Run("SIGTERM,"+delivery, func(t *testing.T) { r.testTermination(t, delivery) })
		t.Run("transactions,"+delivery, func(t *testing.T) { r.testTransactionalInput(t, delivery) })
		t.Run("changed topic,"+delivery, func(t *testing.T) { r.testChangedTopic(t, delivery) })
		t.Run("recreated input,"+delivery, func(t *testing.T) { r.testRecreatedInput(t, delivery) })
	}
	t.Run("patterns", func(t *testing.T) {
		for _, delivery := range deliveries {
			t.Run(delivery, func(t *testing.T) { r.testPatterns(t, delivery) })
		}
	})
	t.Run("windows", r.testWindows)
	t.Run("faults", r.testFaults)
}

// testKeys sends binary keys of every short length, the empty key too, which is hashed
// like any other.
func (r rig) testKeys(t *testing.T) {
	s, random := r.newStream(t), rand.NewChaCha8([32]byte{})
	var records []*kgo.Record
	for n := range 1000 {
		record := event(n)
		record.Key = make([]byte, n%40)
		_, err := random.Read(record.Key)
		s.must(err)
		records = append(records, record)
	}
	s.must(s.client.ProduceSync(t.Context(), records...).FirstErr())
	s.finish(s.start(nil, "--until-end"))
	s.requireOnce(len(records))
}

// secure returns the flags for SCRAM over TLS.
func (r rig) secure(certificate, password string) []string {
	args := []string{"--brokers", r.broker.Secure}
	for _, setting := range []string{
		"security.protocol=SASL_SSL", "sasl.mechanism=SCRAM-SHA-256", "ssl.ca.location=" + certificate,
		"sasl.username=" + testbed.KafkaUser, "sasl.password=" + password,
	} {
		args = append(args, "--consumer-conf", setting, "--producer-conf", setting)
	}
	return args
}

func (r rig) testSecrets(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(file, []byte(testbed.KafkaPassword+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, password, delivery string }{
		{"environment", "${env:BROKER_PASSWORD}", "at-least-once"},
		{"file", "${file:" + file + "}", "exactly-once"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := r.newStream(t)
			s.send(s.client, 0, 1000)
			args := append(r.secure(r.broker.Certificate, c.password), "--until-end", "--delivery", c.delivery)
			p := s.start([]string{"BROKER_PASSWORD=" + testbed.KafkaPassword}, args...)
			s.finish(p)
			s.requireOnce(1000)
			if strings.Contains(p.output(), testbed.KafkaPassword) {
				t.Error("the password is printed")
			}
		})
	}
}

func (r rig) testRefusals(t *testing.T) {
	const wrongPassword = "not-the-password"
	s, closed := r.newStream(t), fmt.Sprint("127.0.0.1:", testbed.FreePort(t))
	s.send(s.client, 0, 100)
	good := r.secure(r.broker.Certificate, testbed.KafkaPassword)
	for _, c := range []struct {
		name string
		args []string
		says string
	}{
		{"broker", []string{"--brokers", closed}, regexp.QuoteMeta(closed) + ".*refused"},
		{"input topic", slices.Concat(good, []string{"--input-topic", "absent"}), "topic.*absent"},
		{"output topic", []string{"--output-topic", "absent"}, "topic.*absent"},
		{"dead letter topic", []string{"--dlq-topic", "absent"}, "topic.*absent"},
		{"password", r.secure(r.broker.Certificate, wrongPassword), "(?i)authentication"},
		{"producer's password", slices.Concat(good, []string{"--producer-conf", "sasl.password=" + wrongPassword}), "(?i)authentication"},
		{"certificate", r.secure(testbed.OtherCertificate(t), testbed.KafkaPassword), "certificate"},
	} {
		start, p := time.Now(), s.start(nil, c.args...)
		code, took, text := s.wait(p), time.Since(start), p.output()
		t.Logf("wrong %s, after %.1f s: %s", c.name, took.Seconds(), text)
		if code <= 0 || !regexp.MustCompile(c.says).MatchString(text) || took > 20*time.Second {
			t.Errorf("wrong %s: exit code %d after %v; want a failure within seconds that matches %s", c.name, code, took, c.says)
		}
		if strings.Contains(text, testbed.KafkaPassword) || strings.Contains(text, wrongPassword) {
			t.Errorf("wrong %s: the password is printed", c.name)
		}
	}
	if committed := s.awaitCommitted(offsets{}); committed.sum()+s.ends(s.out).sum() > 0 {
		t.Errorf("a refused run wrote decisions or committed %v", committed)
	}
}

// testTermination stops a process while events keep coming. Just what it committed must
// be answered, so that the next run repeats nothing.
func (r rig) testTermination(t *testing.T, delivery string) {
	s := r.newStream(t)
	f := s.feed()
	// With so long an interval, at least once, only the shutdown commits.
	p := s.start(nil, "--delivery", delivery, "--flush-interval-ms", "30000", "--flush-timeout-ms", "30000")
	f.burst()
	s.await("decisions", func(context.Context) error {
		if s.ends(s.out).sum() == 0 {
			return io.EOF
		}
		return nil
	})
	s.terminate(p)
	sent := f.stop()
	s.send(s.client, sent, sent+1000)

	committed := s.awaitCommitted(offsets{})
	if committed.sum() == 0 {
		t.Fatal("nothing is committed")
	}
	s.require(before(s.expected(), committed), s.answers(), true)
	s.finish(s.start(nil, "--delivery", delivery, "--until-end"))
	s.requireOnce(sent + 1000)
}

// testTransactionalInput has aborted events and markers between events and at the very end.
func (r rig) testTransactionalInput(t *testing.T, delivery string) {
	s := r.newStream(t)
	writer := s.connect(kgo.TransactionalID(s.group + "-writer"))
	write := func(first int, outcome kgo.TransactionEndTry) {
		s.must(writer.BeginTransaction())
		s.send(writer, first, first+100)
		s.must(writer.EndTransaction(t.Context(), outcome))
	}
	write(0, kgo.TryCommit)
	write(100, kgo.TryAbort)
	write(200, kgo.TryCommit)
	s.finish(s.start(nil, "--delivery", delivery, "--until-end"))
	s.requireOnce(200)

	address := fmt.Sprint("127.0.0.1:", testbed.FreePort(t))
	p := s.start(nil, "--delivery", delivery, "--metrics-listen", address)
	write(300, kgo.TryCommit)
	write(400, kgo.TryAbort)
	// Each partition has five markers, which the broker writes after it has answered.
	s.await("the markers", func(context.Context) error {
		if n := s.ends(s.in).sum(); n < 500+5*partitions {
			return fmt.Errorf("the input ends at %d", n)
		}
		return nil
	})
	// This is lag as Kafka's own tools see it.
	s.awaitCommitted(s.ends(s.in))
	s.await("no lag in the metrics", func(context.Context) error {
		answer, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		text, err := io.ReadAll(answer.Body)
		if err == nil && len(regexp.MustCompile(`(?m)^sluice_\w*lag\w*\{.*\} 0$`).FindAll(text, -1)) != partitions {
			err = fmt.Errorf("they say %q", regexp.MustCompile(`.*lag.*`).FindAll(text, -1))
		}
		return err
	})
	s.terminate(p)
	s.requireOnce(300)
}
