package avro

import (
	"encoding/json"
	"regexp"
	"strings"
)

// lenientTokens finds what Avro's libraries allow in a schema beyond JSON: Java's
// reads comments, and Python's writes a default that is not finite as a bare word.
// It matches strings too, so that it never looks inside one.
var lenientTokens = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*(?:"|\\?$)|//[^\n]*|/\*.*?(?:\*/|$)|\bNaN\b|-?\bInfinity\b`)

// strictJSON returns a schema as JSON with the same lines. Defaults play no part
// in reading, so null can stand for any.
func strictJSON(schema string) []byte {
	if text := []byte(schema); json.Valid(text) {
		return text
	}
	return []byte(lenientTokens.ReplaceAllStringFunc(schema, func(token string) string {
		switch {
		case token[0] == '"':
			return token
		case token[0] != '/':
			return "null"
		case token[1] == '*' && !strings.HasSuffix(token[2:], "*/"):
			return token
		}
		return " " + strings.Repeat("\n", strings.Count(token, "\n"))
	}))
}
