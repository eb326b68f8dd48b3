package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/codecs"
	jsoncodec "github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withBatch evaluates n events and hands them over with an encoder for the mode.
func withBatch(t testing.TB, n int, mode string, use func(pipeline.Encoder, *pipeline.Batch)) {
	rules, err := host.Load("../testdata/rules.yaml", host.Options{})
	must(t, err)
	defer rules.Close()
	printer, err := NewPrinter(io.Discard, rules, Options{Mode: mode})
	must(t, err)
	encoder, err := printer.NewEncoder(rules, nil)
	must(t, err)
	var events []byte
	for i := range n {
		events = fmt.Appendf(events, `{"amount":%d,"card":{"country":%q}}`+"\n", i*7919%2500, []string{"SE", "NZ", "NO"}[i%3])
	}
	runner := pipeline.NewRunner(pipeline.Config{Rules: func() *host.Ruleset { return rules }})
	defer runner.Close()
	work := &pipeline.Work{Chunk: &codecs.Chunk{Messages: [][]byte{events}}, Format: jsoncodec.Format{}, Domain: new(pipeline.Domain)}
	must(t, runner.Decide(t.Context(), work, func(b *pipeline.Batch) error { use(encoder, b); return nil }))
}

func TestLinesAllocateNothing(t *testing.T) {
	withBatch(t, 1000, DecisionsJSONL, func(e pipeline.Encoder, b *pipeline.Batch) {
		var out pipeline.Output
		if n := testing.AllocsPerRun(5, func() { out.Data = out.Data[:0]; must(t, e.Encode(b, &out)) }); n > 0 {
			t.Errorf("%v allocations a batch", n)
		}
	})
}

func TestArrowRefusesRowsPastInt32(t *testing.T) {
	withBatch(t, 2, ArrowIPC, func(e pipeline.Encoder, b *pipeline.Batch) {
		b.Spans[0].Row = math.MaxInt32
		if err := e.Encode(b, new(pipeline.Output)); err == nil || !strings.Contains(err.Error(), "row 2147483648") {
			t.Errorf("error is %v", err)
		}
		b.Spans[0].Row--
		if err := e.Encode(b, new(pipeline.Output)); err != nil {
			t.Error(err)
		}
	})
}

func TestGroupsSpillAndComeBackInOrder(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	var text bytes.Buffer
	w := newGroupWriter(&Printer{to: &text}).(*groupWriter)
	want := map[string][]int{}
	for row := int(1e9); row < 1e9+spillBytes/4; {
		var out pipeline.Output
		for _, label := range []string{"REVIEW", `A"B`, "LATE"}[:2+min(w.spool.Size(), 1)] {
			for range 5000 {
				out.Data = strconv.AppendInt(append(out.Data, ','), int64(row), 10)
				want[label], row = append(want[label], row), row+1
			}
			out.Parts = append(out.Parts, pipeline.Part{End: len(out.Data), Label: label})
			out.Keys = append(out.Keys, nil)
		}
		must(t, w.write(&out))
	}
	if len(w.groups[groupKey{key: "REVIEW"}].blocks) < 2 || w.held == 0 {
		t.Fatal("want two spills, and some rows after them")
	}
	must(t, w.finish(nil))
	must(t, w.Close())
	var got map[string][]int
	must(t, json.Unmarshal(text.Bytes(), &got))
	if !reflect.DeepEqual(got, want) {
		t.Error("the groups differ")
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
}

func TestPrintable(t *testing.T) {
	got := Printable("a\x1b[2J\t\n\x7f\u009b\u202e\xffé日本")
	if want := `a\u001b[2J\u0009\u000a\u007f\u009b\u202e\xffé日本`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCreateReplacesOnlyOnCommitAndKeepsLinkAndMode(t *testing.T) {
	folder := t.TempDir()
	target, link := filepath.Join(folder, "target"), filepath.Join(folder, "link")
	must(t, os.WriteFile(target, []byte("old"), 0o600))
	must(t, os.Symlink("target", link))
	for _, step := range []struct {
		end  func(*File) error
		want string
	}{{(*File).Close, "old"}, {(*File).Commit, "new"}} {
		file, err := Create(link)
		must(t, err)
		_, err = file.Write([]byte("new"))
		must(t, err)
		must(t, step.end(file))
		got, _ := os.ReadFile(target)
		info, _ := os.Stat(target)
		entries, _ := os.ReadDir(folder)
		if string(got) != step.want || info.Mode().Perm() != 0o600 || len(entries) != 2 {
			t.Errorf("holds %q with mode %v among %v, want %q", got, info.Mode(), entries, step.want)
		}
	}
}

func TestAppendEndsATornLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	for _, text := range []string{"torn", "whole\n", "next\n"} {
		file, err := Append(path)
		must(t, err)
		_, err = io.WriteString(file, text)
		must(t, err)
		must(t, file.Close())
	}
	if got, _ := os.ReadFile(path); string(got) != "torn\nwhole\nnext\n" {
		t.Errorf("holds %q", got)
	}
}

func BenchmarkEncode(b *testing.B) {
	const rows = 10_000
	for _, mode := range []string{DecisionsJSONL, GroupedDecisions, ArrowIPC, Table} {
		b.Run(mode, func(b *testing.B) {
			withBatch(b, rows, mode, func(e pipeline.Encoder, batch *pipeline.Batch) {
				var out pipeline.Output
				for b.Loop() {
					out.Data, out.Parts = out.Data[:0], out.Parts[:0]
					must(b, e.Encode(batch, &out))
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/rows, "ns/row")
			})
		})
	}
}
