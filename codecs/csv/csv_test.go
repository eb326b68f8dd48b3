package csv_test

import (
	"bytes"
	stdcsv "encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/csv"
)

const clean = "card_number,name,amount\n0042,Zoë,1234.5\n7,,-2.25\n"

var forms = []string{
	clean,
	"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
	strings.ReplaceAll(clean, "\n", "\r"),
	strings.TrimSpace(clean),
	toUTF16("\ufeff"+strings.ReplaceAll(clean, ",", "\t"), false),
	toUTF16("\ufeff"+clean, true),
	strings.ReplaceAll(clean, ",", "|"),
	strings.ReplaceAll(clean, ",", " , "),
	strings.ReplaceAll(clean, "\n", ",,\n"),
	"sep=:\n" + strings.ReplaceAll(clean, ",", ":"),
	"card_number;name;amount\n0042;Zoë;1.234,5\n7;;-2,25\n",
	"card_number;name;amount\n0042;Zoë;1\u00a0234,5\n7;;-2,25\n",
	"card_number,name,amount\n0042,Zoë,\"1.234,5\"\n7,,\"-2,25\"\n",
	"Card Number, NAME ,Amount\n=\"0042\",\"Zoë\",\"1,234.5\"\n\"=\"\"7\"\"\",,-225e-2\n",
	"card_number,name,amount\n0042,Zoë,1234.5,\n7,,-2.25,\n",
	"Payments, by card\n\n" + clean + "\n , ,\n\x1a",
	"Payments\n" + clean,
	"Payments,,\nExported,2024-01-31,\n,,\n" + clean,
	"Report\ncard_number,name,amount\n0042,Zoë,1234.5\nReport\n\ufeffCard Number,Name,\"Amount\"\n7,,-2.25\n",
}

func TestFormsReadLikeTheCleanFile(t *testing.T) {
	for _, form := range forms {
		check(t, form, read(t, csv.Options{}, "card_number name amount:number", form), "'0042' 'Zoë' 1234.5", "'7' null -2.25")
		if !csv.Resembles([]byte(form)) {
			t.Errorf("%q does not resemble CSV", form)
		}
	}
	if skipped := read(t, csv.Options{}, "name", "Title\n\n"+clean+",,\n").skipped; skipped != 3 {
		t.Errorf("%d lines skipped; want the title and the two empty rows", skipped)
	}
	for _, other := range []string{"", `{"a":1,"b":2}` + "\n" + `{"a":1,"b":2}`, "one line, of prose\nand another\nand more\n", "1,2\n3,4\n"} {
		if csv.Resembles([]byte(other)) {
			t.Errorf("%q resembles CSV", other)
		}
	}
}

func TestTables(t *testing.T) {
	var none csv.Options
	for _, c := range []struct {
		opts        csv.Options
		views, text string
		want        []string
	}{
		{none, "a b", "", nil},
		{none, "a b", "a,b", nil},
		{none, "a b", "a,b\n,\"\"\n\" x \",\"1\r\n\"\"2\"\"\"\n", []string{"null ''", "' x ' '1\r\n\"2\"'"}},
		{none, "a b", "a,b\n1\n1,2,3\n1,2,\n3,4\n", []string{"!line 2: the row has cells for only 1", "!line 3", "!line 4", "'3' '4'"}},
		{none, "a b", "a,b\n1,\"x\n2,y\n3,\"z\"\n4,5\"\n6,7\n8,\"", []string{"!line 2: column 2 opens", "'2' 'y'", "'3' 'z'", "!line 5: column 2 holds a stray", "'6' '7'", "!line 7"}},
		{none, "a b", "a,b\n\"x,1\n2,y\n3,z\"\n", []string{"!line 2", "'2' 'y'", "!line 4"}},
		{none, "a b", "a,b\n1,2\nb,a\n3,4\n", []string{"'1' '2'", "error line 3 repeats the header"}},
		{none, "a b", "a,b\na,a\n", []string{"'a' 'a'"}},
		{none, "a", "a\na\n\nb;c\n", []string{"'a'", "'b;c'"}},
		{none, "a", "A,a\n1,2\n", []string{"'2'"}},
		{none, "a_b", "A B,a-b\n1,2\n", []string{"error column 2"}},
		{none, "a", "a,a\n1,2\n", []string{"error column 2"}},
		{none, "a", "a,b;c\n1,2;3\n", []string{"error csv_separator"}},
		{none, "a", "a b\n1 2\n", []string{"error csv_separator"}},
		{csv.Options{Separator: ";"}, "c", "a,b;c\n1,2;3\n", []string{"'3'"}},
		{none, "a", "1,2\n3,4\n", []string{"error csv_columns"}},
		{csv.Options{Columns: []string{"a", "b"}}, "a", "1;2\n3;4\n", []string{"'1'", "'3'"}},
		{csv.Options{Columns: []string{"a", "b"}, HeaderRow: 1}, "a", "x,y\n3,4\n", []string{"'3'"}},
		{none, "a", "by,me\na,b\n3,4\n", []string{"error csv_header_row"}},
		{csv.Options{HeaderRow: 2}, "a", "by,me\na,b\n3,4\n", []string{"'3'"}},
		{csv.Options{HeaderRow: 9}, "a", "a,b\n", []string{"error line 9"}},
		{none, "a", "a,b\n\xcf\xf0\xe8\xe2\xe5\xf2,1\n", []string{"!csv_encoding"}},
		{csv.Options{Encoding: "windows-1251"}, "a", "a,b\n\xcf\xf0\xe8\xe2\xe5\xf2,1\n", []string{"'Привет'"}},
		{none, "a", "PK\x03\x04", []string{"error workbook"}},
		{none, "m:null", "m.a,m.b,c\n,1,1\n,,1\n", []string{"{}", "null"}},
		{none, "a a:number a:bool", "a\n0042\nTRUE\nx\n", []string{"42 '0042'", "true 'TRUE'", "'x' 'x'"}},
		{none, "a:list", "a\n\"[1,{\"\"p\"\":{\"\"q\"\":\"\"x\"\"}},null]\"\n[]\n[x\n", []string{"[{1 null} {{} 'x'} {null null}]", "[]", "'[x'"}},

		{none, "a:number", "a,b\n\"1,234\",x\n", []string{"!csv_decimal"}},
		{none, "a:number", "a,b\n\"1,234\",x\n0.5,x\n", []string{"1234", "0.5"}},
		{none, "a:number", "a,b\n1.234,x\n\"0,5\",x\n", []string{"1.234", "!csv_decimal"}},
		{none, "a:number", "a;b\n1.234;x\n", []string{"!csv_decimal"}},
		{none, "a:number", "a;b\n1.234;x\n1,234;x\n0,5;x\n", []string{"1234", "1.234", "0.5"}},
		{none, "a:number", "a;b\n1.234;x\n0.5;x\n0,5;x\n", []string{"!csv_decimal", "0.5", "0.5"}},
		{none, "a:number", "a\tb\n1.234\tx\n", []string{"1.234"}},
		{none, "a:number", "a\tb\n1.234\t0,5\n", []string{"1234"}},
		{csv.Options{Decimal: ","}, "a:number", "a;b\n1.234;x\n1.5;x\n", []string{"1234", "!csv_decimal"}},
		{none, "a:time", "a\n01/02/2024\n", []string{"!csv_date_order"}},
		{none, "a:time", "a\n01/02/2024\n1/13/2024\n", []string{"'2024-01-02'", "'2024-01-13'"}},
		{none, "a:time", "a\n45292\n", []string{"!csv_date_order"}},
		{csv.Options{DateOrder: "dmy"}, "a:time", "a\n01/02/2024\n1/13/2024\n45292.5\n45292\n", []string{"'2024-02-01'", "!csv_date_order", "'2024-01-01T12:00:00'", "'2024-01-01'"}},
	} {
		check(t, c.text, read(t, c.opts, c.views, c.text), c.want...)
	}
}

func TestValues(t *testing.T) {
	for view, cases := range map[string]map[string]string{
		"a:number": {
			"18446744073709551615": "18446744073709551615", "-9223372036854775808": "-9223372036854775808", "9007199254740993": "9007199254740993",
			"0.1": "0.1", "+.5": "0.5", "1.5E+3": "1500", "0.30000000000000004": "0.30000000000000004", " 12 ": "12", "\u22125": "-5",
			"1,23,456.5": "123456.5", "1'234": "1234", "NaN": "NaN", "": "null",
			"1,2,3": "'1,2,3'", "192.168.100.200": "'192.168.100.200'", "-": "'-'", ".": "'.'", "1e": "'1e'", "12 kg": "'12 kg'",
		},
		"a:time": {
			"2024-01-31": "'2024-01-31'", "2024/1/31 9:05": "'2024-01-31T09:05:00'", "01.02.2024": "'2024-02-01'",
			"2024-01-31T10:00:00.1239+05:30": "'2024-01-31T10:00:00.1239+05:30'", " 2024-01-31 10:00+01": "'2024-01-31 10:00+01'",
			"31-Jan-24": "'2024-01-31'", "January 31, 2024 12:30 AM": "'2024-01-31T00:30:00'", "1/31/24 1:00:00 PM": "'2024-01-31T13:00:00'",
			"2024-01-31 9:05": "'2024-01-31T09:05:00'", "2024-01-31 03:00 PM": "'2024-01-31T15:00:00'", "2024-1-31": "'2024-01-31'",
			"31.01.2024 10:00:00,1239 -0130": "'2024-01-31T10:00:00.1239-01:30'", "31.01.2024 00:00 UTC": "'2024-01-31T00:00:00+00:00'",
			"123": "123", "2023-02-29": "'2023-02-29'", "2024-01-31 25:00": "'2024-01-31 25:00'", "2024-01-31 10:00 EST": "'2024-01-31 10:00 EST'",
		},
		"a:bool": {"True": "true", "FALSE": "false", "WAHR": "true", "yes": "'yes'"},
	} {
		for text, want := range cases {
			check(t, text, read(t, csv.Options{}, view, "a,b\n\""+text+"\",x\n"), want)
		}
	}
}

func TestPrintingAndPlaces(t *testing.T) {
	d := must(must(csv.NewFormat(csv.Options{})).NewDecoder(codecs.Request{Views: views("a a:number"), Keep: []string{"a", "m", "missing"}}))
	b := must(d.Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{nil, []byte("A,m.x,,d,d,f,g\r\n\r\n1.50,0042,\"7\",true,TRUE,,1.50e3x")}}))
	got := must(b.Rows.AppendJSON(nil, 0))
	for field := range 3 {
		got = must(b.Rows.AppendKept(append(got, ' '), 0, field))
	}
	if want := `{"A":1.50,"m.x":"0042","column_3":"7","d":true,"d_5":true,"f":null,"g":"1.50e3x"} 1.50 {"x":"0042"} null`; string(got) != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if place := b.Rows.Place(0); place != (codecs.Place{Message: 1, Line: 3, Offset: 18}) || b.Skipped != 2 {
		t.Errorf("place %+v, %d skipped", place, b.Skipped)
	}
	schema := b.Columns.Schema()
	if view, _ := schema.Field(1).Metadata.GetValue("sluice.view"); view != "text" || schema.Field(1).Name != "a" || schema.Field(0).HasMetadata() {
		t.Errorf("schema %v", schema)
	}
}

func TestCellsPrintAsRulesReadThem(t *testing.T) {
	comma, none := csv.Options{Decimal: ","}, csv.Options{}
	for _, c := range []struct {
		options     csv.Options
		cells, want string
	}{
		{comma, `2.000|12,5|"1.500"|1 234|1.5|0042|"7"|+46 123`, `2000|12.5|1500|1234|"1.5"|"0042"|"7"|"+46 123"`},
		{none, `2.000|12,5|555 123`, `2000|12.5|"555 123"`},
		{none, `2.000|1.50|"1.5"`, `2.000|1.50|"1.5"`},
		{none, `2.000`, `"2.000"`},
		{none, `TRUE|False|"true"|Vero`, `true|false|"true"|"Vero"`},
		{none, "\"[1,\n \"\"a\"\"]\"|[]|[INFO]|01/02/2024", `[1,"a"]|[]|"[INFO]"|"01/02/2024"`},
		{csv.Options{DateOrder: "mdy"}, `01/02/2024|2/2/24 1:30 PM|13/01/2024|2024-01-31`, `"2024-01-02"|"2024-02-02T13:30:00"|"13/01/2024"|"2024-01-31"`},
	} {
		text := "k;v\nx;" + strings.ReplaceAll(c.cells, "|", "\nx;")
		want := `{"k":"x","v":` + strings.ReplaceAll(c.want, "|", `}{"k":"x","v":`) + "}"
		if got := strings.Join(read(t, c.options, "", text).json, ""); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
		d := must(must(csv.NewFormat(c.options)).NewDecoder(codecs.Request{Views: views("")}))
		if got := strings.Join(decodeMessages(t, d, text, "k;v\nx;0.5").json, ""); !strings.HasPrefix(got, want) {
			t.Errorf("as a message, got %s\nwant %s", got, want)
		}
	}
}

func TestHeaderIsDoubtedWithoutViews(t *testing.T) {
	for _, text := range []string{"1,2000\n2,3000\n", "Report,2024\nid,amount\n1,2\n"} {
		check(t, text, read(t, csv.Options{}, "", text), "error line 1 holds values")
	}
	check(t, "stated", read(t, csv.Options{HeaderRow: 1}, "", "land,2024\nSE,1\n"), "")
}

func TestMessages(t *testing.T) {
	req := codecs.Request{Views: views("a b:number")}
	d := must(must(csv.NewFormat(csv.Options{})).NewDecoder(req))
	check(t, "own headers", decodeMessages(t, d, "a,b\nx,1", "a,b\ny,2\n", "b;a\n3,5;z", "x,1", "", "a,b"), "'x' 1", "'y' 2", "'z' 3.5", "!csv_columns", "!csv_columns")
	d = must(must(csv.NewFormat(csv.Options{Columns: []string{"a", "b"}})).NewDecoder(req))
	check(t, "given columns", decodeMessages(t, d, "x,1", "y,2\nz,3\n", "x;4", "x", "a,b\nw,5"), "'x' 1", "'y' 2", "'z' 3", "'x' 4", "!only 1", "'w' 5")
}

func TestEvidenceFarIntoAFile(t *testing.T) {
	text := "a;b\n1.234;x\n" + strings.Repeat("1;"+strings.Repeat("x", 998)+"\n", 1200) + "0,5;é\n"
	file := codecs.File{Stream: strings.NewReader(text), Random: strings.NewReader(text), Size: int64(len(text))}
	res := readFile(t, csv.Options{}, "a:number b", file, codecs.ReadOptions{})
	check(t, "file", result{records: []string{res.records[0], res.records[1201]}}, "1234 'x'", "0.5 'é'")
	res = readFile(t, csv.Options{}, "a:number b", codecs.File{Stream: strings.NewReader(text)}, codecs.ReadOptions{})
	check(t, "pipe", result{records: []string{res.records[0], res.records[1201]}}, "!csv_decimal", "0.5 'é'")
}

func TestFailingStream(t *testing.T) {
	stream := io.MultiReader(strings.NewReader("a,b\n1,2\n3,4"), iotest.ErrReader(errors.New("disk fault")))
	check(t, "", readFile(t, csv.Options{}, "b", codecs.File{Stream: stream}, codecs.ReadOptions{}), "'2'", "!line 3", "error disk fault")
}

func TestLiveReaderDoesNotWait(t *testing.T) {
	in, out := io.Pipe()
	defer out.Close()
	r := must(must(csv.NewFormat(csv.Options{})).Open(t.Context(), codecs.File{Stream: in}, codecs.ReadOptions{Live: true}))
	for _, text := range []string{"a,b\n1,2\n", "3,\"4\n5\"\r"} {
		go func() { _, _ = io.WriteString(out, text) }()
		if chunk := must(r.Next(t.Context())); chunk.Bytes != len(text) {
			t.Errorf("the chunk of %q has %d bytes", text, chunk.Bytes)
		}
	}
}

func TestWhatTheStandardLibraryWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{",", ";", "\"", "\n", "\t", "|", "é", "x y", "1"}
	for _, separator := range ",;\t|" {
		var text bytes.Buffer
		w := stdcsv.NewWriter(&text)
		w.Comma = separator
		rows, want := [][]string{{"a", "b", "c"}}, []string{}
		for range 8000 {
			row := make([]string, 3)
			for i := range row {
				for range random.IntN(9) {
					row[i] += pieces[random.IntN(len(pieces))]
				}
				row[i] = "<" + row[i] + ">"
			}
			rows, want = append(rows, row), append(want, fmt.Sprintf("'%s' '%s' '%s'", row[0], row[1], row[2]))
		}
		if err := w.WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		if got := read(t, csv.Options{Escape: "quote"}, "a b c", text.String()); !slices.Equal(got.records, want) {
			t.Errorf("with %q, %d records differ from the %d written; error %q", separator, len(got.records), len(want), got.err)
		}
	}
}

func TestBadOptions(t *testing.T) {
	for key, opts := range map[string]csv.Options{
		"separator": {Separator: `"`}, "decimal": {Decimal: ";"}, "encoding": {Encoding: "morse"},
		"header_row": {HeaderRow: -1}, "columns": {Columns: []string{" "}}, "date_order": {DateOrder: "ymd"},
		"escape": {Escape: "caret"}, "totals": {Totals: "sum"},
	} {
		if _, err := csv.NewFormat(opts); err == nil || !strings.Contains(err.Error(), "csv_"+key) {
			t.Errorf("%+v: %v", opts, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, form := range forms {
		f.Add(form)
	}
	f.Add("amount,name\n1/2/2024 1:00 PM,\"[1,{\"\"p\"\":2}]\"\n\"x\ny\",true\n")
	f.Add(zeekLog)
	f.Add("name\tamount\n\"big\t\\N\na\\tb\t2\n27\"\t3\nTotal\t5\n")
	const list = "card_number amount:number amount:time name name:list name:bool"
	format := must(csv.NewFormat(csv.Options{}))
	d := must(format.NewDecoder(codecs.Request{Views: views(list)}))
	f.Fuzz(func(t *testing.T, text string) {
		for _, line := range append(read(t, csv.Options{}, list, text).json, decodeMessages(t, d, text).json...) {
			if !json.Valid([]byte(line)) {
				t.Fatalf("%q is not JSON", line)
			}
		}
		read(t, csv.Options{Columns: []string{"amount", "name"}}, list, text)
		sameWithoutVectors(t, csv.Options{}, list, text)
		csv.Resembles([]byte(text))
		sameWithoutVectors(t, csv.Options{Escape: "backslash"}, list, text)
		read(t, csv.Options{Separator: "tab", Escape: "none", Totals: "skip"}, list, text)
	})
}
