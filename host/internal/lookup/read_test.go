package lookup

import (
	"bytes"
	"encoding/csv"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"

	"github.com/sluice-rules/sluice/host/internal/match"
)

func file(src string) File { return File{Data: []byte(src)} }

func matches(s *Strings, value string) bool {
	found := []uint64{0}
	s.Match(found, []uint64{1}, match.Column{Offsets: []int32{0, int32(len(value))}, Data: []byte(value)}, nil)
	return found[0] == 1
}

func checkStrings(t *testing.T, f File, doubtLine int, want ...string) {
	t.Helper()
	s, doubts, problems := f.Strings()
	if problems != nil || s.Len() != len(want) || slices.ContainsFunc(want, func(v string) bool { return !matches(s, v) }) {
		t.Errorf("%q: problems %v, or the entries are not %q", f.Data, problems, want)
	}
	if (doubtLine > 0) != (len(doubts) > 0) || (doubtLine > 0 && doubts[0].Line != doubtLine) {
		t.Errorf("%q: doubts %v, want one on line %d", f.Data, doubts, doubtLine)
	}
}

func TestReadStrings(t *testing.T) {
	for src, want := range map[string][]string{
		"value":                                         nil,
		"value\na\nb\na":                                {"a", "b"},
		"value\nZu\u0308rich":                           {"Zu\u0308rich", "Zürich"},
		"value\ra\rvalue\r":                             {"a", "value"},
		"\ufeffnote, VALUE \r\nx, a b \r\n\r\n":         {"a b"},
		"id,value\n1\n2,\n3,\"\"\n4,d,,\n":              {"d"},
		"#,value\n#1,a\n#,value\n":                      {"a"},
		"\"Value\"\n \" a, \"\"b\"\" \" \n":             {`a, "b"`},
		"value\n\u00a0é\u200b\n\"\"\"\"\n":              {"é", `"`},
		"value\n=\"007\"\n\"=\"\"08\"\"\"\n\"1.2E+15\"": {"007", "08", "1.2E+15"},
		"Blocked cards\n\nValue\na\n":                   {"a"},
		"sep=:\nnote:value\n\"x\ny\":a,b\n:\n\xe9:z\n":  {"a,b", "z"},
		"\xff\xfev\x00a\x00l\x00u\x00e\x00\t\x00n\x00\n\x00\xe9\x00\t\x00b\x00":            {"é"},
		"value\n'0042\n'x'\n1001.0\n-7.00\n1.50\n1.0.0\n' OR 1\n":                          {"0042", "x", "1001", "-7", "1.50", "1.0.0", "' OR 1"},
		"# by hand\nvalue\n#tag\n# old\na.example # 2026, \"x\nStore #12\n\"a # b\" # c\n": {"#tag", "a.example", "Store #12", "a # b"},
	} {
		checkStrings(t, file(src), 0, want...)
	}
	for src, want := range map[string][]string{
		"name,note\nfirst,x\n#second,y\n": {"first", "#second"},
		"code;note\na;b\n":                {"a"},
		"tags\na|b\n":                     {"a|b"},
		"Country Code\nSE\nNO\n":          {"SE", "NO"},
		"localhost\na.example\n":          {"localhost", "a.example"},
		"Mexico City\nOslo\n":             {"Mexico City", "Oslo"},
		"al,stolen card\nbo,x\n":          {"al", "bo"},
		"SE\nNO\n":                        {"SE", "NO"},
		"alice\nbob\nvalue\n":             {"alice", "bob", "value"},
		"a.example,spam\n7.example,spam":  {"a.example", "7.example"},
		"4111\n":                          {"4111"},
	} {
		checkStrings(t, file(src), 1, want...)
	}
	checkStrings(t, file("a.example\n\nb.example;spam\n"), 3, "a.example", "b.example")
	for _, entry := range []string{"a.example // spam", "a@b.example ; left", "a.example#spam", "4111 (stolen)"} {
		checkStrings(t, file("value\n"+entry), 2, entry)
	}
	checkStrings(t, file("value\nalice # has left\n"), 2, "alice")
	checkStrings(t, File{Data: []byte("Report\nid;City\n7;\xa3\xf3d\x9f\n"), Column: "city", Encoding: charmap.Windows1250}, 0, "Łódź")
}

func TestValuesAreMendedAsEntriesAre(t *testing.T) {
	set, _, _ := file("value\n1001\n2002.0\n100\n").Strings()
	for value, want := range map[string]bool{
		"1001.0": true, "1001.00": true, "'1001": true, " 1001\u00a0": true, "2002": true, "2002.0": true, "100.0": true, "100": true,
		"1001.": false, "1001.01": false, "01001": false, "10010": false, "1": false, "": false,
	} {
		if matches(set, value) != want {
			t.Errorf("%q matches: %v", value, !want)
		}
	}
	if matches(NewStrings([]string{"1001"}), "1001.0") {
		t.Error("a list of literals mends a value")
	}
}

func TestListsWithCommentsAndNoHeader(t *testing.T) {
	for _, src := range []string{
		"#daily\n192.0.2.0/24\n#10.0.0.0/8\n198.51.100.0/24 # ticket 12, \"urgent\n",
		"; list\n192.0.2.0/24 ; SBL1\n; note\n198.51.100.0/24 ; SBL2\n",
		"192.0.2.0/24\t5\n198.51.100.0/24\t3\n",
		"network,why\n192.0.2.0/24,#12\n#10.0.0.0/8,old\nnetwork,why\n'198.51.100.0/24,x\n",
	} {
		set, problems := file(src).Networks(true)
		if problems != nil || !set.Contains6(netip.MustParseAddr("192.0.2.1")) || !set.Contains6(netip.MustParseAddr("198.51.100.1")) || set.Contains6(netip.MustParseAddr("10.0.0.1")) {
			t.Errorf("%q: problems %v, or other networks", src, problems)
		}
	}
	if _, problems := file("Blocked networks\n\n10.0.0.0/8,office\n").Networks(false); problems != nil {
		t.Errorf("a title is taken for a network: %v", problems)
	}
	if set, _ := file("fc00::/7\n# ours\n10.0.0.0/8,office\n").Networks(false); set == nil || !set.Contains6(netip.MustParseAddr("fc00::1")) {
		t.Error("a network above a wider row is taken for a title")
	}
	ints, problems := file("0\n1001.0\n'7 # why\n").Ints()
	if problems != nil || ints.Len() != 3 || !ints.Contains(0) || !ints.Contains(1001) || !ints.Contains(7) {
		t.Errorf("ints: %v, %+v", problems, ints)
	}
}

func TestReadIntsAndNetworks(t *testing.T) {
	ints, problems := file("id\n+7\n-9223372036854775808\n010\n\" 7\"\n").Ints()
	if problems != nil || ints.Len() != 3 || !ints.Contains(7) || !ints.Contains(10) || !ints.Contains(-1<<63) {
		t.Errorf("ints: %v, %+v", problems, ints)
	}
	networks, problems := file("why,CIDR\nx,10.1.2.3/8\ny,192.0.2.1\nz,2001:db8::1\n").Networks(false)
	if problems != nil {
		t.Fatal(problems)
	}
	for addr, want := range map[string]bool{"10.0.0.0": true, "192.0.2.1": true, "192.0.2.0": false, "2001:db8::1": true, "2001:db8::": false} {
		if networks.Contains6(netip.MustParseAddr(addr)) != want {
			t.Errorf("%s is %v", addr, !want)
		}
	}
}

// readers give whether there is a set, and the problems.
var readers = map[string]func([]byte) (bool, []Problem){
	"string": func(src []byte) (bool, []Problem) { s, _, p := File{Data: src}.Strings(); return s != nil, p },
	"int":    func(src []byte) (bool, []Problem) { s, p := File{Data: src}.Ints(); return s != nil, p },
	"cidr":   func(src []byte) (bool, []Problem) { s, p := File{Data: src}.Networks(false); return s != nil, p },
	"column": func(src []byte) (bool, []Problem) { s, p := File{Data: src, Column: "id"}.Ints(); return s != nil, p },
	"ipv4":   func(src []byte) (bool, []Problem) { s, p := File{Data: src}.Networks(true); return s != nil, p },
}

func TestReadProblems(t *testing.T) {
	for _, c := range []struct {
		kind, src string
		line      int
		want      string
	}{
		{"string", "", 1, "is empty"},
		{"string", "v\x00a\x00", 1, "encoding"},
		{"string", "value\ncaf\xe9\n", 2, "encoding"},
		{"string", "value\n1.23E+15\n", 2, "has rounded"},
		{"string", "value;n\n4,11111E+15;1\n", 2, "has rounded"},
		{"string", "value,Value\na,b\n", 1, "two columns"},
		{"string", "a,b;c\n1,2;3\n", 1, "sep=;"},
		{"string", "value\tnote\na\t\"big\nb\tx\nc\t27\n", 2, "not closed"},
		{"string", "value\tnote\na\t\"big\nb\tx\nc\t27\"\n", 2, "not closed"},
		{"int", ",id\n0,1001\n", 1, "with column"},
		{"column", "key,n\n1,2\n", 1, `the top row has "key", "n"`},
		{"string", "value\n\n\"a\nb\n", 3, "not closed"},
		{"string", "value\n\"a\"b\n", 2, "follows a closing quote"},
		{"string", "value\n5\" disk\n", 2, "holds a quote"},
		{"int", "value\n1,000\n", 2, "2 cells and the top row has 1"},
		{"int", "value\n1\n12x\n", 3, `"12x" is not a whole number`},
		{"int", "value\n12.9\n", 2, "not a whole number"},
		{"int", "value\n\x1b" + strings.Repeat("x", 500), 2, `"\x1b` + strings.Repeat("x", 79) + `..." is not`},
		{"int", "value\n9223372036854775808\n", 2, "does not fit"},
		{"int", "value\n#N/A\n", 2, "not a whole number"},
		{"int", "1,000\n", 1, "more than one entry"},
		{"cidr", "10.0.0.1,10.0.0.9\n", 1, "more than one entry"},
		{"cidr", "10.0.0.0/33\n10.0.0.0/8\n", 1, "not a network"},
		{"ipv4", "::1\n", 1, "make it cidr_set"},
		{"cidr", "cidr\n10.0.0.0/33\n", 2, "not a network"},
		{"cidr", "cidr\n10.0.0.01\n", 2, "not a network"},
		{"cidr", "cidr\nfe80::1%eth0\n", 2, "not a network"},
		{"ipv4", "cidr\n::ffff:1.2.3.4\n2001:db8::/32\n", 3, "make it cidr_set"},
	} {
		loaded, problems := readers[c.kind]([]byte(c.src))
		if loaded || len(problems) != 1 || problems[0].Line != c.line || !strings.Contains(problems[0].Message, c.want) {
			t.Errorf("%s %q: %v; want %q on line %d", c.kind, c.src, problems, c.want, c.line)
		}
	}
	if _, problems := file("value\n" + strings.Repeat("x\n", 100)).Ints(); len(problems) != maxProblems {
		t.Errorf("%d problems, want %d", len(problems), maxProblems)
	}
}

// FuzzRead holds that any file gives either a set or problems, and that a line which encoding/csv
// also takes has the same cells.
func FuzzRead(f *testing.F) {
	f.Add([]byte("value,cidr\n1,10.0.0.0/8\n"))
	f.Add([]byte(`a,"b ""c"", d",,e`))
	f.Fuzz(func(t *testing.T, src []byte) {
		for kind, read := range readers {
			if loaded, problems := read(src); loaded != (len(problems) == 0) || len(problems) > maxProblems {
				t.Fatalf("%s: loaded is %v with %v", kind, loaded, problems)
			}
		}
		line, _, _ := bytes.Cut(src, []byte("\n"))
		want, err := csv.NewReader(bytes.NewReader(line)).Read()
		var got row
		s := rows{text: line, separator: ',', column: -1, anyText: true}
		if err != nil || !s.next(&got) || got.err != nil || bytes.ContainsAny(line, "=\r") {
			return
		}
		if !slices.EqualFunc(got.cells, want, func(c cell, text string) bool { return bytes.Equal(c.text, trim([]byte(text))) }) {
			t.Fatalf("cells %v, want %q", got.cells, want)
		}
		if isSound(line) && !bytes.Equal(mend(line), line) {
			t.Fatalf("%q passes as sound, but is mended to %q", line, mend(line))
		}
	})
}
