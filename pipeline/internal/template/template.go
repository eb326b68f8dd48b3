// Package template reads text in which {name} stands for a value, and fills it so that
// no value can change the shape of the text around it.
package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// The limits of a template's source.
const (
	MaxBytes  = 64 << 10
	MaxFields = 256
)

// Syntax is that of the text around the fields.
type Syntax uint8

const (
	// Text takes a value as it is.
	Text Syntax = iota
	// Form takes a value percent-encoded.
	Form
	// JSON takes a value as escaped text within a string, and elsewhere as a JSON value.
	JSON
)

// Template is a parsed template. It is safe for concurrent use.
type Template struct {
	syntax Syntax
	fields []field
	// tail is the text after the last field.
	tail string
}

// field is a {name} with the text before it.
type field struct {
	before, name string
	// quoted says that it stands within a JSON string.
	quoted bool
}

// Parse reads a template. {{ and }} stand for braces, except in JSON's own punctuation.
// An error gives the line and the column.
func Parse(source string, syntax Syntax) (*Template, error) {
	if len(source) > MaxBytes || !utf8.ValidString(source) {
		return nil, fmt.Errorf("a template must be UTF-8 text of at most %d bytes", MaxBytes)
	}
	t := &Template{syntax: syntax}
	// shape is the source with an empty array of the same length for each field outside a string.
	shape := []byte(source)
	var text []byte
	var quoted, stringHasField bool
	for i := 0; i < len(source); i++ {
		c, rest := source[i], source[i+1:]
		punctuation := syntax == JSON && !quoted
		switch {
		case syntax == JSON && c == '"':
			if stringHasField && strings.HasPrefix(strings.TrimLeft(rest, " \t\r\n"), ":") {
				return nil, errorAt(source, i, "a key cannot hold a field, which could then replace another key")
			}
			quoted, stringHasField = !quoted, false
		case quoted && c == '\\' && rest != "":
			text = append(text, c)
			i++
		case c != '{' && c != '}', punctuation && (c == '}' || strings.IndexAny(rest, "\"} \t\r\n") == 0):
		case !punctuation && rest != "" && rest[0] == c:
			i++
		case c == '}':
			return nil, errorAt(source, i, "this } closes no field; write }} for a brace")
		default:
			name := rest[:len(rest)-len(strings.TrimLeftFunc(rest, inName))]
			if name == "" || !strings.HasPrefix(rest[len(name):], "}") {
				return nil, errorAt(source, i, "this { opens no field, which is a name of letters, digits and _.-@$[] and then }; write {{ for a brace, and JSON's keys in quotes")
			}
			if len(t.fields) == MaxFields {
				return nil, errorAt(source, i, fmt.Sprintf("a template can have %d fields", MaxFields))
			}
			if punctuation {
				copy(shape[i:], "["+strings.Repeat(" ", len(name))+"]")
			}
			t.fields = append(t.fields, field{string(text), name, quoted})
			text, stringHasField = text[:0], quoted
			i += len(name) + 1
			continue
		}
		text = append(text, source[i])
	}
	t.tail = string(text)
	if syntax == JSON {
		if fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(shape, new(json.RawMessage))); ok {
			return nil, errorAt(source, max(int(fault.Offset)-1, 0), "it is not JSON: "+fault.Error())
		}
	}
	return t, nil
}

func inName(r rune) bool {
	return unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) || strings.ContainsRune("_.-@$[]", r)
}

func errorAt(source string, offset int, problem string) error {
	before := source[:offset]
	column := utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
	return fmt.Errorf("line %d, column %d: %s", strings.Count(before, "\n")+1, column+1, problem)
}

// Names lists the fields in their order. A nil template has none.
func (t *Template) Names() (names []string) {
	if t == nil {
		return nil
	}
	for _, f := range t.fields {
		names = append(names, f.name)
	}
	return names
}

// With returns the text with the same word for every field.
func (t *Template) With(word string) string {
	var text strings.Builder
	for _, f := range t.fields {
		text.WriteString(f.before + word)
	}
	return text.String() + t.tail
}

// Append fills the template, or gives up once that has added more than limit bytes. value returns valid
// JSON. As text, null is empty, a string is what it holds, and any other value is its JSON.
func (t *Template) Append(dst []byte, limit int, value func(name string) []byte) (_ []byte, fits bool) {
	end := len(dst) + limit
	for _, f := range t.fields {
		dst = append(dst, f.before...)
		switch v := value(f.name); {
		case t.syntax == JSON && !f.quoted:
			dst = append(dst, v...)
		case string(v) == "null":
		case t.syntax == JSON:
			start := len(dst)
			dst = jsontext.AppendString(dst, jsontext.Text(v))
			dst = append(dst[:start], dst[start+1:len(dst)-1]...)
		case t.syntax == Form:
			dst = append(dst, url.QueryEscape(string(jsontext.Text(v)))...)
		default:
			dst = append(dst, jsontext.Text(v)...)
		}
		if len(dst) > end {
			return dst, false
		}
	}
	dst = append(dst, t.tail...)
	return dst, len(dst) <= end
}
