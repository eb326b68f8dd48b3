package eval_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/input"
)

const rulesPath = "../testdata/rules.yaml"

// decision is a line of decisions-jsonl.
type decision struct {
	Row          int             `json:"row"`
	Matched      bool            `json:"matched"`
	Decision     string          `json:"decision"`
	Score        float64         `json:"score"`
	Band         string          `json:"risk_band"`
	Winner       string          `json:"winning_rule_id"`
	MatchedRules []string        `json:"matched_rules"`
	ReasonCodes  []string        `json:"reason_codes"`
	Event        json.RawMessage `json:"event"`
}

// scenario is random events, with the decisions that the rule file spells out.
type scenario struct {
	lines []string
	want  []decision
}

func newScenario(seed uint64, badShare float64) scenario {
	random := rand.New(rand.NewPCG(seed, 1))
	var s scenario
	for row := range 150 + random.IntN(150) {
		if random.Float64() < badShare {
			s.lines = append(s.lines, []string{`{"amount":tru}`, `nonsense`, `{"amount":"lots"}`}[random.IntN(3)])
			continue
		}
		amount := []string{"null", "12.5", "2000", "2000.5", "90000"}[random.IntN(5)]
		country := []string{"null", `"SE"`, `"NO"`, `"NZ"`}[random.IntN(4)]
		id := 1<<53 + row
		s.lines = append(s.lines, fmt.Sprintf(`{"id":%d,"amount":%s,"card":{"country":%s}}`, id, amount, country))
		d := decision{Row: row, Decision: "APPROVE", Band: "LOW", MatchedRules: []string{}, ReasonCodes: []string{}}
		d.Event = fmt.Appendf(nil, `{"id":%d,"card.country":%s}`, id, country)
		if amount == "2000.5" || amount == "90000" {
			d.Decision, d.Band, d.Winner, d.Score = "BLOCK", "HIGH", "large_amount", 80
			d.MatchedRules, d.ReasonCodes = append(d.MatchedRules, "large_amount"), append(d.ReasonCodes, "AMOUNT")
		}
		if country == `"NZ"` {
			d.Score += 12.5
			if d.Winner == "" {
				d.Decision, d.Band, d.Winner = "REVIEW", "MEDIUM", "far_away"
			}
			d.MatchedRules, d.ReasonCodes = append(d.MatchedRules, "far_away"), append(d.ReasonCodes, "COUNTRY")
		}
		d.Matched = d.Winner != ""
		s.want = append(s.want, d)
	}
	return s
}

// arrowStream has Arrow's own JSON reader convert the events.
func (s scenario) arrowStream(t *testing.T) []byte {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "amount", Type: arrow.PrimitiveTypes.Float64, Nullable: true},
		{Name: "card", Type: arrow.StructOf(arrow.Field{Name: "country", Type: arrow.BinaryTypes.String, Nullable: true})},
	}, nil)
	var stream bytes.Buffer
	writer := ipc.NewWriter(&stream, ipc.WithSchema(schema))
	for lines := range slices.Chunk(s.lines, 97) {
		text := strings.NewReader("[" + strings.Join(lines, ",") + "]")
		record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, text)
		must(t, err)
		must(t, writer.Write(record))
	}
	must(t, writer.Close())
	return stream.Bytes()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func jsonLines[T any](t *testing.T, values ...T) string {
	var text bytes.Buffer
	for _, v := range values {
		must(t, json.NewEncoder(&text).Encode(v))
	}
	return text.String()
}

func TestEveryConfigurationGivesTheSameOutput(t *testing.T) {
	for seed := range uint64(2) {
		s := newScenario(seed, float64(seed%2)/8)
		inputs := map[string][]byte{"ndjson": []byte(strings.Join(s.lines, "\n"))}
		if len(s.want) == len(s.lines) {
			inputs["array"] = []byte("[" + strings.Join(s.lines, ",\n") + "]")
			inputs["arrow"] = s.arrowStream(t)
		}
		for name, data := range inputs {
			path := filepath.Join(t.TempDir(), "events")
			must(t, os.WriteFile(path, data, 0o600))
			for i, batchSize := range []int{1, 7, 64, 65, 0} {
				options := eval.Options{
					Engine: eval.Engine{Rules: rulesPath, Options: input.Options{BatchSize: batchSize}, Workers: 1 + (i+int(seed))%4, TypeMismatchMode: "dead_letter"},
					Paths:  []string{path}, Stdin: (i+int(seed))%3 == 0,
					Keep: []string{"id", "card.country"}, MatchedRules: true,
				}
				t.Run(fmt.Sprintf("seed=%d/%s/batch=%d/workers=%d/stdin=%t", seed, name, batchSize, options.Workers, options.Stdin), func(t *testing.T) {
					s.check(t, func(mode string) []byte {
						var out bytes.Buffer
						options.Output = mode
						report, err := eval.Run(t.Context(), options, eval.Console{Stdin: bytes.NewReader(data), Stdout: &out})
						must(t, err)
						if int(report.Records) != len(s.lines) || int(report.Decided) != len(s.want) || report.Records != report.Decided+report.Rejected {
							t.Errorf("%s: %v", mode, report)
						}
						return out.Bytes()
					})
				})
			}
		}
	}
}

func (s scenario) check(t *testing.T, run func(mode string) []byte) {
	groups, counts, matches := map[string][]int{}, map[string]int{}, map[string][]int{}
	for _, d := range s.want {
		groups[d.Decision] = append(groups[d.Decision], d.Row)
		for _, id := range d.MatchedRules {
			counts[id]++
			matches[id] = append(matches[id], d.Row)
		}
	}
	for mode, want := range map[string]string{
		"decisions-jsonl":   jsonLines(t, s.want...),
		"grouped-decisions": jsonLines(t, groups),
		"rule-counts":       jsonLines(t, counts),
	} {
		if got := string(run(mode)); got != want {
			t.Errorf("%s is\n%.600s\nwant\n%.600s", mode, got, want)
		}
	}
	if got := readBitmasks(t, run("bitmasks")); !reflect.DeepEqual(got, matches) {
		t.Errorf("bitmasks give %v, want %v", got, matches)
	}
	if got := readArrow(t, run("arrow-ipc")); !reflect.DeepEqual(got, s.want) {
		t.Errorf("arrow-ipc gives\n%.600s", jsonLines(t, got...))
	}
}

// readBitmasks returns the matching rows by rule.
func readBitmasks(t *testing.T, text []byte) map[string][]int {
	matches, firstRow, batches := map[string][]int{}, 0, 0
	for line := range bytes.Lines(text) {
		var b struct {
			Batch, Records int
			Bitmasks       map[string]string
		}
		must(t, json.Unmarshal(line, &b))
		if b.Batch != batches {
			t.Errorf("batch %d is numbered %d", batches, b.Batch)
		}
		for id, digits := range b.Bitmasks {
			mask, err := hex.DecodeString(digits)
			must(t, err)
			for i := range len(mask) * 8 {
				if mask[i/8]>>(i%8)&1 == 1 {
					matches[id] = append(matches[id], firstRow+i)
				}
			}
		}
		firstRow, batches = firstRow+b.Records, batches+1
	}
	return matches
}

func readArrow(t *testing.T, stream []byte) (decisions []decision) {
	reader, err := ipc.NewReader(bytes.NewReader(stream))
	must(t, err)
	defer reader.Release()
	var text bytes.Buffer
	for reader.Next() {
		must(t, array.RecordToJSON(reader.RecordBatch(), &text))
	}
	must(t, reader.Err())
	for line := range bytes.Lines(text.Bytes()) {
		var d decision
		var event string
		must(t, json.Unmarshal(line, &d))
		must(t, json.Unmarshal(d.Event, &event))
		d.Event = []byte(event)
		decisions = append(decisions, d)
	}
	return decisions
}
