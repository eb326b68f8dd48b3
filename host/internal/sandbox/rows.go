package sandbox

import (
	"iter"
	"math"
	"math/bits"
)

// run is the rows from lo up to hi. A selection is a list of runs in order.
type run struct{ lo, hi int }

func (r run) len() int { return r.hi - r.lo }

func count(rows []run) (n int) {
	for _, r := range rows {
		n += r.len()
	}
	return n
}

func each(rows []run) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, r := range rows {
			for row := r.lo; row < r.hi; row++ {
				if !yield(row) {
					return
				}
			}
		}
	}
}

// appendRun adds r to a selection, as part of the last run if it follows it.
func appendRun(rows []run, r run) []run {
	if n := len(rows); n > 0 && rows[n-1].hi == r.lo {
		rows[n-1].hi = r.hi
	} else if r.len() > 0 {
		rows = append(rows, r)
	}
	return rows
}

// appendBits adds the rows that are set in a bitmap.
func appendBits(rows []run, bitmap []uint64) []run {
	for i := 0; i < len(bitmap); i++ {
		first := i
		for i < len(bitmap) && bitmap[i] == math.MaxUint64 {
			i++
		}
		rows = appendRun(rows, run{64 * first, 64 * i})
		if i < len(bitmap) {
			rows = appendWord(rows, 64*i, bitmap[i])
		}
	}
	return rows
}

// appendWord adds the rows whose bits are set in word, which starts at row base.
func appendWord(rows []run, base int, word uint64) []run {
	for word != 0 {
		lo := bits.TrailingZeros64(word)
		hi := lo + bits.TrailingZeros64(^(word >> lo))
		rows = appendRun(rows, run{base + lo, base + hi})
		word &^= lowBits(hi)
	}
	return rows
}

// appendFirst adds the first n rows of a selection to dst.
func appendFirst(dst, rows []run, n int) []run {
	for _, r := range rows {
		if r.len() >= n {
			return append(dst, run{r.lo, r.lo + n})
		}
		dst, n = append(dst, r), n-r.len()
	}
	return dst
}

// dropFirst removes the first n rows of a selection, in place.
func dropFirst(rows []run, n int) []run {
	for len(rows) > 0 && rows[0].len() <= n {
		rows, n = rows[1:], n-rows[0].len()
	}
	if len(rows) > 0 {
		rows[0].lo += n
	}
	return rows
}

// lowBits returns a word with its low n bits set; n may exceed 64.
func lowBits(n int) uint64 { return 1<<uint(n) - 1 }

func words(bits int) int { return (bits + 63) / 64 }

func bit(bitmap []uint64, i int) bool { return bitmap[i>>6]>>(i&63)&1 != 0 }

func clearBits(dst, mask []uint64) {
	dst = dst[:len(mask)]
	for i, word := range mask {
		dst[i] &^= word
	}
}

// orBits sets the n bits of dst from to on that are set in src from from on.
func orBits(dst []uint64, to int, src []uint64, from, n int) {
	if (to|from)&63 == 0 {
		whole := dst[to>>6:][:n>>6]
		for i, word := range src[from>>6:][:len(whole)] {
			whole[i] |= word
		}
		to, from, n = to+n&^63, from+n&^63, n&63
	}
	for n > 0 {
		step := min(n, 64-to&63, 64-from&63)
		dst[to>>6] |= src[from>>6] >> (from & 63) & lowBits(step) << (to & 63)
		to, from, n = to+step, from+step, n-step
	}
}
