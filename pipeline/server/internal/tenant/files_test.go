package tenant

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestDefinitionsReachOnlyUploads(t *testing.T) {
	w := newWorld(t)
	outside := filepath.Join(t.TempDir(), "list.csv")
	w.ok(os.WriteFile(outside, []byte("value\nc\n"), 0o600))
	for path, words := range map[string]string{
		outside: "absolute path", "file://" + outside: "a URL", "s3://bucket/key": "a URL", "../list.csv": ".. is not allowed", "list.csv": "no uploaded file",
	} {
		for _, rules := range []string{"lookups: {l: {type: string_set, path: %q}}\nrules: []", "plugins: {p: {path: %q}}\nrules: []"} {
			w.upload("rules.yaml", fmt.Sprintf(rules, path))
			w.refused(w.put(spec.Job{Name: "j", Settings: engine.Settings{Rules: "rules.yaml"}}), apierror.Invalid, words)
			w.refused(second(w.a.Try(t.Context(), spec.Trial{Rules: fmt.Sprintf(rules, path), Event: []byte("{}")})), apierror.Invalid, words)
		}
		w.refused(w.put(spec.Job{Name: "j", Settings: engine.Settings{Rules: path}}), apierror.Invalid, words)
		for _, format := range []spec.Format{{Schema: path}, {Descriptor: path}} {
			w.refused(second(w.a.PutStream(t.Context(), spec.Stream{Name: "s", Source: connect.SourceDefinition{Type: connect.HTTP}, Format: format})), apierror.Invalid, words)
		}
	}
}

func TestModelsNeedPermission(t *testing.T) {
	w := newWorld(t)
	w.upload("m.onnx", "no model")
	w.upload("rules.yaml", "rules: [{id: m, conditions: {model_score: {model: m, features: [x], op: gt, value: 0.5}}}]")
	job := spec.Job{Name: "j", Settings: engine.Settings{Rules: "rules.yaml", Models: map[string]string{"m": "m.onnx"}}}
	w.refused(w.put(job), apierror.Invalid, "allow_models")
	w.tenant(spec.Tenant{Name: "a", Grants: grantOut, AllowModels: true})
	w.equal(strings.Contains(w.refusal(w.put(job), apierror.Invalid, "cannot load model").Message, "allow_models"), false)

	// No runtime for models is needed to see that a revision with one loses its right to run.
	w.start(over("amount", 10))
	j, _ := w.a.jobs.get("j")
	j.mu.Lock()
	j.active.Outline.Models = true
	j.mu.Unlock()
	w.quotas(spec.Quotas{})
	w.failed("allow_models")
}

func TestAStreamPinsItsDescriptorWithItsImports(t *testing.T) {
	w := newWorld(t)
	w.upload("proto/money.proto", `syntax = "proto3"; message Money { int64 cents = 1; }`)
	w.upload("proto/shop/order.proto", `syntax = "proto3"; import "money.proto"; message Order { Money total = 1; }`)
	format := spec.Format{Descriptor: "proto/shop/order.proto", Message: "Order"}
	w.ok(second(w.a.PutStream(t.Context(), spec.Stream{Name: "in", Source: connect.SourceDefinition{Type: connect.HTTP}, Format: format})))
	w.upload("rules.yaml", over("total.cents", 9))
	w.ok(w.put(plain("j")))
	w.ok(w.a.DeleteFile("proto/money.proto"))
	w.reopen()
	// Both 10s are also newlines.
	accepted, err := w.a.Push(t.Context(), "in", []byte{10, 2, 8, 10})
	w.ok(err)
	w.equal(accepted, 1)
	w.decided("j", block)
}

func TestPushSplitsJSON(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	records := int64(0)
	for body, want := range map[string][2]int64{
		"{\"a\":1}\r\n\n{\"a\":2}":       {2, 2},
		"{\"a\":\nnot json\n{\"a\":2}\n": {3, 3},
		"{\n \"a\": [\n{\"b\":1}\n]}\n":  {1, 1},
		"[{\"a\":1},\n{\"a\":2}\n]":      {1, 2},
		"{\"a\":\n1}\n{\"a\":\n2}":       {1, 2},
		"\xff\xfe{\x00\n\x00}\x00":       {1, 1},
	} {
		accepted, err := w.a.Push(t.Context(), "in", []byte(body))
		w.ok(err)
		w.equal([]any{body, len(splitJSON([]byte(body))), accepted}, []any{body, want[0], want[1]})
		records += want[1]
		w.until("the records of "+body, func() bool { return w.status("j").Counters.Records == records })
	}
	w.equal(w.status("j").Counters.Rejected, 2)
	w.refused(second(w.a.Push(t.Context(), "in", []byte(" \n"))), apierror.Invalid, "no event")
	w.ok(w.putStream("m", connect.SourceDefinition{Type: connect.Memory, Topic: "t"}))
	w.refused(second(w.a.Push(t.Context(), "m", []byte("{}"))), apierror.Conflict, "type http")
}

func FuzzSplitJSON(f *testing.F) {
	f.Add("{\"a\":1}\n[\n")
	f.Fuzz(func(t *testing.T, body string) {
		blank := strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "")
		var joined []byte
		for _, message := range splitJSON([]byte(body)) {
			joined = append(joined, message...)
		}
		if blank.Replace(string(joined)) != blank.Replace(body) {
			t.Fatalf("%q became %q", body, joined)
		}
	})
}

func TestAChangedHTTPStreamKeepsItsEvents(t *testing.T) {
	w := newWorld(t)
	w.start(over("amount", 10))
	w.ok(second(w.a.StopJob(t.Context(), "j")))
	w.until("the stop", func() bool { return w.status("j").Runtime == spec.Stopped })
	w.push(11)
	w.ok(w.putStream("in", connect.SourceDefinition{Type: connect.HTTP, MaxBytes: 1 << 20}))
	w.ok(second(w.a.StartJob(t.Context(), "j")))
	w.decided("j", block)
}
