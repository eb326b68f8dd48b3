package window

import (
	"math"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// maxSteps bounds a pattern in a journal.
const maxSteps = 1 << 10

func appendPatterns(dst []byte, patterns []Pattern) []byte {
	dst = appendInts(dst, int64(len(patterns)))
	for _, p := range patterns {
		dst = appendInts(append(append(dst, p.ID[:]...), p.Name[:]...), int64(p.Kind), p.Seconds, int64(len(p.Steps)))
		for _, step := range p.Steps {
			dst = appendInts(dst, int64(step.Entity), step.Times)
		}
	}
	return dst
}

func (r *reader) patterns() (patterns []Pattern) {
	for range r.count(2 * len(ID{})) {
		p := Pattern{ID: r.id(), Name: r.id(), Kind: PatternKind(r.place(int(patternKinds))), Seconds: r.int(1, maxMillis/1000)}
		for range r.int(1, maxSteps) {
			p.Steps = append(p.Steps, Step{r.place(math.MaxInt32), r.int(1, math.MaxInt32)})
		}
		patterns = append(patterns, p)
	}
	return patterns
}

// validPatterns says whether each has the steps of its kind, with entities of one stage, and adds those to used.
func (l *Layout) validPatterns(used map[int]bool) bool {
	for _, p := range l.Patterns {
		if p.Kind == Absent && len(p.Steps) != 2 || p.Kind == Suppress && len(p.Steps) != 1 {
			return false
		}
		for _, step := range p.Steps {
			if step.Entity >= len(l.Entities) || l.Entities[step.Entity].Stage != l.Entities[p.Steps[0].Entity].Stage {
				return false
			}
			used[step.Entity] = true
		}
	}
	return true
}

func (s *Store) appendPatternState(dst []byte) []byte {
	dst = s.timing.appendFirings(appendInts(dst, s.timing.ordinal, s.timing.previous, s.timing.latest))
	for _, p := range s.patterns {
		dst = appendInts(p.strays.append(p.losses.append(dst)), p.since, p.oldest, int64(p.table.swept), p.table.entries.len())
		for n := range p.table.entries.end {
			e := p.table.entry(n + 1)
			head := headOf(e)
			dst = appendInts(appendKey(dst, e.key()), head.lost, head.aged, head.clock.candidate, int64(head.clock.lead))
			for _, set := range setsOf(e) {
				dst = appendInts(dst, p.marks.size(set.root, set.height))
				var last mark
				p.marks.each(set.root, set.height, func(m mark) { dst, last = appendInts(appendMark(dst, m, last), m.word), m })
			}
		}
		dst = appendInts(dst, p.queue.firedThrough, p.queue.open)
		var last mark
		p.queue.each(func(m mark) {
			dst, last = p.queue.texts.append(appendInts(appendMark(dst, m, last), int64(keptLength(m))), keptOf(m)), m
		})
	}
	return dst
}

// appendMark writes a mark's time and ordinal as steps from those of the last.
func appendMark(dst []byte, m, last mark) []byte {
	return appendInts(dst, m.millis-last.millis, m.ordinal-last.ordinal)
}

// marks reads a set, leaving each mark's word to visit.
func (r *reader) marks(visit func(mark)) {
	var last mark
	for i := range r.count(markWords) {
		m := mark{millis: r.millisAfter(last.millis), ordinal: last.ordinal + r.int(-last.ordinal, afterAll-last.ordinal)}
		if r.err != nil || i > 0 && !m.after(item{last.millis, last.ordinal}) {
			r.fail(errDamaged)
			return
		}
		visit(m)
		last = m
	}
}

func (r *reader) millisAfter(last int64) int64 { return last + r.int(-maxMillis-last, maxMillis-last) }

func (r *reader) anyInt() int64 { return r.int(math.MinInt64, math.MaxInt64) }

func (s *Store) readPatternState(r *reader) {
	s.timing = timing{ordinal: r.int(0, afterAll/2), previous: r.time(), latest: r.time()}
	s.timing.firings = r.firings(s.timing.ordinal)
	for _, p := range s.patterns {
		p.losses.read(r)
		p.strays.read(r)
		p.since, p.oldest, p.table.swept = r.time(), r.time(), uint32(r.int(0, math.MaxUint32))
		add := func(m mark) bool {
			if m.ordinal >= s.timing.ordinal {
				r.fail(errDamaged)
			}
			return r.err == nil
		}
		for left := r.count(1); left > 0 && r.err == nil; left-- {
			e := p.table.readKey(r)
			head := headOf(e)
			head.lost, head.aged = r.time(), r.second()
			head.clock.read(r)
			for i := range setsOf(e) {
				r.marks(func(m mark) {
					m.word = r.anyInt()
					if add(m) {
						p.marks.add(&setsOf(e)[i], m)
					}
				})
			}
		}
		p.queue.firedThrough = r.time()
		r.marks(func(m mark) {
			kept := r.take(int(r.int(0, MaxKept)))
			if add(m) {
				p.queue.add(m, kept)
			}
		})
	}
}

// appendPatternChange ends the change of a block whose layout has patterns.
func appendPatternChange(dst []byte, b *Block) []byte {
	dst = append(dst, flag(b.Replay, 1), flag(b.Records != nil, 1))
	var millis, record int64
	for row := range b.Timed.Rows() {
		dst, millis = appendInts(dst, b.Millis[row]-millis), b.Millis[row]
		if b.Records != nil {
			dst, record = appendInts(dst, b.Records[row]-record), b.Records[row]
		}
	}
	for i, rows := range b.Patterns {
		for k, step := range rows.Steps {
			dst = appendRows(dst, step.Rows, b.Timed, func(dst []byte, row int) []byte {
				if b.Layout.Patterns[i].Kind != Absent || k != opening {
					return dst
				}
				kept := rows.Kept[row].Bytes(rows.Text)
				return append(appendInts(dst, int64(len(kept))), kept...)
			})
			for _, word := range step.Doubts {
				dst = appendInts(dst, int64(word))
			}
		}
	}
	return dst
}

func (r *reader) patternChange(b *Block) {
	none := func() bitmap.Bits { return make(bitmap.Bits, len(b.Timed)) }
	b.Replay, b.Millis, b.LateExpects = r.byte() != 0, make([]int64, b.Rows), none()
	if r.byte() != 0 {
		b.Records = make([]int64, b.Rows)
	}
	var millis, record int64
	for row := range b.Timed.Rows() {
		millis = r.millisAfter(millis)
		b.Millis[row] = millis
		if b.Records != nil {
			record += r.anyInt()
			b.Records[row] = record
		}
	}
	for _, p := range b.Layout.Patterns {
		rows := PatternRows{Found: none(), Late: none()}
		for k := range p.Steps {
			step := StepRows{Rows: r.rows(b.Timed), Doubts: none()}
			if p.Kind == Absent && k == opening {
				rows.Kept = make([]Value, b.Rows)
				for row := range step.Rows.Rows() {
					kept := r.take(int(r.int(0, MaxKept)))
					rows.Kept[row], rows.Text = PickText(len(rows.Text), len(kept)), append(rows.Text, kept...)
				}
			}
			for i := range step.Doubts {
				step.Doubts[i] = uint64(r.anyInt())
			}
			rows.Steps = append(rows.Steps, step)
		}
		b.Patterns = append(b.Patterns, rows)
	}
}
