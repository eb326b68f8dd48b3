package function

// These have no kernel. The parser makes a choice between values of the first two, and the
// planner reads an array's length from its offsets.
var (
	Coalesce = add(Entry{
		Name: "coalesce", Params: []Param{{Name: "x"}}, Variadic: true,
		Doc: "The first argument that is known.",
	})
	NullIf = add(Entry{
		Name: "nullif", Params: []Param{{Name: "x"}, {Name: "y"}},
		Doc: "Unknown if `x = y`, and otherwise `x`.",
	})
	ArrayLength = add(Entry{
		Name: "array_length", Params: []Param{{Name: "array", Type: Array}}, Result: Number, Cost: Simple, NeverNegative: true,
		Doc: "The number of elements, nulls included.",
	})
)
