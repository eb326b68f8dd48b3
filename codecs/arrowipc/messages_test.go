package arrowipc_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/arrowipc"
)

func decode(t *testing.T, request codecs.Request, messages ...[]byte) *codecs.Batch {
	return must(must(arrowipc.Format{}.NewDecoder(request)).Decode(t.Context(), &codecs.Chunk{Messages: messages}))
}

func TestBrokenMessageAmongGoodOnes(t *testing.T) {
	good := stream(events(2))
	// Its first batch is whole, and must not stay behind.
	broken := stream(events(1), events(5))
	broken = broken[:len(broken)-20]
	batch := decode(t, keep("id"), good, broken, stream(events(0)), write(true, nil, events(1)))
	checkRows(t, render(batch.Columns), []string{`{"id":0}`, `{"id":1}`, `{"id":0}`})
	if len(batch.Bad) != 1 {
		t.Fatalf("bad records: %v", batch.Bad)
	}
	if bad := batch.Bad[0]; bad.Index != 2 || bad.Place.Message != 1 || bad.Code != "MALFORMED_ARROW" || !bytes.Equal(bad.Bytes, broken) {
		t.Errorf("bad record: %+v", bad)
	}
	for row, message := range []int{0, 0, 3} {
		if got := batch.Rows.Place(row).Message; got != message {
			t.Errorf("row %d is from message %d, not %d", row, got, message)
		}
	}
	batch = decode(t, keep("id"), nil, broken)
	if batch.Columns.NumRows() != 0 || batch.Records() != 1 || batch.Skipped != 1 {
		t.Errorf("%d rows in %d records, %d skipped", batch.Columns.NumRows(), batch.Records(), batch.Skipped)
	}
}

func TestMessageIsReadInPlace(t *testing.T) {
	data := stream(record("s", column(texts, `["before"]`)))
	batch := decode(t, keep("s"), data)
	copy(data[bytes.Index(data, []byte("before")):], "after!")
	checkRows(t, render(batch.Columns), []string{`{"s":"after!"}`})
}

func TestUnalignedMessage(t *testing.T) {
	layouts := everyLayout(1)
	data := append([]byte{0}, stream(layouts)...)[1:]
	checkRows(t, render(decode(t, keep(names(layouts.Schema())...), data).Columns), render(layouts))
}

func TestDifferingSchemas(t *testing.T) {
	batch := decode(t, keep("a", "b"),
		stream(record("a", column(int64s, `[1,2]`))),
		stream(record("b", column(int8s, `[3]`), "a", column(texts, `["x"]`), "c", column(int8s, `[5]`))),
		stream(record("a", column(int64s, `[4]`))),
	)
	checkRows(t, render(batch.Columns), []string{`{"a":1,"b":null}`, `{"a":2,"b":null}`, `{"a":"x","b":3}`, `{"a":4,"b":null}`})
	checkRows(t, []string{string(must(batch.Rows.AppendJSON(nil, 2))), string(must(batch.Rows.AppendKept(nil, 3, 0)))},
		[]string{`{"b":3,"a":"x","c":5}`, `4`})
}

// Together these messages outgrow the type that each of them has.
func TestMessagesThatCannotBeConcatenated(t *testing.T) {
	for name, build := range map[string]func(i int) arrow.Array{
		"indexes": func(i int) arrow.Array { return column(labels, fmt.Sprintf(`["v%d"]`, i)) },
		"types": func(i int) arrow.Array {
			return column(arrow.StructOf(field(fmt.Sprint(i), int8s)), fmt.Sprintf(`[{"%d":1}]`, i))
		},
		"run ends": func(i int) arrow.Array {
			return array.NewRunEndEncodedArray(column(arrow.PrimitiveTypes.Int16, `[250]`), column(int32s, fmt.Sprintf(`[%d]`, i)), 250, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			var messages [][]byte
			var want []string
			for i := range 300 {
				r := record("v", build(i))
				messages, want = append(messages, stream(r)), append(want, render(r)...)
			}
			for _, n := range []int{140, 300} {
				checkRows(t, render(decode(t, keep("v"), messages[:n]...).Columns), want[:len(want)/300*n])
			}
		})
	}
}

func TestRowsGiveTheirSchemaAndStoredColumns(t *testing.T) {
	other := record("s", column(texts, `["x"]`))
	request := codecs.Request{Keep: []string{"id"}, KeepAll: true}
	typed := decode(t, request, stream(events(1)), stream(other), stream(events(1))).Rows.(codecs.TypedRows)
	if typed.Schema(0) != typed.Schema(2) || !typed.Schema(0).Equal(events(1).Schema()) || !typed.Schema(1).Equal(other.Schema()) {
		t.Errorf("schemas: %s, %s, %s", typed.Schema(0), typed.Schema(1), typed.Schema(2))
	}
	stored := must(decode(t, request, stream(events(2)), stream(events(3))).Rows.(codecs.StoredRows).Stored())
	checkRows(t, render(stored), render(events(2), events(3)))
}

func TestReadSchema(t *testing.T) {
	data := stream(events(1))
	if got := must(arrowipc.ReadSchema(data)); !got.Equal(events(1).Schema()) {
		t.Errorf("schema: %s", got)
	}
	_, err := arrowipc.ReadSchema(data[:20])
	checkError(t, err, "cut short")
}
