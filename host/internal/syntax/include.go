package syntax

import (
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxFiles is the most rule files that one rule set may have.
	MaxFiles        = 10_000
	maxIncludeDepth = 32
)

// Includes reaches the files that include names.
type Includes interface {
	// Find returns the paths that name, which may be a glob, stands for in the file at from.
	Find(from, name string) ([]string, error)
	Read(path string) ([]byte, error)
}

// readFiles adds a file to p.documents, after the files that it includes. It reports
// whether all could be read.
func (p *parser) readFiles(path string, src []byte, depth int) bool {
	p.seen[identity(path)] = true
	root := p.document(path, src)
	if root == nil {
		return false
	}
	m, whole := p.section(root, "a rule file", rootKeys...), true
	if depth > 0 && len(root.Content) == 0 && len(p.problems) == 0 {
		// A truncated file must not load as one that has no rules.
		p.errorf(at(root), "the file is empty; if that is meant, write rules: []")
	}
	var names []*yaml.Node
	if n := m.get("include"); n != nil && n.Kind == yaml.ScalarNode && !isNull(n) {
		names = append(names, n)
	} else {
		names = p.optionalList(n, "include")
	}
	for _, name := range names {
		whole = p.include(name, depth+1) && whole
	}
	p.documents = append(p.documents, m)
	p.file.Paths = append(p.file.Paths, path)
	return whole
}

// include reads the files that one entry of include names, but for those that have been read.
func (p *parser) include(n *yaml.Node, depth int) bool {
	name := p.name(n, "each of include")
	if name == "" || p.full() {
		return false
	}
	if p.includes == nil {
		p.errorf(at(n), "cannot include %s: no other file can be read here", quote(name))
		return false
	}
	paths, err := p.includes.Find(at(n).File, name)
	if err != nil {
		p.errorf(at(n), "cannot include %s: %v", quote(name), err)
		return false
	}
	whole := true
	for _, path := range paths {
		switch {
		case p.seen[identity(path)]:
			continue
		case depth > maxIncludeDepth:
			p.errorf(at(n), "includes are nested more than %d files deep", maxIncludeDepth)
			return false
		case len(p.seen) >= MaxFiles:
			p.errorf(at(n), "the rule set has more than %d rule files", MaxFiles)
			return false
		}
		src, err := p.includes.Read(path)
		if err != nil {
			p.errorf(at(n), "cannot include %s: %v", quote(name), err)
		}
		whole = err == nil && p.readFiles(path, src, depth) && whole
	}
	return whole
}

// identity returns one name for the different ways to write a file's path.
func identity(path string) string {
	path = strings.TrimPrefix(path, "file://")
	if full, err := filepath.Abs(path); err == nil && !strings.Contains(path, "://") {
		return full
	}
	return path
}

// definitions yields the entries of a section, such as lookups, from every file. It
// reports a name that an earlier file has, and leaves it out. What is "lookup" or the like.
func (p *parser) definitions(section, what string) func(yield func(key, value *yaml.Node) bool) {
	return func(yield func(key, value *yaml.Node) bool) {
		places := map[string]Pos{}
		for _, m := range p.documents {
			for key, value := range p.section(m.get(section), section).entries {
				first, defined := places[key.Value]
				if defined && first.File != at(key).File {
					p.errorf(at(key), "%s %s is defined twice; the first is %s", what, quote(key.Value), first.From(at(key)))
					continue
				}
				places[key.Value] = at(key)
				if !yield(key, value) {
					return
				}
			}
		}
	}
}
