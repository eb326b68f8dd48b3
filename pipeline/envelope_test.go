package pipeline_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/csv"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/codecs/kafkalog"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// loadConditions returns a rule for each condition, with the ids r0, r1 and so on.
func loadConditions(t testing.TB, conditions ...string) *host.Ruleset {
	t.Helper()
	text := "schema_version: \"2.1\"\nruleset:\n  name: t\n  rules:\n"
	for i, condition := range conditions {
		text += fmt.Sprintf("  - {id: r%d, action: flag, conditions: {%s}}\n", i, condition)
	}
	return loadSource(t, text)
}

// loadSource loads the text of a rule file, for the length of the test.
func loadSource(t testing.TB, text string) *host.Ruleset {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	rules, err := host.Load(path, host.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { rules.Close() })
	return rules
}

type keeper struct {
	sink
	paths []string
}

func (k *keeper) Keep() []string { return k.paths }

func envelopeRunner(t testing.TB, rules *host.Ruleset, keep ...string) *pipeline.Runner {
	runner := pipeline.NewRunner(pipeline.Config{Rules: func() *host.Ruleset { return rules }, Sinks: sinks(&keeper{paths: keep})})
	t.Cleanup(func() { runner.Close() })
	return runner
}

func messages(format codecs.Format, metadata []codecs.Metadata, payloads ...string) *pipeline.Work {
	chunk := &codecs.Chunk{Metadata: metadata}
	for _, payload := range payloads {
		chunk.Messages = append(chunk.Messages, []byte(payload))
	}
	return &pipeline.Work{Chunk: chunk, Format: format, Domain: new(pipeline.Domain)}
}

// describe gives each decided row's matching rules and kept values.
func describe(t *testing.T, runner *pipeline.Runner, work *pipeline.Work, kept int) (rows []string) {
	t.Helper()
	err := runner.Decide(t.Context(), work, func(b *pipeline.Batch) (err error) {
		for row := range b.Result.Len() {
			line := fmt.Append(nil, b.Result.AppendMatchedRules(nil, row))
			for field := range kept {
				if line, err = b.Rows.AppendKept(append(line, ' '), row, field); err != nil {
					return err
				}
			}
			rows = append(rows, string(line))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func expectRows(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func header(name, value string) codecs.Header { return codecs.Header{Name: name, Value: []byte(value)} }

func TestRulesAndKeepReadTheMetadata(t *testing.T) {
	rules := loadConditions(t,
		"field: __key, op: eq, value: alice",
		"field: __key, op: is_null",
		"field: __headers.trace.id, op: eq, value: last",
		"field: __timestamp, op: after, value: '2024-01-01T00:00:00Z'",
		"field: __headers.retries, op: gt, value: 2",
		"field: n, op: eq, value: 2",
		"field: __headers, op: is_not_null",
		"field: __key.part, op: is_not_null",
	)
	keep := []string{"__key", "n", "__headers.trace.id", "__timestamp", "__headers"}
	runner := envelopeRunner(t, rules, keep...)
	forged := `{"n":5,"__key":"alice","__key.part":1,"__timestamp":1900000000000,"__headers":{"retries":9},"__headers.trace.id":"last"}`
	work := messages(json.Format{}, []codecs.Metadata{
		{Key: []byte("broken")},
		{Key: []byte("alice"), Time: time.UnixMilli(1_750_000_000_123), Headers: []codecs.Header{header("trace.id", "first"), header("retries", "3"), header("trace.id", "last")}},
		{Key: []byte("tombstone")},
		{Key: []byte{0xff, 0}, Time: time.UnixMilli(0), Headers: []codecs.Header{header("trace.id", "last"), {Name: "trace.id"}}},
		{Key: []byte{}, Time: time.UnixMilli(1 << 60)},
		{},
	}, `{"n":`, "{\"n\":1}\n{\"n\":2}", "", `{"n":3}`, `{"n":4}`, forged)
	work.Chunk.Messages[2] = nil
	expectRows(t, describe(t, runner, work, len(keep)),
		`[0 2 3 4 6] "alice" 1 "last" "2025-06-15T15:06:40.123Z" {"retries":"3","trace.id":"last"}`,
		`[0 2 3 4 5 6] "alice" 2 "last" "2025-06-15T15:06:40.123Z" {"retries":"3","trace.id":"last"}`,
		`[6] "/wA=" 3 null "1970-01-01T00:00:00Z" {"trace.id":null}`,
		`[3] "" 4 null 1152921504606846976 null`,
		`[1] null 5 null null null`,
	)
	if got := runner.Stats().Mismatches; len(got) != 1 || got["__key"].Count != 1 {
		t.Errorf("mismatches are %v, want the one key that is no text", got)
	}

	// With no metadata, as in a file of events, these are fields like any other.
	expectRows(t, describe(t, runner, messages(json.Format{}, nil, forged), 1), `[0 2 3 4 6 7] "alice"`)
}

func TestNoSpellingOfAPayloadHidesTheKey(t *testing.T) {
	format, err := csv.NewFormat(csv.Options{})
	if err != nil {
		t.Fatal(err)
	}
	runner := envelopeRunner(t, loadConditions(t, "field: __key, op: starts_with, value: '00'", "field: __key, op: gt, value: 10"))
	work := messages(format, []codecs.Metadata{{Key: []byte("7")}, {Key: []byte("0011")}}, "__key\n00420\n", "__key\n1\n")
	expectRows(t, describe(t, runner, work, 0), "[]", "[0 1]")
}

func TestMetadataCostsNoAllocationPerRow(t *testing.T) {
	rules := loadConditions(t, "field: __key, op: eq, value: k", "field: __headers.h, op: eq, value: v", "field: __timestamp, op: after, value: 5")
	runner := envelopeRunner(t, rules, "__key", "__timestamp", "__headers")
	var line []byte
	allocations := func(n int) float64 {
		metadata := codecs.Metadata{Key: []byte("k"), Time: time.UnixMilli(9), Headers: []codecs.Header{header("h", "v")}}
		work := messages(json.Format{}, slices.Repeat([]codecs.Metadata{metadata}, n), slices.Repeat([]string{"{}"}, n)...)
		return testing.AllocsPerRun(20, func() {
			err := runner.Decide(t.Context(), work, func(b *pipeline.Batch) (err error) {
				for i := 0; i < 3*n && err == nil; i++ {
					line, err = b.Rows.AppendKept(line[:0], i/3, i%3)
				}
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
		})
	}
	if many, few := allocations(2000), allocations(2); many > few+20 {
		t.Errorf("%v allocations for 2,000 rows, and %v for 2", many, few)
	}
}

func TestLogReplayHasTheMetadataToo(t *testing.T) {
	var log []byte
	for offset, key := range []string{"bob", "alice"} {
		// A message of Kafka's format 1: the magic byte, attributes, time, key and value.
		body := binary.BigEndian.AppendUint64([]byte{1, 0}, uint64(1000*(offset+1)))
		for _, part := range []string{key, `{"__key":"alice"}`} {
			body = append(binary.BigEndian.AppendUint32(body, uint32(len(part))), part...)
		}
		log = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(log, uint64(offset)), uint32(4+len(body)))
		log = append(binary.BigEndian.AppendUint32(log, crc32.ChecksumIEEE(body)), body...)
	}
	format, err := kafkalog.NewFormat(kafkalog.Options{Payload: json.Format{}})
	if err != nil {
		t.Fatal(err)
	}
	reader, err := format.Open(t.Context(), codecs.File{Stream: bytes.NewReader(log)}, codecs.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	work := messages(format, nil)
	if work.Chunk, err = reader.Next(t.Context()); err != nil {
		t.Fatal(err)
	}
	runner := envelopeRunner(t, loadConditions(t, "field: __key, op: eq, value: alice"), "__key", "__timestamp")
	expectRows(t, describe(t, runner, work, 2), `[] "bob" "1970-01-01T00:00:01Z"`, `[0] "alice" "1970-01-01T00:00:02Z"`)
}
