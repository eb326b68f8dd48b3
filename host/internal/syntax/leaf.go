package syntax

import (
	"math"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// conditionKeys are all the keys that some condition may have.
var conditionKeys = func() []string {
	keys := slices.Clone(forms)
	for _, key := range slices.Concat(familyKeys[:]...) {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}()

// leaf reads a condition that has an op.
func (p *parser) leaf(m mapping) Cond {
	pos := at(m.node)
	op := p.operator(m.get("op"))
	if op == nil {
		before := len(p.problems)
		p.only(m, conditionKeys)
		if len(p.problems) == before {
			p.need(m, "op")
		}
		return &Const{Pos: pos}
	}
	p.only(m, familyKeys[op.family])
	var c Cond
	switch expr := m.get("expr"); {
	case op.family == distance:
		field := func(key string) Expr { return p.operand(p.need(m, key), key) }
		d := p.apply(pos, function.DistanceKm, field("lat_field"), field("lon_field"), field("other_lat_field"), field("other_lon_field"))
		c = &Compare{pos, op.order, d, p.numeric(p.literal(p.value(m)))}
	case !op.onNumbers():
		c = p.fieldTest(pos, op, p.subject(m, "field"), m)
	case expr != nil && expr.Kind != yaml.MappingNode:
		return p.invalid(at(expr), "beside op, expr must be a map such as {op: div, left: a, right: b}; SQL takes no op")
	case expr != nil:
		p.either(m, "expr", "field")
		c = p.test(pos, op, p.numeric(p.expression(expr)), m)
	default:
		c = p.test(pos, op, p.subject(m, "field"), m)
	}
	return negate(c, op.negated)
}

// test applies an operator that takes a field and a computed number alike.
func (p *parser) test(pos Pos, op *operator, subject Expr, m mapping) Cond {
	switch op.family {
	case null:
		return &IsNull{pos, subject}
	case between:
		low, high := p.two(p.value(m), "value")
		return p.between(pos, op.order, subject, p.literal(low), p.literal(high))
	}
	_, named := subject.(*Named)
	if m.get("other_field") != nil || (named || isField(subject)) && op.family == fieldComparison {
		n := p.need(m, "other_field")
		p.either(m, "other_field", "value", "values")
		return p.compare(pos, op, subject, p.operand(n, "other_field"))
	}
	n := p.value(m)
	switch {
	case n != nil && n.Kind == yaml.SequenceNode && op.order == Equal:
		return p.invalid(at(n), "%s takes one value; for a list use in or not_in", op.names[0])
	case !p.isLiteral(n):
		return &Const{Pos: pos}
	}
	return p.compare(pos, op, subject, p.literal(n))
}

// fieldTest applies an operator that reads its subject in a way of its own.
func (p *parser) fieldTest(pos Pos, op *operator, subject Expr, m mapping) Cond {
	switch op.family {
	case empty:
		return &IsEmpty{pos, subject}
	case bits:
		n := p.need(m, "mask", "value", "values")
		v, _ := p.whole(n, "mask")
		if v.Float64() < 0 {
			p.expected(n, "mask", "0 or more")
		}
		mask, _ := v.Bits()
		if subject.Type() != function.Text {
			subject = p.numeric(subject)
		}
		return &Flags{pos, subject, mask, op.all}
	case lookupMember:
		if n := p.need(m, "lookup"); n != nil {
			if lookup := declared(p, at(n), "lookup", p.name(n, "lookup"), p.lookups); lookup != nil {
				return p.inLookup(pos, subject, lookup)
			}
		}
		return &Const{Pos: pos}
	case member:
		items := p.list(p.need(m, "values", "value"), "values")
		values := make([]Literal, 0, len(items))
		for _, item := range items {
			if p.isLiteral(item) {
				values = append(values, *p.literal(item))
			}
		}
		return p.in(pos, op, subject, values)
	case weekday:
		var days int64
		for _, item := range p.list(p.value(m), "value") {
			days |= 1 << (p.integer(item, "a day of the week", 0, 7) % 7)
		}
		return p.single(pos, function.DayOfWeekIn, subject, numberLiteral(pos, number.Int(days)))
	case timeOfDay:
		return p.timeOfDay(pos, subject, p.value(m))
	}
	if n := p.value(m); p.isLiteral(n) {
		return p.scalarTest(pos, op, subject, n)
	}
	return &Const{Pos: pos}
}

// scalarTest is fieldTest for the operators whose value is one scalar.
func (p *parser) scalarTest(pos Pos, op *operator, subject Expr, n *yaml.Node) Cond {
	switch op.family {
	case textMatch:
		return &Text{pos, op.text, p.as(subject, function.Text), n.Value}
	case regex:
		return p.regex(pos, subject, n.Value, at(n))
	case textLength, arrayLength:
		limit := numberLiteral(at(n), number.Int(p.integer(n, "a length", math.MinInt64, math.MaxInt64)))
		if op.family == arrayLength {
			return &Compare{pos, op.order, p.apply(subject.At(), function.ArrayLength, subject), limit}
		}
		return &Compare{pos, op.order, p.single(subject.At(), function.Length, subject), limit}
	case subnet:
		return p.subnet(pos, subject, p.literal(n))
	case instant:
		return p.orderTimes(pos, op.order, subject, p.literal(n))
	}
	const longest = 1e12 // seconds; far from overflowing now minus the span
	seconds := p.finite(n, "value", 0)
	if seconds < 0 || seconds > longest {
		return p.invalid(at(n), "within_last takes from 0 to 1e12 seconds, not %s", quote(n.Value))
	}
	return &WithinLast{pos, p.as(subject, function.Time), wholeMillis(seconds*1000, math.Floor)}
}

func (p *parser) subnet(pos Pos, subject Expr, cidr *Literal) Cond {
	prefix, ok := parsePrefix(cidr.Text)
	if !ok {
		return p.invalid(cidr.Pos, "%s is not a CIDR such as 10.0.0.0/8 or 2001:db8::/32", quote(cidr.Text))
	}
	return &Subnet{pos, p.textOrNumber(subject), prefix}
}

func (p *parser) inLookup(pos Pos, subject Expr, lookup *Lookup) Cond {
	return &InLookup{pos, p.textOrNumber(subject), lookup}
}

func (p *parser) textOrNumber(e Expr) Expr {
	if e.Type() == function.Number {
		return e
	}
	return p.as(e, function.Text)
}

// parsePrefix reads a CIDR, or an address as the CIDR of that address alone. The
// result is masked, and is IPv4 if it lies within the IPv4-mapped addresses.
func parsePrefix(s string) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		addr, err := netip.ParseAddr(s)
		if err != nil || addr.Zone() != "" {
			return netip.Prefix{}, false
		}
		prefix = netip.PrefixFrom(addr, addr.BitLen())
	}
	prefix = prefix.Masked()
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, true
}

func (p *parser) timeOfDay(pos Pos, subject Expr, n *yaml.Node) Cond {
	millis := func(n *yaml.Node) float64 {
		hours := p.finite(n, "an hour such as 9.5", 0)
		if hours < 0 || hours > 24 {
			p.expected(n, "an hour", "from 0 to 24")
			return 0
		}
		return hours * 3_600_000
	}
	first, second := p.two(n, "value")
	from, to := millis(first), millis(second)
	low, high := wholeMillis(from, math.Ceil), wholeMillis(to, math.Floor)
	if from <= to && low > high {
		return p.invalid(at(n), "no whole millisecond lies between these hours")
	}
	return p.single(pos, function.TimeOfDayBetween, subject, numberLiteral(pos, number.Int(low)), numberLiteral(pos, number.Int(high)))
}

// wholeMillis rounds ms, having first forgiven the error of its decimal spelling:
// 9.1 hours are 32,760,000 ms, though the product falls just short.
func wholeMillis(ms float64, round func(float64) float64) int64 {
	if nearest := math.Round(ms); math.Abs(ms-nearest) < 1e-6 {
		return int64(nearest)
	}
	return int64(round(ms))
}

// subject reads the operand under key. Inside where it is the element when left out.
func (p *parser) subject(m mapping, key string) Expr {
	if m.node != nil && m.get(key) == nil && p.scope > 0 {
		return &Field{Pos: at(m.node), Depth: p.scope}
	}
	return p.operand(p.need(m, key), key)
}

// operand reads the name of a field or a value, or a cell of a table.
func (p *parser) operand(n *yaml.Node, what string) Expr {
	f := p.field(n, what)
	if table, _, ok := strings.Cut(f.Path, "["); ok && p.isTable(table) {
		return p.sqlValue(n)
	}
	return p.named(f)
}

func (p *parser) field(n *yaml.Node, what string) Field {
	if n == nil {
		return Field{Depth: p.scope}
	}
	p.checkEscapes(n)
	return p.relativeField(at(n), p.name(n, what), p.scope)
}

// relativeField reads a path from the element at depth, of which "." is the whole.
func (p *parser) relativeField(pos Pos, path string, depth int) Field {
	if path != "." {
		return Field{pos, path, depth}
	}
	if depth == 0 {
		p.errorf(pos, `"." is an array's element, and means nothing outside where`)
	}
	return Field{Pos: pos, Depth: depth}
}

func (p *parser) value(m mapping) *yaml.Node { return p.need(m, "value", "values") }

func (p *parser) two(n *yaml.Node, what string) (first, second *yaml.Node) {
	if n == nil {
		return nil, nil
	}
	if n.Kind != yaml.SequenceNode || len(n.Content) != 2 {
		p.errorf(at(n), "%s must be a list of exactly two items", what)
		return nil, nil
	}
	return n.Content[0], n.Content[1]
}

const nullLiteral = "a test against null is never true; use %s, or quote it to mean the text"

// isLiteral reports whether n can be a literal, and the problem if it cannot.
func (p *parser) isLiteral(n *yaml.Node) bool {
	switch {
	case n == nil:
	case n.Kind != yaml.ScalarNode:
		p.expected(n, "a value", "a number, text or boolean")
	case isNull(n):
		p.errorf(at(n), nullLiteral, "is_null or is_not_null")
	default:
		p.checkEscapes(n)
		if isPlain(n) && inCurlyQuotes(n.Value) {
			p.record(&p.file.Doubts, at(n), quote(n.Value)+` is in curly quotes, which are part of the text; replace them with ", or put " around them`, "")
		}
		return true
	}
	return false
}

// inCurlyQuotes reports whether text is quoted as a word processor would do it.
func inCurlyQuotes(text string) bool {
	const marks = "“”„‘’‚"
	first, size := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text[size:])
	return strings.ContainsRune(marks, first) && strings.ContainsRune(marks, last)
}

// literal reads a scalar. Its stand-in is 0.
func (p *parser) literal(n *yaml.Node) *Literal {
	if !p.isLiteral(n) {
		return numberLiteral(Pos{}, number.Number{})
	}
	return newLiteral(at(n), n.Value, isPlain(n))
}
