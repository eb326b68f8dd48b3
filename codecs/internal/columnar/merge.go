package columnar

import (
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Merge joins the rows of structs into one record batch, matching their fields by
// name. A single struct is not copied.
func Merge(pieces []*array.Struct) arrow.RecordBatch {
	if len(pieces) == 1 {
		p := pieces[0]
		columns := make([]arrow.Array, p.NumField())
		for i := range columns {
			columns[i] = p.Field(i)
		}
		return array.NewRecordBatch(arrow.NewSchema(fieldsOf(p), nil), columns, int64(p.Len()))
	}

	var rows int
	var fields []arrow.Field
	var parts [][]arrow.Array // by column, then by piece
	named := map[string][]int{}
	for i, p := range pieces {
		rows += p.Len()
		for j, f := range fieldsOf(p) {
			// A name that a schema repeats takes one column for each use.
			free := slices.IndexFunc(named[f.Name], func(column int) bool { return parts[column][i] == nil })
			if free < 0 {
				free = len(named[f.Name])
				named[f.Name] = append(named[f.Name], len(fields))
				fields = append(fields, arrow.Field{Name: f.Name, Nullable: true, Metadata: f.Metadata})
				parts = append(parts, make([]arrow.Array, len(pieces)))
			}
			parts[named[f.Name][free]][i] = p.Field(j)
		}
	}
	columns := make([]arrow.Array, len(fields))
	for c := range columns {
		for i, part := range parts[c] {
			if part == nil {
				parts[c][i] = array.NewNull(pieces[i].Len())
			}
		}
		columns[c] = join(parts[c])
		fields[c].Type = columns[c].DataType()
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(rows))
}

func fieldsOf(s *array.Struct) []arrow.Field { return s.DataType().(*arrow.StructType).Fields() }

// join returns the values of the parts in order: as a plain array if they can be
// one, and otherwise as a dense union that has a child for each type.
func join(parts []arrow.Array) arrow.Array {
	var groups [][]arrow.Array
	groupOf := make([]int, len(parts))
	for i, part := range parts {
		g := slices.IndexFunc(groups, func(group []arrow.Array) bool {
			a, b := group[0].DataType(), part.DataType()
			return a == b || arrow.TypeEqual(a, b)
		})
		if g < 0 {
			g, groups = len(groups), append(groups, nil)
		}
		groups[g], groupOf[i] = append(groups[g], part), g
	}
	children := make([]arrow.Array, len(groups))
	for g, group := range groups {
		var err error
		if children[g], err = Concatenate(group); err != nil {
			return chain(parts)
		}
	}
	if len(children) == 1 {
		return children[0]
	}
	if len(children) > unionWidth {
		return chain(parts)
	}
	return interleave(children, parts, groupOf)
}

// unionWidth is the most children that a union can have.
const unionWidth = int(arrow.MaxUnionTypeCode) + 1

// chain joins any parts without copying their values, as a tree of unions.
func chain(parts []arrow.Array) arrow.Array {
	if len(parts) > unionWidth {
		var unions []arrow.Array
		for group := range slices.Chunk(parts, unionWidth) {
			unions = append(unions, chain(group))
		}
		return chain(unions)
	}
	childOf := make([]int, len(parts))
	for i := range childOf {
		childOf[i] = i
	}
	return interleave(parts, parts, childOf)
}

// interleave builds the dense union in which part i is the next values of child
// childOf[i].
func interleave(children, parts []arrow.Array, childOf []int) arrow.Array {
	fields := make([]arrow.Field, len(children))
	codes := make([]arrow.UnionTypeCode, len(children))
	data := make([]arrow.ArrayData, len(children))
	for i, child := range children {
		fields[i] = arrow.Field{Name: strconv.Itoa(i), Type: child.DataType(), Nullable: true}
		codes[i], data[i] = arrow.UnionTypeCode(i), child.Data()
	}
	var ids []byte
	var offsets []int32
	next := make([]int32, len(children))
	for i, part := range parts {
		child := childOf[i]
		for range part.Len() {
			ids, offsets = append(ids, byte(child)), append(offsets, next[child])
			next[child]++
		}
	}
	return array.MakeFromData(array.NewData(arrow.DenseUnionOf(fields, codes), len(ids), Wrap(nil, ids, arrow.GetBytes(offsets)), data, 0, 0))
}

// Concatenate copies arrays of one type into one. The library cannot do that for
// unions, or when the result outgrows the type's indexes or run ends.
func Concatenate(parts []arrow.Array) (_ arrow.Array, err error) {
	if len(parts) == 1 {
		return parts[0], nil
	}
	defer RecoverAs(&err)
	return array.Concatenate(parts, memory.DefaultAllocator)
}
