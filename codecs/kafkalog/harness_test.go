package kafkalog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var format = must(NewFormat(Options{Payload: json.Format{}}))

// at returns a message for each offset, with a payload that names it.
func at(offsets ...int64) (messages []Message) {
	for _, offset := range offsets {
		messages = append(messages, Message{Value: fmt.Appendf(nil, `{"n":%d}`, offset), Metadata: codecs.Metadata{Offset: offset}})
	}
	return messages
}

func set(version int, codec Compression, messages []Message) entry {
	return must(AppendSet(nil, version, codec, messages))
}

func wrap(version int, codec Compression, offset int64, value []byte) entry {
	return appendMessage(nil, version, codec, Message{Value: value, Metadata: codecs.Metadata{Offset: offset}})
}

func flagged(producer uint64, bits byte, messages []Message) entry {
	e := set(2, None, messages)
	e[batchAttributesAt+1] |= bits
	binary.BigEndian.PutUint64(e[producerAt:], producer)
	e.seal()
	return e
}

func data(producer uint64, offsets ...int64) entry {
	return flagged(producer, transactionalBit, at(offsets...))
}

const abort, commit = 0, 1

func end(producer uint64, offset int64, how byte) entry {
	return flagged(producer, transactionalBit|controlBit, []Message{{make([]byte, 6), codecs.Metadata{Offset: offset, Key: []byte{0, 0, 0, how}}}})
}

func damaged(e entry) entry {
	e[len(e)-2] ^= 1
	return e
}

func join(entries ...entry) []byte { return slices.Concat(entries...) }

// outcome has the offset of each record, with its code if it is bad.
type outcome struct {
	records, reasons string
	skipped          int
	err              string
}

func replay(t testing.TB, file codecs.File, opts codecs.ReadOptions) (out outcome) {
	reader := must(format.Open(t.Context(), file, opts))
	defer func() {
		if err := reader.Close(); err != nil {
			t.Error(err)
		}
	}()
	decoder := must(format.NewDecoder(codecs.Request{}))
	var records []string
	for {
		chunk, err := reader.Next(t.Context())
		if err != nil {
			out.records = strings.Join(records, " ")
			if !errors.Is(err, io.EOF) {
				out.err = err.Error()
			}
			return out
		}
		batch := must(decoder.Decode(t.Context(), chunk))
		bad, row := batch.Bad, 0
		for i := range batch.Records() {
			if len(bad) > 0 && bad[0].Index == i {
				records = append(records, fmt.Sprint(chunk.Metadata[bad[0].Place.Message].Offset, ":", bad[0].Code))
				out.reasons += bad[0].Reason + "\n"
				bad = bad[1:]
				continue
			}
			records = append(records, fmt.Sprint(chunk.Metadata[batch.Rows.Place(row).Message].Offset))
			row++
		}
		out.skipped += batch.Skipped
		chunk.Release()
	}
}

// replayAllWays fails unless a file and a trickling pipe agree at any batch size.
func replayAllWays(t testing.TB, log []byte) outcome {
	want := replay(t, codecs.File{Stream: bytes.NewReader(log)}, codecs.ReadOptions{})
	for _, size := range []int{1, 3} {
		file := codecs.File{Stream: bytes.NewReader(log), Random: bytes.NewReader(log), Size: int64(len(log))}
		pipe := codecs.File{Stream: iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(log)))}
		for i, file := range []codecs.File{file, pipe} {
			if got := replay(t, file, codecs.ReadOptions{BatchSize: size, Live: i == 1}); got != want {
				t.Fatalf("batch size %d, pipe %v:\n got %+v\nwant %+v", size, i == 1, got, want)
			}
		}
	}
	return want
}
