package window

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

type record struct {
	entity byte
	second int64
	value  int
}

var folds = []Fold{Sum, Max, Distinct}

func blockOf(records []record, span, lateness, disorder int64) *Block {
	n := len(records)
	none := func() bitmap.Bits { return make(bitmap.Bits, bitmap.Words(n)) }
	b := &Block{Rows: n, Timed: none().Fill(n), Duplicate: none(), Refused: none(), Lateness: lateness, Disorder: disorder}
	for _, r := range records {
		b.Seconds = append(b.Seconds, r.second)
	}
	for _, fold := range folds {
		c := Column{Spec: Spec{Fold: fold, Seconds: span, Current: true}, Votes: fold == Sum, Answers: make([]Value, n)}
		c.Keyed, c.Counted, c.Answered, c.Late = b.Timed, b.Timed, none(), none()
		for _, r := range records {
			var key Key
			key.Set([]byte{r.entity})
			v := Value{Hi: float64(r.value) * one}
			if fold == Distinct {
				v = Digest(&key, fmt.Append(nil, r.value))
			}
			c.Keys, c.Hashes, c.Values = append(c.Keys, key), append(c.Hashes, key.Hash()), append(c.Values, v)
		}
		b.Columns = append(b.Columns, c)
	}
	return b
}

// bruteForce gives each fold of the last record's window.
func bruteForce(records []record, span int64) []float64 {
	own, sum, highest, seen := records[len(records)-1], 0, math.MinInt, map[int]bool{}
	for _, r := range records {
		if r.entity == own.entity && r.second > own.second-span && r.second <= own.second {
			sum, highest, seen[r.value] = sum+r.value, max(highest, r.value), true
		}
	}
	return []float64{float64(sum), float64(highest), float64(len(seen))}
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
		NewStore(nil).Apply(whole, nil)
		store := NewStore(nil)
		for start, end := 0, 0; start < len(records); start = end {
			end = min(start+1+r.IntN(400), len(records))
			dry, wet := blockOf(records[start:end], span, lateness, disorder), blockOf(records[start:end], span, lateness, disorder)
			store.Try(dry, nil)
			var journal Journal
			store.journaled = -1
			store.Apply(wet, &journal)
			charged := store.charged
			store = NewStore(nil)
			if err := store.Restore(journal.Data); err != nil || store.charged != charged {
				t.Fatalf("seed %d: restored %d bytes of %d: %v", seed, store.charged, charged, err)
			}
			for row := range end - start {
				for i, want := range bruteForce(records[:start+row+1], span) {
					d, w := &dry.Columns[i], &wet.Columns[i]
					if w.Late.Has(row) != whole.Columns[i].Late.Has(start+row) {
						t.Fatalf("seed %d, row %d, fold %d: a restore changes whether it is late", seed, start+row, i)
					}
					for _, c := range []*Column{d, w} {
						if c.Late.Has(row) {
							late++
							continue
						}
						exact++
						if got := c.Answers[row].Hi / one; !c.Answered.Has(row) || got != want {
							t.Fatalf("seed %d, row %d, fold %d, dry %t: got %v, want %v", seed, start+row, i, c == d, got, want)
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
		records[i] = record{0, int64(i) - r.Int64N(spread), r.IntN(n)}
	}
	return records
}

func TestTheTreeOfABusyEntityIsShallow(t *testing.T) {
	const n = 30_000
	backwards := busy(n, 1)
	slices.Reverse(backwards)
	for name, records := range map[string][]record{"in order": busy(n, 1), "shuffled": busy(n, n), "backwards": backwards} {
		store := NewStore(nil)
		store.Apply(blockOf(records, n, 0, DefaultDisorder), nil)
		for _, s := range store.series {
			depth := 0
			for p := *s.root(s.entities.at(1)); p != 0; p = s.trees.items(p)[0].child {
				depth++
			}
			if depth < 4 || depth > 6 {
				t.Errorf("%s: fold %d has %d levels for %d buckets", name, s.Fold, depth, s.trees.buckets)
			}
		}
	}
}

// BenchmarkABusyEntity reports the time of a sum, a maximum and a distinct count together.
func BenchmarkABusyEntity(b *testing.B) {
	for _, n := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			block := blockOf(busy(n, int64(n/2)), int64(n), 0, DefaultDisorder)
			for b.Loop() {
				NewStore(nil).Apply(block, nil)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/record")
		})
	}
}
