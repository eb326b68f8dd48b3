package window

import (
	"cmp"
	"slices"
)

// held returns the state of one of a layout's series, or nil.
func (s *Store) held(layout *Layout, spec Series) *series {
	for _, id := range [...]ID{spec.ID, spec.FormerID} {
		found := s.byID[id]
		if found != nil && found.Seconds == spec.Seconds && found.list.folds[found.fold].serves(layout.Inputs[spec.Input].Fold) {
			return found
		}
	}
	return nil
}

// adopt keeps the series that a layout names, starts those that are new, and drops the rest.
func (s *Store) adopt(layout *Layout) {
	if layout.equal(s.layout) {
		s.layout = layout
		return
	}
	all := make([]*series, len(layout.Series))
	// A list belongs to one table, unless the journal that it came from was damaged.
	entityOf := map[*list]int{}
	for i, spec := range layout.Series {
		found, entity := s.held(layout, spec), layout.Inputs[spec.Input].Entity
		if found == nil {
			continue
		}
		if other, taken := entityOf[found.list]; !taken || other == entity {
			all[i], entityOf[found.list] = found, entity
			delete(s.byID, found.ID)
		}
	}
	s.startSeries(layout, all)
	s.arrange(layout, all)
	s.adoptPatterns(layout)
	s.journaled = -1
	s.charge()
}

// startSeries fills the gaps in all. New series of the same records share a list, and
// those of one input a column.
func (s *Store) startSeries(layout *Layout, all []*series) {
	type key struct {
		entity  int
		records ID
		// alone sets apart a series of distinct values.
		alone int
	}
	groups := map[key][]int{}
	for i, spec := range layout.Series {
		if in := layout.Inputs[spec.Input]; all[i] == nil {
			k := key{in.Entity, in.Records, -1}
			if in.Fold.distinct() {
				k.alone = i
			}
			groups[k] = append(groups[k], i)
		}
	}
	for _, members := range groups {
		var folds []Fold
		foldOf := map[int]int{}
		for _, i := range members {
			input := layout.Series[i].Input
			if _, ok := foldOf[input]; !ok {
				foldOf[input], folds = len(folds), append(folds, layout.Inputs[input].Fold)
			}
		}
		l := newList(folds, s.floor)
		for _, i := range members {
			all[i] = &series{list: l, fold: foldOf[layout.Series[i].Input], since: afterAll}
		}
	}
}

// arrange makes all the store's series, which run parallel to those of a layout, and
// gives their lists one table for each kind of entity.
func (s *Store) arrange(layout *Layout, all []*series) {
	s.layout, s.series, s.byID = layout, all, map[ID]*series{}
	for _, series := range all {
		series.list.series = nil
	}
	lists := make([][]*list, len(layout.Entities))
	for i, series := range all {
		series.Series, series.answers = layout.Series[i], i
		s.byID[series.ID] = series
		l, entity := series.list, layout.Inputs[series.Input].Entity
		if l.series == nil {
			lists[entity] = append(lists[entity], l)
		}
		l.series = append(l.series, series)
	}
	s.tables = make([]*table, len(lists))
	for i, some := range lists {
		for _, l := range some {
			l.arrange(layout)
		}
		slices.SortStableFunc(some, func(a, b *list) int { return cmp.Compare(b.longest, a.longest) })
		t := tableOf(some)
		if !layout.Entities[i].Votes {
			t.clock = nil
		} else if t.clock == nil {
			t.clock = &clock{now: beforeAll}
		}
		s.tables[i] = t
	}
}

// arrange derives the rest of a list from its series.
func (l *list) arrange(layout *Layout) {
	slices.SortStableFunc(l.series, func(a, b *series) int { return cmp.Compare(flag(a.Current, 1), flag(b.Current, 1)) })
	l.inputs, l.cursors = slices.Repeat([]int{noInput}, len(l.folds)), make([]cursor, int(l.details.end+1)*len(l.series))
	l.exclusive, l.shortest, l.longest = 0, afterAll, 0
	for i, series := range l.series {
		fold := layout.Inputs[series.Input].Fold
		series.place, series.column = i, l.columns[series.fold]
		series.plain = fold == series.column.fold && !fold.picks()
		l.inputs[series.fold] = series.Input
		l.shortest, l.longest = min(l.shortest, series.Seconds), max(l.longest, series.Seconds)
		if !series.Current {
			l.exclusive++
		}
	}
}

// tableOf returns a table of just these lists. Their slots move to it, and their pages stay where they are.
func tableOf(lists []*list) *table {
	if len(lists) == 0 {
		// Entities that only patterns use have a table for its clock.
		return newTable(nil)
	}
	if old := lists[0].table; old != nil && slices.Equal(old.lists, lists) {
		return old
	}
	type place struct {
		table *table
		at    int
	}
	var from []place
	for _, l := range lists {
		from = append(from, place{l.table, l.at})
	}
	t := newTable(lists)
	for i, l := range lists {
		old := from[i].table
		if old == nil {
			continue
		}
		if t.clock == nil {
			t.clock = old.clock
		}
		for n := range old.entries.end {
			e := old.entry(n + 1)
			if s := e.slot(from[i].at); !s.empty() || s.lost != beforeAll {
				copy(t.findOrInsert(e.key())[l.at:][:slotWords+l.leaves.stride], e[from[i].at:])
			}
		}
	}
	return t
}

func (t *table) findOrInsert(key *Key) entry {
	if e := t.find(key, key.Hash()); e != nil {
		return e
	}
	return t.insert(key, key.Hash())
}
