package bind

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// objectPart is an object that stands for an array of one or, with a name, the values
// at that path within it.
type objectPart struct {
	source
	name string
}

// gatherLists joins the lists and lone objects that follow found into one table of elements.
func (b *Binder) gatherLists(c *Column) {
	c.Elements.Len = 0
	if objects := b.loneObjects(c); len(b.lists) > 0 || len(objects) > 0 {
		b.flatten(c, b.lists, objects)
	}
}

// loneObjects narrows b.objects to the rows that hold an object. A format may have no
// value for the object itself, but only for keys that go on from its path.
func (b *Binder) loneObjects(c *Column) []objectPart {
	if len(b.objects) == 0 {
		return nil
	}
	found, lists, rows := b.objects, len(b.lists), b.Arena.None(c.Len)
	b.path = &noPath
	for _, part := range found {
		if part.name == "" {
			rows.Add(part.rows)
			continue
		}
		member := Column{Len: c.Len, Present: b.Arena.Copy(c.Present, c.Len)}
		b.follow(&member, part.source, "")
		rows.Add(member.Present.Remove(c.Present))
	}
	b.lists = b.lists[:lists]
	if !rows.Any() {
		return nil
	}
	c.Present.Add(rows)
	for i := range found {
		found[i].rows = b.Arena.Copy(found[i].rows, c.Len).Keep(rows)
	}
	return found
}

// noteMember keeps the values of a key that goes on from the path of a lone object.
func (b *Binder) noteMember(s source, key, path string) {
	name, ok := strings.CutPrefix(key, path)
	if ok && path != "" {
		name, ok = strings.CutPrefix(name, ".")
	}
	if ok && name != "" && s.data.DataType().ID() != arrow.NULL {
		b.objects = append(b.objects, objectPart{s, name})
	}
}

func (b *Binder) flatten(c *Column, lists []source, objects []objectPart) {
	c.Lists, c.Offsets = b.Arena.None(c.Len), arena.Repeat[int32](b.Arena, 0, c.Len+1)
	starts, total := arena.Make[int32](b.Arena, c.Len), 0
	for _, s := range lists {
		c.Lists.Add(s.rows)
		for row := range s.rows.Rows() {
			start, size := listSpan(s.data, s.at(row))
			total += size
			if total > maxElements {
				panic(ErrTooLarge)
			}
			starts[row], c.Offsets[row+1] = int32(start), int32(size)
		}
	}
	for _, object := range objects {
		c.Lists.Add(object.rows)
		for row := range object.rows.Rows() {
			c.Offsets[row+1] = 1
		}
	}
	for row := range c.Len {
		c.Offsets[row+1] += c.Offsets[row]
	}
	total = int(c.Offsets[c.Len])
	b.reset(&c.Elements, total)
	for _, s := range lists {
		part := elementsOf(s)
		part.index, part.rows = arena.Make[int32](b.Arena, total), b.Arena.None(total)
		adjacent := len(lists) == 1 && len(objects) == 0 && total > 0
		for row := range s.rows.Rows() {
			for e := c.Offsets[row]; e < c.Offsets[row+1]; e++ {
				part.index[e] = starts[row] + e - c.Offsets[row]
				part.rows.Set(int(e))
				adjacent = adjacent && part.index[e] == part.index[0]+e
			}
		}
		if adjacent {
			part.start, part.index = int(part.index[0]), nil
		}
		c.Elements.parts, c.Elements.names = append(c.Elements.parts, part), append(c.Elements.names, "")
	}
	for _, object := range objects {
		part := source{data: object.data, json: object.json, index: arena.Make[int32](b.Arena, total), rows: b.Arena.None(total)}
		for row := range object.rows.Rows() {
			part.index[c.Offsets[row]] = int32(object.at(row) - object.data.Offset())
			part.rows.Set(int(c.Offsets[row]))
		}
		c.Elements.parts, c.Elements.names = append(c.Elements.parts, part), append(c.Elements.names, object.name)
	}
}

// elementsOf returns the array that holds the elements of the lists of s, with no rows yet.
func elementsOf(s source) source {
	return source{data: s.data.Children()[0], json: holdsJSON(storage(s.data.DataType()).(arrow.ListLikeType).ElemField())}
}

// followIndex adds to c what the lists of s hold at a path that starts with an index.
func (b *Binder) followIndex(c *Column, s source, path string) {
	index, rest, ok := syntax.CutIndex(path)
	if !ok {
		return
	}
	picked := elementsOf(s)
	picked.index, picked.rows = arena.Repeat[int32](b.Arena, 0, c.Len), b.Arena.None(c.Len)
	for row := range s.rows.Rows() {
		if start, size := listSpan(s.data, s.at(row)); index < size {
			picked.index[row] = int32(start + index)
			picked.rows.Set(row)
		}
	}
	if picked.rows.Any() {
		b.follow(c, picked, rest)
	}
}

// storage returns the type in which the values of a type are stored.
func storage(typ arrow.DataType) arrow.DataType {
	if ext, ok := typ.(arrow.ExtensionType); ok {
		return ext.StorageType()
	}
	return typ
}

// listSpan returns where the list at a position lies in the child array.
func listSpan(data arrow.ArrayData, at int) (start, size int) {
	switch typ := storage(data.DataType()).(type) {
	case *arrow.FixedSizeListType:
		return at * int(typ.Len()), int(typ.Len())
	case *arrow.LargeListType:
		offsets := buffer[int64](data, 1)
		return int(offsets[at]), int(offsets[at+1] - offsets[at])
	case *arrow.ListViewType:
		return int(buffer[int32](data, 1)[at]), int(buffer[int32](data, 2)[at])
	case *arrow.LargeListViewType:
		return int(buffer[int64](data, 1)[at]), int(buffer[int64](data, 2)[at])
	default:
		offsets := buffer[int32](data, 1)
		return int(offsets[at]), int(offsets[at+1] - offsets[at])
	}
}
