//go:build cgo && !nokafka

package stream_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestWithoutAGroupEachLookSeesEverything(t *testing.T) {
	b := newBed(t)
	b.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.GroupAuthorizationFailed, Count: -1})
	b.send(approved, blocked)
	o := b.options()
	o.GroupID, o.OutputTopic = "", ""
	b.run(o)
	b.run(o)
	equal(t, pick(t, b.stdout.String(), "offset"), "0; 1; 0; 1")
}

func TestADecisionThatIsTooLargeIsADeadLetterAndTheTotalsAddUp(t *testing.T) {
	for _, delivery := range []string{"at-least-once", "exactly-once"} {
		t.Run(delivery, func(t *testing.T) {
			b := newBed(t)
			must(t, b.cluster.CreateTopic("small", 1, map[string]string{"max.message.bytes": "1000"}))
			large := fmt.Sprintf(`{"id":9,"pad":"%2000d"}`, 1)
			b.send(approved, large, broken, large+"\n"+broken, blocked)
			o := b.options()
			o.Delivery, o.OutputTopic, o.Keep, o.DLQTopic, o.DeadLetterLog = delivery, "small", []string{"*"}, "dlq", filepath.Join(t.TempDir(), "dead")
			line, err := json.Marshal(b.run(o))
			must(t, err)
			equal(t, pick(t, string(line), "emitted", "dlq_routed", "delivery_errors", "totals"),
				`2 3 0 {"records":6,"decided":4,"rejected":2,"skipped":0,"omitted":0,"undelivered":2}`)
			equal(t, b.pick("small", "offset"), "0; 4")
			equal(t, len(b.read("dlq")), 3)
			log, err := os.ReadFile(o.DeadLetterLog)
			must(t, err)
			holds(t, pick(t, string(log), "offset", "code")+";", "1 SINK_REFUSED;", "3 SINK_REFUSED;", "2 MALFORMED_JSON;", "3 MALFORMED_JSON;")
		})
	}
}

func TestNoLogIsOneOfTheRulesFiles(t *testing.T) {
	b, folder := newBed(t), t.TempDir()
	o, lookup := b.options(), filepath.Join(folder, "ids.csv")
	o.Rules, o.DeadLetterLog = filepath.Join(folder, "rules.yaml"), filepath.Join(folder, "link")
	must(t, os.WriteFile(lookup, []byte("value\na\n"), 0o600))
	must(t, os.Symlink(lookup, o.DeadLetterLog))
	must(t, os.WriteFile(o.Rules, []byte(`lookups: {ids: {type: string_set, path: ids.csv}}
rules: [{id: listed, action: block, conditions: {field: id, op: in_lookup, lookup: ids}}]`), 0o600))
	b.send(broken)
	_, err := b.try(o)
	holds(t, err, "--dead-letter-log", "is the same file as the rules' file", "ids.csv")
}
