//go:build integration

package arrowipc_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/codecs/arrowipc"
)

// The JSON form of Arrow's integration tests, which states each buffer's values.
type (
	truthFile struct {
		Schema       struct{ Fields []truthField }
		Batches      []truthBatch
		Dictionaries []struct {
			ID   int
			Data truthBatch
		}
	}
	truthBatch struct {
		Count   int
		Columns []truthColumn
	}
	truthField struct {
		Name     string
		Metadata []struct{ Value string }
		Type     struct {
			Name, Unit, Mode, Timezone string
			Scale, ListSize            int
			TypeIDs                    []int
		}
		Children   []truthField
		Dictionary *struct{ ID int }
	}
	truthColumn struct {
		Count        int
		Validity     []int
		Data         []any
		Offset, Size []any
		TypeID       []int `json:"TYPE_ID"`
		Views        []struct {
			Size, Offset int
			Inlined      *string
			Buffer       int `json:"BUFFER_INDEX"`
		}
		Buffers  []string `json:"VARIADIC_DATA_BUFFERS"`
		Children []truthColumn
	}
)

func TestCorpus(t *testing.T) {
	root := filepath.Join(os.Getenv("SLUICE_CORPUS"), "arrow-testing", "integration")
	paths := append(must(filepath.Glob(root+"/*/*.stream")), must(filepath.Glob(root+"/*/*.arrow_file"))...)
	if len(paths) == 0 {
		if os.Getenv("CI") == "true" {
			t.Fatal("SLUICE_CORPUS holds no Arrow files")
		}
		t.Skip("SLUICE_CORPUS does not name a folder that holds arrow-testing")
	}
	for _, path := range paths {
		t.Run(must(filepath.Rel(root, path)), func(t *testing.T) {
			var truth truthFile
			zipped := must(os.ReadFile(strings.TrimSuffix(path, filepath.Ext(path)) + ".json.gz"))
			d := json.NewDecoder(must(gzip.NewReader(bytes.NewReader(zipped))))
			d.UseNumber()
			must(0, d.Decode(&truth))
			var want [][]any
			var columns []string
			for _, f := range truth.Schema.Fields {
				columns = append(columns, f.Name)
			}
			for _, b := range truth.Batches {
				for i := range b.Count {
					want = append(want, truth.object(truth.Schema.Fields, b.Columns, i))
				}
			}
			data := must(os.ReadFile(path))
			for _, via := range routes {
				for _, size := range []int{1, 3, 0} {
					r := run{via, arrowipc.Format{Validation: arrowipc.Full}, keep(columns...), size}
					for _, read := range []func([]byte) ([]string, error){r.columns, r.records} {
						got, err := read(data)
						if err != nil || len(got) != len(want) {
							t.Fatalf("%s by %d: %d of %d rows: %v", via, size, len(got), len(want), err)
						}
						for i, row := range got {
							if !reflect.DeepEqual(tokens(row), want[i]) {
								t.Fatalf("%s by %d, row %d:\n got %v\nwant %v", via, size, i, tokens(row), want[i])
							}
						}
					}
				}
			}
		})
	}
}

// exact is a number as a fraction in lowest terms.
type exact string

func number(v any) exact {
	r, ok := new(big.Rat).SetString(fmt.Sprint(v))
	if !ok {
		panic(fmt.Sprint("not a number: ", v))
	}
	return exact(r.String())
}

func integer(v any) int { return must(strconv.Atoi(fmt.Sprint(v))) }

// tokens flattens JSON, which keeps the order of keys and any that repeat.
func tokens(text string) (out []any) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	for token, err := d.Token(); err == nil; token, err = d.Token() {
		if n, ok := token.(json.Number); ok {
			token = number(n)
		}
		out = append(out, token)
	}
	return out
}

func (file *truthFile) object(fields []truthField, columns []truthColumn, i int) []any {
	out := []any{json.Delim('{')}
	for c, f := range fields {
		out = append(append(out, f.Name), file.value(f, columns[c], i)...)
	}
	return append(out, json.Delim('}'))
}

// value returns the tokens of element i.
func (file *truthFile) value(f truthField, c truthColumn, i int) []any {
	if f.Type.Name == "null" || len(c.Validity) > 0 && c.Validity[i] == 0 {
		return []any{nil}
	}
	if f.Dictionary != nil {
		for _, d := range file.Dictionaries {
			if d.ID == f.Dictionary.ID {
				f.Dictionary = nil
				return file.value(f, d.Data.Columns[0], integer(c.Data[i]))
			}
		}
	}
	list := func(start, end int) []any {
		out := []any{json.Delim('[')}
		for e := start; e < end; e++ {
			out = append(out, file.value(f.Children[0], c.Children[0], e)...)
		}
		return append(out, json.Delim(']'))
	}
	switch f.Type.Name {
	case "struct":
		return file.object(f.Children, c.Children, i)
	case "list", "largelist":
		return list(integer(c.Offset[i]), integer(c.Offset[i+1]))
	case "listview", "largelistview":
		return list(integer(c.Offset[i]), integer(c.Offset[i])+integer(c.Size[i]))
	case "fixedsizelist":
		return list(i*f.Type.ListSize, (i+1)*f.Type.ListSize)
	case "map":
		out := []any{json.Delim('{')}
		for e := integer(c.Offset[i]); e < integer(c.Offset[i+1]); e++ {
			for side, f := range f.Children[0].Children {
				out = append(out, file.value(f, c.Children[0].Children[side], e)...)
			}
		}
		return append(out, json.Delim('}'))
	case "union":
		child := slices.Index(f.Type.TypeIDs, c.TypeID[i])
		if f.Type.Mode == "DENSE" {
			i = integer(c.Offset[i])
		}
		return file.value(f.Children[child], c.Children[child], i)
	case "runendencoded":
		run := slices.IndexFunc(c.Children[0].Data, func(end any) bool { return integer(end) > i })
		return file.value(f.Children[1], c.Children[1], run)
	case "interval":
		parts, ok := c.Data[i].(map[string]any)
		if !ok {
			parts = map[string]any{"months": c.Data[i]}
		}
		part := func(name string) int {
			if parts[name] == nil {
				return 0
			}
			return integer(parts[name])
		}
		return tokens(fmt.Sprintf(`{"months":%d,"days":%d,"nanoseconds":%d}`, part("months"), part("days"), part("nanoseconds")+1e6*part("milliseconds")))
	}
	return []any{scalar(f, c, i)}
}

func scalar(f truthField, c truthColumn, i int) any {
	unhex := func(s string) []byte { return must(hex.DecodeString(s)) }
	switch f.Type.Name {
	case "bool", "utf8", "largeutf8":
		return c.Data[i]
	case "binary", "largebinary", "fixedsizebinary":
		if slices.Contains(f.Metadata, struct{ Value string }{"arrow.uuid"}) {
			id := strings.ToLower(c.Data[i].(string))
			return strings.Join([]string{id[:8], id[8:12], id[12:16], id[16:20], id[20:]}, "-")
		}
		return base64.StdEncoding.EncodeToString(unhex(c.Data[i].(string)))
	case "utf8view", "binaryview":
		view := c.Views[i]
		switch {
		case view.Inlined != nil && f.Type.Name == "utf8view":
			return *view.Inlined
		case view.Inlined != nil:
			return base64.StdEncoding.EncodeToString(unhex(*view.Inlined))
		case f.Type.Name == "utf8view":
			return string(unhex(c.Buffers[view.Buffer])[view.Offset:][:view.Size])
		}
		return base64.StdEncoding.EncodeToString(unhex(c.Buffers[view.Buffer])[view.Offset:][:view.Size])
	case "decimal":
		return number(fmt.Sprintf("%ve%d", c.Data[i], -f.Type.Scale))
	case "date", "time", "timestamp":
		n := int64(integer(c.Data[i]))
		at := map[string]time.Time{
			"DAY": time.Unix(n*86400, 0), "SECOND": time.Unix(n, 0),
			"MILLISECOND": time.UnixMilli(n), "MICROSECOND": time.UnixMicro(n), "NANOSECOND": time.Unix(0, n),
		}[f.Type.Unit].UTC()
		day, clock, _ := strings.Cut(at.Format(time.RFC3339Nano), "T")
		switch {
		case at.Year() < 0 || at.Year() > 9999 || f.Type.Name == "time" && day != "1970-01-01":
			return number(n)
		case f.Type.Name == "time":
			return strings.TrimSuffix(clock, "Z")
		case f.Type.Name == "date" && clock == "00:00:00Z":
			return day
		case f.Type.Name == "timestamp" && f.Type.Timezone == "":
			clock = strings.TrimSuffix(clock, "Z")
		}
		return day + "T" + clock
	}
	return number(c.Data[i])
}
