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
