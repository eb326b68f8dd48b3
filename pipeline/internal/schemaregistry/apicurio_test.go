//go:build integration

package schemaregistry

import (
	"bytes"
	"encoding/binary"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/avro"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/codecs/protobuf"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

// startApicurio returns the URL of a registry that is still starting.
func startApicurio(t *testing.T) string {
	jars, _ := filepath.Glob(filepath.Join(testbed.Tool(t, "apicurio"), "*-runner.jar"))
	if len(jars) != 1 {
		t.Fatalf("want one Apicurio jar, found %q", jars)
	}
	port := testbed.FreePort(t)
	java := exec.Command("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Dquarkus.http.host=127.0.0.1", fmt.Sprint("-Dquarkus.http.port=", port), "-jar", jars[0])
	java.Dir = t.TempDir()
	if err := java.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = java.Process.Kill()
		_ = java.Wait()
	})
	return fmt.Sprintf("http://127.0.0.1:%d/apis/ccompat/v6", port)
}

func register(t *testing.T, url, subject, kind, text string, references ...map[string]any) uint32 {
	t.Helper()
	body, _ := stdjson.Marshal(map[string]any{"schemaType": kind, "schema": text, "references": references})
	response, err := http.Post(url+"/subjects/"+subject+"/versions", "application/vnd.schemaregistry.v1+json", bytes.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ = io.ReadAll(response.Body)
	var created struct{ ID uint32 }
	if stdjson.Unmarshal(body, &created) != nil || created.ID == 0 {
		t.Fatalf("registering %s: %s", subject, body)
	}
	return created.ID
}

func TestApicurio(t *testing.T) {
	url := startApicurio(t)
	client := newClient(t, Options{URL: url, Patience: 3 * time.Minute})
	const unknown = 9999
	// The start is a real outage, which ends in a definite answer.
	if _, err := client.Schema(t.Context(), confluent.ID{Number: unknown, Topic: "orders"}); !errors.Is(err, confluent.ErrNoSchema) {
		t.Fatalf("an unknown id gave %v", err)
	}
	if _, err := client.Schema(t.Context(), confluent.ID{ByGUID: true}); !errors.Is(err, confluent.ErrNoSchema) {
		t.Fatalf("a GUID gave %v", err)
	}
	_, err := newClient(t, Options{URL: url + "/wrong"}).Schema(t.Context(), confluent.ID{Number: 1, Topic: "orders"})
	expectFailure(t, err, "check the URL")

	register(t, url, "money", "PROTOBUF", `syntax = "proto3"; package shop; message Money { int64 cents = 1; }`)
	protobufID := register(t, url, "orders-protobuf", "PROTOBUF", `syntax = "proto3"; package shop; import "money.proto"; message Order { Money total = 1; }`,
		map[string]any{"name": "money.proto", "subject": "money", "version": 1})
	avroID := register(t, url, "orders-avro", "AVRO",
		`{"type":"record","name":"Order","fields":[{"name":"total","type":{"type":"record","name":"Money","fields":[{"name":"cents","type":"long"}]}}]}`)
	jsonID := register(t, url, "orders-json", "JSON", `{"$schema":"http://json-schema.org/draft-07/schema#","type":"object"}`)

	framing := confluent.Framing{Registry: client}
	protobufFormat, err := protobuf.NewFormat(protobuf.Options{Framing: framing})
	if err != nil {
		t.Fatal(err)
	}
	avroFormat, err := avro.NewFormat(avro.Options{Framing: framing})
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"total":{"cents":7}}`
	for _, c := range []struct {
		kind    string
		id      uint32
		format  codecs.Format
		payload string
	}{
		{"PROTOBUF", protobufID, protobufFormat, "\x00\x0a\x02\x08\x07"},
		{"AVRO", avroID, avroFormat, "\x0e"},
		{"JSON", jsonID, confluent.Strip(json.Format{}, client), want},
	} {
		if schema, err := client.Schema(t.Context(), confluent.ID{Number: c.id, Topic: "orders"}); err != nil || schema.Type != c.kind {
			t.Fatalf("%s: got %+v, %v", c.kind, schema, err)
		}
		decoder, err := c.format.NewDecoder(codecs.Request{KeepAll: true})
		if err != nil {
			t.Fatal(err)
		}
		message := append(binary.BigEndian.AppendUint32([]byte{0}, c.id), c.payload...)
		batch, err := decoder.Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{message}})
		if err != nil || len(batch.Bad) > 0 {
			t.Fatalf("%s: got %+v, %v", c.kind, batch, err)
		}
		if got, err := batch.Rows.AppendJSON(nil, 0); string(got) != want {
			t.Errorf("%s: got %s, %v", c.kind, got, err)
		}
	}
}
