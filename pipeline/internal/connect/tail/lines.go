package tail

import (
	"bytes"
	"fmt"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// maxLineBytes bounds a line, with its CRLF.
const maxLineBytes = codecs.MaxRecordBytes + 2

// read returns the next lines and their end. It returns none while it is still
// looking for the end of a long one, which it does a piece at a time.
func (r *reader) read(g *generation) (*codecs.Chunk, int64, error) {
	from := max(r.at, min(r.scanned, g.Size))
	data := make([]byte, min(g.Size-from, connect.MaxBytes))
	if _, err := r.file.ReadAt(data, from); err != nil {
		return nil, 0, err
	}
	end := from + int64(len(data))
	switch i := bytes.IndexByte(data, '\n'); {
	case i < 0 && (!g.Sealed || end < g.Size):
		r.scanned = end
		return nil, 0, nil
	case i >= 0 && from == r.at:
		data = data[:bytes.LastIndexByte(data, '\n')+1]
	case i >= 0:
		end = from + int64(i) + 1
	}
	offset := r.number*stride + r.at
	if from > r.at {
		if end-r.at > maxLineBytes {
			return tooLong(offset, end-r.at), end, nil
		}
		data = make([]byte, end-r.at)
		if _, err := r.file.ReadAt(data, r.at); err != nil {
			return nil, 0, err
		}
	}
	chunk := cut(data, offset)
	return chunk, r.at + int64(chunk.Bytes), nil
}

// cut makes a message of each line, as far as a delivery has room.
func cut(data []byte, offset int64) *codecs.Chunk {
	n := min(bytes.Count(data, []byte("\n"))+1, connect.MaxMessages)
	chunk := &codecs.Chunk{Messages: make([][]byte, 0, n), Metadata: make([]codecs.Metadata, 0, n)}
	for line := range bytes.Lines(data) {
		at := offset + int64(chunk.Bytes)
		message := bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		if at%stride == 0 {
			message = bytes.TrimPrefix(message, []byte("\ufeff"))
		}
		chunk.Messages, chunk.Metadata = append(chunk.Messages, message), append(chunk.Metadata, codecs.Metadata{Offset: at})
		chunk.Bytes += len(line)
		if len(chunk.Messages) == connect.MaxMessages {
			break
		}
	}
	return chunk
}

// tooLong stands for a line with none of its text, since a part of that could pass
// for a whole record. It is padded to a length that every format refuses.
func tooLong(offset, size int64) *codecs.Chunk {
	message := bytes.Repeat([]byte("."), codecs.MaxRecordBytes+1)
	copy(message, fmt.Sprintf("a line of %d bytes is too long to read ", size))
	return &codecs.Chunk{Messages: [][]byte{message}, Metadata: []codecs.Metadata{{Offset: offset}}, Bytes: len(message)}
}
