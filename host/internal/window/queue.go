package window

// queue has the open waits of all a pattern's entities, in order of time, with what they keep.
//
// To take a wait from the middle costs several misses in the cache. So one that is closed is only noted,
// and goes when it comes first or with many others. No method's result shows which of those are left.
type queue struct {
	pages markPages
	// waits never starts with one that is closed. The word of each is the place of its text.
	waits markSet
	texts texts
	// closed has a bit for the ordinal of each that is closed, 64 to an entry.
	closed map[int64]uint64
	// open counts the others, and keptBytes their texts.
	open, keptBytes int64
	// firedThrough is the time of the latest record whose timer has fired, or beforeAll.
	firedThrough int64
}

func newQueue() queue {
	return queue{pages: newMarkPages(), texts: texts{newSlab[piece](1)}, closed: map[int64]uint64{}, firedThrough: beforeAll}
}

func (q *queue) bytes() int64 { return q.open*markBytes + q.keptBytes }

func keptOf(wait mark) Value { return Pick(Text, uint64(wait.word)) }

func keptLength(wait mark) int {
	_, length := keptOf(wait).textPlace()
	return length
}

func (q *queue) add(wait mark, kept []byte) {
	wait.word = asWord(q.texts.keep(kept).Lo)
	q.pages.add(&q.waits, wait)
	q.open, q.keptBytes = q.open+1, q.keptBytes+textBytes(len(kept))
}

func (q *queue) first() (_ mark, ok bool) { return q.pages.first(q.waits) }

func (q *queue) isClosed(wait mark) bool { return q.closed[wait.ordinal>>6]>>(wait.ordinal&63)&1 != 0 }

// each visits the open waits in order.
func (q *queue) each(visit func(mark)) {
	q.pages.each(q.waits.root, q.waits.height, func(wait mark) {
		if !q.isClosed(wait) {
			visit(wait)
		}
	})
}

// close ends a wait that was added with a text of some length and has not been closed. It reports whether its timer was still to fire.
func (q *queue) close(wait mark, length int) bool {
	first, ok := q.first()
	if !ok || wait.millis <= q.firedThrough || wait.ordinal == first.ordinal {
		return q.remove(wait)
	}
	q.closed[wait.ordinal>>6] |= 1 << (wait.ordinal & 63)
	q.open, q.keptBytes = q.open-1, q.keptBytes-textBytes(length)
	if q.pages.count-q.open > q.open/2 {
		q.pages.filter(&q.waits, func(wait mark) bool {
			closed := q.isClosed(wait)
			if closed {
				q.texts.release(keptOf(wait))
			}
			return !closed
		})
		clear(q.closed)
	}
	return true
}

// fire ends an open wait.
func (q *queue) fire(wait mark) {
	q.firedThrough = max(q.firedThrough, wait.millis)
	q.remove(wait)
}

func (q *queue) remove(wait mark) (found bool) {
	wait.word, found = q.pages.remove(&q.waits, wait)
	if !found {
		return false
	}
	q.texts.release(keptOf(wait))
	q.open, q.keptBytes = q.open-1, q.keptBytes-textBytes(keptLength(wait))
	for first, ok := q.first(); ok && q.pages.count > q.open && q.isClosed(first); first, ok = q.first() {
		q.pages.remove(&q.waits, first)
		q.texts.release(keptOf(first))
		word := first.ordinal >> 6
		q.closed[word] &^= 1 << (first.ordinal & 63)
		if q.closed[word] == 0 {
			delete(q.closed, word)
		}
	}
	return true
}
