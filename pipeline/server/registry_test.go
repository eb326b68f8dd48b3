//go:build cgo && !nokafka

package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// The id 1 is another schema in the default context, and the token is renewed
// after the stream is made.
func TestKafkaStreamFindsSchemasInItsTopicsContext(t *testing.T) {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		field := "user_id"
		if r.FormValue("subject") == "payments-value" {
			field = "amount"
		}
		if r.Header.Get("Authorization") != "Bearer new" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, `{"schema":%q}`, `{"type":"record","name":"R","fields":[{"name":"`+field+`","type":"long"}]}`)
	}))
	t.Cleanup(registry.Close)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "payments"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	token := filepath.Join(t.TempDir(), "token")
	writeToken := func(text string) {
		if err := os.WriteFile(token, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	writeToken("old")

	const tenant = "/v1/tenants/acme"
	s := start(t)
	s.want(200, "PUT /v1/connections/broker", fmt.Sprintf(`{"type":"kafka","address":%q}`, cluster.ListenAddrs()[0]))
	s.want(200, "PUT /v1/connections/schemas", fmt.Sprintf(`{"type":"registry","address":%q,"settings":{"token_file":%q}}`, registry.URL, token))
	s.want(200, "PUT "+tenant, `{"grants":[{"connection":"broker"},{"connection":"schemas"}]}`)
	s.want(200, "PUT "+tenant+"/files/large.yaml", rulesAbove("large", 5))
	s.want(200, "PUT "+tenant+"/streams/in", `{"source":{"type":"kafka","connection":"broker","topic":"payments","from":"earliest"},"format":{"registry":"schemas"}}`)
	s.want(202, "PUT "+tenant+"/jobs/large", `{"streams":["in"],"rules":"large.yaml"}`)
	s.await(tenant+"/jobs/large", running(1))
	writeToken("new")

	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(producer.Close)
	if err := producer.ProduceSync(t.Context(), &kgo.Record{Topic: "payments", Value: []byte("\x00\x00\x00\x00\x01\x0e")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	status := s.await(tenant+"/jobs/large", func(s spec.JobStatus) bool { return s.Counters.Records == 1 })
	if status.Counters.Matched != 1 {
		t.Errorf("an amount of 7 did not match: %+v", status)
	}
}
