package control

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestAPushCountsWhatTheJobDecides(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	total := 0
	for body, want := range map[string]int{
		`[{"a":[1,2]},{"b":"\",{"},{"c":"\\"}]`: 3, "{\n\"a\":{}\n}\n{\n}": 2, "[{},{}]\n[{}]": 3, "{}\n{\"a\n{}": 3, "[ ]": 0,
	} {
		accepted, err := w.a.Push(t.Context(), "in", []byte(body))
		w.ok(err)
		w.equal([]any{body, accepted}, []any{body, want})
		total += want
	}
	w.until("as many records", func() bool { return int(w.status("j").Counters.Records) == total })
}

func TestAnArrayIsChargedByItsElements(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	array := func(n int) []byte { return []byte("[" + strings.Repeat("{},", n-1) + "{}]") }
	for i, send := range []func([]byte) error{
		func(body []byte) error { return second(w.a.Push(t.Context(), "in", body)) },
		func(body []byte) error { return second(w.a.Evaluate(t.Context(), "j", "", body, false)) },
	} {
		rate := 10 + i
		w.quotas(spec.Quotas{EventsPerSecond: int64(rate)})
		w.refused(send(array(60*rate+1)), spec.TooLarge, "split it")
		w.ok(send(array(60 * rate)))
		if wait := w.refusal(send(array(1)), spec.Full, "events_per_second").RetryAfter; wait < 20*time.Second || wait > time.Minute {
			t.Errorf("a minute of the quota gives a wait of %v", wait)
		}
	}
}

func FuzzCountValues(f *testing.F) {
	f.Add([]byte(`[1,"],",[2,3],{"a":"\\"},null]`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var elements []json.RawMessage
		if got := countValues(text); json.Unmarshal(text, &elements) == nil && elements != nil && got != len(elements) {
			t.Fatalf("%q has %d elements, not %d", text, len(elements), got)
		}
	})
}
