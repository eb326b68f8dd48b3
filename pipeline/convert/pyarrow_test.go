//go:build integration

package convert_test

import (
	"path/filepath"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

const checks = `
import sys, json, csv, fastavro, pyarrow as pa, pyarrow.parquet as pq
events, avro, e_arrow, e_parquet, a_arrow, a_parquet, d_jsonl, d_parquet, d_csv = sys.argv[1:]
def load(path):
    table = pq.read_table(path) if path.endswith("parquet") else pa.ipc.open_stream(path).read_all()
    table.validate(full=True)
    return table.to_pylist(maps_as_pydicts="strict")
def bare(v):
    if isinstance(v, dict): return {k: bare(x) for k, x in v.items() if x is not None}
    return [bare(x) for x in v] if isinstance(v, list) else v
def lines(path): return [json.loads(line) for line in open(path)]

want = bare(lines(events))
assert bare(load(e_arrow)) == want
assert bare(load(e_parquet)) == [{k: str(v) if k == "code" else v for k, v in e.items()} for e in want]
want = list(fastavro.reader(open(avro, "rb")))
assert load(a_arrow) == want and load(a_parquet) == want, (load(a_parquet), want)

want = lines(d_jsonl)
for d in want: d.update(d.pop("event"), **{k: d.get(k, []) for k in ("failed_rules", "late_rules", "mismatched_fields")})
assert bare(load(d_parquet)) == bare(want)
rows = list(csv.DictReader(open(d_csv, newline="")))
assert len(rows) == len(want) == 300
for row, d in zip(rows, want):
    assert (int(row["row"]), row["decision"], row["matched_rules"]) == (d["row"], d["decision"], "|".join(d["matched_rules"]))
    assert [json.loads(row[k] or "null") for k in ("id", "items")] == [d["id"], d["items"]]
`

func TestPyArrowReadsTheSameValues(t *testing.T) {
	python := testbed.Tool(t, "python/bin/python")
	events, avro := randomEvents(t), avroFile(t)
	args := []string{"-c", checks, events, avro}
	for _, in := range []string{events, avro} {
		for _, format := range []string{"arrow", "parquet"} {
			out, _ := to(t, format, in)
			args = append(args, out)
		}
	}
	for _, name := range []string{"d.jsonl", "d.parquet", "d.csv"} {
		options := eval.Options{Paths: []string{events}, OutputPath: filepath.Join(t.TempDir(), name), MatchedRules: true, Keep: []string{"id", "amount", "items"}}
		options.Rules, options.BatchSize = file(t, "rules.yaml", rules), 7
		_, err := eval.Run(t.Context(), options, eval.Console{})
		must(t, err)
		args = append(args, options.OutputPath)
	}
	testbed.Run(t, python, args...)
}
