package avro

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

const (
	syncBytes      = 16
	maxHeaderBytes = 64 << 20
	maxBlockBytes  = 256 << 20
	// maxEmptyRecords is the most records in a block when they take no bytes.
	maxEmptyRecords = 1 << 20
)

var errCutOff = errors.New("the data is cut off")

// block is a block of a container, or a run of its records.
type block struct {
	schema *schema
	codec  string
	// data holds count records, compressed with the codec.
	data  []byte
	count int64
	// start is where the block starts in the file. So is offset for data, unless
	// the file has it compressed, and then that is -1.
	start, offset int64
}

// drop removes the first records, which take size bytes, from a plain block.
func (b *block) drop(records int64, size int) {
	b.data, b.count = b.data[size:], b.count-records
	if b.offset >= 0 {
		b.offset += int64(size)
	}
}

// container reads the blocks of containers that follow one another.
type container struct {
	format *Format
	in     *bufio.Reader
	offset int64

	// The current header's content.
	schema *schema
	codec  string
	sync   [syncBytes]byte
}

// next reads up to the data of a block, and returns its size. The error is io.EOF
// only at a proper end.
func (c *container) next() (b block, size int, err error) {
	for {
		head, err := c.in.Peek(1)
		if err != nil {
			return b, 0, err
		}
		// As a count, the first byte of a header would be negative.
		if head[0] != magic[0] {
			break
		}
		start := c.offset
		if err := c.header(); err != nil {
			return b, 0, fmt.Errorf("the Avro header at byte %d: %w", start, err)
		}
	}
	b = block{schema: c.schema, codec: c.codec, start: c.offset, offset: -1}
	if b.count, err = c.long(); err != nil {
		return b, 0, b.fault(err)
	}
	length, err := c.long()
	switch {
	case err != nil:
	case b.count < 0 || length < 0:
		err = errors.New("its count or size is negative")
	case length > maxBlockBytes:
		err = errLargeBlock
	case b.count > maxEmptyRecords && c.schema.root.empty:
		err = fmt.Errorf("it has more than the limit of %d records that take no bytes", maxEmptyRecords)
	}
	if err != nil {
		return b, 0, b.fault(err)
	}
	if b.codec == codecNull {
		b.offset = c.offset
	}
	return b, int(length), nil
}

func (b *block) fault(err error) error {
	return fmt.Errorf("the Avro block at byte %d: %w", b.start, err)
}

// body appends the data of the block that next found, and checks its marker. If
// the input ends early, b.data is what there is of it.
func (c *container) body(dst []byte, b *block, size int) (_ []byte, err error) {
	start := len(dst)
	dst, err = c.read(dst, size+syncBytes)
	end := min(len(dst), start+size)
	b.data = dst[start:end:end]
	if marker := dst[end:]; string(marker) != string(c.sync[:len(marker)]) {
		b.data, err = nil, errors.New("it does not end with the file's sync marker")
	}
	if err != nil {
		return dst, b.fault(err)
	}
	return dst, nil
}

func (c *container) header() error {
	limit := c.offset + maxHeaderBytes
	head, err := c.read(nil, len(magic))
	if err != nil {
		return err
	}
	if !Sniff(head) {
		return errors.New("it is neither a header nor a block")
	}
	text, codec, err := c.metadata(limit)
	if err != nil {
		return err
	}
	marker, err := c.read(nil, syncBytes)
	switch {
	case err != nil:
		return err
	case text == "":
		return errors.New("it has no schema")
	case !slices.Contains(codecNames, codec):
		return fmt.Errorf("the codec %q is none of %s", clip(codec), strings.Join(codecNames, ", "))
	}
	c.codec, c.sync = codec, [syncBytes]byte(marker)
	c.schema, err = c.format.parse(schemaKey{text: text}, &confluent.Schema{Text: text})
	return err
}

func (c *container) metadata(limit int64) (text, codec string, err error) {
	var key, value []byte
	codec = codecNull
	for {
		count, err := c.long()
		if count < 0 && err == nil {
			count = -count
			_, err = c.long()
		}
		if count == 0 || err != nil {
			return text, codec, err
		}
		for range uint64(count) {
			if key, err = c.bytes(key, limit); err != nil {
				return "", "", err
			}
			if value, err = c.bytes(value, limit); err != nil {
				return "", "", err
			}
			switch string(key) {
			case "avro.schema":
				text = string(value)
			case "avro.codec":
				codec = string(value)
			}
		}
	}
}

// bytes overwrites dst with bytes of the header, which must end before limit.
func (c *container) bytes(dst []byte, limit int64) ([]byte, error) {
	size, err := c.long()
	if err != nil {
		return nil, err
	}
	if size < 0 || size > limit-c.offset {
		return nil, fmt.Errorf("a length is negative or passes the limit of %d MiB", maxHeaderBytes>>20)
	}
	return c.read(dst[:0], int(size))
}

func (c *container) read(dst []byte, n int) ([]byte, error) {
	out, err := stream.Append(dst, c.in, n)
	c.offset += int64(len(out) - len(dst))
	return out, unexpected(err)
}

// ReadByte counts the bytes of a varint.
func (c *container) ReadByte() (byte, error) {
	b, err := c.in.ReadByte()
	if err == nil {
		c.offset++
	}
	return b, unexpected(err)
}

func (c *container) long() (int64, error) { return binary.ReadVarint(c) }

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return errCutOff
	}
	return err
}
