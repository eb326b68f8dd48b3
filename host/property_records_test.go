package host_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// fieldKind is what a field mostly holds, and so which tests mostly read it.
type fieldKind int

const (
	kindNumber fieldKind = iota
	kindInteger
	kindText
	kindBool
	kindTime
	kindAddress
	kindDegrees
	kindVector
	kindTags   // an array of texts
	kindCounts // an array of integers
	kindGrid   // an array of kindCounts
	kindItems  // an array of objects with itemFields
	kindParts  // an array of objects with partFields
	fieldKinds
)

type sampleField struct {
	path string
	kind fieldKind
}

var (
	recordFields = []sampleField{
		{"amount", kindNumber}, {"shop.risk", kindNumber}, {"count", kindInteger}, {"shop.owner.id", kindInteger},
		{"note", kindText}, {"shop.owner.name", kindText}, {"vip", kindBool}, {"shop.open", kindBool},
		{"at", kindTime}, {"seen", kindTime}, {"ip", kindAddress}, {"lat", kindDegrees}, {"lon", kindDegrees},
		{"embedding", kindVector}, {"tags", kindTags}, {"shop.codes", kindCounts}, {"grid", kindGrid}, {"items", kindItems},
	}
	itemFields = []sampleField{
		{"amount", kindNumber}, {"count", kindInteger}, {"maker.name", kindText}, {"vip", kindBool}, {"at", kindTime},
		{"ip", kindAddress}, {"lat", kindDegrees}, {"embedding", kindVector}, {"tags", kindTags}, {"parts", kindParts},
	}
	partFields = []sampleField{{"weight", kindNumber}, {"note", kindText}}

	// elementFields are the fields of each kind of array's elements.
	elementFields = map[fieldKind][]sampleField{
		kindVector: {{"", kindDegrees}}, kindTags: {{"", kindText}}, kindCounts: {{"", kindInteger}},
		kindGrid: {{"", kindCounts}}, kindItems: itemFields, kindParts: partFields,
	}

	edgeIntegers = []any{
		int64(1<<24 + 1), int64(1 << 24), int64(1<<31 - 1), int64(-1 << 31), int64(1 << 32), int64(1<<53 - 1), int64(1 << 53), int64(1<<53 + 1),
		int64(-1<<53 - 1), int64(-1 << 53), int64(math.MaxInt64), int64(math.MaxInt64 - 1), int64(math.MinInt64), int64(math.MinInt64 + 1),
		uint64(1 << 63), uint64(1<<63 + 1), uint64(math.MaxUint64),
	}
	edgeFloats  = []float64{0.1, 0.3, float64(float32(0.1)), -0.5, 1e-7, 1e300, -1e300, 1 << 53, 1 << 63, 1 << 64, math.Copysign(0, -1)}
	sampleTexts = []string{
		"", "a", "A", "ab", "abcdef", "abcdefg", "abcdefgh", "abcdefghi", "abcdefg\x00", "abcdefghijklmnop", "abcdefghijklmnopq",
		"straße", "STRASSE", "Kelvin", "\u212Aelvin", "ÅÄÖ", "åäö", "日本語", "😀", "two\nlines", `say "it's"`, `back\slash`, "50%_off", "NO", "null",
		"true", "false", "3", "3.0", "-2", "007", "0.1", "1e1", " 3", "9007199254740993", "2026-03-29", "t", "F", "1", "0", "0.00", "0x41",
		strings.Repeat("ab", 40) + "c",
	}
	sampleAddresses = []string{
		"10.0.0.0", "10.1.2.3", "10.255.255.255", "11.0.0.0", "192.168.1.77", "0.0.0.0", "255.255.255.255", "::ffff:10.1.2.3",
		"2001:db8::1", "2001:db9::", "::1", "10.1.2", "10.1.2.256", "010.1.2.3", "10.1.2.3 ", "host", "10.1.2.3:443", "[2001:db8::1]:80",
	}
	// sampleNow is an hour after the clocks of Europe go forward.
	sampleNow = time.Date(2026, 3, 29, 2, 0, 0, 0, time.UTC)
)

// generator makes the rules and records of one case.
type generator struct {
	*rand.Rand
	edges   int // the percentage of numbers that are extreme
	strays  int // the percentage of tests on a field of the wrong kind
	plugins bool
	// computes says that the rule file has values, which are tested as fields are.
	computes bool
	values   []sampleField
	zoned    bool // whether the rules have a zone, so that a typed time must be an instant to mean the same
	habits   map[sampleField]habit
	hints    map[string]string
	// byScore adds thresholds to the decisions.
	byScore bool
}

// habit is how one field behaves throughout a case.
type habit struct {
	style        int // picks among the ways to store the kind
	nulls, noise int // percentages
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g *generator, options ...T) T { return options[g.IntN(len(options))] }

func (g *generator) record() map[string]any { return g.object(recordFields) }

func (g *generator) object(fields []sampleField) map[string]any {
	object := map[string]any{}
	for _, f := range fields {
		v := g.fieldValue(f)
		if v == nil && g.chance(50) {
			continue
		}
		// The style says which of a path's dots lie inside a key.
		parent, rest := object, f.path
		for range g.habits[f].style % 3 {
			if key, after, ok := strings.Cut(rest, "."); ok {
				if parent[key] == nil {
					parent[key] = map[string]any{}
				}
				parent, rest = parent[key].(map[string]any), after
			}
		}
		parent[rest] = v
	}
	return object
}

func (g *generator) habit(f sampleField) habit {
	h, ok := g.habits[f]
	if !ok {
		h = habit{g.IntN(60), pick(g, 0, 0, 0, 10, 10, 40), pick(g, 0, 0, 0, 0, 0, 0, 2, 20)}
		g.habits[f] = h
	}
	return h
}

func (g *generator) fieldValue(f sampleField) any {
	switch h := g.habit(f); {
	case g.chance(h.nulls):
		return nil
	case !g.chance(h.noise):
		return g.value(f.kind, h.style)
	case g.chance(10):
		return map[string]any{"other": int64(1)}
	case f.kind >= kindItems && g.chance(50):
		return g.object(elementFields[f.kind])
	case f.kind < kindVector && g.chance(40):
		return []any{g.value(f.kind, h.style), g.value(f.kind, h.style), nil}[:g.IntN(4)]
	}
	return g.value(fieldKind(g.IntN(int(kindGrid))), g.IntN(60))
}

func (g *generator) value(kind fieldKind, style int) any {
	switch kind {
	case kindNumber:
		return g.fraction(style)
	case kindInteger:
		if g.chance(g.edges) {
			return pick(g, edgeIntegers...)
		}
		return int64(g.IntN(pick(g, 8, 120)) - style%2*3)
	case kindText:
		return g.text()
	case kindBool:
		return g.chance(50)
	case kindTime:
		return g.instant(style)
	case kindAddress:
		if style%4 == 0 {
			return pick[int64](g, 0x0A010203, 0xC0A8014D, 0xC0A8014D-1<<32, 0, -1, 1<<32-1)
		}
		return pick(g, sampleAddresses...)
	case kindDegrees:
		return float64(g.IntN(721)-360) / 4
	}
	elements := make([]any, pick(g, 0, 1, 2, 3, 4))
	if kind == kindVector && g.chance(97) {
		elements = make([]any, 3)
	}
	for i := range elements {
		if fields := elementFields[kind]; fields[0].path == "" {
			elements[i] = g.fieldValue(fields[0])
		} else if g.chance(95) {
			elements[i] = g.object(fields)
		}
	}
	return elements
}

func (g *generator) fraction(style int) any {
	v := float64(g.IntN(pick(g, 40, 1200))-10) / 10
	if g.chance(g.edges) {
		v = pick(g, append(edgeFloats, math.NaN(), math.Inf(1))...)
	}
	switch {
	case style%5 == 0:
		return float32(v)
	case style%5 == 1 && g.chance(50):
		return g.value(kindInteger, style)
	}
	return v
}

func (g *generator) text() string {
	switch {
	case g.plugins && g.chance(50):
		return pick(g, "error", "unknown", "y", "yes", "yonder", "yellow")
	case g.chance(50):
		return pick(g, sampleTexts...)
	}
	var s string
	for range g.IntN(10) {
		s += pick(g, "a", "b", "c", "a", "b", "B", "é")
	}
	return s
}

func (g *generator) instant(style int) any {
	t := sampleNow.Add(time.Duration(g.IntN(21)-15) * pick(g, 30*time.Minute, 24*time.Hour, 1000*time.Hour, 50_000*time.Hour))
	t = t.Add(pick(g, 0, 0, time.Millisecond, -time.Millisecond, -time.Microsecond))
	switch style % 5 {
	case 0:
		return t
	case 1:
		return t.Truncate(24 * time.Hour)
	case 2:
		layout := pick(g, time.RFC3339Nano, "2006-01-02 15:04:05.000Z07:00", time.DateOnly, pick(g, time.RFC3339, time.RFC3339, wallClockLayout))
		return t.In(time.FixedZone("", pick(g, 0, 19800, -28800))).Format(layout)
	case 3:
		return float64(t.UnixMicro()) / 1000
	}
	return t.UnixMilli()
}

// inJSON returns what a value becomes in JSON, which lacks some of Arrow's types.
func inJSON(v any) any {
	switch v := v.(type) {
	case float32:
		return inJSON(float64(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil
		}
	case time.Time:
		return v.Format(time.RFC3339Nano)
	case []any:
		elements := make([]any, len(v))
		for i := range v {
			elements[i] = inJSON(v[i])
		}
		return elements
	case map[string]any:
		object := map[string]any{}
		for key := range v {
			object[key] = inJSON(v[key])
		}
		return object
	}
	return v
}

// jsonText spells a value that inJSON returned, now and then with shuffled keys.
func (g *generator) jsonText(v any) string {
	var parts []string
	switch v := v.(type) {
	case float64:
		// Without an exponent, a large float's shortest digits name another integer.
		if math.Abs(v) >= 1<<53 || g.chance(10) {
			return strconv.FormatFloat(v, 'e', -1, 64)
		}
		return strconv.FormatFloat(v, 'f', -1, 64)
	case []any:
		for _, element := range v {
			parts = append(parts, g.jsonText(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, fmt.Sprintf("%q:%s", key, g.jsonText(v[key])))
		}
		if g.chance(10) {
			g.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}
