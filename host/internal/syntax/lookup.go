package syntax

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

var (
	lookupKeys  = []string{"type", "path", "column", "encoding", "expires", "key", "match", "decimal"}
	lookupKinds = []string{StringSet: "string_set", IntSet: "int_set", IPv4Set: "ipv4_cidr_set", CIDRSet: "cidr_set", Table: "table"}
	matchWords  = []string{ByEquality: "exact", ByPrefix: "prefix", ByNetwork: "cidr"}
	expiresKeys = []string{"column", "unit", "format", "zone"}
)

// LookupKind is the type of a lookup's entries.
type LookupKind uint8

// The kinds of lookup.
const (
	StringSet LookupKind = iota
	IntSet
	IPv4Set
	CIDRSet
	Table
)

// KeyMatch is how a table finds a row.
type KeyMatch uint8

// The ways to match. Of several prefixes or networks the longest wins.
const (
	ByEquality KeyMatch = iota
	ByPrefix
	ByNetwork
)

// Lookup declares a set or a table that is read from a file. Pos is that of Path.
type Lookup struct {
	Pos
	Name, Path string
	Kind       LookupKind
	// Digest is the hash of its file, which the loader sets.
	Digest string
	// Column has the entries or the keys. It is "" for the usual one, and Encoding nil for UTF-8.
	Column   string
	Encoding encoding.Encoding
	// Expires names a column of times, or is "". Times says how to read it.
	Expires string
	Times   timestamp.Hint

	// The rest is for a table. Decimal is the decimal mark of its numbers, or 0 if they are to tell.
	Match   KeyMatch
	Decimal byte
	// Columns are those that some [Cell] reads.
	Columns []Column
}

// Column is a column of a table, with its first use.
type Column struct {
	Pos
	Name, Rule string
}

// IsTable reports whether a lookup holds more than its entries.
func (l *Lookup) IsTable() bool { return l.Kind == Table || l.Expires != "" }

// HoldsNetworks reports whether a lookup is asked for addresses.
func (l *Lookup) HoldsNetworks() bool {
	return l.Kind == IPv4Set || l.Kind == CIDRSet || l.Match == ByNetwork
}

// Place returns the index of a name in Columns, or -1.
func (l *Lookup) Place(column string) int {
	return slices.IndexFunc(l.Columns, func(c Column) bool { return c.Name == column })
}

func (p *parser) lookup(name string, n *yaml.Node) {
	m := p.mapping(n, "a lookup")
	p.only(m, lookupKeys)
	before := len(p.problems)
	kind, path := p.word(p.need(m, "type"), "lookup type", lookupKinds, -1), p.need(m, "path")
	l := &Lookup{
		Name: name, Path: p.name(path, "path"), Kind: LookupKind(kind), Column: p.name(p.either(m, "column", "key"), "column"),
		Encoding: p.encoding(m.get("encoding")), Match: KeyMatch(p.word(m.get("match"), "match", matchWords, 0)),
	}
	l.Decimal = [...]byte{0, '.', ','}[1+p.word(m.get("decimal"), "decimal mark", []string{".", ","}, -1)]
	p.expires(l, m.get("expires"))
	for key := range m.entries {
		switch {
		case kind < 0:
		case l.Kind == Table && key.Value == "column":
			p.errorf(at(key), "a table names the column of its keys with key; rules name the others, as %s[...].column", printable(name))
		case l.Kind != Table && slices.Contains([]string{"key", "match", "decimal"}, key.Value):
			p.errorf(at(key), "only a table takes %s; a set names its column with column", key.Value)
		}
	}
	p.lookups[name] = nil
	if l.Path != "" && kind >= 0 && len(p.problems) == before {
		l.Pos, p.lookups[name] = at(path), l
		p.file.Lookups = append(p.file.Lookups, l)
	}
}

// expires reads the name of a column, or a map that has it beside the keys of a time's hint.
func (p *parser) expires(l *Lookup, n *yaml.Node) {
	if n != nil && n.Kind == yaml.MappingNode {
		m := p.section(n, "expires", expiresKeys...)
		n, l.Times = p.need(m, "column"), p.timeHint(&Hint{}, m, false)
	}
	l.Expires, l.Times.NeedsZone = p.name(n, "expires"), p.file.zoned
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
		"type":     doc("What the entries are. cidr_set takes both IP versions. A table is read as NAME[key].column.", wordOf(lookupKinds...)),
		"path":     doc("A CSV file or a list of one entry on each line, relative to the rule file.", aScalar),
		"column":   doc("The header of the column to read. The default is value, or cidr for networks, or else the first column.", aScalar),
		"encoding": doc("The file's encoding, such as windows-1252. The default is UTF-8.", aScalar),
		"expires": doc("The header of a column of times. From its time on, an entry is absent.", shape{"anyOf": []shape{aScalar, with(object(expiresKeys, map[string]shape{
			"column": doc("The header of the column.", aScalar),
			"unit":   doc("What its numbers count since 1970.", wordOf(spellings(timeUnits)...)),
			"format": doc("A strptime pattern for its text, such as %d/%m/%Y.", aScalar),
			"zone":   doc("The IANA zone of values that name none.", aScalar),
		}), required("column"))}}),
		"key":     doc("The header of the column that holds a table's keys. The default is the first column.", aScalar),
		"match":   doc("How a table finds a row. Of several prefixes or networks the longest wins. The default is exact.", wordOf(matchWords...)),
		"decimal": doc("The decimal mark of a table's numbers, where they do not tell it.", shape{"enum": []string{".", ","}}),
	}), required("type", "path"))
}
