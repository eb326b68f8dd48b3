package predicates

import (
	"math"
	"strings"
	"testing"
	"time"
)

func expect[A, R comparable](t *testing.T, f func(A) R, cases map[A]R) {
	t.Helper()
	for arg, want := range cases {
		if got := f(arg); got != want {
			t.Errorf("%v gives %v, want %v", arg, got, want)
		}
	}
}

func TestLuhnValid(t *testing.T) {
	expect(t, LuhnValid, map[string]bool{
		"4111111111111111": true, "4111 1111-1111 1111": true, "378282246310005": true,
		"4111111111111112": false, "411111111111111x": false, "0": false, "": false,
	})
}

func TestIBANValid(t *testing.T) {
	expect(t, IBANValid, map[string]bool{
		"GB82 WEST 1234 5698 7654 32": true, "de89370400440532013000": true, "NO9386011117947": true,
		"GB82 WEST 1234 5698 7654 33": false, "GB82-WEST-1234-5698-7654-32": false, "0001": false, "": false,
	})
}

func TestEntropy(t *testing.T) {
	expect(t, Entropy, map[string]float64{"": 0, "aaaa": 0, "abab": 1, "01234567": 3})
	if got, want := Entropy("abc"), math.Log2(3); math.Abs(got-want) > 1e-14 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBrandDistance(t *testing.T) {
	brands := []string{"PayPal", "sitting"}
	expect(t, func(name string) float64 { return BrandDistance(name, brands) },
		map[string]float64{"pAYpal": 0, "paypa1": 1, "kitten": 3, "": 6, strings.Repeat("x", 256): 256})
	if !math.IsNaN(BrandDistance("paypal", nil)) || !math.IsNaN(BrandDistance(strings.Repeat("x", 257), brands)) {
		t.Error("no brands and a long name must each give NaN")
	}
}

func TestIsWeekend(t *testing.T) {
	const day = 24 * 60 * 60 * 1000
	expect(t, func(ms int64) bool { return IsWeekend(time.UnixMilli(ms)) },
		map[int64]bool{0: false, 2*day - 1: false, 2 * day: true, 4 * day: false, -3 * day: false, -3*day - 1: true})
}
