package plugin

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	guestsdk "github.com/sluice-rules/sluice/guest-sdk"
	"github.com/sluice-rules/sluice/host"
)

const brandsConfig = `{"brands": ["PayPal", "amazon", "café", "a\"b"]}`

var brands = []string{"PayPal", "amazon", "café", `a"b`}

// reference is a predicate with its native truth, which is nil or NaN for unknown.
type reference struct {
	name   string
	args   []source
	number bool
	truth  func(args []any) any
}

func unary[A, R any](name string, arg source, f func(A) R) reference {
	_, number := any(*new(R)).(float64)
	return reference{name, []source{arg}, number, func(args []any) any {
		if args[0] == nil {
			return nil
		}
		return f(args[0].(A))
	}}
}

func binary[A any](name string, arg source, f func(A, A) bool) reference {
	return reference{name, []source{arg, arg}, false, func(args []any) any {
		if args[0] == nil || args[1] == nil {
			return nil
		}
		return f(args[0].(A), args[1].(A))
	}}
}

var references = []reference{
	unary("luhn_valid", cards, guestsdk.Native["luhn_valid"].(func(string) bool)),
	unary("iban_valid", ibans, guestsdk.Native["iban_valid"].(func(string) bool)),
	unary("entropy", prose, guestsdk.Native["entropy"].(func(string) float64)),
	unary("brand_distance", names, func(name string) float64 {
		return guestsdk.Native["brand_distance"].(func(string, []string) float64)(name, brands)
	}),
	unary("is_positive", integers, guestsdk.Native["is_positive"].(func(int64) bool)),
	unary("checked", integers, guestsdk.Native["is_positive"].(func(int64) bool)),
	unary("is_weekend", times, guestsdk.Native["is_weekend"].(func(time.Time) bool)),
	unary("checksum", blobs, guestsdk.Native["checksum"].(func([]byte) float64)),
	unary("sum", listsOf(floats.orNull(0.05)), func(list []any) float64 {
		values := make([]float64, len(list))
		for i, v := range list {
			if v == nil {
				return math.NaN()
			}
			values[i] = v.(float64)
		}
		return guestsdk.Native["sum"].(func([]float64) float64)(values)
	}),
	binary("differ", bools, guestsdk.Native["differ"].(func(a, b bool) bool)),
	binary("above", floats, func(a, b float64) bool {
		out := []bool{false}
		guestsdk.Native["above"].(func(a, b []float64, out []bool))([]float64{a}, []float64{b}, out)
		return out[0]
	}),
	{"has_tag", []source{listsOf(tags.orNull(0.2)), tags}, false, func(args []any) any {
		if args[0] == nil {
			return nil
		}
		return guestsdk.Native["has_tag"].(func([]any, any) bool)(args[0].([]any), args[1])
	}},
}

// load compiles SQL conditions, as rules in that order, on the plugin p of a project.
func load(t *testing.T, dir, config string, opts host.Options, conditions ...string) (*host.Ruleset, error) {
	text := "plugins: {p: {path: plugin.wasm, config: " + config + "}}\nrules:\n"
	// Each rule has a label of its own and beats the later ones, so a failure of the first rejects its row.
	for i, sql := range conditions {
		text += fmt.Sprintf("  - {id: r%d, label: r%[1]d, conditions: {sql: %q}}\n", i, sql)
	}
	path := filepath.Join(dir, "test.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	rules, err := host.Load(path, opts)
	if err == nil {
		t.Cleanup(func() { rules.Close() })
	}
	return rules, err
}

func matches(result *host.Result, rule, row int) bool {
	return result.Matches(rule)[row/64]>>(row%64)&1 != 0
}

func testReference(t *testing.T, dir, cache string) {
	opts := host.Options{CacheDir: cache}
	// Each predicate has two rules, and is unknown where neither matches.
	var conditions []string
	for _, f := range references {
		var fields []string
		for i := range f.args {
			fields = append(fields, fmt.Sprint(f.name, i))
		}
		call := "p." + f.name + "(" + strings.Join(fields, ", ") + ")"
		if f.number {
			conditions = append(conditions, call+" = "+f.name+"_truth", call+" IS NOT NULL")
		} else {
			conditions = append(conditions, call, "NOT "+call)
		}
	}
	rules, err := load(t, dir, brandsConfig, opts, conditions...)
	must(t, err)
	shard := rules.NewShard()
	defer shard.Close()
	for seed, rows := range []int{0, 1, 7, 8, 9, 63, 64, 65, 0, 128, 1000, 3, 2500, 129} {
		for _, nulls := range []float64{0, 0.2, 1} {
			compare(t, shard, uint64(seed), rows, nulls)
		}
	}
	testFailures(t, dir, opts)
}

// compare evaluates a slice of random columns in which a share of values is null.
func compare(t *testing.T, shard *host.Shard, seed uint64, rows int, nulls float64) {
	r := rand.New(rand.NewPCG(seed, math.Float64bits(nulls)))
	skip := oneOf(r, 0, 1, 13, 64)
	total := skip + rows + r.IntN(3)
	columns := map[string]arrow.Array{}
	args, truths := make([][][]any, len(references)), make([][]any, len(references))
	for i, f := range references {
		args[i] = make([][]any, total)
		for j, arg := range f.args {
			values := arg.orNull(nulls).take(r, total)
			columns[fmt.Sprint(f.name, j)] = column(arg.DataType, values)
			for row, v := range values {
				args[i][row] = append(args[i][row], v)
			}
		}
		for _, row := range args[i] {
			truth := f.truth(row)
			if number, ok := truth.(float64); ok && math.IsNaN(number) {
				truth = nil
			}
			truths[i] = append(truths[i], truth)
		}
		if f.number {
			columns[f.name+"_truth"] = column(arrow.PrimitiveTypes.Float64, truths[i])
		}
	}
	result, err := shard.Evaluate(t.Context(), batchOf(columns).NewSlice(int64(skip), int64(skip+rows)))
	must(t, err)
	if rejected := result.Rejected(); len(rejected) > 0 || result.Len() != rows {
		t.Fatalf("seed %d: %d rows of %d, with the rejections %+v", seed, result.Len(), rows, rejected[:min(len(rejected), 3)])
	}
	for i, f := range references {
		for row, truth := range truths[i][skip : skip+rows] {
			got, want := [2]bool{matches(result, 2*i, row), matches(result, 2*i+1, row)}, [2]bool{truth == true, truth == false}
			if f.number {
				want = [2]bool{truth != nil, truth != nil}
			}
			if got != want {
				t.Errorf("seed %d, row %d of %d: %s%#v is %v natively, but its rules give %v", seed, row, rows, f.name, args[i][skip+row], truth, got)
				break
			}
		}
	}
}

// testFailures follows errors, panics and logs from the plugin to the user.
func testFailures(t *testing.T, dir string, opts host.Options) {
	for _, config := range []string{`{"brands": "paypal"}`, `{"brands": ["paypal", 3]}`} {
		_, err := load(t, dir, config, opts, "p.checked(v)")
		wantError(t, err, `plugin "p"`)
	}

	var log bytes.Buffer
	opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
	rules, err := load(t, dir, "null", opts, "p.checked(v)", "p.brand_distance('paypal') IS NULL")
	must(t, err)
	shard := rules.NewShard()
	defer shard.Close()
	values := column(arrow.PrimitiveTypes.Int64, []any{int64(7), int64(13), int64(-1), int64(666), int64(2)})
	result, err := shard.Evaluate(t.Context(), batchOf(map[string]arrow.Array{"v": values}))
	must(t, err)
	reasons := map[int]string{1: "refused: 13", 3: "unlucky"}
	if rejected := result.Rejected(); len(rejected) != len(reasons) || slices.ContainsFunc(rejected, func(r host.Rejection) bool {
		return reasons[r.Row] == "" || !strings.Contains(r.Reason, reasons[r.Row])
	}) {
		t.Errorf("the rejections are %+v, want %v", rejected, reasons)
	}
	if checked, unknown := result.Matches(0)[0], result.Matches(1)[0]; checked != 0b10001 || unknown != 0b10101 {
		t.Errorf("beside the failures, checked gives %05b, and the distance to no brand is unknown for %05b", checked, unknown)
	}
	if !strings.Contains(log.String(), "level=INFO msg=checking") {
		t.Errorf("the log lacks the plugin's line:\n%s", &log)
	}
}
