package syntax

import (
	"strings"
	"testing"
)

func windowRule(keys string) string {
	return "rules: [{id: r, conditions: {window: {entity_field: c, " + keys + ", op: gt, value: 1}}}]"
}

func TestDurations(t *testing.T) {
	for keys, want := range map[string]string{
		"duration: 90s": "90s", "duration: 15m": "15m", "duration: 12h": "12h", "duration: 30d": "30d",
		"duration: 900": "15m", "duration: 43200s": "12h", "duration: 2592000": "30d",
		"duration: 45": "45s", "duration_seconds: 45": "45s", "duration_seconds: 2m": "2m",
	} {
		f, problems := Parse("", []byte("time: {disorder: 0s}\n"+windowRule(keys)), nil, nil)
		if len(problems) > 0 || *f.Disorder != 0 || !strings.Contains(OutlineOf(f.Rules[0].Condition).Text, " over "+want) {
			t.Errorf("%s is not %s: %v", keys, want, problems)
		}
	}
	for _, bad := range []string{"0s", "1.5h", "-5m", "1h30m", "5ms", "5M", "1w", "d", "3654d", "99999999999999999999d", "[1s]"} {
		checkProblem(t, windowRule("duration: §"+bad), "such as 90s, 15m, 12h or 30d", "")
	}
	checkProblem(t, windowRule("duration: 1m, §duration_seconds: 60"), "not both", "")
	checkProblem(t, "time: {disorder: §soon}\n"+windowRule("duration: 1m"), "such as 90s", "")
}

func TestASumNeedsAField(t *testing.T) {
	_, problems := Parse("", []byte(windowRule("function: sum, duration: 1m")), nil, nil)
	if len(problems) != 1 || !strings.Contains(problems[0].Message, "value_field") {
		t.Errorf("got %v", problems)
	}
}
