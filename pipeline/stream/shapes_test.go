//go:build cgo && !nokafka

package stream_test

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRecordsInAWrapper(t *testing.T) {
	for records, want := range map[string]string{"data.items": "0 0 APPROVE; 0 2 BLOCK", "": "1 - BLOCK"} {
		t.Run(records, func(t *testing.T) {
			b := newBed(t)
			b.send(`{"data":{"items":[`+approved+`,7,`+blocked+`]}}`, blocked)
			o := b.options()
			o.Records, o.DLQTopic = records, "dlq"
			b.run(o)
			equal(t, b.pick("out", "offset", "index", "decision"), want)
			if dead := b.read("dlq"); records == "" {
				holds(t, headers(dead[0]), "WRAPPED_RECORDS", "--records")
			} else {
				holds(t, headers(dead[0]), "MALFORMED_JSON", "[1]")
				holds(t, headers(dead[1]), "RECORDS_NOT_FOUND", "data.items")
			}
		})
	}
}

func TestPathsIntoArraysAndText(t *testing.T) {
	b := newBed(t)
	b.send(`{"n":1}`, `{"n":[1,9]}`, `{"n":1,"n":Infinity}`, `{"a":[{"b":0},{"b":1}]}`, `{"log":"{\"level\":\"error\"}"}`, `{"n":9,"n":NaN}`)
	o := b.options()
	o.Rules = filepath.Join(t.TempDir(), "rules.yaml")
	must(t, os.WriteFile(o.Rules, []byte(`fields: {log: {type: json}}
rules: [{id: r, conditions: {sql: "n > 5 OR a[].b = 1 OR log.level = 'error'"}}]`), 0o600))
	b.run(o)
	equal(t, b.pick("out", "matched"), "false; true; true; true; true; false")
}
