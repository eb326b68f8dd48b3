package api

import (
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
)

// parameter is a part of a query, whose Type is one of JSON Schema's.
type parameter struct{ Name, Type, Doc string }

// content describes a body. Without media types there is none, and without a Type it may be anything.
type content struct {
	Media    []string
	Type     reflect.Type
	Optional bool
}

type object = map[string]any

var wildcard = regexp.MustCompile(`\{(\w+)(\.\.\.)?\}`)

// describe returns the OpenAPI 3.1 document of some routes.
func describe(table []route) ([]byte, error) {
	s := schemas{named: map[string]object{}}
	// Bodies go first, since a type that is also in a reply must be as strict as the server is.
	for _, r := range table {
		if r.body.Type != nil {
			s.request(r.body.Type)
		}
	}
	paths := map[string]object{}
	for _, r := range table {
		path := wildcard.ReplaceAllString(strings.TrimSuffix(r.path, "{$}"), "{$1}")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(r.method)] = s.operation(r)
	}
	refusal := object{"description": "A refusal or a failure.", "content": s.content(jsonOf(reflect.TypeFor[apierror.Error]()))}
	return json.MarshalIndent(object{
		"openapi": "3.1.0",
		"info": object{"title": "Sluice", "version": eval.Version, "description": "Hosts tenants' streams, jobs and files. " +
			"Each operation's security names the least role that may call it: admin may do everything, and deploy may also do what read and ingest may."},
		"paths": paths,
		"components": object{
			"schemas":         s.named,
			"responses":       object{"Error": refusal},
			"securitySchemes": object{"bearer": object{"type": "http", "scheme": "bearer"}},
		},
	}, "", "  ")
}

func (s *schemas) operation(r route) object {
	security := []object{}
	if r.role != open {
		security = append(security, object{"bearer": []string{r.role}})
	}
	responses := object{"default": object{"$ref": "#/components/responses/Error"}}
	statuses := []int{r.status}
	if slices.Contains(r.query, dryRun) {
		statuses = append(statuses, http.StatusOK)
	}
	for _, status := range statuses {
		response := object{"description": http.StatusText(status)}
		if r.reply.Media != nil {
			response["content"] = s.content(r.reply)
		}
		responses[strconv.Itoa(status)] = response
	}
	parameters := []object{}
	for _, match := range wildcard.FindAllStringSubmatch(r.path, -1) {
		p := object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}}
		if match[2] != "" {
			p["description"] = "May hold slashes."
		}
		parameters = append(parameters, p)
	}
	for _, p := range r.query {
		parameters = append(parameters, object{"name": p.Name, "in": "query", "description": p.Doc, "schema": object{"type": p.Type}})
	}
	out := object{"operationId": r.id, "summary": r.summary, "security": security, "parameters": parameters, "responses": responses}
	if r.body.Media != nil {
		out["requestBody"] = object{"required": !r.body.Optional, "content": s.content(r.body)}
	}
	return out
}

func (s *schemas) content(c content) object {
	byMedia := object{}
	for _, media := range c.Media {
		schema := object{}
		if c.Type != nil {
			schema = s.of(c.Type, false)
		}
		byMedia[media] = object{"schema": schema}
	}
	return byMedia
}
