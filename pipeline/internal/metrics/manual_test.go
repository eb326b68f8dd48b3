package metrics

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// With SLUICE_UPDATE set, this test writes the tables.
func TestTheManualHasTheTable(t *testing.T) {
	for page, in := range map[string]Command{"operations.md": Stream, "server.md": Server} {
		want := "| Metric | Labels | Meaning |\n|---|---|---|\n"
		for _, m := range table {
			labels := ""
			if m.labels != "" {
				labels = "`" + strings.ReplaceAll(m.labels, " ", "`, `") + "` "
			}
			if m.in&in != 0 {
				want += fmt.Sprintf("| `%s` | %s| %s |\n", m.nameIn(in), labels, m.help)
			}
		}
		path := "../../../docs/" + page
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		before, rest, _ := strings.Cut(string(text), "| Metric |")
		_, after, _ := strings.Cut(rest, "\n\n")
		switch updated := before + want + "\n" + after; {
		case updated == string(text):
		case os.Getenv("SLUICE_UPDATE") == "":
			t.Errorf("%s is out of date; run the test with SLUICE_UPDATE=1", page)
		default:
			if err := os.WriteFile(path, []byte(updated), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
}
