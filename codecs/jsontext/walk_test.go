package jsontext

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

// walk decodes valid JSON as encoding/json does with UseNumber.
func walk(value []byte) any {
	switch value[0] {
	case '{':
		members := map[string]any{}
		for key, member := range Members(value) {
			members[string(AppendUnescaped(nil, key))] = walk(member)
		}
		return members
	case '[':
		elements := []any{}
		for element := range Elements(value) {
			elements = append(elements, walk(element))
		}
		return elements
	case '"':
		return string([]rune(string(Text(value))))
	case 't', 'f':
		return value[0] == 't'
	case 'n':
		return nil
	}
	return json.Number(value)
}

func FuzzWalk(f *testing.F) {
	f.Add([]byte(`{ "a" : [1e3 , {"":"]\"\\"},[],{} ], "\u0061\n":"\ud83d\ude00\ud800", "b":null,"b":true}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var want any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if !json.Valid(text) || decoder.Decode(&want) != nil {
			return
		}
		if got := walk(bytes.TrimSpace(text)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
