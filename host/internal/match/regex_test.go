package match

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// tooLarge needs a state for each of the last 21 letters' spellings.
const tooLarge = `[ab]*a[ab]{20}$`

func randomRegex(r *rand.Rand, depth int) string {
	atoms := []string{"a", "b", "ab", "ba", "k", "s", "é", "0", " ", `\n`, `\x00`, `\x{fffd}`, `\x{d800}`, "😀", ".", "[ab]", "[^a]", `\w`, `\W`, `\d`, `\pL`,
		`[^\x00-\x{10ffff}]`, "^", "$", `\A`, `\z`, `\b`, `\B`, ""}
	if depth == 0 {
		return atoms[r.IntN(len(atoms))]
	}
	forms := []string{"XY", "XY", "XY", "(X|Y)", "(?:X)*", "(X)+", "(?:X)?Y", "(?:X)+?Y", "(?:X){2}", "(?:X){0,3}", "(?i:X)", "(?m:XY)", "(?s:X)", "X"}
	return strings.NewReplacer("X", randomRegex(r, depth-1), "Y", randomRegex(r, r.IntN(depth))).Replace(forms[r.IntN(len(forms))])
}

func TestRegexAgreesWithRegexp(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	const rounds = 1500
	automata := 0
	for range rounds {
		re := regexp.MustCompile(randomRegex(r, r.IntN(6)))
		m := Regex(re, nil)
		check(t, r, re.String(), m, randomRows(r, 2+r.IntN(len(pieces)-1), 1+r.IntN(12)), re.MatchString)
		if m.(*regex).dfa != nil {
			automata++
		}
	}
	if automata < rounds*9/10 {
		t.Errorf("only %d of %d expressions got an automaton", automata, rounds)
	}
}

func TestRegexPastTheLimitsFallsBack(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var manyClasses []string
	for c := range rune(300) {
		manyClasses = append(manyClasses, strings.Repeat(string(0xe9+c), 2))
	}
	for _, pattern := range []string{tooLarge, strings.Join(manyClasses, "|")} {
		re := regexp.MustCompile(pattern)
		m := Regex(re, nil)
		repeating := slices.Repeat(append(randomRows(r, 2, 40), "éé"), 3)
		check(t, r, pattern, m, repeating, re.MatchString)
		if m.(*regex).dfa != nil {
			t.Errorf("%s got an automaton", pattern)
		}
	}
}

func TestMemo(t *testing.T) {
	re := regexp.MustCompile(`7$`)
	var m memo
	for _, c := range []struct{ distinct, tested int }{{10, 10}, {3 * memoValues, memoValues}, {1000, 1000}} {
		rows := make([]string, 3*memoValues)
		for i := range rows {
			rows[i] = fmt.Sprint(i%c.distinct + c.distinct)
		}
		col := column(rows)
		m.reset()
		for i, row := range rows {
			if got := m.match(&regex{re: re}, col, i, new(Scratch)); got != re.MatchString(row) {
				t.Fatalf("%q is %v", row, got)
			}
		}
		if m.misses != c.tested {
			t.Errorf("%d distinct values missed %d times, want %d", c.distinct, m.misses, c.tested)
		}
	}
}

func TestRegexIsSharedBetweenGoroutines(t *testing.T) {
	m, col := Regex(regexp.MustCompile(`a+b`), nil), column([]string{"aab", "ba", "ab"})
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			dst := []uint64{0}
			m.Match(dst, []uint64{7}, col, new(Scratch))
			if dst[0] != 5 {
				t.Errorf("rows %b, want 101", dst[0])
			}
		})
	}
	group.Wait()
}

func FuzzRegex(f *testing.F) {
	f.Add(`(?im)^k\b.$`, "\u212a \xff,x\nK!\ny")
	f.Add(`\+[0-9]{1,3}@`, "a+1@b,a+1234@b")
	f.Add(tooLarge, strings.Repeat("ab", 20)+"b")
	f.Fuzz(func(t *testing.T, pattern, rows string) {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return
		}
		check(t, rand.New(rand.NewPCG(1, 2)), pattern, Regex(re, nil), strings.Split(rows, ","), re.MatchString)
	})
}
