package syntax

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// shape is a JSON Schema. Those here take their keys and words from the tables
// that the parser reads, and add only types and descriptions.
type shape = map[string]any

// Schema returns the JSON Schema of rule files.
func Schema() []byte {
	root := object(rootKeys, rootShapes())
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "Sluice rule file"
	// An included file needs no rules.
	root["minProperties"] = 1
	root["definitions"] = shape{
		"rule":             with(object(ruleKeys, ruleShapes()), required("id", "conditions")),
		"condition":        orSQL(conditionShape(false)),
		"elementCondition": orSQL(conditionShape(true)),
		"operator":         operatorShape(func(*operator) bool { return true }),
		"numberOperator":   operatorShape((*operator).onNumbers),
		"argument":         argumentShape(),
		"operand":          shape{"anyOf": []shape{ref("argument"), ref("arithmetic")}},
		"arithmetic":       arithmeticShape(),
	}
	text, _ := json.MarshalIndent(root, "", "  ") // maps, lists and scalars always encode
	return append(text, '\n')
}

var (
	// The parser reads any scalar by its spelling, and numbers and booleans in quotes.
	aScalar  = shape{"type": []string{"string", "number", "boolean"}}
	aText    = shape{"type": []string{"string", "number", "boolean", "null"}}
	aNumber  = shape{"type": []string{"number", "string"}, "pattern": `^[-+]?[0-9.][-+0-9.eE]*$`}
	anInt    = shape{"type": []string{"integer", "string"}, "pattern": `^([-+]?[0-9][-+0-9.eE]*|0[xX][0-9a-fA-F]+)$`}
	aBoolean = shape{"anyOf": []shape{{"type": "boolean"}, anyCase("true", "false", "yes", "no", "on", "off", "y", "n")}}
)

func with(shapes ...shape) shape {
	all := shape{}
	for _, s := range shapes {
		maps.Copy(all, s)
	}
	return all
}

func doc(description string, s shape) shape {
	if s["$ref"] != nil { // draft 7 ignores what stands beside a reference
		s = shape{"allOf": []shape{s}}
	}
	return with(s, shape{"description": description})
}

func ref(name string) shape         { return shape{"$ref": "#/definitions/" + name} }
func required(keys ...string) shape { return shape{"required": keys} }
func listOf(item shape) shape       { return shape{"type": "array", "items": item} }
func mapOf(value shape) shape       { return shape{"type": "object", "additionalProperties": value} }
func when(test, then shape) shape   { return shape{"if": test, "then": then} }
func onlyKeys(keys ...string) shape { return shape{"propertyNames": shape{"enum": keys}} }

// blank lets a section be left empty.
func blank(s shape) shape { return with(s, shape{"type": []any{s["type"], "null"}}) }

func oneKeyOf(keys ...string) shape {
	var choices []shape
	for _, key := range keys {
		choices = append(choices, required(key))
	}
	return shape{"anyOf": choices}
}

// object allows just the given keys. One that shapes lacks takes any value.
func object(keys []string, shapes map[string]shape) shape {
	properties := shape{}
	for _, key := range keys {
		properties[key] = with(shapes[key])
	}
	return shape{"type": "object", "properties": properties, "additionalProperties": false}
}

// anyCase matches words in any case, for which JSON Schema has no flag.
func anyCase(words ...string) shape {
	var pattern strings.Builder
	for i, word := range words {
		if i > 0 {
			pattern.WriteByte('|')
		}
		for _, r := range word {
			if unicode.IsLetter(r) {
				pattern.WriteString("[" + string(unicode.ToLower(r)) + string(unicode.ToUpper(r)) + "]")
			} else {
				pattern.WriteString(regexp.QuoteMeta(string(r)))
			}
		}
	}
	return shape{"type": "string", "pattern": "^(" + pattern.String() + ")$"}
}

// wordOf offers words for completion, and accepts them in any case.
func wordOf(words ...string) shape {
	return shape{"anyOf": []shape{{"enum": words}, anyCase(words...)}}
}

func spellings[T any](choices []spelled[T]) (words []string) {
	for _, c := range choices {
		words = append(words, c.word)
	}
	return words
}

func operatorShape(wanted func(*operator) bool) shape {
	var choices []shape
	var all []string
	for i := range operators {
		if op := &operators[i]; wanted(op) {
			choices, all = append(choices, doc(op.doc, shape{"enum": op.names})), append(all, op.names...)
		}
	}
	return shape{"anyOf": append(choices, anyCase(all...))}
}

// conditionShape describes a condition on a record or, with element, on an
// element of an array, where field may be left out.
func conditionShape(element bool) shape {
	var rules []shape
	for _, form := range forms {
		keys := []string{form}
		if blockKeys[form] != nil {
			keys = append(keys, testKeys...)
		}
		rules = append(rules, when(required(form), onlyKeys(keys...)))
	}
	for f, keys := range familyKeys {
		var words []string
		for _, op := range operators {
			if op.family == family(f) {
				words = append(words, op.names...)
			}
		}
		isLeaf := shape{"required": []string{"op"}, "properties": shape{"op": anyCase(words...)}, "not": oneKeyOf(forms...)}
		rules = append(rules, when(isLeaf, with(onlyKeys(keys...), shape{"allOf": leafDemands(family(f), element)})))
	}
	return with(object(conditionKeys, conditionShapes(element)), oneKeyOf(slices.Concat(forms, []string{"op", "expr"})...), shape{"allOf": rules})
}

// orSQL lets plain text stand for a condition.
func orSQL(s shape) shape {
	return shape{"if": shape{"type": "object"}, "then": s, "else": doc("SQL. "+functionDocs(), aScalar)}
}

// blockKeys are the keys of the forms that compute a value, besides testKeys.
var blockKeys = map[string][]string{"window": windowKeys, "model_score": modelKeys, "vector_distance": vectorKeys, "wasm": callKeys}

// leafDemands asks for one key of each group that the family takes.
func leafDemands(f family, element bool) []shape {
	demands := []shape{required("op")}
	groups := [][]string{{"value", "values", "other_field", "mask", "lookup"}, {"lat_field"}, {"lon_field"}, {"other_lat_field"}, {"other_lon_field"}}
	if !element {
		groups = append(groups, []string{"field", "expr"})
	}
	for _, group := range groups {
		group = slices.DeleteFunc(group, func(key string) bool { return !slices.Contains(familyKeys[f], key) })
		if len(group) > 0 {
			demands = append(demands, oneKeyOf(group...))
		}
	}
	value := aScalar
	switch f {
	case between, timeOfDay:
		value = shape{"type": "array", "minItems": 2, "maxItems": 2}
	case member, weekday:
		value = shape{"type": "array"}
	}
	return append(demands, shape{"properties": shape{"value": value, "values": value}})
}
