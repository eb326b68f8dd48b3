//go:build cgo && !nokafka

package stream_test

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCSVMessagesAgainstAList(t *testing.T) {
	b, dir := newBed(t), t.TempDir()
	o := b.options()
	o.Rules, o.Format, o.DLQTopic = filepath.Join(dir, "rules.yaml"), "csv", "dlq"
	must(t, os.WriteFile(filepath.Join(dir, "ids.txt"), []byte("# daily\n1001 # stolen\nNULL\n"), 0o600))
	must(t, os.WriteFile(o.Rules, []byte(`lookups: {ids: {type: string_set, path: ids.txt}}
rules: [{id: r, action: block, conditions: {field: id, op: in_lookup, lookup: ids}}]`), 0o600))
	b.send("id,note\n1001.0,\xe9\nNULL,x\n", "id,note\n\xe9,x\n", "id\tnote\n7\t\"big\n1001\t27\"\n", "id,n\n7,1\nTotal,1\n")
	b.run(o)
	equal(t, b.pick("out", "offset", "decision"), "0 BLOCK; 0 APPROVE; 2 APPROVE; 2 BLOCK; 3 APPROVE")
	dead := b.read("dlq")
	if len(dead) != 2 {
		t.Fatalf("%d dead letters, want the invalid cell and the totals", len(dead))
	}
}
