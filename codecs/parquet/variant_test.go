package parquet_test

import "testing"

// The values are those in testdata/variants.py.
func TestVariantsReadAsWhatWasWritten(t *testing.T) {
	checkRows(t, must(records(inMemory(fixture("variant-shredded.parquet")), 4)), []string{
		`{"id":0,"v":{"n":1,"s":"a","tags":["x","y"],"at":"2026-01-02T10:00:00Z","price":12.50}}`,
		`{"id":1,"v":{"n":9,"inner":{"ok":true,"items":[{"k":1},{"k":2}]},"day":"2026-01-03"}}`,
		`{"id":2,"v":{"n":"text","big":12345678901234567890.5,"inf":1e999,"local":"2026-01-02T10:00:00","id":"123e4567-e89b-12d3-a456-426614174000"}}`,
		`{"id":3,"v":[1,2]}`, `{"id":4,"v":"plain"}`, `{"id":5,"v":null}`,
	})
}
