package job

import (
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheManualHasTheStateDiagram(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	drawn, want := map[string]string{}, map[string]string{"any " + string(failure): string(failed)}
	from := ""
	for _, arrow := range regexp.MustCompile(`(?m)^    (\w*) +-+ (\w+) -+> (\w+)$`).FindAllStringSubmatch(string(page), -1) {
		if arrow[1] != "" {
			from = arrow[1]
		}
		drawn[from+" "+arrow[2]] = arrow[3]
	}
	for from, row := range machine {
		if !strings.Contains(string(page), "\n| `"+string(from)+"` |") {
			t.Errorf("the manual's table lacks the state %s", from)
		}
		for on, to := range row.next {
			want[string(from)+" "+string(on)] = string(to)
		}
	}
	if !maps.Equal(drawn, want) {
		t.Errorf("the manual draws\n%v, and the machine is\n%v", drawn, want)
	}
}
