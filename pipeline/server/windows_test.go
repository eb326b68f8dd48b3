package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestWindowsKeepOwnTimesAndLossesOverARestart(t *testing.T) {
	const rules = `
time: {field: ts, lateness_seconds: 60, disorder: 1m}
rules: [{id: spent, conditions: {window: {entity_field: card, function: sum, value_field: amount, duration: 1m, op: eq, value: 0.3}}}]`
	event := func(card string, second int, amount string) string {
		return fmt.Sprintf(`{"card":%q,"ts":%d,"amount":%s}`+"\n", card, (1_700_000_000+second)*1000, amount)
	}
	var history strings.Builder
	for second := range 1000 {
		history.WriteString(event(fmt.Sprint("c", second), second, "1"))
	}
	history.WriteString(event("a", 900_000_000, "7") + event("a", 1010, "5") + event("a", 1001, "0.1") + event("a", 1000, "0.2"))

	s := start(t)
	acme := s.furnish("acme", "thing")
	job := acme + "/jobs/spent"
	s.want(200, "PUT "+acme+"/files/spent.yaml", rules)
	s.want(202, "PUT "+job, `{"streams":["thing"],"rules":"spent.yaml"}`)
	s.await(job, running(1))
	s.want(200, "POST "+acme+"/streams/thing/events", history.String())
	s.await(job, func(s spec.JobStatus) bool { return s.Counters.Decided == 1004 })
	s.want(200, "POST "+job+"/evaluate", history.String())
	s.stop()

	s = startWith(t, server.Options{DataDir: s.dir, AdminToken: adminToken})
	s.await(job, running(1))
	s.want(200, "POST "+acme+"/streams/thing/events", event("a", 1005, "0"))
	if status := s.await(job, func(s spec.JobStatus) bool { return s.Counters.Decided == 1 }); status.Counters.Matched != 1 {
		t.Errorf("the stream's windows gave %+v", status.Counters)
	}
	has(t, s.want(200, "POST "+job+"/evaluate?dry_run=true", event("a", 1005, "0")).text, `"winning_rule_id":"spent"`)
	has(t, s.want(200, "POST "+job+"/evaluate", event("c3", 4, "0")).text, `"late_rules":["spent"]`)
}
