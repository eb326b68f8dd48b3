package output

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/pipeline"
)

// endOfStream closes an IPC stream.
var endOfStream = []byte{0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0}

// arrowEncoder renders each batch as one message of an IPC stream.
type arrowEncoder struct{ recorder }

func newArrowEncoder(s *selection) pipeline.Encoder { return &arrowEncoder{recorder{selection: s}} }

func (e *arrowEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	record, err := e.record(b, out)
	if err != nil {
		return err
	}
	defer record.Release()
	if record.NumRows() == 0 {
		return nil
	}
	payload, err := ipc.GetRecordBatchPayload(record)
	if err != nil {
		return err
	}
	defer payload.Release()
	buffer := bytes.NewBuffer(out.Data)
	_, err = payload.WritePayload(buffer)
	out.Data = buffer.Bytes()
	return err
}

func newArrowWriter(p *Printer) writer {
	return &framedWriter{to: p.to, trailer: endOfStream, header: func() error {
		payload := ipc.GetSchemaPayload(p.layout(nested).schema(), memory.NewGoAllocator())
		defer payload.Release()
		_, err := payload.WritePayload(p.to)
		return err
	}}
}
