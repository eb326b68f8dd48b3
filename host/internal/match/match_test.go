package match

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// pieces has runes that fold to other lengths, and invalid and cut-off UTF-8.
var pieces = []string{"a", "b", "a", "b", "A", "k", "K", "\u212a", "s", "ſ", "é", "É", "0", "_", " ", "\n", "\x00", "\ufffd", "\xff", "\xc3", "\xa9", "😀"}

func randomText(r *rand.Rand, letters, longest int) string {
	var text strings.Builder
	for range r.IntN(longest + 1) {
		text.WriteString(pieces[r.IntN(letters)])
	}
	return text.String()
}

func randomRows(r *rand.Rand, letters, longest int) []string {
	rows := make([]string, r.IntN(300))
	for i := range rows {
		rows[i] = randomText(r, letters, longest)
	}
	return rows
}

// column lays rows out after some other text, with no capacity past the last.
func column(rows []string) Column {
	col := Column{Offsets: []int32{2}, Data: []byte("ab")}
	for _, row := range rows {
		col.Data = append(col.Data, row...)
		col.Offsets = append(col.Offsets, int32(len(col.Data)))
	}
	col.Data = slices.Clip(col.Data)
	return col
}

// bitmap sets about one row in every.
func bitmap(r *rand.Rand, rows, every int) []uint64 {
	words := make([]uint64, (rows+63)/64)
	for i := range rows {
		if r.IntN(every) == 0 {
			words[i/64] |= 1 << (i % 64)
		}
	}
	return words
}

func has(bitmap []uint64, i int) bool { return bitmap[i/64]>>(i%64)&1 != 0 }

func checkBits(t *testing.T, name string, rows []string, before, after, need []uint64, want func(string) bool) {
	t.Helper()
	expected := slices.Clone(before)
	for i, row := range rows {
		if has(need, i) && want(row) {
			expected[i/64] |= 1 << (i % 64)
		}
		if has(after, i) != has(expected, i) {
			t.Fatalf("%s: row %d, %q, is %v", name, i, row, has(after, i))
		}
	}
	if !slices.Equal(after, expected) {
		t.Fatalf("%s: a bit past the last row changed", name)
	}
}

// scratch is shared by all checks, as it is by a shard's matchers.
var scratch Scratch

// check runs m on all, half and a few of the rows, with and without SIMD.
func check(t *testing.T, r *rand.Rand, name string, m Matcher, rows []string, want func(string) bool) {
	t.Helper()
	col := column(rows)
	for _, every := range []int{1, 2, 12} {
		need, before := bitmap(r, len(rows), every), bitmap(r, len(rows), 20)
		for _, scratch.Scalar = range []bool{true, false} {
			dst := slices.Clone(before)
			m.Match(dst, need, col, &scratch)
			checkBits(t, name, rows, before, dst, need, want)
		}
	}
}

func checkLiterals(t *testing.T, r *rand.Rand, text string, rows []string) {
	t.Helper()
	for name, c := range map[string]struct {
		matcher Matcher
		want    func(row, text string) bool
	}{
		"Contains": {Contains(text), strings.Contains},
		"Prefix":   {Prefix(text), strings.HasPrefix},
		"Suffix":   {Suffix(text), strings.HasSuffix},
		"Fold":     {Fold(text), strings.EqualFold},
	} {
		check(t, r, fmt.Sprintf("%s(%q)", name, text), c.matcher, rows, func(row string) bool { return c.want(row, text) })
	}
}

func TestLiteralsAgreeWithStrings(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 600 {
		letters := 1 + r.IntN(len(pieces))
		text, rows := randomText(r, letters, 1+r.IntN(20)), randomRows(r, letters, 1+r.IntN(50))
		for i, row := range rows {
			near := []string{text + row, row + text, text, text[:len(text)/2], text[len(text)/2:], strings.ToUpper(text), strings.ToLower(text)}
			if k := r.IntN(3 * len(near)); k < len(near) {
				rows[i] = near[k]
			}
		}
		checkLiterals(t, r, text, rows)
	}
}

func FuzzLiterals(f *testing.F) {
	f.Add("ab", "a,b,ab,,xAB,abx")
	f.Add("\ufffdk", "\xffK,\xff\u212a")
	f.Fuzz(func(t *testing.T, text, rows string) {
		checkLiterals(t, rand.New(rand.NewPCG(1, 2)), text, slices.Repeat(strings.Split(rows, ","), 20))
	})
}

func TestSubstringsAgreeWithContains(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for round := range 300 {
		letters := 1 + r.IntN(len(pieces))
		var patterns []string
		for range r.IntN(40) {
			if p := randomText(r, letters, 6); p != "" && !slices.Contains(patterns, p) {
				patterns = append(patterns, p)
			}
		}
		rows := randomRows(r, letters, 30)
		if round%10 == 0 {
			every := make([]byte, 256)
			for i := range every {
				every[i] = byte(i)
			}
			patterns, rows = append(patterns, string(every)), append(rows, string(every), string(every[1:]))
		}
		// Small tables leave some or all of the nodes to the slower way.
		s := newSubstrings(patterns, []uint32{1, 100, maxTableCells}[round%3])
		need, before := bitmap(r, len(rows), 1+round%2), bitmap(r, len(rows), 20)
		dst := make([][]uint64, len(patterns))
		for i := range dst {
			dst[i] = slices.Clone(before)
		}
		s.Match(dst, need, column(rows), new(Scratch))
		for i, p := range patterns {
			checkBits(t, fmt.Sprintf("%q of %q", p, patterns), rows, before, dst[i], need, func(row string) bool { return strings.Contains(row, p) })
		}
	}
}

func TestSubstringsTableIsBounded(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	patterns, dst := make([]string, 10000), make([][]uint64, 10000)
	for i := range patterns {
		patterns[i], dst[i] = fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()), []uint64{0}
	}
	s := NewSubstrings(patterns)
	if len(s.table) > maxTableCells || int(s.tabled) == len(s.labels) {
		t.Fatalf("%d cells for %d of %d nodes", len(s.table), s.tabled, len(s.labels))
	}
	s.Match(dst, []uint64{3}, column([]string{patterns[7][:31], patterns[8][:20] + patterns[7]}), new(Scratch))
	for i := range dst {
		if want := map[int]uint64{7: 2}[i]; dst[i][0] != want {
			t.Errorf("pattern %d has rows %b, want %b", i, dst[i][0], want)
		}
	}
}
