//go:build integration

package server_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// The function spin never returns. The function burn uses nearly all its fuel and then
// answers.
const spinningRules = `schema_version: "2.1"
plugins:
  slow: {path: spin.wasm, on_error: no_match}
ruleset:
  name: spinning
  rules:
    - {id: slow, conditions: {wasm: {plugin: slow, function: %s, args: [amount]}}}
`

func TestAQuietTenantFinishesWhileAnothersPluginsSpin(t *testing.T) {
	const (
		noisy   = "/v1/tenants/noisy"
		backlog = 40_000
		// Each round waits for its decisions, so it queues behind the plugins afresh.
		rounds = 40
	)
	p := serve(t, testbed.Build(t, "-ldflags=-w"), t.TempDir())
	quiet := p.furnish("quiet", "pay")
	p.want(200, "PUT "+noisy, `{}`)
	p.want(200, "PUT "+noisy+"/files/spin.wasm", string(testbed.Run(t, "wat2wasm", "--output=-", "testdata/spin.wat")))
	p.want(200, "PUT "+noisy+"/streams/events", `{"source":{"type":"http"}}`)
	var burners []string
	for i, function := range []string{"burn", "burn", "spin", "burn", "burn", "spin"} {
		job := fmt.Sprint(noisy, "/jobs/", function, i)
		p.want(200, "PUT "+noisy+"/files/"+function+".yaml", fmt.Sprintf(spinningRules, function))
		p.want(202, "PUT "+job, fmt.Sprintf(`{"streams":["events"],"rules":"%s.yaml"}`, function))
		p.await(job, running(1))
		if function == "burn" {
			burners = append(burners, job)
		}
	}
	for i := 0; i < backlog; i += 1000 {
		var events strings.Builder
		for amount := range 1000 {
			fmt.Fprintf(&events, `{"amount":%d}`+"\n", i+amount)
		}
		p.want(200, "POST "+noisy+"/streams/events/events", events.String())
	}
	burnt := func() (rows int64) {
		for _, job := range burners {
			rows += p.await(job, running(1)).Counters.Decided
		}
		return rows
	}
	p.await(burners[0], func(s spec.JobStatus) bool { return s.Counters.Decided > 0 })

	before := burnt()
	for round := int64(1); round <= rounds; round++ {
		p.want(200, "POST "+quiet+"/streams/pay/events", strings.Repeat("{\"amount\":1}\n{\"amount\":500}\n", 250))
		p.await(quiet+"/jobs/pay", func(s spec.JobStatus) bool { return s.Counters.Decided == 500*round && s.Counters.Matched == 250*round })
	}
	after, all := burnt(), int64(backlog*len(burners))
	t.Logf("the plugins went from %d to %d of %d rows", before, after, all)
	if after > all/2 {
		t.Fatalf("the quiet tenant finished only when the plugins had done %d of %d rows", after, all)
	}
	// The plugins were at work, and not stuck.
	status := p.await(burners[0], func(spec.JobStatus) bool { return burnt() > after })
	if len(status.Warnings) > 0 {
		t.Errorf("the plugin does not answer: %q", status.Warnings)
	}
	_ = p.end(syscall.SIGKILL) // An orderly stop would wait for them.
}
