package host

import "time"

// Explanation says how one row was decided. It marshals to JSON, and shares no
// memory with the batch.
type Explanation struct {
	// Rejected is set when the row got no decision, and Verdict otherwise.
	Rejected *Refusal `json:"rejected,omitempty"`
	*Verdict
	// Mismatches lists the fields whose values could not be read.
	Mismatches []Mismatch `json:"mismatches,omitempty"`
	// WindowNotes are the kinds of [WindowNote] that the row has.
	WindowNotes []string `json:"window_notes,omitempty"`
	// Values has the named values that the rules or the outputs use, in file order.
	Values []NamedValue `json:"values,omitempty"`
	// Rules has those that matched first, and is otherwise in file order. It is
	// empty for a row that was rejected before any rule ran.
	Rules []RuleExplanation `json:"rules"`
}

// Refusal is why a row got no decision; see [Rejection].
type Refusal struct {
	Code   string `json:"code"`
	Field  string `json:"field,omitempty"`
	Reason string `json:"reason"`
}

// Verdict is a decision with its reasons.
type Verdict struct {
	Decision string `json:"decision"`
	Matched  bool   `json:"matched"`
	// MatchedRules are in file order, without shadow rules.
	MatchedRules []string `json:"matched_rules"`
	// Winner is a rule's id, or empty when the default stands.
	Winner string `json:"winning_rule_id"`
	// Why says in words why that rule won, or the default stood.
	Why   string  `json:"why"`
	Score float64 `json:"score"`
	// ScoreSteps runs parallel to MatchedRules.
	ScoreSteps []ScoreStep `json:"score_steps"`
	Band       string      `json:"risk_band"`
	WhyBand    string      `json:"why_band"`
	// These are the decision's lists; see [Caveat].
	FailedRules      []string `json:"failed_rules,omitempty"`
	LateRules        []string `json:"late_rules,omitempty"`
	MismatchedFields []string `json:"mismatched_fields,omitempty"`
}

// ScoreStep is what one rule did to the score.
type ScoreStep struct {
	Rule   string  `json:"rule"`
	Weight float64 `json:"weight"`
	// Total is the score so far. Capped says that the rule's score_cap held it down.
	Total  float64 `json:"total"`
	Capped bool    `json:"capped,omitempty"`
}

// Mismatch is a field that did not hold what the rules need.
type Mismatch struct {
	Field  string `json:"field"`
	Reason string `json:"reason"`
}

// RuleExplanation is what one rule made of the row.
type RuleExplanation struct {
	ID string `json:"id"`
	// File is set for a rule that is in an included file.
	File    string `json:"file,omitempty"`
	Line    int    `json:"line"`
	Label   string `json:"label"`
	Shadow  bool   `json:"shadow,omitempty"`
	Matched bool   `json:"matched"`
	// Settled says that a call failed, and its on_error decided Matched.
	Settled bool `json:"settled,omitempty"`
	// Lost says in words why a rule that matched did not win.
	Lost      string    `json:"lost,omitempty"`
	Condition Condition `json:"condition"`
	// SuppressedBy is the rule's other match, because of which this one is none.
	SuppressedBy *Record `json:"suppressed_by,omitempty"`
}

// Truth is the result of a condition.
type Truth string

// The results. Failed stands where the answer depends on a call that failed.
const (
	True    Truth = "true"
	False   Truth = "false"
	Unknown Truth = "unknown"
	Failed  Truth = "failed"
)

// Condition is a part of a rule, with its result.
type Condition struct {
	// Text is a test such as amount > 2000; or and, or, not; or array_any or
	// array_all with the array's name.
	Text   string `json:"text"`
	Line   int    `json:"line"`
	Result Truth  `json:"result"`
	// Failure is why a test failed.
	Failure string  `json:"failure,omitempty"`
	Values  []Value `json:"values,omitempty"`
	// Terms are those of and, or and not. Under array_any and array_all there is
	// one for each of the first 100 elements, and one for a later element that
	// settles the result.
	Terms []Condition `json:"terms,omitempty"`
	// Element is the place in its array, from 0, of the element that was tested.
	Element *int `json:"element,omitempty"`
	// Steps are those of a sequence, or the after and the expect of an absent.
	Steps []PatternStep `json:"steps,omitempty"`
}

// PatternStep is a step of a pattern, with the records that met it.
type PatternStep struct {
	// Text is such as "step 1: type = fail, 5 times" or "after: type = payment".
	Text string `json:"text"`
	Line int    `json:"line"`
	// Met says that this record meets the step.
	Met bool `json:"met"`
	// Records are in order of time, and at most the last 100. A sequence is searched from its last step
	// back, so one that is false has records only as far as the step that lacks some. Under after they opened
	// the waits that this record closes, and under expect is the one that has already closed its own.
	Records []Record `json:"records,omitempty"`
}

// Record names a record of the stream.
type Record struct {
	Time time.Time `json:"time"`
	// Number is its entry of [Step.Records], if that was set.
	Number *int64 `json:"row,omitempty"`
}

// Value is a field or a computed value that a test read.
type Value struct {
	Name string `json:"name"`
	// Type is number, text, boolean, time, array, object, bytes or null; or unknown,
	// for a value that could not be computed.
	Type string `json:"type"`
	// Value is spelled as text, so that every integer survives JSON. Long texts
	// and arrays are cut short.
	Value string `json:"value"`
	// Problem is a mismatch, or the failure of a call.
	Problem string `json:"problem,omitempty"`
	// Origin is the file and line of a table's cell, or says that no row was found.
	Origin string `json:"origin,omitempty"`
}

// NamedValue is an entry of the rule file's values, and where it came from.
type NamedValue struct {
	Value
	// File is set for a value that is in an included file.
	File string `json:"file,omitempty"`
	Line int    `json:"line"`
	// Definition is in the words of [Condition.Text], and From has what it read.
	Definition string  `json:"definition"`
	From       []Value `json:"from,omitempty"`
	// Output says that decisions list the value.
	Output bool `json:"output,omitempty"`
}
