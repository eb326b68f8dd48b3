package syntax

import "github.com/sluice-rules/sluice/host/internal/function"

const maxColumns = 1000

// Cell is a column of the row of a table that Key picks. It is null where there is no such row, or the cell is empty.
type Cell struct {
	Pos
	Lookup *Lookup
	Key    Expr
	Column string
}

// Type implements [Expr].
func (*Cell) Type() function.Type { return function.Any }

// isTable reports whether brackets after a name hold a key, and not an index of an array.
// A faulty declaration may have been that of a table.
func (p *parser) isTable(name string) bool {
	lookup, declared := p.lookups[name]
	return declared && (lookup == nil || lookup.Kind == Table)
}

// cell builds NAME[key].column. The lookup is nil if its declaration is faulty.
func (p *parser) cell(pos Pos, lookup *Lookup, key Expr, column token) Expr {
	if lookup == nil {
		return &Field{Pos: pos, Path: column.text}
	}
	if lookup.Place(column.text) < 0 {
		if len(lookup.Columns) == maxColumns {
			p.errorf(column.Pos, "the rules read more than %d columns of one table", maxColumns)
			return &Field{Pos: pos, Path: column.text}
		}
		lookup.Columns = append(lookup.Columns, Column{column.Pos, column.text, p.ruleID})
	}
	return &Cell{pos, lookup, p.textOrNumber(key), column.text}
}
