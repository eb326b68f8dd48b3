package server_test

import (
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestOutputsReachRepliesSamplesAndTheNextJob(t *testing.T) {
	s := start(t)
	const acme = "/v1/tenants/acme"
	const first, second = acme + "/jobs/first", acme + "/jobs/second"
	const firstJob = `{"streams":["in"],"rules":"first.yaml","sinks":[{"type":"memory","topic":"m","only":["FLAG"]}]}`
	sender := func(outputs string) string {
		return "values: {twice: 2 * n, who: lower(name), home: home}\noutputs: " + outputs + "\nrules: [{id: r, action: flag, conditions: n > 0}]"
	}
	s.want(200, "PUT "+acme, `{}`)
	s.want(200, "PUT "+acme+"/files/first.yaml", sender("[twice, who]"))
	s.want(200, "PUT "+acme+"/files/caps.csv", "who,cap\nann,5\nbo,50\n")
	s.want(200, "PUT "+acme+"/files/second.yaml", `lookups: {caps: {type: table, path: caps.csv}}
values: {all: values, key: "values.who || values.twice"}
outputs: [all]
rules: [{id: over, action: block, conditions: "values.twice > caps[values.who].cap"}]`)
	s.want(200, "PUT "+acme+"/files/typo.yaml", `rules: [{id: r, conditions: values.thrice > 1}]`)
	s.want(200, "PUT "+acme+"/streams/in", `{"source":{"type":"http"}}`)
	s.want(200, "PUT "+acme+"/streams/m", `{"source":{"type":"memory","topic":"m"}}`)
	s.want(202, "PUT "+first, firstJob)
	has(t, s.want(400, "PUT "+second, `{"streams":["m"],"rules":"typo.yaml"}`).text, "add thrice to the outputs")
	has(t, s.want(400, "PUT "+second, `{"streams":["m"],"rules":"second.yaml","dedupe_keys":["id"]}`).text, "needs the field id")
	s.want(202, "PUT "+second, `{"streams":["m"],"rules":"second.yaml","dedupe_keys":["key"]}`)
	s.await(first, running(1))
	s.await(second, running(1))

	has(t, s.want(200, "POST "+first+"/evaluate?dry_run=true", `{"n":2}`).text, `"values":{"twice":4,"who":null}`)
	s.want(200, "POST "+acme+"/streams/in/events", `{"n":0,"name":"Ann"} {"n":3,"name":"Ann"} {"n":0} {"n":3,"name":"Bo"}`)
	s.await(second, func(s spec.JobStatus) bool { return s.Counters.Decided == 2 && s.Counters.Matched == 1 })
	has(t, s.get(second+"/decisions"), `"winning_rule_id":"over","matched_rules":["over"],"values":{"all":{"twice":6,"who":"ann"}}`, `"values":{"twice":6,"who":"bo"}}`)

	s.want(200, "PUT "+acme+"/files/first.yaml", sender("[home, who, twice]"))
	s.want(202, "PUT "+first, firstJob)
	s.await(first, running(2))
	s.want(200, "POST "+acme+"/streams/in/events", `{"n":30,"name":"Bo","home":{"city":"Oslo"}}`)
	s.await(second, func(s spec.JobStatus) bool { return s.Counters.Matched == 2 })
	has(t, s.get(second+"/decisions"), `{"all":{"home":{"city":"Oslo"},"who":"bo","twice":60}}`)

	s.want(200, "PUT "+acme+"/files/first.yaml", sender("[who]"))
	has(t, s.want(400, "PUT "+first, firstJob).text, "add twice to the outputs")
}
