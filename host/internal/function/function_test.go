package function

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// With SLUICE_UPDATE=1 this rewrites the manual's table.
func TestTheManualListsEveryFunction(t *testing.T) {
	const path, header = "../../../docs/values.md", "| Function | Gives | Meaning |\n|---|---|---|\n"
	var want string
	for _, e := range slices.Concat(All(Scalar), All(Operator), All(Cast)) {
		doc := e.Doc
		if e.Aliases != nil {
			doc += " Also written `" + strings.Join(e.Aliases, "`, `") + "`."
		}
		want += fmt.Sprintf("| `%s` | %s | %s |\n", strings.ReplaceAll(e.Signature(), "|", `\|`), e.Result, doc)
	}
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, _ := strings.Cut(string(page), header)
	got, after, _ := strings.Cut(rest, "\n\n")
	switch {
	case got+"\n" == want:
	case os.Getenv("SLUICE_UPDATE") == "":
		t.Errorf("the table in %s is out of date; run this test with SLUICE_UPDATE=1", path)
	default:
		if err := os.WriteFile(path, []byte(before+header+want+"\n"+after), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEveryNameFindsItsOwnEntry(t *testing.T) {
	for _, e := range table {
		for _, name := range append([]string{e.Name}, e.Aliases...) {
			if Find(e.Form, strings.ToUpper(name)) != e || e.Doc == "" {
				t.Errorf("%s is defined twice, or has no description", name)
			}
		}
	}
}
