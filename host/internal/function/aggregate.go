package function

// The window store computes these, so they have no kernel.
var (
	_ = aggregate("count", "The number of records.")
	_ = aggregate("sum", "The sum of value_field.")
	_ = aggregate("avg", "The mean of value_field.")
	_ = aggregate("min", "The least value_field.")
	_ = aggregate("max", "The greatest value_field.")
	_ = aggregate("ratio", "The sum of value_field over that of denominator_field.")
	_ = aggregate("distinct_count", "The number of different values of value_field.")
)

func aggregate(name, doc string) *Entry {
	return add(Entry{Name: name, Form: Aggregate, Result: Number, Doc: doc})
}
