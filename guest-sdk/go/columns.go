package sluice

import "unsafe"

// Results is where a function of columns puts its answers. Both slices have an
// element for each row, and Values starts as all zero.
type Results[R Result] struct {
	Values []R
	// Unknown marks the rows whose answer is unknown. It is already set for a row
	// with a null that the function does not take, whose arguments mean nothing.
	Unknown []bool
}

// Columns1 registers a function that is called once for many rows, with an
// element of its slice for each. That saves the calls for each row, which cost
// more than a simple test does.
//
// Columns of numbers are the host's memory: the function must not change or keep
// the slices. After an error or a panic, the host calls it again on single rows
// to find those at fault.
func Columns1[A Arg, R Result](name string, f func([]A, Results[R]) error) {
	ka := kindOf[A]()
	registerColumns(name, []param{ka.param}, func(args []column, out Results[R]) error {
		return f(ka.slice(args[0], out.Unknown), out)
	})
}

// Columns2 is Columns1 for two columns.
func Columns2[A, B Arg, R Result](name string, f func([]A, []B, Results[R]) error) {
	ka, kb := kindOf[A](), kindOf[B]()
	registerColumns(name, []param{ka.param, kb.param}, func(args []column, out Results[R]) error {
		return f(ka.slice(args[0], out.Unknown), kb.slice(args[1], out.Unknown), out)
	})
}

// Columns3 is Columns1 for three columns.
func Columns3[A, B, C Arg, R Result](name string, f func([]A, []B, []C, Results[R]) error) {
	ka, kb, kc := kindOf[A](), kindOf[B](), kindOf[C]()
	registerColumns(name, []param{ka.param, kb.param, kc.param}, func(args []column, out Results[R]) error {
		return f(ka.slice(args[0], out.Unknown), kb.slice(args[1], out.Unknown), kc.slice(args[2], out.Unknown), out)
	})
}

// Columns4 is Columns1 for four columns.
func Columns4[A, B, C, D Arg, R Result](name string, f func([]A, []B, []C, []D, Results[R]) error) {
	ka, kb, kc, kd := kindOf[A](), kindOf[B](), kindOf[C](), kindOf[D]()
	registerColumns(name, []param{ka.param, kb.param, kc.param, kd.param}, func(args []column, out Results[R]) error {
		return f(ka.slice(args[0], out.Unknown), kb.slice(args[1], out.Unknown),
			kc.slice(args[2], out.Unknown), kd.slice(args[3], out.Unknown), out)
	})
}

// slice reads a whole column, and marks the rows that a T cannot hold.
func (k kind[T]) slice(c column, unknown []bool) []T {
	switch any(*new(T)).(type) {
	case int64, float64:
		if c.validity == nil {
			return unsafe.Slice((*T)(c.values), c.length)
		}
	}
	values, read := make([]T, c.length), k.open(c)
	for row := range values {
		var ok bool
		values[row], ok = read(row)
		if !ok {
			unknown[row] = true
		}
	}
	return values
}

// flags backs the slices of bool in Results, from one call to the next.
var flags []bool

func registerColumns[R Result](name string, params []param, f func([]column, Results[R]) error) {
	functions = append(functions, function{name, params, resultType[R](), func(args []column, result column) error {
		rows, padded := result.length, (result.length+7)&^7
		flags = append(flags[:0], make([]bool, 2*padded)...)
		unknown, yes := flags[:padded], flags[padded:]
		out := Results[R]{Unknown: unknown[:rows:rows]}
		if bools, ok := any(&out.Values).(*[]bool); ok {
			*bools = yes[:rows:rows]
		} else {
			out.Values, yes = unsafe.Slice((*R)(result.values), rows), nil
		}
		if err := f(args, out); err != nil {
			return err
		}
		flip(result.validity, unknown)
		flip(result.values, yes)
		return nil
	}})
}

// flip inverts a bit for each true one of marks, whose length is a multiple of 8.
func flip(bits unsafe.Pointer, marks []bool) {
	// The product's top byte collects the low bit of each of eight bytes.
	const gather = 0x0102040810204080
	packed := unsafe.Slice((*byte)(bits), len(marks)/8)
	for i, eight := range unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(marks))), len(packed)) {
		packed[i] ^= byte(eight * gather >> 56)
	}
}
