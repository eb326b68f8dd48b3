//go:build integration

package convert_test

import (
	"path/filepath"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

const avroChecks = `
import sys, json, fastavro, pyarrow as pa
events, events_out, avro, avro_out, scalars, scalars_out, names, names_out, d_jsonl, d_avro = sys.argv[1:]
def load(path):
    reader = fastavro.reader(open(path, "rb"))
    fastavro.parse_schema(reader.writer_schema)
    assert path == avro or reader.codec == "deflate"
    return list(reader)
def bare(v):
    if isinstance(v, dict): return {k: bare(x) for k, x in v.items() if x is not None}
    return [bare(x) for x in v] if isinstance(v, list) else v
def lines(path): return [json.loads(line) for line in open(path)]

assert bare(load(events_out)) == bare(lines(events))
assert load(avro_out) == load(avro)
assert load(names_out) == [{"a_b_1": 1, "a_b": 2, "a_b_3": 3, "_1st": {"_": [1, "x", None, {"k": True}, [2.5]]}, "_": None}]

# fastavro gives timestamp-nanos as a number.
table = pa.ipc.open_stream(scalars).read_all()
table = table.set_column(8, "i", table["i"].cast(pa.int64()))
assert load(scalars_out) == table.to_pylist(), (load(scalars_out), table.to_pylist())

want = lines(d_jsonl)
for d in want:
    d.update({k.replace(".", "_"): v for k, v in d.pop("event").items()}, **{k: d.get(k, []) for k in ("failed_rules", "late_rules", "mismatched_fields")})
assert len(want) == 300 and bare(load(d_avro)) == bare(want)
`

func TestFastavroReadsTheSameValues(t *testing.T) {
	python, events := testbed.Tool(t, "python/bin/python"), randomEvents(t)
	args := []string{"-c", avroChecks}
	for _, in := range []string{events, avroFile(t), everyScalar(t), file(t, "in.ndjson", oddNames)} {
		out, _ := to(t, "avro", in)
		args = append(args, in, out)
	}
	for _, name := range []string{"d.jsonl", "d.avro"} {
		options := eval.Options{Paths: []string{events}, OutputPath: filepath.Join(t.TempDir(), name), MatchedRules: true, Keep: []string{"id", "code", "card.country", "items"}}
		options.Rules, options.BatchSize = file(t, "rules.yaml", rules), 7
		_, err := eval.Run(t.Context(), options, eval.Console{})
		must(t, err)
		args = append(args, options.OutputPath)
	}
	testbed.Run(t, python, args...)
}
