package csv_test

import (
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/csv"
)

type tableCase struct {
	opts        csv.Options
	views, text string
	want        []string
}

func checkTables(t *testing.T, cases []tableCase) {
	t.Helper()
	for _, c := range cases {
		check(t, c.text, read(t, c.opts, c.views, c.text), c.want...)
		sameWithoutVectors(t, c.opts, c.views, c.text)
	}
}

func TestEncodingsAreDeclaredAndNeverGuessed(t *testing.T) {
	const lodz = "city,n\n\xa3\xf3d\x9f,1\nOslo,2\n"
	var none csv.Options
	checkTables(t, []tableCase{
		{none, "city", lodz, []string{"!csv_encoding", "'Oslo'"}},
		{none, "city", "\ufeff" + lodz, []string{"!csv_encoding", "'Oslo'"}},
		{none, "n:number", lodz, []string{"1", "2"}},
		{csv.Options{Encoding: "windows-1250"}, "city", lodz, []string{"'Łódź'", "'Oslo'"}},
		{csv.Options{Encoding: "shift_jis"}, "city", "city,n\n\x93\x8c,\xff\n\xff,2\n", []string{"'東'", "!csv_encoding"}},
		{none, "city", "city\n\ufffd\n", []string{"'\ufffd'"}},
		{none, "city", toUTF16("\ufeffcity\n", false) + "\x00\xd8\n\x00", []string{"!csv_encoding"}},
		{none, "city", toUTF16("city,n\nOslo,1\n", false), []string{"error csv_encoding"}},
		{csv.Options{Columns: []string{"city"}}, "city", toUTF16("Oslo\n", true), []string{"error csv_encoding"}},
		{csv.Options{Encoding: "utf-16le"}, "city", toUTF16("city,n\nOslo,1\n", false), []string{"'Oslo'"}},
		{none, "straße", "stra\xdfe,n\nx,1\n", []string{"error csv_encoding"}},
		{none, "card_number", "card\xa0number,n\nx,1\n", []string{"error csv_encoding"}},
		{none, "n absent", "stra\xdfe,n\nx,1\n", []string{"'1' null"}},
	})
	for _, req := range []codecs.Request{{Views: views("n"), Keep: []string{"city"}}, {Views: views("n"), KeepAll: true}} {
		check(t, "printed", decodeMessages(t, must(must(csv.NewFormat(none)).NewDecoder(req)), lodz), "!csv_encoding", "'2'")
	}
}

func TestNullsOfDatabases(t *testing.T) {
	res := read(t, csv.Options{}, "a b:number", "a,b\n\\N,NULL\n NULL ,\\N\nNA,1\n\"NULL\",2\nNULLS,3\n")
	check(t, "nulls", res, "null null", "null null", "'NA' 1", "'NULL' 2", "'NULLS' 3")
	check(t, "other views", read(t, csv.Options{}, "a:time b:bool c:null m:null", "a,b,c,m.x\nNULL,\\N,NULL,NULL\n"), "null null null null")
	if want := `{"a":null,"b":null}`; res.json[0] != want || res.json[1] != want {
		t.Errorf("they print as %q", res.json[:2])
	}
}

func TestQuotesBetweenTabs(t *testing.T) {
	const stray = "a\tb\n\"big\t1\ndesk\t5000\n27\"\t2\n"
	var none csv.Options
	checkTables(t, []tableCase{
		{none, "a b", stray, []string{`'"big' '1'`, "'desk' '5000'", `'27"' '2'`}},
		{none, "a b", strings.ReplaceAll(stray, "\t", "|"), []string{`'"big' '1'`, "'desk' '5000'", `'27"' '2'`}},
		{none, "a b", "a\tb\r\n1\t\"big\r\n\r\n2\t27\"\r\n", []string{`'1' '"big'`, `'2' '27"'`}},
		{none, "a b", "a\tb\n\"Al\" Y\t\"x\"\n\"open\t2\n", []string{`'"Al" Y' 'x'`, `'"open' '2'`}},
		{none, "a b", "a\tb\n1\t\"two\nlines\"\n\"x\ny\"\t\"p\tq\"\n", []string{"'1' 'two\nlines'", "'x\ny' 'p\tq'"}},
		{none, "a b", "a\tb\n1\t\"fault\n\tat main\"\n2\tx\n", []string{"!csv_escape", "'2' 'x'"}},
		{none, "a b", "a\tb\n0\t0\n\"big\t1\nshort\n27\"\t2\n", []string{"'0' '0'", "!csv_escape"}},
		{csv.Options{Escape: "quote"}, "b", stray, []string{"'2'"}},
		{csv.Options{Escape: "none"}, "a", "a,b\n\"x\",1\n", []string{`'"x"'`}},
	})
}

func TestBackslashEscapes(t *testing.T) {
	const dump = "a\tb\nx\\ty\\n\t\\N\nC:\\\\N\t\"1\"\n"
	escapes := csv.Options{Escape: "backslash"}
	checkTables(t, []tableCase{
		{escapes, "a b", dump + "\\.\n", []string{"'x\ty\n' null", `'C:\N' '"1"'`}},
		{escapes, "a b", "a\tb\nx\\\ty\\\nz\t\\\\\n1\t2", []string{"'x\ty\nz' '\\'", "'1' '2'"}},
		{escapes, "a b", "a,b\n\"x,\\\"y\\\"\",\\N\np\\,q,\"1\\\n2\"\n\"open,1\n", []string{`'x,"y"' null`, "'p,q' '1\n2'", "!line 5"}},
		{csv.Options{}, "a", dump, []string{"!csv_escape backslash", "!csv_escape backslash"}},
		{csv.Options{}, "a", "a\tb\nC:\\temp\\new\t1\n", []string{`'C:\temp\new'`}},
		{csv.Options{}, "a", "a,b\n\"x \\\"y\\\"\",1\n", []string{"!csv_escape backslash"}},
	})
}

func TestRowOfTotals(t *testing.T) {
	const table = "a,b,c\nx,1,2\n"
	const three = table + "y,1,-1.9\nz,1,1000.2\n"
	var none csv.Options
	checkTables(t, []tableCase{
		{none, "a", table + "Total,1,2", []string{"'x'", "!csv_totals"}},
		{none, "a", table + ",\"Grand Total:\",\"$1,200.50\"\r\n,,\r\n", []string{"'x'", "!csv_totals"}},
		{none, "a", table + "SUMME,,12 EUR\nMade by hand\n", []string{"'x'", "!csv_totals", "!only 1"}},
		{csv.Options{Totals: "skip"}, "a", table + "Total,1,2\n", []string{"'x'"}},
		{csv.Options{Totals: "keep"}, "a", table + "Total,1,2\n", []string{"'x'", "'Total'"}},
		{none, "a", table + "Total,1,2\ny,3,4\n", []string{"'x'", "'Total'", "'y'"}},
		{none, "a", table + "Total,Paris,60\n", []string{"'x'", "'Total'"}},
		{none, "a", table + "Total,2026-01-02,60\n", []string{"'x'", "'Total'"}},
		{none, "a", table + "Total Wine,1,60\n", []string{"'x'", "'Total Wine'"}},
		{none, "a", "a,b\nTotal,60\n", []string{"'Total'"}},
		{none, "a", three + ",,\"$1,000.30\"\nMade by hand\n", []string{"'x'", "'y'", "'z'", "!csv_totals", "!only 1"}},
		{none, "a", three + "Total (3 rows),all,1000.3\n", []string{"'x'", "'y'", "'z'", "!csv_totals"}},
		{none, "a", "a;b\nx;1,5\ny;2\nz;3\n\"\";6,5\n", []string{"'x'", "'y'", "'z'", "!csv_totals"}},
		{csv.Options{Totals: "skip"}, "a", three + ",,1000.3\n", []string{"'x'", "'y'", "'z'"}},
		{csv.Options{Totals: "keep"}, "a", three + ",,1000.3\n", []string{"'x'", "'y'", "'z'", "null"}},
		{none, "a", three + ",,1000.4\n", []string{"'x'", "'y'", "'z'", "null"}},
		{none, "a", three + ",,1000.3\nw,1,1\n", []string{"'x'", "'y'", "'z'", "null", "'w'"}},
		{none, "a", "a,n\nx,1\ny,2\n,3\n", []string{"'x'", "'y'", "null"}},
	})
}

var zeekLog = "#separator \\x09\n" + strings.ReplaceAll(`#set_separator ,
#empty_field (empty)
#unset_field -
#path http
#fields ts id.orig_h name amount local tags
#types time addr string count bool set[string]
1767348000.123456 192.0.2.7 "a\x09b\\ 12 T x,y\x2cz
1767348001.000000 192.0.2.8 (empty) - F (empty)
1767348002.500000 192.0.2.9 \xff 0 - -
#close 2026-01-02-10-00-03
`, " ", "\t")

func TestZeekLogs(t *testing.T) {
	var none csv.Options
	checkTables(t, []tableCase{
		{none, "ts:time id.orig_h name amount:number local:bool", zeekLog, []string{
			"'2026-01-02T10:00:00.123456Z' '192.0.2.7' '\"a\tb\\' 12 true",
			"'2026-01-02T10:00:01Z' '192.0.2.8' '' null false",
			`'2026-01-02T10:00:02.5Z' '192.0.2.9' '\xff' 0 null`,
		}},
		{none, "tags:list", zeekLog, []string{"[{'x' null} {'y,z' null}]", "[]", "null"}},
		{none, "local", zeekLog + zeekLog, []string{"'T'", "'F'", "null", "'T'", "'F'", "null"}},
		{none, "local", zeekLog + "#fields\tother\n1\n", []string{"'T'", "'F'", "null", "error line 12"}},
		{none, "a", "#separator \\x09\n1\t2\n", []string{"error no #fields"}},
	})
	want := `{"ts":1767348000.123456,"id.orig_h":"192.0.2.7","name":"\"a\tb\\","amount":12,"local":true,"tags":["x","y,z"]}`
	if got := read(t, none, "", zeekLog).json[0]; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	d := must(must(csv.NewFormat(none)).NewDecoder(codecs.Request{Views: views("amount:number")}))
	check(t, "messages", decodeMessages(t, d, zeekLog, "amount,b\n1,2"), "12", "null", "0", "1")
}
