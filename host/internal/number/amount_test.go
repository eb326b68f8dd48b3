package number

import (
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestAmountsAddAsDecimals(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		// Both have at most 15 digits, of which up to 6 are decimals and up to 12 are not.
		places := random.IntN(7)
		scale, limit := int64(1), int64(1)
		for range places {
			scale *= 10
		}
		for range 1 + random.IntN(min(15, 12+places)) {
			limit *= 10
		}
		a, b := big.NewRat(random.Int64N(limit), scale), big.NewRat(random.Int64N(2*limit)-limit, scale)
		x, _ := a.Float64()
		y, _ := b.Float64()
		want, _ := new(big.Rat).Add(a, b).Float64()
		if got := Add(x, y); got != want {
			t.Fatalf("%v + %v = %v, want %v", x, y, got, want)
		}
	}
	if third := 1.0 / 3; Add(third, 0.1) != third+0.1 {
		t.Error("a number that is no amount was rounded to one")
	}
}
