package plan

import (
	"cmp"
	"math/bits"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// occupancy has a bit for each word of a block's set of rows.
type occupancy [maxBlockRows / 64 / 64]uint64

func (o *occupancy) add(word int) { o[uint(word)/64%uint(len(o))] |= 1 << (word & 63) }

// factor is the result of a node that runs on every row, with the words of it that
// are not empty. In a large rule set most rules match few rows of a block or none,
// and a conjunction of factors reads only the words that all of them occupy.
type factor struct {
	block    uint64
	rows     bitmap.Bits
	occupied occupancy
}

// factorize finds the rules that are conjunctions of factors.
func (p *Plan) factorize() {
	places := map[*node]int32{}
	p.products = make([][]int32, p.RuleCount)
rules:
	for rule, root := range p.rules[:p.RuleCount] {
		terms := []*node{root}
		if j, ok := root.op.(*junction); ok && !j.any {
			terms = j.terms
		}
		for _, term := range terms {
			if term.lazy || term.cost >= costPlugin {
				continue rules
			}
		}
		for _, term := range terms {
			place, ok := places[term]
			if !ok {
				place = int32(len(p.factors))
				places[term], p.factors = place, append(p.factors, term)
			}
			p.products[rule] = append(p.products[rule], place)
		}
	}
}

// runRules adds the hits of a block of n rows to the outcome.
func (m *Machine) runRules(n int) {
	need := m.arena.Copy(m.live, n)
	needed := occupied(need)
	for rule := range m.plan.RuleCount {
		product := m.plan.products[rule]
		// Reading the clock costs as much as a cheap rule does.
		if m.step.Pacer != nil && (product == nil || rule%32 == 31) {
			m.step.Pacer.Yield()
			m.err = cmp.Or(m.err, m.ctx.Err())
			if m.err != nil {
				return
			}
		}
		if product != nil {
			m.runProduct(rule, product, need, &needed)
		} else {
			m.runLazy(rule, need, n)
		}
	}
}

func (m *Machine) runProduct(rule int, product []int32, need bitmap.Bits, needed *occupancy) {
	common := *needed
	for _, place := range product {
		f := &m.factors[place]
		if f.block != m.block {
			t := m.truth(m.plan.factors[place], need)
			f.block, f.rows = m.block, t.yes
			if t.occupied != nil {
				f.occupied = *t.occupied
			} else {
				f.occupied = occupied(t.yes)
			}
			m.stack.Rewind(arena.Mark{})
		}
		var left uint64
		for i := range common {
			common[i] &= f.occupied[i]
			left |= common[i]
		}
		if left == 0 {
			return
		}
	}
	var places [64]uint16
	found := &m.found
	for i, words := range common {
		if words == 0 {
			continue
		}
		// A factor at a time and without a branch on the rows, so that the loads overlap.
		n := bits.OnesCount64(words)
		for k := range n {
			places[k] = uint16(i<<6 | bits.TrailingZeros64(words))
			found[k], words = need[places[k]], words&(words-1)
		}
		for _, place := range product {
			rows := m.factors[place].rows
			for k, word := range places[:n] {
				found[k] &= rows[word]
			}
		}
		for hits := nonzero(found[:n]); hits != 0; hits &= hits - 1 {
			k := bits.TrailingZeros64(hits)
			m.hit(rule, int(places[k]), found[k])
		}
	}
}

func (m *Machine) runLazy(rule int, need bitmap.Bits, n int) {
	root, matches := m.plan.rules[rule], m.stack.None(n)
	if root.lazy && root.uses == 1 {
		// Nothing else reads this node, so its rows need not outlive the rule.
		m.truths[root.id] = truth{block: m.block, yes: matches}
	}
	result := m.truth(root, need)
	some := m.kernels.And(matches, result.yes, need)
	if result.maybe != nil {
		m.settle(rule, root, m.reportLate(rule, m.stack.Copy(result.maybe, n).Keep(need)), matches)
	}
	if some || result.maybe != nil {
		for i, words := range occupied(matches) {
			for ; words != 0; words &= words - 1 {
				word := i<<6 | bits.TrailingZeros64(words)
				m.hit(rule, word, matches[word])
			}
		}
	}
	m.stack.Rewind(arena.Mark{})
}

// hit notes that a rule matches rows of one word of the block, which need not start at a word of the batch.
func (m *Machine) hit(rule, word int, rows uint64) {
	at, shift := int32(m.start>>6+word), m.start&63
	m.out.Hits = append(m.out.Hits, bitmap.Piece{Set: int32(rule), Word: at, Bits: rows << shift})
	if rest := rows >> (64 - shift); rest != 0 {
		m.out.Hits = append(m.out.Hits, bitmap.Piece{Set: int32(rule), Word: at + 1, Bits: rest})
	}
}

func occupied(rows bitmap.Bits) (o occupancy) {
	for i := 0; i < min(len(rows), 64*len(o)); i += 64 {
		o[i/64] = nonzero(rows[i:min(i+64, len(rows))])
	}
	return o
}

// nonzero has a bit for each of at most 64 words, which is set unless the word is 0.
// Inlined, its loop would keep its variables on the stack.
//
//go:noinline
func nonzero(words []uint64) (set uint64) {
	for _, word := range words {
		set = set>>1 | (word|-word)&(1<<63)
	}
	return set >> (64 - len(words))
}
