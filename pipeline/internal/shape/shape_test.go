package shape

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/table"
)

// FuzzValuesFitTheirType checks that the type found for some values can be built from them.
func FuzzValuesFitTheirType(f *testing.F) {
	f.Add(`{"a":[1,2.5,"x",{"b":null}],"a":true}`, `{"a": -18446744073709551616, "\u0061\"":{}}`)
	f.Add(`[[],[[1e999]],null]`, `"\ud800"`)
	f.Fuzz(func(t *testing.T, first, second string) {
		var all Node
		first, second = strings.TrimSpace(first), strings.TrimSpace(second)
		for _, value := range []string{first, second} {
			if !json.Valid([]byte(value)) {
				return
			}
			var one Node
			one.Observe([]byte(value))
			if all.Merge(&one) != nil {
				return
			}
		}
		for _, unions := range []bool{false, true} {
			kind := Target{Format: table.Format{Unions: unions, Holds: table.Arrow.Holds}, Warn: func(string) {}}.Type(&all, "")
			builder := NewBuilder(kind)
			for _, value := range []string{first, second} {
				if err := builder.Append([]byte(value)); err != nil {
					t.Fatal(err)
				}
			}
			if built := builder.NewArray(); built.Len() != 2 {
				t.Fatalf("%s has %d values", kind, built.Len())
			}
		}
	})
}
