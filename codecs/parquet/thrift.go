package parquet

import (
	"encoding/binary"
	"errors"
	"iter"
)

// The types of Thrift's compact protocol.
const (
	thriftTrue = 1 + iota
	thriftFalse
	thriftByte
	thriftI16
	thriftI32
	thriftI64
	thriftDouble
	thriftBinary
	thriftList
	thriftSet
	thriftMap
	thriftStruct
	thriftUUID

	maxThriftDepth = 64
)

var errCutShort = errors.New("the data ends too soon")

// input is bytes that are consumed from the front.
type input []byte

func (in *input) take(n int) []byte {
	if n < 0 || n > len(*in) {
		panic(fault{errCutShort})
	}
	b := (*in)[:n]
	*in = (*in)[n:]
	return b
}

func (in *input) uvarint() uint64 {
	v, n := binary.Uvarint(*in)
	if n == 0 {
		panic(fault{errCutShort})
	}
	if n < 0 {
		fail("a number has more than 64 bits")
	}
	*in = (*in)[n:]
	return v
}

func (in *input) zigzag() int64 {
	v := in.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

// prefixed takes bytes that follow their 32-bit length.
func (in *input) prefixed() []byte { return in.take(int(binary.LittleEndian.Uint32(in.take(4)))) }

// thrift reads the compact protocol. It allocates nothing for a claimed length.
type thrift struct {
	input
	// kind is the type of the value that is next, or 0 once that has been read.
	kind  byte
	depth int
}

func newThrift(b []byte) *thrift { return &thrift{input: b, kind: thriftStruct} }

func (t *thrift) expect(low, high byte) {
	if t.kind < low || t.kind > high {
		fail("the metadata is damaged: Thrift type %d stands for type %d", t.kind, high)
	}
	t.kind = 0
}

func (t *thrift) descend() {
	t.depth++
	if t.depth > maxThriftDepth {
		fail("the metadata nests more than %d deep", maxThriftDepth)
	}
}

// fields yields the field ids of a struct, and skips the values that the caller
// leaves unread. The caller must not break out.
func (t *thrift) fields() iter.Seq[int] {
	return func(yield func(int) bool) {
		t.expect(thriftStruct, thriftStruct)
		t.descend()
		for id := 0; ; {
			head := t.take(1)[0]
			if head == 0 {
				break
			}
			id += int(head >> 4)
			if head>>4 == 0 {
				id = int(t.zigzag())
			}
			t.kind = head & 15
			if !yield(id) {
				return
			}
			if t.kind != 0 {
				t.skip()
			}
		}
		t.depth--
	}
}

// into says where the fields of a struct go, by their ids. A func reads its field itself.
type into []any

// read reads a struct, and skips the fields that have no place.
func (t *thrift) read(places into) {
	for id := range t.fields() {
		if id < 0 || id >= len(places) {
			continue
		}
		switch place := places[id].(type) {
		case *int:
			*place = t.count()
		case *int64:
			*place = t.int()
		case *[]byte:
			*place = t.bytes()
		case func():
			place()
		}
	}
}

// list calls read for each element of a list.
func (t *thrift) list(read func()) {
	t.expect(thriftList, thriftSet)
	head := t.take(1)[0]
	n := uint64(head >> 4)
	if n == 15 {
		n = t.uvarint()
	}
	t.descend()
	for range n {
		t.element(head & 15)
		read()
	}
	t.depth--
}

// element announces a value in a collection, where a boolean takes a byte.
func (t *thrift) element(kind byte) {
	t.kind = kind
	if kind == thriftTrue || kind == thriftFalse {
		t.kind = thriftByte
	}
}

func (t *thrift) int() int64 {
	if t.kind == thriftByte {
		t.kind = 0
		return int64(int8(t.take(1)[0]))
	}
	t.expect(thriftI16, thriftI64)
	return t.zigzag()
}

// count reads a 32-bit number that cannot be negative.
func (t *thrift) count() int {
	n := t.int()
	if n < 0 || n != int64(int32(n)) {
		fail("the metadata is damaged: %d stands for a count", n)
	}
	return int(n)
}

func (t *thrift) bool() bool {
	v := t.kind == thriftTrue
	t.expect(thriftTrue, thriftFalse)
	return v
}

func (t *thrift) bytes() []byte {
	t.expect(thriftBinary, thriftBinary)
	return t.take(int(t.uvarint()))
}

// variant returns the id of the field that a union holds.
func (t *thrift) variant() (id int) {
	for id = range t.fields() {
		t.skip()
	}
	return id
}

func (t *thrift) skip() {
	switch t.kind {
	case thriftTrue, thriftFalse:
	case thriftByte, thriftI16, thriftI32, thriftI64:
		t.int()
	case thriftDouble:
		t.take(8)
	case thriftUUID:
		t.take(16)
	case thriftBinary:
		t.bytes()
	case thriftList, thriftSet:
		t.list(t.skip)
	case thriftStruct:
		t.variant()
	case thriftMap:
		if n := t.uvarint(); n > 0 {
			kinds := t.take(1)[0]
			t.descend()
			for range n {
				t.element(kinds >> 4)
				t.skip()
				t.element(kinds & 15)
				t.skip()
			}
			t.depth--
		}
	default:
		fail("the metadata is damaged: unknown Thrift type %d", t.kind)
	}
	t.kind = 0
}
