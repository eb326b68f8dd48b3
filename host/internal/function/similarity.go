package function

import (
	"slices"
	"unicode/utf8"
)

// maxPairs bounds the product of two texts' lengths, with which the work of comparing them grows.
const maxPairs = 1 << 24

var (
	_ = add(Entry{
		Name: "levenshtein", Params: []Param{text("x"), text("y")}, Result: Number, Cost: Dear, NeverNegative: true, Row: levenshtein,
		Doc: "How many characters must be inserted, deleted or replaced to turn `x` into `y`.",
	})
	_ = add(Entry{
		Name: "jaro_winkler_similarity", Params: []Param{text("x"), text("y")}, Result: Number, Cost: Dear, NeverNegative: true, Row: jaroWinkler,
		Doc: "From 0, for texts with nothing in common, to 1 for equal ones. A common start counts extra.",
	})
)

type distanceScratch struct {
	runes [2][]rune
	// places has, for each ASCII character, a bit for each place of it in the shorter text. It is zero between rows.
	places [utf8.RuneSelf]uint64
	costs  []int32
	paired []bool
}

// pair returns the characters of two arguments, unless they are too long to compare.
func (c *Call) pair(row int) (x, y []rune, ok bool) {
	if characters(c.Args[0].text(row))*characters(c.Args[1].text(row)) > maxPairs {
		return nil, nil, false
	}
	for i := range c.distance.runes {
		runes := c.distance.runes[i][:0]
		for text := c.Args[i].text(row); len(text) > 0; {
			r, size := utf8.DecodeRune(text)
			runes, text = append(runes, r), text[size:]
		}
		c.distance.runes[i] = runes
	}
	return c.distance.runes[0], c.distance.runes[1], true
}

func levenshtein(c *Call, row int) bool {
	x, y, ok := c.pair(row)
	if !ok {
		return false
	}
	if len(x) > len(y) {
		x, y = y, x
	}
	if len(x) > 0 && len(x) <= 64 && slices.Max(x) < utf8.RuneSelf {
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

// shortEdits is Myers's method, for an x of 1 to 64 ASCII characters. It keeps a column of the table
// of costs as two words: the places where the cost rises by one, and those where it falls.
func (s *distanceScratch) shortEdits(x, y []rune) int {
	for i, r := range x {
		s.places[r] |= 1 << i
	}
	edits, last := len(x), len(x)-1
	rises, falls := ^uint64(0), uint64(0)
	for _, r := range y {
		equal := falls
		if r < utf8.RuneSelf {
			equal |= s.places[r]
		}
		same := (equal&rises + rises) ^ rises | equal
		up, down := falls|^(same|rises), rises&same
		edits += int(up>>last&1) - int(down>>last&1)
		up = up<<1 | 1
		rises, falls = down<<1|^(same|up), up&same
	}
	for _, r := range x {
		s.places[r] = 0
	}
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
	for j, r := range y {
		c.Scratch.Spend(min(len(x), 2*reach))
		for i := max(j-reach, 0); i < min(j+reach+1, len(x)); i++ {
			if x[i] == r && !pairedX[i] {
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
