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

	// One of these is set. It gives the value for the selection's current decision.
	integer func(*selection) (n int64, known bool)
	number  func(*selection) float64
	boolean func(*selection) bool
	text    func(*selection) string
	list    func(*selection) []string
	json    func(s *selection, dst []byte) ([]byte, error)
}

var rowKey = key{name: "row", title: "ROW", integer: func(s *selection) (int64, bool) { return s.row, true }}

// verdictKeys follow the row. They depend on the [host.Decision] alone, so their text can be cached.
var verdictKeys = []key{
	{name: "matched", boolean: func(s *selection) bool { return s.decision.Matched }},
	{name: "decision", title: "DECISION", text: func(s *selection) string { return s.labels[s.decision.Label] }},
	{name: "score", title: "SCORE", number: func(s *selection) float64 { return s.decision.Score }},
	{name: "risk_band", title: "BAND", text: func(s *selection) string { return s.decision.Band.String() }},
	{name: "winning_rule_id", title: "RULE", text: (*selection).winner},
}

// layout says which keys the decisions have.
type layout struct {
	Options
	offsets bool
	// flat gives each kept field a key of its own, in place of one object for all.
	flat bool
}

// details lists the keys that follow the verdict. Those of the event come last.
func (l layout) details() (keys []key) {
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
	if len(l.Keep) > 0 && !l.flat {
		return append(keys, key{name: "event", json: (*selection).appendEvent})
	}
	for i, path := range l.Keep {
		kept := key{name: path, title: path, json: func(s *selection, dst []byte) ([]byte, error) { return s.appendKept(dst, i) }}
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
