package window

// tree is a B-tree of buckets. To add to any second, and to fold any range of seconds,
// takes a time that grows with the logarithm of its size. Its invariants:
//
//   - The pages at height 0 hold buckets. An item above them sums up a child, whose page
//     is its last word. The root is above them, or else empty.
//   - The first item at each height is never read but for its second and its child. So
//     dropping the oldest buckets sums nothing up again.
type tree struct {
	root   page
	height int32
	// last is its last second, or beforeAll.
	last int64
}

// forest holds the buckets of one list, in trees and in lone pages.
type forest struct {
	columns []column
	// picked are the columns that may hold text.
	picked        []column
	leaves, inner pages
	texts         texts
	// buckets counts those in pages.
	buckets int64
	// These are scratch, as long as an inner item.
	pushed, split item
}

func newForest(folds ...Fold) forest {
	f, stride := forest{texts: texts{newSlab[piece](1)}}, 1
	for _, fold := range folds {
		c := column{fold, stride}
		f.columns = append(f.columns, c)
		if fold.picks() {
			f.picked = append(f.picked, c)
		}
		stride += 2
		if fold.counts() {
			stride--
		}
	}
	f.leaves, f.inner = newPages(stride), newPages(stride+1)
	f.pushed, f.split = make(item, stride+1), make(item, stride+1)
	return f
}

func (f *forest) pagesAt(height int32) *pages {
	if height == 0 {
		return &f.leaves
	}
	return &f.inner
}

// merge folds the columns of added into those of an item.
func (f *forest) merge(it, added item) {
	for _, c := range f.columns {
		switch c.fold {
		case Count, Once:
			it[c.at] = asWord(asFloat(it[c.at]) + asFloat(added[c.at]))
		case First, Last:
			if c.fold.prefers(c.get(added), c.get(it)) {
				it[c.at], it[c.at+1] = added[c.at], added[c.at+1]
			}
		case Sum:
			// Most sums are exact in one word.
			if sum := twoSum(asFloat(it[c.at]), asFloat(added[c.at])); sum.Lo == 0 && added[c.at+1]|it[c.at+1] == 0 {
				it[c.at] = asWord(sum.Hi)
				continue
			}
			fallthrough
		default:
			c.set(it, c.fold.combine(c.get(it), c.get(added)))
		}
	}
}

// mergeBucket is merge for the bucket of added's second, which lets go of the texts that it does not keep.
func (f *forest) mergeBucket(bucket, added item) {
	for _, c := range f.picked {
		if old, v := c.get(bucket), c.get(added); c.fold.prefers(v, old) {
			f.texts.release(old)
		} else {
			f.texts.release(v)
		}
	}
	f.merge(bucket, added)
}

func (f *forest) releaseTexts(bucket item) {
	for _, c := range f.picked {
		f.texts.release(c.get(bucket))
	}
}

// sumUp fills the columns of an item with the folds of a page.
func (f *forest) sumUp(it item, p page, height int32) {
	ps := f.pagesAt(height)
	items := ps.items(p)
	for _, c := range f.columns {
		c.set(it, c.over(c.fold.empty(), items, ps.stride))
	}
}

// parent makes an inner item that of a page.
func (f *forest) parent(it item, p page, height int32) item {
	ps := f.pagesAt(height)
	f.sumUp(it, p, height)
	it[0], it[len(it)-1] = ps.items(p)[(p.size()-1)*ps.stride], int64(p)
	return it
}

// push adds a leaf that is later than all of a tree, given the item that sums it up.
func (f *forest) push(t *tree, leaf page, sum item) {
	f.pushed[copy(f.pushed, sum)] = int64(leaf)
	t.height, t.last = max(t.height, 1), sum[0]
	f.addAt(t, 1, f.pushed)
}

// addAt adds an item at some height of a tree.
func (f *forest) addAt(t *tree, level int32, added item) {
	left, right := f.insert(t.root, t.height, level, added)
	t.root = left
	if right != 0 {
		t.root = 0
		items := f.inner.resize(&t.root, 2)
		f.parent(items[:f.inner.stride], left, t.height)
		f.parent(items[f.inner.stride:], right, t.height)
		t.height++
	}
}

// insert is addAt below the root. It returns the page, and its later part if it splits.
func (f *forest) insert(p page, height, level int32, added item) (left, right page) {
	ps, second := f.pagesAt(height), added[0]
	items := ps.items(p)
	at := ps.upTo(items, second-1)
	switch {
	case height > level:
		at = min(at, len(items)-ps.stride)
		it := item(items[at:][:ps.stride])
		child, split := f.insert(page(it[len(it)-1]), height-1, level, added)
		if split == 0 {
			it[0], it[len(it)-1] = max(it[0], second), int64(child)
			f.merge(it, added)
			return p, 0
		}
		f.parent(it, child, height-1)
		added, at = f.parent(f.split, split, height-1), at+ps.stride
	case at < len(items) && items[at] == second:
		f.mergeBucket(items[at:], added)
		return p, 0
	case level == 0:
		f.buckets++
	}
	const half = pageItems / 2
	switch middle := half * ps.stride; {
	case p.size() < pageItems:
		ps.place(&p, at, added)
	case at == len(items) && added[0] == second:
		// Seconds that come in order leave full pages behind them.
		ps.place(&right, 0, added)
	default:
		copy(ps.resize(&right, pageItems-half), items[middle:])
		ps.resize(&p, half)
		if at <= middle {
			ps.place(&p, at, added)
		} else {
			ps.place(&right, at-middle, added)
		}
	}
	return p, right
}

// between folds into sum a tree's buckets after one second, up to and including another.
func (f *forest) between(c column, sum Value, t *tree, after, through int64) Value {
	return f.gather(c, sum, t.root, t.height, beforeAll, after, through)
}

// gather is between below the root. All the page's buckets are later than floor.
func (f *forest) gather(c column, sum Value, p page, height int32, floor, after, through int64) Value {
	ps := f.pagesAt(height)
	items := ps.items(p)
	end := ps.upTo(items, through)
	start := ps.upTo(items[:end], after)
	if height > 0 && end < len(items) {
		sum = f.gatherChild(c, sum, items, end, height, floor, after, through)
	}
	if height > 0 && start < end && (start > 0 || floor < after) {
		sum = f.gatherChild(c, sum, items, start, height, floor, after, through)
		start += ps.stride
	}
	return c.over(sum, items[start:end], ps.stride)
}

func (f *forest) gatherChild(c column, sum Value, items []int64, at int, height int32, floor, after, through int64) Value {
	if at > 0 {
		floor = items[at-f.inner.stride]
	}
	return f.gather(c, sum, page(items[at+f.inner.stride-1]), height-1, floor, after, through)
}

// cursor remembers the fold of a tree from some second on. A window that moves with the
// records reads it as it is, then from one leaf, and only past that leaf from the root.
// The zero cursor serves no second.
type cursor struct {
	// sum is the fold of the buckets after any second from from up to, not including, until.
	sum         Value
	from, until int64
	// leaf has the buckets after floor, up to and including edge, and rest is the fold of the later ones.
	leaf        page
	floor, edge int64
	rest        Value
}

func (k *cursor) serves(after int64) bool { return after >= k.from && after < k.until }

// move makes a cursor serve a second that is before the tree's last.
func (f *forest) move(k *cursor, c column, t *tree, after int64) {
	if after < k.floor || after >= k.edge {
		k.leaf, k.floor, k.rest = t.root, beforeAll, c.fold.empty()
		for range t.height {
			items, stride := f.inner.items(k.leaf), f.inner.stride
			at := f.inner.upTo(items, after)
			if at > 0 {
				k.floor = items[at-stride]
			}
			k.leaf, k.edge, k.rest = page(items[at+stride-1]), items[at], c.over(k.rest, items[at+stride:], stride)
		}
	}
	items := f.leaves.items(k.leaf)
	at := f.leaves.upTo(items, after)
	k.sum, k.from, k.until = c.over(k.rest, items[at:], f.leaves.stride), k.floor, items[at]
	if at > 0 {
		k.from = items[at-f.leaves.stride]
	}
}

// follow updates a cursor for a value that went into a bucket which was there before, or into a later leaf.
func (k *cursor) follow(fold Fold, second int64, v Value) {
	if second >= k.until {
		k.sum = fold.combine(k.sum, v)
	}
	if second > k.edge {
		k.rest = fold.combine(k.rest, v)
	}
}

// invalidate resets the cursors for which buckets up to and including a second cannot come or go unnoticed.
func invalidate(cursors []cursor, through int64) {
	for i := range cursors {
		if cursors[i].floor <= through {
			cursors[i] = cursor{}
		}
	}
}

// drop removes a tree's buckets up to and including a second, and visits them in order.
func (f *forest) drop(t *tree, through int64, visit func(item)) {
	t.root = f.cut(t.root, t.height, through, visit)
	for t.height > 1 && t.root.size() == 1 {
		child := page(f.inner.items(t.root)[f.inner.stride-1])
		f.inner.resize(&t.root, 0)
		t.root, t.height = child, t.height-1
	}
	if t.root == 0 {
		*t = tree{last: beforeAll}
	}
}

// cut is drop for a page, and returns what is left of it.
func (f *forest) cut(p page, height int32, through int64, visit func(item)) page {
	ps, gone := f.pagesAt(height), 0
	for items := ps.items(p); gone < p.size(); gone++ {
		it := item(items[gone*ps.stride:][:ps.stride])
		if height > 0 {
			it[len(it)-1] = int64(f.cut(page(it[len(it)-1]), height-1, through, visit))
		}
		if it[0] > through {
			break
		}
		if height == 0 {
			visit(it)
			f.releaseTexts(it)
			f.buckets--
		}
	}
	ps.remove(&p, gone)
	return p
}

// each visits the buckets below a page in order.
func (f *forest) each(p page, height int32, visit func(item)) {
	ps := f.pagesAt(height)
	for items := ps.items(p); len(items) > 0; items = items[ps.stride:] {
		if height == 0 {
			visit(items[:ps.stride])
		} else {
			f.each(page(items[ps.stride-1]), height-1, visit)
		}
	}
}
