package avro

import (
	"encoding/binary"
	"hash/crc64"
	"strconv"

	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// objectMarker and a fingerprint of eight bytes start a single-object encoding.
const objectMarker = "\xc3\x01"

func objectHeader(s *shape) []byte {
	// CRC-64-AVRO starts from its polynomial, and lacks the two inversions of crc64.
	const polynomial uint64 = 0xc15d213aa4d7a795
	sum := ^crc64.Update(^polynomial, crc64.MakeTable(polynomial), appendCanonical(nil, s, map[*shape]bool{}))
	return binary.LittleEndian.AppendUint64([]byte(objectMarker), sum)
}

// appendCanonical appends the specification's Parsing Canonical Form.
func appendCanonical(dst []byte, s *shape, defined map[*shape]bool) []byte {
	switch {
	case s.kind < kindRecord:
		return jsontext.AppendString(dst, kindNames[s.kind])
	case s.kind == kindArray:
		return append(appendCanonical(append(dst, `{"type":"array","items":`...), s.item, defined), '}')
	case s.kind == kindMap:
		return append(appendCanonical(append(dst, `{"type":"map","values":`...), s.item, defined), '}')
	case s.kind == kindUnion:
		dst = append(dst, '[')
		for _, branch := range s.branches {
			dst = append(appendCanonical(dst, branch, defined), ',')
		}
		return jsontext.Close(dst, ']')
	case defined[s]:
		return jsontext.AppendString(dst, s.name)
	}
	defined[s] = true
	dst = jsontext.AppendString(append(dst, `{"name":`...), s.name)
	dst = jsontext.AppendString(append(dst, `,"type":`...), kindNames[s.kind])
	switch s.kind {
	case kindFixed:
		return append(strconv.AppendInt(append(dst, `,"size":`...), int64(s.size), 10), '}')
	case kindEnum:
		dst = append(dst, `,"symbols":[`...)
		for _, symbol := range s.symbols {
			dst = append(jsontext.AppendString(dst, symbol), ',')
		}
	default:
		dst = append(dst, `,"fields":[`...)
		for _, f := range s.fields {
			dst = jsontext.AppendString(append(dst, `{"name":`...), f.declared)
			dst = append(appendCanonical(append(dst, `,"type":`...), f.shape, defined), "},"...)
		}
	}
	return append(jsontext.Close(dst, ']'), '}')
}
