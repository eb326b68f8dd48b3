package window_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/host"
)

// fraudWindows are twelve windows by card.
var fraudWindows = []string{
	"function: sum, value_field: amount, duration: 1d",
	"duration: 1m",
	"duration: 1h",
	"duration: 1d",
	"function: sum, value_field: amount, duration: 1h",
	"function: avg, value_field: amount, duration: 30d",
	"function: max, value_field: amount, duration: 7d",
	"duration: 10m, where: {sql: amount < 5}",
	"duration: 1h, where: {sql: declined = 1}",
	"function: sum, value_field: amount, duration: 1d, where: {sql: declined = 1}",
	"function: distinct_count, value_field: shop, duration: 1h",
	"function: distinct_count, value_field: country, duration: 1d",
}

// payments gives two million records of some cards, a step of milliseconds apart.
func payments(cards int, step int64) (batches []arrow.RecordBatch) {
	text, whole := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "ts", Type: whole}, {Name: "card", Type: text}, {Name: "amount", Type: arrow.PrimitiveTypes.Float64},
		{Name: "declined", Type: whole}, {Name: "shop", Type: text}, {Name: "country", Type: text},
	}, nil)
	r, b, millis := rand.New(rand.NewPCG(1, 2)), array.NewRecordBuilder(memory.DefaultAllocator, schema), now.UnixMilli()
	for range 200 {
		for range 10_000 {
			millis += step
			b.Field(0).(*array.Int64Builder).Append(millis)
			b.Field(1).(*array.StringBuilder).Append(fmt.Sprint("card-", r.IntN(cards)))
			b.Field(2).(*array.Float64Builder).Append(float64(r.IntN(10_000)) / 100)
			b.Field(3).(*array.Int64Builder).Append(r.Int64N(10))
			b.Field(4).(*array.StringBuilder).Append(fmt.Sprint("shop-", r.IntN(500)))
			b.Field(5).(*array.StringBuilder).Append(oneOf(r, "SE", "NO", "DK", "FI"))
		}
		batches = append(batches, b.NewRecordBatch())
	}
	return batches
}

// BenchmarkWindowsOnOneEntity reports all the time that rules with one window or twelve take, and their state.
func BenchmarkWindowsOnOneEntity(b *testing.B) {
	for _, stream := range []struct {
		name  string
		cards int
		step  int64
	}{{"million", 1_000_000, 10}, {"thousands", 50_000, 100}, {"hot", 10, 1}, {"hot-for-days", 10, 200}} {
		b.Run(stream.name, func(b *testing.B) {
			batches := payments(stream.cards, stream.step)
			for _, count := range []int{1, len(fraudWindows)} {
				rules := "time: {field: ts}\nrules:\n"
				for i, keys := range fraudWindows[:count] {
					rules += fmt.Sprintf("- {id: r%d, conditions: {window: {entity_field: card, %s, op: gt, value: 1e12}}}\n", i, keys)
				}
				b.Run(fmt.Sprint(count), func(b *testing.B) { measure(b, rules, batches) })
			}
		})
	}
}

func measure(b *testing.B, rules string, batches []arrow.RecordBatch) {
	set, err := host.Load("rules.yaml", host.Options{Resolver: ruleFile(rules)})
	must(b, err)
	shard, records, bytes := (&scenario{}).open(b, set).shard, int64(0), int64(0)
	for b.Loop() {
		budget := host.NewBudget(4 << 30)
		step := host.Step{State: host.NewState(budget)}
		for _, batch := range batches {
			_, err := shard.EvaluateStep(b.Context(), batch, step)
			must(b, err)
			records += batch.NumRows()
		}
		bytes, _ = budget.Bytes()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(records), "ns/record")
	b.ReportMetric(float64(bytes)/1e6, "MB")
}
