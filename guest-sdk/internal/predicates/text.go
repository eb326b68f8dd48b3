package predicates

import "math"

// Entropy returns the Shannon entropy of the bytes, in bits for each.
func Entropy(text string) float64 {
	var counts [256]int32
	for i := range len(text) {
		counts[text[i]]++
	}
	entropy := 0.0
	for _, count := range &counts {
		if count > 0 {
			p := float64(count) / float64(len(text))
			entropy -= float64(p * log2(p)) // the conversion forbids a fused multiply-add
		}
	}
	return entropy
}

// log2 takes p in (0, 1]. It is a fixed series, since the maths libraries of
// different languages disagree in the last bit.
func log2(p float64) float64 {
	exponent := 0.0
	for ; p < 1; p *= 2 {
		exponent--
	}
	z := (p - 1) / (p + 1)
	sum, term := 0.0, z
	for k := 1.0; k < 40; k += 2 {
		sum += term / k
		term *= z * z
	}
	return exponent + float64(sum*(2/math.Ln2))
}

// maxName bounds the work of BrandDistance, in bytes.
const maxName = 256

// BrandDistance returns the fewest insertions, deletions and changes of bytes that
// turn name into one of the brands, whatever the case of ASCII letters. It is
// unknown without brands, and for a name of over 256 bytes.
func BrandDistance(name string, brands []string) float64 {
	if len(brands) == 0 || len(name) > maxName {
		return math.NaN()
	}
	least := math.MaxInt
	for _, brand := range brands {
		least = min(least, distance(name, brand))
	}
	return float64(least)
}

func distance(name, brand string) int {
	// costs[j] is the distance from name[:j] to the part of brand seen so far.
	var costs [maxName + 1]int
	for j := range len(name) + 1 {
		costs[j] = j
	}
	for i := range len(brand) {
		diagonal, letter := costs[0], lower(brand[i])
		costs[0]++
		for j := range len(name) {
			if lower(name[j]) != letter {
				diagonal++
			}
			diagonal, costs[j+1] = costs[j+1], min(diagonal, costs[j]+1, costs[j+1]+1)
		}
	}
	return costs[len(name)]
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c - 'A' + 'a'
	}
	return c
}
