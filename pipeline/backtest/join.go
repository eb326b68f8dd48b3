package backtest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"strings"
	"sync/atomic"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
)

// keyBytes is the most that a key takes in a labelTable, while its map grows.
const keyBytes = 96

// labelTable holds the labels of --labels by key. It keeps 128 bits of hash in place of a key,
// so its size depends on their number alone. Once it is read, any goroutine may ask it.
type labelTable struct {
	seeds  [2]maphash.Seed
	places map[[2]uint64]uint32
	labels []truth
	// met runs parallel to labels, and says that some event had the key.
	met    []atomic.Bool
	counts Join
	// repeated is the place of the first label that differs from an earlier one of its key.
	repeated string
}

// keyFields returns the key's name in the events and in the labels.
func (o *Options) keyFields() (inEvents, inLabels string) {
	inEvents, inLabels, two := strings.Cut(o.LabelKey, "=")
	if !two {
		inLabels = inEvents
	}
	return inEvents, inLabels
}

// hash reports false for a value that is no key. The number 7 is the text 7 and, as
// a column of floats has it, 7.0.
func (t *labelTable) hash(value []byte) (_ [2]uint64, ok bool) {
	key := textOf(value)
	if whole, _, cut := bytes.Cut(key, []byte(".")); cut && spells(key, string(whole)) {
		key = whole
	}
	return [2]uint64{maphash.Bytes(t.seeds[0], key), maphash.Bytes(t.seeds[1], key)}, len(key) > 0
}

// read fills the table. It charges budget with keyBytes for each of t.labels, which the caller gives back.
func (t *labelTable) read(ctx context.Context, source *events.Source, o *Options, budget *host.Budget) error {
	*t = labelTable{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, places: map[[2]uint64]uint32{}}
	t.counts = Join{Paths: o.Labels, Key: o.LabelKey}
	_, keyField := o.keyFields()
	s := scanner{fields: []string{keyField}}
	if o.LabelColumn != "" {
		s.fields = append(s.fields, o.LabelColumn)
	}
	s.visit = func(at pipeline.Location, values [][]byte) (err error) {
		label := positive
		if len(values) > 1 {
			if label, err = o.label(values[1]); err != nil {
				return fmt.Errorf("%s: %w", at, err)
			}
		}
		key, ok := t.hash(values[0])
		switch place, known := t.places[key]; {
		case !ok || label == unlabelled:
			t.counts.Incomplete++
		case known && t.labels[place] == label:
			t.counts.Repeated++
		case known:
			t.counts.Repeated++
			t.counts.Revised++
			t.labels[place], t.repeated = label, cmp.Or(t.repeated, at.String())
		case budget.Take(keyBytes):
			t.places[key], t.labels = uint32(len(t.labels)), append(t.labels, label)
		default:
			return fmt.Errorf("%s: not enough memory for more than %s keys of labels; list only the positive ones", at, number(int64(len(t.labels))))
		}
		return nil
	}
	if _, err := source.Run(ctx, s.config(true), nil, nil); err != nil {
		return err
	}
	if len(t.labels) == 0 {
		return fmt.Errorf("no record has a value for %s; sluice inspect lists the fields", strings.Join(s.fields, " and "))
	}
	t.met = make([]atomic.Bool, len(t.labels))
	return nil
}

// find returns the label of an event's key, and whether that is a key at all.
func (t *labelTable) find(value []byte) (_ truth, isKey bool) {
	key, ok := t.hash(value)
	place, known := t.places[key]
	if !known {
		return unlabelled, ok
	}
	t.met[place].Store(true)
	return t.labels[place], true
}

// result follows the run.
func (t *labelTable) result() *Join {
	j := t.counts
	j.Keys = int64(len(t.labels))
	for i := range t.met {
		j.Unmatched += bit(!t.met[i].Load())
	}
	return &j
}

func (t *labelTable) warnings(j *Join) (list []string) {
	if j.Repeated > 0 {
		list = append(list, fmt.Sprintf("--labels repeats a key on %s", counted(j.Repeated, "record")))
	}
	if j.Revised > 0 {
		list[0] += fmt.Sprintf(", %s with another label, first at %s; the last label of a key counts", number(j.Revised), t.repeated)
	}
	if j.Unmatched > 0 {
		list = append(list, fmt.Sprintf("no event has %s of the %s in --labels", number(j.Unmatched), counted(j.Keys, "key")))
	}
	if j.Incomplete > 0 {
		list = append(list, fmt.Sprintf("--labels has %s with no key or no label", counted(j.Incomplete, "record")))
	}
	return list
}
