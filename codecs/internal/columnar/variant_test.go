package columnar

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/variant"
)

func FuzzVariant(f *testing.F) {
	seed, err := variant.ParseJSON(`{"a":[1,2.5,"x",null],"b":{"c":true}}`, false)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed.Metadata().Bytes(), seed.Bytes())
	f.Add(seed.Metadata().Bytes(), seed.Bytes()[:9])
	storage := arrow.StructOf(arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary}, arrow.Field{Name: "value", Type: arrow.BinaryTypes.Binary})
	f.Fuzz(func(t *testing.T, metadata, value []byte) {
		b := array.NewStructBuilder(memory.DefaultAllocator, storage)
		b.Append(true)
		b.FieldBuilder(0).(*array.BinaryBuilder).Append(metadata)
		b.FieldBuilder(1).(*array.BinaryBuilder).Append(value)
		texts, _ := Variants(b.NewStructArray().Data(), func(int64) error { return nil })
		if got := array.NewStringData(texts).ValueBytes(); json.Valid(got) == bytes.HasPrefix(got, []byte("invalid variant")) {
			t.Fatalf("got %q", got)
		}
	})
}
