package confluent

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Encryption says what a schema's rules have its writers encrypt.
type Encryption struct {
	// Payload says that all of each payload is encrypted.
	Payload bool
	// AllText says that every field of text or bytes is, whatever its tags.
	AllText bool
	// Tags mark the encrypted fields within the schema's text.
	Tags []string
	// Names are the full names of more encrypted fields. In them ? is a character,
	// * is any within one part of a name, and ** is any at all.
	Names []string
}

// Field is a member of a type, in the terms of a schema's rules.
type Field[T comparable] struct {
	FullName string
	Tags     []string
	// Text says that the value is text or bytes, or a collection of such.
	Text bool
	Type T
}

var wildcards = strings.NewReplacer(`\*\*`, `.*`, `\*`, `[^.]*`, `\?`, `[^.]`)

func (e *Encryption) covers(fullName string, tags []string, text bool) bool {
	names := func(pattern string) bool {
		matched, _ := regexp.MatchString("^"+wildcards.Replace(regexp.QuoteMeta(pattern))+"$", fullName) // All else is quoted.
		return matched
	}
	return slices.ContainsFunc(tags, func(tag string) bool { return slices.Contains(e.Tags, tag) }) ||
		text && (e.AllText || slices.ContainsFunc(e.Names, names))
}

// CheckViews returns an error if a view reads a value that is encrypted, since a
// rule would decide on the ciphertext. members returns the fields that a name can
// lead to within a type, through any lists and unions.
func CheckViews[T comparable](e *Encryption, views *arrow.Schema, root T, members func(_ T, name string) []Field[T]) error {
	if e.Payload {
		return errors.New("it encrypts whole messages, and Sluice cannot decrypt them; read a topic that holds them decrypted")
	}
	if views == nil || !e.AllText && len(e.Tags) == 0 {
		return nil
	}
	for _, path := range appendReadPaths(nil, "", views.Fields()) {
		types := map[T]bool{root: true}
		for name := range strings.SplitSeq(path, ".") {
			next := map[T]bool{}
			for t := range types {
				for _, f := range members(t, name) {
					if e.covers(f.FullName, f.Tags, f.Text) {
						return fmt.Errorf("it encrypts the field %q, and Sluice cannot decrypt it; take that field out of the rules, or read a topic that holds it decrypted", path)
					}
					next[f.Type] = true
				}
			}
			types = next
		}
	}
	return nil
}

// appendReadPaths leaves out the views that ask only whether there is a value.
func appendReadPaths(paths []string, parent string, views []arrow.Field) []string {
	for _, view := range views {
		path := strings.Trim(parent+"."+view.Name, ".")
		switch t := view.Type.(type) {
		case *arrow.NullType:
		case *arrow.StructType:
			paths = appendReadPaths(paths, path, t.Fields())
		case arrow.ListLikeType:
			paths = appendReadPaths(paths, path, []arrow.Field{{Type: t.Elem()}})
		default:
			paths = append(paths, path)
		}
	}
	return paths
}
