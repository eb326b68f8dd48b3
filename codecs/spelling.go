package codecs

import "strings"

// Spelling is how a program's users write its settings. Errors and the reasons of bad
// records know a setting only by its key, such as csv_separator, so that the same
// advice can name a flag at a terminal and a JSON key in a server.
type Spelling struct {
	// Name writes a setting, with a value unless that is empty. A value in capitals,
	// such as FILE, stands for the user's own.
	Name func(key, value string) string
}

// Text fills in each {key} and {key value} of a template, which must hold no user's
// text. A nil spelling leaves them as they are, without the braces.
func (s *Spelling) Text(template string) string {
	var text strings.Builder
	for {
		before, rest, found := strings.Cut(template, "{")
		text.WriteString(before)
		if !found {
			return text.String()
		}
		var setting string
		setting, template, _ = strings.Cut(rest, "}")
		if s != nil {
			key, value, _ := strings.Cut(setting, " ")
			setting = s.Name(key, value)
		}
		text.WriteString(setting)
	}
}
