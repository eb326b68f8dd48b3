package api

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

var jobBodies = map[string]string{
	`{"name":"a","models":{"m":"m.onnx"},"sinks":[{"qos":2,"keep":["*"]},{"qos":null}],"buffer":{"bytes":1}}`: "",

	`{"rule":"a"}`:                       `the body has an unknown key "rule"; did you mean "rules"?`,
	`{"Rules":"a"}`:                      `unknown key "Rules"`,
	`{"buffer":{"whenfull":"drop"}}`:     `buffer has an unknown key "whenfull"; did you mean "when_full"?`,
	`{"rules":"a","rules":"b"}`:          `the body has the key "rules" twice`,
	`{"models":{"m":"a","m":"b"}}`:       `models has the key "m" twice`,
	`{"models":{"m":1}}`:                 `models["m"] must be text`,
	`{"sinks":[{},{"qos":1.5}]}`:         `sinks[1].qos must be a whole number`,
	`{"sinks":[{"dead_letters":"yes"}]}`: `sinks[0].dead_letters must be true or false`,
	`{"dedupe_ttl_seconds":1e99}`:        `dedupe_ttl_seconds must be a whole number`,
	`{"streams":"a"}`:                    `streams must be a list`,
	`null`:                               `the body must be an object`,
	`[]`:                                 `the body must be an object`,
	`{} {}`:                              `at byte 4 of 5`,
	"{\"name\":\"\xff\"}":                `not UTF-8`,
	strings.Repeat("[", 100_000):         `not JSON`,
}

func TestDecodeIsStrict(t *testing.T) {
	for body, want := range jobBodies {
		if _, err := decode[spec.Job]([]byte(body)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", body, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for body := range jobBodies {
		f.Add([]byte(body[:min(len(body), 200)]))
	}
	f.Add([]byte(`{"rules":"a","event":{"any":[1,{"thing":null}]}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		agreesWithTheLibrary[spec.Job](t, body)
		agreesWithTheLibrary[spec.Trial](t, body)
	})
}

func agreesWithTheLibrary[T any](t *testing.T, body []byte) {
	got, err := decode[T](body)
	if err != nil {
		if refusal, ok := errors.AsType[*apierror.Error](err); !ok || refusal.Code != apierror.Invalid {
			t.Fatalf("bad input is an internal error: %v", err)
		}
		return
	}
	var want T
	decoder := json.NewDecoder(strings.NewReader(string(body)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&want); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v, %v", got, want, err)
	}
}
