package backtest

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestReadLabel(t *testing.T) {
	for _, c := range []struct {
		values, positives string
		want              truth
		understood        bool
	}{
		{`true 1 1.0 "TRUE" "1" "1.00" "\u0074rue"`, "", positive, true},
		{`false 0 0.0 "False" "0"`, "", negative, true},
		{`null ""`, "", unlabelled, true},
		{`2 10 0.5 1.01 -1 "yes" "true.0" [1] {}`, "", unlabelled, false},
		{`"fraud" "FRAUD" 2 2.0 "2"`, "fraud 2", positive, true},
		{`"fraudulent" "fraud.0" 20 true 1`, "fraud 2", negative, true},
		{`["fraud"]`, "fraud", unlabelled, false},
	} {
		for value := range strings.FieldsSeq(c.values) {
			if got, understood := readLabel([]byte(value), strings.Fields(c.positives)); got != c.want || understood != c.understood {
				t.Errorf("%s with the positives %q reads as %d, %t", value, c.positives, got, understood)
			}
		}
	}
}

func FuzzReadLabel(f *testing.F) {
	f.Add("fraud", "Fraud")
	f.Fuzz(func(t *testing.T, text, word string) {
		readLabel([]byte(text), []string{word})
		if text == "" || text != strings.TrimSpace(text) || text != strings.ToValidUTF8(text, "") {
			return
		}
		value, _ := json.Marshal(text)
		if got, _ := readLabel(value, []string{word, text}); got != positive {
			t.Errorf("%s is not positive, though it is named so", value)
		}
	})
}
