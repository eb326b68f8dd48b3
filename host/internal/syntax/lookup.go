package syntax

import (
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
)

var (
	lookupKeys  = []string{"type", "path", "column", "encoding"}
	lookupKinds = []string{StringSet: "string_set", IntSet: "int_set", IPv4Set: "ipv4_cidr_set", CIDRSet: "cidr_set"}
)

// LookupKind is the type of a lookup's entries.
type LookupKind uint8

// The kinds of lookup.
const (
	StringSet LookupKind = iota
	IntSet
	IPv4Set
	CIDRSet
)

// Lookup declares a set that is read from a file. Pos is that of Path.
type Lookup struct {
	Pos
	Name, Path string
	Kind       LookupKind
	// Column is "" for the usual one, and Encoding nil for UTF-8.
	Column   string
	Encoding encoding.Encoding
}

func (p *parser) lookup(name string, n *yaml.Node) {
	m := p.mapping(n, "a lookup")
	p.only(m, lookupKeys)
	kind, pathNode := p.word(p.need(m, "type"), "lookup type", lookupKinds, -1), p.need(m, "path")
	path, column, named := p.name(pathNode, "path"), p.name(m.get("column"), "column"), p.encoding(m.get("encoding"))
	p.lookups[name] = nil
	if path != "" && kind >= 0 {
		p.lookups[name] = &Lookup{at(pathNode), name, path, LookupKind(kind), column, named}
		p.file.Lookups = append(p.file.Lookups, p.lookups[name])
	}
}

func (p *parser) encoding(n *yaml.Node) encoding.Encoding {
	name := p.name(n, "encoding")
	if name == "" {
		return nil
	}
	found, err := htmlindex.Get(strings.Replace(strings.ToLower(name), "latin-", "latin", 1))
	if err != nil || found == encoding.Replacement {
		p.errorf(at(n), "unknown encoding %s; give a name such as utf-8, utf-16le, windows-1252 or shift_jis", quote(name))
		return nil
	}
	return found
}

func lookupShape() shape {
	return with(object(lookupKeys, map[string]shape{
		"type":     doc("What the entries are. cidr_set takes both IP versions.", wordOf(lookupKinds...)),
		"path":     doc("A CSV file or a list of one entry on each line, relative to the rule file.", aScalar),
		"column":   doc("The header of the column to read. The default is value, or cidr for networks, or else the first column.", aScalar),
		"encoding": doc("The file's encoding, such as windows-1252. The default is UTF-8.", aScalar),
	}), required("type", "path"))
}
