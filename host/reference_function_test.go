package host_test

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// failure is the value of an operand that hangs on failed calls.
type failure []*syntax.Plugin

// operand returns what e holds before any test reads it: a value as a record holds one, a
// number.Number or a failure. A choice with no type reads its branches as the type as.
func (in *interpreter) operand(e syntax.Expr, as function.Type) any {
	switch e := e.(type) {
	case *syntax.Field:
		return in.value(*e)
	case *syntax.Literal:
		return in.typed(e, e.Type())
	case *syntax.Time:
		return in.typed(e.Value, function.Time)
	case *syntax.Named:
		defer in.atRecord()()
		return in.operand(e.Value.Expr, as)
	case *syntax.Truth:
		return in.condition(e.Cond).value()
	case *syntax.Choice:
		if e.Result != function.Any {
			as = e.Result
		}
		return in.choice(e, as)
	case *syntax.Apply:
		return in.apply(e)
	case *syntax.Vector:
		return in.vector(e).value()
	case *syntax.Call:
		q := in.call(e)
		if e.Function == "act" && q.known {
			return q.Float64() == 1
		}
		return q.value()
	}
	panic(fmt.Sprintf("the reference does not know %T", e))
}

// atRecord leaves all arrays, until what it returns is called.
func (in *interpreter) atRecord() (restore func()) {
	scopes, given, vacant := in.scopes, in.given, in.vacant
	in.scopes, in.given, in.vacant = scopes[:1:1], nil, false
	return func() { in.scopes, in.given, in.vacant = scopes, given, vacant }
}

func (t truth) value() any {
	switch {
	case t.isTrue.certain || t.isFalse.certain:
		return t.isTrue.certain
	case t.isTrue.hangsOn != nil || t.isFalse.hangsOn != nil:
		return failure(slices.Concat(t.isTrue.hangsOn, t.isFalse.hangsOn))
	}
	return nil
}

func (q quantity) value() any {
	switch {
	case q.failed != nil:
		return failure(q.failed)
	case !q.known:
		return nil
	case q.single:
		return float32(q.Float64())
	}
	return q.Number
}

func (in *interpreter) typeOf(e syntax.Expr) function.Type {
	switch e := syntax.Definition(e).(type) {
	case *syntax.Field:
		return in.hint(e).Type()
	case *syntax.Call:
		return map[string]function.Type{"act": function.Boolean, "brand_distance": function.Number}[e.Function]
	}
	return e.Type()
}

// typed returns e read as a type. A date stays its text, by which it keeps its day.
func (in *interpreter) typed(e syntax.Expr, as function.Type) any {
	if as == function.Any {
		as = in.typeOf(e)
	}
	if as == function.Number {
		return in.expression(e).value()
	}
	if l, ok := e.(*syntax.Literal); ok {
		ms, _ := l.Number.Int64()
		switch {
		case as == function.Boolean:
			return l.Bool
		case as == function.Time && !isTime(l.Text):
			return time.UnixMilli(ms)
		}
		return l.Text
	}
	outer := in.hung
	in.hung = nil
	defer func() { in.hung = outer }()
	v, ok := readField(in, e, as, func(v any) (any, bool) {
		switch as {
		case function.Boolean:
			return in.toBool(v)
		case function.Text:
			return in.toText(v)
		case function.Time:
			n, ok := in.toTime(v)
			ms, _ := n.Int64()
			if _, layout := parseTime(v); layout == time.DateOnly {
				return v, true
			}
			return time.UnixMilli(ms), ok
		}
		return v, isScalar(v)
	})
	switch {
	case in.hung != nil:
		return in.hung
	case !ok:
		return nil
	}
	return v
}

func isScalar(v any) bool {
	switch v.(type) {
	case []any, map[string]any:
		return false
	}
	return true
}

// choice reads every branch, since any may hold a mismatch.
func (in *interpreter) choice(c *syntax.Choice, as function.Type) any {
	var results []any
	for _, b := range c.Branches {
		var v any
		if b.Value != nil {
			v = in.typed(b.Value, as)
		}
		if b.When == nil {
			if v != nil {
				results = append(results, v)
			}
		} else if holds := in.condition(b.When).isTrue; holds.certain {
			results = append(results, v)
		} else if holds.hangsOn != nil {
			results = append(results, failure(holds.hangsOn))
		}
	}
	return append(results, nil)[0]
}

// leniently reads e as TRY_CAST does: with coercion, and with no mismatch.
func (in *interpreter) leniently(e syntax.Expr, as function.Type) any {
	v := in.operand(e, function.Any)
	mode := in.mode
	in.mode = host.Coerce
	defer func() { in.mode = mode }()
	_, failed := v.(failure)
	switch {
	case v == nil || failed:
		return v
	case as == function.Text:
		if s, ok := in.toText(v); ok {
			return s
		}
	case as == function.Time:
		n, ok := in.toTime(v)
		if _, layout := parseTime(v); layout == time.DateOnly {
			return v
		} else if ms, _ := n.Int64(); ok {
			return time.UnixMilli(ms)
		}
	case isScalar(v):
		return v
	}
	return nil
}

func (in *interpreter) apply(a *syntax.Apply) any {
	entry, isArray := a.Function, false
	if f, bare := a.Args[0].(*syntax.Field); bare {
		_, isArray = toArray(in.value(*f))
	}
	switch {
	case entry == function.ArrayLength, entry == function.Length && !a.Single && isArray:
		elements, ok := readField(in, a.Args[0], function.Any, toArray)
		return floatQuantity(float64(len(elements)), ok).value()
	case entry.Name == "VARCHAR" || entry.Name == "TIMESTAMP":
		return in.leniently(a.Args[0], entry.Result)
	}
	var args []any
	var failed failure
	for i, arg := range a.Args {
		var v any
		if _, bare := arg.(*syntax.Field); bare && entry.Form == function.Cast && in.typeOf(arg) == function.Any {
			v = in.leniently(arg, function.Any)
		} else {
			v = in.typed(arg, entry.Param(i).Type)
		}
		if f, ok := v.(failure); ok {
			failed = append(failed, f...)
		}
		args = append(args, v)
	}
	divisor, isNumber := storedNumber(args[len(args)-1])
	switch {
	case slices.Contains(converted(args, func(v any) bool { return v == nil }), true) && !entry.SkipsNulls:
		return nil
	case entry.Name == "/" && isNumber && divisor == number.Int(0):
		return nil
	case failed != nil:
		return failed
	}
	result := in.compute(a, args)
	if f, ok := result.(float64); ok {
		return floatQuantity(f, !math.IsInf(f, 0)).value()
	}
	if n, ok := result.(number.Number); ok && a.Result == function.Time {
		ms, _ := n.Int64()
		return time.UnixMilli(ms)
	}
	return result
}

// compute applies a function to arguments that are all known. It returns nil for no result.
func (in *interpreter) compute(a *syntax.Apply, args []any) any {
	s := func(i int) string { return args[i].(string) }
	n := func(i int) number.Number { n, _ := storedNumber(args[i]); return n }
	f := func(i int) float64 { return n(i).Float64() }
	for i := range args {
		if a.Function.Param(i).Whole && f(i) != math.Trunc(f(i)) {
			return nil
		}
	}
	switch name := a.Function.Name; name {
	case "+", "-", "*", "/":
		return knownIf(number.Calculate(name[0], n(0), n(1))).value()
	case "%":
		if x, y := bigInteger(n(0)), bigInteger(n(1)); x != nil && y != nil && y.Sign() != 0 {
			return fromBig(x.Rem(x, y))
		}
		return math.Mod(f(0), f(1))
	case "abs":
		if n(0) == number.Int(math.MinInt64) {
			return nil
		} else if x := bigInteger(n(0)); x != nil {
			return fromBig(x.Abs(x))
		}
		return math.Abs(f(0))
	case "floor", "ceil", "round":
		if bigInteger(n(0)) != nil {
			return n(0)
		}
		if name == "round" && math.Abs(f(0)) < number.MaxExact {
			// FloatString rounds the exact value, with halves away from zero.
			digits, _ := storedNumber(append(args, int64(0))[1])
			rounded, _ := strconv.ParseFloat(new(big.Rat).SetFloat64(f(0)).FloatString(int(digits.Float64())), 64)
			return rounded
		}
		return map[bool]func(float64) float64{true: math.Floor, false: math.Ceil}[name == "floor"](f(0))
	case "sqrt":
		return math.Sqrt(f(0))
	case "ln":
		if fraction, exponent := math.Frexp(f(0)); exponent < -1021 {
			return math.Log(math.Ldexp(fraction, exponent+64)) - 64*math.Ln2
		}
		return math.Log(f(0))
	case "pow":
		return math.Pow(f(0), f(1))
	case "least", "greatest":
		var known []number.Number
		for i := range args {
			if args[i] != nil {
				known = append(known, n(i))
			}
		}
		slices.SortFunc(known, number.Compare)
		if name == "greatest" {
			slices.Reverse(known)
		}
		if len(known) == 0 || math.IsInf(known[0].Float64(), 0) {
			return nil
		}
		return known[0]
	case "distance_km":
		const radians = math.Pi / 180
		across, along := math.Sin((f(2)-f(0))*radians/2), math.Sin((f(3)-f(1))*radians/2)
		h := float64(across*across) + float64(math.Cos(f(0)*radians)*math.Cos(f(2)*radians)*along*along)
		return 2 * 6371.0088 * math.Asin(math.Sqrt(min(max(h, 0), 1)))
	case "||":
		return s(0) + s(1)
	case "length":
		return float64(len([]rune(s(0))))
	case "lower":
		return strings.ToLower(s(0))
	case "upper":
		return strings.ToUpper(strings.ReplaceAll(s(0), "ß", "ẞ"))
	case "trim":
		return strings.Trim(s(0), append(args, " \u00a0\u3000")[1].(string))
	case "substr":
		return referenceSubstr([]rune(s(0)), f(1), append(converted(args[1:], func(v any) float64 { n, _ := storedNumber(v); return n.Float64() }), math.MaxUint32)[1])
	case "split_part":
		parts, at := strings.Split(s(0), s(1)), f(2)
		if at < 0 {
			at += float64(len(parts) + 1)
		}
		if at < 1 || at > float64(len(parts)) {
			return ""
		}
		return parts[int(at)-1]
	case "replace":
		if s(1) == "" {
			return s(0)
		}
		return strings.ReplaceAll(s(0), s(1), s(2))
	case "contains", "starts_with", "ends_with":
		return map[string]func(a, b string) bool{"contains": strings.Contains, "starts_with": strings.HasPrefix, "ends_with": strings.HasSuffix}[name](s(0), s(1))
	case "regexp_extract":
		found := a.Pattern.FindStringSubmatch(s(0))
		if found == nil {
			return ""
		} else if len(args) > 2 {
			return found[int(f(2))]
		}
		return found[0]
	case "strip_accents":
		return norm.NFC.String(string(slices.DeleteFunc([]rune(norm.NFD.String(s(0))), unicode.IsMark)))
	case "sha256":
		return fmt.Sprintf("%x", sha256.Sum256([]byte(s(0))))
	case "levenshtein":
		return float64(referenceEdits([]rune(s(0)), []rune(s(1))))
	case "jaro_winkler_similarity":
		return referenceJaroWinkler([]rune(s(0)), []rune(s(1)))
	case "DOUBLE", "BIGINT", "INTEGER", "BOOLEAN":
		return referenceCast(args[0], name)
	}
	return in.calendar(a.Function.Name, args)
}

func (in *interpreter) calendar(name string, args []any) any {
	t, typed := args[0].(time.Time)
	t = t.In(in.file.Zone)
	if !typed {
		n, layout := parseTime(args[0])
		ms, _ := n.Int64()
		t = time.UnixMilli(ms).In(in.file.Zone)
		if layout == time.DateOnly {
			t = t.UTC()
		}
	}
	literal := func(i int) int64 { n, _ := args[i].(number.Number).Int64(); return n }
	switch name {
	case "epoch":
		return float64(t.UnixMilli()) / 1000
	case "hour":
		return float64(t.Hour())
	case "isodow":
		return float64([]int{7, 1, 2, 3, 4, 5, 6}[t.Weekday()])
	case "day_of_week_in":
		return literal(1)>>t.Weekday()&1 != 0
	case "time_of_day_between":
		ms := int64(((t.Hour()*60+t.Minute())*60+t.Second())*1000 + t.Nanosecond()/1e6)
		if literal(1) > literal(2) {
			return ms >= literal(1) || ms <= literal(2)
		}
		return ms >= literal(1) && ms <= literal(2)
	}
	panic("the reference does not know " + name)
}

func bigInteger(n number.Number) *big.Int {
	if _, whole := n.Bits(); !whole {
		return nil
	}
	i, _ := new(big.Int).SetString(n.String(), 10)
	return i
}

func fromBig(i *big.Int) number.Number {
	n, _ := number.Parse(i.String())
	return n
}

func referenceSubstr(text []rune, start, length float64) any {
	if max(start, length) > math.MaxUint32 || min(start, length) < -1<<32 {
		return nil
	}
	if start < 0 {
		start += float64(len(text) + 1)
	}
	var part []rune
	for i, r := range text {
		if at := float64(i + 1); at >= min(start, start+length) && at < max(start, start+length) {
			part = append(part, r)
		}
	}
	return string(part)
}

func referenceEdits(x, y []rune) int {
	costs := make([][]int, len(x)+1)
	for i := range costs {
		costs[i] = make([]int, len(y)+1)
		for j := range costs[i] {
			switch {
			case i == 0 || j == 0:
				costs[i][j] = i + j
			case x[i-1] == y[j-1]:
				costs[i][j] = costs[i-1][j-1]
			default:
				costs[i][j] = 1 + min(costs[i-1][j-1], costs[i-1][j], costs[i][j-1])
			}
		}
	}
	return costs[len(x)][len(y)]
}

func referenceJaroWinkler(x, y []rune) float64 {
	reach, taken := max(max(len(x), len(y))/2-1, 0), map[int]bool{}
	var fromX, fromY []rune
	for j := range y {
		for i := range x {
			if max(i-j, j-i) <= reach && !taken[i] && x[i] == y[j] {
				taken[i], fromY = true, append(fromY, y[j])
				break
			}
		}
	}
	swapped := 0
	for i := range x {
		if taken[i] {
			if x[i] != fromY[len(fromX)] {
				swapped++
			}
			fromX = append(fromX, x[i])
		}
	}
	if fromX == nil {
		return 0
	}
	m, prefix := float64(len(fromX)), 0
	similarity := (m/float64(len(x)) + m/float64(len(y)) + (m-float64(swapped/2))/m) / 3
	for similarity > 0.7 && prefix < min(len(x), len(y), 4) && x[prefix] == y[prefix] {
		prefix++
	}
	return similarity + float64(float64(prefix)*0.1*(1-similarity))
}

var hexadecimal = regexp.MustCompile(`(?i)^0x[0-9a-f]+$`)

func referenceCast(v any, to string) any {
	s, isText := v.(string)
	n, ok := storedNumber(v)
	switch v := v.(type) {
	case time.Time:
		return nil
	case bool:
		n, ok = number.Int(map[bool]int64{true: 1}[v]), true
	case string:
		n, ok = number.Parse(strings.TrimSpace(s))
	}
	switch {
	case to == "BOOLEAN" && isText:
		if word := strings.ToLower(s); slices.Contains(strings.Fields("true t yes y 1 false f no n 0"), word) {
			return strings.Contains("ty1", word[:1])
		}
		return nil
	case to != "DOUBLE" && hexadecimal.MatchString(s):
		bits, _ := strconv.ParseUint(s[2:], 16, 64)
		n = number.Uint(bits)
	case !ok:
		return nil
	case to == "BOOLEAN":
		return n != number.Int(0)
	case to == "DOUBLE":
		return n.Float64()
	case bigInteger(n) == nil && isText:
		n = number.Float(math.Round(n.Float64()))
	case bigInteger(n) == nil:
		n = number.Float(math.RoundToEven(n.Float64()))
	}
	if i, fits := n.Int64(); !fits || to == "INTEGER" && i != int64(int32(i)) {
		return nil
	}
	return n
}

// outputText spells a value of a known type so that it can be compared with [scalarText].
func outputText(v any, typ function.Type) string {
	n, isNumber := storedNumber(v)
	if typ == function.Time && !isNumber {
		n, _ = parseTime(v)
	}
	switch v.(type) {
	case nil, failure:
		return "null"
	case bool:
		return fmt.Sprint("boolean ", v)
	}
	switch i, fits := n.Int64(); {
	case typ == function.Text:
		return fmt.Sprintf("text %q", v)
	case fits:
		return fmt.Sprint(typ, " ", i)
	}
	return fmt.Sprint(typ, " ", n.Float64())
}

func scalarText(s host.Scalar) string {
	switch {
	case s.Type == host.BooleanType:
		return fmt.Sprint("boolean ", s.Bool)
	case s.Type == host.TextType:
		return fmt.Sprintf("text %q", s.Text)
	case s.Type == host.TimeType:
		return fmt.Sprint("time ", s.Time.UnixMilli())
	case s.IsInt:
		return fmt.Sprint("number ", s.Int)
	case s.Type == host.NumberType:
		return fmt.Sprint("number ", s.Float)
	}
	return s.Type.String()
}
