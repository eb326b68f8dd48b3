package function

import (
	"fmt"
	"math/bits"
	"unicode/utf8"
	"unsafe"
)

// maxPairs bounds the product of two texts' lengths, with which the work of comparing them grows.
const maxPairs = 1 << 24

var (
	_ = add(Entry{
		Name: "levenshtein", Params: []Param{text("x"), text("y")}, Result: Number, Cost: Dear, NeverNegative: true, Row: levenshtein,
		Limit: pairsLimit,
		Doc:   "How many characters must be inserted, deleted or replaced to turn `x` into `y`.",
	})
	_ = add(Entry{
		Name: "jaro_winkler_similarity", Params: []Param{text("x"), text("y")}, Result: Number, Cost: Dear, NeverNegative: true, Row: jaroWinkler,
		Limit: pairsLimit,
		Doc:   "From 0, for texts with nothing in common, to 1 for equal ones. A common start counts extra.",
	})
)

func pairsLimit([]Arg) string {
	return fmt.Sprintf("the lengths of its two texts, multiplied, are more than %d; shorten them with substr", maxPairs)
}

// shortText is the most characters whose places fit in a word.
const shortText = 64

type distanceScratch struct {
	runes [2][]rune
	// places has, for each ASCII character, a bit for each place of it in a short text. It is zero between rows.
	places [utf8.RuneSelf]uint64
	costs  []int32
	paired []bool
}

// mark fills places for a short text, and unmark clears it again.
func (s *distanceScratch) mark(x []rune) {
	for i, r := range x {
		if r < utf8.RuneSelf {
			s.places[r] |= 1 << (i % shortText)
		}
	}
}

func (s *distanceScratch) unmark(x []rune) {
	for _, r := range x {
		s.places[r%utf8.RuneSelf] = 0
	}
}

// placesOf returns a bit for each place of r in x, which is marked.
func (s *distanceScratch) placesOf(r rune, x []rune) (places uint64) {
	if r < utf8.RuneSelf {
		return s.places[r]
	}
	for i, other := range x {
		if other == r {
			places |= 1 << (i % shortText)
		}
	}
	return places
}

// pair returns the characters of two arguments, unless they are too long to compare.
func (c *Call) pair(row int) (x, y []rune, ok bool) {
	a, b := c.Args[0].text(row), c.Args[1].text(row)
	if len(a)*len(b) > maxPairs && characters(a)*characters(b) > maxPairs {
		return nil, nil, c.refuse(row)
	}
	runes := &c.distance.runes
	runes[0], runes[1] = appendRunes(runes[0][:0], a), appendRunes(runes[1][:0], b)
	return runes[0], runes[1], true
}

func appendRunes(runes []rune, text []byte) []rune {
	for _, r := range unsafe.String(unsafe.SliceData(text), len(text)) {
		runes = append(runes, r)
	}
	return runes
}

func levenshtein(c *Call, row int) bool {
	x, y, ok := c.pair(row)
	if !ok {
		return false
	}
	if len(x) > len(y) {
		x, y = y, x
	}
	if len(x) > 0 && len(x) <= shortText {
		return c.putFloat(row, float64(c.distance.shortEdits(x, y)))
	}
	costs := c.distance.costs[:0]
	for i := range len(x) + 1 {
		costs = append(costs, int32(i))
	}
	c.distance.costs = costs
	for _, r := range y {
		c.Scratch.Spend(len(x))
		diagonal := costs[0]
		costs[0]++
		for i, other := range x {
			if other != r {
				diagonal = min(diagonal, costs[i], costs[i+1]) + 1
			}
			diagonal, costs[i+1] = costs[i+1], diagonal
		}
	}
	return c.putFloat(row, float64(costs[len(x)]))
}

// shortEdits is Myers's method, for an x that is short but not empty. It keeps a column of the table
// of costs as two words: the places where the cost rises by one, and those where it falls.
func (s *distanceScratch) shortEdits(x, y []rune) int {
	s.mark(x)
	edits, last := len(x), uint(len(x)-1)%shortText
	rises, falls := ^uint64(0), uint64(0)
	for _, r := range y {
		equal := falls | s.placesOf(r, x)
		same := (equal&rises + rises) ^ rises | equal
		up, down := falls|^(same|rises), rises&same
		edits += int(up>>last&1) - int(down>>last&1)
		up = up<<1 | 1
		rises, falls = down<<1|^(same|up), up&same
	}
	s.unmark(x)
	return edits
}

func jaroWinkler(c *Call, row int) bool {
	const boostAbove, boost, mostPrefix = 0.7, 0.1, 4
	x, y, ok := c.pair(row)
	if !ok {
		return false
	}
	similarity, prefix := c.jaro(x, y), 0
	for prefix < min(len(x), len(y), mostPrefix) && x[prefix] == y[prefix] {
		prefix++
	}
	if similarity > boostAbove {
		similarity += float64(float64(prefix) * boost * (1 - similarity))
	}
	return c.putFloat(row, similarity)
}

func (c *Call) jaro(x, y []rune) float64 {
	c.distance.paired = append(c.distance.paired[:0], make([]bool, len(x)+len(y))...)
	pairedX, pairedY := c.distance.paired[:len(x)], c.distance.paired[len(x):]
	reach, pairs := max(max(len(x), len(y))/2-1, 0), 0
	if len(x) <= shortText {
		pairs = c.distance.pairShort(x, y, reach, pairedX, pairedY)
	}
	for j := 0; j < len(y) && len(x) > shortText; j++ {
		c.Scratch.Spend(min(len(x), 2*reach))
		for i := max(j-reach, 0); i < min(j+reach+1, len(x)); i++ {
			if x[i] == y[j] && !pairedX[i] {
				pairedX[i], pairedY[j] = true, true
				pairs++
				break
			}
		}
	}
	if pairs == 0 {
		return 0
	}
	i, swapped := 0, 0
	for j, r := range y {
		if !pairedY[j] {
			continue
		}
		for !pairedX[i] {
			i++
		}
		if x[i] != r {
			swapped++
		}
		i++
	}
	m := float64(pairs)
	return (m/float64(len(x)) + m/float64(len(y)) + (m-float64(swapped/2))/m) / 3
}

// pairShort pairs each character of y with the first equal one of a short x that is free and within reach.
func (s *distanceScratch) pairShort(x, y []rune, reach int, pairedX, pairedY []bool) (pairs int) {
	s.mark(x)
	free := ^uint64(0)
	for j, r := range y {
		near := (1<<(j+reach+1) - 1) &^ (uint64(1)<<max(j-reach, 0) - 1)
		if found := s.placesOf(r, x) & free & near; found != 0 {
			free &^= found & -found
			pairedX[bits.TrailingZeros64(found)], pairedY[j] = true, true
			pairs++
		}
	}
	s.unmark(x)
	return pairs
}
