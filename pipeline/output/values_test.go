package output

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice-rules/sluice/codecs"
	jsoncodec "github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

func TestEventsGainTheOutputsAndLoseNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	must(t, os.WriteFile(path, []byte("values: {who: lower(name)}\noutputs: [who]\nrules: [{id: r, conditions: n > 1}]"), 0o600))
	rules, err := host.Load(path, host.Options{})
	must(t, err)
	defer rules.Close()
	messages, err := NewMessages(Options{Mode: Events}, NoDeadParts)
	must(t, err)
	encoder, err := messages.NewEncoder(rules, nil)
	must(t, err)
	runner := pipeline.NewRunner(pipeline.Config{Rules: func() *host.Ruleset { return rules }})
	defer runner.Close()
	chunk := &codecs.Chunk{Messages: [][]byte{[]byte(`{} {"name":"A"} {"values":1}`)}}
	must(t, runner.Decide(t.Context(), &pipeline.Work{Chunk: chunk, Format: jsoncodec.Format{}, Domain: new(pipeline.Domain)}, func(b *pipeline.Batch) error {
		var out pipeline.Output
		allocations := testing.AllocsPerRun(5, func() {
			out.Data, out.Parts = out.Data[:0], out.Parts[:0]
			must(t, encoder.Encode(b, &out))
		})
		const want = `{"values":{"who":null}}
{"name":"A","values":{"who":"a"}}
{"values":1,"_values":{"who":null}}
`
		if string(out.Data) != want || allocations > 0 {
			t.Errorf("with %v allocations:\n%s", allocations, out.Data)
		}
		return nil
	}))
}
