package merge_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/merge"
)

type item struct {
	merge.Head
	input, number int
}

func TestThePaceOfArrivalsDoesNotChangeTheOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		inputs := make([][]item, 1+random.IntN(6))
		for i := range inputs {
			replays, millis := random.IntN(4), int64(0)
			for n := range random.IntN(20) {
				millis += random.Int64N(3)
				inputs[i] = append(inputs[i], item{merge.Head{State: merge.New, Millis: millis}, i, n})
				if n < replays {
					inputs[i][n].State = merge.Replay
				}
			}
		}
		want := slices.Concat(inputs...)
		slices.SortStableFunc(want, func(a, b item) int { return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(a.Millis, b.Millis)) })
		peek := func(i int) merge.Head {
			switch {
			case random.IntN(8) == 0:
				return merge.Head{State: merge.Unknown}
			case len(inputs[i]) == 0:
				return merge.Head{State: merge.Idle}
			}
			return inputs[i][0].Head
		}
		var got []item
		for len(got) < len(want) {
			for i := range merge.Order(len(inputs), peek) {
				got, inputs[i] = append(got, inputs[i][0]), inputs[i][1:]
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func TestATimeFarAheadDoesNotHoldItsInputBack(t *testing.T) {
	times := []int64{time.Now().UnixMilli(), time.Now().Add(time.Hour).UnixMilli()}
	first := -1
	for first = range merge.Order(2, func(i int) merge.Head { return merge.Head{State: merge.New, Millis: times[i]} }) {
		break
	}
	if first != 1 {
		t.Errorf("input %d comes first", first)
	}
}
