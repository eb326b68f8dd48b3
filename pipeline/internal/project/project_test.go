package project

import "testing"

func TestShellPath(t *testing.T) {
	for name, want := range map[string]string{"a/b-1": "a/b-1", "-": "./-", "it's $x": `'it'\''s $x'`} {
		if got := shellPath(name); got != want {
			t.Errorf("%s is spelt %s, want %s", name, got, want)
		}
	}
}
