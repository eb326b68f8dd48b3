package server_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

type operation struct {
	OperationID, Summary string
	Security             []map[string][]string
	Parameters           []struct {
		Name, In string
		Required bool
	}
	Responses map[string]struct{ Description string }
}

// operations returns those of the OpenAPI document, by "METHOD PATH".
func operations(t *testing.T, c client) map[string]operation {
	t.Helper()
	all := map[string]operation{}
	for path, item := range parse[struct {
		Paths map[string]map[string]operation
	}](t, c.with("").get("/openapi.json")).Paths {
		for method, op := range item {
			all[strings.ToUpper(method)+" "+path] = op
		}
	}
	return all
}

func TestTheOpenAPIDocumentIsSound(t *testing.T) {
	s := start(t)
	text := s.get("/openapi.json")
	testbed.Golden(t, "openapi.json", text)
	document := parse[map[string]any](t, text)
	at := func(pointer string) (value any) {
		value = document
		for key := range strings.SplitSeq(pointer, "/") {
			object, _ := value.(map[string]any)
			value = object[key]
		}
		return value
	}
	refs := regexp.MustCompile(`"\$ref": "#/([^"]*)"`).FindAllStringSubmatch(text, -1)
	for _, ref := range refs {
		if at(ref[1]) == nil {
			t.Errorf("%s points at nothing", ref[0])
		}
	}
	if at("openapi") != "3.1.0" || at("info/version") == "" || len(refs) < len(allowed) {
		t.Errorf("the document starts %.300s", text)
	}
	if enum, _ := at("components/schemas/Buffer/properties/when_full/enum").([]any); !slices.Equal(enum, []any{"block", "drop"}) {
		t.Errorf("when_full is one of %v", enum)
	}
	if required, _ := at("components/schemas/Job/required").([]any); !slices.Equal(required, []any{"rules"}) {
		t.Errorf("a job needs %v", required)
	}
	if at("components/schemas/JobInfo/properties/streams/description") == nil {
		t.Error("an embedded field lacks its description")
	}

	leastRole := map[string]string{
		"everyone": "", "admin deploy ingest read": "any", "admin deploy ingest": "ingest",
		"admin deploy read": "read", "admin deploy": "deploy", "admin": "admin",
	}
	ids := map[string]bool{"": true}
	for route, op := range operations(t, s.client) {
		if ids[op.OperationID] || op.Summary == "" || len(op.Responses) < 2 {
			t.Errorf("%s: %+v", route, op)
		}
		ids[op.OperationID] = true
		rest, role := route, ""
		for _, p := range op.Parameters {
			if p.In == "path" && (!p.Required || !strings.Contains(rest, "{"+p.Name+"}")) {
				t.Errorf("%s has the parameter %+v", route, p)
			} else if p.In == "path" {
				rest = strings.Replace(rest, "{"+p.Name+"}", "", 1)
			}
		}
		if strings.ContainsAny(rest, "{}") {
			t.Errorf("%s lacks a parameter", route)
		}
		for _, scheme := range op.Security {
			role += strings.Join(scheme["bearer"], " ")
		}
		if role != leastRole[allowed[route]] {
			t.Errorf("%s is said to need %q, but is for %s", route, role, allowed[route])
		}
	}
}
