package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/urfave/cli/v2"
)

func TestHelpIsAsPinned(t *testing.T) {
	const golden = "testdata/help.txt"
	var all []byte
	var visit func(words []string, below []*cli.Command)
	visit = func(words []string, below []*cli.Command) {
		help, err := exec.Command("sluice", append(slices.Clone(words), "--help")...).Output()
		must(t, err)
		all = fmt.Appendf(all, "==== sluice %s\n%s", strings.Join(words, " "), help)
		for _, command := range below {
			visit(append(slices.Clone(words), command.Name), command.Subcommands)
		}
	}
	visit(nil, commandsFor(nil, newScreen()))
	if os.Getenv("SLUICE_UPDATE") != "" {
		must(t, os.WriteFile(golden, all, 0o600))
	}
	want, err := os.ReadFile(golden)
	must(t, err)
	if changes := diff.Diff(golden, want, "now", all); changes != nil {
		t.Errorf("%sIf users gain by this change, run the test with SLUICE_UPDATE=1.", changes)
	}
}
