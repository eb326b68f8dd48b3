package human

import "testing"

func TestClip(t *testing.T) {
	for text, want := range map[string]string{"": "", "abcd": "abcd", "abcde": "abcd...", "abcé": "abc...", "a😀": "a...", "\xe9bcde": "\xe9bcd..."} {
		if got := Clip(text, 4); got != want {
			t.Errorf("Clip(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestNearest(t *testing.T) {
	valid := []string{"summary", "decisions-jsonl", "none", "BLOCK"}
	for name, want := range map[string]string{
		"sumary": "summary", "nnoe": "none", "dec": "decisions-jsonl", "jsonl": "decisions-jsonl", "blok": "BLOCK", "parquet": "", "x": "", "": "",
	} {
		if got := Nearest(name, valid); got != want {
			t.Errorf("%q suggests %q, want %q", name, got, want)
		}
	}
}
