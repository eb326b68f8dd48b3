package debezium

import (
	"encoding/base64"
	"strconv"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/internal/connect"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// maxDecimalBytes is past the longest number that PostgreSQL stores.
const maxDecimalBytes = 64 << 10

// converter turns Kafka Connect's spelling of a value into plain JSON.
type converter struct {
	scratch, binary []byte
	decimals        scalar.Decimals
}

// convert appends a value that is no array. One that is not spelled as its shape
// says stays as it is: a decimal may be a number already, and a rule that meets
// anything else finds a mismatch.
func (c *converter) convert(dst, value []byte, s *shape) []byte {
	switch s.kind {
	case kindDecimal:
		if c.unscaled(value) {
			return c.decimals.AppendWhole(dst, c.binary, s.scale)
		}
	case kindVariableDecimal:
		digits := member(value, "value")
		if isUnavailable(digits) {
			return append(dst, "null"...)
		}
		if scale, ok := parseScale(member(value, "scale")); ok && c.unscaled(digits) {
			return c.decimals.AppendWhole(dst, c.binary, scale)
		}
	case kindTime:
		// An instant in text keeps the offset that it was written with.
		if t, ok := timeOf(value, s.time); ok && (!isString(value) || t.Kind != scalar.Instant || !t.HasText()) {
			return appendTime(dst, t)
		}
	default:
	}
	return append(dst, value...)
}

// unscaled decodes a base64 string into c.binary, if it can be a decimal.
func (c *converter) unscaled(value []byte) bool {
	if !isString(value) {
		return false
	}
	c.scratch = jsontext.AppendUnescaped(c.scratch[:0], value[1:len(value)-1])
	return c.decodeBase64(c.scratch) && len(c.binary) > 0 && len(c.binary) <= maxDecimalBytes
}

func (c *converter) decodeBase64(text []byte) bool {
	var err error
	c.binary, err = base64.StdEncoding.AppendDecode(c.binary[:0], text)
	return err == nil
}

// timeOf reads a count, text or a struct, and reports whether it is a time.
func timeOf(value []byte, t connect.TimeType) (scalar.Time, bool) {
	switch {
	case isString(value):
		return t.FromText(value[1 : len(value)-1])
	case isObject(value) && t.Form == connect.Struct:
		var parts connect.Parts
		for key, part := range jsontext.Members(value) {
			switch {
			case isNull(part):
			case isString(part):
				parts.SetText(stringOf(key), part[1:len(part)-1])
			default:
				n, err := strconv.ParseInt(stringOf(part), 10, 64)
				if err != nil {
					return scalar.Time{}, false
				}
				parts.SetInt(stringOf(key), n)
			}
		}
		return t.FromParts(&parts)
	case isNull(value) || t.Form != connect.Count:
		return scalar.Time{}, false
	}
	count, err := strconv.ParseInt(stringOf(value), 10, 64)
	return t.FromCount(count), err == nil
}

// stringOf returns bytes as a string, which must not outlive them.
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// appendTime appends a date or a timestamp as text, or as epoch milliseconds if it
// has none, and a time of day or a duration as milliseconds.
func appendTime(dst []byte, t scalar.Time) []byte {
	if t.Kind >= scalar.TimeOfDay {
		if t.Nanos%1e6 != 0 {
			return strconv.AppendFloat(dst, t.FractionalMillis(), 'f', -1, 64)
		}
		t.Kind = scalar.Duration
	}
	return t.Append(dst, arrow.Millisecond)
}
