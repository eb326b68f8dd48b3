package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestTutorial follows the page: it saves each yaml block as its first line says,
// and runs each command of a console block. In output, ... stands for any text.
func TestTutorial(t *testing.T) {
	page, err := os.ReadFile("../../docs/tutorial.md")
	must(t, err)
	dir, commands := t.TempDir(), 0
	for _, block := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		switch block[1] {
		case "yaml":
			heading, text, _ := strings.Cut(block[2], "\n")
			name, appended := strings.CutSuffix(strings.TrimPrefix(heading, "# "), ", at the end")
			name = filepath.Join(dir, name)
			if appended {
				before, err := os.ReadFile(name)
				must(t, err)
				must(t, os.WriteFile(name, append(before, text...), 0o600))
			} else {
				must(t, os.WriteFile(name, []byte(block[2]), 0o600))
			}
		case "console":
			for _, step := range regexp.MustCompile(`(?m)^\$ `).Split(block[2], -1)[1:] {
				line, shown, _ := strings.Cut(step, "\n")
				if folder, ok := strings.CutPrefix(line, "cd "); ok {
					dir = filepath.Join(dir, folder)
					continue
				}
				commands++
				got := shell(t, dir, line)
				if want := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(shown), `\.\.\.`, ".*") + "$"; !regexp.MustCompile(want).MatchString(got) {
					t.Errorf("%s prints\n%s\nbut the page shows\n%s", line, got, shown)
				}
			}
		default:
			t.Errorf("a block of kind %q is not checked", block[1])
		}
	}
	if commands == 0 {
		t.Error("the page has no commands")
	}
}

// shell runs a line of bash, which must succeed, and returns all that it prints.
func shell(t *testing.T, dir, line string) string {
	t.Helper()
	cmd := exec.Command("bash", "-c", line)
	cmd.Dir = dir
	printed, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, printed)
	}
	return string(printed)
}

func TestStarterCommandsRun(t *testing.T) {
	dir := t.TempDir()
	_, next, _ := strings.Cut(shell(t, dir, `sluice init "it's new"`), "\n\n")
	readme, err := os.ReadFile(filepath.Join(dir, "it's new", "README.md"))
	must(t, err)
	listed := strings.Split(string(readme), "```")[1][len("sh"):]
	printed := shell(t, dir, "set -e\n"+next+listed+"sluice validate --strict --rules rules-next.yaml")
	if strings.Contains(printed, "warning:") || !strings.Contains(printed, "3 of 3 rules") || !strings.Contains(printed, `"total_records":400`) {
		t.Error(printed)
	}
}
