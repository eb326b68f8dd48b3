package function

// The functions of windows. The window store computes them, so they have no kernel.
var (
	Count         = aggregate(Entry{Name: "count", Result: Number, NeverNegative: true, Doc: "The number of records."})
	DistinctCount = aggregate(Entry{Name: "distinct_count", Result: Number, NeverNegative: true, Doc: "The number of different values of value_field."})
	Sum           = aggregate(Entry{Name: "sum", Result: Number, Doc: "The sum of value_field."})
	Average       = aggregate(Entry{Name: "avg", Result: Number, Doc: "The mean of value_field."})
	Minimum       = aggregate(Entry{Name: "min", Result: Number, Doc: "The least value_field."})
	Maximum       = aggregate(Entry{Name: "max", Result: Number, Doc: "The greatest value_field."})
	Ratio         = aggregate(Entry{Name: "ratio", Result: Number, Doc: "The sum of value_field over that of denominator_field."})
	Deviation     = aggregate(Entry{Name: "stddev", Result: Number, NeverNegative: true, Doc: "The standard deviation of value_field, as of a sample."})
	First         = aggregate(Entry{Name: "first", Doc: "The value_field of the earliest record that has one."})
	Last          = aggregate(Entry{Name: "last", Doc: "The value_field of the latest record that has one."})
)

func aggregate(e Entry) *Entry {
	e.Form = Aggregate
	return add(e)
}

// The patterns are planned as windows are, but no window's function can name them.
var (
	Sequence = &Entry{Name: "sequence", Form: Aggregate, Result: Number}
	Absent   = &Entry{Name: "absent", Form: Aggregate, Result: Number}
	Suppress = &Entry{Name: "suppress", Form: Aggregate, Result: Number}
)
