package plugin

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

// start writes a project in a folder whose name a shell would stumble over.
func start(t *testing.T, lang, example string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my $(plugin)")
	_, err := Init(dir, InitOptions{Lang: lang, Example: example})
	must(t, err)
	return dir
}

func TestEveryStarterIsKnownByItsFiles(t *testing.T) {
	for _, want := range languages {
		dir := start(t, want.name, "")
		if got, err := detect(dir); err != nil || got.name != want.name {
			t.Errorf("a %s project is taken for %v, %v", want.name, got, err)
		}
		for _, name := range []string{want.source, "sdk", ".gitignore", "rules.yaml", "events.ndjson"} {
			if !exists(filepath.Join(dir, name)) {
				t.Errorf("a %s project lacks %s", want.name, name)
			}
		}
	}
}

func TestInitOverwritesNothing(t *testing.T) {
	dir := t.TempDir()
	mine := filepath.Join(dir, "rules.yaml")
	must(t, os.WriteFile(mine, []byte("mine"), 0o600))
	_, err := Init(dir, InitOptions{Lang: "go"})
	wantError(t, err, "rules.yaml exists")
	entries, _ := os.ReadDir(dir)
	if text, _ := os.ReadFile(mine); string(text) != "mine" || len(entries) != 1 {
		t.Errorf("the folder now has %v, and the file %q", entries, text)
	}
}

func TestBuildSaysWhatIsWrong(t *testing.T) {
	const fails = "exit 1"
	for _, c := range []struct {
		lang  string
		tools map[string]string // shell scripts, which are all that the PATH has
		want  string
	}{
		{"go", nil, "go is not on the PATH; install Go 1.24"},
		{"go", map[string]string{"go": `[ $1 = list ] && echo go1.22 go1.23`}, "this Go is too old"},
		{"go", map[string]string{"go": `[ $1 = list ] && echo go1.24 go1.25`}, "go build -buildmode=c-shared -o plugin.wasm . failed: exit status 1"},
		{"go", map[string]string{"go": "echo junk > plugin.wasm"}, "plugin.wasm does not load"},
		{"rust", nil, "install Rust from https://rustup.rs"},
		{"rust", map[string]string{"cargo": fails, "rustc": "echo no/such/folder"}, "target; run: rustup target add wasm32-unknown-unknown"},
		{"rust", map[string]string{"cargo": ""}, `must name its module "plugin"`},
		{"c", nil, "make is not on the PATH"},
		{"c", map[string]string{"make": fails}, "clang is not on the PATH"},
		{"c", map[string]string{"make": fails, "clang": "echo x86-64"}, "cannot compile to WebAssembly"},
		{"c", map[string]string{"make": fails, "clang": "echo wasm32"}, "wasm-ld is missing"},
		{"zig", nil, "install Zig 0.15"},
		{"zig", map[string]string{"zig": `[ $1 = version ] && echo 0.13.0`}, "another version of Zig"},
		{"assemblyscript", nil, "install Node.js"},
	} {
		bin := t.TempDir()
		t.Setenv("PATH", bin)
		for name, script := range c.tools {
			must(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
		}
		_, err := Build(t.Context(), start(t, c.lang, ""), Options{}, io.Discard)
		wantError(t, err, c.want)
	}
}

func TestBuildRefusesTwoProjectsInAFolder(t *testing.T) {
	dir := start(t, "go", "")
	must(t, os.WriteFile(filepath.Join(dir, "Cargo.toml"), nil, 0o600))
	_, err := Build(t.Context(), dir, Options{}, io.Discard)
	wantError(t, err, "has both go.mod and Cargo.toml")
}
