package api

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// schemas collects the schemas of named structs.
type schemas struct{ named map[string]object }

// request adds the type of a body, which may leave its name to the path.
func (s *schemas) request(t reflect.Type) {
	s.of(t, true)
	schema := s.named[title(t)]
	if required, ok := schema["required"].([]string); ok {
		schema["required"] = slices.DeleteFunc(required, func(key string) bool { return key == "name" })
	}
}

func title(t reflect.Type) string {
	if t.Name() == "" {
		return ""
	}
	return strings.ToUpper(t.Name()[:1]) + strings.TrimSuffix(t.Name()[1:], "Definition")
}

// of returns a schema that the caller may add to. A closed one allows no other keys.
func (s *schemas) of(t reflect.Type, closed bool) object {
	switch t {
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[json.RawMessage]():
		return object{}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem(), closed)
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.String:
		return object{"type": "string"}
	case reflect.Int, reflect.Int32, reflect.Int64:
		return object{"type": "integer", "format": "int64"}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem(), closed)}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem(), closed)}
	case reflect.Struct:
		name := title(t)
		if name == "" {
			return s.fields(t, closed)
		}
		if _, known := s.named[name]; !known {
			s.named[name] = nil // A type may hold itself.
			s.named[name] = s.fields(t, closed)
		}
		return object{"$ref": "#/components/schemas/" + name}
	}
	return object{}
}

func (s *schemas) fields(t reflect.Type, closed bool) object {
	properties, required := object{}, []string{}
	for _, f := range settings.InAPI(t) {
		property := s.of(f.Type, closed)
		if doc := strings.TrimSpace(f.Doc() + " " + connectors.Describe(t, f.APIKey)); doc != "" {
			property["description"] = doc
		}
		if valid := f.Valid(); valid != nil {
			property["enum"] = valid
		}
		properties[f.APIKey] = property
		if !strings.Contains(f.Tag.Get("json"), ",omit") {
			required = append(required, f.APIKey)
		}
	}
	schema := object{"type": "object", "properties": properties, "required": required}
	if closed {
		schema["additionalProperties"] = false
	}
	return schema
}
