package csv

// WithoutVectors calls f with the assembly turned off.
func WithoutVectors(f func()) {
	defer func(was bool) { useVectors = was }(useVectors)
	useVectors = false
	f()
}
