package host_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/csv"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
)

// answers gives a letter for each record: y where the one rule matches, m where it does not
// and there is a mismatch, and else n.
func answers(t *testing.T, rules *host.Ruleset, batch arrow.RecordBatch) (letters string) {
	t.Helper()
	shard := rules.NewShard()
	defer shard.Close()
	result, err := shard.Evaluate(t.Context(), batch)
	if err != nil {
		t.Fatal(err)
	}
	for row, o := range outcomesOf(rules, result) {
		switch {
		case o.Matched:
			letters += "y"
		case len(result.AppendMismatchedFields(nil, row)) > 0:
			letters += "m"
		default:
			letters += "n"
		}
	}
	return letters
}

func answersTo(t *testing.T, head, condition string, format codecs.Format, messages ...string) string {
	t.Helper()
	if !strings.HasPrefix(condition, "{") {
		condition = fmt.Sprintf("{sql: %q}", condition)
	}
	rules, err := host.Load("r.yaml", host.Options{Resolver: lintedText(head + "\nrules: [{id: r, conditions: " + condition + "}]")})
	if err != nil {
		t.Fatal(err)
	}
	defer rules.Close()
	decoder, err := format.NewDecoder(codecs.Request{Views: rules.Views()})
	if err != nil {
		t.Fatal(err)
	}
	var chunk codecs.Chunk
	for _, message := range messages {
		chunk.Messages = append(chunk.Messages, []byte(message))
	}
	batch, err := decoder.Decode(t.Context(), &chunk)
	if err != nil || len(batch.Bad) > 0 {
		t.Fatal(err, batch.Bad)
	}
	explainer := rules.NewExplainer()
	defer explainer.Close()
	for row := range int(batch.Columns.NumRows()) {
		if _, err := explainer.Explain(t.Context(), batch.Columns, row, host.Step{}); err != nil {
			t.Fatal(err)
		}
	}
	return answers(t, rules, batch.Columns)
}

// The same values are tested as JSON, as JSON in the text of a JSON record, and as JSON in a cell of CSV.
func TestPathsIntoArrays(t *testing.T) {
	cells, err := csv.NewFormat(csv.Options{Separator: "tab", Columns: []string{"d", "limit"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ condition, values, want string }{
		{"d.a[1].b = 2", `{"a":[{},{"b":2}]} {"a":[{"b":2}]} {"a":[]} {"a":5} {"a[1].b":2} {"a[1]":{"b":3},"a":[0,{"b":2}]}`, "ynnnyn"},
		{"d.a[0][1] > 1", `{"a":[[0,2]]} {"a":[[2]]} {"a[0]":[0,2]}`, "yny"},
		{"d[0] = 'x'", `["x"] ["y","x"] {}`, "ynn"},
		{"d.a[].b = 2", `{"a":[{"b":1},{"b":2}]} {"a":[{"b":1}]} {"a":{"b":2}} {"a":[{"b":[2]}]} {"a":5} {"a[].b":1,"a":[{"b":2}]}`, "ynyymn"},
		{"d.a[].b <> 2", `{"a":[{"b":1},{"b":2}]} {"a":[{"b":1},{}]} {"a":[]} {}`, "nyyn"},
		{"d.a[].b[].c LIKE 'x%'", `{"a":[{"b":[]},{"b":[{"c":"xy"}]}]} {"a":[{"b":[{"c":"yx"}]}]}`, "yn"},
		{"d.a[].b * 2 > limit", `{"a":[{"b":1},{"b":6}]} {"a":[{"b":5}]}`, "yn"},
		{"d.a[].b IS NULL", `{"a":[{},{"b":1}]} {"a":[{}]} {}`, "nyy"},
		{`{field: "d.a[].b", op: contains_all, values: [1, 2]}`, `{"a":[{"b":1},{"b":2}]} {"a":[{"b":1}]}`, "yn"},
		{"any_match(d.a[].b, x -> x.c = limit)", `{"a":[{"b":[{"c":1}]},{"b":[{"c":10}]}]} {"a":[{"b":[{"c":1}]}]}`, "yn"},

		{"d.a > 5", `{"a":6} {"a":[1,6]} {"a":[1,null]} {"a":[]} {"a":["x"]} {"a":[[6]]}`, "yynnmm"},
		{"NOT d.a > 5", `{"a":1} {"a":[1,6]} {"a":[1]} {"a":[]} {}`, "ynyyn"},
		{"d.a > 5 AND d.a < 3", `{"a":4} {"a":[1,6]}`, "ny"},
		{"d.a BETWEEN 3 AND 5", `{"a":[1,6]} {"a":[1,4]}`, "ny"},
		{"d.a NOT BETWEEN 3 AND 5", `{"a":[1,6]} {"a":[1,4]}`, "yn"},
		{"d.a + 1 > 5", `{"a":[6]}`, "m"},
		{"d.a > limit", `{"a":[11]}`, "m"},
		{"{field: d.a, op: not_regex, value: ^x}", `{"a":["y","x"]} {"a":["y"]}`, "ny"},
		{"{field: d.a, op: ip_in_subnet, value: 192.0.2.0/24}", `{"a":["10.0.0.1","192.0.2.7"]} {"a":["10.0.0.1"]}`, "yn"},
		{"{field: d.a, op: flags_none, mask: 2}", `{"a":[1,2]} {"a":[1,4]}`, "ny"},
		{"{field: d.a, op: day_of_week_in, value: [6]}", `{"a":["2026-01-02","2026-01-03"]} {"a":["2026-01-02"]}`, "yn"},
		{"{field: d.a, op: is_empty}", `{"a":[""]} {"a":[]}`, "ny"},

		{"any_match(d.s, x -> x.a = '*' AND any_match(x.t, y -> y.k = 1))", `{"s":{"a":"*","t":{"k":1}}} {"s":[{"a":"*","t":{"k":1}}]} {"s":{"a":"*"}} {"s.a":"*","s.t.k":1}`, "yyny"},
		{"all_match(d.s, x -> x.a = 1)", `{"s":{"a":1}}`, "m"},
		{"d.a = 2", `{"a":1,"a":2} {"a":2,"a":null} {"a":2,"b":NaN}`, "yny"},
	} {
		t.Run(c.condition, func(t *testing.T) {
			var plain, quoted, rows []string
			for value := range strings.FieldsSeq(c.values) {
				plain = append(plain, `{"limit":10,"d":`+value+`}`)
				quoted = append(quoted, `{"limit":10,"d":`+strconv.Quote(value+"\n")+`}`)
				rows = append(rows, value+"\t10")
			}
			const hint = "fields: {d: {type: json}}"
			for name, got := range map[string]string{
				"JSON":         answersTo(t, "", c.condition, json.Format{}, plain...),
				"hinted JSON":  answersTo(t, hint, c.condition, json.Format{}, plain...),
				"JSON in text": answersTo(t, hint, c.condition, json.Format{}, quoted...),
				"JSON in CSV":  answersTo(t, hint, c.condition, cells, rows...),
			} {
				if got != c.want {
					t.Errorf("%s: got %s, want %s", name, got, c.want)
				}
			}
		})
	}
}

func TestACellThatMayBeAList(t *testing.T) {
	cells, err := csv.NewFormat(csv.Options{Separator: "tab", Columns: []string{"a"}})
	if err != nil {
		t.Fatal(err)
	}
	for condition, want := range map[string]string{"a LIKE '[%'": "yyyn", "a NOT LIKE '[%'": "nnny", "a LIKE 'x%'": "nyny", "a NOT LIKE 'x%'": "ynyn"} {
		if got := answersTo(t, "", condition, cells, "[1]", `["x"]`, "[INFO] x", "x"); got != want {
			t.Errorf("%s: got %s, want %s", condition, got, want)
		}
	}
}

func TestHintsAndArrays(t *testing.T) {
	const log = "fields: {log: {type: json}, log.inner: {type: json}, 'items[].meta': {type: json}}"
	for _, c := range []struct{ head, condition, records, want string }{
		{log, "log.level = 'error'", `{"log":"oops"} {"log":""} {"log":"{\"level\":\"error\"}x"} {"log":"7"}`, "mnmn"},
		{log, "log LIKE '%error%' AND log.level IS NOT NULL", `{"log":"{\"level\":\"error\"}"}`, "y"},
		{log, "log = 'oops'", `{"log":"oops"} {"log":"\"oops\""} {"log":"[\"oops\"]"}`, "yyy"},
		{log, "log.inner.n = 1", `{"log":"{\"inner\":\"{\\\"n\\\":1}\"}"} {"log":{"inner":"{\"n\":1}"}}`, "yy"},
		{log, "items[].meta.n = 1 AND items[1].meta.n = 1", `{"items":[{},{"meta":"{\"n\":1}"}]}`, "y"},
		{"", "log.level = 'error'", `{"log":"{\"level\":\"error\"}"}`, "n"},
		{"fields: {at: {unit: s}}", "at > '2026-01-01' AND at[0] < '2026-01-01'", `{"at":[1700000000,1767348000]}`, "y"},
		{"fields: {'a[].at': {unit: s}}", "a[].at > '2026-01-01' AND a[0].at > '2026-01-01'", `{"a":[{"at":1767348000}]}`, "y"},
		{"time: {field: 't[0]'}", "{window: {entity_field: 'u[0].id', duration_seconds: 9, op: gt, value: 0}}",
			`{"t":["2026-01-01"],"u":[{"id":1}]} {"t":["2026-01-01"],"u":[{"id":2},{"id":1}]} {"t":["2026-01-01"],"u":[{"id":1}]}`, "nny"},
	} {
		if got := answersTo(t, c.head, c.condition, json.Format{}, strings.Fields(c.records)...); got != c.want {
			t.Errorf("%s: got %s, want %s", c.condition, got, c.want)
		}
	}
}

func TestNoRoomToTestElementsCostsOnlyTheRecordsWithArrays(t *testing.T) {
	budget := host.NewBudget(1 << 30)
	rules, err := host.Load("r.yaml", host.Options{Resolver: lintedText(`rules: [{id: r, conditions: {sql: "a > 5"}}]`), Limits: host.Limits{Memory: budget}})
	if err != nil {
		t.Fatal(err)
	}
	defer rules.Close()
	decoder, err := json.Format{}.NewDecoder(codecs.Request{Views: rules.Views()})
	if err != nil {
		t.Fatal(err)
	}
	batch, err := decoder.Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{[]byte(`{"a":6} {"a":[6]} {"a":1}`)}})
	if err != nil {
		t.Fatal(err)
	}
	shard := rules.NewShard()
	defer shard.Close()
	room := budget.Room()
	budget.Add(room)
	result, err := shard.Evaluate(t.Context(), batch.Columns)
	if err != nil {
		t.Fatal(err)
	}
	if rejected := result.Rejected(); len(rejected) != 1 || rejected[0].Row != 1 || !result.Decision(0).Matched {
		t.Errorf("with no room, the rejections are %+v", rejected)
	}
	budget.Add(-room)
	result, err = shard.Evaluate(t.Context(), batch.Columns)
	if err != nil || !result.Decision(1).Matched {
		t.Errorf("with room, the array does not match: %v", err)
	}
}

func TestAnyElementWhereOneValueIsNeeded(t *testing.T) {
	for source, want := range map[string]string{
		`rules: [{id: r, conditions: {window: {entity_field: "a[].b", duration_seconds: 9, op: gt, value: 0}}}]`:                   "one value is needed",
		"time: {field: 'a[].b'}\nrules: [{id: r, conditions: {window: {entity_field: c, duration_seconds: 9, op: gt, value: 0}}}]": "one value is needed",
		`rules: [{id: r, conditions: {sql: "a[].price * a[].count > 5"}}]`:                                                         "array_any",
		`rules: [{id: r, conditions: {sql: "all_match(a[].b, x -> x > 1)"}}]`:                                                      "one value is needed",
		`rules: [{id: r, conditions: {sql: "a[-1] > 5"}}]`:                                                                         "an index from 0",
		`rules: [{id: r, conditions: {sql: "a` + strings.Repeat("[0]", 17) + ` = 5"}}]`:                                            "at most 16",
	} {
		if _, err := host.Load("r.yaml", host.Options{Resolver: lintedText(source)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}
