package syntax

import "github.com/sluice-rules/sluice/host/internal/function"

// family is a group of operators that take the same keys and give the same nodes.
type family uint8

const (
	comparison family = iota
	fieldComparison
	between
	null
	empty
	member
	lookupMember
	textMatch
	textLength
	regex
	arrayLength
	bits
	subnet
	instant
	withinLast
	weekday
	timeOfDay
	distance
)

var valueKeys = []string{"op", "field", "value", "values"}

// familyKeys holds the keys that a condition of each family may have.
var familyKeys = [...][]string{
	comparison:      {"op", "field", "value", "values", "other_field", "expr"},
	fieldComparison: {"op", "field", "other_field", "expr", "value", "values"},
	between:         {"op", "field", "value", "values", "expr"},
	null:            {"op", "field", "expr"},
	empty:           {"op", "field"},
	member:          valueKeys,
	lookupMember:    {"op", "field", "lookup"},
	textMatch:       valueKeys,
	textLength:      valueKeys,
	regex:           valueKeys,
	arrayLength:     valueKeys,
	bits:            {"op", "field", "mask", "value", "values"},
	subnet:          valueKeys,
	instant:         valueKeys,
	withinLast:      valueKeys,
	weekday:         valueKeys,
	timeOfDay:       valueKeys,
	distance:        {"op", "lat_field", "lon_field", "other_lat_field", "other_lon_field", "value", "values"},
}

// operator is what may follow op in a condition.
type operator struct {
	// names holds the name and then its aliases.
	names  []string
	family family
	// order is that of the comparison or, for a range, of its upper bound.
	order   Order
	text    TextOp
	all     bool
	negated bool
	// doc says, for the JSON Schema, what passes.
	doc string
}

func names(n ...string) []string { return n }

var operators = []operator{
	{names: names("gt"), family: comparison, order: Greater, doc: "Above value."},
	{names: names("gte"), family: comparison, order: GreaterEqual, doc: "At or above value."},
	{names: names("lt"), family: comparison, order: Less, doc: "Below value."},
	{names: names("lte"), family: comparison, order: LessEqual, doc: "At or below value."},
	{names: names("eq"), family: comparison, order: Equal, doc: "Equal to value. Of an array, some element is."},
	{names: names("neq"), family: comparison, order: Equal, negated: true, doc: "Present, and not equal to value."},
	{names: names("gt_field"), family: fieldComparison, order: Greater, doc: "Above other_field."},
	{names: names("gte_field"), family: fieldComparison, order: GreaterEqual, doc: "At or above other_field."},
	{names: names("lt_field"), family: fieldComparison, order: Less, doc: "Below other_field."},
	{names: names("lte_field"), family: fieldComparison, order: LessEqual, doc: "At or below other_field."},
	{names: names("eq_field"), family: fieldComparison, order: Equal, doc: "Equal to other_field."},
	{names: names("neq_field"), family: fieldComparison, order: Equal, negated: true, doc: "Not equal to other_field, with both present."},
	{names: names("between_including"), family: between, order: LessEqual, doc: "Within value: [low, high], or at either end."},
	{names: names("between_excluding"), family: between, order: Less, doc: "Within value: [low, high], and at neither end."},

	{names: names("in"), family: member, doc: "One of values. Of an array, some element is."},
	{names: names("not_in"), family: member, negated: true, doc: "Present, and none of values."},
	{names: names("in_lookup"), family: lookupMember, doc: "In the set that lookup names."},
	{names: names("not_in_lookup"), family: lookupMember, negated: true, doc: "Present, and not in the set that lookup names."},

	{names: names("is_null", "is_none"), family: null, doc: "Missing or null."},
	{names: names("is_not_null", "not_null", "is_not_none"), family: null, negated: true, doc: "Neither missing nor null."},
	{names: names("is_empty"), family: empty, doc: "Missing, null, empty text or an empty array."},
	{names: names("is_not_empty", "not_empty"), family: empty, negated: true, doc: "Present, and neither empty text nor an empty array."},

	{names: names("contains"), family: textMatch, text: Contains, doc: "Text that holds value."},
	{names: names("starts_with"), family: textMatch, text: HasPrefix, doc: "Text that starts with value."},
	{names: names("ends_with"), family: textMatch, text: HasSuffix, doc: "Text that ends with value."},
	{names: names("ci_eq"), family: textMatch, text: EqualFold, doc: "Text that equals value in any case."},
	{names: names("length_gt"), family: textLength, order: Greater, doc: "Text of more than value characters."},
	{names: names("length_lt"), family: textLength, order: Less, doc: "Text of fewer than value characters."},
	{names: names("length_eq"), family: textLength, order: Equal, doc: "Text of exactly value characters."},
	{names: names("regex"), family: regex, doc: "Text in which the RE2 pattern is found anywhere."},
	{names: names("not_regex"), family: regex, negated: true, doc: "Text in which the RE2 pattern is not found."},

	{names: names("contains_any"), family: member, doc: "An array that holds some of values."},
	{names: names("contains_all"), family: member, all: true, doc: "An array that holds all of values."},
	{names: names("intersects"), family: member, doc: "An array that holds some of values."},
	{names: names("not_intersects"), family: member, negated: true, doc: "An array that holds none of values."},
	{names: names("array_len_gt"), family: arrayLength, order: Greater, doc: "An array of more than value elements."},
	{names: names("array_len_lt"), family: arrayLength, order: Less, doc: "An array of fewer than value elements."},
	{names: names("array_len_eq"), family: arrayLength, order: Equal, doc: "An array of exactly value elements."},

	{names: names("flags_any"), family: bits, doc: "An integer with some bit of mask."},
	{names: names("flags_all"), family: bits, all: true, doc: "An integer with every bit of mask."},
	{names: names("flags_none"), family: bits, negated: true, doc: "An integer with no bit of mask."},

	{names: names("ip_in_subnet", "in_subnet"), family: subnet, doc: "An address within the CIDR in value."},
	{names: names("ip_not_in_subnet", "not_in_subnet"), family: subnet, negated: true, doc: "An address outside the CIDR in value."},

	{names: names("before"), family: instant, order: Less, doc: "A time before value: epoch milliseconds or RFC 3339."},
	{names: names("after"), family: instant, order: Greater, doc: "A time after value: epoch milliseconds or RFC 3339."},
	{names: names("within_last"), family: withinLast, doc: "A time at most value seconds before now."},
	{names: names("day_of_week_in"), family: weekday, doc: function.DayOfWeekIn.Doc},
	{names: names("time_of_day_between"), family: timeOfDay, doc: function.TimeOfDayBetween.Doc},

	{names: names("distance_gt", "geo_distance_gt"), family: distance, order: Greater, doc: "Two points more than value kilometres apart."},
	{names: names("distance_lt", "geo_distance_lt"), family: distance, order: Less, doc: "Two points less than value kilometres apart."},
}

var operatorNames, operatorByName = func() (all []string, byName map[string]*operator) {
	byName = map[string]*operator{}
	for i, op := range operators {
		for _, name := range op.names {
			all, byName[name] = append(all, name), &operators[i]
		}
	}
	return all, byName
}()

// symbols maps the comparisons of SQL to operators.
var symbols = map[string]string{
	">": "gt", ">=": "gte", "<": "lt", "<=": "lte", "=": "eq", "==": "eq", "!=": "neq", "<>": "neq",
}

// onNumbers reports whether the operator can test a computed number.
func (op *operator) onNumbers() bool { return op.family <= null }
