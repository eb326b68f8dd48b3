package human

import "strings"

// Nearest returns the first of the valid words that is the fewest edits from
// word, ignoring case. When none is near it returns one that starts with word or
// holds it, and else "".
func Nearest(word string, valid []string) string {
	const longest = 256 // bounds the quadratic work
	if word == "" || len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	best, fewest := "", min(len(word)/3+1, 4)+1
	for _, v := range valid {
		if max(len(v)-len(word), len(word)-len(v)) >= fewest {
			continue
		}
		if n := edits(word, strings.ToLower(v)); n < fewest && n < max(len(word), len(v)) {
			best, fewest = v, n
		}
	}
	if best != "" {
		return best
	}
	for _, v := range valid {
		if lower := strings.ToLower(v); len(word) >= 3 && strings.HasPrefix(lower, word) {
			return v
		} else if best == "" && len(word) >= 4 && strings.Contains(lower, word) {
			best = v
		}
	}
	return best
}

// edits counts the insertions, deletions, substitutions and swaps of neighbours
// that turn a into b.
func edits(a, b string) int {
	width := len(b) + 1
	rows := make([]int, 3*width)
	older, above, row := rows[:width], rows[width:2*width], rows[2*width:]
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, above, row = above, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = min(above[j], row[j-1], above[j-1]) + 1
			if a[i-1] == b[j-1] {
				row[j] = min(row[j], above[j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
