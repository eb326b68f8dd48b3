package codecs_test

import (
	"bytes"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/arrowipc"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/codecs/kafkalog"
	"github.com/sluice-rules/sluice/codecs/parquet"
	"github.com/sluice-rules/sluice/codecs/text"
)

func TestADecodingStopsBeforeItOverrunsItsAllowance(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	long := strings.Repeat("a", 24<<20)
	values := array.NewStringBuilder(memory.DefaultAllocator)
	values.Append(long)
	schema := arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.BinaryTypes.String}}, nil)
	batch := array.NewRecordBatch(schema, []arrow.Array{values.NewArray()}, 1)

	var stream, file bytes.Buffer
	w := ipc.NewWriter(&stream, ipc.WithSchema(schema), ipc.WithZstd())
	check(errors.Join(w.Write(batch), w.Close()))
	properties := arrowparquet.NewWriterProperties(arrowparquet.WithCompression(compress.Codecs.Zstd), arrowparquet.WithStats(false))
	check(pqarrow.WriteTable(array.NewTableFromRecords(schema, []arrow.RecordBatch{batch}), &file, 1, properties, pqarrow.DefaultWriterProps()))
	log, err := kafkalog.AppendSet(nil, 2, kafkalog.Gzip, []kafkalog.Message{{Value: []byte(`{"s":"` + long + `"}`)}})
	check(err)
	logs, err := kafkalog.NewFormat(kafkalog.Options{Payload: json.Format{}})
	check(err)

	for name, c := range map[string]struct {
		format  codecs.Format
		message []byte
		records int
	}{
		"Arrow":       {arrowipc.Format{}, stream.Bytes(), 1},
		"Parquet":     {parquet.Format{}, file.Bytes(), 1},
		"a Kafka log": {logs, log, 1},
		"text":        {text.Format{}, bytes.Repeat([]byte("a\n"), 300_000), 300_000},
		"bad records": {json.Format{}, []byte("[{}" + strings.Repeat(",1", 100_000) + "]"), 100_001},
	} {
		decode := func(limit int) (*codecs.Batch, error) {
			decoder, err := c.format.NewDecoder(codecs.Request{Views: schema})
			check(err)
			allowance := &codecs.Allowance{Limit: limit}
			return allowance.Decode(t.Context(), decoder, &codecs.Chunk{Messages: [][]byte{c.message}, Bytes: len(c.message)})
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decode(4 << 20)
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, codecs.ErrTooLarge) || taken > 16<<20 {
			t.Errorf("%s: got %v after %d bytes", name, err, taken)
		}
		if decoded, err := decode(1 << 30); err != nil || decoded.Records() != c.records || decoded.Columns.NumRows() == 0 {
			t.Errorf("%s: with room, got %v", name, err)
		}
	}
}

// A schema registry is asked for the subject of the topic.
func TestASliceOfAChunkKeepsItsTopic(t *testing.T) {
	chunk := &codecs.Chunk{Topic: "orders", Messages: [][]byte{[]byte("a"), []byte("bc")}, Metadata: []codecs.Metadata{{Offset: 7}, {Offset: 8}}}
	if slice := chunk.Slice(1, 2); slice.Topic != "orders" || slice.Bytes != 2 || slice.Metadata[0].Offset != 8 {
		t.Errorf("got %+v", slice)
	}
}
