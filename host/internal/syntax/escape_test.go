package syntax

import "testing"

func TestWindowsPathsNeedSingleQuotes(t *testing.T) {
	for condition, loads := range map[string]bool{
		`{field: a, op: eq, value: "C:\temp"}`:               false,
		`{field: a, op: eq, value: "C:\\Windows\temp"}`:      false,
		`{field: a, op: ends_with, value: "\net.exe"}`:       false,
		`{sql: "a LIKE '%\rundll32.exe%'"}`:                  false,
		`{field: a, op: ends_with, value: '\net.exe'}`:       true,
		`{field: a, op: contains, value: "\r\nbcc:\t"}`:      true,
		`{sql: "a = 'C:\\x.exe' OR\nprocess.exe = 'a.exe'"}`: true,
	} {
		if _, problems := Parse("", []byte("rules: [{id: r, conditions: "+condition+"}]"), nil, nil); (len(problems) == 0) != loads {
			t.Errorf("%s gives %v", condition, problems)
		}
	}
}
