//go:build cgo && !nokafka

package kafka_test

import (
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
)

func TestATopicStaysWithinThePrefix(t *testing.T) {
	env := connect.Env{Tenant: "a", Prefix: "a.", Connection: connect.Connection{Name: "main", Address: "127.0.0.1:1"}}
	for topic, allowed := range map[string]bool{"a.events": true, "b.events": false, "ab.events": false, "^a.*": false, "a.x,b.y": false, "": false} {
		_, inErr := kafka.Connector.NewInput(env, connect.SourceDefinition{Topic: topic})
		_, outErr := kafka.Connector.NewOutput(env, connect.SinkDefinition{Topic: topic})
		if inErr == nil != allowed || outErr == nil != allowed {
			t.Errorf("topic %q: %v, %v", topic, inErr, outErr)
		}
	}
}

func TestAConnectionCannotUndoIdsOrGuarantees(t *testing.T) {
	for name, allowed := range map[string]bool{"sasl.password": true, "client.id": false, "group.id": false, "transactional.id": false, "acks": false, "isolation.level": false} {
		err := kafka.Connector.CheckConnection(connect.Connection{Address: "127.0.0.1:1", Secrets: map[string]string{name: "hush-hush"}})
		if err == nil != allowed || err != nil && strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
