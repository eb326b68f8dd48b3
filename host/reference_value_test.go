package host_test

import (
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/function"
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

func (in *interpreter) hint(e syntax.Expr) syntax.HintType {
	f, bare := e.(*syntax.Field)
	if !bare {
		return syntax.HintOfType(in.typeOf(e))
	}
	for _, h := range in.file.Hints {
		if f.Depth == 0 && h.Path == strings.TrimRight(f.Path, "[]01") {
			return h.Type
		}
	}
	return syntax.HintNone
}

func (in *interpreter) mismatch(e syntax.Expr) { in.mismatches[syntax.Words(e)] = in.rule }

// readAs converts v, the value of e or one of its elements, and notes a mismatch or a failure.
func readAs[T any](in *interpreter, e syntax.Expr, v any, convert func(any) (T, bool)) (result T, ok bool) {
	v = valueAt(v, "")
	if failed, is := v.(failure); is || v == nil {
		in.hung = append(in.hung, failed...)
		return result, false
	}
	if _, bare := e.(*syntax.Field); !bare {
		if in.vacant {
			// Nothing is computed for an element that is not there.
			return result, false
		}
		if mode := in.mode; in.typeOf(e) != function.Any {
			in.mode = host.Coerce
			defer func() { in.mode = mode }()
			// A number too large to be spelled is only unknown.
			if _, isText := any(result).(string); isText || reflect.TypeFor[T]().Kind() == reflect.Interface {
				return convert(v)
			}
		}
	}
	result, ok = convert(v)
	if !ok {
		in.mismatch(e)
	}
	return result, ok
}

// readField reads any operand, of which a test needs the type as.
func readField[T any](in *interpreter, e syntax.Expr, as function.Type, convert func(any) (T, bool)) (T, bool) {
	return readAs(in, e, in.operand(e, as), convert)
}

// storedNumber returns a value that is a number without any coercion.
func storedNumber(v any) (number.Number, bool) {
	switch v := v.(type) {
	case number.Number:
		return v, true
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
func (in *interpreter) numberReader(f syntax.Expr) func(any) (number.Number, bool) {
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
	// single says that the number is compared in float32.
	known, single bool
	failed        []*syntax.Plugin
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
	read, as := in.numberReader(e), function.Number
	switch own := e.(type) {
	case *syntax.Literal:
		return knownIf(own.Number, true)
	case *syntax.Time:
		e, read, as = own.Value, in.toTime, function.Time
	}
	v := in.operand(e, as)
	if failed, ok := v.(failure); ok {
		return quantity{failed: failed}
	}
	q := knownIf(readAs(in, e, v, read))
	q.single = as == function.Number && in.hint(e) != syntax.HintTime && in.single(e, v)
	return q
}

func (in *interpreter) floats(operands ...syntax.Expr) (values []float64, ok bool, failed []*syntax.Plugin) {
	ok = true
	for _, e := range operands {
		q := in.expression(e)
		values, ok, failed = append(values, q.Float64()), ok && !q.null(), append(failed, q.failed...)
	}
	return values, ok, failed
}

func (in *interpreter) vector(e *syntax.Vector) quantity {
	v, ok, failed := in.floats(e.Dims...)
	if len(e.Dims) == 0 {
		var elements []any
		elements, ok = readField(in, &e.Field, function.Any, func(v any) ([]any, bool) {
			elements, ok := toArray(v)
			return elements, ok && len(elements) == len(e.Reference)
		})
		for _, element := range elements {
			n, known := readAs(in, &e.Field, element, in.toNumber)
			v, ok = append(v, n.Float64()), ok && known
		}
	}
	if !ok {
		return quantity{}
	} else if failed != nil {
		return quantity{failed: failed}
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
	arg := in.typed(c.Args[0], function.Text)
	if failed, ok := arg.(failure); ok {
		return quantity{failed: failed}
	}
	s, ok := arg.(string)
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
