package arena

import (
	"slices"
	"testing"
)

func TestWipeLeavesNothingOfEarlierRounds(t *testing.T) {
	var a Arena
	sizes := []int{10, slabWords, 3 * slabWords, 7}
	for _, n := range sizes {
		Repeat(&a, uint64(1), n)
	}
	a.Reset()
	Repeat(&a, uint64(1), 2)
	a.Wipe()
	a.Reset()
	for _, n := range sizes {
		if slices.Contains(Make[uint64](&a, n), 1) {
			t.Errorf("%d words hold an old value", n)
		}
	}
}
