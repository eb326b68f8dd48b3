package output

import (
	"cmp"
	"io"
	"maps"
	"slices"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/spool"
)

// spillBytes is how much of grouped-decisions waits in memory.
const spillBytes = 4 << 20

// groupKey is a key of the output, with no name for a decision. A caveat's key holds
// an object, in which name is that of a rule or a field. So does timersKey, by decision.
type groupKey struct{ key, name string }

// groupEncoder renders a part for each group: its row numbers, each after a comma.
// The part's Label and its entry in Keys are the two halves of its groupKey.
type groupEncoder struct {
	*selection
	rows      [][]byte // by label
	timerRows [][]byte // likewise
	caveats   byCaveat[[]byte]
}

func newGroupEncoder(s *selection) pipeline.Encoder {
	return &groupEncoder{selection: s, rows: make([][]byte, len(s.labels)), timerRows: make([][]byte, len(s.labels))}
}

func (e *groupEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	var number counter
	err := e.each(b, out, func() error {
		text, label := number.text(e.row), e.decision.Label
		rows := e.rows
		if e.batch.OfTimers() {
			rows = e.timerRows
		}
		rows[label] = append(append(rows[label], ','), text...)
		if e.hasCaveats() {
			e.caveats.update(e.selection, func(rows []byte) []byte { return append(append(rows, ','), text...) })
		}
		return nil
	})
	addPart := func(key groupKey, rows []byte) (emptied []byte) {
		if len(rows) > 0 {
			out.Data = append(out.Data, rows...)
			out.Parts, out.Keys = append(out.Parts, pipeline.Part{End: len(out.Data), Label: key.key}), append(out.Keys, []byte(key.name))
		}
		return rows[:0]
	}
	for label, rows := range e.rows {
		e.rows[label] = addPart(groupKey{key: e.labels[label]}, rows)
		e.timerRows[label] = addPart(groupKey{timersKey, e.labels[label]}, e.timerRows[label])
	}
	for c := range host.Caveats {
		for name, rows := range e.caveats[c] {
			e.caveats[c][name] = addPart(groupKey{c.String(), name}, rows)
		}
	}
	return err
}

// groupWriter collects the parts by group, in a spool once they grow.
type groupWriter struct {
	to     io.Writer
	groups map[groupKey]*group
	held   int
	spool  spool.Spool
}

type group struct {
	blocks []int64 // positions in the spool, oldest first
	recent []byte
}

func newGroupWriter(p *Printer) writer { return &groupWriter{to: p.to, groups: map[groupKey]*group{}} }

func (w *groupWriter) write(out *pipeline.Output) error {
	start := 0
	for i, part := range out.Parts {
		key := groupKey{part.Label, string(out.Keys[i])}
		g := w.groups[key]
		if g == nil {
			g = new(group)
			w.groups[key] = g
			start++ // The first number has no comma.
		}
		g.recent = append(g.recent, out.Data[start:part.End]...)
		start = part.End
	}
	w.held += len(out.Data)
	if w.held < spillBytes {
		return nil
	}
	w.held = 0
	for _, g := range w.groups {
		g.blocks = append(g.blocks, w.spool.Size())
		if err := w.spool.Write(spool.Pack(nil, g.recent)); err != nil {
			return err
		}
		g.recent = nil
	}
	return nil
}

func (w *groupWriter) finish(*pipeline.Stats) error {
	text := []byte{'{'}
	// Decisions have no name, so they come first.
	keys := slices.SortedFunc(maps.Keys(w.groups), func(a, b groupKey) int {
		return cmp.Or(cmp.Compare(min(len(a.name), 1), min(len(b.name), 1)), cmp.Compare(a.key, b.key), cmp.Compare(a.name, b.name))
	})
	for i, key := range keys {
		g := w.groups[key]
		text = appendComma(text, i)
		switch {
		case key.name == "":
			text = appendKey(text, key.key)
		case i > 0 && keys[i-1].key == key.key:
			text = appendKey(text, key.name)
		default:
			text = appendKey(append(appendKey(text, key.key), '{'), key.name)
		}
		text = append(text, '[')
		for _, at := range g.blocks {
			block, _, err := w.spool.Read(at)
			if err == nil {
				err = writeSome(w.to, append(text, block...))
			}
			if err != nil {
				return err
			}
			text = nil
		}
		text = append(append(text, g.recent...), ']')
		if key.name != "" && (i+1 == len(keys) || keys[i+1].key != key.key) {
			text = append(text, '}')
		}
	}
	return writeSome(w.to, append(text, '}', '\n'))
}

func (w *groupWriter) Close() error { return w.spool.Close() }
