package model

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers of the fields of onnx.proto that are read, by message.
const (
	modelGraph = 7

	graphNode, graphInitializer, graphInput, graphOutput = 1, 5, 11, 12

	nodeInput, nodeOutput, nodeOperator, nodeAttribute = 1, 2, 4, 5

	attributeName, attributeInts, attributeStrings = 1, 8, 9

	tensorType, tensorInt32s, tensorStrings, tensorInt64s, tensorName, tensorRaw = 2, 5, 6, 7, 8, 9
	tensorExternal, tensorLocation                                               = 13, 14

	valueName, valueType    = 1, 2
	typeTensor              = 1
	typeElement, typeShape  = 1, 2
	shapeDimension, dimSize = 1, 1
)

// The element types of tensors.
const (
	float32Type = 1
	int32Type   = 6
	int64Type   = 7
	float64Type = 11
)

var errMalformed = errors.New("it is not an ONNX file, or is cut short")

// message is an encoded Protobuf message. Its readers stop at the first fault, so
// a file goes through check first.
type message []byte

type field struct {
	number protowire.Number
	kind   protowire.Type
	// whole is the field as encoded. One of body and varint is its value.
	whole  []byte
	body   message
	varint uint64
}

func (m message) next() (f field, ok bool) {
	number, kind, size := protowire.ConsumeField(m)
	if size < 0 || kind == protowire.StartGroupType {
		return f, false
	}
	_, _, tag := protowire.ConsumeTag(m)
	f = field{number: number, kind: kind, whole: m[:size]}
	switch kind {
	case protowire.BytesType:
		f.body, _ = protowire.ConsumeBytes(m[tag:])
	case protowire.VarintType:
		f.varint, _ = protowire.ConsumeVarint(m[tag:])
	}
	return f, true
}

func (m message) fields(yield func(field) bool) {
	for f, ok := m.next(); ok && yield(f); f, ok = m.next() {
		m = m[len(f.whole):]
	}
}

// all returns the values of a repeated field of messages or strings.
func (m message) all(number protowire.Number) (bodies []message) {
	for f := range m.fields {
		if f.number == number && f.kind == protowire.BytesType {
			bodies = append(bodies, f.body)
		}
	}
	return bodies
}

// last returns a field that is not repeated, or the zero field.
func (m message) last(number protowire.Number) (last field) {
	for f := range m.fields {
		if f.number == number {
			last = f
		}
	}
	return last
}

func (m message) text(number protowire.Number) string { return string(m.last(number).body) }

// integers returns a repeated field, packed or not.
func (m message) integers(number protowire.Number) (values []int64) {
	for f := range m.fields {
		if f.number != number {
			continue
		}
		if f.kind == protowire.VarintType {
			values = append(values, int64(f.varint))
		}
		for v, n := protowire.ConsumeVarint(f.body); n > 0; v, n = protowire.ConsumeVarint(f.body) {
			values, f.body = append(values, int64(v)), f.body[n:]
		}
	}
	return values
}

func (m message) with(number protowire.Number, body []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), body)
}

// nesting has every way from a model to a tensor: for each kind of message, the
// kinds that its fields hold.
var nesting = map[string]map[protowire.Number]string{
	"model":     {modelGraph: "graph", 20: "training", 25: "function"},
	"training":  {1: "graph", 2: "graph"},
	"function":  {7: "node", 11: "attribute"},
	"graph":     {graphNode: "node", graphInitializer: "tensor", 15: "sparse"},
	"node":      {nodeAttribute: "attribute"},
	"attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
	"sparse":    {1: "tensor", 2: "tensor"},
}

// maxDepth is the limit of the Protobuf library inside ONNX Runtime.
const maxDepth = 100

// check refuses a malformed message, and one with a tensor whose data is in
// another file, which ONNX Runtime would open without asking the resolver.
func (m message) check(kind string, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("it nests more than %d levels deep", maxDepth)
	}
	inner, rest := nesting[kind], len(m)
	for f := range m.fields {
		rest -= len(f.whole)
		if kind == "tensor" && (f.number == tensorExternal || f.number == tensorLocation && f.varint != 0) {
			return fmt.Errorf("its tensor %.80q is kept in another file; save the model as one file, without external data", m.text(tensorName))
		}
		if child := inner[f.number]; child != "" {
			if err := f.body.check(child, depth+1); err != nil {
				return err
			}
		}
	}
	if rest > 0 {
		return errMalformed
	}
	return nil
}
