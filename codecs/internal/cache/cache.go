// Package cache bounds what decoders remember of their input.
package cache

// Put stores a value and returns it. A map that is nil, or holds limit values, starts afresh.
func Put[M ~map[K]V, K comparable, V any](m *M, limit int, key K, value V) V {
	if *m == nil || len(*m) >= limit {
		*m = M{}
	}
	(*m)[key] = value
	return value
}

// Get returns the value of a key, which it first makes and puts if there is none.
func Get[M ~map[K]V, K comparable, V any](m *M, limit int, key K, newValue func() V) V {
	if value, ok := (*m)[key]; ok {
		return value
	}
	return Put(m, limit, key, newValue())
}
