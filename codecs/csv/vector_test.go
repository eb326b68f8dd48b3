package csv_test

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/csv"
)

func sameWithoutVectors(t *testing.T, opts csv.Options, list, text string) result {
	t.Helper()
	run := func() result {
		return readFile(t, opts, list, codecs.File{Stream: strings.NewReader(text)}, codecs.ReadOptions{})
	}
	var want result
	csv.WithoutVectors(func() { want = run() })
	got := run()
	for i := range min(len(got.records), len(want.records)) {
		if got.records[i] != want.records[i] {
			t.Fatalf("%+v, line %d:\n got %s\nwant %s", opts, want.places[i].Line, got.records[i], want.records[i])
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%+v: %.200q reads otherwise without vectors", opts, text)
	}
	return got
}

func randomCell(random *rand.Rand, separator string) string {
	run := func(alphabet string, most int) string {
		text := make([]byte, random.IntN(most+1))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	}
	const digits = "0123456789"
	var cell string
	switch random.IntN(5) {
	case 0:
		cell = run("-", 1) + run(digits, 19)
	case 1:
		cell = run("-", 1) + run(digits, 9) + "." + run(digits, 9)
	case 2:
		cell = run("0123456789.-+/:e[]", 5)
	case 3:
		cell = run("abxy1", 140)
	default:
		return `"` + run("ab 1"+separator, 70) + `"`
	}
	if random.IntN(4) == 0 {
		cell = `"` + cell + `"`
	}
	if random.IntN(12) == 0 {
		odd := []string{`"`, `""`, " ", "\t", "\n", "\x00", "=", "é", "\xe9", "[1]", separator}
		at := []int{0, len(cell), random.IntN(len(cell) + 1)}[random.IntN(3)]
		cell = cell[:at] + odd[random.IntN(len(odd))] + cell[at:]
	}
	return cell
}

func TestVectorsReadLikePlainGo(t *testing.T) {
	const list, rows = "a b:number c:time d d:list e e:number f:null g:null g.h:bool i:list i:number", 1000
	names := strings.Fields("a b c d e f g.h i")
	random := rand.New(rand.NewPCG(1, 2))
	for _, opts := range []csv.Options{
		{Separator: ","}, {Separator: ",", Encoding: "utf-8"}, {Separator: ";", Decimal: ","}, {Separator: ";", Decimal: "."},
		{Separator: "\t"}, {Separator: " "}, {Separator: "x"}, {Separator: "y"}, {Separator: "="},
	} {
		var text strings.Builder
		// The header also keeps a NUL, which would announce UTF-16, out of the first bytes.
		text.WriteString(strings.Join(names, opts.Separator) + "\n")
		for range rows {
			cells := make([]string, len(names))
			for i := range cells {
				cells[i] = randomCell(random, opts.Separator)
			}
			text.WriteString(strings.Join(cells, opts.Separator) + "\n")
		}
		opts.HeaderRow = 1
		if got := sameWithoutVectors(t, opts, list, text.String()); len(got.json) < rows/20 {
			t.Errorf("%+v: only %d rows are good; %s", opts, len(got.json), got.err)
		}
	}
}
