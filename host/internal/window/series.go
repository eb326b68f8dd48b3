package window

// series is the state of one [Series]: a column of a list, and the time that it began.
type series struct {
	Series
	list *list
	// fold indexes the list's folds, and column is where that is.
	fold   int
	column column
	// since is the time of its first record.
	since int64
	// answers is its place in Layout.Series, and place that in the list's series.
	answers, place int
	// plain says that the fold of its column is its answer.
	plain bool
	// base is set in a dry run, to the series that holds what came before.
	base *series
}

// answer gives a row the answers of some of the list's series.
func (l *list) answer(b *Block, some []*series, s *slot, key *Key, row int) {
	second, lost, own := b.Seconds[row], max(s.lost, l.losses.floor), l.own(s)
	// For a record that is in order, a window that reaches into a busy slot's tree is a cursor and the whole tail.
	var cursors []cursor
	var t *tree
	// One that starts before a quiet slot's first second is the slot's own item.
	first, inOrder := int64(beforeAll), second >= s.newest && !l.trial
	switch {
	case !inOrder:
	case s.page == 0:
		first = s.newest
	case s.detailed():
		cursors, t = l.cursorsOf(s), &l.detail(s).tree
	case some[0].plain:
		first = l.leaves.items(s.page)[0]
	}
	var h history
	for _, series := range some {
		out, after, c := &b.Answers[series.answers], second-series.Seconds, series.column
		switch {
		case after < lost && series.lacks(s, second):
			out.Late.Set(row)
		case series.plain && after >= s.newest:
			out.Values[row] = c.fold.empty()
		case series.plain && after < first:
			out.Values[row] = c.get(own)
		case c.fold == Last && inOrder && (after >= s.newest || c.get(own).kind() != None):
			// A record that is in order sees the slot's last value, or none.
			out.Values[row] = Value{}
			if last := c.get(own); after < s.newest && after < last.second() {
				out.Values[row] = l.texts.copyOut(out, last)
			}
		case t != nil && after < t.last && (series.plain || l.distinct):
			k := &cursors[series.place]
			if !k.serves(after) {
				l.move(k, c, t, after)
			}
			if c.fold == Count {
				out.Values[row] = Value{Hi: k.sum.Hi + asFloat(own[c.at])}
			} else {
				out.Values[row] = c.fold.combine(k.sum, c.get(own))
			}
		default:
			if h.slot == nil {
				l.read(&h, s)
			}
			if series.plain {
				out.Values[row] = l.fold(&h, c, series.place, after, second)
			} else {
				series.answer(b, &h, key, row)
			}
		}
	}
}

// answer serves a series that is not plain.
func (s *series) answer(b *Block, h *history, key *Key, row int) {
	out, fold, second := &b.Answers[s.answers], b.Layout.Inputs[s.Input].Fold, b.Seconds[row]
	v, texts := s.window(h, fold, second), &s.list.texts
	if s.base != nil {
		var before history
		s.base.list.read(&before, s.base.slotOf(key))
		if s.base.lacks(before.slot, second) {
			out.Late.Set(row)
			return
		}
		old := s.base.window(&before, fold, second)
		if fold.picks() && !fold.prefers(v, old) {
			texts = &s.base.list.texts
		}
		v = fold.combine(old, v)
	}
	if fold.picks() {
		v = texts.copyOut(out, v)
	}
	out.Values[row] = v
}

// slotOf returns an entity's slot, to be read before the next call.
func (s *series) slotOf(key *Key) *slot {
	t := s.list.table
	e := t.find(key, key.Hash())
	if e == nil {
		e = t.absent(key)
	}
	return s.list.slot(e)
}

// window returns what a fold makes of the span that ends at a second.
func (s *series) window(h *history, fold Fold, second int64) Value {
	if s.list.distinct {
		return Value{Hi: s.list.different(h, second)}
	}
	v := s.list.fold(h, s.column, s.place, second-s.Seconds, second)
	if fold == Count && s.column.fold == Sum {
		return Value{Hi: v.Hi / one}
	}
	return v
}

// lacks says whether a slot may have lost records in the span that ends at a second,
// or under Once in the span on either side.
func (s *series) lacks(of *slot, second int64) bool {
	losses, after, through := &s.list.losses, second-s.Seconds, second
	if s.column.fold == Once {
		through += s.Seconds - 1
	}
	return after < losses.floor || after < of.lost && losses.within(after, min(through, of.lost))
}

// repeats reports whether a record of a Once series is a duplicate.
func (s *series) repeats(key *Key, hash uint64, second int64) bool {
	if e := s.list.table.find(key, hash); e != nil {
		var h history
		s.list.read(&h, s.list.slot(e))
		if s.list.fold(&h, s.column, noCursor, second-s.Seconds, second+s.Seconds-1).Hi > 0 {
			return true
		}
	}
	return s.base != nil && s.base.repeats(key, hash, second)
}
