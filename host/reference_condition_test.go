package host_test

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// test is undecided where an operand hangs on a failed call.
func (in *interpreter) test(c syntax.Cond) truth {
	outer := in.hung
	in.hung = nil
	defer func() { in.hung = outer }()
	if t := in.testKnown(c); in.hung == nil {
		return t
	}
	return undecided(in.hung)
}

func (in *interpreter) testKnown(c syntax.Cond) truth {
	switch c := c.(type) {
	case *syntax.Named:
		if len(in.scopes) == 1 {
			return in.condition(c.Value.Cond)
		}
		return truthOf(readField(in, c, function.Boolean, in.toBool))
	case *syntax.Const:
		return truthOf(c.Value, true)
	case *syntax.Not:
		return in.condition(c.Term).not()
	case *syntax.And:
		t := truthOf(true, true)
		for _, term := range c.Terms {
			t = t.and(in.condition(term))
		}
		return t
	case *syntax.Or:
		t := truthOf(false, true)
		for _, term := range c.Terms {
			t = t.or(in.condition(term))
		}
		return t
	case *syntax.Quantifier:
		return in.quantifier(c)
	case *syntax.Compare:
		return in.compare(c.Order, c.Left, c.Right)
	case *syntax.Call, *syntax.Apply:
		return truthOf(readField(in, c.(syntax.Expr), function.Boolean, in.toBool))
	case *syntax.Same:
		return in.same(c.Left, c.Right)
	case *syntax.In:
		return in.member(c)
	case *syntax.IsNull:
		if f, ok := c.Value.(*syntax.Field); ok {
			return truthOf(in.value(*f) == nil, true)
		}
		v := in.typed(c.Value, function.Any)
		in.hung, _ = v.(failure)
		return truthOf(v == nil, true)
	case *syntax.IsEmpty:
		v := in.operand(c.Value, function.Any)
		in.hung, _ = v.(failure)
		elements, isArray := toArray(v)
		return truthOf(v == nil || v == "" || isArray && len(elements) == 0, true)
	case *syntax.Text:
		s, ok := readField(in, c.Value, function.Text, in.toText)
		return truthOf([]func(s, value string) bool{
			syntax.Contains: strings.Contains, syntax.HasPrefix: strings.HasPrefix,
			syntax.HasSuffix: strings.HasSuffix, syntax.EqualFold: strings.EqualFold,
		}[c.Op](s, c.Text), ok)
	case *syntax.Regex:
		s, ok := readField(in, c.Value, function.Text, in.toText)
		return truthOf(c.Pattern.MatchString(s), ok)
	case *syntax.Flags:
		bits, ok := readField(in, c.Value, function.Any, func(v any) (uint64, bool) {
			n, ok := in.toNumber(v)
			if s, _ := v.(string); strings.HasPrefix(s, "0x") && in.mode == host.Coerce {
				bits, err := strconv.ParseUint(s, 0, 64)
				return bits, err == nil
			}
			bits, whole := n.Bits()
			return bits, ok && whole
		})
		return truthOf(c.All && bits&c.Mask == c.Mask || !c.All && bits&c.Mask != 0, ok)
	case *syntax.Subnet:
		addr, ok := readField(in, c.Value, function.Any, toAddress)
		return truthOf(c.Prefix.Contains(addr), ok)
	case *syntax.InLookup:
		return in.lookup(c.Value, c.Lookup.Kind, in.lookups[c.Lookup.Name])
	case *syntax.WithinLast:
		now, known := in.now, true
		if in.eventNow {
			var t number.Number
			t, known = readField(in, &syntax.Field{Path: in.file.TimeField}, function.Time, in.toTime)
			now, _ = t.Int64()
		}
		ms, ok := readField(in, c.Value, function.Time, in.toTime)
		if !known {
			in.hung = nil
		}
		since, _ := number.Calculate('-', number.Int(now), number.Int(c.Millis))
		return truthOf(number.Compare(ms, since) >= 0, ok && known)
	}
	panic(fmt.Sprintf("the reference does not know %T", c))
}

func (in *interpreter) quantifier(q *syntax.Quantifier) truth {
	value, convert := in.value(q.Field), toArray
	if !q.All {
		convert = toArrayOrObject
	}
	if _, given := in.given[q.Field]; !q.All && !given {
		value = objectAt(in.scopes[q.Field.Depth], q.Field.Path)
	}
	elements, ok := readAs(in, &q.Field, value, convert)
	some, all := truthOf(false, true), truthOf(true, ok)
	test := func(element any) truth {
		in.scopes = append(in.scopes, element)
		defer func() { in.scopes = in.scopes[:len(in.scopes)-1] }()
		return in.condition(q.Where)
	}
	// A field from outside the array can be a mismatch though there is no element.
	was := in.vacant
	in.vacant = true
	test(nil)
	in.vacant = was
	for _, element := range elements {
		t := test(element)
		some, all = some.or(t), all.and(t)
	}
	if q.All {
		return all
	}
	return some.orFalse()
}

// single reports whether v, a value of f, is compared in float32.
func (in *interpreter) single(f syntax.Expr, v any) bool {
	_, stored := v.(float32)
	return stored || in.hint(f) == syntax.HintFloat32
}

func ordered(order syntax.Order, a, b number.Number, single bool) bool {
	if single {
		a, b = a.Single(), b.Single()
	}
	c := number.Compare(a, b)
	return []bool{syntax.Less: c < 0, syntax.LessEqual: c <= 0, syntax.Greater: c > 0, syntax.GreaterEqual: c >= 0, syntax.Equal: c == 0}[order]
}

func (in *interpreter) compare(order syntax.Order, left, right syntax.Expr) truth {
	a, b := in.comparand(left, right), in.comparand(right, left)
	if a.null() || b.null() {
		return truth{}
	}
	if !a.known || !b.known {
		return undecided(slices.Concat(a.failed, b.failed))
	}
	return truthOf(ordered(order, a.Number, b.Number, a.single || b.single), true)
}

// comparand is the value of e beside other. Of two operands with no types, one that is a time makes both times.
func (in *interpreter) comparand(e, other syntax.Expr) quantity {
	if in.typeOf(e) != function.Any {
		return in.expression(e)
	}
	if literal, ok := other.(*syntax.Literal); ok && ambiguous(literal.Number) {
		in.checkLiteralBeside(in.operand(e, function.Any), *literal)
	}
	if in.typeOf(other) != function.Any {
		return in.expression(e)
	}
	v := in.operand(e, function.Any)
	if failed, ok := v.(failure); ok {
		return quantity{failed: failed}
	}
	if isTime(v) {
		return knownIf(readAs(in, e, v, in.toTime))
	}
	if isTime(in.operand(other, function.Any)) && !in.vacant {
		in.toTime(v)
	}
	q := knownIf(readAs(in, e, v, in.toNumber))
	q.single = in.single(e, v)
	return q
}

func ambiguous(n number.Number) bool {
	f := n.Float64()
	return f >= 1e9 && f <= 4e9 || f >= 1e15
}

// checkLiteralBeside reads a number as a time if v is a typed time, which notes an ambiguous one.
func (in *interpreter) checkLiteralBeside(v any, l syntax.Literal) {
	if _, typed := v.(time.Time); typed && l.IsNumber {
		in.ambiguous = in.ambiguous || ambiguous(l.Number)
	}
}

func numericHint(h syntax.HintType) bool {
	return h == syntax.HintNumber || h == syntax.HintFloat32 || h == syntax.HintTime
}

func (in *interpreter) same(left, right syntax.Expr) truth {
	if numericHint(in.hint(left)) || numericHint(in.hint(right)) {
		return in.compare(syntax.Equal, left, right)
	}
	as := function.Any
	read := in.operand
	if in.hint(left) == syntax.HintText || in.hint(right) == syntax.HintText {
		as, read = function.Text, in.typed
	}
	a, b := read(left, as), read(right, as)
	failedA, _ := a.(failure)
	failedB, _ := b.(failure)
	switch {
	case a == nil || b == nil || in.vacant:
		return truth{}
	case failedA != nil || failedB != nil:
		return undecided(slices.Concat(failedA, failedB))
	case as == function.Text:
		return truthOf(a == b, true)
	}
	_, textA := a.(string)
	_, textB := b.(string)
	_, boolA := a.(bool)
	_, boolB := b.(bool)
	_, numberA := in.toNumber(a)
	_, numberB := in.toNumber(b)
	msA, layoutA := parseTime(a)
	msB, layoutB := parseTime(b)
	equal, ok := false, false
	switch {
	case layoutA == wallClockLayout && layoutB == wallClockLayout:
		equal, ok = msA == msB, true
	case isTime(a) && (isTime(b) || numberB) || isTime(b) && numberA:
		x, okX := in.toTime(a)
		y, okY := in.toTime(b)
		equal, ok = x == y && okX && okY, true
	case textA && textB:
		equal, ok = a == b, true
	case boolA || boolB:
		x, okX := in.toBool(a)
		y, okY := in.toBool(b)
		equal, ok = x == y, okX && okY
	default:
		x, _ := in.toNumber(a)
		y, _ := in.toNumber(b)
		equal, ok = ordered(syntax.Equal, x, y, in.single(left, a) || in.single(right, b)), numberA && numberB
	}
	if !ok {
		in.mismatch(left)
	}
	return truthOf(equal, ok)
}

func (in *interpreter) member(c *syntax.In) truth {
	// A choice with no type takes that of the literals, if they are all text or all booleans.
	as := function.Any
	for _, typ := range []function.Type{function.Text, function.Boolean} {
		own := func(l syntax.Literal) bool { return l.Type() == typ }
		if len(c.Values) > 0 && !slices.Contains(converted(c.Values, own), false) && slices.ContainsFunc(c.Values, func(l syntax.Literal) bool { return !isTime(l.Text) }) {
			as = typ
		}
	}
	v := in.operand(c.Value, as)
	elements, isArray := toArray(v)
	if !isArray {
		elements = []any{v}
	} else if c.All && len(c.Values) == 0 {
		return truthOf(true, true)
	}
	found, known := make([]bool, len(c.Values)), isArray
	for _, element := range elements {
		equals, ok := readAs(in, c.Value, element, func(v any) (func(syntax.Literal) bool, bool) { return in.equality(c, v) })
		known = known || ok
		for i, l := range c.Values {
			found[i] = found[i] || ok && equals(l)
		}
	}
	if c.All {
		return truthOf(!slices.Contains(found, false), known)
	}
	return truthOf(slices.Contains(found, true), known)
}

// equality returns the test of a literal against v, unless v is a mismatch.
func (in *interpreter) equality(c *syntax.In, v any) (equals func(syntax.Literal) bool, ok bool) {
	every := func(is func(syntax.Literal) bool) bool {
		return len(c.Values) > 0 && !slices.ContainsFunc(c.Values, func(l syntax.Literal) bool { return !is(l) })
	}
	single := in.single(c.Value, v)
	switch hint := in.hint(c.Value); {
	case numericHint(hint):
		n, ok := in.numberReader(c.Value)(v)
		return func(l syntax.Literal) bool { return ordered(syntax.Equal, n, l.Number, single) }, ok
	case hint == syntax.HintText:
		s, ok := in.toText(v)
		return func(l syntax.Literal) bool { return l.Text == s }, ok
	case hint == syntax.HintBool || every(func(l syntax.Literal) bool { return l.IsBool }):
		b, ok := in.toBool(v)
		return func(l syntax.Literal) bool { return l.Bool == b }, ok
	case every(func(l syntax.Literal) bool { return isTime(l.Text) }):
		if n, ok := in.toTime(v); ok {
			return func(l syntax.Literal) bool { ms, _ := parseTime(l.Text); return ms == n }, true
		}
	}
	for _, l := range c.Values {
		in.checkLiteralBeside(v, l)
	}
	text, isText := v.(string)
	n, isNumber := storedNumber(v)
	if plainDecimal.MatchString(text) && in.mode == host.Coerce {
		n, isNumber = number.Parse(text)
	}
	b, isBool := in.toBool(v)
	_, storedBool := v.(bool)
	spelling, spelled := spellingOf(v)
	_, coercible := in.toText(v)
	ownType := func(l syntax.Literal) bool { return isNumber && l.IsNumber || isBool && l.IsBool }
	textOnly := func(l syntax.Literal) bool { return !l.IsNumber && !l.IsBool }
	ok = isText || len(c.Values) == 0 && (isNumber || storedBool) || slices.ContainsFunc(c.Values, ownType) || coercible && slices.ContainsFunc(c.Values, textOnly)
	return func(l syntax.Literal) bool {
		return (isText || textOnly(l)) && spelled && l.Text == spelling ||
			isBool && l.IsBool && l.Bool == b || isNumber && l.IsNumber && ordered(syntax.Equal, n, l.Number, single)
	}, ok
}

var plainDecimal = regexp.MustCompile(`^[+-]?(0|[1-9]\d*)(\.\d*)?$`)

func (in *interpreter) lookup(f syntax.Expr, kind syntax.LookupKind, entries []string) truth {
	switch kind {
	case syntax.StringSet:
		s, ok := readField(in, f, function.Text, in.toText)
		s = regexp.MustCompile(`^(-?\d+)\.0+$`).ReplaceAllString(strings.TrimSpace(s), "$1")
		return truthOf(slices.Contains(entries, s), ok)
	case syntax.IntSet:
		q := in.expression(f)
		in.hung = q.failed
		return truthOf(slices.Contains(entries, q.String()), q.known)
	}
	addr, ok := readField(in, f, function.Any, toAddress)
	inside := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(addr) }
	return truthOf(slices.ContainsFunc(entries, inside), ok)
}
