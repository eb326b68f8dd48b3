// Package yamlfile reads the YAML files that hold no rules, strictly: test cases,
// apply files and the config file. It collects all that is wrong with a file.
package yamlfile

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host/yamltext"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
)

const maxProblems = 100

// Reader walks one file. Its methods take a nil node for a key that is absent, and
// its problems show keys but no values, which could be secrets.
type Reader struct {
	// File names the file in problems.
	File string
	// Problems are the first hundred.
	Problems []error
}

// Err joins the problems.
func (r *Reader) Err() error { return errors.Join(r.Problems...) }

// Full reports whether further problems are dropped.
func (r *Reader) Full() bool { return len(r.Problems) >= maxProblems }

// Errorf adds a problem on a line.
func (r *Reader) Errorf(line int, format string, args ...any) {
	if !r.Full() {
		r.Problems = append(r.Problems, fmt.Errorf("%s:%d: %s", r.File, line, fmt.Sprintf(format, args...)))
	}
}

// Documents returns the value of each document that has one, with no alias or merge
// key left in it. It returns none if src is not YAML.
func (r *Reader) Documents(src []byte) (roots []*yaml.Node) {
	file, fault := yamltext.Parse(src)
	if fault == nil {
		_, fault = yamltext.Expand(file.Documents, nil)
	}
	if fault != nil {
		r.Problems = append(r.Problems, fmt.Errorf("%s:%d:%d: invalid YAML: %s", r.File, fault.Line, fault.Column, fault.Cause))
		return nil
	}
	for _, document := range file.Documents {
		roots = append(roots, document.Content[0])
	}
	return roots
}

// Document returns the value of the file's one document, or nil when it is empty or broken.
func (r *Reader) Document(src []byte) *yaml.Node {
	roots := r.Documents(src)
	if len(roots) > 1 {
		r.Errorf(roots[1].Line, "a second YAML document starts here; the file holds one")
	}
	if len(roots) != 1 {
		return nil
	}
	return roots[0]
}

// Skim fills v with as much of a file as fits it, for a file whose faults another reader reports.
func Skim(src []byte, v any) {
	if file, fault := yamltext.Parse(src); fault == nil && len(file.Documents) > 0 {
		_ = file.Documents[0].Decode(v)
	}
}

// Entry is a key of a map with its value.
type Entry struct{ Key, Value *yaml.Node }

// Entries returns those of a map. What names the map in a problem.
func (r *Reader) Entries(n *yaml.Node, what string) (entries []Entry) {
	if n == nil {
		return nil
	} else if n.Kind != yaml.MappingNode {
		r.Errorf(n.Line, "%s must be a map of keys and values", what)
		return nil
	}
	have := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		switch key := pair[0]; {
		case key.Kind != yaml.ScalarNode:
			r.Errorf(key.Line, "a key must be text")
		case have[key.Value]:
			r.Errorf(key.Line, "key %q is given twice", key.Value)
		default:
			entries, have[key.Value] = append(entries, Entry{key, pair[1]}), true
		}
	}
	return entries
}

// Fields returns a map that may have only some keys, or with none any.
func (r *Reader) Fields(n *yaml.Node, what string, keys ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for _, e := range r.Entries(n, what) {
		fields[e.Key.Value] = e.Value
		if len(keys) > 0 && !slices.Contains(keys, e.Key.Value) {
			r.Errorf(e.Key.Line, "%v", suggest.Unknown("key", e.Key.Value, keys))
		}
	}
	return fields
}

// List returns the items of a list.
func (r *Reader) List(n *yaml.Node, what string) []*yaml.Node {
	if n == nil {
		return nil
	} else if n.Kind != yaml.SequenceNode {
		r.Errorf(n.Line, "%s must be a list", what)
		return nil
	}
	return n.Content
}

// Text returns a scalar as it is spelled, and reports whether there is one.
func (r *Reader) Text(n *yaml.Node, what string) (_ string, ok bool) {
	if n == nil {
		return "", false
	} else if n.Kind != yaml.ScalarNode || IsNull(n) || n.Value == "" {
		r.Errorf(n.Line, "%s must be one value, and not empty", what)
		return "", false
	}
	return n.Value, true
}

// IsNull reports whether a value is null or left out.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }
