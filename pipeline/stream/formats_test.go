//go:build cgo && !nokafka

package stream_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/pipeline/input"
)

const avroSchema = `{"type":"record","name":"Payment","fields":[{"name":"amount","type":"long"}]}`

func avroPayment(amount int64) string { return string(binary.AppendVarint(nil, amount)) }

func framed(id uint32, payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, id)) + payload
}

func arrowPayments(t *testing.T, rows string) string {
	schema := arrow.NewSchema([]arrow.Field{{Name: "amount", Type: arrow.PrimitiveTypes.Int64}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	must(t, err)
	defer batch.Release()
	var payload bytes.Buffer
	writer := ipc.NewWriter(&payload, ipc.WithSchema(schema))
	must(t, writer.Write(batch))
	must(t, writer.Close())
	return payload.String()
}

// newRegistry knows schema 7, in the context of the input topic. While down is
// set, it answers as a registry in an outage.
func newRegistry(t *testing.T, down *atomic.Bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/schemas/ids/7" && r.FormValue("subject") == "in-value":
			_ = json.NewEncoder(w).Encode(map[string]string{"schema": avroSchema})
		default:
			http.Error(w, `{"error_code":40403,"message":"Schema not found"}`, http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// Each format decides a sound message, and survives damaged copies of it.
func TestFormats(t *testing.T) {
	file := func(name, content string) string {
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	proto := file("p.proto", `syntax = "proto3"; message Payment { int64 amount = 1; }`)
	for name, c := range map[string]struct {
		options input.Options
		payload string
	}{
		"json":     {input.Options{Input: "kafka"}, blocked},
		"arrow":    {input.Options{Format: "arrow"}, arrowPayments(t, `[{"amount":2500}]`)},
		"avro":     {input.Options{Schema: file("p.avsc", avroSchema)}, avroPayment(2500)},
		"registry": {input.Options{SchemaRegistry: newRegistry(t, new(atomic.Bool))}, framed(7, avroPayment(2500))},
		"protobuf": {input.Options{Format: "proto", Descriptor: proto, Message: "Payment"}, "\x08\xc4\x13"},
		"debezium": {input.Options{Format: "debezium"}, `{"op":"c","before":null,"after":` + blocked + `,"source":{}}`},
		"csv":      {input.Options{Format: "csv", CSVColumns: []string{"id", "amount"}}, "2,2500"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			payloads := []string{"\xff\xff\xff\"\xff\xff\xff\xff\xff\xff\xff\xff,,,"}
			random := rand.New(rand.NewPCG(1, 2))
			for range 200 {
				damaged := []byte(c.payload)
				damaged[random.IntN(len(damaged))] = byte(random.Uint32())
				payloads = append(payloads, string(damaged), c.payload[:random.IntN(len(damaged))])
			}
			b.send(append(payloads, c.payload)...)
			o := b.options()
			c.options.Logger = o.Logger
			o.Options, o.DLQTopic = c.options, "dlq"
			equal(t, b.run(o).Messages, 402)
			out := b.read("out")
			equal(t, pick(t, string(out[len(out)-1].Value), "offset", "decision"), "401 BLOCK")
			equal(t, string(b.read("dlq")[0].Value), payloads[0])
		})
	}
}

func TestArrowRowsNameTheirMessages(t *testing.T) {
	b := newBed(t)
	b.send(arrowPayments(t, `[{"amount":1},{"amount":2500}]`), "no arrow", arrowPayments(t, `[{"amount":3000}]`))
	o := b.options()
	o.Format, o.DLQTopic, o.Keep = "arrow-ipc", "dlq", []string{"amount"}
	b.run(o)
	equal(t, b.pick("out", "offset", "index", "event"), `0 0 {"amount":1}; 0 1 {"amount":2500}; 2 - {"amount":3000}`)
}

func TestRegistryOutageHoldsTheOffset(t *testing.T) {
	b := newBed(t)
	var down atomic.Bool
	down.Store(true)
	o := b.options()
	o.SchemaRegistry, o.DLQTopic = newRegistry(t, &down), "dlq"
	b.send(framed(7, avroPayment(2500)))
	stop := b.start(o)
	b.awaitLog("503")
	down.Store(false)
	b.awaitOutput(1)
	report, err := stop()
	must(t, err)
	equal(t, [2]int64{report.Matched, report.DeadLetters}, [2]int64{1, 0})
}
