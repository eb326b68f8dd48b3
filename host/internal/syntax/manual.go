package syntax

import (
	"maps"
	"slices"
)

// This file holds the type and the description of each key, for Schema.

func rootShapes() map[string]shape {
	hint := map[string]shape{
		"type":            doc("How to read the field. Without it, each operator reads the type that it needs.", wordOf(spellings(hintTypes)...)),
		"nullable":        doc("With false, a missing or null value is a type mismatch.", aBoolean),
		"entity":          doc("With true, the field is read as text.", aBoolean),
		"is_entity_field": doc("The same as entity.", aBoolean),
		"values":          doc("The values that the field takes. Without a type, they make it text.", blank(listOf(aText))),
		"closed_values":   doc("The same as values.", blank(listOf(aText))),
		"unit":            doc("What a timestamp's numbers count since 1970.", wordOf(spellings(timeUnits)...)),
		"format":          doc("A strptime pattern for a timestamp's text, such as %d/%m/%Y %H:%M.", aScalar),
		"zone":            doc("The IANA zone of a timestamp's values that name none.", aScalar),
		"name":            doc("The field's dotted path.", aScalar),
	}
	fields := shape{"anyOf": []shape{
		blank(mapOf(blank(object(hintKeys[:len(hintKeys)-1], hint)))), listOf(with(object(hintKeys, hint), required("name"))),
	}}
	set := map[string]shape{
		"name":        doc("The rule set's name.", aText),
		"version":     doc("The rule set's version, which the decision log records.", aText),
		"description": doc("What the rule set is for.", aText),
		"rules":       doc("The rules. Of those that match, the one with the strongest action wins.", listOf(ref("rule"))),
	}
	root := map[string]shape{
		"schema_version": doc("The version of the rule language.", with(aText, shape{"pattern": `^[12](\.|$)`, "default": "2.1"})),
		"include":        doc("Other rule files, or globs such as teams/*.yaml, relative to this file. Their rules come before its own.", shape{"anyOf": []shape{aScalar, blank(listOf(aScalar))}}),
		"fields":         doc("Optional hints on how to read fields, by dotted path.", fields),
		"schema":         doc("The same as fields.", fields),
		"time": doc("Event time, for windows and calendar tests.", blank(object(timeKeys, map[string]shape{
			"field":            doc("The field that dates a record: a timestamp, ISO or SQL text, or a number in the unit of its hint.", aScalar),
			"zone":             doc("The IANA zone of calendar tests, such as Europe/Paris. The default is UTC.", aScalar),
			"lateness_seconds": doc("How far behind the stream a record may be and still find its history. The default is a day.", seconds(0)),
			"disorder":         doc("How far behind its own entity a record may be and still find its history. The default is the window's duration, or 5m if that is more.", duration(0)),
		}))),
		"lookups": doc("Sets and tables that are read from files, by the name that rules use.", blank(mapOf(lookupShape()))),
		"plugins": doc("WebAssembly modules, by the name that conditions use.", blank(mapOf(pluginShape()))),
		"values":  doc("Computed values, by a name that can stand wherever a field's can.", blank(mapOf(ref("condition")))),
		"outputs": doc("The names of the values that each decision lists.", blank(listOf(aScalar))),
		"decisions": doc("How matches become a decision and a risk band.", blank(object(decisionKeys, map[string]shape{
			"default":    doc("The decision when no rule wins.", with(aScalar, shape{"examples": actions})),
			"precedence": doc("Actions and labels, the weakest first.", blank(listOf(with(aScalar, shape{"examples": actions})))),
			"by_score":   doc("For an action, the final score from which it applies, as a rule with the id score.", with(blank(mapOf(aNumber)), shape{"propertyNames": wordOf(actions...)})),
			"bands": doc("The scores at which the risk bands start.", blank(object(bandKeys, map[string]shape{
				"medium": doc("The default is 40.", aNumber),
				"high":   doc("The default is 80.", aNumber),
			}))),
		}))),
		"ruleset":   doc("The rules, with their name and version.", blank(object(rulesetKeys, set))),
		"tests":     doc("Cases that sluice test runs.", blank(listOf(caseShape()))),
		"fixtures":  doc("A place for the anchors that tests use.", shape{}),
		"instances": doc("Accepted from BlazeRules files, and ignored.", shape{}),
	}
	maps.Copy(root, set)
	return root
}

func seconds(least int) shape {
	return with(anInt, shape{"minimum": least, "maximum": MaxWindowSeconds})
}

func duration(least int) shape {
	return shape{"anyOf": []shape{seconds(least), {"type": "string", "pattern": "^[0-9]+[smhd]$"}}}
}

func pluginShape() shape {
	return with(required("path"), object(pluginKeys, map[string]shape{
		"path":     doc("The .wasm file, relative to the rule file, or an s3:// URL.", aScalar),
		"sha256":   doc("The hash that the file must have.", with(aScalar, shape{"pattern": "^[0-9a-fA-F]{64}$"})),
		"config":   doc("Any value, which the plugin gets as JSON.", shape{}),
		"on_error": doc("What a failed call does to a rule that depends on it. The default is dead_letter.", wordOf(failureAnswers...)),
		"limits": doc("What the plugin may use.", blank(object(limitKeys, map[string]shape{
			"memory":        doc("A size from 64KiB to 2GiB, such as 64MiB.", aScalar),
			"fuel_per_row":  doc("The fuel that a call gets for each row.", anInt),
			"fuel_per_byte": doc("The fuel that a call gets for each byte of its arguments.", anInt),
		}))),
	}))
}

func ruleShapes() map[string]shape {
	return map[string]shape{
		"id":          doc("The rule's name in decisions. It must be unique.", aScalar),
		"conditions":  doc("The rule matches where this is true. A test of a missing value is unknown, and so is its not.", ref("condition")),
		"action":      doc("What the rule asks for. The default is flag.", wordOf(actions...)),
		"severity":    doc("Breaks ties between rules of one rank, and sets the default weight. The default is LOW.", wordOf(severities...)),
		"weight":      doc("What a match adds to the score. The default is 10, 20, 30 or 40 by severity, and 0 for approve.", aNumber),
		"label":       doc("The decision when the rule wins. The default is its action.", aScalar),
		"priority":    doc("Breaks ties between rules of one rank and severity. The highest wins.", anInt),
		"score_cap":   doc("After this rule matches, the score so far is at most this.", aNumber),
		"reason_code": doc("Listed with the matched rules. The default is the id.", aText),
		"suppress":    suppressShape(),
		"shadow":      doc("With true, matches are counted and change no decision.", aBoolean),
		"enabled":     doc("With false, the rule is checked and not run.", aBoolean),
		"name":        doc("A title for people.", aText),
		"description": doc("Why the rule exists.", aText),
		"tags":        doc("Words to group rules by.", blank(listOf(aText))),
		"version":     doc("Accepted from BlazeRules files, and ignored.", aText),
	}
}

func conditionShapes(element bool) map[string]shape {
	self := ref("condition")
	if element {
		self = ref("elementCondition")
	}
	value := shape{"anyOf": []shape{aScalar, listOf(aScalar)}}
	test := map[string]shape{
		"op":          doc("How to test the number.", ref("numberOperator")),
		"value":       doc("What to compare with. A quoted value is text.", value),
		"values":      doc("The same as value, for a list.", value),
		"other_field": doc("A field to compare with, in place of value.", aScalar),
	}
	block := func(form string, shapes map[string]shape, demands ...shape) shape {
		maps.Copy(shapes, test)
		return with(object(slices.Concat(blockKeys[form], testKeys), shapes), shape{"allOf": demands})
	}
	quantifier := with(required("where"), object(quantifierKeys, map[string]shape{
		"path":  doc("The array's field.", aScalar),
		"where": doc(`A condition on one element. Its fields start at the element, and "." is the element itself.`, ref("elementCondition")),
	}))
	if !element {
		quantifier = with(quantifier, required(quantifierKeys...))
	}
	shapes := map[string]shape{
		"and":       doc("True when all of these are.", listOf(self)),
		"or":        doc("True when any of these is.", listOf(self)),
		"not":       doc("True when this is false. Unknown stays unknown.", self),
		"sql":       doc("A condition in SQL, such as: amount > 100 AND country IN ('SE', 'NO'). "+functionDocs(), aScalar),
		"array_any": doc("True when where is true for some element.", quantifier),
		"array_all": doc("True when where is true for every element.", quantifier),
		"window":    doc("Tests a count, sum or the like over the entity's earlier records.", block("window", windowShapes(), required("entity_field"), oneKeyOf(durationKeys...))),
		"model_score": doc("Tests the score of an ONNX model. The default op is gt.", block("model_score", map[string]shape{
			"model":        doc("The name under which the model is registered.", aScalar),
			"name":         doc("The same as model.", aScalar),
			"features":     doc("The fields that the model takes, in its order.", listOf(aScalar)),
			"output_index": doc("Which of the model's scores to test, from 0.", anInt),
			"class":        doc("The class whose probability to test.", aScalar),
		}, required("features"), oneKeyOf("model", "name"))),
		"vector_distance": doc("Measures a vector against a reference. The default op is gt.", block("vector_distance", map[string]shape{
			"dims":      doc("The fields that make up the vector.", listOf(aScalar)),
			"field":     doc("An array that is the vector, in place of dims.", aScalar),
			"reference": doc("The vector to measure against.", listOf(aNumber)),
			"metric":    doc("The measure. The default, cosine, is a similarity: 1 for the same direction.", wordOf(spellings(metrics)...)),
		}, required("reference"))),
		"wasm": doc("Calls a plugin. A function that returns a number needs op and value.", block("wasm", map[string]shape{
			"plugin":   doc("A name under plugins.", aScalar),
			"function": doc("A function of the plugin.", aScalar),
			"args":     doc("Fields, or literals such as {value: paypal}.", blank(listOf(ref("argument")))),
		}, required("plugin", "function"))),
		"field":           doc("The dotted path of the field to test.", aScalar),
		"expr":            doc("Arithmetic to test in place of field. Text is read as sql.", shape{"anyOf": []shape{aScalar, ref("operand")}}),
		"lookup":          doc("A name under lookups.", aScalar),
		"mask":            doc("The bits to test, such as 0x05.", anInt),
		"lat_field":       doc("The first point's latitude, in degrees.", aScalar),
		"lon_field":       doc("The first point's longitude, in degrees.", aScalar),
		"other_lat_field": doc("The second point's latitude, in degrees.", aScalar),
		"other_lon_field": doc("The second point's longitude, in degrees.", aScalar),
	}
	maps.Copy(shapes, patternShapes())
	maps.Copy(shapes, test)
	shapes["op"] = doc("The test.", ref("operator"))
	return shapes
}

func windowShapes() map[string]shape {
	shapes := map[string]shape{
		"entity_field":      entityShape("The field or named value, or a list of them, that names an entity, such as a card."),
		"function":          doc("What to compute. The default is count.", wordOf(aggregates...)),
		"duration":          doc("How far back to look, in event time, such as 90s, 15m, 12h or 30d.", duration(1)),
		"duration_seconds":  doc("The same as duration.", duration(1)),
		"denominator_field": doc("For ratio, the field whose sum divides that of value_field.", aScalar),
		"where":             doc("Counts only the records for which this is true.", ref("condition")),
		"min_count":         doc("With fewer counted records than this, the window is unknown.", with(anInt, shape{"minimum": 0, "maximum": maxMinCount})),
		"include_current":   doc("With true, a record counts itself too.", aBoolean),
	}
	for _, key := range valueFieldKeys {
		shapes[key] = doc("The field or named value to compute over, for every function but count.", aScalar)
	}
	return shapes
}

func argumentShape() shape {
	return shape{"anyOf": []shape{aScalar, with(oneKeyOf(argumentKeys...), object(argumentKeys, map[string]shape{
		"field":   doc("A field's dotted path.", aScalar),
		"value":   doc("A constant.", aScalar),
		"literal": doc("The same as value.", aScalar),
	}))}}
}

func arithmeticShape() shape {
	return with(required("op"), oneKeyOf("left", "args"), object(arithmeticKeys, map[string]shape{
		"op":    doc("The operation. Division by zero is unknown.", wordOf(spellings(arithmeticOps)...)),
		"left":  doc("A field, a number or more arithmetic.", ref("operand")),
		"right": doc("A field, a number or more arithmetic.", ref("operand")),
		"args":  doc("Left and right, as a list.", with(listOf(ref("operand")), shape{"minItems": 2, "maxItems": 2})),
	}))
}

// caseShape describes what the package that runs tests reads.
func caseShape() shape {
	keyed := func(shapes map[string]shape) shape { return object(slices.Collect(maps.Keys(shapes)), shapes) }
	ids := blank(listOf(aScalar))
	event := doc("The record's fields.", shape{"type": "object"})
	expect := doc("What the rules must make of the event.", keyed(map[string]shape{
		"decision":          doc("The decision.", with(aScalar, shape{"examples": actions})),
		"matched_rules":     doc("All the rules that match, but for shadow ones.", ids),
		"not_matched":       doc("Rules that must not match.", ids),
		"shadow_rules":      doc("The shadow rules that match.", ids),
		"failed_rules":      doc("All the rules that depend on a plugin or model that fails.", ids),
		"late_rules":        doc("All the rules that are unknown because their windows' history is gone.", ids),
		"mismatched_fields": doc("All the fields whose values cannot be read.", ids),
		"values":            doc("What some named values must be; null is unknown.", shape{"type": "object"}),
		"winning_rule_id":   doc("The rule that wins.", aText),
		"score":             doc("The score.", shape{}),
		"risk_band":         doc("The risk band.", wordOf("LOW", "MEDIUM", "HIGH")),
		"matched":           doc("Whether any rule but a shadow one matches.", aBoolean),
		"rejected":          doc("That the event gets no decision.", aScalar),
		"duplicate":         doc("Whether de-duplication leaves the event out.", aBoolean),
		"suppressed":        doc("All the rules whose match is suppressed.", ids),
		"timers":            doc("The rule of each timer that fires in this step.", ids),
	}))
	return with(oneKeyOf("event", "events"), keyed(map[string]shape{
		"name":        doc("What the case shows.", aScalar),
		"description": doc("More about it.", aText),
		"now":         doc("Pins the clock: RFC 3339 or epoch milliseconds.", aScalar),
		"event":       event,
		"expect":      expect,
		"events": doc("A sequence of events, which starts with empty windows.", listOf(with(oneKeyOf("event", "wait"), keyed(map[string]shape{
			"event":  event,
			"at":     doc("When the event arrives: a time, or a span after the one before, such as +30s.", aScalar),
			"wait":   doc("In place of an event: how long nothing arrives, such as 11m.", aScalar),
			"repeat": doc("How many times the event arrives.", anInt),
			"expect": expect,
		})))),
	}))
}
