// Package testbed starts the real servers and tools that integration tests run against.
package testbed

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// Tool returns the path of a file that .ci/install put under $SLUICE_TOOLS.
func Tool(t testing.TB, name string) string { return find(t, "SLUICE_TOOLS", name) }

// Corpus returns the path of a public test file under $SLUICE_CORPUS.
func Corpus(t testing.TB, name string) string { return find(t, "SLUICE_CORPUS", name) }

// find skips the test when the file is missing, or fails it in CI.
func find(t testing.TB, variable, name string) string {
	t.Helper()
	root := os.Getenv(variable)
	path := filepath.Join(root, name)
	if _, err := os.Stat(path); root == "" || err != nil {
		stop := t.Skipf
		if os.Getenv("CI") != "" {
			stop = t.Fatalf
		}
		stop("$%s does not name a folder that holds %s; see docs/development.md", variable, name)
	}
	return path
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(t testing.TB) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// Run runs a program to its end and returns its standard output.
func Run(t testing.TB, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return out
}

// Build builds the sluice command with the given flags of go build, and returns its path.
func Build(t testing.TB, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "sluice")
	Run(t, "go", slices.Concat([]string{"build", "-o", binary}, flags, []string{"github.com/sluice-rules/sluice/cmd/sluice"})...)
	return binary
}
