package host_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/host"
)

func TestAShareKeepsItsReserve(t *testing.T) {
	all := host.NewBudget(1200)
	greedy, second := all.Share(), all.Share()
	part := greedy.Part(10_000)
	if _, limit := part.Bytes(); limit != 900 || part.Take(901) || !part.Take(900) {
		t.Errorf("a share has %d, want its reserve and the common half", limit)
	}
	if second.Room() != 300 {
		t.Errorf("the second of two has %d", second.Room())
	}
	third := all.Share()
	if greedy.Room() != 0 || second.Room() != 200 || !third.Take(200) || third.Take(1) {
		t.Errorf("three have %d, %d and %d", greedy.Room(), second.Room(), third.Room())
	}
	part.Add(-900)
	third.Add(-200)
	third.Leave()
	if used, _ := all.Bytes(); used != 0 || second.Room() != 900 {
		t.Errorf("%d are used at the end, and the second has %d", used, second.Room())
	}
}

func TestAPartHasWhatItsWholeHasLeft(t *testing.T) {
	whole := host.NewBudget(100)
	part := whole.Part(80)
	if !whole.Take(70) || part.Room() != 30 || !part.Take(30) || whole.Take(1) {
		t.Errorf("the whole has %d left, and the part %d", whole.Room(), part.Room())
	}
}

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func manyRules(n int, condition string) folder {
	return folder{"rules.yaml": "rules:\n" + numbered(n, "- {id: r%[1]d, conditions: "+condition+"}\n")}
}

func lookupOf(kind, entries string) folder {
	return folder{"rules.yaml": "lookups: {l: {type: " + kind + ", path: l.csv}}\nrules: []", "l.csv": entries}
}

// costlyFiles each take some megabytes, and name what a smaller budget runs out at.
func costlyFiles() map[string]folder {
	long := strings.Repeat("p", 100_000)
	return map[string]folder{
		"the YAML":                manyRules(5000, "{field: a, op: gt, value: %[1]d}"),
		"the values":              {"rules.yaml": "rules:\n- {id: a, conditions: {field: a, op: in, values: &v [" + numbered(1000, "%d,") + "]}}\n" + numbered(100, "- {id: r%[1]d, conditions: {field: f%[1]d, op: in, values: *v}}\n")},
		"the SQL":                 manyRules(1, `{sql: "a > %[1]d`+numbered(30_000, " OR a>%d")+`"}`),
		"the regular expressions": manyRules(10, `{field: a, op: regex, value: "%[1]d`+strings.Repeat("[a-z]{1000}", 20)+`"}`),
		"the regular":             manyRules(4, `{field: a, op: regex, value: '^%[1]d\pL{500}$'}`),
		"the plan":                manyRules(1, `{sql: "a > %[1]d OR any_match(`+long+`, x -> x.a > 0`+numbered(100, " OR x.f%d > 0")+`)"}`),
		"the texts":               manyRules(20, `{field: a, op: contains, value: "%[1]d`+numbered(3000, "%d")+`"}`),
		`lookup "l"`:              lookupOf("string_set", "value\n"+numbered(200_000, "%d\n")),
		`lookup "t"`:              tableRule("type: table", "t[k].v = 1", "id,v\n"+numbered(300_000, "%d,1\n")),
		"the IPv6":                lookupOf("cidr_set", "cidr\n"+numbered(9000, "1:%[1]d::1\n1:%[1]d::2\n")),
	}
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestALoadIsChargedForWhatItKeeps(t *testing.T) {
	for cause, files := range costlyFiles() {
		budget := host.NewBudget(6 << 20)
		_, err := loadWithin(t, files, host.Limits{Memory: budget})
		if _, ok := errors.AsType[*host.LoadError](err); !ok || !strings.Contains(err.Error(), "not enough memory for "+cause) {
			t.Errorf("%s: got %.200v", cause, err)
		}
		expectUsed(t, budget, 0)

		budget.SetLimit(1 << 30)
		before := liveBytes()
		rules, err := host.Load("rules.yaml", host.Options{Resolver: files, Limits: host.Limits{Memory: budget}})
		if err != nil {
			t.Fatalf("%s: %.200v", cause, err)
		}
		kept := liveBytes() - before
		if charged, _ := budget.Bytes(); charged < kept {
			t.Errorf("%s: %d bytes are charged, and %d kept", cause, charged, kept)
		}
		rules.Close()
		expectUsed(t, budget, 0)
	}
}

func TestAPatternThatIsSlowToCompileIsRefused(t *testing.T) {
	for pattern, want := range map[string]string{
		strings.Repeat("[a-z]{1000}", 300):                   "more than 200000 steps",
		"(?:" + strings.Repeat("[a-z]{1000}", 300) + "){0,}": "more than 200000 steps",
		"(?i)" + strings.Repeat(`[B-\x{1e942}]`, 101):        "ignores case in more than 100 ranges",
	} {
		if _, err := loadWithin(t, manyRules(1, "{field: f%[1]d, op: regex, value: '"+pattern+"'}"), host.Limits{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %.200v, want %s", err, want)
		}
	}
}

func TestTheGroupsOfAPatternCostASearchNothing(t *testing.T) {
	// The end of the pattern has too many states for an automaton.
	pattern := strings.Repeat("(.?)", 3000) + `(?P<a>[](])(?<b>\()\Q(\E(?i:X)[[:digit:](]a[ab]{30}c`
	shard := shardOf(t, manyRules(1, "{field: v, op: regex, value: '%[1]d?"+pattern+"'}"), host.Options{})
	end := strings.Repeat("a", 31) + "c"
	batch := textBatch("(((x("+end, "]((X1"+end, ":((x("+end, "(((x?"+end)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := rowsOf(evaluated(t, shard, batch).Matches(0))
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; !slices.Equal(got, []int{0, 1}) || taken > 64<<20 {
		t.Errorf("rows %v match, at a cost of %d MiB", got, taken>>20)
	}
}

func TestOtherColumnsOfALookupAreNotChargedAsNetworks(t *testing.T) {
	files := lookupOf("cidr_set", "cidr,seen\n"+strings.Repeat("10.0.0.1,2026-01-01 10:00:00\n", 20_000))
	if _, err := loadWithin(t, files, host.Limits{Memory: host.NewBudget(6 << 20)}); err != nil {
		t.Error(err)
	}
}

// countdown is a context that ends once it has been asked some number of times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	c.left--
	if c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestALoadStopsWhereverItsContextEnds(t *testing.T) {
	files, budget := manyRules(200, `{sql: "a > %[1]d AND b LIKE '_%[1]d'"}`), host.NewBudget(1<<30)
	for left := 0; ; left = 2*left + 1 {
		// Its Done never closes, so LoadContext returns only when the load has.
		ctx := &countdown{context.Background(), left}
		rules, err := host.LoadContext(ctx, "rules.yaml", host.Options{Resolver: files, Limits: host.Limits{Memory: budget}})
		if err == nil {
			rules.Close()
			if left < 2000 {
				t.Errorf("a load asked its context at most %d times", left)
			}
			return
		}
		if !errors.Is(err, context.Canceled) || ctx.left < -20 {
			t.Fatalf("after %d: got %v, %d steps later", left, err, -ctx.left)
		}
		expectUsed(t, budget, 0)
	}
}

func textBatch(texts ...string) arrow.RecordBatch {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	b.AppendValues(texts, nil)
	return batchOf(b.NewArray())
}

// listBatch has a row for each length, which holds the numbers from 0 up to it.
func listBatch(lengths ...int) arrow.RecordBatch {
	b := array.NewListBuilder(memory.DefaultAllocator, arrow.PrimitiveTypes.Int64)
	for _, length := range lengths {
		b.Append(true)
		for i := range length {
			b.ValueBuilder().(*array.Int64Builder).Append(int64(i))
		}
	}
	return batchOf(b.NewArray())
}

func TestOneTestOnOneValueYieldsAndCanBeInterrupted(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), make([]byte, 4<<20)
	for i := range letters {
		letters[i] = "ab"[random.IntN(2)]
	}
	mixed, same := textBatch(string(letters)), textBatch(strings.Repeat("a", 4<<20))
	var nested []string
	for n := range 50 {
		nested = append(nested, "{field: v, op: contains, value: "+strings.Repeat("a", n+1)+"}")
	}
	for name, c := range map[string]struct {
		condition string
		batch     arrow.RecordBatch
	}{
		"no automaton": {`{field: v, op: regex, value: "a[ab]{900}[ab]{900}[^ab]"}`, mixed},
		"an automaton": {`{field: v, op: regex, value: "a[ab]{3}[^ab]"}`, mixed},
		"a long text":  {"{field: v, op: contains, value: " + strings.Repeat("a", 9000) + "b" + strings.Repeat("a", 99) + "}", same},
		"many texts":   {"{or: [" + strings.Join(nested, ", ") + "]}", same},
		"an array":     {`{sql: "any_match(v, e -> e < 0` + numbered(50, " OR e * e = -1.%d") + `)"}`, listBatch(200_000)},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		yields := 0
		shard := shardOf(t, folder{"rules.yaml": "rules: [{id: r, conditions: " + c.condition + "}]"}, host.Options{})
		_, err := shard.EvaluateStep(ctx, c.batch, host.Step{Pacer: pacer(func() {
			yields++
			if yields == 12 {
				cancel()
			}
		})})
		cancel()
		if !errors.Is(err, context.Canceled) || yields != 12 {
			t.Errorf("%s: got %v after %d yields", name, err, yields)
		}
	}
}

func TestALongValueIsSearchedToItsEnd(t *testing.T) {
	needle := "b" + strings.Repeat("é", 5000)
	for _, condition := range []string{"contains, value: " + needle, `regex, value: 'bé{3}'`, `regex, value: '[bc].{30}\b?é'`} {
		var texts []string
		for _, before := range []int{0, 6655, 1 << 16, 1<<18 + 1} {
			texts = append(texts, "x"+strings.Repeat("é", before)+needle, "x"+strings.Repeat("é", before)+"b")
		}
		shard := shardOf(t, folder{"rules.yaml": "rules: [{id: r, conditions: {field: v, op: " + condition + "}}]"}, host.Options{})
		if got := rowsOf(evaluated(t, shard, textBatch(texts...)).Matches(0)); !slices.Equal(got, []int{0, 2, 4, 6}) {
			t.Errorf("%.30s matches rows %v", condition, got)
		}
	}
}

func TestMatchedRulesOfVeryManyMatches(t *testing.T) {
	values := make([]int64, 5000)
	for i := range values {
		values[i] = int64(i % 1000)
	}
	result := evaluated(t, shardOf(t, manyRules(1000, "{field: v, op: gt, value: %[1]d}"), host.Options{}), intBatch(values...))
	for _, row := range []int{4999, 0, 1663, 1664, 3327, 3328, 4991, 4992, 1} {
		if got := result.AppendMatchedRules(nil, row); len(got) != row%1000 || !slices.IsSorted(got) {
			t.Errorf("row %d matches %d rules", row, len(got))
		}
	}
}
