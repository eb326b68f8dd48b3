package tenant

import (
	"crypto/rand"
	"encoding/json"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
)

const (
	maxFileNameBytes = 255
	// maxDefinitionBytes bounds a stream or a job, as JSON.
	maxDefinitionBytes = 256 << 10
)

// A name has no dot, so ids that join names with dots cannot collide. It has no
// capital, since some file systems ignore case.
var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

func checkName(kind, name string) error {
	if len(name) > 63 || !validName.MatchString(name) {
		return apierror.Errorf(apierror.Invalid, "%.80q is no name for a %s: use 1 to 63 of a-z, 0-9, - and _, starting with a letter or a digit", name, kind)
	}
	return nil
}

// checkDefinition checks what must hold before a definition is even recorded as failed.
func checkDefinition(kind, name string, definition any) error {
	if size := len(encode(definition)); size > maxDefinitionBytes {
		return apierror.Errorf(apierror.TooLarge, "the %s's definition has %d bytes; the limit is %d", kind, size, maxDefinitionBytes)
	}
	return checkName(kind, name)
}

func checkFileName(name string) error {
	var fault string
	switch {
	case strings.Contains(name, ":/"):
		fault = "a URL is not allowed"
	case strings.HasPrefix(name, "/"):
		fault = "an absolute path is not allowed"
	case slices.Contains(strings.Split(name, "/"), ".."):
		fault = ".. is not allowed"
	case len(name) > maxFileNameBytes:
		return apierror.Errorf(apierror.Invalid, "%.80q... is no name of an uploaded file: the limit is %d bytes", name, maxFileNameBytes)
	case name == "." || !fs.ValidPath(name):
		fault = "each part between slashes must be a name in UTF-8"
	case strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || r == '\\' || r == ':' }):
		fault = "backslashes, colons and control characters are not allowed"
	default:
		return nil
	}
	return apierror.Errorf(apierror.Invalid, "%.255q is no name of an uploaded file: %s", name, fault)
}

// newID names the folder of one life of a tenant or a stream, so that the next of that name inherits nothing.
func newID(name string) string { return name + "." + strings.ToLower(rand.Text()[:12]) }

func notFound(kind, name string) error {
	return apierror.Errorf(apierror.NotFound, "there is no %s %.255q", kind, name)
}

// encode returns a definition as JSON, in which empty and missing are the same.
func encode(definition any) string {
	text, _ := json.Marshal(definition) // Definitions hold only texts and numbers.
	return string(text)
}

func same(a, b any) bool { return encode(a) == encode(b) }
