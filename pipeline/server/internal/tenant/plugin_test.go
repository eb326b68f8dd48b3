package tenant

import (
	"encoding/binary"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestCrashingRowsCostNoOtherItsAnswer(t *testing.T) {
	const crashes = 300
	w := newWorld(t)
	w.withPlugin("")
	w.start(`plugins: {p: {path: p.wasm}}
rules:
- {id: positive, action: review, conditions: {sql: p.positive(n)}}
- {id: large, action: block, conditions: {sql: amount > 100}}`)
	bad := strings.Repeat(`{"n":-1}`+"\n", crashes)
	for _, events := range []string{bad, bad, bad, bad + `{"n":1}` + "\n" + `{"n":-1,"amount":500}`} {
		reply, err := w.a.Evaluate(t.Context(), "j", "", []byte(events), false)
		w.ok(err)
		w.equal(strings.Contains(reply.Decisions[crashes-1].Error.Reason, "trap"), true)
		if rest := reply.Decisions[crashes:]; len(rest) > 0 {
			w.equal([]any{rest[0].Decision, rest[1].Decision, rest[1].FailedRules}, []any{"REVIEW", "BLOCK", []string{"positive"}})
		}
	}
}

func TestARefusedCompileStops(t *testing.T) {
	sized := func(text string) string { return string(binary.AppendUvarint(nil, uint64(len(text)))) + text }
	// One function of deeply nested blocks, which would take minutes to compile.
	body := "\x00" + strings.Repeat("\x02\x40", 99_000) + strings.Repeat("\x0b", 99_001)
	w := newWorld(t)
	w.upload("p.wasm", "\x00asm\x01\x00\x00\x00\x01\x04\x01\x60\x00\x00\x03\x02\x01\x00\x0a"+sized("\x01"+sized(body)))
	w.upload("odd.yaml", "plugins: {p: {path: p.wasm}}\nrules: [{id: r, conditions: {sql: p.f(n)}}]")
	w.quotas(spec.Quotas{CompileMillis: 300})
	job := inline("j")
	job.Rules = "odd.yaml"
	w.refused(w.put(job), apierror.OverQuota, "compile_millis")
	// The compiler's folder is removed once its process has ended.
	w.until("the compiler has stopped", func() bool {
		folders, _ := filepath.Glob(filepath.Join(w.data, "plugins", "*", "*"))
		return len(folders) == 0
	})
}
