package output

import (
	"slices"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// key is one key of a decision in JSON, and one column in the other modes. This file
// declares them all, and no mode names one but row.
type key struct {
	name string
	// title heads its column in a table. A key without one has no such column.
	title string
	// sparse keys are left out of JSON while they have no value.
	sparse bool
	// caveat says that it has a value only if [host.Result.HasCaveats].
	caveat bool
	// anyBytes says that its text need not be UTF-8.
	anyBytes bool
	// shaped says that a typed file gives it the type of its JSON values.
	shaped bool
	// outputs is set for the key that holds them all.
	outputs []host.Output

	// One of these is set. It gives the value for the selection's current decision.
	integer func(*selection) (n int64, known bool)
	number  func(*selection) float64
	boolean func(*selection) bool
	text    func(*selection) string
	list    func(*selection) []string
	json    func(s *selection, dst []byte) ([]byte, error)
}

// TimerKey is true in the decision of a timer. Only rules that have timers give it a column.
const TimerKey = "timer"

var rowKey = key{name: "row", title: "ROW", integer: func(s *selection) (int64, bool) { return s.row, true }}

// verdictKeys follow the row. They depend on the [host.Decision] alone, so their text can be cached.
var verdictKeys = []key{
	{name: "matched", boolean: func(s *selection) bool { return s.decision.Matched }},
	{name: "decision", title: "DECISION", text: func(s *selection) string { return s.labels[s.decision.Label] }},
	{name: "score", title: "SCORE", number: func(s *selection) float64 { return s.decision.Score }},
	{name: "risk_band", title: "BAND", text: func(s *selection) string { return s.decision.Band.String() }},
	{name: "winning_rule_id", title: "RULE", text: (*selection).winner},
}

// form says how far the objects of a decision are taken apart.
type form uint8

const (
	// nested has one object for the outputs, and one for the kept fields.
	nested form = iota
	// columns has a key for each kept field, and cells for each output too.
	columns
	cells
)

// layout says which keys the decisions have.
type layout struct {
	Options
	outputs []host.Output
	timers  bool
	offsets bool
	form    form
}

// details lists the keys that follow the verdict. Those of the event come last.
func (l layout) details() (keys []key) {
	if l.timers {
		keys = append(keys, key{name: TimerKey, title: "TIMER", sparse: true, boolean: func(s *selection) bool { return s.batch.OfTimers() }})
	}
	if l.offsets {
		keys = append(keys, key{name: "offset", title: "OFFSET", sparse: true, integer: (*selection).offset})
	}
	if l.WithSource {
		keys = append(keys,
			key{name: "source", title: "SOURCE", anyBytes: true, text: func(s *selection) string { return s.location().Origin }},
			key{name: "line", title: "LINE", integer: (*selection).line})
	}
	if l.MatchedRules {
		keys = append(keys,
			key{name: "matched_rules", title: "MATCHED RULES", list: (*selection).matchedIDs},
			key{name: "reason_codes", title: "REASON CODES", list: (*selection).reasonCodes})
	}
	for c := range host.Caveats {
		keys = append(keys, key{name: c.String(), sparse: true, caveat: true, list: func(s *selection) []string { return s.caveat(c) }})
	}
	if l.form == cells {
		for i, output := range l.outputs {
			name := ValuesKey + "." + output.Name
			keys = append(keys, key{name: name, title: name, json: func(s *selection, dst []byte) ([]byte, error) { return s.batch.AppendValue(dst, i, s.index) }})
		}
	} else if len(l.outputs) > 0 {
		keys = append(keys, key{name: ValuesKey, shaped: true, outputs: l.outputs, json: (*selection).appendValues})
	}
	if len(l.Keep) > 0 && l.form == nested {
		return append(keys, key{name: "event", json: (*selection).appendEvent})
	}
	for i, path := range l.Keep {
		kept := key{name: path, title: path, shaped: path != pipeline.KeepAll, json: func(s *selection, dst []byte) ([]byte, error) { return s.appendKept(dst, i) }}
		if path == pipeline.KeepAll {
			kept.name, kept.title = "event", "EVENT"
		}
		for slices.ContainsFunc(withVerdict(keys), func(k key) bool { return k.name == kept.name }) {
			kept.name = "event." + kept.name
		}
		keys = append(keys, kept)
	}
	return keys
}

func withVerdict(details []key) []key { return slices.Concat([]key{rowKey}, verdictKeys, details) }

func (l layout) keys() []key { return withVerdict(l.details()) }
