package suggest

import "testing"

func TestNearest(t *testing.T) {
	valid := []string{"summary", "decisions-jsonl", "none", "BLOCK"}
	for name, want := range map[string]string{
		"sumary": "summary", "jsonl": "decisions-jsonl", "blok": "BLOCK", "parquet": "", "x": "", "": "",
	} {
		if got := nearest(name, valid); got != want {
			t.Errorf("%q suggests %q, want %q", name, got, want)
		}
	}
}
