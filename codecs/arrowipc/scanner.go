package arrowipc

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sluice-rules/sluice/codecs/internal/cache"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

const (
	fileMagic    = "ARROW1"
	continuation = 0xFFFFFFFF
)

// Slots and constants of Arrow's Message.fbs.
const (
	messageVersion, messageKind, messageHeader, messageBodyLength, messageMetadata = 0, 1, 2, 3, 4

	kindSchema, kindDictionary, kindRecord = 1, 2, 3

	dictionaryID, dictionaryData, dictionaryIsDelta = 0, 1, 2

	versionV4, versionV5 = 3, 4
)

// errEndMarker is the empty message that closes a stream.
var errEndMarker = errors.New("an end-of-stream marker is out of place")

// scanner walks the messages of an input and yields its record batches. It
// follows a file's footer when it can, and otherwise reads the file as the
// stream that it wraps, which also saves what is whole in a truncated file.
type scanner struct {
	in input
	// known, if set, remembers schemas by the bytes of their message or footer.
	known *map[string]*schema

	started, inFile bool
	footer          *footer
	schema          *schema // nil between streams
	streams         int
	// dictionaries is replaced rather than changed once a batch refers to it.
	dictionaries []*dictionary
	batches      int
}

// next returns the next record batch, which the caller must release, or io.EOF.
func (s *scanner) next() (_ *batch, err error) {
	defer columnar.RecoverAs(&err)
	if !s.started {
		s.started = true
		if err := s.start(); err != nil {
			return nil, err
		}
	}
	for {
		if s.footer != nil {
			if len(s.footer.blocks) == 0 {
				return nil, io.EOF
			}
			s.in.pos, s.footer.blocks = s.footer.blocks[0], s.footer.blocks[1:]
		}
		pos := s.in.pos
		b, err := s.message()
		switch {
		case b != nil:
			return b, nil
		case s.inFile && (errors.Is(err, io.EOF) || s.streams == 0 && errors.Is(err, errDamagedHeader)):
			err = fmt.Errorf("%w: the file has no footer", errCutShort)
		case errors.Is(err, io.EOF) && s.streams == 0:
			err = errors.New("the input has no schema")
		case errors.Is(err, io.EOF):
			return nil, io.EOF
		case errors.Is(err, errEndMarker) && s.footer == nil && s.inFile:
			if s.streams == 0 {
				continue // the padding after the magic
			}
			err = s.skipFooter()
			if err == nil {
				return nil, io.EOF
			}
		case errors.Is(err, errEndMarker) && s.footer == nil && s.streams > 0:
			s.schema = nil
			continue
		case err == nil:
			continue
		}
		if s.streams == 0 {
			return nil, fmt.Errorf("not readable as Arrow IPC: %w", err)
		}
		return nil, fmt.Errorf("batch %d, at byte %d: %w", s.batches+1, pos, err)
	}
}

// start passes over the magic of a file and looks for its footer.
func (s *scanner) start() error {
	var head []byte
	var err error
	if s.in.pipe != nil {
		head, err = s.in.pipe.Peek(8)
	} else {
		head, err = s.in.read(8)
		s.in.pos = 0
	}
	if err != nil {
		if errors.Is(cutShort(err), errCutShort) {
			return errors.New("not Arrow IPC: the input is empty or cut short")
		}
		return err
	}
	if string(head[:4]) == "FEA1" {
		return errors.New("this is Feather version 1: save the file again as version 2")
	}
	s.inFile = string(head[:len(fileMagic)]) == fileMagic
	if !s.inFile {
		return nil
	}
	if s.in.pipe != nil && !wrapsStream(s.in.pipe) {
		if err := s.in.spoolAll(); err != nil {
			return err
		}
	}
	if s.in.pipe == nil {
		if err := s.readFooter(); err != nil {
			return err
		}
	}
	_, err = s.in.need(8)
	return err
}

// wrapsStream says whether a file's magic is followed by padding or a marked
// message. Polars puts a bare schema there, which leaves only the footer to go by.
func wrapsStream(file *bufio.Reader) bool {
	head, err := file.Peek(12)
	if err != nil {
		return true // reading on reports the fault
	}
	word := binary.LittleEndian.Uint32(head[8:])
	return word == 0 || word == continuation
}

// message reads one message, and returns it if it is a record batch.
func (s *scanner) message() (*batch, error) {
	raw, err := s.metadata()
	if err != nil {
		return nil, err
	}
	m := (&flatbuffer{bytes: raw}).root()
	kind, header := m.int(messageKind, 1, 0), m.table(messageHeader)
	version, size := m.int(messageVersion, 2, 0), m.int(messageBodyLength, 8, 0)
	switch {
	case m.buf.damaged || !header.present():
		return nil, errDamagedHeader
	case version != versionV4 && version != versionV5:
		return nil, fmt.Errorf("metadata version %d is not supported, only 4 and 5", version+1)
	case size < 0 || size > maxBodyBytes:
		return nil, fmt.Errorf("a body of %d bytes is past the limit of %d GiB", size, maxBodyBytes>>30)
	case kind == kindSchema && s.footer == nil && size == 0:
		return nil, s.begin(raw, header)
	case s.schema == nil:
		return nil, errors.New("a stream does not start with a schema")
	case kind == kindDictionary:
		return nil, s.dictionary(m, header, size)
	case kind != kindRecord:
		return nil, fmt.Errorf("a message of kind %d is out of place", kind)
	}
	b, err := parseBatch(m, header, s.schema, &s.schema.record)
	if err != nil {
		return nil, err
	}
	if b.body, err = s.in.body(size, false); err != nil {
		return nil, err
	}
	s.batches++
	b.number, b.dictionaries = s.batches, s.dictionaries
	return b, nil
}

// metadata reads a message's prefix and the flatbuffer that follows it.
func (s *scanner) metadata() ([]byte, error) {
	word, err := s.in.read(4)
	if err == nil && binary.LittleEndian.Uint32(word) == continuation {
		word, err = s.in.need(4)
	}
	if err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(word)
	if size == 0 {
		return nil, errEndMarker
	}
	if size > maxMetadataBytes {
		return nil, fmt.Errorf("a header of %d bytes is past the limit of %d MiB", size, maxMetadataBytes>>20)
	}
	return s.in.need(int(size))
}

func (s *scanner) begin(raw []byte, t table) (err error) {
	known := cmp.Or(s.known, new(map[string]*schema))
	s.schema = (*known)[string(raw)]
	if s.schema == nil {
		if s.schema, err = parseSchema(t); err != nil {
			return err
		}
		if len(raw) <= maxCachedSchemaBytes {
			cache.Put(known, maxCachedSchemas, string(raw), s.schema)
		}
	}
	s.streams++
	s.dictionaries = make([]*dictionary, len(s.schema.dictionaries))
	return nil
}

func (s *scanner) dictionary(m, header table, size int64) error {
	id, delta := header.int(dictionaryID, 8, 0), header.bool(dictionaryIsDelta)
	slot, known := s.schema.slots[id]
	if !known {
		return fmt.Errorf("no column uses dictionary %d", id)
	}
	b, err := parseBatch(m, header.table(dictionaryData), s.schema, s.schema.dictionaries[slot])
	if err != nil {
		return fmt.Errorf("dictionary %d: %w", id, err)
	}
	d := &dictionary{added: b, stored: size}
	if earlier := s.dictionaries[slot]; earlier != nil && delta {
		d.earlier, d.stored = earlier, earlier.stored+size
	} else if earlier != nil && s.footer != nil {
		return fmt.Errorf("dictionary %d is replaced, which only a stream may do", id)
	}
	if d.stored > maxLoadBytes {
		return fmt.Errorf("dictionary %d: %w", id, errTooBig)
	}
	if b.body, err = s.in.body(size, true); err != nil {
		return err
	}
	// A footer lists dictionaries in any order, and all of them come first.
	if s.footer == nil {
		s.dictionaries = slices.Clone(s.dictionaries)
	}
	b.dictionaries, s.dictionaries[slot] = s.dictionaries, d
	return nil
}
