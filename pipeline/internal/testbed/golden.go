package testbed

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
)

// Golden compares a text with the file of that name in the package's testdata.
// With SLUICE_UPDATE set, it writes the file instead.
func Golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if os.Getenv("SLUICE_UPDATE") != "" {
		check(t, os.WriteFile(path, []byte(got), 0o600))
	}
	want, err := os.ReadFile(path)
	check(t, err)
	if string(want) != got {
		t.Errorf("%sIf users gain by this change, run the test with SLUICE_UPDATE=1.", diff.Diff(path, want, "now", []byte(got)))
	}
}

// MetricNames lists the types, names and label names of Sluice's series in a Prometheus scrape.
func MetricNames(scrape string) string {
	labelValue := regexp.MustCompile(`="(?:[^"\\]|\\.)*"`)
	var lines []string
	for line := range strings.Lines(scrape) {
		if strings.HasPrefix(line, "# TYPE sluice_") {
			lines = append(lines, strings.TrimSpace(strings.TrimPrefix(line, "# TYPE ")))
		} else if strings.HasPrefix(line, "sluice_") && strings.Contains(line, "{") {
			series, _, _ := strings.Cut(labelValue.ReplaceAllString(line, ""), " ")
			lines = append(lines, series)
		}
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "\n") + "\n"
}
