package json

import (
	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// span is a range of a record's bytes. It is empty when there is no value.
type span struct{ start, end uint32 }

// projector validates records and writes the wanted values into columns.
//
// Records of one source mostly list the same keys in the same order. So each key
// remembers its successor, and a comparison of two words both checks the guess
// and validates the key. Guesses affect only speed.
type projector struct {
	table   *column.Table
	root    *target
	targets map[*column.Node]*target
	// keys counts the keys in all scopes.
	keys int
	// spans are where the current record has its kept values.
	spans []span

	// visit numbers the record or element being scanned, out of visits so far.
	visit, visits uint64
	// repeated says that a wanted path has occurred twice in the current record, which
	// is then scanned again with blanking set. The next three serve that scan.
	repeated, blanking bool
	repeatCopy         []byte
	objects            uint64
	lastMembers        map[*column.Node]lastMember

	scanner
}

func (d *projector) init(table *column.Table) {
	d.table = table
	d.targets = map[*column.Node]*target{nil: {}}
	d.lastMembers = map[*column.Node]lastMember{}
	d.root = d.targetOf(table.Root)
}

// record scans the value at p into a row.
func (d *projector) record(p cursor, row int) int {
	d.repeated = false
	d.nextVisit()
	return d.value(p, 0, d.root, row, 0)
}

func (d *projector) nextVisit() {
	d.visits++
	d.visit = d.visits
}

func (d *projector) targetOf(node *column.Node) *target {
	if to := d.targets[node]; to != nil {
		return to
	}
	to := &target{col: node.Column, kept: node.Kept, complex: node.Kept != nil || node.HasChildren()}
	if node.HasChildren() {
		to.fields = &scope{node: node, start: key{next: noKey}, table: make([]*key, 16)}
	}
	if to.col != nil && to.col.Elements != nil {
		to.elements = d.targetOf(to.col.Elements.Root)
	}
	d.targets[node] = to
	return to
}

// stage is how far the scan of a member has come. The assembly knows the values.
type stage int

const (
	atKey stage = iota
	atValue
	afterValue
)

// object scans an object within depth arrays and objects. Strings and numbers,
// the common values, are handled here to spare a call. This loop does everything
// that members does, and is its twin where there is no AVX2.
func (d *projector) object(p cursor, i int, sc *scope, row, depth int) int {
	if depth >= codecs.MaxDepth {
		return d.fail(i, tooDeep)
	}
	sc.visit = d.visit
	if d.blanking {
		d.blankRepeats(p, i, sc.node)
	}
	i = d.space(p, i+1)
	if p.at(i) == '}' {
		return i + 1
	}
	for k := &sc.start; ; {
		reached := atKey
		if useVectors {
			i, k, reached = members(p.base, i, sc, k, row, &d.untidy)
		}
		if reached == atKey {
			if guess := k.next; guess.startsAt(p, i) && (len(guess.text) <= 16 || guess.endsAt(p, i)) {
				k, i = guess, i+len(guess.text)
			} else {
				k, i = d.key(p, i, sc, k)
				if i == failed {
					return failed
				}
			}
			i = d.space(p, i)
		}
		if reached != afterValue && d.hasValue(&k.target, row) {
			d.repeated = true
		}
		switch c := p.at(i); {
		case reached == afterValue:
		case k.kept != nil:
			i = d.keep(p, i, &k.target, row, depth+1)
		case c == '"':
			start := i + 1
			i = p.plainEnd(start)
			if p.at(i) != '"' {
				i = d.text(p, start, i, k.col, row)
				break
			}
			if k.col != nil {
				k.col.SetText(row, p.slice(start, i))
			}
			i++
		case c > '9' || c < '-' || c == '.' || c == '/':
			i = d.value(p, i, &k.target, row, depth+1)
		case k.col != nil:
			i = d.number(p, i, k.col, row)
		default:
			i = d.skipNumber(p, i)
		}
		if i == failed {
			return failed
		}
		if p.at(i) != ',' {
			i = d.space(p, i)
			if p.at(i) == '}' {
				return i + 1
			} else if p.at(i) != ',' {
				return d.fail(i, wantObjectEnd)
			}
		}
		i = d.space(p, i+1)
	}
}

// key scans a key that was not the guess, with its colon, and corrects the guess.
func (d *projector) key(p cursor, start int, sc *scope, previous *key) (*key, int) {
	if p.at(start) != '"' {
		return nil, d.fail(start, wantKey)
	}
	end := d.skipString(p, start)
	if end == failed {
		return nil, failed
	}
	k := sc.find(p.from(start), end-start)
	if k == nil {
		k = d.learn(p.slice(start, end), sc)
	}
	// A guess skips the scan that notices untidy strings.
	if k.guessable {
		previous.next = k
	}
	end = d.space(p, end)
	if p.at(end) != ':' {
		return nil, d.fail(end, wantColon)
	}
	return k, end + 1
}

func (d *projector) learn(quoted []byte, sc *scope) *key {
	d.scratch = jsontext.AppendUnescaped(d.scratch[:0], quoted[1:len(quoted)-1])
	to := d.targetOf(sc.node.Child(d.scratch))
	if d.keys == maxKeys || len(quoted) > maxKeyBytes {
		sc.stranger = key{next: noKey, target: *to}
		return &sc.stranger
	}
	d.keys++
	k := sc.add(quoted, to)
	d.scratch = jsontext.AppendCompact(d.scratch[:0], quoted)
	k.guessable = string(d.scratch) == string(quoted)
	return k
}

// keep scans a value and records where it is.
func (d *projector) keep(p cursor, start int, to *target, row, depth int) int {
	kept := to.kept
	end := d.value(p, start, to, row, depth)
	if end != failed && p.at(start) != 'n' && d.spans[kept[0]].end == 0 {
		for _, field := range kept {
			d.spans[field] = span{uint32(start), uint32(end)}
		}
	}
	return end
}

// value scans any value within depth arrays and objects.
func (d *projector) value(p cursor, i int, to *target, row, depth int) int {
	c, col := p.at(i), to.col
	switch {
	case c == 'n':
		return d.skipLiteral(p, i, nullWord, len("null"))
	case c == '{':
		if col != nil {
			col.SetObject(row)
		}
		if to.fields != nil {
			return d.object(p, i, to.fields, row, depth)
		}
	case col == nil:
	case c == '"':
		return d.text(p, i+1, p.plainEnd(i+1), col, row)
	case isDigit(c) || c == '-' || c == 'N' || c == 'I':
		return d.number(p, i, col, row)
	case c == 't' || c == 'f':
		col.SetBool(row, c == 't')
	case c == '[' && col.SetList(row):
		if to.elements != nil {
			return d.array(p, i, col, to.elements, row, depth)
		}
		if p.at(d.space(p, i+1)) != ']' {
			col.AddElement(row)
		}
	}
	return d.skip(p, i, depth)
}

// text scans a string whose content begins at start and is plain up to i.
func (d *projector) text(p cursor, start, i int, col *column.Column, row int) int {
	if p.at(i) == '"' {
		col.SetText(row, p.slice(start, i))
		return i + 1
	}
	i = d.stringRest(p, i)
	if i != failed && col != nil {
		d.scratch = jsontext.AppendUnescaped(d.scratch[:0], p.slice(start, i-1))
		col.SetText(row, d.scratch)
	}
	return i
}

func (d *projector) array(p cursor, i int, col *column.Column, elements *target, row, depth int) int {
	if depth >= codecs.MaxDepth {
		return d.fail(i, tooDeep)
	}
	i = d.space(p, i+1)
	if p.at(i) == ']' {
		return i + 1
	}
	for outer := d.visit; ; {
		d.nextVisit()
		d.listsObjects = d.listsObjects || p.at(i) == '{'
		i = d.value(p, i, elements, col.AddElement(row), depth+1)
		if i == failed {
			return failed
		}
		i = d.space(p, i)
		switch p.at(i) {
		case ']':
			d.visit = outer
			return i + 1
		case ',':
			i = d.space(p, i+1)
		default:
			return d.fail(i, wantArrayEnd)
		}
	}
}
