package window

import (
	"math/bits"
	"unsafe"
)

// pageItems is the most that a page holds.
const pageItems = 15

// page names a run of items in order of time: its number, and in the low four bits
// its size. The zero page is empty. A page has room for 2, 4, 8 or 16 items,
// whichever is the least that holds it, and each of those has its own numbers.
type page uint32

func (p page) size() int { return int(p & pageItems) }

func (p page) number() uint32 { return uint32(p >> 4) }

func sizeClass(size int) int { return bits.Len(uint(size-1)|1) - 1 }

// item is a bucket, which is the fold of one second, or it sums up a child: then
// it has the child's last second and the fold of all its buckets.
type item struct {
	second int64
	value  Value
	child  page
}

// word is an address in the item, for a prefetch.
func (it *item) word() *uint64 { return (*uint64)(unsafe.Pointer(&it.second)) }

// trees holds B-trees of buckets, each known by its root. To add to any second, and
// to fold any range of seconds, takes a time that grows with the logarithm of a
// tree's size. All of a tree's buckets are equally deep.
type trees struct {
	fold    Fold
	pages   [4]slab[item]
	buckets int64
}

func newTrees(fold Fold) trees {
	return trees{fold: fold, pages: [...]slab[item]{{shift: 1}, {shift: 2}, {shift: 3}, {shift: 4}}}
}

func (t *trees) items(p page) []item {
	if p == 0 {
		return nil
	}
	return t.pages[sizeClass(p.size())].run(p.number(), p.size())
}

// resize keeps the first items of a page, which it may move.
func (t *trees) resize(p *page, size int) []item {
	old := *p
	switch {
	case size == 0:
		*p = 0
	case old != 0 && sizeClass(old.size()) == sizeClass(size):
		*p = old&^pageItems | page(size)
		return t.items(*p)
	default:
		*p = page(t.pages[sizeClass(size)].take())<<4 | page(size)
		copy(t.items(*p), t.items(old))
	}
	if old != 0 {
		t.pages[sizeClass(old.size())].give(old.number())
	}
	return t.items(*p)
}

func (t *trees) place(p *page, i int, added item) {
	items := t.resize(p, p.size()+1)
	if i+1 < len(items) {
		copy(items[i+1:], items[i:])
	}
	items[i] = added
}

func (t *trees) summary(p page) item {
	sum := item{value: t.fold.empty(), child: p}
	for _, it := range t.items(p) {
		sum.second, sum.value = it.second, t.fold.combine(sum.value, it.value)
	}
	return sum
}

// add folds a value into the bucket of a second.
func (t *trees) add(root *page, second int64, v Value) {
	if right := t.insert(root, second, v); right != 0 {
		left := *root
		*root = 0
		items := t.resize(root, 2)
		items[0], items[1] = t.summary(left), t.summary(right)
	}
}

// insert is add below the root. If the page splits, it returns the later part.
func (t *trees) insert(p *page, second int64, v Value) (right page) {
	items, added := t.items(*p), item{second: second, value: v}
	i := len(items)
	for i > 0 && items[i-1].second >= second {
		i--
	}
	switch last := len(items) - 1; {
	case last >= 0 && items[last].child != 0:
		i = min(i, last)
		it := &items[i]
		split := t.insert(&it.child, second, v)
		if split == 0 {
			it.second, it.value = max(it.second, second), t.fold.combine(it.value, v)
			return 0
		}
		*it, added = t.summary(it.child), t.summary(split)
		i++
	case i <= last && items[i].second == second:
		items[i].value = t.fold.combine(items[i].value, v)
		return 0
	default:
		t.buckets++
	}
	if len(items) < pageItems {
		t.place(p, i, added)
		return 0
	}
	// Seconds that come in order leave full pages behind them.
	if i == pageItems && added.second == second {
		t.place(&right, 0, added)
		return right
	}
	const half = pageItems / 2
	copy(t.resize(&right, pageItems-half), items[half:])
	t.resize(p, half)
	if i <= half {
		t.place(p, i, added)
	} else {
		t.place(&right, i-half, added)
	}
	return right
}

// between returns the fold of the buckets after one second, up to and including another.
func (t *trees) between(root page, after, through int64) Value {
	return t.gather(t.fold.empty(), root, beforeAll, after, through)
}

// gather folds into sum. All the page's buckets are later than floor.
func (t *trees) gather(sum Value, p page, floor, after, through int64) Value {
	items := t.items(p)
	for i := len(items) - 1; i >= 0 && items[i].second > after; i-- {
		it, before := &items[i], floor
		if i > 0 {
			before = items[i-1].second
		}
		switch {
		case it.second <= through && (it.child == 0 || before >= after):
			sum = t.fold.combine(sum, it.value)
		case it.child != 0 && before < through:
			sum = t.gather(sum, it.child, before, after, through)
		}
	}
	return sum
}

// drop removes the buckets up to and including a second, and visits them in order.
func (t *trees) drop(root *page, through int64, visit func(second int64, v Value)) {
	t.cut(root, through, visit)
	for root.size() == 1 && t.items(*root)[0].child != 0 {
		child := t.items(*root)[0].child
		t.resize(root, 0)
		*root = child
	}
}

// cut is drop below the root.
func (t *trees) cut(p *page, through int64, visit func(second int64, v Value)) {
	items, gone := t.items(*p), 0
	for ; gone < len(items); gone++ {
		it, before := &items[gone], t.buckets
		if it.child != 0 {
			t.cut(&it.child, through, visit)
		} else if it.second <= through {
			visit(it.second, it.value)
			t.buckets--
		}
		if it.second > through {
			if t.buckets != before {
				*it = t.summary(it.child)
			}
			break
		}
	}
	if gone > 0 {
		t.resize(p, copy(items, items[gone:]))
	}
}

// each visits the buckets in order.
func (t *trees) each(p page, visit func(second int64, v Value)) {
	for _, it := range t.items(p) {
		if it.child == 0 {
			visit(it.second, it.value)
		} else {
			t.each(it.child, visit)
		}
	}
}
