package window

import "slices"

const (
	// maxGaps bounds a list of gaps. Past it the nearest two are joined.
	maxGaps = 16
	// filterWords tells some 20,000 expired entities from new ones, with one error in a hundred.
	filterWords = 1 << 12
)

// losses remembers what a list has let go, in bounded memory. It may claim a loss
// where there was none, which makes an answer unknown, and never the reverse.
type losses struct {
	// gaps cover, in order, every second of which some entity has lost a record.
	gaps []gap
	// expired is a Bloom filter of the entities that have expired, and nil before the
	// first. None of them had a record later than expiredThrough.
	expired        []uint64
	expiredThrough int64
	// floor is the second up to which any entity may lack records.
	floor int64
}

type gap struct{ from, through int64 }

// add notes the loss of some seconds. Gaps with no room for a span between them are joined.
func (l *losses) add(from, through, span int64) {
	end := len(l.gaps)
	if end > 0 && l.gaps[end-1].from <= from && through <= l.gaps[end-1].through {
		return
	}
	for end > 0 && l.gaps[end-1].from > through+span {
		end--
	}
	start := end
	for start > 0 && l.gaps[start-1].through >= from-span {
		start--
		from, through = min(from, l.gaps[start].from), max(through, l.gaps[start].through)
	}
	if start+1 == end {
		l.gaps[start] = gap{from, through}
		return
	}
	l.gaps = slices.Replace(l.gaps, start, end, gap{from, through})
	if len(l.gaps) <= maxGaps {
		return
	}
	nearest := 1
	for i := 2; i < len(l.gaps); i++ {
		if l.gaps[i].from-l.gaps[i-1].through < l.gaps[nearest].from-l.gaps[nearest-1].through {
			nearest = i
		}
	}
	l.gaps[nearest-1].through = l.gaps[nearest].through
	l.gaps = slices.Delete(l.gaps, nearest, nearest+1)
}

// within says whether a gap lies after one second, up to and including another.
func (l *losses) within(after, through int64) bool {
	return slices.ContainsFunc(l.gaps, func(g gap) bool { return g.through > after && g.from <= through })
}

// filterSalts are fixed, since the filter is saved and answers depend on it.
var filterSalts = [...]uint64{0x243f6a8885a308d3, 0x13198a2e03707344, 0xa4093822299f31d0, 0x082efa98ec4e6c89}

func filterBits(key *Key) (word, mask uint64) {
	hash := key.mix(&filterSalts)
	return hash >> 52, 1<<(hash>>46&63) | 1<<(hash>>40&63) | 1<<(hash>>34&63)
}

// expire notes that an entity is gone, with its records up to a second.
func (l *losses) expire(key *Key, through int64) {
	if l.expired == nil {
		l.expired = make([]uint64, filterWords)
	}
	word, mask := filterBits(key)
	l.expired[word] |= mask
	l.expiredThrough = max(l.expiredThrough, through)
}

// ofAbsent returns the second up to which an entity that is not held may have had records.
func (l *losses) ofAbsent(key *Key) int64 {
	if l.expired == nil {
		return beforeAll
	}
	if word, mask := filterBits(key); l.expired[word]&mask != mask {
		return beforeAll
	}
	return l.expiredThrough
}
