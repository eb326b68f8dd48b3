// Package settings derives flags, config keys, API keys, checks, help and completion from
// the tags of options structs. It is for the sluice command, and promises nothing to other programs.
//
// A field's tags are the one declaration of its setting:
//
//	flag      the names on the command line; the first, with underscores, is the setting's key
//	key       the places in a config file
//	json      the key in the server's API and in apply files; "-" keeps it from tenants
//	env       a variable to fall back on
//	default   the value when none is given; see [SetDefaults] for Go programs and the API
//	min, max  the range of a number, beside which zero stands for the default
//	enum      the valid values, in lower case; "a|b" makes b an alias of a, and "@name" is a [List]
//	offer     values to complete, as in enum, of a setting that takes others too
//	kind      what an error calls a value, by default the flag's words
//	help      the meaning; {WORD} stands for the value, and %s for the choices
//	doc       the meaning in the API, where help does not serve
//	is        any of: split (a list with commas), unique (no key twice), inverted (the flag
//	          is true when the field is false), argument (bare arguments set it), hidden,
//	          summed (a quota that has a use), and
//	          inline (the fields of this struct are settings, as those of an embedded one are)
package settings

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
)

// Setting is a field of an options struct. Its Index starts from the outermost struct.
type Setting struct {
	reflect.StructField
	// Flags is empty for a secret, since other users can read a command line.
	Flags, ConfigKeys []string
	// APIKey is empty for a setting that the API lacks.
	APIKey string
}

// Like is the type of a blank field that lends T's declarations to those fields of the same
// names that declare no flag. Embedding T would keep Go literals from naming them.
type Like[T any] [0]T

// Retagger is an options struct in which some settings have another default or meaning.
type Retagger interface {
	// Retag returns the tags that win over those of the fields with these names.
	Retag() map[string]reflect.StructTag
}

var declared sync.Map // from reflect.Type to []Setting

// Of returns the settings of a struct type, which the caller must not change.
func Of(t reflect.Type) []Setting {
	all, ok := declared.Load(t)
	if !ok {
		all, _ = declared.LoadOrStore(t, collect(t))
	}
	return all.([]Setting)
}

// InAPI returns the settings of a struct type that have an API key.
func InAPI(t reflect.Type) []Setting {
	return slices.DeleteFunc(slices.Clone(Of(t)), func(s Setting) bool { return s.APIKey == "" })
}

func collect(t reflect.Type) (all []Setting) {
	var lent []Setting
	for field := range t.Fields() {
		s := Setting{StructField: field}
		switch {
		case field.Name == "_":
			lent = append(lent, Of(field.Type.Elem())...)
		case field.Type.Kind() == reflect.Struct && (field.Anonymous || s.Is("inline")):
			for _, inner := range Of(field.Type) {
				inner.Index = slices.Concat(field.Index, inner.Index)
				if field.Tag.Get("json") == "-" {
					inner.APIKey = ""
				}
				all = append(all, inner)
			}
		default:
			i := slices.IndexFunc(lent, func(l Setting) bool { return l.Name == field.Name })
			if i >= 0 && field.Tag.Get("flag") == "" {
				s.Tag += " " + lent[i].Tag
			}
			s.Flags, s.ConfigKeys = s.list("flag"), s.list("key")
			key, _, _ := strings.Cut(s.Tag.Get("json"), ",")
			s.APIKey = strings.TrimPrefix(key, "-")
			all = append(all, s)
		}
	}
	if r, ok := reflect.New(t).Interface().(Retagger); ok {
		tags := r.Retag()
		for i := range all {
			// Of two tags with one name, the first counts.
			if s := &all[i]; tags[s.Name] != "" {
				s.Tag = tags[s.Name] + " " + s.Tag
				s.Flags = s.list("flag")
			}
		}
	}
	return all
}

var lists = map[string][]string{}

// List names some choices that a package's own table has, for tags to refer to as "@name".
// It is for initializing package-level variables, and returns the choices.
func List(name string, choices []string) []string {
	lists["@"+name] = choices
	return choices
}

func (s Setting) list(tag string) []string {
	text := s.Tag.Get(tag)
	if text == "" || text[0] == '@' {
		return lists[text]
	}
	return strings.Split(text, ",")
}

// Key is what a template of [codecs.Spelling] calls a setting that has a flag.
func (s Setting) Key() string { return strings.ReplaceAll(s.Flags[0], "-", "_") }

// Is reports whether the setting's "is" tag has a word.
func (s Setting) Is(word string) bool { return slices.Contains(s.list("is"), word) }

// Repeats reports whether the setting takes several values.
func (s Setting) Repeats() bool {
	return s.Type.Kind() == reflect.Slice || s.Type.Kind() == reflect.Map
}

// Valid returns every value that the setting takes, or nil if it has no such list.
func (s Setting) Valid() (names []string) {
	for _, choice := range s.list("enum") {
		names = append(names, strings.Split(choice, "|")...)
	}
	return names
}

// Choices returns the values to offer, without aliases.
func (s Setting) Choices() (names []string) {
	for _, choice := range slices.Concat(s.list("enum"), s.list("offer")) {
		name, _, _ := strings.Cut(choice, "|")
		names = append(names, name)
	}
	return names
}

// Placeholder returns the word that stands for the setting's value, such as FILE.
func (s Setting) Placeholder() string {
	_, rest, _ := strings.Cut(s.Tag.Get("help"), "{")
	word, _, _ := strings.Cut(rest, "}")
	return word
}

// Help returns the setting's meaning, with word for its placeholder.
func (s Setting) Help(word string) string {
	help := strings.Replace(s.Tag.Get("help"), "{"+s.Placeholder()+"}", word, 1)
	if choices := s.Choices(); len(choices) > 1 {
		last := len(choices) - 1
		help = strings.Replace(help, "%s", strings.Join(choices[:last], ", ")+" or "+choices[last], 1)
	}
	return help
}

// Doc returns the setting's meaning in the API, as a sentence.
func (s Setting) Doc() string {
	help := s.Help(strings.ToLower(s.Placeholder()))
	if doc := s.Tag.Get("doc"); doc != "" || help == "" {
		return doc
	}
	return strings.ToUpper(help[:1]) + help[1:] + "."
}

// Flags spells settings as the command line does.
var Flags = &codecs.Spelling{Name: func(key, value string) string {
	return strings.TrimSpace("--" + strings.ReplaceAll(key, "_", "-") + " " + value)
}}

// Unknown words the refusal of a name that is not among the valid ones.
var Unknown = suggest.Unknown
