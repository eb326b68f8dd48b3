package match

import (
	"bytes"
	"regexp"
	"strings"
	"testing"
)

func FuzzGroups(f *testing.F) {
	for _, pattern := range []string{``, `(a|ab)(c|bcd)?`, `^(a*)*$`, `(?i)(é+?)(.)\b`, `(?m)^(\w+)$`, `((a)|b)+`, `(?s)(.)\B(x)?`, `(a*)+b`, `[^a]`} {
		for _, text := range []string{"", "abcd", "aab", "xÉéa b", "a\nbc\n", "\xffa\xc3", strings.Repeat("a", maxStates/2) + "b"} {
			f.Add(pattern, []byte(text))
		}
	}
	f.Fuzz(func(t *testing.T, pattern string, text []byte) {
		re, err := regexp.Compile(pattern)
		if err != nil || len(pattern) > 40 {
			return
		}
		groups, want := NewGroups(re, nil), re.FindSubmatch(text)
		for group := range re.NumSubexp() + 1 {
			if got := groups.Find(text, group, new(Scratch)); want == nil && len(got) > 0 || want != nil && !bytes.Equal(got, want[group]) {
				t.Errorf("group %d of %q in %.40q is %.40q, want that of %.40q", group, pattern, text, got, want)
			}
		}
	})
}
