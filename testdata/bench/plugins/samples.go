package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	guestsdk "github.com/sluice-rules/sluice/guest-sdk"
)

const rows = 10_000

// sample is a predicate with a column to try it on.
type sample struct {
	function string
	column   arrow.Array
	// record returns the bytes of one row.
	record func(row int) []byte
	native way
}

func samples() []*sample {
	random := rand.New(rand.NewPCG(1, 2))
	numbers, cards := array.NewInt64Builder(memory.DefaultAllocator), array.NewStringBuilder(memory.DefaultAllocator)
	for range rows {
		numbers.Append(random.Int64N(2000) - 1000)
		cards.Append(fmt.Sprintf("4%015d", random.Int64N(1e15)))
	}
	n, c := numbers.NewInt64Array(), cards.NewStringArray()
	luhnValid := guestsdk.Native["luhn_valid"].(func(string) bool)
	return []*sample{
		{
			function: "is_positive", column: n,
			record: func(row int) []byte { return arrow.Int64Traits.CastToBytes(n.Int64Values()[row : row+1]) },
			native: func() (trues int, _ time.Duration) {
				for _, v := range n.Int64Values() {
					if v > 0 {
						trues++
					}
				}
				return trues, 0
			},
		},
		{
			function: "luhn_valid", column: c,
			record: func(row int) []byte { return c.ValueBytes()[c.ValueOffset(row):][:c.ValueLen(row)] },
			native: func() (trues int, _ time.Duration) {
				for row := range rows {
					if luhnValid(c.Value(row)) {
						trues++
					}
				}
				return trues, 0
			},
		},
	}
}
