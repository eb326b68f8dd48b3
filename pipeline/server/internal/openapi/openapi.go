// Package openapi writes an OpenAPI 3.1 document from a list of operations and the
// Go types of their bodies.
package openapi

import (
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// JSON is the media type of most bodies.
const JSON = "application/json"

// API is what a document describes.
type API struct {
	Title, Version, Description string
	// Error is the type of every reply that is no success.
	Error      reflect.Type
	Operations []Operation
}

// Operation is a method on a path.
type Operation struct {
	// Path is a pattern of [http.ServeMux].
	ID, Method, Path, Summary string
	// Role is the least that the caller's token needs, or "" if it needs no token.
	Role        string
	Query       []Parameter
	Body, Reply Content
	// Statuses are those of success.
	Statuses []int
}

// Parameter is a part of a query, whose Type is one of JSON Schema's.
type Parameter struct{ Name, Type, Doc string }

// Content describes a body. Without media types there is none, and without a Type it may be anything.
type Content struct {
	Media    []string
	Type     reflect.Type
	Optional bool
}

type object = map[string]any

var wildcard = regexp.MustCompile(`\{(\w+)(\.\.\.)?\}`)

// Document returns the description as JSON.
func (a API) Document() ([]byte, error) {
	s := schemas{named: map[string]object{}}
	// Bodies go first, since a type that is also in a reply must be as strict as the server is.
	for _, op := range a.Operations {
		if op.Body.Type != nil {
			s.request(op.Body.Type)
		}
	}
	paths := map[string]object{}
	for _, op := range a.Operations {
		path := wildcard.ReplaceAllString(strings.TrimSuffix(op.Path, "{$}"), "{$1}")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(op.Method)] = s.operation(op)
	}
	refusal := object{"description": "A refusal or a failure.", "content": s.content(Content{Media: []string{JSON}, Type: a.Error})}
	return json.MarshalIndent(object{
		"openapi": "3.1.0",
		"info":    object{"title": a.Title, "version": a.Version, "description": a.Description},
		"paths":   paths,
		"components": object{
			"schemas":         s.named,
			"responses":       object{"Error": refusal},
			"securitySchemes": object{"bearer": object{"type": "http", "scheme": "bearer"}},
		},
	}, "", "  ")
}

func (s *schemas) operation(op Operation) object {
	security := []object{}
	if op.Role != "" {
		security = append(security, object{"bearer": []string{op.Role}})
	}
	responses := object{"default": object{"$ref": "#/components/responses/Error"}}
	for _, status := range op.Statuses {
		response := object{"description": http.StatusText(status)}
		maps.Copy(response, s.contentField(op.Reply))
		responses[strconv.Itoa(status)] = response
	}
	parameters := []object{}
	for _, match := range wildcard.FindAllStringSubmatch(op.Path, -1) {
		p := object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}}
		if match[2] != "" {
			p["description"] = "May hold slashes."
		}
		parameters = append(parameters, p)
	}
	for _, p := range op.Query {
		parameters = append(parameters, object{"name": p.Name, "in": "query", "description": p.Doc, "schema": object{"type": p.Type}})
	}
	out := object{"operationId": op.ID, "summary": op.Summary, "security": security, "parameters": parameters, "responses": responses}
	if body := s.contentField(op.Body); body != nil {
		body["required"] = !op.Body.Optional
		out["requestBody"] = body
	}
	return out
}

func (s *schemas) contentField(c Content) object {
	if len(c.Media) == 0 {
		return nil
	}
	return object{"content": s.content(c)}
}

func (s *schemas) content(c Content) object {
	content := object{}
	for _, media := range c.Media {
		schema := object{}
		if c.Type != nil {
			schema = s.of(c.Type, false)
		}
		content[media] = object{"schema": schema}
	}
	return content
}
