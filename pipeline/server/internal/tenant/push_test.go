package tenant

import (
	"bytes"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
)

func TestSplitObjects(t *testing.T) {
	for body, want := range map[string]string{
		"[ {\"a\":[1]} ,\n{}]\n":      `{"a":[1]}|{}`,
		"{\n}{\"a\":\"]\"}\n[{}] [ ]": "{\n}|{\"a\":\"]\"}|{}",
		`[{},[{}]]`:                   `[{},[{}]]`,
		`[{},1]`:                      `[{},1]`,
		`[{},]`:                       `[{},]`,
		`[{} {}]`:                     `[{} {}]`,
		`[{},{}`:                      `[{},{}`,
		`{}]`:                         `{}]`,
	} {
		if got := bytes.Join(json.Split([]byte(body)), []byte("|")); string(got) != want {
			t.Errorf("%q gives %q, want %q", body, got, want)
		}
	}
}

func FuzzSplitObjects(f *testing.F) {
	f.Add(`[{"a":1}, {}] {}`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, object := range json.Split([]byte(body)) {
			if string(object) != body && (object[0] != '{' || !json.Valid(object)) {
				t.Fatalf("%q gives %q", body, object)
			}
		}
	})
}

func TestALongArrayIsPushedAsItsEvents(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	array := func(n int) []byte { return []byte("[" + strings.Repeat("{},", n-1) + `{"amount":11}]`) }
	accepted, err := w.a.Push(t.Context(), "in", array(12_000))
	w.ok(err)
	w.until("the records", func() bool { return w.status("j").Counters.Records == 12_000 })
	w.equal([]any{accepted, w.status("j").Counters.Matched}, []any{12_000, 1})
	w.refused(second(w.a.Push(t.Context(), "in", array(maxPushMessages+1))), apierror.TooLarge, "more than 1048576 events")
}
