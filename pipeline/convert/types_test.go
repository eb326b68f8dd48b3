package convert_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/linkedin/goavro/v2"

	"github.com/sluice-rules/sluice/pipeline/internal/table"
)

func TestTimesKeepTheirKind(t *testing.T) {
	var data bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &data, Schema: `{"type":"record","name":"E","fields":[
		{"name":"instant","type":{"type":"long","connect.name":"org.apache.kafka.connect.data.Timestamp"}},
		{"name":"wall","type":{"type":"long","connect.name":"io.debezium.time.NanoTimestamp"}},
		{"name":"day","type":{"type":"string","connect.name":"io.debezium.time.IsoDate"}},
		{"name":"never","type":{"type":"string","connect.name":"io.debezium.time.ZonedTimestamp"}}]}`})
	must(t, err)
	must(t, w.Append([]any{map[string]any{"instant": 1, "wall": 1, "day": "1970-01-02Z", "never": "infinity"}}))
	in := file(t, "in.avro", data.String())
	const times = `{"instant":"1970-01-01T00:00:00.001Z","wall":"1970-01-01T00:00:00.000000001","day":"1970-01-02","never":`
	if got := lines(t, in); got != times+`"infinity"}` {
		t.Errorf("the records are %s", got)
	}
	for _, format := range []string{"arrow", "parquet"} {
		out, _ := to(t, format, in)
		if got := lines(t, out); got != times+"9223372036854775807}" {
			t.Errorf("%s holds %s", format, got)
		}
		out, _ = to(t, "arrow", out)
		if types(t, out) != "timestamp timestamp date32 timestamp" {
			t.Errorf("%s has the types %s", format, types(t, out))
		}
	}
}

func TestExtensionsReadAlikeInArrowAndParquet(t *testing.T) {
	const id = `"123e4567-e89b-12d3-a456-426614174000"`
	rows := []string{`{"id":` + id + `,"ids":[null,` + id + `],"on":true}`, `{"id":null,"ids":[],"on":null}`, `{"id":` + id + `,"ids":null,"on":false}`}
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: extensions.NewUUIDType(), Nullable: true},
		{Name: "ids", Type: arrow.ListOf(extensions.NewUUIDType()), Nullable: true},
		{Name: "on", Type: extensions.NewBool8Type(), Nullable: true},
	}, nil)
	record, _, err := array.RecordFromJSON(memory.NewGoAllocator(), schema, strings.NewReader("["+strings.Join(rows, ",")+"]"))
	must(t, err)
	var asArrow, asParquet bytes.Buffer
	for data, format := range map[*bytes.Buffer]table.Format{&asArrow: table.Arrow, &asParquet: table.Parquet} {
		w, err := format.Open(data, schema, nil)
		must(t, err)
		must(t, w.Write(record))
		must(t, w.Close())
		if got := lines(t, file(t, "in", data.String())); got != strings.Join(rows, " ") {
			t.Errorf("%.4q holds %s", data, got)
		}
	}
}
