package confluent

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// jsonSchemas finds the properties of a JSON Schema, only to learn their tags.
type jsonSchemas struct {
	// documents holds the schema under the name "", and those that it refers to.
	documents map[string]any
}

// jsonPlace is a place in a document, as the path of its value and the reference
// that leads to its schema.
type jsonPlace struct{ path, ref string }

func checkJSONViews(schema *Schema, views *arrow.Schema) error {
	s := jsonSchemas{documents: map[string]any{}}
	if schema.Encryption.AllText || len(schema.Encryption.Tags) > 0 {
		s.add("", schema)
	}
	return CheckViews(&schema.Encryption, views, jsonPlace{"$", "#"}, s.members)
}

func (s *jsonSchemas) add(name string, schema *Schema) {
	if _, known := s.documents[name]; known {
		return
	}
	var document any
	_ = json.Unmarshal([]byte(schema.Text), &document) // What is not JSON has no tags.
	s.documents[name] = document
	for _, ref := range schema.References {
		s.add(ref.Name, ref.Schema)
	}
}

var escapePointer, unescapePointer = strings.NewReplacer("~", "~0", "/", "~1"), strings.NewReplacer("~0", "~", "~1", "/")

// resolve returns the value that a reference leads to, or nil.
func (s *jsonSchemas) resolve(ref string) any {
	name, pointer, _ := strings.Cut(ref, "#")
	value := s.documents[name]
	for _, key := range strings.Split(pointer, "/")[1:] {
		if list, ok := value.([]any); ok {
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(list) {
				return nil
			}
			value = list[i]
			continue
		}
		object, _ := value.(map[string]any)
		value = object[unescapePointer.Replace(key)]
	}
	return value
}

// expand adds to found every schema that a value, or an element of it, may have
// to fit if it fits the one at ref.
func (s *jsonSchemas) expand(found map[string]map[string]any, ref string) {
	if list, ok := s.resolve(ref).([]any); ok {
		for i := range list {
			s.expand(found, ref+"/"+strconv.Itoa(i))
		}
	}
	object, ok := s.resolve(ref).(map[string]any)
	if !ok || found[ref] != nil {
		return
	}
	found[ref] = object
	for _, key := range [...]string{"allOf", "anyOf", "oneOf", "then", "else", "items", "prefixItems"} {
		s.expand(found, ref+"/"+key)
	}
	if target, ok := object["$ref"].(string); ok {
		name, pointer, _ := strings.Cut(target, "#")
		if _, known := s.documents[name]; !known || name == "" {
			name, _, _ = strings.Cut(ref, "#")
		}
		if pointer == "" || pointer[0] == '/' {
			s.expand(found, name+"#"+pointer)
		}
	}
}

func (s *jsonSchemas) members(parent jsonPlace, name string) []Field[jsonPlace] {
	path := parent.path + "." + name
	objects := map[string]map[string]any{}
	s.expand(objects, parent.ref)
	var fields []Field[jsonPlace]
	for ref := range objects {
		f := Field[jsonPlace]{FullName: path, Type: jsonPlace{path, ref + "/properties/" + escapePointer.Replace(name)}}
		if s.resolve(f.Type.ref) == nil {
			f.Type.ref = ref + "/additionalProperties"
		}
		own := map[string]map[string]any{}
		s.expand(own, f.Type.ref)
		for _, object := range own {
			f.Tags = append(f.Tags, Strings(object["confluent:tags"])...)
			f.Text = f.Text || slices.Contains(Strings(object["type"]), "string")
		}
		fields = append(fields, f)
	}
	return fields
}

// Strings returns the text in a decoded JSON value that is text or a list.
func Strings(value any) (texts []string) {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	for _, item := range list {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}
