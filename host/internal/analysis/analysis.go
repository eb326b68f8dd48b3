// Package analysis compares the rules of a file with each other.
//
// [Prove] finds rules that cannot match or cannot win, and is never wrong.
//
// [Count] is the conflict analysis of BlazeRules. It reads only the comparisons,
// ranges, eq and in that a rule's outermost chain of ands demands, so its findings
// are hints and no proof.
package analysis

import (
	"bytes"

	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Counts are the findings of [Count].
type Counts struct {
	// Conflicts counts, for each pair of rules, the fields of which they allow no common value.
	Conflicts int
	// Subsumptions counts the pairs with no conflict in which one rule allows all that
	// the other does of every field that both test, and more of some field.
	Subsumptions int
	// DeadRules counts the rules with a field of which no value passes all comparisons.
	DeadRules int
}

// The bits that say how a rule stands to an earlier one.
const (
	allowsMore = 1 << iota
	allowsLess
	conflicts
)

// Count takes time in the square of the number of rules, but no memory for each pair.
func Count(f *syntax.File) (counts Counts) {
	rules := demandsOf(f.Rules)
	columns, relations := map[int]*column{}, make([]byte, len(rules))
	for i, r := range rules {
		counts.DeadRules += bit(r.dead)
		for _, d := range r.demands {
			if columns[d.id] == nil {
				columns[d.id] = &column{holders: map[int][]int{}}
			}
			counts.Conflicts += columns[d.id].add(i, d, relations)
		}
		counts.Subsumptions += bytes.Count(relations[:i], []byte{allowsMore}) + bytes.Count(relations[:i], []byte{allowsLess})
		clear(relations[:i])
	}
	return counts
}

// column holds what the rules so far allow of one subject.
type column struct {
	entries []entry
	// holders lists, for each text, the entries whose set has it.
	holders map[int][]int
}

type entry struct {
	rule, low, high int
	// size is that of a set, and common counts its texts that the set being added has.
	size, common int
}

// add notes in relations how a rule's demand stands to each earlier one, and
// returns the number of conflicts.
func (c *column) add(rule int, d demand, relations []byte) (found int) {
	if d.isSet {
		for _, text := range d.members {
			for _, i := range c.holders[text] {
				c.entries[i].common++
			}
			c.holders[text] = append(c.holders[text], len(c.entries))
		}
		for i := range c.entries {
			e := &c.entries[i]
			apart := bit(e.common == 0)
			relations[e.rule] |= byte(apart*conflicts | bit(len(d.members) > e.common)*allowsMore | bit(e.size > e.common)*allowsLess)
			found, e.common = found+apart, 0
		}
	} else {
		for i := range c.entries {
			e := &c.entries[i]
			apart := bit(max(d.low, e.low) > min(d.high, e.high))
			more, less := bit(d.low < e.low)|bit(d.high > e.high), bit(e.low < d.low)|bit(e.high > d.high)
			relations[e.rule] |= byte(apart*conflicts | more*allowsMore | less*allowsLess)
			found += apart
		}
	}
	c.entries = append(c.entries, entry{rule: rule, low: d.low, high: d.high, size: len(d.members)})
	return found
}

// bit keeps branches, which no processor could predict, out of the loops over pairs.
func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
