package arrowipc_test

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/variant"

	"github.com/sluice-rules/sluice/codecs"
)

func TestPathsReachIntoVariants(t *testing.T) {
	b := extensions.NewVariantBuilder(memory.DefaultAllocator, extensions.NewDefaultVariantType())
	b.Append(must(variant.ParseJSON(`{"a":{"b":[1,"x"]}}`, false)))
	b.AppendNull()
	b.Append(must(variant.ParseJSON(`7`, false)))
	var got []string
	err := run{route: viaFile, request: keep("v.a.b", "v")}.each(stream(record("v", b.NewArray())), func(batch *codecs.Batch) error {
		for row := range int(batch.Columns.NumRows()) {
			got = append(got, string(must(batch.Rows.AppendKept(nil, row, 0)))+" "+string(must(batch.Rows.AppendKept(nil, row, 1))))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	checkRows(t, got, []string{`[1,"x"] {"a":{"b":[1,"x"]}}`, "null null", "null 7"})
}
