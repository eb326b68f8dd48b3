//go:build integration

package host_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	sluicejson "github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host/internal/function"
)

// duckForms has the expressions of each kind: text, float, big integer, small integer, boolean and time.
// After $ stands the kind of an operand. The kinds c, n, u and x are only ever columns: texts that spell
// times, numerals, texts to compare, and floats whose last places must be the same.
var duckForms = map[byte][]string{
	't': {
		"lower($t)", "upper($t)", "trim($t)", "trim($t, $t)", "substr($t, $i)", "substr($t, $i, $i)", "substr($t, $w)", "split_part($t, $t, $i)", "split_part($t, 'a', $i)",
		"replace($t, $t, 'é')", "replace($t, 'a', $t)", "($t || $t)", "($t || $w)", "($t || $b)", "strip_accents($t)", "sha256($t)",
		"regexp_extract($t, '[a-c]+')", `regexp_extract($t, '(a|é)+?(.)', 2)`, `regexp_extract($t, '^(A)?.*?(b)$', 1, 'is')`, `regexp_extract($t, '\b\pL{2}')`,
		"TRY_CAST($w AS VARCHAR)", "TRY_CAST($b AS VARCHAR)", "coalesce($t, $t)", "nullif($t, $t)", "CASE WHEN $b THEN $t ELSE $t END", "CASE $i WHEN 1 THEN $t WHEN $i THEN 'x' END",
	},
	'f': {
		"($f * $i)", "($f / nullif($f, 0))", "($x % $x)", "abs($f)", "round($f)", "round($f, $i)", "floor($f)", "ceil($f)", "sqrt($f)", "ln($f)", "pow($f, $f)", "pow($f, $i)",
		"least($f, $f)", "greatest($f, $f, $f)", "epoch($d)", "jaro_winkler_similarity($u, $u)", "TRY_CAST($n AS DOUBLE)", "TRY_CAST($w AS DOUBLE)",
		"coalesce($f, $f, 0.5)", "nullif($f, $f)",
	},
	'w': {"($w % $w)", "($w % $i)", "abs($w)", "round($w, $i)", "least($w, $w)", "greatest($w, $i)", "TRY_CAST($n AS BIGINT)", "TRY_CAST($f AS BIGINT)", "TRY_CAST($w AS INTEGER)", "coalesce($w, $i)"},
	'i': {"($i + $i)", "($i - $i)", "length($t)", "length(list)", "array_length(list)", "levenshtein($u, $u)", "hour($d)", "isodow($d)", "TRY_CAST($b AS INTEGER)"},
	'b': {
		"contains($t, $t)", "starts_with($t, $t)", "ends_with($t, $t)", "contains($t, 'a')", "regexp_matches($t, '^a|É', 'i')", "regexp_matches($t, 'b.$')",
		"TRY_CAST($n AS BOOLEAN)", "TRY_CAST($f AS BOOLEAN)", "($b AND NOT $b)", "($w < $w)", "($t IS NULL)",
	},
	'd': {"least($d, $d)", "greatest($d, $d)", "coalesce($d, $d)", "TRY_CAST($c AS TIMESTAMPTZ)"},
}

// DuckDB measures these texts in bytes, so it is given an ASCII letter for each of the others.
const wideLetters, narrowLetters = "éß日😀", "wxyz"

var duckColumns = map[byte]string{'t': "VARCHAR", 'f': "DOUBLE", 'w': "BIGINT", 'i': "BIGINT", 'b': "BOOLEAN", 'd': "TIMESTAMPTZ", 'c': "VARCHAR", 'n': "VARCHAR", 'u': "VARCHAR", 'x': "DOUBLE"}

// duckExpression spells one expression twice. In DuckDB's, an error, an infinity and NaN are null.
func (g *generator) duckExpression(kind byte, form string, depth int) (ours, theirs string) {
	if form == "" && (depth <= 0 || duckForms[kind] == nil || g.chance(40)) {
		column := fmt.Sprintf("%c%d", kind, g.IntN(2))
		if kind == 'u' {
			return column, fmt.Sprintf("translate(%s, '%s', '%s')", column, wideLetters, narrowLetters)
		}
		return column, column
	} else if form == "" {
		form = pick(g, duckForms[kind]...)
	}
	for rest := form; rest != ""; {
		before, after, found := strings.Cut(rest, "$")
		ours, theirs, rest = ours+before, theirs+before, after
		if found && duckColumns[after[0]] == "" {
			ours, theirs = ours+"$", theirs+"$"
		} else if found {
			a, b := g.duckExpression(after[0], "", depth-1)
			ours, theirs, rest = ours+a, theirs+b, after[1:]
		}
	}
	if strings.HasPrefix(form, "round(") {
		// DuckDB takes the digits as 32 bits.
		theirs = strings.TrimSuffix(theirs, ")") + map[bool]string{true: "::INTEGER"}[strings.Contains(form, ",")] + ")"
	}
	if strings.HasPrefix(form, "($f") {
		// In arithmetic an overflow is an infinity.
		return ours, "nullif(" + theirs + ", 'NaN'::DOUBLE)"
	}
	switch kind {
	case 'f':
		return ours, "finite(TRY(" + theirs + ")::DOUBLE)"
	case 'i', 'w':
		return ours, "TRY(" + theirs + ")::BIGINT"
	}
	return ours, "TRY(" + theirs + ")"
}

func (g *generator) duckValue(kind byte) any {
	word := func(most int, letters ...string) (s string) {
		for range g.IntN(most) {
			s += pick(g, letters...)
		}
		return s
	}
	switch kind {
	case 't':
		return pick(g, word(4, "a", "b"), word(12, "a", "b", "c", "A", " ", "é", "É", "e\u0301", "ß", "İ", "ǅ", "ø", "Ⱥ", "日", "한", "😀", "\u00a0", "\u3000", "\t", "\n", ","))
	case 'u':
		return pick(g, word(9, "a", "b", "c"), word(20, "a", "b", "c", "é", "ß", "日", "😀"), word(150, "a", "b", "c", "d"))
	case 'f', 'x':
		return pick(g, float64(g.IntN(4001)-2000)/8, float64(g.IntN(20001)-10000)/1000, float64(g.IntN(9)-4), pick(g, 0.5, -0.5, 2.5, 2.675, 1e-300, 5e-324, 1e300, -1e300, math.MaxFloat64, 0.1, 4e15+0.5))
	case 'w':
		return pick(g, g.Int64N(2001)-1000, g.Int64()>>g.IntN(40)*pick[int64](g, 1, -1), pick[int64](g, math.MaxInt64, math.MinInt64+1, 1<<53+1, -1<<53-1, 1<<31, -1<<31, 1<<32, -1<<32, 0))
	case 'i':
		return g.IntN(15) - 7
	case 'b':
		return g.chance(50)
	case 'n':
		return pick(g, strings.Split("1| 12 |-7|+5|2.5|-2.5|.5|5.|0.49|1e2|1.5E1|1e-1|1e400|1_000|1__0|_1|0x1F|0X1f|-0x1|0b11|007|1,000|1 2||-|.|e1|abc|inf|nan|true|T|yes|N|no|on|0|"+
			"9007199254740993|9007199254740993.5|9223372036854775807|9223372036854775808|-9223372036854775809|\t3\n|१", "|")...)
	}
	// Near both changes of the clocks, and before 1970.
	t := pick(g, sampleNow, sampleNow.Add(210*24*time.Hour), time.Unix(-1e6, 0)).Add(time.Duration(g.IntN(400_000_000)-200_000_000) * time.Millisecond)
	if kind == 'c' {
		return pick(g, t.Format(time.RFC3339Nano), t.In(time.FixedZone("", 19800)).Format("2006-01-02 15:04:05Z07:00"), "soon", "2026-02-30T00:00:00Z")
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func TestFunctionsAgreeWithDuckDB(t *testing.T) {
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(*propertyScale), 16))}
	columns, kinds := map[string]string{"list": "BIGINT[]"}, []byte("tfwibdcnux")
	rows := make([]map[string]any, 400)
	for i := range rows {
		rows[i] = map[string]any{"list": pick[any](g, nil, []int{}, []any{1, nil})}
		for _, kind := range kinds {
			for n := range 2 {
				name := fmt.Sprintf("%c%d", kind, n)
				columns[name] = duckColumns[kind]
				if g.chance(90) {
					rows[i][name] = g.duckValue(kind)
				}
			}
		}
	}
	var ours, theirs []string
	for _, kind := range kinds {
		for _, form := range duckForms[kind] {
			for _, depth := range []int{1, 1, 2, 2, 3} {
				a, b := g.duckExpression(kind, form, depth)
				if kind == 'd' {
					a, b = "epoch("+a+")", "epoch("+b+")"
				}
				if kind == 'f' {
					b = "finite(" + b + ")"
				}
				ours, theirs = append(ours, a), append(theirs, b)
			}
		}
	}
	all := strings.Join(ours, "\n")
	for _, e := range function.All(function.Scalar) {
		if e != function.DistanceKm && e != function.InSubnet && !strings.Contains(all, e.Name+"(") {
			t.Errorf("%s is not compared with DuckDB", e.Name)
		}
	}
	compareWithDuckDB(t, columns, rows, ours, theirs)
}

func TestEveryCharacterAgreesWithDuckDB(t *testing.T) {
	// Later versions of Unicode than Go's give these a capital.
	newer := []rune{0x019b, 0x0264, 0xa7d3, 0xa7d5}
	var rows []map[string]any
	for r := rune(1); r < 0x30000; r++ {
		plain := unicode.Is(unicode.Han, r) && (r < 0xf900 || r > 0xfaff) && r < 0x2f800 || r > 0xac40 && r < 0xd7a4
		if (unicode.IsGraphic(r) || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z)) && !plain && !slices.Contains(newer, r) {
			rows = append(rows, map[string]any{"t0": string(r)})
		}
	}
	rows = append(rows, map[string]any{"t0": "\u1112\u1161\u0301\u11ab"})
	expressions := []string{"lower(t0)", "upper(t0)", "trim(t0)", "strip_accents(t0)"}
	compareWithDuckDB(t, map[string]string{"t0": "VARCHAR"}, rows, expressions, expressions)
}

func compareWithDuckDB(t *testing.T, columns map[string]string, rows []map[string]any, ours, theirs []string) {
	const zone = "Europe/Paris"
	var lines bytes.Buffer
	for _, row := range rows {
		if err := json.NewEncoder(&lines).Encode(row); err != nil {
			t.Fatal(err)
		}
	}
	folder := t.TempDir()
	asked, _ := json.Marshal(map[string]any{"zone": zone, "columns": columns, "expressions": theirs})
	for name, data := range map[string][]byte{"asked.json": asked, "rows.ndjson": lines.Bytes()} {
		if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	python := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("SLUICE_TOOLS"), "python/bin/python"), "testdata/with_duckdb.py", folder)
	var complaint strings.Builder
	python.Stderr = &complaint
	out, err := python.Output()
	if err != nil {
		t.Fatalf("running DuckDB with the Python of $SLUICE_TOOLS: %v\n%s", err, &complaint)
	}
	var want [][]json.RawMessage
	if err := json.Unmarshal(out, &want); err != nil || len(want) != len(ours) {
		t.Fatalf("%d answers, %v", len(want), err)
	}

	source := "time: {zone: " + zone + "}\nfields: {d0: {type: timestamp}, d1: {type: timestamp}}\nrules: []\nvalues:\n"
	var names []string
	for i, sql := range ours {
		names = append(names, fmt.Sprint("v", i))
		source += fmt.Sprintf("  %s: %q\n", names[i], sql)
	}
	rules := loadText(t, source+"outputs: "+flowList(names))
	result := decideOn(t, rules, sluicejson.Format{Records: sluicejson.Whole}, lines.String())
	if result.Len() != len(rows) || len(result.Rejected()) > 0 {
		t.Fatalf("%d rows, of which %v are rejected", result.Len(), result.Rejected())
	}
	for i, sql := range ours {
		shown := 0
		for row := 0; row < len(rows) && shown < 3; row++ {
			if got := result.AppendOutputJSON(nil, i, row); !sameJSON(got, want[i][row]) {
				used := map[string]string{}
				for name, value := range rows[row] {
					if strings.Contains(sql, name) {
						used[name] = fmt.Sprintf("%+q", fmt.Sprint(value))
					}
				}
				t.Errorf("%s of %v is %s, and %s in DuckDB", sql, used, got, want[i][row])
				shown++
			}
		}
	}
}

// sameJSON lets floats differ in their last places, as those of two mathematical libraries do.
func sameJSON(got, want []byte) bool {
	var a, b string
	if got[0] == '"' && json.Unmarshal(got, &a) == nil && json.Unmarshal(want, &b) == nil {
		return want[0] == '"' && a == b
	}
	x, errX := strconv.ParseFloat(string(got), 64)
	y, errY := strconv.ParseFloat(string(want), 64)
	if errX != nil || errY != nil || !bytes.ContainsAny(want, ".e") {
		return bytes.Equal(got, want)
	}
	return math.Abs(x-y) <= 1e-12*math.Abs(y)+1e-320
}
