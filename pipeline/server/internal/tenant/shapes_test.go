package tenant

import (
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestEventsInAWrapper(t *testing.T) {
	w := newWorld(t)
	w.upload("rules.yaml", `fields: {log: {type: json}}
rules: [{id: r, action: block, conditions: {sql: "n > 5 OR a[].b = 1 OR log.level = 'error'"}}]`)
	stream := spec.Stream{Name: "in", Source: connect.SourceDefinition{Type: connect.HTTP}, Format: spec.Format{Input: "csv", Records: "hits.hits"}}
	w.refused(second(w.a.PutStream(t.Context(), stream)), apierror.Invalid, "records takes events out of JSON")
	stream.Format.Input = ""
	w.ok(second(w.a.PutStream(t.Context(), stream)))
	w.ok(w.put(plain("j")))
	w.running("j", 1)

	body := []byte(`{"hits": {"hits": [
		{"n":9,"n":NaN}, {"n":[1,9]}, {"a":[{"b":0},{"b":1}]}, {"log":"{\"level\":\"error\"}"}
	]}}`)
	want := []string{"APPROVE", "BLOCK", "BLOCK", "BLOCK"}
	accepted, err := w.a.Push(t.Context(), "in", body)
	w.ok(err)
	w.equal(accepted, len(want))
	w.decided("j", want...)

	evaluation, err := w.a.Evaluate(t.Context(), "j", "hits.hits", body, false)
	w.ok(err)
	var got []string
	for _, d := range evaluation.Decisions {
		got = append(got, d.Decision)
	}
	w.equal(got, want)

	evaluation, err = w.a.Evaluate(t.Context(), "j", "", body, false)
	w.ok(err)
	w.equal(evaluation.Decisions[0].Error.Code, "WRAPPED_RECORDS")
}
