//go:build integration && cgo

package host_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/host"
)

// trained is what testdata/train.py leaves.
type trained struct {
	Full, Holes [][]*float64
	Cases       []struct {
		Name, Keys string
		Missing    bool
		Scores     []float64
	}
	dir string
}

func TestModels(t *testing.T) {
	python := filepath.Join(os.Getenv("SLUICE_TOOLS"), "python")
	t.Setenv("SLUICE_ONNXRUNTIME", python)
	m := &trained{dir: t.TempDir()}
	if out, err := exec.CommandContext(t.Context(), filepath.Join(python, "bin/python"), "testdata/train.py", m.dir).CombinedOutput(); err != nil {
		t.Fatalf("training with the Python of $SLUICE_TOOLS: %v\n%s", err, out)
	}
	if err := json.Unmarshal([]byte(m.file(t, "cases.json")), m); err != nil || len(m.Cases) == 0 {
		t.Fatalf("%d cases, %v", len(m.Cases), err)
	}
	t.Run("scores equal Python's at every batch size", m.scores)
	t.Run("only rows that fail alone and are needed are rejected", m.failures)
	t.Run("a failure that cannot change the label is only listed", m.tolerance)
	t.Run("faults are load errors", m.faults)
	t.Run("a hinted boolean is 0 or 1, in elements too", m.booleans)
	t.Run("a score is a value, and a value a feature", m.values)
	t.Run("the hash covers the model", m.hash)
}

func (m *trained) file(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(m.dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

const twelveFeatures = "features: [f0, f1, f2, f3, f4, f5, f6, f7, f8, f9, f10, f11]"

func (m *trained) with(t *testing.T, name string, rules ...string) (folder, host.Options) {
	t.Helper()
	return folder{"rules.yaml": modelRules(rules...), "m.onnx": m.file(t, name+".onnx")}, host.Options{Models: map[string]string{"m": "m.onnx"}}
}

func featureBatch(t *testing.T, rows [][]*float64) arrow.RecordBatch {
	t.Helper()
	var fields []arrow.Field
	var columns []arrow.Array
	for i := range rows[0] {
		values, _ := json.Marshal(converted(rows, func(row []*float64) *float64 { return row[i] }))
		fields = append(fields, arrow.Field{Name: fmt.Sprint("f", i), Type: arrow.PrimitiveTypes.Float64, Nullable: true})
		columns = append(columns, arrayOf(t, arrow.PrimitiveTypes.Float64, string(values)))
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(rows)))
}

// scores has a rule for each row, which holds where the score is that row's to the last bit.
func (m *trained) scores(t *testing.T) {
	for _, c := range m.Cases {
		t.Run(c.Name, func(t *testing.T) {
			rules := converted(c.Scores, func(score float64) string {
				return fmt.Sprintf("conditions: {model_score: {model: m, %s, op: eq, value: %v, %s}}", twelveFeatures, score, c.Keys)
			})
			files, opts := m.with(t, c.Name, rules...)
			shard, batch := shardOf(t, files, opts), featureBatch(t, m.Full)
			if c.Missing {
				batch = featureBatch(t, m.Holes)
			}
			for _, size := range []int{len(c.Scores), 1, 2, 3, 7, 13, 64, 257} {
				wrong := 0
				for start := 0; start < len(c.Scores); start += size {
					end := min(start+size, len(c.Scores))
					result := evaluated(t, shard, batch.NewSlice(int64(start), int64(end)))
					for row := start; row < end; row++ {
						if got := rowsOf(result.Matches(row)); !slices.Contains(got, row-start) ||
							slices.ContainsFunc(got, func(other int) bool { return c.Scores[start+other] != c.Scores[row] }) {
							wrong++
						}
					}
				}
				if wrong > 0 {
					t.Errorf("in batches of %d, %d of %d scores differ", size, wrong, len(c.Scores))
				}
			}
		})
	}
}

func (m *trained) values(t *testing.T) {
	files, opts := m.with(t, "root")
	files["rules.yaml"] = `values:
  size: abs(f0) - 1
  once: {model_score: {model: m, features: [size]}}
  twice: {model_score: {model: m, features: [once]}}
outputs: [twice]
rules: [{id: r, action: approve, conditions: twice > 1}]`
	result := evaluated(t, shardOf(t, files, opts), featureBatch(t, [][]*float64{{new(-17.0)}, {new(0.0)}}))
	checkLines(t, "the root of a root", outputLines(result), `{"twice":2}`, `{"twice":null} failed_rules [r values.twice]`)
}

func (m *trained) failures(t *testing.T) {
	const high = "{model_score: {model: m, features: [v], op: gt, value: 0.4}}"
	for _, c := range []struct {
		model, rule, values, reason string
		matched, rejected           []int
		counted                     int
	}{
		{"table", "conditions: " + high, "[0, 1, 7, 2, 9, 0]", "out of data bounds", []int{1, 3}, []int{2, 4}, 2},
		{"table", "conditions: {not: " + high + "}", "[0, 1, 7]", "out of data bounds", []int{0}, []int{2}, 1},
		{"table", "shadow: true, conditions: " + high, "[0, 1, 7]", "out of data bounds", []int{1}, nil, 1},
		{"table", "conditions: {and: [" + high + ", {sql: v < 8}]}", "[1, 7, 9]", "out of data bounds", []int{0}, []int{1}, 1},
		{"table", "conditions: {or: [" + high + ", {sql: v > 8}]}", "[0, 9]", "", []int{1}, nil, 0},
		{"root", "conditions: " + high, "[4, -1, 0]", "model m: the score is NaN", []int{0}, []int{1}, 1},
		{"root", "conditions: " + high, "[4, null]", "a feature is null", []int{0}, []int{1}, 1},
	} {
		files, opts := m.with(t, c.model, c.rule)
		result := evaluated(t, shardOf(t, files, opts), batchOf(arrayOf(t, arrow.PrimitiveTypes.Float64, c.values)))
		var rejected []int
		for _, r := range result.Rejected() {
			rejected = append(rejected, r.Row)
			if r.Code != "MODEL_FAILED" || r.Fatal || !strings.Contains(r.Reason, c.reason) {
				t.Errorf("%s on %s: got %+v", c.rule, c.values, r)
			}
		}
		counted := 0
		for _, f := range result.ModelFailures() {
			counted += f.Rows
		}
		if matched := rowsOf(result.Matches(0)); !slices.Equal(matched, c.matched) || !slices.Equal(rejected, c.rejected) || counted != c.counted {
			t.Errorf("%s on %s: matched %v, rejected %v, counted %d", c.rule, c.values, matched, rejected, counted)
		}
	}
}

func (m *trained) tolerance(t *testing.T) {
	files, opts := m.with(t, "table", "conditions: {model_score: {model: m, features: [v], op: gt, value: 0.4}}", "label: stop, priority: 9, conditions: {sql: v > 8}")
	// The model fails on 7 and on 9, and the stronger rule matches 9.
	result := evaluated(t, shardOf(t, files, opts), batchOf(arrayOf(t, arrow.PrimitiveTypes.Float64, "[1, 7, 9]")))
	rejected, failed := result.Rejected(), result.AppendFailedRules(nil, 2)
	if len(rejected) != 1 || rejected[0].Row != 1 || result.Decision(2).Rule != 1 || !slices.Equal(failed, []int{0}) || result.HasCaveats(0) {
		t.Errorf("rejected %+v; the last row is %+v, with the failed rules %v", rejected, result.Decision(2), failed)
	}
}

func (m *trained) faults(t *testing.T) {
	for _, c := range [][3]string{
		{"forest", "features: [a, b]", "it takes 12 features, but the rule gives 2"},
		{"forest", twelveFeatures + ", output_index: 0", `its output 0, "output_label", holds no scores; set output_index to 1`},
		{"forest", twelveFeatures + ", output_index: 2", "it has no output 2"},
		{"forest_words", twelveFeatures, `say which to score with class: one of ["fraud" "good" "unsure"]`},
		{"network_no_zipmap", twelveFeatures + ", class: 1", `it has no class "1"; it has ["10" "20" "30"]`},
		{"external", "features: [v]", "is kept in another file"},
		{"unknown_operator", "features: [v]", "refuses it"},
	} {
		files, opts := m.with(t, c[0], "conditions: {model_score: {model: m, value: 0, "+c[1]+"}}")
		wantModelProblem(t, files, opts, c[2])
	}
}

func (m *trained) booleans(t *testing.T) {
	const one = "{model_score: {model: m, features: [%s], op: eq, value: 0.5}}"
	files, opts := m.with(t, "table", "conditions: "+fmt.Sprintf(one, "v"))
	files["rules.yaml"] += "fields: {v: {type: bool}}\n"
	result := evaluated(t, shardOf(t, files, opts), batchOf(arrayOf(t, arrow.FixedWidthTypes.Boolean, "[false, true, false]")))
	if got := rowsOf(result.Matches(0)); !slices.Equal(got, []int{1}) || len(result.Rejected()) > 0 {
		t.Errorf("matched %v, rejected %v", got, result.Rejected())
	}

	files, opts = m.with(t, "table", "conditions: {array_any: {path: v, where: "+fmt.Sprintf(one, "v")+"}}")
	items := arrow.ListOf(arrow.StructOf(arrow.Field{Name: "v", Type: arrow.PrimitiveTypes.Int64, Nullable: true}))
	result = evaluated(t, shardOf(t, files, opts), batchOf(arrayOf(t, items, `[[{"v":0}], [{"v":9},{"v":1}], [], [{"v":0},{"v":9}]]`)))
	if got := result.Matches(0); !slices.Equal(rowsOf(got), []int{1}) || len(result.Rejected()) != 1 || result.Rejected()[0].Row != 3 {
		t.Errorf("matched %v, rejected %v", rowsOf(got), result.Rejected())
	}
}

func (m *trained) hash(t *testing.T) {
	hashes := converted([]string{"root", "table", "root"}, func(name string) string {
		files, opts := m.with(t, name, "conditions: {model_score: {model: m, features: [v], value: 0}}")
		opts.Resolver = files
		rules, err := host.Load("rules.yaml", opts)
		if err != nil {
			t.Fatal(err)
		}
		defer rules.Close()
		return rules.Hash()
	})
	if hashes[0] == hashes[1] || hashes[0] != hashes[2] {
		t.Errorf("got %q", hashes)
	}
}
