//go:build integration && linux

package server_test

import (
	"archive/tar"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

var memorySeed = flag.Uint64("memory.seed", 1, "the seed of the order and sizes of the costly requests")

// capped returns a command that runs binary with RLIMIT_DATA at some MiB, on two cores.
func capped(t *testing.T, binary string, mib int) string {
	t.Helper()
	script := filepath.Join(t.TempDir(), "capped")
	text := fmt.Sprintf("#!/bin/sh\nulimit -d %d && GOMAXPROCS=2 exec %q \"$@\"\n", mib<<10, binary)
	if err := os.WriteFile(script, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return script
}

func forEach(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func ruleFile(n int, condition string) string {
	return "rules:\n" + forEach(n, "- {id: r%[1]d, conditions: "+condition+"}\n")
}

// avroBlock is a container with one deflated block of records of a schema.
func avroBlock(schema string, records int, data []byte) string {
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestSpeed) // The level is valid, and a buffer cannot fail.
	_, _ = w.Write(data)
	_ = w.Close()
	out, marker := []byte("Obj\x01\x04"), strings.Repeat("s", 16)
	for _, text := range []string{"avro.schema", schema, "avro.codec", "deflate"} {
		out = append(binary.AppendVarint(out, int64(len(text))), text...)
	}
	out = append(append(out, 0), marker...)
	out = binary.AppendVarint(binary.AppendVarint(out, int64(records)), int64(packed.Len()))
	return string(out) + packed.String() + marker
}

func arrowNulls(t *testing.T, rows int) string {
	var out bytes.Buffer
	schema := arrow.NewSchema([]arrow.Field{{Name: "f1", Type: arrow.Null, Nullable: true}}, nil)
	w := ipc.NewWriter(&out, ipc.WithSchema(schema))
	if err := w.Write(array.NewRecordBatch(schema, []arrow.Array{array.NewNull(rows)}, int64(rows))); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return out.String()
}

func archiveOf(manifest string) string {
	var out bytes.Buffer
	packed, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // The level is valid, and a buffer cannot fail.
	w := tar.NewWriter(packed)
	_ = w.WriteHeader(&tar.Header{Name: "manifest.json", Size: int64(len(manifest))})
	_, _ = w.Write([]byte(manifest))
	_, _ = w.Close(), packed.Close()
	return out.String()
}

// mergingModule is valid, and has one function that takes a compiler gigabytes.
func mergingModule(n int) string {
	section := func(id byte, body []byte) string {
		return string(append(binary.AppendUvarint([]byte{id}, uint64(len(body))), body...))
	}
	body := append(append(binary.AppendUvarint([]byte{1}, uint64(n)), 0x7f), strings.Repeat("\x20\x00\x04\x40", n)...)
	for i := range n {
		body = binary.AppendUvarint(append(body, 0x20, 0, 0x21), uint64(i+1))
	}
	body = append(body, strings.Repeat("\x0b", n)...)
	for i := range n {
		body = append(binary.AppendUvarint(append(body, 0x20), uint64(i+1)), 0x20, 0, 0x6a, 0x21, 0)
	}
	body = append(body, 0x20, 0, 0x0b)
	return "\x00asm\x01\x00\x00\x00" + section(1, []byte{1, 0x60, 1, 0x7f, 1, 0x7f}) + section(3, []byte{1, 0}) + section(5, []byte{1, 0, 1}) +
		section(10, append(binary.AppendUvarint([]byte{1}, uint64(len(body))), body...))
}

// oddTenant makes requests that are within the documented sizes and cost far more than they seem to.
type oddTenant struct {
	client
	// settled is what the job of each format has counted.
	settled map[string]spec.Counters
}

const oddPath = "/v1/tenants/odd"

func (o *oddTenant) furnish() {
	o.want(200, "PUT "+oddPath, `{}`)
	o.want(200, "PUT "+oddPath+"-too", `{}`)
	o.want(200, "PUT "+oddPath+"/files/wide.yaml", ruleFile(600, `{sql: "f%[1]d > 5 OR any_match(list, e -> e.f%[1]d > 5)"}`))
	o.want(200, "PUT "+oddPath+"/files/all.yaml", ruleFile(2000, `{sql: "f1 IS NULL OR f1 > %[1]d"}`))
	o.want(200, "PUT "+oddPath+"/files/e.proto", `syntax = "proto3"; message E { repeated E list = 1; }`)
	o.want(202, "PUT "+oddPath+"/jobs/all", `{"rules":"all.yaml"}`)
	for format, more := range map[string]string{"json": "", "csv": "", "avro": "", "arrow": "", "debezium": "", "protobuf": `,"descriptor":"e.proto"`} {
		o.want(200, "PUT "+oddPath+"/streams/"+format, fmt.Sprintf(`{"source":{"type":"http"},"format":{"type":%q%s}}`, format, more))
		o.want(202, "PUT "+oddPath+"/jobs/"+format, fmt.Sprintf(`{"streams":[%q],"rules":"wide.yaml"}`, format))
		o.await(oddPath+"/jobs/"+format, running(1))
	}
}

// push expects the body to end as some decisions and dead letters.
func (o *oddTenant) push(format, body string, decided, rejected int) {
	o.t.Helper()
	o.want(200, "POST "+oddPath+"/streams/"+format+"/events", body)
	before := o.settled[format]
	after := o.await(oddPath+"/jobs/"+format, func(s spec.JobStatus) bool {
		return s.Counters.Rejected > before.Rejected || s.Counters.Records >= before.Records+int64(decided+rejected)
	}).Counters
	if after.Decided-before.Decided != int64(decided) || after.Rejected-before.Rejected != int64(rejected) {
		o.t.Errorf("%.40q as %s: from %+v to %+v", body, format, before, after)
	}
	o.settled[format] = after
}

// load expects the rules to be refused for a cause. other is the content of the file "other".
func (o *oddTenant) load(rules, other, cause string) {
	o.t.Helper()
	o.want(200, "PUT "+oddPath+"/files/other", other)
	o.want(200, "PUT "+oddPath+"/files/odd.yaml", rules)
	if r := o.do("PUT "+oddPath+"/jobs/odd?dry_run=true", `{"rules":"odd.yaml"}`); r.StatusCode/100 != 4 || !strings.Contains(r.text, cause) {
		o.t.Errorf("%.60q: %s %.300s", rules, r.Status, r.text)
	}
}

func (o *oddTenant) requests(random *rand.Rand) []func() {
	about := func(n int) int { return n - random.IntN(n/8) }
	list := func(element string, n int) string { return "[" + strings.Repeat(element+",", n-1) + element + "]" }
	const lookup, memory = "lookups: {l: {type: string_set, path: other}}\nrules: []", "not enough memory"
	const nothing, text = `{"type":"record","name":"r","fields":[]}`, `{"type":"record","name":"r","fields":[{"name":"s","type":"string"}]}`
	events := about(200_000)
	return []func(){
		func() { o.push("json", list("{}", events), events, 0) },
		func() { o.push("json", "[{}"+strings.Repeat(",1", about(1_000_000))+"]", 0, 1) },
		func() { o.push("json", `{"list":`+list("{}", about(5_000_000))+"}", 0, 1) },
		func() { o.push("json", `{"list":`+list(`{"f1":1}`, 20_000)+"}", 1, 0) },
		func() { o.push("csv", "f1\n"+strings.Repeat("1\n", events), events, 0) },
		func() { o.push("csv", "f1\n"+strings.Repeat("1\n", about(8_000_000)), 0, 1) },
		func() { o.push("avro", avroBlock(nothing, about(1_000_000), nil), 0, 1) },
		func() { o.push("avro", avroBlock(text, 1, make([]byte, about(250<<20))), 0, 1) },
		func() { o.push("arrow", arrowNulls(o.t, about(16_000_000)), 0, 1) },
		func() { o.push("protobuf", strings.Repeat("\x0a\x00", about(8_000_000)), 0, 1) },
		func() { o.push("debezium", list(`{"op":"c","after":{}}`, about(700_000)), 0, 1) },
		func() { o.want(413, "POST "+oddPath+"/jobs/all/evaluate", list("{}", about(50_000))) },
		func() { o.want(400, "POST "+oddPath+"/jobs/json/explain", list("1", about(2_000_000))) },
		func() {
			o.want(403, "POST "+oddPath+"-too/import", archiveOf(`{"jobs":`+list("{}", about(1_900_000))+"}"))
		},
		func() { o.load("rules: "+list("a", about(15_000_000)), "", memory) },
		func() { o.load(ruleFile(about(100_000), "{field: a, op: gt, value: %[1]d}"), "", memory) },
		func() {
			o.load(ruleFile(200, `{field: a, op: regex, value: "%[1]d`+strings.Repeat("[a-z]{1000}", 150)+`"}`), "", memory)
		},
		func() {
			o.load(ruleFile(1, `{field: f%[1]d, op: regex, value: '`+strings.Repeat(`\pL`, about(21_000))+`'}`), "", memory)
		},
		func() {
			o.load(ruleFile(1, `{sql: "f%[1]d IN (0`+strings.Repeat(" ,1", about(500_000))+`)"}`), "", memory)
		},
		func() { o.load(lookup, "value\n"+strings.Repeat("a\n", about(20_000_000)), memory) },
		func() { o.load(lookup, "value\n"+strings.Repeat("a,", about(20_000_000)), memory) },
		func() {
			o.load("plugins: {p: {path: other}}\nrules: [{id: r, conditions: {sql: 'p.f(a)'}}]", mergingModule(about(6000)), `plugin \"p\"`)
		},
	}
}

func TestMemory(t *testing.T) {
	binary := testbed.Build(t, "-ldflags=-w")
	t.Run("one tenant's costly requests leave another's counts exact", func(t *testing.T) {
		p := serve(t, capped(t, binary, 1024), t.TempDir())
		good, odd := p.furnish("good", "g"), &oddTenant{p.client, map[string]spec.Counters{}}
		odd.furnish()
		random := rand.New(rand.NewPCG(*memorySeed, 0))
		requests := odd.requests(random)
		for _, i := range random.Perm(len(requests)) {
			requests[i]()
			p.want(200, "POST "+good+"/streams/g/events", forEach(1000, `{"amount":%d}`+"\n"))
		}
		rounds := int64(len(requests))
		counters := p.await(good+"/jobs/g", func(s spec.JobStatus) bool { return s.Counters.Records >= 1000*rounds }).Counters
		if counters.Decided != 1000*rounds || counters.Matched != 899*rounds {
			t.Errorf("after %d pushes: %+v", rounds, counters)
		}
		if err := p.end(syscall.SIGTERM); err != nil {
			t.Errorf("the server ended with %v:\n%s", err, p.log)
		}
	})
	t.Run("the largest push fits in 512 MB", func(t *testing.T) {
		const events = 1_000_000
		p := serve(t, capped(t, binary, 488), t.TempDir())
		p.furnish("other", "o")
		good := p.furnish("good", "g")
		lines := strings.Repeat(`{"amount":1000}`+"\n", events)
		for i, body := range []string{lines, "[" + strings.ReplaceAll(strings.TrimSpace(lines), "\n", ",") + "]"} {
			p.want(200, "POST "+good+"/streams/g/events", body)
			p.await(good+"/jobs/g", func(s spec.JobStatus) bool { return s.Counters.Matched == int64(i+1)*events })
		}
		// A table stays one message.
		const rows = 160_000
		p.want(200, "PUT "+good+"/files/table.yaml", ruleFile(1, `{sql: "amount > %[1]d AND note IS NOT NULL"}`))
		p.want(200, "PUT "+good+"/streams/table", `{"source":{"type":"http"},"format":{"type":"csv"}}`)
		p.want(202, "PUT "+good+"/jobs/table", `{"streams":["table"],"rules":"table.yaml"}`)
		p.await(good+"/jobs/table", running(1))
		p.want(200, "POST "+good+"/streams/table/events", "amount,note\n"+strings.Repeat("1000,"+strings.Repeat("a", 94)+"\n", rows))
		if counters := p.await(good+"/jobs/table", func(s spec.JobStatus) bool { return s.Counters.Records > 0 }).Counters; counters.Matched != rows {
			t.Errorf("a table of 16 MB gave %+v", counters)
		}
		if err := p.end(syscall.SIGTERM); err != nil {
			t.Errorf("the server ended with %v:\n%s", err, p.log)
		}
	})
}
