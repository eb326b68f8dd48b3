package server_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	remote "github.com/sluice-rules/sluice/pipeline/server/client"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestAnApplyFileRoutesDecisionsToMemoryTopics(t *testing.T) {
	t.Parallel()
	s, dir := start(t), t.TempDir()
	for name, text := range map[string]string{"screen.yaml": rulesAbove("big", 100), "count.yaml": "rules: []", "deploy.yaml": `
tenants: [{name: a}]
tenant: a
streams:
  - {name: in, source: {type: HTTP}, format: {type: csv, header_row: 2}}
  - {name: blocked, source: {type: memory, topic: blocked}}
  - {name: rest, source: {type: memory, topic: rest}}
jobs:
  - {name: screen, streams: [in], rules: screen.yaml, sinks: [{type: memory, topic: rest, route: {BLOCK: blocked}}]}
  - {name: blocked, streams: [blocked], rules: count.yaml}
  - {name: rest, streams: [rest], rules: count.yaml}
`} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := remote.New(remote.Options{Server: s.url, Token: s.token}, io.Discard)
	if err == nil {
		defer c.Close()
		err = c.Apply(t.Context(), remote.ApplyOptions{File: filepath.Join(dir, "deploy.yaml")})
	}
	if err != nil {
		t.Fatal(err)
	}
	s.want(200, "POST /v1/tenants/a/streams/in/events", "Payments\nid,amount\na,1\nb,500\nc,2\n")
	s.await("/v1/tenants/a/jobs/screen", func(s spec.JobStatus) bool { return s.Counters.Decided == 3 })
	for job, want := range map[string]int64{"blocked": 1, "rest": 2} {
		s.await("/v1/tenants/a/jobs/"+job, func(s spec.JobStatus) bool { return s.Counters.Decided == want })
	}
}
