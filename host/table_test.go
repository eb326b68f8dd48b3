package host_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

func decodedFor(t *testing.T, rules *host.Ruleset, events []string) arrow.RecordBatch {
	t.Helper()
	decoder, err := json.Format{}.NewDecoder(codecs.Request{Views: rules.Views()})
	if err != nil {
		t.Fatal(err)
	}
	batch, err := decoder.Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{[]byte(strings.Join(events, "\n"))}})
	if err != nil || len(batch.Bad) > 0 {
		t.Fatal(err, batch)
	}
	return batch.Columns
}

// tableRow is a row of the reference for tables, which tries every row for every record.
type tableRow struct {
	key   string
	until int // 0 for never
}

// reach returns how long a match of a key is, or -1.
func (r tableRow) reach(match, value string) int {
	network, _ := netip.ParsePrefix(r.key)
	addr, _ := netip.ParseAddr(value)
	switch {
	case match == "cidr" && network.Contains(addr):
		return network.Bits()
	case match == "prefix" && strings.HasPrefix(value, r.key), match == "exact" && value == r.key:
		return len(r.key)
	}
	return -1
}

func TestPropertyTables(t *testing.T) {
	const now = 5
	eachSeed(t, 24, func(t *testing.T, g *generator) {
		match, set := pick(g, "exact", "prefix", "cidr"), pick(g, "string_set", "int_set")
		value := func() string { return fmt.Sprint(1 + g.IntN(pick(g, 9, 99, 9999))) }
		key := value
		if match == "cidr" {
			set = "cidr_set"
			value = func() string { return fmt.Sprintf(pick(g, "10.%d.0.%d", "2001:%x::%x"), g.IntN(4), g.IntN(256)) }
			key = func() string {
				addr := netip.MustParseAddr(value())
				return netip.PrefixFrom(addr, addr.BitLen()-g.IntN(pick(g, 9, addr.BitLen()+1))).Masked().String()
			}
		}
		var rows []tableRow
		file := "id,unused,n,until\n"
		for range pick(g, 1, 30, 300) {
			row := tableRow{key(), pick(g, 0, g.IntN(10))}
			if !slices.ContainsFunc(rows, func(r tableRow) bool { return r.key == row.key }) {
				file += strings.Replace(fmt.Sprintf("%s,x,%d,%d\n", row.key, len(rows), row.until), ",0\n", ",\n", 1)
				rows = append(rows, row)
			}
		}
		find := func(match, value string, at int) (best int) {
			best, longest := -1, -1
			for i, row := range rows {
				if n := row.reach(match, value); n > longest && (row.until == 0 || at < row.until) {
					best, longest = i, n
				}
			}
			return best
		}
		rules, err := host.Load("rules.yaml", host.Options{Now: func() time.Time { return time.UnixMilli(now) }, Resolver: folder{"t.csv": file, "rules.yaml": fmt.Sprintf(`
time: {field: at}
lookups:
  t: {type: table, path: t.csv, match: %s, expires: {column: until, unit: ms}}
  s: {type: %s, path: t.csv, expires: {column: until, unit: ms}}
values: {n: "t[k].n", copy: "coalesce(none, k)"}
rules:
- {id: some rows first, conditions: "want > 9 AND t[copy].n > 0"}
- {id: cell, conditions: "coalesce(n, -1) = want"}
- {id: computed key, conditions: "t[copy].n = want"}
- {id: in an array, conditions: "any_match(ks, x -> t[x].n = want)"}
- {id: in, conditions: "k IN t"}
- {id: not in, conditions: "k NOT IN s"}
- {id: any in, conditions: "ks IN s"}
`, match, set)}})
		if err != nil {
			t.Fatal(err)
		}
		shard := rules.NewShard()
		for _, size := range []int{1, 65, 200} {
			var events []string
			var want [][]bool
			for range size {
				k, at, spelled := value(), pick(g, now, g.IntN(10)), ""
				row, inSet := find(match, k, at), find(strings.Replace(match, "prefix", "exact", 1), k, at) >= 0
				if match == "cidr" || g.chance(50) {
					k = `"` + k + `"`
				}
				if at != now {
					spelled = fmt.Sprintf(`,"at":%d`, at)
				}
				if g.chance(10) {
					events, want = append(events, `{"want":-1}`), append(want, []bool{false, true, false, false, false, false, false})
					continue
				}
				events = append(events, fmt.Sprintf(`{"k":%s,"ks":[null,%[1]s],"want":%d%s}`, k, row, spelled))
				want = append(want, []bool{row > 9, true, row >= 0, row >= 0, row >= 0, !inSet, inSet})
			}
			result := evaluated(t, shard, decodedFor(t, rules, events))
			for i := range events {
				for rule, matches := range want[i] {
					if bitAt(result.Matches(rule), i) != matches || result.HasCaveats(i) {
						t.Fatalf("%s, %s: %q is %t for %s, or has caveats\n%s", match, set, rules.Rules()[rule].ID, !matches, events[i], file)
					}
				}
			}
		}
	})
}

func tableRule(declaration, sql, csv string) folder {
	return folder{
		"rules.yaml": fmt.Sprintf("lookups: {t: {path: t.csv, %s}}\nrules: [{id: r, conditions: %q}]\ntime: {zone: Europe/Oslo}", declaration, sql),
		"t.csv":      csv,
	}
}

// expectCells checks the rows that a condition matches, and then those that have a mismatch.
func expectCells(t *testing.T, sql, csv string, events []string, want string) {
	t.Helper()
	rules, err := host.Load("rules.yaml", host.Options{Resolver: tableRule("type: table", sql, csv)})
	if err != nil {
		t.Fatal(err)
	}
	result, mismatched := evaluated(t, rules.NewShard(), decodedFor(t, rules, events)), []int{}
	for row := range events {
		if result.HasCaveats(row) {
			mismatched = append(mismatched, row)
		}
	}
	if got := fmt.Sprint(rowsOf(result.Matches(0)), mismatched); got != want {
		t.Errorf("%s: the matches and the mismatches are %s, want %s", sql, got, want)
	}
}

func TestACellIsReadAsItsUseNeeds(t *testing.T) {
	const csv = "id;n;code;on;since;ip;Long name\n007;12,5;0042;TRUE;2026-01-31;10.0.0.1;x\n7;;N/A\n4000123412341234\n"
	events := []string{`{"k":"007","v":"0042"}`, `{"k":7,"v":"0042"}`, `{"k":"8"}`, `{"k":"4.00012E+15"}`}
	for sql, want := range map[string]string{
		"t[k].n = 12.5 AND t[k].code = '0042' AND t[k].on": "[0] [3]",
		"t[k].code = v":                       "[0] [3]",
		"t[k].code > 41":                      "[0] [1 3]",
		"t[k].since < '2026-02-01T00:00:00Z'": "[0] [3]",
		"in_subnet(t[k].ip, '10.0.0.0/8')":    "[0] [3]",
		"upper(t[k].`long name`) = 'X'":       "[0] [3]",
		"t[k].n IS NULL":                      "[1 2 3] [3]",
		"t[k].code <> 'x'":                    "[0 1] [3]",
		"k NOT IN t":                          "[2] [3]",
		"t[t[7].n].n IS NULL AND t['007'].n * 2 = 25 AND k <> ''": "[0 1 2 3] []",
	} {
		expectCells(t, sql, csv, events, want)
	}
}

func TestACellThatIsReadAsANumberGivesItOrAMismatch(t *testing.T) {
	const csv = "id;n\n0;5.0E+01\n1;５０\n2;050\n3;50,0\n4;none\n5;51\n"
	events := []string{`{"k":0}`, `{"k":1}`, `{"k":2}`, `{"k":3}`, `{"k":4}`, `{"k":5}`}
	for sql, want := range map[string]string{
		"t[k].n = 50":                         "[0 2 3] [1 4]",
		"t[k].n NOT IN (50, 60)":              "[5] [1 4]",
		"coalesce(t[k].n, other) = 50":        "[0 2 3] [1 4]",
		"t[k].n IN (50, 'none')":              "[0 2 3 4] []",
		"split_part(t[k].n, ',', 2) = '0'":    "[3] []",
		"t[k].n = '50,0' AND t[k].n * 2 > 99": "[3] [1 4]",
	} {
		expectCells(t, sql, csv, events, want)
	}
}

func TestTableProblems(t *testing.T) {
	const table, expiring = "type: table, key: id", "type: string_set, expires: v"
	for _, c := range [][4]string{
		{table, "t[k].contry = 'SE'", "id,country\n", `rules.yaml:2:35: rule "r": lookup "t": no column is headed "contry"; did you mean "country"?`},
		{table, "t[k].v = 1", "id,v\na,1\na,2\n", `t.csv:3: lookup "t": the key "a" is on line 2 too`},
		{table, "t[k].v > 1", "id;v\na;1,234\n", `is read as a number, but at t.csv:2 the marks in "1,234"`},
		{table, "amount > t[k].v", "id;v\na;1.234\n", `the marks in "1.234"`},
		{table, "amount = coalesce(t[k].v, cap)", "id;v\na;1.234\n", `the marks in "1.234"`},
		{table, "t[k].v IN (1234, 'a')", "id;v\na;1.234\n", `the marks in "1.234"`},
		{table, "t[k].v = '1.234'", "id;v\na;1.234\n", "<nil> []"},
		{table + `, decimal: ","`, "t[k].v > 1", "id;v\na;1,234\n", "<nil> []"},
		{table, "t[k].v = 'a'", "id,v\na,1\n,2\n", "<nil> [t.csv:3: lookup \"t\": the row has no key"},
		{table, "t[k].v > 1", "key,v\n", `no column is headed "id"`},
		{table + ", match: prefx", "t[k].v", "", `did you mean "prefix"`},
		{"type: table, column: id", "t[k].v", "", "with key"},
		{"type: int_set, match: prefix", "k IN t", "", "only a table takes match"},
		{expiring, "k IN t", "value,w\n", `t.csv:1: lookup "t": no column is headed "v"`},
		{expiring, "k IN t", "value,v\na,2026-01-31 10:00\n", "t.csv:2: lookup \"t\": \"2026-01-31 10:00\", under \"v\", is a time of day with no zone"},
		{expiring, "k IN t", "value,v\na,1769853600\n", "unit: s}"},
		{expiring, "k IN t", "value,v\na,20260131\n", `format: "%Y%m%d"}`},
		{expiring, "k IN t", "value,v\na,01/02/2026\n", "is no time"},
		{expiring, "k IN t", "value,v\na,46053\n", `t.csv:2: lookup "t": "46053", under "v", may be a spreadsheet's count of days`},
		{expiring, "k IN t", "value,v\na,4102444800\n", "unit: s}"},
		{expiring, "k IN t", "value,v\na,1769853600000\n", "<nil> []"},
		{"type: string_set, expires: {column: v, format: '%d/%m/%Y %H:%M', zone: UTC}", "k IN t", "value,v\na,01/02/2026 10:00\n", "<nil> []"},
	} {
		rules, err := host.Load("rules.yaml", host.Options{Resolver: tableRule(c[0], c[1], c[2])})
		got := fmt.Sprint(err)
		if err == nil {
			got += fmt.Sprint(" ", rules.Warnings())
		}
		if !strings.Contains(got, c[3]) {
			t.Errorf("%q: got %s, want %s", c[:3], got, c[3])
		}
	}
}

func TestAFailedKeyIsNoMissingRow(t *testing.T) {
	for _, sql := range []string{"t[CASE WHEN p.positive(v) THEN 'a' END].n IS NULL", "CASE WHEN p.positive(v) THEN 'b' END NOT IN t"} {
		files := tableRule("type: table", sql, "id,n\na,1\n")
		files["rules.yaml"] += "\nplugins: {p: {path: p.wasm}}"
		files["p.wasm"] = string(wasmtest.Plugin(wasmtest.Trap).Bytes())
		if rejected := evaluated(t, shardOf(t, files, host.Options{}), intBatch(0, -1)).Rejected(); len(rejected) != 1 || rejected[0].Row != 1 {
			t.Errorf("%s: rejected %v", sql, rejected)
		}
	}
}

func TestAnExplanationNamesTheRowOfACell(t *testing.T) {
	rules, err := host.Load("rules.yaml", host.Options{Resolver: tableRule("type: table", "t[v].n > 1", "id,n\n\n7,5\n")})
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[int64]string{7: "[{v number 7  } {t[v].n number 5  t.csv:3}]", 8: "[{v number 8  } {t[v].n unknown   no row of t.csv}]"} {
		x, err := rules.NewExplainer().Explain(t.Context(), intBatch(key), 0, host.Step{})
		if err != nil || fmt.Sprint(x.Rules[0].Condition.Values) != want {
			t.Errorf("got %+v, %v; want %s", x, err, want)
		}
	}
}
