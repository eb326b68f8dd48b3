package backtest

// batchCounts is the count of one batch, or the sum of several.
type batchCounts struct {
	leftOut LeftOut
	// matched counts the records by whether A (the first index) and B matched them.
	matched [2][2]Count
	// caught counts the records that each side matched and did not approve.
	caught [2]Count
	groups map[groupKey]*group
	rules  []ruleCounts // parallel to sink.pairs
	// found counts the compared records that have a label of their own, and noAmount those that have no amount.
	found, noAmount int64
	// label is the first that was read, to show when none is positive.
	label string
	// untyped says that some records were CSV, whose cells take their types from both sides.
	untyped bool
	// stop ends the run. It waits for the batch's turn, so the first in the input is reported.
	stop error
}

// groupKey indexes kinds, and twice sink.decisions.
type groupKey struct{ kind, from, to int }

// The indexes of kinds, and the kind of the records that the sides agree on.
const (
	otherDecision = iota
	newPositive
	lostPositive
	otherWinner
	otherScore
	same
)

type group struct {
	Count
	samples []Sample
}

type ruleCounts struct {
	matches               [2]Count
	wins, timers          [2]int64
	gained, lost, changed int64
}

func (s *sink) newCounts() *batchCounts {
	return &batchCounts{groups: map[groupKey]*group{}, rules: make([]ruleCounts, len(s.pairs))}
}

func (t *batchCounts) group(key groupKey) *group {
	g := t.groups[key]
	if g == nil {
		g = new(group)
		t.groups[key] = g
	}
	return g
}

// add takes in the tally of the next batch.
func (t *batchCounts) add(u *batchCounts, samples int) {
	t.leftOut.Unreadable += u.leftOut.Unreadable
	t.leftOut.RejectedByBoth += u.leftOut.RejectedByBoth
	t.leftOut.RejectedByA += u.leftOut.RejectedByA
	t.leftOut.RejectedByB += u.leftOut.RejectedByB
	t.leftOut.Duplicates += u.leftOut.Duplicates
	t.leftOut.WarmUp += u.leftOut.WarmUp
	t.found += u.found
	t.noAmount += u.noAmount
	for a := range 2 {
		t.caught[a].add(u.caught[a])
		for b := range 2 {
			t.matched[a][b].add(u.matched[a][b])
		}
	}
	for key, more := range u.groups {
		g := t.group(key)
		g.add(more.Count)
		g.samples = append(g.samples, more.samples[:min(len(more.samples), samples-len(g.samples))]...)
	}
	for i := range u.rules {
		sum, more := &t.rules[i], &u.rules[i]
		for side := range 2 {
			sum.matches[side].add(more.matches[side])
			sum.timers[side] += more.timers[side]
			sum.wins[side] += more.wins[side]
		}
		sum.gained += more.gained
		sum.lost += more.lost
		sum.changed += more.changed
	}
	t.untyped = t.untyped || u.untyped
	if t.label == "" {
		t.label = u.label
	}
}
