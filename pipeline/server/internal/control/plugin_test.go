package control

import (
	"strings"
	"testing"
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
