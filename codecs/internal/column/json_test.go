package column_test

import (
	"fmt"
	"testing"
)

func TestSetJSONKeepsTheLastOfEqualKeys(t *testing.T) {
	b := newBuilder(nil, listView("l", view("a.b")))
	b.Start(t.Context())
	b.Root.SetJSON(b.AddRow(), []byte(`{"l": 1, "l": [{"a":{"b":1}, "\u0061":{"b":2,"b":-9223372036854775808}}, null, {"a.b": 7}]}`))
	if got, want := fmt.Sprint(finish(t, b)), `[{[-9223372036854775808 (null) 7]}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
