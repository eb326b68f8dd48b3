// Package column builds the Arrow columns of the row formats.
//
// A [Builder] has one [Column] for each distinct path of a schema of views. A
// decoder finds them through the trie at [Table.Root], and for each record calls
// [Table.AddRow], sets the values that it meets, and calls [Table.DropRow] if
// the record turns out to be bad. Only the newest row of a table may be set.
package column

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
)

// Builder is the table of a batch's records. Its buffers serve batch after batch.
type Builder struct {
	Table
	// Batch is what Decode returns. The format sets its Rows, and counts Skipped.
	Batch codecs.Batch

	// schema is that of the last batch, made from described.
	schema    *arrow.Schema
	described *arrow.StructType
	arrays    []arrow.Array
}

// NewBuilder returns an empty builder for views, which may be nil. The paths of
// keep get nodes in the trie, but no columns.
func NewBuilder(views *arrow.Schema, keep []string) *Builder {
	// A decoder notes where each record has each kept value.
	b := &Builder{Table: Table{Root: &Node{}, rowBytes: codecs.RecordBytes + 16*len(keep)}, Batch: codecs.Batch{Views: views}}
	if views != nil {
		for _, view := range views.Fields() {
			b.addView(b.Root.add(view.Name), view)
		}
	}
	for field, path := range keep {
		node := b.Root.add(path)
		node.Kept = append(node.Kept, field)
	}
	return b
}

// Start empties the builder for a batch, which it charges to the allowance of ctx.
// That ends the life of the batch last finished.
func (b *Builder) Start(ctx context.Context) { b.reset(codecs.AllowanceOf(ctx)) }

// Decode is [codecs.Decoder.Decode] for a format whose add gives each record of the chunk a row, or rejects it.
func (b *Builder) Decode(ctx context.Context, chunk *codecs.Chunk, add func(context.Context, *codecs.Chunk) error) (_ *codecs.Batch, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	b.Start(ctx)
	b.Batch.Bad, b.Batch.Skipped = b.Batch.Bad[:0], 0
	if err := add(ctx, chunk); err != nil {
		return nil, err
	}
	if b.Batch.Columns, err = b.Finish(); err != nil {
		return nil, err
	}
	return &b.Batch, nil
}

// Reject lists the next record as a bad one, and sets its Index. The result is valid until the next call.
func (b *Builder) Reject(bad codecs.BadRecord) *codecs.BadRecord {
	b.ChargeBad()
	bad.Index = b.Rows() + len(b.Batch.Bad)
	b.Batch.Bad = append(b.Batch.Bad, bad)
	return &b.Batch.Bad[len(b.Batch.Bad)-1]
}

// ChargeBad pays for a record that gets no row, before the decoder lists it.
func (b *Builder) ChargeBad() { b.allowance.Spend(3 * codecs.RecordBytes) }

// Follow makes AddRow give the same indexes as that of leader, which must get each row first.
func (b *Builder) Follow(leader *Builder) { b.follows, b.rowBytes, leader.follower = true, 0, &b.Table }

// Node is a path in a table's trie. It may have both a column and children.
type Node struct {
	// Column takes the value at this path. It is nil when no view names the path.
	Column *Column
	// Kept holds the indexes of the kept paths that equal this one.
	Kept []int

	children map[string]*Node
}

// Child returns the node that an object's key leads to, or nil when nothing at
// or below the key is wanted. A key with dots descends several levels.
func (n *Node) Child(key []byte) *Node {
	for more := true; more && n != nil; {
		var name []byte
		name, key, more = bytes.Cut(key, []byte{'.'})
		n = n.children[string(name)]
	}
	return n
}

// HasChildren reports whether any path goes on below this one.
func (n *Node) HasChildren() bool { return len(n.children) > 0 }

// SetObjects sets a row to an object at this path and at every one below it.
func (n *Node) SetObjects(row int) {
	if n.Column != nil {
		n.Column.SetObject(row)
	}
	for _, child := range n.children {
		child.SetObjects(row)
	}
}

func (n *Node) add(path string) *Node {
	for name := range strings.SplitSeq(path, ".") {
		if n.children == nil {
			n.children = map[string]*Node{}
		}
		if n.children[name] == nil {
			n.children[name] = &Node{}
		}
		n = n.children[name]
	}
	return n
}

// Table is a set of columns of one length: the records, or a list's elements.
type Table struct {
	// Root is the record or the element. For elements, Root.Column is the view "".
	Root *Node

	columns []*Column
	// packed counts the rows that are in runs, and rows those after them, which are in cells.
	// The batch may use window rows of cells, of which paidRows are paid for, and there are capacity.
	packed, rows, paidRows, window, capacity int
	allowance                                *codecs.Allowance
	// rowBytes is what a row costs beside its cells.
	rowBytes int
	follower *Table
	follows  bool

	// shape has the columns' types at the last finish, and is replaced when one changes.
	shape  *arrow.StructType
	list   arrow.DataType // of shape
	fields []arrow.Field
	data   []arrow.ArrayData
}

func (t *Table) addView(node *Node, view arrow.Field) {
	if node.Column == nil {
		node.Column = &Column{Name: view.Name}
		t.columns = append(t.columns, node.Column)
	}
	list, ok := view.Type.(arrow.ListLikeType)
	if !ok {
		return
	}
	if node.Column.Elements == nil {
		node.Column.Elements = &Table{Root: &Node{}}
	}
	elements := node.Column.Elements
	for _, field := range ElementViews(list) {
		target := elements.Root
		if field.Name != "" {
			target = target.add(field.Name)
		}
		elements.addView(target, field)
	}
}

// ElementViews returns the views of a list view's elements.
func ElementViews(list arrow.ListLikeType) []arrow.Field {
	if fields, ok := list.Elem().(*arrow.StructType); ok {
		return fields.Fields()
	}
	return []arrow.Field{{Type: list.Elem()}}
}

// Columns returns the column of each path, in the order of the views.
func (t *Table) Columns() []*Column { return t.columns }

// Rows returns the number of rows.
func (t *Table) Rows() int { return t.packed + t.rows }

// RowIsNull reports whether the newest row has no value in any column.
func (t *Table) RowIsNull() bool {
	return !slices.ContainsFunc(t.columns, func(c *Column) bool { return c.IsSet(t.rows - 1) })
}

// AddRow appends a row of nulls and returns the index by which to set it. That is not its
// place in the batch.
func (t *Table) AddRow() int {
	if t.rows == t.paidRows {
		t.makeRoom()
	}
	t.rows++
	return t.rows - 1
}

// grow makes the capacity that of the window. A row is written to all columns at once, so each
// starts a cache line further into a page than the last: at equal offsets they
// would compete for one set of the cache.
func (t *Table) grow() {
	const cacheLine = 64
	t.capacity = t.window
	kindStride, slotStride := t.capacity+cacheLine, t.capacity+cacheLine/8
	kinds, slots := make([]byte, kindStride*len(t.columns)), make([]uint64, slotStride*len(t.columns))
	for i, c := range t.columns {
		c.kinds = append(kinds[i*kindStride:][:0], c.kinds...)[:t.capacity]
		c.slots = append(slots[i*slotStride:][:0], c.slots...)[:t.capacity]
	}
}

// DropRow removes the newest row, with its text and its list elements.
func (t *Table) DropRow() {
	if t.rows == 0 {
		t.packed--
		for _, c := range t.columns {
			c.drop(c.packed.pop(t.packed))
		}
		return
	}
	t.rows--
	for _, c := range t.columns {
		c.drop(c.kinds[t.rows], c.slots[t.rows])
		c.kinds[t.rows], c.slots[t.rows] = kindNull, 0
	}
}

// drop removes what the column's last value holds beside its slot.
func (c *Column) drop(kind byte, slot uint64) {
	switch kind {
	case kindText:
		c.text = c.text[:len(c.text)-int(slot)]
	case kindBytes:
		c.blob = c.blob[:len(c.blob)-int(slot)]
	case kindList:
		for ; c.Elements != nil && slot > 0; slot-- {
			c.Elements.DropRow()
		}
	}
}

func (t *Table) reset(allowance *codecs.Allowance) {
	for _, c := range t.columns {
		clear(c.kinds[:t.rows])
		clear(c.slots[:t.rows])
		c.text, c.blob = c.text[:0], c.blob[:0]
		c.packed.truncate(0)
		if c.Elements != nil {
			c.Elements.reset(allowance)
		}
	}
	t.packed, t.rows, t.paidRows, t.window, t.allowance = 0, 0, 0, 0, allowance
}
