package lookup

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host/internal/match"
)

func readTable(src string, shape Shape) (*Table, []Problem) {
	shape.Time = func(cell []byte) (int64, error) { return strconv.ParseInt(string(cell), 10, 64) }
	table, _, problems := file(src).Table(shape)
	return table, problems
}

func findRow(table *Table, key []byte, now int64) Row {
	rows := []int64{0}
	table.Find([]uint64{0}, rows, []uint64{1}, match.Column{Offsets: []int32{0, int32(len(key))}, Data: key}, []int64{now})
	return Row(rows[0])
}

func TestTablesAsTheyAreSaved(t *testing.T) {
	for src, want := range map[string]string{
		"id,x,v\na,1,SE\n":                           "SE",
		"id,v\na,SE":                                 "SE",
		"\ufeffID ; V\r\n a ; SE \r\n":               "SE",
		"Report\n\nid\tv\n\na\tSE\nid\tv\nb\tNO\n":   "SE",
		"id,x,v\n\"a\",\"1\n2\",\"S \"\"E\"\"\"\n":   `S "E"`,
		"# by hand\nid,v\na # b,NO\na,SE # stays\n":  "SE # stays",
		"id,v\n'a,Zürich\n":                          "Zürich",
		"id,v\n4.000,x\na,Zu\u0308rich\n":            "Zürich",
		"id,x,v\na,1\n":                              "",
		"id,v\na,NULL\n":                             "",
		"id,v\na,\"NULL\"\n":                         "NULL",
		"id,v\na,=\"007\"\n":                         "007",
		"id,v\na," + strings.Repeat("x", 300) + "\n": strings.Repeat("x", 300),
		"id;v\na;12,5\n":                             "12.5",
		"id;v\na;-1.234,5\n":                         "-1234.5",
		"id;v\na;1.234\nb;0,125\n":                   "1234",
		"id;v\na;1.234\nb;0.125\n":                   "1.234",
		"id|v\na|1,234\nb|1.5\n":                     "1234",
		"id,v\na,1.234\n":                            "1.234",
		"id;v\na;1.234\n":                            "1.234, unclear on line 2",
		"id;v\na;1,234\n":                            "1,234, unclear on line 2",
		"id,v\nb,1\na,\"1,5\"\n":                     "1,5, unclear on line 3",
		"id;v\na;192.168.100.200\n":                  "192.168.100.200",
		"id;v\na;1.000.000.000\nb;0,5\n":             "1000000000",
	} {
		table, problems := readTable(src, Shape{Columns: []string{"v"}})
		if problems != nil {
			t.Errorf("%q: %v", src, problems)
			continue
		}
		got := string(table.Columns[0].AppendPlain(nil, table.Cell(findRow(table, []byte("a"), 0), 0)))
		if p := table.Columns[0].Unclear; p != nil {
			got += fmt.Sprint(", unclear on line ", p.Line)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", src, got, want)
		}
	}
}

func TestTableProblems(t *testing.T) {
	for _, c := range []struct {
		keys      Keys
		src, want string
	}{
		{Exact, "k,v,t\na\nb\n\na\n", `5 the key "a" is on line 2 too`},
		{Prefixes, "k,v,t\n12\n12.0\n", `3 the key "12" is on line 2 too`},
		{Exact, "k,v,t\nZu\u0308rich\nZürich\n", "3 the key"},
		{CIDRs, "k,v,t\n10.0.0.0/8\n::ffff:10.1.0.0/104\n", "3 the key 10.0.0.0/8 is on line 2 too"},
		{CIDRs, "k,v,t\n10.0.0.0/08\n", `2 "10.0.0.0/08" is not a network`},
		{Exact, "k,v,t\n4.0E+15\n", "2 \"4.0E+15\" is a long number"},
		{Prefixes, "k;v;t\n12\n4.000\n400.012\n", `3 the key "4.000" is a number as a spreadsheet`},
		{Exact, "k,v,t\n4.00E+03\n", "2 \"4.00E+03\" is a long number"},
		{Exact, "k,v,t\n4.000e+3\n", `2 the key "4.000e+3" is a number`},
		{Exact, "k,w,t\n", `1 no column is headed "v"`},
		{Exact, "k,v,t,T\n", `1 two columns are headed "t"`},
		{Exact, ",v,t\n0,a,1\n", "1 the first column has no name"},
		{Exact, "k,v,t\na,Oslo, Norway,1\n", "2 the line has 4 cells"},
		{Exact, "k,v,t\na,caf\xe9\n", `2 the cell under "v" is not valid`},
		{Exact, "k,v,t\na,b,soon\n", `2 "soon", under "t"`},
	} {
		_, problems := readTable(c.src, Shape{Keys: c.keys, Columns: []string{"v"}, Expires: "t"})
		if len(problems) != 1 || !strings.HasPrefix(fmt.Sprint(problems[0].Line, " ", problems[0].Message), c.want) {
			t.Errorf("%q: got %v, want %s", c.src, problems, c.want)
		}
	}
}

func TestAnEntryOfASetLastsAsLongAsAnyOfItsRows(t *testing.T) {
	set, problems := readTable("t,value\n5,+7\n9,007 # again\n3,7\n", Shape{Keys: Integers, Set: true, Expires: "t"})
	if problems != nil || set.Len() != 1 || findRow(set, []byte("7"), 8) == 0 || findRow(set, []byte("7"), 9) != 0 {
		t.Errorf("problems %v, or 7 does not last until 9", problems)
	}
}

func TestRepeatedKeysAreReportedInTheOrderOfTheFile(t *testing.T) {
	const rows = 20_000
	// The second half of the index meets these keys long before the first half does.
	lines := strings.SplitAfter(string(largeTable(Exact, rows)), "\n")
	src := slices.Concat(lines[:1+rows/2], slices.Repeat(lines[rows/2-9:1+rows/2], 3), lines[1+rows/2:rows-20])
	slices.Reverse(src[1+rows/2 : 11+rows/2])
	_, problems := readTable(strings.Join(src, ""), Shape{})
	for i, p := range problems[:10] {
		if want := fmt.Sprint("is on line ", rows/2+1-i, " too"); p.Line != rows/2+2+i || !strings.Contains(p.Message, want) {
			t.Errorf("problem %d is %v, want that the key %s", i, p, want)
		}
	}
}

func largeTable(keys Keys, rows int) []byte {
	src := append(make([]byte, 0, 40*rows), "key,country,issuer,cap\n"...)
	for i := range rows {
		if keys == CIDRs {
			n := uint32(i) << 8
			src = fmt.Appendf(src, "%d.%d.%d.0/%d", n>>24, n>>16&255, n>>8&255, 24+i%4)
		} else {
			src = strconv.AppendInt(src, 40000000+int64(i)*7, 10)
		}
		src = fmt.Appendf(src, ",SE,Bank %d,%d\n", i%900, i%5000)
	}
	return src
}

func BenchmarkReadTable(b *testing.B) {
	for name, keys := range map[string]Keys{"prefix": Prefixes, "cidr": CIDRs} {
		b.Run(name, func(b *testing.B) {
			f := File{Data: largeTable(keys, 5_000_000)}
			for b.Loop() {
				if _, _, problems := f.Table(Shape{Keys: keys, Columns: []string{"country", "cap"}}); problems != nil {
					b.Fatal(problems)
				}
			}
		})
	}
}

func TestFindingAllocatesNothing(t *testing.T) {
	for keys, key := range map[Keys][]byte{Prefixes: []byte("400000071234"), CIDRs: {0, 0, 1, 1}} {
		table, _ := readTable(string(largeTable(keys, 100)), Shape{Keys: keys})
		found, rows, need, values := []uint64{0}, []int64{0}, []uint64{1}, match.Column{Offsets: []int32{0, int32(len(key))}, Data: key}
		if n := testing.AllocsPerRun(10, func() { table.Find(found, rows, need, values, nil) }); n > 0 || table.Line(Row(rows[0])) != 3 {
			t.Errorf("%v allocations, and row %d", n, rows[0])
		}
	}
}

// FuzzTable holds that any file gives either a table or problems, that the fast way to split a
// line agrees with the general one, and that networks are read as netip reads them.
func FuzzTable(f *testing.F) {
	f.Add([]byte("k;v;t\n10.0.0.0/8;1.234,5;7\n::1;\"a\"\n"))
	f.Add([]byte("::ffff:1.2.3.4/100"))
	f.Fuzz(func(t *testing.T, src []byte) {
		for keys := range IPv4CIDRs + 1 {
			table, problems := readTable(string(src), Shape{Keys: keys, Set: keys%2 == 0, Columns: []string{"v"}, Expires: "t"})
			if (table == nil) == (problems == nil) {
				t.Fatalf("the table is %v with %v", table, problems)
			}
			for i := 0; table != nil && i < len(table.slots); i++ {
				if row := Row(table.slots[i]); row != 0 && (table.Line(row) < 2 || len(table.Cell(row, 0)) > 3*len(src)) {
					t.Fatalf("a row of line %d holds %q", table.Line(row), table.Cell(row, 0))
				}
			}
		}
		var fast, general row
		if s := (rows{text: src, separator: ','}); s.splitPlain(&fast) {
			err := s.split(&general, src, bytes.IndexByte(src, '\n'))
			if err != nil || !slices.EqualFunc(fast.cells, general.cells, func(a, b cell) bool { return bytes.Equal(a.text, b.text) }) {
				t.Fatalf("cells %v, want %v, %v", fast.cells, general.cells, err)
			}
		}
		want, wantErr := netip.ParsePrefix(string(src))
		if got, err := parseNetwork(src, false); bytes.Contains(src, []byte("/")) && ((err == nil) != (wantErr == nil) || err == nil && got != want) {
			t.Fatalf("the network is %v, %v; want %v, %v", got, err, want, wantErr)
		}
	})
}
