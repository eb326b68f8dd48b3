package input

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/kafkalog"
)

const (
	byNumber = "\x00\x00\x00\x00\x01"
	byGUID   = "\x01" + "0123456789abcdef"
	guidURI  = "/schemas/guids/30313233-3435-3637-3839-616263646566"
)

// registryOf serves a response for each request URI.
func registryOf(t *testing.T, responses map[string]string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if response, ok := responses[r.RequestURI]; ok {
			_, _ = io.WriteString(w, response)
		} else {
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// response has the schema, and more members that each start with a comma.
func response(schemaType, schema, more string) string {
	text, _ := json.Marshal(schema)
	return `{"schemaType":"` + schemaType + `","schema":` + string(text) + more + `}`
}

// decodeAll returns the records of a chunk, its bad records' reasons, or its error.
func decodeAll(t *testing.T, format codecs.Format, views []arrow.Field, chunk *codecs.Chunk) string {
	t.Helper()
	decoder, err := format.NewDecoder(codecs.Request{Views: arrow.NewSchema(views, nil), KeepAll: true})
	if err != nil {
		t.Fatal(err)
	}
	batch, err := decoder.Decode(t.Context(), chunk)
	if err != nil {
		return "error: " + err.Error()
	}
	var text []byte
	for row := range int(batch.Columns.NumRows()) {
		if text, err = batch.Rows.AppendJSON(text, row); err != nil {
			t.Fatal(err)
		}
	}
	for _, bad := range batch.Bad {
		text = append(text, bad.Reason...)
	}
	return string(text)
}

func messageFormat(t *testing.T, name, registry string) codecs.Format {
	format, err := MessageFormat(t.Context(), name, Options{SchemaRegistry: registry})
	if err != nil {
		t.Fatal(err)
	}
	return format
}

func TestSchemasAreFoundByTopicOrGUID(t *testing.T) {
	for _, c := range []struct{ name, schemaType, schema, indexes, payload string }{
		{"avro", "AVRO", `{"type":"record","name":"R","fields":[{"name":"amount","type":"long"}]}`, "", "\x0e"},
		{"protobuf", "PROTOBUF", `syntax = "proto3"; message First {} message R { int64 amount = 1; }`, "\x02\x02", "\x08\x07"},
		{"json", "JSON", `{}`, "", `{"amount":7}`},
	} {
		own := response(c.schemaType, c.schema, "")
		registry := registryOf(t, map[string]string{
			"/schemas/ids/1": strings.Replace(own, "amount", "user_id", 1), "/schemas/ids/1?subject=pay-2-value": own, guidURI: own,
		})
		messages := []kafkalog.Message{{Value: []byte(byNumber + c.indexes + c.payload)}, {Value: []byte(byGUID + c.indexes + c.payload)}, {Value: []byte(c.payload)}}
		messages[2].Headers = []codecs.Header{{Name: "__value_schema_id", Value: []byte(byGUID + c.indexes)}}
		chunk := &codecs.Chunk{Topic: "pay-2"}
		for i := range messages {
			messages[i].Offset = int64(i)
			chunk.Messages, chunk.Metadata = append(chunk.Messages, messages[i].Value), append(chunk.Metadata, messages[i].Metadata)
		}
		want := strings.Repeat(`{"amount":7}`, len(messages))
		for _, name := range []string{c.name, Auto} {
			if got := decodeAll(t, messageFormat(t, name, registry), nil, chunk); got != want {
				t.Errorf("%s as %s gives %s", c.name, name, got)
			}
		}

		folder := filepath.Join(t.TempDir(), "pay-2-11")
		log, err := kafkalog.AppendSet(nil, 2, kafkalog.None, messages)
		if err := errors.Join(err, os.Mkdir(folder, 0o700), os.WriteFile(filepath.Join(folder, "00000000000000000000.log"), log, 0o600)); err != nil {
			t.Fatal(err)
		}
		files, err := Open(t.Context(), []string{folder}, Options{Input: "kafka-log", SchemaRegistry: registry})
		if err != nil {
			t.Fatal(err)
		}
		work, err := files.Next(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if got := decodeAll(t, work.Format, nil, work.Chunk); got != want {
			t.Errorf("%s in a log gives %s", c.name, got)
		}
		work.Chunk.Release()
		if err := files.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestRuleOnAnEncryptedFieldIsAnError(t *testing.T) {
	const (
		avro = `{"type":"record","name":"x.R","fields":[{"name":"card","type":"string","confluent:tags":["PII"]},{"name":"city","type":"string","confluent:tags":["OPEN"]},
			{"name":"n","type":"int"},{"name":"people","type":{"type":"array","items":["null",{"type":"record","name":"P","fields":[
			{"name":"ssn","type":["null","string"],"confluent:tags":["PII"]},{"name":"name","type":"string"}]}]}}]}`
		protobuf = `syntax = "proto3"; package x; import "confluent/meta.proto";
			message R { string card = 1 [(confluent.field_meta).tags = "PII"]; string city = 2 [(confluent.field_meta) = {doc: "PII", tags: "OPEN"}]; int32 n = 3; repeated P people = 4; }
			message P { string ssn = 1 [(confluent.field_meta) = { tags: [ "A", "PII" ] }]; string name = 2; }`
		jsonSchema = `{"properties":{"card":{"type":"string","confluent:tags":["PII"]},"city":{"type":"string"},"n":{"type":"integer"},
			"people":{"items":{"$ref":"#/definitions/P"}}},"definitions":{"P":{"oneOf":[{"$ref":"#/definitions/P"},{"properties":{
			"ssn":{"oneOf":[{"type":"null"},{"type":"string","confluent:tags":["PII"]}]},"name":{"type":"string"}}}]}}}`
		tagged = `,"ruleSet":{"domainRules":[{"type":"ENCRYPT","mode":"WRITEREAD","tags":["PII"]},{"type":"CEL_FIELD","tags":["OPEN"]}]}`
	)
	text := func(path string) arrow.Field { return arrow.Field{Name: path, Type: arrow.BinaryTypes.String} }
	ofPeople := func(path string) arrow.Field {
		return arrow.Field{Name: "people", Type: arrow.ListOf(arrow.StructOf(text(path)))}
	}
	views := []arrow.Field{text("card"), text("city"), text("n"), ofPeople("ssn"), ofPeople("name"), {Name: "card", Type: arrow.Null}}
	for _, c := range []struct{ name, schemaType, schema, payload string }{
		{"avro", "AVRO", avro, "\x00\x00\x00\x00"}, {"debezium", "AVRO", avro, "\x00\x00\x00\x00"}, {"protobuf", "PROTOBUF", protobuf, "\x00"},
		{"json", "JSON", jsonSchema, "{}"}, {"debezium", "JSON", jsonSchema, "{}"},
	} {
		// Each x stands for a view that is refused.
		for rules, want := range map[string]string{
			"":     "------",
			tagged: "x--x--",
			tagged + `,"metadata":{"tags":{"**.na?e":["PII"],"*.city":["OPEN"]}}`:      "x--xx-",
			`,"ruleSet":{"domainRules":[{"type":"ENCRYPT"}]}`:                          "xx-xx-",
			`,"ruleSet":{"domainRules":[{"type":"ENCRYPT","disabled":true}]}`:          "------",
			`,"ruleSet":{"encodingRules":[{"type":"ENCRYPT_PAYLOAD","mode":"WRITE"}]}`: "xxxxxx",
		} {
			format := messageFormat(t, c.name, registryOf(t, map[string]string{"/schemas/ids/1": response(c.schemaType, c.schema, rules)}))
			got := ""
			for _, view := range views {
				switch result := decodeAll(t, format, []arrow.Field{view}, &codecs.Chunk{Messages: [][]byte{[]byte(byNumber + c.payload)}}); {
				case strings.HasPrefix(result, "error: schema 1: it encrypts"):
					got += "x"
				case result[0] == '{':
					got += "-"
				default:
					t.Error(result)
				}
			}
			if got != want {
				t.Errorf("%s in %s with %s: got %s, want %s", c.name, c.schemaType, rules, got, want)
			}
		}
	}
}
