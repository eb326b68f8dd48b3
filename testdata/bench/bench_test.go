package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAgreement(t *testing.T) {
	const first, second = `{"row":0,"score":40,"decision":"BLOCK"}` + "\n", `{"row":1,"score":0,"decision":"APPROVE"}` + "\n"
	again := strings.Replace(first, `"row":0`, `"row":1`, 1)
	for _, c := range []struct {
		name      string
		output    output
		got, want string
		times     int
		agree     bool
	}{
		{"counts in any order", counts, `{"a":1,"b":0}`, `{"b": 0, "a": 1}`, 1, true},
		{"counts repeated", counts, `{"a":30}`, `{"a":3}`, 10, true},
		{"a count differs", counts, `{"a":2}`, `{"a":1}`, 1, false},
		{"another rule", counts, `{"a":0}`, `{"b":0}`, 1, false},
		{"an extra rule", counts, `{"a":0,"b":0}`, `{"a":0}`, 1, false},
		{"no counts", counts, `{}`, `{}`, 1, false},
		{"the same text", decisions, first + second, first + second, 1, true},
		{"the same values", decisions, `{"decision":"BLOCK", "score":40.0, "row":0}`, first, 1, true},
		{"decisions repeated", decisions, first + again, first, 2, true},
		{"rows start over", decisions, first + first, first, 2, false},
		{"a score differs", decisions, strings.Replace(first, "40", "41", 1), first, 1, false},
		{"a row is lost", decisions, first, first + second, 1, false},
		{"an extra row", decisions, first + second, first, 1, false},
		{"no decisions", decisions, "", "", 1, false},
	} {
		got, want := filepath.Join(t.TempDir(), "got"), filepath.Join(t.TempDir(), "want")
		for path, text := range map[string]string{got: c.got, want: c.want} {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if err := c.output.agree(got, want, c.times); (err == nil) != c.agree {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func TestTable(t *testing.T) {
	got := table([]result{{"A case", 2, map[*program][]sample{
		sluice: {{9, 1000, 0}, {0.5, 20_000, 0}, {0.25, 1000, 0}},
		duckDB: {{1, 0, 0}, {2, 100_000, 0}},
	}}})
	if want := "| A case | 2 | 0.500 | 20 | | | | 1.500 | **3.00** | 102 | | | |\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant the last line\n%s", got, want)
	}
}

func TestAllowedCPUs(t *testing.T) {
	for list, want := range map[string][]string{"0-63": {"0", "1"}, "3,8-9": {"3", "8"}, "5": {"5"}} {
		if got := allowedCPUs("Cpus_allowed:\tff\nCpus_allowed_list:\t" + list + "\n"); !slices.Equal(got, want) {
			t.Errorf("%s: got %v", list, got)
		}
	}
}

func TestDrainCells(t *testing.T) {
	ours := summarize([]sample{{9, 1000, 9}, {1, 20_000, 2}, {0.5, 1000, 1}})
	theirs := sample{4, 100_000, 5}
	if got, want := drainCells(1_000_000, ours, theirs), "1000000 | 2.00 | 20 | 250000 | **4.00** | 5.00 | **2.50** | 102"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTallies(t *testing.T) {
	blocks := func(n int) map[string]int { return map[string]int{"BLOCK": n} }
	for i, other := range []tally{{3, 2, blocks(1)}, {4, 2, blocks(1)}, {3, 1, blocks(1)}, {3, 2, blocks(2)}, {3, 2, nil}} {
		if got := other.equal(tally{3, 2, blocks(1)}); got != (i == 0) {
			t.Errorf("%+v: got %t", other, got)
		}
	}
}

func TestPercentile(t *testing.T) {
	var values []float64
	for n := range 200 {
		values = append(values, float64(200-n))
	}
	for p, want := range map[float64]float64{50: 100, 99: 198, 100: 200} {
		if got := percentile(values, p); got != want {
			t.Errorf("p%v: got %v, want %v", p, got, want)
		}
	}
}

func TestTargetTable(t *testing.T) {
	var b bench
	b.noteResult(result{"Avro to rule-counts", 1, map[*program][]sample{sluice: {{1, 0, 0}}, blazeRules: {{8, 0, 0}}}})
	b.noteResult(result{"Arrow IPC to rule-counts, 10,000 rules", 2, map[*program][]sample{sluice: {{2, 400_000, 0}}, blazeRules: {{59, 0, 0}}}})
	b.note(luhnFigure, 1, 4)
	b.note("Something with no target", 1, 1)
	want := `---|
| Avro to rule-counts, against BlazeRules | 1 | 8 times | 8.00 times | met |
| Arrow IPC to rule-counts, 10,000 rules, against BlazeRules | 2 | 30 times | 29.50 times | **missed** |
| Arrow IPC to rule-counts, 10,000 rules, peak memory | 2 | under 300 MB | 410 MB | **missed** |
| ` + luhnFigure + ` | 1 | within 10% | +4.0% | met |
`
	if got := targetTable(b.figures); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant the end\n%s", got, want)
	}
}

// A case that is renamed must not drop out of the targets unnoticed.
func TestEveryTargetHasACase(t *testing.T) {
	names := []string{luhnFigure, pluginStartUp, manyStartUp, against(cookbookCase, duckDB), twelveWindows, tableLoad}
	for _, c := range cases {
		names = append(names, memoryOf(c.name))
		for _, peer := range c.peers {
			names = append(names, against(c.name, peer))
		}
	}
	for _, c := range kafkaCases {
		names = append(names, cpuOf(c.name))
	}
	for _, p := range patterns {
		names = append(names, rateOf(p.name), memoryOf(p.name))
	}
	for _, f := range scalingFormats {
		names = append(names, scalingFigure(f))
	}
	for _, target := range targets() {
		if !slices.Contains(names, target.name) {
			t.Errorf("no case measures %q", target.name)
		}
	}
}

func TestAFailureEndsOnlyItsAttempt(t *testing.T) {
	var b bench
	b.attempt(t.Context(), "first", func() {
		must(os.ReadFile(filepath.Join(t.TempDir(), "absent")))
		b.printf("unseen")
	})
	b.attempt(t.Context(), "second", func() { b.printf("seen") })
	if len(b.failures) != 1 || !errors.Is(b.failures[0], os.ErrNotExist) || b.text.String() != "seen" {
		t.Errorf("the failures are %v, and the text is %q", b.failures, &b.text)
	}
}
