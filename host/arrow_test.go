package host_test

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// folder is a Resolver of files in memory.
type folder map[string]string

func (f folder) Read(_ context.Context, _ host.FileKind, path string) ([]byte, error) {
	if data, ok := f[path]; ok {
		return []byte(data), nil
	}
	return nil, fs.ErrNotExist
}

// shardOf loads rules.yaml from files.
func shardOf(t *testing.T, files folder, opts host.Options) *host.Shard {
	t.Helper()
	opts.Resolver = files
	rules, err := host.Load("rules.yaml", opts)
	if err != nil {
		t.Fatal(err)
	}
	shard := rules.NewShard()
	t.Cleanup(func() {
		shard.Close()
		rules.Close()
	})
	return shard
}

func sqlRule(sql string) folder {
	return folder{"rules.yaml": fmt.Sprintf("rules: [{id: r, conditions: {sql: %q}}]", sql)}
}

func batchOf(column arrow.Array) arrow.RecordBatch {
	schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: column.DataType(), Nullable: true}}, nil)
	return array.NewRecordBatch(schema, []arrow.Array{column}, int64(column.Len()))
}

func arrayOf(t *testing.T, typ arrow.DataType, values string) arrow.Array {
	t.Helper()
	column, _, err := array.FromJSON(memory.DefaultAllocator, typ, strings.NewReader(values))
	if err != nil {
		t.Fatal(err)
	}
	return column
}

func evaluated(t *testing.T, shard *host.Shard, batch arrow.RecordBatch) *host.Result {
	t.Helper()
	result, err := shard.Evaluate(t.Context(), batch)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func rowsOf(set []uint64) []int { return slices.Collect(bitmap.Bits(set).Rows()) }

func TestEveryArrowTypeIsReadByValue(t *testing.T) {
	text, whole := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64
	object := arrow.StructOf(arrow.Field{Name: "a", Type: whole, Nullable: true})
	members := []arrow.Field{{Name: "n", Type: whole, Nullable: true}, {Name: "s", Type: text, Nullable: true}}
	const long = "longer than twelve bytes"
	for _, c := range []struct {
		typ         arrow.DataType
		values, sql string
		want        []int
	}{
		{arrow.PrimitiveTypes.Int8, `[1, -128, null, 127]`, "v < 0 OR v > 126.5", []int{1, 3}},
		{arrow.PrimitiveTypes.Uint32, `[1, 4294967295, 2]`, "v > 4294967294", []int{1}},
		{arrow.PrimitiveTypes.Uint64, `[1, 18446744073709551614, 18446744073709551615]`, "v = 18446744073709551615", []int{2}},
		{arrow.FixedWidthTypes.Float16, `[1, 0.5, null]`, "v = 0.5", []int{1}},
		{arrow.PrimitiveTypes.Float32, `[1, 0.1, 0.2]`, "v = 0.1", []int{1}},
		{&arrow.Decimal32Type{Precision: 6, Scale: 2}, `["1.00", "-1.50", "19.99"]`, "v IN (19.99, -1.5)", []int{1, 2}},
		{&arrow.Decimal128Type{Precision: 38, Scale: 2}, `["0", "9007199254740992.00", "9007199254740993.00"]`, "v = 9007199254740993", []int{2}},
		{&arrow.Decimal256Type{Precision: 60, Scale: 30}, `["0", "-19.99", "19.99"]`, "v = -19.99", []int{1}},
		{arrow.FixedWidthTypes.Timestamp_s, `[0, 2, 3]`, "v = 2000", []int{1}},
		{arrow.FixedWidthTypes.Timestamp_ns, `[0, -1, 999999]`, "v = -1", []int{1}},
		{arrow.FixedWidthTypes.Date32, `[0, 1, 2]`, "v >= '1970-01-03T00:00:00Z'", []int{2}},
		{arrow.FixedWidthTypes.Date64, `[0, 86400000, null]`, "v IN ('1970-01-02', '1999-01-01')", []int{1}},
		{arrow.FixedWidthTypes.Duration_us, `[0, 1500, 2]`, "v = 1.5", []int{1}},
		{arrow.FixedWidthTypes.Time32s, `[0, 60, 2]`, "v = 60000", []int{1}},
		{arrow.BinaryTypes.LargeString, `["a", "bb", null, "bb"]`, "v = 'bb'", []int{1, 3}},
		{arrow.BinaryTypes.StringView, `["a", "` + long + `", "b"]`, "v IN ('b', '" + long + "')", []int{1, 2}},
		{arrow.BinaryTypes.Binary, `["", "b2s=", "/w=="]`, "v LIKE '%_'", []int{1}},
		{&arrow.FixedSizeBinaryType{ByteWidth: 2}, `["bm8=", "b2s=", null]`, "v = 'ok'", []int{1}},
		{extensions.NewUUIDType(), `[null, "00112233-4455-6677-8899-aabbccddeeff"]`, "v LIKE '0011%-aabbccddeeff'", []int{1}},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint8, ValueType: text}, `["x", "` + long + `", null, "x"]`, "v = 'x' OR v IS NULL", []int{0, 2, 3}},
		{arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int16, text), `["a", "a", "b", "b", "a"]`, "v = 'b'", []int{2, 3}},
		{arrow.MapOf(text, whole), `[[], [{"key":"k","value":1},{"key":"a.b","value":7}], null, [{"key":"a.b","value":8}]]`, "v.a.b = 7", []int{1}},
		{arrow.MapOf(whole, object), `[[], [{"key":4,"value":{"a":1}}], [{"key":5,"value":{"a":1}}]]`, "`v.5.a` = 1", []int{2}},
		{arrow.LargeListOf(object), `[[{"a":1}], [null, {"a":2}], null]`, "any_match(v, x -> x.a = 2)", []int{1}},
		{arrow.ListViewOf(whole), `[[1], [2, 3], []]`, "all_match(v, x -> x > 1)", []int{1, 2}},
		{arrow.FixedSizeListOf(2, text), `[["a","b"], ["c","d"], null]`, "v = 'd'", []int{1}},
		{arrow.ListOf(arrow.ListOf(whole)), `[[[9]], [[1], [2, 5]], [[]]]`, "any_match(v, x -> any_match(x, y -> y = 5))", []int{1}},
		{arrow.ListOf(whole), `[[1, 1], [1, 2], [3]]`, "any_match(v, x -> any_match(v, y -> y > x))", []int{1}},
		{arrow.DenseUnionOf(members, []arrow.UnionTypeCode{3, 5}), `[[3, 1], [5, "12"], [3, 13], [5, "x"]]`, "v > 10", []int{1, 2}},
		{arrow.SparseUnionOf(members, []arrow.UnionTypeCode{3, 5}), `[[3, 1], [5, "12"], [3, 13], [3, null]]`, "v LIKE '1_'", []int{1, 2}},
	} {
		t.Run(c.typ.String(), func(t *testing.T) {
			shard, batch := shardOf(t, sqlRule(c.sql), host.Options{}), batchOf(arrayOf(t, c.typ, c.values))
			for start := range int(batch.NumRows()) {
				var want []int
				for _, row := range c.want {
					if row >= start {
						want = append(want, row-start)
					}
				}
				got := rowsOf(evaluated(t, shard, batch.NewSlice(int64(start), batch.NumRows())).Matches(0))
				if !slices.Equal(got, want) {
					t.Errorf("%s on %s from row %d: matched %v, want %v", c.sql, c.values, start, got, want)
				}
			}
		})
	}
}

func TestABatchThatExpandsIsTakenInSmallerBlocks(t *testing.T) {
	const rows = 300
	codes := make([]string, rows)
	var want []int
	for row := range codes {
		codes[row] = "0"
		if row%50 == 49 {
			codes[row], want = "1", append(want, row)
		}
	}
	typ := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}
	values := arrayOf(t, typ.ValueType, `["`+strings.Repeat("x", 1<<20)+`", "hit"]`)
	column := array.NewDictionaryArray(typ, arrayOf(t, typ.IndexType, "["+strings.Join(codes, ",")+"]"), values)
	got := rowsOf(evaluated(t, shardOf(t, sqlRule("v = 'hit'"), host.Options{}), batchOf(column)).Matches(0))
	if !slices.Equal(got, want) {
		t.Errorf("matched %v, want %v", got, want)
	}
}

func TestARowThatIsTooLargeAloneIsRejected(t *testing.T) {
	const huge = 40 << 20
	offsets := memory.NewBufferBytes(arrow.Int32Traits.CastToBytes([]int32{0, 1, huge, huge + 1}))
	data := array.NewData(arrow.ListOf(arrow.Null), 3, []*memory.Buffer{nil, offsets}, []arrow.ArrayData{array.NewNull(huge + 1).Data()}, 0, 0)
	result := evaluated(t, shardOf(t, sqlRule("any_match(v, x -> x IS NULL)"), host.Options{}), batchOf(array.MakeFromData(data)))
	if got := rowsOf(result.Matches(0)); !slices.Equal(got, []int{0, 2}) {
		t.Errorf("matched %v, want rows 0 and 2", got)
	}
	if r := result.Rejected(); len(r) != 1 || r[0].Row != 1 || r[0].Code != "RECORD_TOO_LARGE" {
		t.Errorf("rejected %+v, want row 1 as too large", r)
	}
}

func TestCorruptBuffersAreAnError(t *testing.T) {
	short := memory.NewBufferBytes(make([]byte, 8))
	data := array.NewData(arrow.PrimitiveTypes.Int8, 8, []*memory.Buffer{nil, short}, nil, 0, 0)
	batch, shard := batchOf(array.MakeFromData(data)), shardOf(t, sqlRule("v = 0"), host.Options{})
	short.Reset(make([]byte, 1))
	if _, err := shard.Evaluate(t.Context(), batch); err == nil {
		t.Fatal("a short buffer was accepted")
	}
	good := batchOf(arrayOf(t, arrow.PrimitiveTypes.Int8, "[1, 0]"))
	if got := rowsOf(evaluated(t, shard, good).Matches(0)); !slices.Equal(got, []int{1}) {
		t.Errorf("afterwards the shard matched %v, want row 1", got)
	}
}

func TestSteadyStateAllocatesNothingPerRow(t *testing.T) {
	shard := shardOf(t, sqlRule("v > 5 OR v * 2 < 1 OR v LIKE '%1_2%' OR v IN ('a', 3)"), host.Options{})
	values := strings.Repeat(`"1.5", "x", null, "102", `, 2500)
	batch := batchOf(arrayOf(t, arrow.BinaryTypes.String, "["+values+"null]"))
	allocations := testing.AllocsPerRun(5, func() {
		result := evaluated(t, shard, batch)
		result.Decision(0)
	})
	if allocations > 20 {
		t.Errorf("%v allocations for %d rows", allocations, batch.NumRows())
	}
}

func TestTextOperatorsReadTheSpellingOfAnUntypedCell(t *testing.T) {
	value, spelling := arrayOf(t, arrow.PrimitiveTypes.Int64, "[42, 42]"), arrayOf(t, arrow.BinaryTypes.String, `["42", "0042"]`)
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "v", Type: spelling.DataType(), Metadata: arrow.MetadataFrom(map[string]string{"sluice.view": "text"})},
		{Name: "v", Type: value.DataType()},
	}, nil)
	shard := shardOf(t, sqlRule("v > 41 AND v LIKE '00%' AND v <> 42"), host.Options{Mismatch: host.DeadLetterOnTypeError})
	result := evaluated(t, shard, array.NewRecordBatch(schema, []arrow.Array{spelling, value}, 2))
	if got := rowsOf(result.Matches(0)); !slices.Equal(got, []int{1}) || len(result.Rejected()) > 0 {
		t.Errorf("matched %v and rejected %v, want row 1 and none", got, result.Rejected())
	}
}
