package backtest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/backtest"
	"github.com/sluice-rules/sluice/pipeline/eval"
)

func over(t *testing.T, amount int) string {
	return ruleFile(t, fmt.Sprintf("  - {id: large, conditions: amount > %d}\n", amount))
}

func TestLargeSumsOfAmountsAreExactAtAnyBatchSize(t *testing.T) {
	events := write(t, "e.csv", "amount\n"+strings.Repeat("1234567890.11\n", 1000))
	for _, size := range []int{1000, 7} {
		options := backtest.Options{RulesA: over(t, 1), RulesB: over(t, 2), Paths: []string{events}, WeightColumn: "amount"}
		options.BatchSize = size
		r, err := backtest.Run(t.Context(), options, eval.Console{})
		must(t, err)
		if got := r.Weighted.All.Amount; got != 1234567890110 {
			t.Errorf("batches of %d give %f", size, got)
		}
	}
}

func TestTheTextGivesTheFiguresByAmount(t *testing.T) {
	// The first record's clock is wrong.
	const events = "id,ts,amount\n1,0,9\n2,2026-01-01,1900.10\n3,2026-01-02,60.25\n4,2026-01-03,-70\n5,2026-01-04,80\n"
	r, err := backtest.Run(t.Context(), backtest.Options{
		RulesA: over(t, 500), RulesB: over(t, 50), Paths: []string{write(t, "e.csv", events)},
		Labels: []string{write(t, "l.csv", "id\n2\n3\n4\n")}, LabelKey: "id", WeightColumn: "amount", WarmUp: "1d",
	}, eval.Console{})
	must(t, err)
	var text strings.Builder
	must(t, r.WriteText(&text))
	got := strings.Join(strings.Fields(text.String()+fmt.Sprint(r.Warnings)), " ")
	for _, want := range []string{
		"The negatives include 1 record with no label.",
		"The changed decisions come to 140.25 of 2,110.35 in amount.",
		"Records before 1970-01-02T00:00:00Z only fill the windows.",
		"amount caught 1,900.10 2,040.35 +140.25",
		"amount rightly caught 1,900.10 1,960.35 +60.25",
		"amount in false alarms 0.00 80.00 +80.00",
		"precision by amount 100% 96.1% down 3.9 points",
		"recall by amount 93.6% 96.6% up 3.0 points",
		"WARNING: the warm-up ends at 1970-01-02T00:00:00Z and holds 1 record",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in\n%s%q", want, &text, r.Warnings)
		}
	}
}
