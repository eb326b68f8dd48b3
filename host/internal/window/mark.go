package window

import "math"

// mark is a record that a pattern remembers. Marks are ordered by time, and then by ordinal.
type mark struct {
	millis, ordinal int64
	// word is the caller's number for the record. A wait has more there; see [waitWord] and [queue].
	word int64
}

// startOf returns the place before all the marks of some time.
func startOf(millis int64) mark { return mark{millis: millis, ordinal: math.MinInt64} }

func (m mark) second() int64 { return SecondOf(m.millis) }

// SecondOf rounds epoch milliseconds down.
func SecondOf(millis int64) int64 { return millis/1000 + millis%1000>>63 }

// maxMillis leaves room to add any span to a time.
const maxMillis = afterAll / 2

// ClampMillis brings a time, which may be millions of years off, into the range of [Block.Millis].
func ClampMillis(millis int64) int64 { return min(max(millis, -maxMillis), maxMillis) }

func millisOf(second int64) int64 { return 1000 * min(max(second, -maxMillis/1000), maxMillis/1000) }

func markIn(it []int64) mark { return mark{it[0], it[1], it[2]} }

// before and after compare a mark with the time and the ordinal that start an item.
func (m mark) before(it []int64) bool {
	return m.millis < it[0] || m.millis == it[0] && m.ordinal < it[1]
}

func (m mark) after(it []int64) bool {
	return m.millis > it[0] || m.millis == it[0] && m.ordinal > it[1]
}

// markSet is a B-tree that counts its marks, so that "the k-th latest before this one" takes
// logarithmic time for any k. A [tree] would not do, since it folds a second's records into one.
//
// The pages at height 0 hold marks. An item above them has the time and the ordinal at which its child
// starts, the number of marks below it, and the child. The start of a page's first child is never read.
// Pages are searched from their ends, where records that are in order belong, and none is empty.
type markSet struct {
	root   page
	height int32
}

const (
	markWords, branchWords = 3, 4
	countWord, childWord   = 2, 3
	// markBytes is what a mark is charged, with its share of spare room and of the pages above it.
	markBytes = 48
)

// markPages holds many sets.
type markPages struct {
	leaves, branches pages
	// count is that of the marks in all the sets.
	count int64
}

func newMarkPages() markPages {
	return markPages{leaves: newPages(markWords), branches: newPages(branchWords)}
}

// from returns how many of a set's marks are not before m.
func (f *markPages) from(set markSet, m mark) (count int64) {
	p := set.root
	for range set.height {
		items := f.branches.items(p)
		i := len(items) - branchWords
		for ; i > 0 && !m.after(items[i:]); i -= branchWords {
			count += items[i+countWord]
		}
		p = page(items[i+childWord])
	}
	items := f.leaves.items(p)
	for i := len(items) - markWords; i >= 0 && !m.after(items[i:]); i -= markWords {
		count++
	}
	return count
}

// fromEnd returns the mark that has some number of marks after it.
func (f *markPages) fromEnd(set markSet, later int64) (_ mark, ok bool) {
	p := set.root
	for range set.height {
		items := f.branches.items(p)
		i := len(items) - branchWords
		for ; i > 0 && later >= items[i+countWord]; i -= branchWords {
			later -= items[i+countWord]
		}
		p = page(items[i+childWord])
	}
	if later < 0 || later >= int64(p.size()) {
		return mark{}, false
	}
	return markIn(f.leaves.items(p)[(p.size()-1-int(later))*markWords:]), true
}

// firstBetween returns the earliest mark from one time up to and including another.
func (f *markPages) firstBetween(set markSet, from, through int64) (_ mark, ok bool) {
	m, ok := f.fromEnd(set, f.from(set, startOf(from))-1)
	return m, ok && m.millis <= through
}

func (f *markPages) first(set markSet) (_ mark, ok bool) {
	p := set.root
	if p == 0 {
		return mark{}, false
	}
	for range set.height {
		p = page(f.branches.items(p)[childWord])
	}
	return markIn(f.leaves.items(p)), true
}

func (f *markPages) pagesAt(height int32) *pages {
	if height == 0 {
		return &f.leaves
	}
	return &f.branches
}

// size returns how many marks are below a page.
func (f *markPages) size(p page, height int32) (count int64) {
	if height == 0 {
		return int64(p.size())
	}
	for items := f.branches.items(p); len(items) > 0; items = items[branchWords:] {
		count += items[countWord]
	}
	return count
}

// branch returns the item that stands for a page.
func (f *markPages) branch(p page, height int32) [branchWords]int64 {
	items := f.pagesAt(height).items(p)
	return [...]int64{items[0], items[1], f.size(p, height), int64(p)}
}

// childFor returns the word at which the item starts whose child a mark belongs in.
func childFor(items []int64, m mark) int {
	i := len(items) - branchWords
	for i > 0 && m.before(items[i:]) {
		i -= branchWords
	}
	return i
}

func (f *markPages) add(set *markSet, m mark) {
	f.count++
	left, right := f.insert(set.root, set.height, m)
	set.root = left
	if right != 0 {
		first, second := f.branch(left, set.height), f.branch(right, set.height)
		set.root, set.height = 0, set.height+1
		f.branches.place(&set.root, 0, first[:])
		f.branches.place(&set.root, branchWords, second[:])
	}
}

// insert is add below the root. It returns the page, and its later part if it splits.
func (f *markPages) insert(p page, height int32, m mark) (left, right page) {
	if height == 0 {
		items := f.leaves.items(p)
		i := len(items)
		for i > 0 && m.before(items[i-markWords:]) {
			i -= markWords
		}
		return f.leaves.placeOrSplit(p, i, item{m.millis, m.ordinal, m.word})
	}
	items := f.branches.items(p)
	i := childFor(items, m)
	child, split := f.insert(page(items[i+childWord]), height-1, m)
	items[i+childWord] = int64(child)
	items[i+countWord]++
	if split == 0 {
		return p, 0
	}
	added := f.branch(split, height-1)
	items[i+countWord] -= added[countWord]
	return f.branches.placeOrSplit(p, i+branchWords, added[:])
}

// placeOrSplit is [pages.place] for a page that may be full. It returns the page, and its later part if it splits.
func (ps *pages) placeOrSplit(p page, at int, added item) (left, right page) {
	const half = pageItems/2 + 1
	if p.size() < pageItems {
		ps.place(&p, at, added)
		return p, 0
	}
	if at == pageItems*ps.stride {
		// Marks that come in order leave full pages behind them.
		ps.place(&right, 0, added)
		return p, right
	}
	middle := half * ps.stride
	copy(ps.resize(&right, pageItems-half), ps.items(p)[middle:])
	ps.resize(&p, half)
	if at < middle {
		ps.place(&p, at, added)
	} else {
		ps.place(&right, at-middle, added)
	}
	return p, right
}

// remove takes out the mark that has the time and the ordinal of m, and returns its word.
func (f *markPages) remove(set *markSet, m mark) (word int64, found bool) {
	word, found = f.removeBelow(&set.root, set.height, m)
	f.lower(set)
	return word, found
}

// lower takes away the pages at the top that have one child.
func (f *markPages) lower(set *markSet) {
	if set.root == 0 {
		set.height = 0
	}
	for set.height > 0 && set.root.size() == 1 {
		child := page(f.branches.items(set.root)[childWord])
		f.branches.resize(&set.root, 0)
		set.root, set.height = child, set.height-1
	}
}

func (f *markPages) removeBelow(p *page, height int32, m mark) (word int64, found bool) {
	ps := f.pagesAt(height)
	items := ps.items(*p)
	i := 0
	if height == 0 {
		for i < len(items) && m.after(items[i:]) {
			i += markWords
		}
		if i == len(items) || m.before(items[i:]) {
			return 0, false
		}
		word = markIn(items[i:]).word
		f.count--
	} else {
		// Most marks go from the front.
		if len(items) > branchWords && !m.before(items[branchWords:]) {
			i = childFor(items, m)
		}
		child := page(items[i+childWord])
		word, found = f.removeBelow(&child, height-1, m)
		if !found {
			return 0, false
		}
		items[i+childWord] = int64(child)
		items[i+countWord]--
		if child != 0 {
			return word, true
		}
	}
	copy(items[i:], items[i+ps.stride:])
	ps.resize(p, p.size()-1)
	return word, true
}

// filter takes out the marks that are not to be kept.
func (f *markPages) filter(set *markSet, keep func(mark) bool) {
	f.filterBelow(&set.root, set.height, keep)
	f.lower(set)
}

func (f *markPages) filterBelow(p *page, height int32, keep func(mark) bool) {
	ps, left := f.pagesAt(height), 0
	items := ps.items(*p)
	for i := 0; i < len(items); i += ps.stride {
		it := items[i:][:ps.stride]
		if height > 0 {
			child := page(it[childWord])
			f.filterBelow(&child, height-1, keep)
			if child == 0 {
				continue
			}
			it[countWord], it[childWord] = f.size(child, height-1), int64(child)
		} else if !keep(markIn(it)) {
			f.count--
			continue
		}
		left += copy(items[left:], it)
	}
	ps.resize(p, left/ps.stride)
}

// each visits the marks below a page in order.
func (f *markPages) each(p page, height int32, visit func(mark)) {
	ps := f.pagesAt(height)
	for items := ps.items(p); len(items) > 0; items = items[ps.stride:] {
		if height == 0 {
			visit(markIn(items))
		} else {
			f.each(page(items[childWord]), height-1, visit)
		}
	}
}
