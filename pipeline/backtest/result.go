package backtest

import (
	"encoding/json"
	"time"
)

// Result is how rules B differ from rules A. Its figures cover the compared
// records, which are those that both sides decided.
type Result struct {
	// Version is that of this layout.
	Version int `json:"version"`
	// Total is Compared plus all of LeftOut.
	Total     int64   `json:"total_records"`
	FireRateA float64 `json:"fire_rate_a"`
	FireRateB float64 `json:"fire_rate_b"`
	// NewPositives are matched by B only, and LostPositives by A only.
	NewPositives  int64 `json:"new_positives"`
	LostPositives int64 `json:"lost_positives"`
	// AgreementRate is the share that both sides match, or neither.
	AgreementRate float64 `json:"agreement_rate"`
	// Accuracy is nil without a label column.
	*Accuracy
	Compared int64   `json:"compared_records"`
	LeftOut  LeftOut `json:"left_out"`
	MatchedA int64   `json:"matched_a"`
	MatchedB int64   `json:"matched_b"`
	// Changed counts the records whose decision differs.
	Changed int64 `json:"changed_decisions"`
	// Timers is nil unless a side has an absent rule.
	Timers *Timers `json:"timers,omitempty"`
	// Labels is nil without a label column.
	Labels *Labels `json:"labels,omitempty"`
	// Weighted is nil without a weight column.
	Weighted *Weighted `json:"weighted,omitempty"`
	// WarmUpUntil is when the warm-up ended, if there was one.
	WarmUpUntil time.Time `json:"warm_up_until,omitzero"`
	A           RuleFile  `json:"rules_a"`
	B           RuleFile  `json:"rules_b"`
	// Inputs are the paths of the events, as they were given.
	Inputs []string `json:"inputs"`
	// Decisions lists those that either side names.
	Decisions []Decision `json:"decisions"`
	// Matrix has a cell for each pair of decisions that some record got.
	Matrix []Cell `json:"matrix"`
	// Rules lists the rules of both sides, the unchanged last, and else by Rule.Changed.
	Rules    []Rule   `json:"rules"`
	Changes  []Change `json:"changes"`
	Warnings []string `json:"warnings"`

	// fields are the paths that samples show.
	fields []string
}

// Accuracy judges what each side catches by the labels. A figure is nil when it is undefined.
type Accuracy struct {
	PrecisionA *float64  `json:"precision_a"`
	RecallA    *float64  `json:"recall_a"`
	PrecisionB *float64  `json:"precision_b"`
	RecallB    *float64  `json:"recall_b"`
	ConfusionA Confusion `json:"confusion_a"`
	ConfusionB Confusion `json:"confusion_b"`
}

// Confusion counts the labelled records by whether a side caught them: matched, and did not approve.
type Confusion struct {
	TruePositives  int64 `json:"true_positives"`
	FalsePositives int64 `json:"false_positives"`
	FalseNegatives int64 `json:"false_negatives"`
	TrueNegatives  int64 `json:"true_negatives"`
}

// LeftOut counts the records that were not compared, each under its first cause.
type LeftOut struct {
	Unreadable     int64 `json:"unreadable"`
	RejectedByBoth int64 `json:"rejected_by_both"`
	RejectedByA    int64 `json:"rejected_by_a"`
	RejectedByB    int64 `json:"rejected_by_b"`
	Duplicates     int64 `json:"duplicates"`
	WarmUp         int64 `json:"warm_up,omitempty"`
}

// Labels counts the compared records by label.
type Labels struct {
	Column     string `json:"column"`
	Positive   int64  `json:"positive"`
	Negative   int64  `json:"negative"`
	Unlabelled int64  `json:"unlabelled"`
	// Assumed counts those of Negative that have no label.
	Assumed int64 `json:"assumed_negative,omitempty"`
	// Join is nil unless the labels came from files of their own.
	Join *Join `json:"join,omitempty"`
}

// Join describes the files of labels.
type Join struct {
	Paths []string `json:"paths"`
	Key   string   `json:"key"`
	// Keys counts the distinct ones, and Unmatched those of them that no event has.
	Keys      int64 `json:"keys"`
	Unmatched int64 `json:"unmatched_keys"`
	// Repeated counts the records whose key came before, and Revised those of them with another label.
	Repeated int64 `json:"repeated"`
	Revised  int64 `json:"revised"`
	// Incomplete counts the records that lack a key or a label.
	Incomplete int64 `json:"incomplete"`
}

// Weighted has the figures by amount. A share is nil when it is undefined.
type Weighted struct {
	Column string `json:"column"`
	// Missing counts the compared records that have no amount, and so weigh nothing.
	Missing int64 `json:"missing"`
	// All are the compared records, and Changed those whose decision differs.
	All        Count    `json:"all"`
	Changed    Count    `json:"changed_decisions"`
	CaughtA    Count    `json:"caught_a"`
	CaughtB    Count    `json:"caught_b"`
	PrecisionA *float64 `json:"precision_a"`
	RecallA    *float64 `json:"recall_a"`
	PrecisionB *float64 `json:"precision_b"`
	RecallB    *float64 `json:"recall_b"`
}

// RuleFile describes a side.
type RuleFile struct {
	Path    string `json:"path"`
	Name    string `json:"name"`
	Version string `json:"version"`
	// Hash is that of [host.Ruleset.Hash].
	Hash  string `json:"hash"`
	Rules int    `json:"rules"`
	// Now is "event", or the time that the clock was pinned to.
	Now string `json:"now"`
}

// Count is a number of records, and how many of them have each label.
type Count struct {
	Records  int64 `json:"records"`
	Positive int64 `json:"positive,omitempty"`
	Negative int64 `json:"negative,omitempty"`
	// These are the same records' sums of the weight column.
	Amount         float64 `json:"amount,omitempty"`
	PositiveAmount float64 `json:"positive_amount,omitempty"`
	NegativeAmount float64 `json:"negative_amount,omitempty"`
	// sums are what those three are rounded from, indexed by label. That of no label stands for all records.
	sums [3]exactSum
}

// Decision counts the records that got one decision.
type Decision struct {
	Decision string `json:"decision"`
	A        Count  `json:"a"`
	B        Count  `json:"b"`
}

// Cell counts the records that got one decision from A and one from B.
type Cell struct {
	From string `json:"from"`
	To   string `json:"to"`
	Count
}

// The values of Rule.Status.
const (
	Added     = "added"
	Removed   = "removed"
	Changed   = "changed"
	Unchanged = "unchanged"
)

// Rule compares the rules of one id.
type Rule struct {
	ID string `json:"id"`
	// Status is Changed when the rule is written differently, uses a value or lookup that differs, or matches other records.
	Status string `json:"status"`
	// A and B are nil for a side that lacks the rule.
	A *RuleSide `json:"a"`
	B *RuleSide `json:"b"`
	// Gained counts the records that it matches in B only, and Lost in A only.
	Gained int64 `json:"gained"`
	Lost   int64 `json:"lost"`
	// Changed counts the records whose decision differs and that it wins on either side.
	Changed int64 `json:"changed_decisions"`
}

// RuleSide is what a rule does on one side.
type RuleSide struct {
	Decision string `json:"decision"`
	Shadow   bool   `json:"shadow,omitempty"`
	Matches  int64  `json:"matches"`
	Wins     int64  `json:"wins"`
	Timers   int64  `json:"timers,omitempty"`
	// Precision is nil when it matches no labelled record.
	Precision *float64 `json:"precision"`
}

// kinds are the values of Change.Kind. A record has the first that applies.
var kinds = [...]string{"decision", "new_positive", "lost_positive", "winner", "score"}

// Change is one kind of difference, between one pair of decisions.
type Change struct {
	// Kind is decision or, where that stays the same, the first that applies of
	// new_positive, lost_positive, winner and score, which covers the band too.
	Kind string `json:"kind"`
	Cell
	// Samples are the first of its records, in input order.
	Samples []Sample `json:"samples"`
}

// Sample is a record that the sides differ on.
type Sample struct {
	Row    int64  `json:"row"`
	Source string `json:"source"`
	// Line is 0 for a format without lines.
	Line int64   `json:"line,omitempty"`
	A    Outcome `json:"a"`
	B    Outcome `json:"b"`
	// Positive is nil for a record without a label.
	Positive *bool `json:"positive,omitempty"`
	// Fields has the kept values by path; the whole record is under "*".
	Fields map[string]json.RawMessage `json:"fields"`
}

// Outcome is one side's answer on a record.
type Outcome struct {
	Decision string `json:"decision"`
	// Rule is the winner, if there is one.
	Rule  string  `json:"rule,omitempty"`
	Score float64 `json:"score"`
	Band  string  `json:"band"`
	// Values has the outputs, but for objects and those too long for a sample.
	Values map[string]json.RawMessage `json:"values,omitempty"`
	// These are the decision's lists; see [host.Caveat].
	FailedRules      []string `json:"failed_rules,omitempty"`
	LateRules        []string `json:"late_rules,omitempty"`
	MismatchedFields []string `json:"mismatched_fields,omitempty"`
}

func (c *Count) add(d Count) {
	c.Records += d.Records
	c.Positive += d.Positive
	c.Negative += d.Negative
	if d.Amount != 0 {
		c.Amount = c.sums[unlabelled].add(d.sums[unlabelled])
		c.PositiveAmount = c.sums[positive].add(d.sums[positive])
		c.NegativeAmount = c.sums[negative].add(d.sums[negative])
	}
}

func (c Count) precision() *float64 { return ratio(c.Positive, c.Positive+c.Negative) }

// ratio is nil when it is undefined.
func ratio(part, whole int64) *float64 {
	if whole == 0 {
		return nil
	}
	return new(share(part, whole))
}

// share is 0 when it is undefined.
func share(part, whole int64) float64 { return float64(part) / float64(max(whole, 1)) }
