package window

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

type record struct {
	entity byte
	second int64
	value  int
}

var (
	testFolds = []Fold{Sum, Max, Distinct, Count, First, Last}
	// testParts divide the span, so that windows of two lengths share each list.
	testParts = []int64{1, 5}
)

// spelled is a value as text, which takes from none to a few pieces.
func spelled(value int) []byte { return bytes.Repeat([]byte{byte(value)}, value+20) }

func blockOf(records []record, span, lateness, disorder int64) *Block {
	layout := &Layout{Entities: []Entity{{Votes: true}}}
	for i, fold := range testFolds {
		layout.Inputs = append(layout.Inputs, Input{Fold: fold})
		for k, part := range testParts {
			layout.Series = append(layout.Series, Series{ID: ID{1, byte(i), byte(k)}, Input: i, Seconds: max(span/part, 1), Current: k == 0})
		}
	}
	b := &Block{Layout: layout, Lateness: lateness, Disorder: disorder}
	b.allocate(len(records))
	keys := &b.Keys[0]
	keys.Rows = b.Timed
	for row, r := range records {
		keys.Keys[row].Set([]byte{r.entity})
		b.Seconds[row], keys.Hashes[row] = r.second, keys.Keys[row].Hash()
		for i, fold := range testFolds {
			in := &b.Values[i]
			in.Rows, in.Values[row] = b.Timed, Value{Hi: float64(r.value)}
			switch text := spelled(r.value); {
			case fold == Distinct:
				in.Keys[row].Set(text)
				in.Values[row] = Digest(&in.Keys[row])
			case fold.picks():
				in.Values[row], in.Text = PickText(len(in.Text), len(text)), append(in.Text, text...)
			}
		}
	}
	return b
}

// bruteForce gives each series of a layout for the last record, with NaN for no value.
func bruteForce(records []record, layout *Layout) []float64 {
	answers := make([]float64, len(layout.Series))
	for k := range testParts {
		spec, own, seen := layout.Series[k], records[len(records)-1], [60]bool{}
		var sum, different, count float64
		highest, first, last := math.NaN(), record{second: afterAll}, record{second: beforeAll}
		for i, r := range records {
			if r.entity != own.entity || r.second <= own.second-spec.Seconds || r.second > own.second || i == len(records)-1 && !spec.Current {
				continue
			}
			if !seen[r.value+20] {
				different++
			}
			if count == 0 || float64(r.value) > highest {
				highest = float64(r.value)
			}
			if r.second < first.second {
				first = r
			}
			if r.second >= last.second {
				last = r
			}
			sum, count, seen[r.value+20] = sum+float64(r.value), count+1, true
		}
		none := highest - highest
		for i, answer := range []float64{sum, highest, different, count, none + float64(first.value), none + float64(last.value)} {
			answers[i*len(testParts)+k] = answer
		}
	}
	return answers
}

// answerOf returns an answer as bruteForce has it.
func answerOf(b *Block, series, row int) float64 {
	v := b.Answers[series].Values[row]
	switch {
	case !testFolds[b.Layout.Series[series].Input].picks():
		return v.Hi
	case v.kind() == None:
		return math.NaN()
	}
	if text := v.Bytes(b.Answers[series].Text); bytes.Equal(text, spelled(len(text)-20)) {
		return float64(len(text) - 20)
	}
	return math.Inf(1)
}

// Deep trees, clocks that jump both ways, dry runs and snapshots, against a store that is never restored.
func TestEveryAnswerIsExactOrLate(t *testing.T) {
	exact, late := 0, 0
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 1))
		span, spread := []int64{1, 7, 90, 2000}[seed%4], []int64{3, 200, 3000}[seed%3]
		records, offsets := make([]record, 4000), make([]int64, 1+r.IntN(12))
		for i := range records {
			entity := r.IntN(1 + r.IntN(len(offsets)))
			if r.IntN(500) == 0 {
				offsets[entity] = r.Int64N(20_000) - 10_000
			}
			records[i] = record{byte(entity), int64(i) - 2000 + offsets[entity] - r.Int64N(spread)*r.Int64N(2), r.IntN(60) - 20}
		}
		lateness, disorder := r.Int64N(100), r.Int64N(100)-1
		whole := blockOf(records, span, lateness, disorder)
		NewStore(nil).Apply(whole, 0, nil)
		store := NewStore(nil)
		for start, end := 0, 0; start < len(records); start = end {
			end = min(start+1+r.IntN(400), len(records))
			dry, wet := blockOf(records[start:end], span, lateness, disorder), blockOf(records[start:end], span, lateness, disorder)
			store.Try(dry, 0, nil)
			var journal Journal
			store.journaled = -1
			store.Apply(wet, 0, &journal)
			// Half of the stores go on as they are, with their cursors.
			charged, kept := store.charged, store
			store = NewStore(nil)
			if err := store.Restore(journal.Data); err != nil || store.charged != charged {
				t.Fatalf("seed %d: restored %d bytes of %d: %v", seed, store.charged, charged, err)
			}
			if r.IntN(2) == 0 {
				store = kept
			}
			for row := range end - start {
				for i, want := range bruteForce(records[:start+row+1], wet.Layout) {
					if wet.Answers[i].Late.Has(row) != whole.Answers[i].Late.Has(start+row) {
						t.Fatalf("seed %d, row %d, series %d: a restore changes whether it is late", seed, start+row, i)
					}
					for _, b := range []*Block{dry, wet} {
						if b.Answers[i].Late.Has(row) {
							late++
							continue
						}
						exact++
						if got := answerOf(b, i, row); cmp.Compare(got, want) != 0 {
							t.Fatalf("seed %d, row %d, series %d, dry %t: got %v, want %v", seed, start+row, i, b == dry, got, want)
						}
					}
				}
			}
		}
	}
	if late < 1000 || exact < late {
		t.Errorf("%d answers were exact and %d late", exact, late)
	}
}

// busy is one entity's records, a second apart, each up to spread seconds behind.
func busy(n int, spread int64) []record {
	r, records := rand.New(rand.NewPCG(1, 2)), make([]record, n)
	for i := range records {
		records[i] = record{0, int64(i) - r.Int64N(spread), r.IntN(60) - 20}
	}
	return records
}

func TestTheTreeOfABusyEntityIsShallow(t *testing.T) {
	const n = 30_000
	backwards := busy(n, 1)
	slices.Reverse(backwards)
	for name, records := range map[string][]record{"in order": busy(n, 1), "shuffled": busy(n, n), "backwards": backwards} {
		store := NewStore(nil)
		store.Apply(blockOf(records, n, 0, DefaultDisorder), 0, nil)
		table := store.tables[0]
		for _, l := range table.lists {
			if height := l.detail(l.slot(table.entry(1))).tree.height; height < 1 || height > 5 || !l.distinct && height < 3 {
				t.Errorf("%s: the list of %v has a height of %d for %d buckets", name, l.folds, height, l.buckets)
			}
		}
	}
}

// BenchmarkABusyEntity reports the time of twelve series together, with records in any order.
func BenchmarkABusyEntity(b *testing.B) {
	for _, n := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			block := blockOf(busy(n, int64(n/2)), int64(n), 0, DefaultDisorder)
			for b.Loop() {
				NewStore(nil).Apply(block, 0, nil)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/record")
		})
	}
}
