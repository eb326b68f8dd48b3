package arrowipc_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/arrowipc"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

func i32(values ...int32) []byte { return arrow.GetBytes(values) }
func i64(values ...int64) []byte { return arrow.GetBytes(values) }

// patch overwrites the last place where data holds old.
func patch(t *testing.T, data, old, with []byte) []byte {
	t.Helper()
	at := bytes.LastIndex(data, old)
	if at < 0 {
		t.Fatalf("the input does not hold % x", old)
	}
	data = bytes.Clone(data)
	copy(data[at:], with)
	return data
}

func TestValidationLevels(t *testing.T) {
	const words, always = `["ab","cde","f"]`, arrowipc.Trusted
	const long = `["seventeen letters"]`
	dense := arrow.DenseUnionOf(unionFields, unionCodes)
	for _, c := range []struct {
		name      string
		t         arrow.DataType
		values    string
		old, with []byte
		from      arrowipc.Validation // the most lenient level that notices
		cause     string
	}{
		{"offsets out of order", texts, words, i32(0, 2, 5, 6), i32(0, 5, 2, 6), arrowipc.Structural, "offsets go back from 5 to 2"},
		{"offset past the data", texts, words, i32(0, 2, 5, 6), i32(0, 2, 5, 600), always, "past the data"},
		{"negative offset", texts, words, i32(0, 2, 5, 6), i32(-1), always, "offsets run from -1"},
		{"list past its values", arrow.ListOf(int8s), `[[1,2],[3,4,5]]`, i32(0, 2, 5), i32(0, 2, 9), always, "5 are stored"},
		{"list view past its values", arrow.ListViewOf(int8s), `[[1,2],[3,4,5]]`, i32(2, 3), i32(2, 9), always, "outside the 5 stored"},
		{"view in no buffer", arrow.BinaryTypes.StringView, long, append(i32(17), "seve"...), append(i32(17), "seve\x05"...), always, "data buffer 5"},
		{"view past the data", arrow.BinaryTypes.StringView, long, append(i32(17), "seve"...), i32(1 << 20), always, "past the data"},
		{"view prefix", arrow.BinaryTypes.StringView, long, []byte("seventeen"), []byte("S"), arrowipc.Full, "as its view says"},
		{"view text", arrow.BinaryTypes.StringView, long, []byte("letters"), []byte("\xff"), arrowipc.Full, "UTF-8"},
		{"index", labels, `["a","b","c","d","e"]`, []byte{0, 1, 2, 3, 4}, []byte{0, 5}, arrowipc.Structural, "index 5 is outside"},
		{"negative index", labels, `["a","b","c","d","e"]`, []byte{0, 1, 2, 3, 4}, []byte{0xff}, arrowipc.Structural, "outside a dictionary"},
		{"type id", arrow.SparseUnionOf(unionFields, unionCodes), `[[3,1],[7,"a"],[3,2]]`, []byte{3, 7, 3}, []byte{4}, arrowipc.Structural, "type id 4"},
		{"union offset", dense, `[[3,70],[3,80],[3,90]]`, i32(0, 1, 2), i32(0, 1, 3), always, "3 are stored"},
		{"runs out of order", arrow.RunEndEncodedOf(int32s, int8s), `[7,7,8,9,9]`, i32(2, 3, 5), i32(3, 2), always, "run ends go from 3 to 2"},
		{"runs too short", arrow.RunEndEncodedOf(int32s, int8s), `[7,7,8,9,9]`, i32(2, 3, 5), i32(2, 3, 4), always, "runs end before"},
		{"text", texts, words, []byte("abcdef"), []byte("abc\xff"), arrowipc.Full, "value 2 is not valid UTF-8"},
		{"character split in two", texts, words, []byte("abcdef"), []byte("aé"), arrowipc.Full, "value 1 is not valid UTF-8"},
		{"null count", int8s, `[1,null,3,null,5]`, i64(5, 2), i64(5, 1), arrowipc.Full, "header counts 1"},
		{"short buffer", int64s, `[1,2,3,4,5]`, i64(0, 40), i64(0, 32), always, "buffer that has 32"},
	} {
		t.Run(c.name, func(t *testing.T) {
			data := patch(t, stream(record("bad", column(c.t, c.values))), c.old, c.with)
			visit := func(*codecs.Batch) error { return nil }
			noticed := true
			for _, level := range []arrowipc.Validation{arrowipc.Full, arrowipc.Structural, arrowipc.Trusted} {
				err := run{viaFile, arrowipc.Format{Validation: level}, keep("bad"), 0}.each(data, visit)
				if noticed {
					checkError(t, err, "batch 1", `column "bad`, c.cause)
				} else if err != nil {
					t.Errorf("level %d: %v", level, err)
				}
				noticed = noticed && level != c.from
			}
			if err := (run{viaFile, arrowipc.Format{Validation: arrowipc.Full}, keep("other"), 0}).each(data, visit); err != nil {
				t.Errorf("a column that nothing reads was checked: %v", err)
			}
		})
	}
}

func TestStrayIndexUnderNullIsZeroed(t *testing.T) {
	data := patch(t, stream(record("d", column(labels, `["a","b","c",null,"d"]`))), []byte{0, 1, 2, 0, 3}, []byte{0, 1, 2, 99})
	if index := decode(t, keep("d"), data).Columns.Column(0).(*array.Dictionary).GetValueIndex(3); index != 0 {
		t.Errorf("the index is %d", index)
	}
}

func TestLyingLengths(t *testing.T) {
	const n = 3 << 20
	zeros := array.NewInt8Builder(mem)
	zeros.AppendValues(make([]int8, n), nil)
	batch := record("z", zeros.NewArray())
	for name, opt := range map[string]ipc.Option{"lz4": ipc.WithLZ4(), "zstd": ipc.WithZstd()} {
		data := write(false, []ipc.Option{opt}, batch)
		for claim, cause := range map[int64]string{1 << 50: "cannot hold", -2: "cannot hold", 100: "does not decompress", n + 1: "does not decompress"} {
			t.Run(name, func(t *testing.T) {
				_, err := run{route: viaPipe, request: keep("z")}.columns(patch(t, data, i64(n), i64(claim)))
				checkError(t, err, "batch 1", `column "z"`, cause)
			})
		}
	}
	for _, via := range routes {
		_, err := run{route: via}.records(append(i32(-1, 1<<30), "header"...))
		checkError(t, err, "past the limit of 64 MiB")
	}
}

func TestDeepSchema(t *testing.T) {
	deep := int8s
	for range 200 {
		deep = arrow.StructOf(field("x", deep))
	}
	var data bytes.Buffer
	must(0, ipc.NewWriter(&data, ipc.WithSchema(arrow.NewSchema([]arrow.Field{field("x", deep)}, nil))).Close())
	_, err := run{route: viaPipe}.records(data.Bytes())
	checkError(t, err, "nest more than 128 deep")
}

// survive checks that whatever passes validation can be read without a panic,
// and that no fault was found by one.
func survive(t *testing.T, data []byte, columns []string) {
	for i, via := range routes {
		budget := 200
		err := run{via, arrowipc.Format{Validation: arrowipc.Validation(i % 2)}, keep(columns...), 3}.each(data, func(b *codecs.Batch) error {
			for row := range min(b.Records(), 8) {
				for _, a := range b.Columns.Columns() {
					if _, err := columnar.AppendJSON(nil, a, row); err != nil {
						return err
					}
				}
				text, err := b.Rows.AppendJSON(nil, row)
				if err != nil {
					return err
				}
				if !json.Valid(text) {
					t.Fatalf("not JSON: %s", text)
				}
			}
			budget--
			if budget == 0 {
				return bytes.ErrTooLarge
			}
			return nil
		})
		if err != nil && strings.Contains(err.Error(), "runtime error") {
			t.Fatalf("%s: %v", via, err)
		}
	}
}

// seeds returns a small input for each layout, and the columns to ask for.
func seeds() (inputs [][]byte, columns []string) {
	layouts := everyLayout(2)
	for i, a := range layouts.Columns() {
		opts := [][]ipc.Option{nil, nil, nil, {ipc.WithLZ4()}, {ipc.WithZstd()}}[i%5]
		inputs = append(inputs, stream(record("v", a)), write(true, opts, record("v", a), record("v", a)))
	}
	return inputs, []string{"v"}
}

func TestRandomDamage(t *testing.T) {
	inputs, columns := seeds()
	random := rand.New(rand.NewPCG(1, 2))
	for _, input := range inputs {
		for range 100 {
			data := bytes.Clone(input)
			for range 1 + random.IntN(3) {
				data[random.IntN(len(data))] = []byte{0, 1, 2, 8, 0x7f, 0x80, 0xff, byte(random.Int())}[random.IntN(8)]
			}
			survive(t, data, columns)
		}
	}
}

func FuzzDecode(f *testing.F) {
	inputs, columns := seeds()
	for _, input := range inputs {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, data []byte) { survive(t, data, columns) })
}
