package window

// pageItems is the most that a page holds.
const pageItems = 15

// page names a run of items in order of time: its number, and in the low four bits
// its size. The zero page is empty. A page has room for 2, 4, 8 or 16 items,
// whichever is the least that holds it, and each of those has its own numbers.
type page uint32

func (p page) size() int { return int(p & pageItems) }

func (p page) number() uint32 { return uint32(p >> 4) }

// sizeClass reads two bits for each size, which is quicker than finding its highest bit.
func sizeClass(size int) int {
	return 0b11_11_11_11_11_11_11_10_10_10_10_01_01_00_00_00 >> (size & pageItems * 2) & 3
}

// pages holds pages whose items are stride words long.
type pages struct {
	stride  int
	classes [4]slab[int64]
}

func newPages(stride int) pages {
	ps := pages{stride: stride}
	for class := range ps.classes {
		ps.classes[class] = slab[int64]{width: stride << (class + 1), bits: uint8(slabBits - class - 1)}
	}
	return ps
}

func (ps *pages) items(p page) []int64 {
	if p == 0 {
		return nil
	}
	class := sizeClass(p.size())
	first := int(p.number()) << (class + 1)
	return ps.classes[class].chunks[first>>slabBits][first&(1<<slabBits-1)*ps.stride:][:p.size()*ps.stride]
}

// upTo returns how many words of a run of items are dated up to and including a second.
func (ps *pages) upTo(items []int64, second int64) int {
	end := len(items)
	for end > 0 && items[end-ps.stride] > second {
		end -= ps.stride
	}
	return end
}

// resize keeps the first items of a page, which it may move.
func (ps *pages) resize(p *page, size int) []int64 {
	old := *p
	switch {
	case size == 0:
		*p = 0
	case old != 0 && sizeClass(old.size()) == sizeClass(size):
		*p = old&^pageItems | page(size)
		return ps.items(*p)
	default:
		*p = page(ps.classes[sizeClass(size)].take())<<4 | page(size)
		copy(ps.items(*p), ps.items(old))
	}
	if old != 0 {
		ps.classes[sizeClass(old.size())].give(old.number())
	}
	return ps.items(*p)
}

// place puts an item into a page that is not full, after some words.
func (ps *pages) place(p *page, at int, added item) {
	var items []int64
	if size := p.size(); size == 1 || size&(size-1) != 0 {
		// Its room is a power of two, so it has some left.
		*p++
		items = ps.items(*p)
	} else {
		items = ps.resize(p, size+1)
	}
	if at+ps.stride < len(items) {
		copy(items[at+ps.stride:], items[at:])
	}
	// The words of added were written one by one just now, and a wider read would wait for them.
	for i, word := range added {
		items[at+i] = word
	}
}

// remove takes the first items out of a page.
func (ps *pages) remove(p *page, count int) {
	if count > 0 {
		items := ps.items(*p)
		copy(items, items[count*ps.stride:])
		ps.resize(p, p.size()-count)
	}
}
