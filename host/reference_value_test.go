package host_test

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// valueAt follows a dotted path, trying every way to cut it into keys.
func valueAt(v any, path string) any {
	object, _ := v.(map[string]any)
	elements, _ := v.([]any)
	if path != "" {
		v = object[path]
	}
	for i := 0; v == nil && i < len(path); i++ {
		if path[i] == '.' {
			v = valueAt(object[path[:i]], path[i+1:])
		}
		if path[i] == '[' && i > 0 {
			v = valueAt(object[path[:i]], path[i:])
		}
	}
	if elements != nil && strings.HasPrefix(path, "[") {
		digits, rest, _ := strings.Cut(path[1:], "]")
		if i, err := strconv.Atoi(digits); err == nil && i < len(elements) {
			v = valueAt(elements[i], strings.TrimPrefix(rest, "."))
		}
	}
	if v != nil && isNaN(v) {
		return nil
	}
	return v
}

func isNaN(v any) bool {
	double, _ := v.(float64)
	single, _ := v.(float32)
	return math.IsNaN(double + float64(single))
}

func (in *interpreter) value(f syntax.Field) any {
	if v, ok := in.given[f]; ok {
		return v
	}
	return valueAt(in.scopes[f.Depth], f.Path)
}

func (in *interpreter) hint(f syntax.Field) syntax.HintType {
	for _, h := range in.file.Hints {
		if f.Depth == 0 && h.Path == strings.TrimRight(f.Path, "[]01") {
			return h.Type
		}
	}
	return syntax.HintNone
}

func (in *interpreter) mismatch(f syntax.Field) { in.mismatches[f.Path] = in.rule }

// readAs converts v, the value of f or one of its elements, and notes a mismatch.
func readAs[T any](in *interpreter, f syntax.Field, v any, convert func(any) (T, bool)) (result T, ok bool) {
	v = valueAt(v, "")
	if v == nil {
		return result, false
	}
	result, ok = convert(v)
	if !ok {
		in.mismatch(f)
	}
	return result, ok
}

func readField[T any](in *interpreter, f syntax.Field, convert func(any) (T, bool)) (T, bool) {
	return readAs(in, f, in.value(f), convert)
}

// storedNumber returns a value that is a number without any coercion.
func storedNumber(v any) (number.Number, bool) {
	switch v := v.(type) {
	case int64:
		return number.Int(v), true
	case uint64:
		return number.Uint(v), true
	case float64:
		return number.Float(v), true
	case float32:
		return number.Float(float64(v)), true
	case time.Time:
		return number.Int(v.UnixMilli()), true
	}
	return number.Number{}, false
}

func (in *interpreter) toNumber(v any) (number.Number, bool) {
	if s, ok := v.(string); ok && in.mode == host.Coerce {
		return number.Parse(s)
	}
	return storedNumber(v)
}

const wallClockLayout = "2006-01-02 15:04:05.999999"

// parseTime reads the spellings that the generator writes, and says which it was.
func parseTime(v any) (_ number.Number, layout string) {
	s, _ := v.(string)
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", wallClockLayout, time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(s)); err == nil {
			return number.Int(t.UnixMilli()), layout
		}
	}
	return number.Number{}, ""
}

// isTime reports whether v is a time without being read as one.
func isTime(v any) bool {
	_, typed := v.(time.Time)
	_, layout := parseTime(v)
	return typed || layout != ""
}

// toTime notes an ambiguous value, which is no mismatch.
func (in *interpreter) toTime(v any) (number.Number, bool) {
	if ms, layout := parseTime(v); layout != "" {
		in.ambiguous = in.ambiguous || layout == wallClockLayout && in.file.Zone != time.UTC
		return ms, true
	}
	n, ok := in.toNumber(v)
	if f := n.Float64(); ok && !isTime(v) && (f >= 1e9 && f <= 4e9 || f >= 1e15) {
		in.ambiguous = true
		return number.Number{}, true
	}
	if _, whole := n.Bits(); !whole {
		n = number.Float(math.Floor(n.Float64()))
	}
	_, fits := n.Int64()
	return n, ok && fits
}

// numberReader returns the conversion that reads f as a number.
func (in *interpreter) numberReader(f syntax.Field) func(any) (number.Number, bool) {
	switch in.hint(f) {
	case syntax.HintTime:
		return in.toTime
	case syntax.HintFloat32:
		return func(v any) (number.Number, bool) {
			n, ok := in.toNumber(v)
			return n.Single(), ok
		}
	}
	return in.toNumber
}

// spellingOf returns the text that coercion would make of v.
func spellingOf(v any) (string, bool) {
	switch v := v.(type) {
	case string:
		return v, true
	case bool:
		return strconv.FormatBool(v), true
	case time.Time:
		return "", false
	}
	n, ok := storedNumber(v)
	if _, whole := n.Bits(); !whole && math.Abs(n.Float64()) >= number.MaxExact {
		return "", false
	}
	if single, is := v.(float32); is && single != 0 {
		return strconv.FormatFloat(float64(single), 'f', -1, 32), true
	}
	return n.String(), ok
}

func (in *interpreter) toText(v any) (string, bool) {
	if s, ok := v.(string); ok || in.mode != host.Coerce {
		return s, ok
	}
	return spellingOf(v)
}

func (in *interpreter) toBool(v any) (value, ok bool) {
	if s, ok := spellingOf(v); ok && in.mode == host.Coerce {
		value = slices.Contains([]string{"true", "t", "1"}, strings.ToLower(s))
		return value, value || slices.Contains([]string{"false", "f", "0"}, strings.ToLower(s))
	}
	value, ok = v.(bool)
	return value, ok
}

func toAddress(v any) (netip.Addr, bool) {
	if s, ok := v.(string); ok {
		addr, _ := netip.ParseAddr(s)
		if withPort, err := netip.ParseAddrPort(s); err == nil {
			addr = withPort.Addr()
		}
		return addr.Unmap(), addr.IsValid()
	}
	n, ok := storedNumber(v)
	i, whole := n.Int64()
	_, isTime := v.(time.Time)
	return netip.AddrFrom4([4]byte{byte(i >> 24), byte(i >> 16), byte(i >> 8), byte(i)}), ok && whole && !isTime && i >= -1<<31 && i < 1<<32
}

func toArray(v any) ([]any, bool) {
	elements, ok := v.([]any)
	return elements, ok
}

// quantity is the value of an expression: known, null, or hanging on failed calls.
type quantity struct {
	number.Number
	known  bool
	failed []*syntax.Plugin
}

func knownIf(n number.Number, ok bool) quantity { return quantity{Number: n, known: ok} }

func (q quantity) null() bool { return !q.known && q.failed == nil }

func floatQuantity(v float64, ok bool) quantity {
	if !ok || math.IsNaN(v) {
		return quantity{}
	}
	return knownIf(number.Float(v), true)
}

func (in *interpreter) expression(e syntax.Expr) quantity {
	switch e := e.(type) {
	case *syntax.Literal:
		return knownIf(e.Number, true)
	case *syntax.Field:
		return knownIf(readField(in, *e, in.numberReader(*e)))
	case *syntax.Time:
		return knownIf(readField(in, e.Field, in.toTime))
	case *syntax.Call:
		return in.call(e)
	case *syntax.Length:
		if e.Elements {
			elements, ok := readField(in, e.Field, toArray)
			return floatQuantity(float64(len(elements)), ok)
		}
		s, ok := readField(in, e.Field, in.toText)
		return floatQuantity(float64(utf8.RuneCountInString(s)), ok)
	case *syntax.Arithmetic:
		a, b := in.expression(e.Left), in.expression(e.Right)
		switch {
		case a.null() || b.null() || e.Op == '/' && b.known && b.Float64() == 0:
			return quantity{}
		case a.known && b.known:
			return knownIf(number.Calculate(e.Op, a.Number, b.Number))
		}
		return quantity{failed: slices.Concat(a.failed, b.failed)}
	case *syntax.Distance:
		p, ok := in.floats(e.Lat, e.Lon, e.OtherLat, e.OtherLon)
		const radians = math.Pi / 180
		across, along := math.Sin((p[2]-p[0])*radians/2), math.Sin((p[3]-p[1])*radians/2)
		h := across*across + math.Cos(p[0]*radians)*math.Cos(p[2]*radians)*along*along
		return floatQuantity(2*6371.0088*math.Asin(math.Sqrt(min(max(h, 0), 1))), ok)
	case *syntax.Vector:
		return in.vector(e)
	}
	panic(fmt.Sprintf("the reference does not know %T", e))
}

func (in *interpreter) floats(fields ...syntax.Field) (values []float64, ok bool) {
	ok = true
	for _, f := range fields {
		q := in.expression(&f)
		values, ok = append(values, q.Float64()), ok && q.known
	}
	return values, ok
}

func (in *interpreter) vector(e *syntax.Vector) quantity {
	v, ok := in.floats(e.Dims...)
	if len(e.Dims) == 0 {
		var elements []any
		elements, ok = readField(in, e.Field, func(v any) ([]any, bool) {
			elements, ok := toArray(v)
			return elements, ok && len(elements) == len(e.Reference)
		})
		for _, element := range elements {
			n, known := readAs(in, e.Field, element, in.toNumber)
			v, ok = append(v, n.Float64()), ok && known
		}
	}
	if !ok {
		return quantity{}
	}
	// The conversions stop the compiler from fusing a product into its sum.
	var dot, apart, own, other float64
	for i, r := range e.Reference {
		dot += float64(v[i] * r)
		apart += float64((v[i] - r) * (v[i] - r))
		own += float64(v[i] * v[i])
		other += float64(r * r)
	}
	switch {
	case e.Metric == syntax.Dot:
		return floatQuantity(dot, true)
	case e.Metric == syntax.Euclidean:
		return floatQuantity(math.Sqrt(apart), true)
	case own == 0 || other == 0:
		return floatQuantity(0, true)
	}
	return floatQuantity(dot/(math.Sqrt(own)*math.Sqrt(other)), true)
}

// call is the twin of two functions of wasmtest.Guest: act, which fails, answers
// unknown or looks for a leading y, and brand_distance, which with no brands is
// the length in bytes. A boolean is 0 or 1 here.
func (in *interpreter) call(c *syntax.Call) quantity {
	s, ok := "", true
	switch arg := c.Args[0].(type) {
	case *syntax.Literal:
		s = arg.Text
	case *syntax.Field:
		s, ok = readField(in, *arg, in.toText)
	}
	switch {
	case !ok:
		return quantity{}
	case c.Function == "brand_distance":
		return floatQuantity(float64(len(s)), true)
	case s == "error":
		return quantity{failed: []*syntax.Plugin{c.Plugin}}
	case strings.HasPrefix(s, "y"):
		return floatQuantity(1, true)
	}
	return floatQuantity(0, s != "unknown")
}
