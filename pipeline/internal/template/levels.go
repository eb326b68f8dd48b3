package template

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// This file is about templates of topics and paths, which slashes divide into levels.

const (
	// topicField holds the topic of an MQTT message, and so is the one field that may span levels.
	topicField = "__key"

	maxLevelBytes, maxLevels = 255, 32
)

// CheckLevels says why a field's value, as JSON, cannot stand in any topic or path.
func CheckLevels(name string, value []byte) error {
	text := string(jsontext.Text(value))
	switch slashes := strings.Count(text, "/"); {
	case string(value) == "null":
		return errors.New("is missing or null")
	case value[0] == '{' || value[0] == '[':
		return errors.New("is an object or an array")
	case text == "":
		return errors.New("is empty")
	case slashes > 0 && name != topicField:
		return errors.New("holds a /")
	case slashes >= maxLevels:
		return fmt.Errorf("has more than %d levels", maxLevels)
	}
	for level := range strings.SplitSeq(text, "/") {
		switch {
		case level == "":
			return errors.New("has an empty level")
		case len(level) > maxLevelBytes:
			return fmt.Errorf("is longer than %d bytes", maxLevelBytes)
		case level[0] == '.':
			return errors.New("starts with a dot")
		// Decoders put U+FFFD in place of invalid UTF-8, so different values would share a name.
		case strings.ContainsFunc(level, func(r rune) bool { return r == utf8.RuneError || !unicode.IsGraphic(r) }):
			return errors.New("holds a control character or bytes that are no text")
		}
	}
	return nil
}

// MayMatch reports whether values that pass [CheckLevels] could make the template match a name, in which
// with wildcards + stands for a level and a last # for the rest. In doubt it says yes.
func (t *Template) MayMatch(name string, wildcards bool) bool {
	// Neither mark is valid UTF-8, so a template's own text has none.
	const oneLevel, manyLevels = "\xfe", "\xff"
	var marked string
	for _, f := range t.fields {
		mark := oneLevel
		if f.name == topicField {
			mark += manyLevels
		}
		marked += f.before + mark
	}
	rest, more := marked+t.tail, true
	for want := range strings.SplitSeq(name, "/") {
		if wildcards && want == "#" {
			return true
		}
		if !more {
			return false
		}
		var level string
		level, rest, more = strings.Cut(rest, "/")
		start, _, varies := strings.Cut(level, oneLevel)
		anything := wildcards && want == "+"
		switch {
		case strings.Contains(level, manyLevels):
			return anything || strings.HasPrefix(want, start)
		case anything, want == level:
		case !varies || !strings.HasPrefix(want, start) || !strings.HasSuffix(want, level[strings.LastIndex(level, oneLevel)+1:]):
			return false
		}
	}
	return !more
}
