package json_test

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"unicode/utf16"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
)

const one, two, three = `{"a":1}`, `{"a":2}`, `{"a":3}`

// layouts give a file as pieces: "+" marks a good record, "!" a bad one, and
// anything else lies between records.
var layouts = map[string][]string{
	"no final newline":       {"+" + one, "\n", "+" + two},
	"CRLF and blank lines":   {"\r\n", "+" + one, "\r\n \r\n", "+" + two, "\r\n", "+" + three, "\r\n"},
	"lone CR":                {"+" + one, "\r", "+" + two, "\r", `!{"a":`, "\r", "+" + three, "\r"},
	"byte order marks":       {"\ufeff", "+" + one, "\n\ufeff", "+" + two, "\ufeff[", "+" + three, "]"},
	"concatenated":           {"+" + one, "+" + two, " ", "+" + three},
	"arrays in a row":        {"[", "+" + one, ",", "+" + two, "][][", "+" + three, "]\n[", "+" + one, "]\n"},
	"mixture":                {"+" + one, "\n", "+{\n \"a\": 1\n}", "\n[\n", "+" + two, "\n,", "+" + three, "\n]\n", "+" + one},
	"nested at the margin":   {"+" + one, "\n", "+{\"l\":[\n" + one + ",\n" + two + "\n]}", "\n", "+{\"n\":\n" + one + "\n}"},
	"first line cut":         {`!{"a":"te`, "\n", "+" + one},
	"cut at a colon":         {"+" + one, "\n", `!{"a": `, "\n", "+" + two, "\n", "+" + three},
	"cut at a bracket":       {`!{"l":[`, "\n", "+" + two, "\n"},
	"cut at a comma":         {`!{"l":[{},`, "\n\n", "+" + two, "\n", `!{"a":1,`, "\n", "+" + three},
	"cut at an inner brace":  {"+" + one, "\n", `!{"n":{"b":1}`, "\n", "+" + two},
	"cut at the first brace": {"!{", "\n", "+" + one, "\n", "!{"},
	"cut twice":              {`!{"a":`, "\n", `!{"a":[`, "\n", "+" + one},
	"cut before an indent":   {`!{"a":"x`, "\n  ", "+" + one},
	"debris after a record":  {"!" + one + "}", "\n", "!" + one + `,"n":{"b":1}}`, "\n", "!" + one + " x", "\n", "+" + two},
	"not objects":            {"!42", "\n", `!"x"`, "\n", "!null", "\n", "![1,2]", "\n", "![INFO] got " + one, "\n", "!\x00\x00", "\n", "+" + one},
	"broken element":         {"[", "+" + one, ",", `!{"a":x,"l":[{"a":1},{"a":2}]}`, ",", "+" + three, "]"},
	"stray quote":            {"[", `!{"a":"5" disk","n":{"b":1}}`, ",", "+" + two, "]"},
	"element without end":    {"[", `!{"a":1,`, "+" + two, ",", `!{"a":3`, "]"},
	"element without start":  {"[", "+" + one, ",", `!"l":[{"a":1},{"a":2}]}`, ",", `!{"l":["a":1},{"a":2}]}`, ",", "+" + three, "]"},
	"scalar elements":        {"[", "!null", ", ", "+" + one, ",", `!"x,y"`, ",", "![1," + two + "]", "]"},
	"cut element on a line":  {"[\n", "+" + one, ",\n", `!{"l":[`, "\n", "+" + two, ",\n", "+" + three, "\n]"},
	"no closing bracket":     {"[", "+" + one, ",", "+" + two, "!", "\n"},
	"cut array":              {"[", "+" + one, ",", `!{"a"`},
	"cut array on a line":    {"[", "+" + one, ",", `!{"a":`, "\n[", "+" + two, ",", "!", "\n[", "+" + three, "]\n"},
	"array then lines":       {"[", "+" + one, "\n", "!", "+" + two, "\n", "+" + three, "\n"},
	"commas too many":        {"[", "+" + one, ",", "!", ",", "+" + two, ",", "!", "]"},
	"broken pretty":          {"!{\n  \"a\": x,\n  \"l\": [\n    {\n      \"b\": 1\n    },\n    " + two + "\n  ]\n}", "\n", "+" + one},
	"cut pretty":             {"!{\n  \"l\": [\n    " + two + ",", "\n", "+{\n  \"a\": 1\n}"},
	"pretty without start":   {"+" + one, "\n  ", "!\"l\": [\n    " + two + "\n  ]\n}", "\n", "+" + three},
	"broken pretty element":  {"[\n  ", "!{\n    \"l\":\n      " + one + ",\n      " + two + "\n    ]\n  }", ",\n  ", "+" + three, "\n]"},
	"broken without indent":  {"!{\n\"a\": x,\n\"l\": [\n{\n\"b\": 1\n},\n" + two + "\n]\n}", "\n", "+" + one},
	"broken wrapper":         {"!{\"l\":[\n" + one + ",\n{\"a\":x},\n" + two + "\n]}", "\n", "+" + three},
}

func assemble(pieces []string) (input string, want []string, offsets []int64) {
	for _, piece := range pieces {
		if piece[0] == '+' || piece[0] == '!' {
			want, offsets = append(want, strings.TrimPrefix(piece, "+")), append(offsets, int64(len(input)))
			piece = piece[1:]
		}
		input += piece
	}
	return input, want, offsets
}

func TestLayouts(t *testing.T) {
	for name, pieces := range layouts {
		t.Run(name, func(t *testing.T) {
			input, want, offsets := assemble(pieces)
			res := checkInvariant(t, input)
			if got := res.brief(); !slices.Equal(got, want) {
				t.Fatalf("%q gives\n%q, want\n%q", input, got, want)
			}
			for i, o := range res.records {
				if o.offset != offsets[i] {
					t.Errorf("record %d is at offset %d, want %d", i, o.offset, offsets[i])
				}
			}
		})
	}
}

// checkInvariant reads the input in every way, and checks that the results are
// the same, are where they claim to be, and leave out only punctuation.
func checkInvariant(t *testing.T, input string) result {
	t.Helper()
	want := read(t, input)
	for _, way := range []struct {
		readSize int
		opts     codecs.ReadOptions
	}{{1, codecs.ReadOptions{Live: true}}, {23, codecs.ReadOptions{Live: true, BatchSize: 3}}, {4096, codecs.ReadOptions{BatchSize: 1}}, {7, codecs.ReadOptions{BatchSize: 2}}} {
		got, size, err := readFile(t, dribble{strings.NewReader(input), way.readSize}, way.opts)
		if err != nil || !reflect.DeepEqual(got, want) || (size != len(input) && !isUTF16(input)) {
			t.Fatalf("%q read with %+v gives %d bytes, %v,\n%+v, want\n%+v", input, way, size, err, got, want)
		}
	}
	var message result
	message.add(decodeMessages(t, fileDecoder, input))
	if !reflect.DeepEqual(message.records, want.records) {
		t.Fatalf("%q as a message gives\n%+v, want\n%+v", input, message, want)
	}
	if isUTF16(input) {
		return want
	}
	end := int64(0)
	for _, o := range append(want.records, outcome{offset: int64(len(input))}) {
		before := strings.ReplaceAll(input[:o.offset], "\r\n", "\n")
		line := int64(1 + strings.Count(before, "\n") + strings.Count(before, "\r"))
		if strings.Trim(input[end:o.offset], "[], \t\r\n\ufeff") != "" || !strings.HasPrefix(input[o.offset:], o.raw) || (o.line != line && o.line != 0) {
			t.Fatalf("%q: bytes are lost before %+v, or it is misplaced", input, o)
		}
		end = o.offset + int64(len(o.raw))
	}
	return want
}

func isUTF16(input string) bool {
	return strings.HasPrefix(input, "\xff\xfe") || strings.HasPrefix(input, "\xfe\xff")
}

func indented(records [][]byte, prefix, indent string) [][]byte {
	pretty := make([][]byte, len(records))
	for i, record := range records {
		var buf bytes.Buffer
		must(0, stdjson.Indent(&buf, record, prefix, indent))
		pretty[i] = buf.Bytes()
	}
	return pretty
}

func TestResultsDependOnTheInputAlone(t *testing.T) {
	for seed := range uint64(400) {
		g := newGenerator(seed)
		input, count := "", 0
		for range 1 + g.IntN(3) {
			records := g.records(1+g.IntN(5), 1)
			count += len(records)
			input += g.pick(join(records, "\n"), join(records, "\n"), join(records, ""), "["+join(records, ",")+"]", "[\n"+join(records, ",\n")+"\n]",
				join(indented(records, "", " "), "\n"), join(indented(records, "", ""), "\n"), "[\n "+join(indented(records, " ", " "), ",\n ")+"\n]") + g.pick("\n", "\n\n", "")
		}
		input = strings.ReplaceAll(input, "\n", g.pick("\n", "\r\n", "\r"))
		if res := read(t, input); len(res.records) != count || slices.ContainsFunc(res.records, func(o outcome) bool { return o.reason != "" }) {
			t.Fatalf("%q gives %+v, want %d good records", input, res, count)
		}
		for range g.IntN(4) {
			input = g.damage(input+" ", "{}[]\",:\n\r x") + g.pick("", "\n"+one+"\n"+two)
		}
		checkInvariant(t, input)
	}
}

func TestACutAnywhereCostsOneLine(t *testing.T) {
	record := `{"a":"x\"\u00e9","l":[{"b":[1.5e3,{}]},{"b":null}], "n":{"b":true},"z":-1}`
	for cut := 1; cut < len(record); cut++ {
		for _, lines := range [][]string{{one, "!" + record[:cut], two}, {"!" + record[:cut], one, two}} {
			if got := read(t, strings.ReplaceAll(strings.Join(lines, "\n"), "!", "")).brief(); !slices.Equal(got, lines) {
				t.Errorf("got %q, want %q", got, lines)
			}
		}
	}
}

func TestDamageNeverFreesANestedObject(t *testing.T) {
	record := []byte(`{"a":1,"l":[{"inner":1},{"inner":{"inner":"x"}}],"n":{"inner":[{"inner":2}]},"z":"x"}`)
	good := []byte(one)
	for _, layout := range []struct{ open, separator, close, prefix, indent string }{
		{"", "\n", "", "", ""}, {"[", ",", "]", "", ""}, {"[\n", ",\n", "\n]", "", ""}, {"", "\n", "", "", "  "}, {"[\n  ", ",\n  ", "\n]", "  ", "  "},
	} {
		records := [][]byte{good, record, good}
		if layout.indent != "" {
			records = indented(records, layout.prefix, layout.indent)
		}
		for i, whole := 0, records[1]; i < len(whole); i++ {
			records[1] = slices.Delete(slices.Clone(whole), i, i+1)
			input := layout.open + join(records, layout.separator) + layout.close
			got := read(t, input).brief()
			nested := slices.ContainsFunc(got, func(raw string) bool {
				return raw[0] == '{' && strings.HasPrefix(strings.TrimLeft(raw, "{ \n"), `"inner`)
			})
			// On a single line, nothing shows where an array without its ']' ends.
			hopeless := layout.separator == "," && whole[i] == ']'
			if nested || got[0] != string(records[0]) || (got[len(got)-1] != string(records[2]) && !hopeless) {
				t.Errorf("%q gives %q", input, got)
			}
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, pieces := range layouts {
		input, _, _ := assemble(pieces)
		f.Add(input)
	}
	f.Add(one + "\n" + one + "[" + two + "\n" + three + "\n")
	f.Fuzz(func(t *testing.T, input string) { checkInvariant(t, input) })
}

func TestReasons(t *testing.T) {
	for input, want := range map[string]string{
		one + "\n{\"a\":\n" + two: "the record is cut off at line 2, column 6: expected a value",
		"{\n  \"a\": 1,\n}":       "unexpected '}' at line 3, column 1: expected a key in double quotes",
		"[" + one + `,{"a" 1}]`:   "unexpected '1' at line 1, column 15: expected ':'",
		"{\"a\":\"\x1b\"}":        `unexpected '\x1b' at line 1, column 7: expected the string to be closed, or an escape`,
		one + " x":                "unexpected 'x' at line 1, column 9: expected the end of the record",
		"\x80":                    "a record must be a JSON object: found byte 0x80 at line 1, column 1",
		"[" + one + "\n":          "the array ends without its ']' at line 1, column 9",
	} {
		bad := slices.DeleteFunc(read(t, input).records, func(o outcome) bool { return o.reason == "" })
		if len(bad) != 1 || bad[0].reason != want || bad[0].code != "MALFORMED_JSON" {
			t.Errorf("%q gives %+v, want %q", input, bad, want)
		}
	}
}

func TestBlankLinesAreCountedBetweenRecords(t *testing.T) {
	if got := read(t, "\n"+one+"\r\n \r\n{\n\n}\n{\"a\":\n\n"+two+"\n\n").skipped; got != 4 {
		t.Errorf("skipped %d, want 4", got)
	}
}

func toUTF16(text string, bigEndian bool) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		if bigEndian {
			unit = unit<<8 | unit>>8
		}
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestUTF16(t *testing.T) {
	for _, bigEndian := range []bool{false, true} {
		got := checkInvariant(t, toUTF16("{\"a\":\"é😀\"}\r\n"+two+"\r\n", bigEndian)+toUTF16(three, bigEndian)).records
		want := []outcome{{raw: `{"a":"é😀"}`, line: 1, offset: 2}, {raw: two, line: 2, offset: 28}, {raw: three, line: 3, offset: 48}}
		if !slices.Equal(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestFilesLargerThanABuffer(t *testing.T) {
	records := newGenerator(3).records(12000, 2)
	records[5000] = []byte(`{"a":"` + strings.Repeat("long", 1<<19) + `"}`)
	for _, input := range []string{join(records, "\n"), join(records, ""), "[" + join(records, ",") + "]"} {
		for _, opts := range []codecs.ReadOptions{{}, {BatchSize: 700, Live: true}} {
			res, size, err := readFile(t, dribble{strings.NewReader(input), 100_000}, opts)
			if err != nil || size != len(input) || !slices.EqualFunc(res.records, records, func(o outcome, want []byte) bool {
				return o.reason == "" && o.raw == string(want) && strings.HasPrefix(input[o.offset:], o.raw)
			}) {
				t.Errorf("%+v: %d records in %d bytes, %v", opts, len(res.records), size, err)
			}
		}
	}
}

func TestChunksKeepToTheBatchSizeAndOutliveTheReader(t *testing.T) {
	for _, input := range []string{strings.Repeat(one+"\n", 10), strings.Repeat(one+one+"\n", 5), "[" + strings.Repeat(one+",", 9) + one + "]"} {
		r := must(json.Format{}.Open(t.Context(), codecs.File{Stream: strings.NewReader(input)}, codecs.ReadOptions{BatchSize: 4}))
		chunks := []*codecs.Chunk{must(r.Next(t.Context())), must(r.Next(t.Context())), must(r.Next(t.Context()))}
		must(0, r.Close())
		read(t, strings.Repeat("x", 100))
		for i, want := range []int64{4, 4, 2} {
			if got := must(fileDecoder.Decode(t.Context(), chunks[i])).Columns.NumRows(); got != want {
				t.Errorf("%q: chunk %d has %d rows, want %d", input, i, got, want)
			}
		}
	}
}

func TestLiveHandsOverRecordsAsTheyArrive(t *testing.T) {
	// A read that waits for more is a deadlock, which fails the test.
	synctest.Test(t, func(t *testing.T) {
		in, out := io.Pipe()
		r := must(json.Format{}.Open(t.Context(), codecs.File{Stream: in}, codecs.ReadOptions{Live: true}))
		for _, text := range []string{one + "\n", two + "\r", "{\"a\":x}\n", "{\n \"a\": 1\n}\n", `{"a":"` + strings.Repeat("x", 3<<20) + "\"}\n", "[" + one + ","} {
			go func() { must(out.Write([]byte(text))) }()
			if got := must(fileDecoder.Decode(t.Context(), must(r.Next(t.Context())))).Records(); got != 1 {
				t.Errorf("%.20q gives %d records", text, got)
			}
		}
	})
}

func TestRecordsComeBeforeAReadError(t *testing.T) {
	fault := errors.New("disk fault")
	res, _, err := readFile(t, io.MultiReader(strings.NewReader(one+"\n"+`{"a"`), iotest.ErrReader(fault)), codecs.ReadOptions{})
	if want := []string{one, `!{"a"`}; !errors.Is(err, fault) || !slices.Equal(res.brief(), want) {
		t.Errorf("got %q, %v", res.brief(), err)
	}
}

func TestDepthLimit(t *testing.T) {
	nest := func(depth int) string {
		return `{"l":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	for _, depth := range []int{codecs.MaxDepth + 1, 50 * codecs.MaxDepth} {
		got := read(t, "["+nest(codecs.MaxDepth)+","+nest(depth)+","+one+"]").records
		if len(got) != 3 || got[0].reason != "" || !strings.Contains(got[1].reason, "limit of 10000") || got[2].raw != one {
			t.Errorf("depth %d gives %.80v", depth, got)
		}
	}
}

// filler is an endless run of one letter.
type filler struct{ largestRead int }

func (f *filler) Read(p []byte) (int, error) {
	f.largestRead = max(f.largestRead, cap(p))
	for done := copy(p, "x"); done < len(p); done *= 2 {
		copy(p[done:], p[:done])
	}
	return len(p), nil
}

func TestSizeLimit(t *testing.T) {
	const size = codecs.MaxRecordBytes + 20<<20
	var long filler
	res, _, err := readFile(t, io.MultiReader(strings.NewReader(one+"\n"+`{"a":"`), io.LimitReader(&long, size), strings.NewReader("\"}\n"+two)), codecs.ReadOptions{})
	got := res.records
	if err != nil || len(got) != 3 || !got[1].truncated || got[1].code != "RECORD_TOO_LARGE" || !strings.HasPrefix(got[1].raw, `{"a":"xx`) ||
		got[2] != (outcome{raw: two, line: 3, offset: size + 17}) {
		t.Errorf("got %.80v, %v", got, err)
	}
	if long.largestRead > codecs.MaxRecordBytes {
		t.Errorf("the buffer grew to offer %d bytes", long.largestRead)
	}
}
