// Package suggest words the refusal of a name that is not among the valid ones.
package suggest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs/human"
)

// maxListed is the most valid names that an error spells out.
const maxListed = 16

// Unknown returns an error that says that name is no known kind of thing. It
// offers the nearest valid name if one is close, and lists them if they are few.
func Unknown(kind, name string, valid []string) error {
	message := fmt.Sprintf("unknown %s %s", kind, human.Quote(name))
	if near := human.Nearest(name, valid); near != "" {
		message += fmt.Sprintf("; did you mean %q?", near)
	}
	if len(valid) <= maxListed {
		message += " (valid: " + strings.Join(valid, ", ") + ")"
	}
	return errors.New(message)
}

// Choose returns the index of name in valid, in any case, or the error of [Unknown].
func Choose(kind, name string, valid []string) (int, error) {
	i := slices.IndexFunc(valid, func(v string) bool { return strings.EqualFold(v, name) })
	if i < 0 {
		return 0, Unknown(kind, name, valid)
	}
	return i, nil
}
