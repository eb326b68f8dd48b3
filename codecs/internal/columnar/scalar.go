package columnar

import (
	"fmt"
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs/internal/scalar"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// text and blob stand for every layout of strings and of bytes.
type (
	text interface{ Value(int) string }
	blob interface{ Value(int) []byte }
)

func appendScalar(dst []byte, a arrow.Array, i int) ([]byte, error) {
	switch v := a.(type) {
	case *array.Boolean:
		return strconv.AppendBool(dst, v.Value(i)), nil
	case *array.Int8:
		return appendInt(dst, v.Value(i)), nil
	case *array.Int16:
		return appendInt(dst, v.Value(i)), nil
	case *array.Int32:
		return appendInt(dst, v.Value(i)), nil
	case *array.Int64:
		return appendInt(dst, v.Value(i)), nil
	case *array.Uint8:
		return appendInt(dst, v.Value(i)), nil
	case *array.Uint16:
		return appendInt(dst, v.Value(i)), nil
	case *array.Uint32:
		return appendInt(dst, v.Value(i)), nil
	case *array.Uint64:
		return strconv.AppendUint(dst, v.Value(i), 10), nil
	case *array.Float16:
		return jsontext.AppendFloat(dst, halfToFloat(v.Value(i).Uint16()), 32), nil
	case *array.Float32:
		return jsontext.AppendFloat(dst, float64(v.Value(i)), 32), nil
	case *array.Float64:
		return jsontext.AppendFloat(dst, v.Value(i), 64), nil
	case *array.Decimal32:
		return placePoint(appendInt(dst, v.Value(i)), len(dst), a), nil
	case *array.Decimal64:
		return placePoint(appendInt(dst, v.Value(i)), len(dst), a), nil
	case *array.Decimal128:
		n := v.Value(i)
		if low := int64(n.LowBits()); n.HighBits() == low>>63 {
			return placePoint(appendInt(dst, low), len(dst), a), nil
		}
		return placePoint(n.BigInt().Append(dst, 10), len(dst), a), nil
	case *array.Decimal256:
		return placePoint(v.Value(i).BigInt().Append(dst, 10), len(dst), a), nil
	case *array.Timestamp:
		return scalar.AppendTime(dst, KindOfTimestamp(v), int64(v.Value(i)), unitOf(a)), nil
	case *array.Date32:
		return scalar.AppendTime(dst, scalar.Day, int64(v.Value(i))*scalar.SecondsPerDay, arrow.Second), nil
	case *array.Date64:
		if v.Value(i)%(scalar.SecondsPerDay*1000) != 0 {
			return scalar.AppendTime(dst, scalar.Instant, int64(v.Value(i)), arrow.Millisecond), nil
		}
		return scalar.AppendTime(dst, scalar.Day, int64(v.Value(i)), arrow.Millisecond), nil
	case *array.Time32:
		return scalar.AppendTime(dst, scalar.TimeOfDay, int64(v.Value(i)), unitOf(a)), nil
	case *array.Time64:
		return scalar.AppendTime(dst, scalar.TimeOfDay, int64(v.Value(i)), unitOf(a)), nil
	case *array.Duration:
		return appendInt(dst, v.Value(i)), nil
	case *array.MonthInterval:
		return scalar.AppendInterval(dst, int32(v.Value(i)), 0, 0), nil
	case *array.DayTimeInterval:
		return scalar.AppendInterval(dst, 0, v.Value(i).Days, int64(v.Value(i).Milliseconds)*1e6), nil
	case *array.MonthDayNanoInterval:
		return scalar.AppendInterval(dst, v.Value(i).Months, v.Value(i).Days, v.Value(i).Nanoseconds), nil
	case text:
		return jsontext.AppendString(dst, v.Value(i)), nil
	case blob:
		return jsontext.AppendBase64(dst, v.Value(i)), nil
	}
	return nil, fmt.Errorf("type %s has no JSON form", a.DataType())
}

func appendInt[T ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32](dst []byte, n T) []byte {
	return strconv.AppendInt(dst, int64(n), 10)
}

// halfToFloat widens an IEEE 754 binary16, subnormal numbers included.
func halfToFloat(bits uint16) float64 {
	exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff)
	f := math.Ldexp(1024+fraction, exponent-25)
	switch exponent {
	case 0:
		f = math.Ldexp(fraction, -24)
	case 0x1f:
		return math.NaN()
	}
	if bits>>15 != 0 {
		return -f
	}
	return f
}

// placePoint scales the integer at dst[start:] as the decimal column says.
func placePoint(dst []byte, start int, column arrow.Array) []byte {
	return scalar.PlacePoint(dst, start, int(column.DataType().(arrow.DecimalType).GetScale()))
}

// KindOfTimestamp tells an instant, which has a zone, from a wall clock.
func KindOfTimestamp(a *array.Timestamp) scalar.TimeKind {
	if a.DataType().(*arrow.TimestampType).TimeZone == "" {
		return scalar.WallClock
	}
	return scalar.Instant
}

func unitOf(a arrow.Array) arrow.TimeUnit {
	return a.DataType().(arrow.TemporalWithUnit).TimeUnit()
}
