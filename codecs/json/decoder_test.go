package json_test

import (
	"bytes"
	stdjson "encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
)

var (
	paths       = []string{"a", "n", "n.b", "n.n.a", "é", "\ufffd", longKey, "thirteen_long", "fourteen_long_"}
	oracleViews = append(views(paths...), listView("l", append(views("", "a", "n.b"), listView("l", views("")...))...))
)

// lookup finds the value at a path by encoding/json. Of equal keys the last counts,
// and of those that spell the path differently the first with a value.
func lookup(value []byte, path string) []byte {
	d := stdjson.NewDecoder(bytes.NewReader(value))
	if len(value) == 0 || value[0] != '{' {
		return nil
	}
	var keys []string
	members := map[string]stdjson.RawMessage{}
	for must(d.Token()); d.More(); {
		key := must(d.Token()).(string)
		var member stdjson.RawMessage
		must(0, d.Decode(&member))
		keys, members[key] = append(slices.DeleteFunc(keys, func(k string) bool { return k == key }), key), member
	}
	for _, key := range keys {
		member := members[key]
		if key == path && string(member) != "null" {
			return member
		}
		if rest, ok := strings.CutPrefix(path, key+"."); ok {
			if found := lookup(member, rest); found != nil {
				return found
			}
		}
	}
	return nil
}

// expect returns what cell should give for a value under a view.
func expect(value []byte, view arrow.DataType) any {
	if value == nil {
		return nil
	}
	d := stdjson.NewDecoder(bytes.NewReader(value))
	d.UseNumber()
	switch token := must(d.Token()); token {
	case stdjson.Delim('{'):
		return map[string]any{}
	case stdjson.Delim('['):
	default:
		number, ok := token.(stdjson.Number)
		if !ok {
			return token
		}
		if v, err := number.Int64(); err == nil {
			return v
		}
		if v, err := strconv.ParseUint(string(number), 10, 64); err == nil {
			return v
		}
		v, _ := number.Float64()
		return v
	}
	list := []any{}
	for d.More() {
		shape, ok := view.(*arrow.ListType)
		if !ok {
			return []any{map[string]any{}}
		}
		var element stdjson.RawMessage
		must(0, d.Decode(&element))
		object := map[string]any{}
		for _, field := range shape.Elem().(*arrow.StructType).Fields() {
			member := []byte(element)
			if field.Name != "" {
				member = lookup(element, field.Name)
			}
			object[field.Name] = expect(member, field.Type)
		}
		list = append(list, object)
	}
	return list
}

// same compares cells, and allows for small integers that were widened.
func same(got, want any) bool {
	switch want := want.(type) {
	case int64:
		return got == want || (got == float64(want) && -1<<53 <= want && want <= 1<<53)
	case float64:
		f, ok := got.(float64)
		return ok && math.Float64bits(f) == math.Float64bits(want)
	case []any:
		list, ok := got.([]any)
		return ok && slices.EqualFunc(list, want, same)
	case map[string]any:
		object, ok := got.(map[string]any)
		for key := range want {
			ok = ok && same(object[key], want[key])
		}
		return ok && len(object) == len(want)
	}
	return got == want
}

func tokens(text []byte) (list []any) {
	d := stdjson.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	for token, err := d.Token(); err == nil; token, err = d.Token() {
		list = append(list, token)
	}
	return list
}

func checkPrinted(t *testing.T, got, source []byte) {
	t.Helper()
	if source == nil {
		source = []byte("null")
	}
	var compact bytes.Buffer
	if err := stdjson.Compact(&compact, got); err != nil || compact.Len() != len(got) || !utf8.Valid(got) || !reflect.DeepEqual(tokens(got), tokens(source)) {
		t.Fatalf("%q printed as %q", source, got)
	}
}

// checkMessages compares a batch with encoding/json's view of its messages.
func checkMessages(t *testing.T, d codecs.Decoder, keep []string, messages ...string) {
	t.Helper()
	b := decodeMessages(t, d, messages...)
	bad, rows := make([]bool, len(messages)), make([]int, len(messages))
	for _, record := range b.Bad {
		bad[record.Place.Message] = true
	}
	for row := range int(b.Columns.NumRows()) {
		rows[b.Rows.Place(row).Message]++
		raw := b.Rows.Raw(row)
		if !stdjson.Valid(raw) || raw[0] != '{' {
			t.Fatalf("accepted %q", raw)
		}
		for i, view := range oracleViews {
			if got, want := cell(b.Columns.Column(i), row), expect(lookup(raw, view.Name), view.Type); !same(got, want) {
				t.Fatalf("%q in %q = %#v, want %#v", view.Name, raw, got, want)
			}
		}
		checkPrinted(t, must(b.Rows.AppendJSON(nil, row)), raw)
		for i, path := range keep {
			checkPrinted(t, must(b.Rows.AppendKept(nil, row, i)), lookup(raw, path))
		}
	}
	for i, message := range messages {
		// A message may hold more than one value, so only the first is compared.
		var first stdjson.RawMessage
		err := stdjson.NewDecoder(strings.NewReader(message)).Decode(&first)
		whole := stdjson.Valid([]byte(message))
		if strings.HasPrefix(message, "{") && ((err != nil && !bad[i]) || (whole && (bad[i] || rows[i] != 1))) {
			t.Fatalf("%q gives %d rows and bad = %v; encoding/json says %v", message, rows[i], bad[i], err)
		}
	}
}

func TestAgreesWithEncodingJSON(t *testing.T) { json.OnEveryPath(t, agreesWithEncodingJSON) }

func agreesWithEncodingJSON(t *testing.T) {
	for _, keep := range [][]string{nil, {"a", "n", "n.b", "b", "l", "a"}} {
		d := newDecoder(oracleViews, keep...)
		for seed := range uint64(150) {
			g := newGenerator(seed)
			messages := make([]string, 1+g.IntN(20))
			for i := range messages {
				g.spaced = g.IntN(2) == 0
				messages[i] = g.object(3)
				if seed%2 == 0 {
					// Keys in a steady order are guessed.
					messages[i] = fmt.Sprintf(`{"a":%s,%s"x":%s,"n":%s{"b":%s,"b":%s},"%s":%s}`,
						g.value(0), g.space(), g.value(0), g.space(), g.value(0), g.value(0), longKey, g.value(0))
				}
				if g.IntN(3) == 0 {
					messages[i] = g.damage(messages[i], "{}[]\",:\\0.-+eu \n\x00\x1f/x")
				}
			}
			checkMessages(t, d, keep, messages...)
		}
	}
}

func TestNumbersAreExact(t *testing.T) { json.OnEveryPath(t, numbersAreExact) }

func numbersAreExact(t *testing.T) {
	g, d := newGenerator(1), newDecoder(views("a"))
	for range 20000 {
		number := g.number()
		if got, want := cell(decodeMessages(t, d, `{"a":`+number+`}`).Columns.Column(0), 0), expect([]byte(number), nil); got != want {
			t.Fatalf("%s = %#v, want %#v", number, got, want)
		}
	}
}

func FuzzDecoder(f *testing.F) {
	g := newGenerator(2)
	for _, record := range g.records(20, 2) {
		f.Add(string(record))
	}
	for _, value := range []string{"01", "-", "1.", "1.e1", ".5", "+1", "1e", "0x1", "Na", "tru", "nul", "[1,]", `{"a":1,}`, `"\u12"`, `"\x"`, "\"\t\""} {
		f.Add(`{"a":` + value + `}`)
		f.Add(`{"unused":` + value + `}`)
	}
	keep := []string{"n", "b"}
	d := newDecoder(oracleViews, keep...)
	f.Fuzz(func(t *testing.T, message string) {
		if strings.Contains(message, "NaN") || strings.Contains(message, "Infinity") {
			t.Skip("encoding/json does not read these numbers")
		}
		checkMessages(t, d, keep, message, message)
	})
}

func TestLastOfEqualKeysCounts(t *testing.T) {
	json.OnEveryPath(t, func(t *testing.T) {
		for _, keep := range [][]string{nil, {"n.a"}} {
			d := newDecoder(views("n.a"), keep...)
			for record, want := range map[string]any{
				`{"n":{"a":1,"a":9000}}`:       int64(9000),
				`{"n":{"a":"x","\u0061":"y"}}`: "y",
				`{"n":{"a":1,"a":null}}`:       nil,
				`{"n":{"a":1},"n":{"b":2}}`:    nil,
				`{"n":{"a":1},"n":null}`:       nil,
				`{"n":{"a":1},"n":5}`:          nil,
				`{"n":5,"n":{"a":true}}`:       true,
				`{"n.a":"x","n":{"a":"y"}}`:    "x",
			} {
				// The second record meets keys that the decoder knows.
				b := decodeMessages(t, d, record, record)
				if got := cell(b.Columns.Column(0), 1); got != want {
					t.Errorf("%s gives %#v, want %#v", record, got, want)
				}
			}
		}
	})
}

func TestNumbersThatJSONLacks(t *testing.T) {
	json.OnEveryPath(t, func(t *testing.T) {
		d := newDecoder(views("a"), "a")
		for number, want := range map[string]string{"NaN": "null", "Infinity": "1e999", "-Infinity": "-1e999"} {
			record := fmt.Sprintf(`{"a":%[1]s,"x":[%[1]s],"NaN":"Infinity","y":%[1]s}`, number)
			b := decodeMessages(t, d, record, record, "["+record+"]")
			for row := range 3 {
				if got := cell(b.Columns.Column(0), row); fmt.Sprint(got) != fmt.Sprint(must(strconv.ParseFloat(number, 64))) {
					t.Errorf("%s is read as %v", number, got)
				}
				whole, kept := must(b.Rows.AppendJSON(nil, row)), must(b.Rows.AppendKept(nil, row, 0))
				if string(kept) != want || string(whole) != fmt.Sprintf(`{"a":%[1]s,"x":[%[1]s],"NaN":"Infinity","y":%[1]s}`, want) {
					t.Errorf("%s is printed as %s, in %s", number, kept, whole)
				}
			}
			if res, _, _ := readFile(t, dribble{strings.NewReader(record), 1}, codecs.ReadOptions{Live: true}); !slices.Equal(res.brief(), []string{record}) {
				t.Errorf("a byte at a time: %q", res.brief())
			}
		}
		if b := decodeMessages(t, d, `{"a":nan}`, `{"a":-NaN}`, `{"a":Inf}`, `{"a":None}`, `{"a":NaNa}`); len(b.Bad) != 5 {
			t.Errorf("only %d of 5 misspellings are refused", len(b.Bad))
		}
	})
}

func TestLargeIDsStayApartAndTypesMayChange(t *testing.T) {
	b := decodeMessages(t, newDecoder(views("id", "late"), "id"),
		`{"id":9007199254740992,"late":null}`, `{"id":9007199254740993}`, `{"id":1.50}`, `{"id":"0042","late":7}`)
	for row, want := range []any{int64(9007199254740992), int64(9007199254740993), 1.5, "0042"} {
		if got := cell(b.Columns.Column(0), row); got != want {
			t.Errorf("row %d = %#v, want %#v", row, got, want)
		}
	}
	if got := b.Columns.Column(1).String(); got != "[(null) (null) (null) 7]" {
		t.Errorf("late = %s", got)
	}
	if got := string(must(b.Rows.AppendKept(must(b.Rows.AppendKept(nil, 1, 0)), 2, 0))); got != "9007199254740993"+"1.50" {
		t.Errorf("kept %s", got)
	}
}

func TestPrintingMendsBrokenText(t *testing.T) {
	b := decodeMessages(t, newDecoder(nil), "{ \"a\" : \"x \\ud800 \xff \\ud83d\\ude00 \\\\ud800\" }")
	if got, want := string(must(b.Rows.AppendJSON(nil, 0))), "{\"a\":\"x \ufffd \ufffd \\ud83d\\ude00 \\\\ud800\"}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMessages(t *testing.T) {
	b := decodeMessages(t, fileDecoder, `[{"a":1},{"a":2}]`, `[]`, "", " \n", "{\"a\":3}\n{\"a\":\n{\"a\":4}\n", toUTF16(`{"a":5}`, false))
	var messages []int
	for row := range int(b.Columns.NumRows()) {
		messages = append(messages, b.Rows.Place(row).Message)
	}
	if got := b.Columns.Column(0).String(); got != "[1 2 3 4 5]" || !slices.Equal(messages, []int{0, 0, 4, 4, 5}) || b.Skipped != 2 {
		t.Errorf("rows %s from messages %v, skipped %d", got, messages, b.Skipped)
	}
	if len(b.Bad) != 1 || b.Bad[0].Index != 3 || b.Bad[0].Place != (codecs.Place{Message: 4, Line: 2, Offset: 8}) {
		t.Errorf("bad = %+v", b.Bad)
	}
}

func TestMoreKeysThanTheDecoderRemembers(t *testing.T) {
	long := strings.Repeat("k", 1000)
	messages := make([]string, 20000)
	for i := range messages {
		messages[i] = fmt.Sprintf(`{"key%d":0}`, i)
	}
	d := newDecoder(views("n.a", "n."+long, "b"), "n")
	decodeMessages(t, d, messages...)
	b := decodeMessages(t, d, `{"n":{"a":1,"`+long+`":2},"b":3}`)
	for i, a := range b.Columns.Columns() {
		if got := cell(a, 0); got != int64(i+1) {
			t.Errorf("column %d = %v", i, got)
		}
	}
	if got := must(b.Rows.AppendKept(nil, 0, 0)); string(got) != `{"a":1,"`+long+`":2}` {
		t.Errorf("kept %s", got)
	}
}

func TestKeysStayInTheirObject(t *testing.T) {
	json.OnEveryPath(t, func(t *testing.T) {
		// Keys this long are not remembered.
		long := strings.Repeat("k", 1000)
		d := newDecoder(views(long+".a", "a"))
		b := decodeMessages(t, d, `{"`+long+`":{"`+long+`":0,"a":1},"a":2}`)
		for i, a := range b.Columns.Columns() {
			if got := cell(a, 0); got != int64(i+1) {
				t.Errorf("column %d = %v", i, got)
			}
		}
	})
}

func TestKeysOfEveryLengthInAnyOrder(t *testing.T) {
	json.OnEveryPath(t, func(t *testing.T) {
		g := newGenerator(9)
		var names, messages []string
		for size := range 70 {
			names = append(names, strings.Repeat("k", size)+"a", strings.Repeat("k", size)+"b")
		}
		for range 50 {
			var members []string
			for _, i := range g.Perm(len(names)) {
				members = append(members, fmt.Sprintf("%s%q%s:%s%d%s", g.space(), names[i], g.space(), g.space(), i, g.space()))
			}
			messages = append(messages, "{"+strings.Join(members, ",")+"}")
		}
		b := decodeMessages(t, newDecoder(views(names...)), messages...)
		for i, a := range b.Columns.Columns() {
			for row := range messages {
				if got := cell(a, row); got != int64(i) {
					t.Fatalf("row %d, key %s = %v, want %d", row, names[i], got, i)
				}
			}
		}
	})
}

func TestAllocationsDoNotGrowWithRows(t *testing.T) {
	d := newDecoder(oracleViews, "n")
	allocations := func(rows int) float64 {
		record := []byte(`{"a":"é\n","n": {"b":1.25e3},"l":[1,{"a":18446744073709551616}],"x":[{}]}`)
		chunk := &codecs.Chunk{Messages: slices.Repeat([][]byte{record}, rows)}
		return testing.AllocsPerRun(5, func() { must(d.Decode(t.Context(), chunk)) })
	}
	if many, few := allocations(5000), allocations(5); many > few+5 {
		t.Errorf("%v allocations for 5000 rows, and %v for 5", many, few)
	}
}
