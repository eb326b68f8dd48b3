//go:build cgo && !nokafka

package stream_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestCrashingRowsCostNoOtherItsAnswer(t *testing.T) {
	const crashes = 300
	b := newBed(t)
	plugin, err := filepath.Abs("../testdata/plugin.wasm")
	must(t, err)
	o := b.options()
	o.Rules, o.DLQTopic = filepath.Join(t.TempDir(), "rules.yaml"), "dlq"
	must(t, os.WriteFile(o.Rules, []byte("plugins: {p: {path: "+plugin+`}}
rules:
- {id: positive, action: review, conditions: {sql: p.positive(n)}}
- {id: large, action: block, conditions: {sql: amount > 100}}`), 0o600))
	b.send(strings.Join(append(slices.Repeat([]string{`{"n":-1}`}, crashes), `{"n":1}`, `{"n":-1,"amount":500}`, `{"n":0}`), "\n"))
	equal(t, b.run(o).Rejected, crashes)
	equal(t, b.pick("out", "decision", "failed_rules"), `REVIEW -; BLOCK ["positive"]; APPROVE -`)
}
