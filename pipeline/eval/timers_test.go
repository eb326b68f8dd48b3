package eval_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

func fileOf(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTimersHaveOnePlaceAtAnyBatchSizeAndWorkerCount(t *testing.T) {
	events := &testbed.Patterns{Random: rand.New(rand.NewPCG(3, 4))}
	var text bytes.Buffer
	for range 3000 {
		event, _ := events.Next()
		fmt.Fprintf(&text, "%s\n", event)
		if events.Random.IntN(50) == 0 {
			text.WriteString("{damaged}\n")
		}
	}
	for event := range events.Quiet {
		fmt.Fprintf(&text, "%s\n", event)
	}
	path, rules, records := fileOf(t, "e.ndjson", text.String()), fileOf(t, "r.yaml", testbed.PatternRules), strings.Split(text.String(), "\n")
	var first string
	for _, size := range [][2]int{{10_000, 1}, {1, 1}, {7, 4}, {128, 2}, {1000, 3}} {
		var out strings.Builder
		report, err := eval.Run(t.Context(), eval.Options{
			Engine: eval.Engine{Rules: rules, Workers: size[1], Options: input.Options{BatchSize: size[0]}},
			Paths:  []string{path}, Keep: []string{"n"}, WithSource: true,
		}, eval.Console{Stdout: &out})
		if err != nil {
			t.Fatal(err)
		}
		if lines := int64(strings.Count(out.String(), "\n")); lines != report.Decided+report.Timers || report.Records != int64(len(records)-1) || report.OpenWaits != 0 {
			t.Errorf("%v: %d lines for %s", size, lines, report)
		}
		if first == "" {
			first = out.String()
		} else if out.String() != first {
			t.Errorf("batches of %d on %d workers give other lines", size[0], size[1])
		}
	}

	var alerts []string
	for line := range strings.Lines(first) {
		var row, n int
		_, err := fmt.Sscanf(line, `{"row":%d`, &row)
		if _, nErr := fmt.Sscanf(records[row], `{"n":%d`, &n); err != nil || nErr != nil || !strings.HasSuffix(line, fmt.Sprintf(`"line":%d,"event":{"n":%d}}`+"\n", row+1, n)) {
			t.Fatalf("%s does not name its record", line)
		}
		if alert := testbed.Alert([]byte(line)); alert != "" {
			alerts = append(alerts, alert)
		}
	}
	slices.Sort(alerts)
	if want := events.Alerts(); !slices.Equal(alerts, want) {
		t.Errorf("the %d alerts are not the %d that are due", len(alerts), len(want))
	}
	if strings.Index(first, `"timer":true`) > len(first)/2 {
		t.Error("no timer lies among the records")
	}
}

func TestATimerFiresWhileStandardInputIsEmpty(t *testing.T) {
	rules := fileOf(t, "r.yaml", `rules: [{id: silent, conditions: {absent: {entity_field: d, after: {where: d > 0}, expect: {where: d > 0}, within: 1s}}}]`)
	stdin, events := io.Pipe()
	decisions, stdout := io.Pipe()
	ended := make(chan error)
	go func() {
		_, err := eval.Run(t.Context(), eval.Options{Engine: eval.Engine{Rules: rules}, Stdin: true, Only: []string{"FLAG"}, Keep: []string{"d"}}, eval.Console{Stdin: stdin, Stdout: stdout})
		_ = stdout.Close()
		ended <- err
	}()
	fmt.Fprintln(events, `{"d":7}`)
	if line, _ := bufio.NewReader(decisions).ReadString('\n'); !strings.HasSuffix(line, `"timer":true,"event":{"d":7}}`+"\n") {
		t.Errorf("got %q", line)
	}
	_ = events.Close()
	if err := <-ended; err != nil {
		t.Fatal(err)
	}
}

func TestABurstOfTimersComesInPiecesAndInOrder(t *testing.T) {
	const waits = 20_000
	const rules = `
time: {field: ts}
rules: [{id: u, conditions: {absent: {entity_field: id, after: {where: pay}, expect: {where: confirm}, within: 1h}}}]`
	var text strings.Builder
	var want []int
	for n := range waits {
		fmt.Fprintf(&text, `{"ts":%d,"id":%d,"pay":true}`+"\n", 1700000000000+n/3, n)
		want = append(want, n)
	}
	text.WriteString(`{"ts":1700007200000}`)
	var out strings.Builder
	options := eval.Options{Engine: eval.Engine{Rules: fileOf(t, "r.yaml", rules)}, Paths: []string{fileOf(t, "e.ndjson", text.String())}, Output: "bitmasks"}
	report, err := eval.Run(t.Context(), options, eval.Console{Stdout: &out})
	if err != nil {
		t.Fatal(err)
	}
	var got []int
	for line := range strings.Lines(out.String()) {
		var batch struct{ Timers struct{ U []int } }
		if err := json.Unmarshal([]byte(line), &batch); err != nil || len(batch.Timers.U) > waits/2 {
			t.Fatalf("a batch has %d timers: %v", len(batch.Timers.U), err)
		}
		got = append(got, batch.Timers.U...)
	}
	if !slices.Equal(got, want) || report.Timers != waits || report.OpenWaits != 0 {
		t.Errorf("got %d timers, or another order: %s", len(got), report)
	}
}
