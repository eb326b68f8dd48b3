package convert_test

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sluice-rules/sluice/pipeline/convert"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/input"
)

func fromProtobuf(t *testing.T, format string, messages ...[]byte) (records, warnings string) {
	var data []byte
	for _, message := range messages {
		data = protowire.AppendBytes(data, message)
	}
	schema := file(t, "e.proto", `syntax = "proto3"; import "google/protobuf/timestamp.proto";
		message E { google.protobuf.Timestamp at = 1; optional double x = 2; }`)
	options := convert.Options{
		Paths: []string{file(t, "in.pb", string(data))}, OutputPath: filepath.Join(t.TempDir(), "out."+format),
		Options: input.Options{Input: "protobuf-delimited", Descriptor: schema, Message: "E", BatchSize: 1},
	}
	_, err := convert.Run(t.Context(), options, eval.Console{Warn: func(message string) { warnings += message }})
	must(t, err)
	return lines(t, options.OutputPath), warnings
}

func TestTimestampsNeverOverflow(t *testing.T) {
	at := func(seconds int64, nanos int32) []byte {
		stamp, err := proto.Marshal(&timestamppb.Timestamp{Seconds: seconds, Nanos: nanos})
		must(t, err)
		return protowire.AppendBytes([]byte{0x0a}, stamp)
	}
	for _, c := range []struct {
		first, second []byte
		want          string
		loses         bool
	}{
		{at(1, 0), at(253402214400, 0), "9999-12-31T00:00:00Z", false},
		{at(1, 0), at(-62135596800, 1000), "0001-01-01T00:00:00.000001Z", false},
		{at(1, 0), at(9223372036, 854775807), "2262-04-11T23:47:16.854775807Z", false},
		{at(1, 1), at(9223372037, 0), "2262-04-11T23:47:17Z", true},
	} {
		for _, format := range []string{"arrow", "parquet"} {
			if got, warnings := fromProtobuf(t, format, c.first, c.second); !strings.Contains(got, c.want) || strings.Contains(warnings, "microseconds") != c.loses {
				t.Errorf("%s holds %s, want %s; warnings: %s", format, got, c.want, warnings)
			}
		}
	}
}

func TestInfinitiesAreNoticed(t *testing.T) {
	for _, x := range []float64{1, math.Inf(1), math.NaN()} {
		var data strings.Builder
		w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &data, Schema: `{"type":"record","name":"E","fields":[{"name":"x","type":"double"}]}`})
		must(t, err)
		must(t, w.Append([]any{map[string]any{"x": x}}))
		_, avro := to(t, "ndjson", file(t, "in.avro", data.String()))
		_, protobuf := fromProtobuf(t, "parquet", protowire.AppendFixed64([]byte{0x11}, math.Float64bits(x)))
		if want := x != 1; strings.Contains(avro, "NaN") != want || strings.Contains(protobuf, "NaN") != want {
			t.Errorf("%v warns %q and %q", x, avro, protobuf)
		}
	}
}

func TestOutputsAreLocalAndPlain(t *testing.T) {
	in := []string{file(t, "in.ndjson", "{}")}
	for path, want := range map[string]string{filepath.Join(t.TempDir(), "d.csv.gz"): "not compressed", "s3://bucket/d.parquet": "local files"} {
		_, converting := convert.Run(t.Context(), convert.Options{Paths: in, OutputPath: path}, eval.Console{})
		_, deciding := eval.Run(t.Context(), eval.Options{Engine: eval.Engine{Rules: file(t, "rules.yaml", rules)}, Paths: in, OutputPath: path}, eval.Console{})
		for _, err := range []error{converting, deciding} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: error is %v", path, err)
			}
		}
	}
}
