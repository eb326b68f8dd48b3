// Cards is the plugin of "make demo", with checks for cards. Build it with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o cards.wasm
package main

import (
	"math"

	sluice "github.com/sluice-rules/sluice/guest-sdk/go"
	"github.com/sluice-rules/sluice/guest-sdk/internal/predicates"
)

func init() {
	sluice.Predicate1("luhn_valid", predicates.LuhnValid)
	sluice.Number1("digit_entropy", digitEntropy)
}

func main() {}

// digitEntropy returns how varied the digits of a card number are, in bits per
// digit: 0 when all are the same, and near 3 for most real cards. It is unknown
// for text without digits.
func digitEntropy(card string) float64 {
	var counts [10]float64
	total := 0.0
	for _, c := range []byte(card) {
		if digit := c - '0'; digit <= 9 {
			counts[digit]++
			total++
		}
	}
	if total == 0 {
		return math.NaN()
	}
	entropy := 0.0
	for _, n := range counts {
		if n > 0 {
			entropy += n / total * math.Log2(total/n)
		}
	}
	return entropy
}
