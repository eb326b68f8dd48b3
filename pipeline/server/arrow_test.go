package server_test

import (
	"bytes"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestArrowIsCheckedInFullUnlessAStreamSaysOtherwise(t *testing.T) {
	t.Parallel()
	text := array.NewStringBuilder(memory.DefaultAllocator)
	text.Append("not UTF-8: \xff")
	schema := arrow.NewSchema([]arrow.Field{{Name: "note", Type: arrow.BinaryTypes.String}}, nil)
	var message bytes.Buffer
	writer := ipc.NewWriter(&message, ipc.WithSchema(schema))
	if err := writer.Write(array.NewRecordBatch(schema, []arrow.Array{text.NewArray()}, 1)); err != nil || writer.Close() != nil {
		t.Fatal("cannot write the message:", err)
	}

	const tenant = "/v1/tenants/acme"
	s := start(t)
	s.want(200, "PUT "+tenant, `{}`)
	s.want(200, "PUT "+tenant+"/files/r.yaml", `rules: [{id: r, conditions: {sql: "note = 'x'"}}]`)
	for name, c := range map[string]struct {
		more     string
		rejected int64
	}{"usual": {"", 1}, "lenient": {`,"arrow_validation":"structural"`, 0}} {
		stream, job := tenant+"/streams/"+name, tenant+"/jobs/"+name
		s.want(200, "PUT "+stream, `{"source":{"type":"http"},"format":{"type":"arrow"`+c.more+`}}`)
		s.want(202, "PUT "+job, `{"streams":["`+name+`"],"rules":"r.yaml"}`)
		s.await(job, running(1))
		s.want(200, "POST "+stream+"/events", message.String())
		counters := s.await(job, func(s spec.JobStatus) bool { return s.Counters.Records == 1 }).Counters
		if counters.Rejected != c.rejected {
			t.Errorf("%s: %d rejected, want %d", name, counters.Rejected, c.rejected)
		}
	}
}
