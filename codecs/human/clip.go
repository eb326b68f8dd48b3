// Package human deals with values as people write and read them: names that may be
// misspelt, texts short enough for a message, and times on a wall clock. It serves
// the other packages of Sluice, and promises nothing to other programs.
package human

import (
	"strconv"
	"unicode/utf8"
)

// Clip ends a text of more than limit bytes with "...", between two characters. What
// it shortens holds none of the rest in memory.
func Clip[T string | []byte](text T, limit int) string {
	if len(text) <= limit {
		return string(text)
	}
	end := limit
	for end > max(limit-utf8.UTFMax, 0) && !utf8.RuneStart(text[end]) {
		end--
	}
	return string(text[:end]) + "..."
}

// Quote makes a user's text short and safe to print.
func Quote[T string | []byte](text T) string { return strconv.Quote(Clip(text, 80)) }
