package match

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"testing"
)

const benchRows = 8192

func addresses() Column {
	r := rand.New(rand.NewPCG(1, 2))
	rows := make([]string, benchRows)
	for i := range rows {
		name := []string{"ann", "robert.k", "user", "info+7"}[r.IntN(4)]
		rows[i] = fmt.Sprint(name, r.IntN(1e6), "@", []string{"example.com", "mail.example", "post.example.org"}[r.IntN(3)])
	}
	return column(rows)
}

type namedMatcher struct {
	name string
	Matcher
}

func matchers() []namedMatcher {
	return []namedMatcher{
		{"Contains", Contains("k1234")},
		{"ContainsOften", Contains("robert")},
		{"Prefix", Prefix("user9")},
		{"Suffix", Suffix("@burner.example")},
		{"Fold", Fold("User123456@Example.com")},
		{"RegexAnchored", Regex(regexp.MustCompile(`^(root|admin|info)\+[0-9]`), nil)},
		{"RegexLiteral", Regex(regexp.MustCompile(`\+[0-9]{1,3}@`), nil)},
		{"RegexNoLiteral", Regex(regexp.MustCompile(`(?i)[0-9]{7}\W(mail|post)\b`), nil)},
	}
}

func TestMatchersDoNotAllocate(t *testing.T) {
	r, col := rand.New(rand.NewPCG(1, 2)), addresses()
	dst := make([]uint64, benchRows/64)
	for _, m := range matchers() {
		for _, every := range []int{1, 16} {
			need := bitmap(r, benchRows, every)
			if n := testing.AllocsPerRun(3, func() { m.Match(dst, need, col, &scratch) }); n > 0 {
				t.Errorf("%s allocates %v times", m.name, n)
			}
		}
	}
}

func perRow(b *testing.B, name string, rows int, run func()) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			run()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
	})
}

func BenchmarkMatchers(b *testing.B) {
	r, col := rand.New(rand.NewPCG(1, 2)), addresses()
	dst, s := make([]uint64, benchRows/64), new(Scratch)
	for _, m := range matchers() {
		for _, every := range []int{1, 16} {
			need := bitmap(r, benchRows, every)
			perRow(b, fmt.Sprintf("%s/1in%d", m.name, every), benchRows/every, func() { m.Match(dst, need, col, s) })
		}
	}
	re := regexp.MustCompile(`\+[0-9]{1,3}@`)
	perRow(b, "PackageRegexp", benchRows, func() {
		for i := range benchRows {
			re.Match(col.Row(i))
		}
	})
}

func BenchmarkSubstrings(b *testing.B) {
	r, col := rand.New(rand.NewPCG(1, 2)), addresses()
	need := bitmap(r, benchRows, 1)
	for _, n := range []int{10, 2500} {
		patterns, dst := make([]string, n), make([][]uint64, n)
		for i, v := range r.Perm(9000)[:n] {
			patterns[i], dst[i] = fmt.Sprint("user", 1000+v), make([]uint64, len(need))
		}
		s := NewSubstrings(patterns)
		perRow(b, fmt.Sprint(n), benchRows, func() { s.Match(dst, need, col, new(Scratch)) })
	}
}

func BenchmarkRegexPrepare(b *testing.B) {
	for name, pattern := range map[string]string{"usual": `(?i)^(root|admin|info)\+[0-9]+@\w+\.com$`, "tooLarge": tooLarge} {
		re := regexp.MustCompile(pattern)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				(&regex{re: re}).prepare()
			}
		})
	}
}
