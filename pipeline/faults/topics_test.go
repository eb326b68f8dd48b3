//go:build integration

package faults

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// testTokens logs in with JSON Web Tokens that the broker checks, all but their signatures.
func (r rig) testTokens(t *testing.T) {
	s, path := r.newStream(t), filepath.Join(t.TempDir(), "token")
	s.send(s.client, 0, 100)
	start := func(claims string, args ...string) *process {
		encode := base64.RawURLEncoding.EncodeToString
		token := encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{%s"exp":%d}`, claims, time.Now().Add(time.Hour).Unix())) + "."
		s.must(os.WriteFile(path, []byte(token+"\n"), 0o600))
		return s.start(nil, append(args, "--until-end", "--brokers", r.broker.Secure, "--kafka-conf", "security.protocol=SASL_SSL",
			"--kafka-conf", "ssl.ca.location="+r.broker.Certificate, "--kafka-conf", "sasl.mechanism=OAUTHBEARER")...)
	}
	nameless := start("", "--kafka-conf", "sasl.oauthbearer.token.file="+path)
	if s.wait(nameless) != 2 || !strings.Contains(nameless.output(), "cannot log in") {
		t.Errorf("a token with no subject gives: %s", nameless.output())
	}
	s.finish(start(`"sub":"test",`, "--kafka-conf", "sasl.oauthbearer.token.file="+path,
		"--producer-conf", "sasl.oauthbearer.token.file=", "--producer-conf", "sasl.oauthbearer.token.command=cat "+path))
	s.requireOnce(100)
}

// testChangedTopic has the output topic refuse what its settings allowed when the run began:
// large batches, one large decision, and the decisions with no key.
func (r rig) testChangedTopic(t *testing.T, delivery string) {
	s := r.newStream(t)
	p := s.start(nil, "--delivery", delivery, "--keep", "n,pad")
	s.send(s.client, 0, 10)
	s.awaitCommitted(s.ends(s.in))
	_, err := s.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("20000")}, {Name: "cleanup.policy", Value: new("compact")}}, s.out)
	s.must(err)
	s.await("the new settings", func(ctx context.Context) error {
		described, err := s.admin.DescribeTopicConfigs(ctx, s.out)
		if err == nil && !slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.MaybeValue() == "compact" }) {
			err = fmt.Errorf("they are %v", described)
		}
		return err
	})
	var records []*kgo.Record
	for n := range 1000 {
		records = append(records, &kgo.Record{Key: fmt.Append(nil, n), Value: fmt.Appendf(nil, `{"n":%d}`, n)})
	}
	records[300].Key, records[301].Key, records[700].Value = nil, nil, fmt.Appendf(nil, `{"n":700,"pad":"%30000d"}`, 1)
	s.must(s.client.ProduceSync(t.Context(), records...).FirstErr())
	s.awaitCommitted(s.ends(s.in))
	s.terminate(p)

	want := s.expected()
	for _, r := range []*kgo.Record{records[300], records[301], records[700]} {
		want[place{r.Partition, r.Offset}] = fmt.Sprintf(letterContent, r.Value, s.in, r.Key)
	}
	answers := s.answers()
	for i := range answers {
		if strings.HasPrefix(answers[i].log, "dead/") {
			answers[i].log = fmt.Sprint(i) // Dead letters follow the order of the refusals.
		}
	}
	s.require(want, answers, true)
}

// testRecreatedInput makes the new topic longer than the old, so that the old offsets are valid in it.
func (r rig) testRecreatedInput(t *testing.T, delivery string) {
	s := r.newStream(t)
	p := s.start(nil, "--delivery", delivery)
	s.send(s.client, 0, 100)
	s.awaitCommitted(s.ends(s.in))
	_, err := s.admin.DeleteTopic(t.Context(), s.in)
	s.must(err)
	s.await("the new topic", func(ctx context.Context) error {
		_, err := s.admin.CreateTopic(ctx, partitions, 1, nil, s.in)
		return err
	})
	s.client = s.connect()
	s.admin = kadm.NewClient(s.client)
	s.send(s.client, 100, 1000)
	s.awaitCommitted(s.ends(s.in))
	s.terminate(p)
	contents := map[string]bool{}
	answers := s.answers()
	for _, a := range answers {
		contents[a.content] = true
	}
	if len(answers) != 1000 || len(contents) != 1000 {
		t.Errorf("1000 events have %d answers, of which %d differ", len(answers), len(contents))
	}
}
