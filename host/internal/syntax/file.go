// Package syntax parses rule files into a typed tree that keeps file positions.
// YAML conditions and SQL conditions give the same tree. It opens no file itself.
package syntax

import (
	"time"

	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// File is a parsed rule file, merged with those that it includes.
type File struct {
	Name, Version string
	// Paths are the rule files. Each follows those that it includes, so the root is last.
	// That is the "file order" of the lists below.
	Paths []string
	// Hints are the entries of fields, in file order.
	Hints []Hint
	// TimeField is the path of the event time, or "".
	TimeField string
	// History is kept for a record that is up to Lateness seconds behind the stream,
	// and up to Disorder seconds behind its entity. Disorder is nil for the default.
	Lateness int64
	Disorder *int64
	// Zone is the zone of calendar tests. It is never nil.
	Zone    *time.Location
	Lookups []*Lookup
	Plugins []*Plugin
	// Values are all that the file defines, whether or not anything uses them.
	Values  []*Value
	Outputs []Output
	// Default and Precedence hold normalised labels. Precedence, lowest first,
	// always includes Default.
	Default    string
	Precedence []string
	// DefaultRank compares with [Rule.Rank].
	DefaultRank int
	// Medium and High are the scores at which those bands start.
	Medium, High float64
	// Thresholds are those of by_score, the mildest action first.
	Thresholds []*Threshold
	// Rules are the enabled rules, in file order.
	Rules []*Rule
	// JSONFields are the names of the fields that are hinted as text that holds JSON.
	JSONFields map[string]bool
	// Doubts are the first hundred things that are valid, but probably not meant.
	Doubts []Problem

	// values has Values by name, and used those that an enabled rule or an output names.
	values map[string]*Value
	used   []*Value

	timeHints map[string]timestamp.Hint
	// zoned says that Zone is not UTC.
	zoned bool
}

// HintType is what a hint says about how to read a field.
type HintType uint8

// The hinted types.
const (
	HintNone HintType = iota
	HintNumber
	HintFloat32
	HintTime
	HintBool
	HintText
	// hintJSON says nothing of how the field itself is read, so it goes to File.JSONFields alone.
	hintJSON
)

// Hint describes one field.
type Hint struct {
	Pos
	Path string
	Type HintType
	// Required is nullable: false.
	Required bool
}

// OnError says what a failed plugin call does to a rule that depends on it.
// Where several failures meet in a rule, the greatest of these holds.
type OnError uint8

// The answers to a failure.
const (
	NoMatch OnError = iota
	Match
	DeadLetter
	Fail
)

// Plugin declares a WebAssembly module. Pos is that of Path.
type Plugin struct {
	Pos
	Name, Path string
	// SHA256 is 64 lower-case hex digits, or "".
	SHA256 string
	// Config is JSON, or nil.
	Config  []byte
	OnError OnError
	// Memory (bytes), FuelPerRow and FuelPerByte come from limits. Zero means the default.
	Memory, FuelPerRow, FuelPerByte int64
}

// Action is what a rule asks for, mildest first.
type Action uint8

// The actions.
const (
	Approve Action = iota
	Score
	Flag
	Review
	Block
)

// Label returns the action's name as a decision.
func (a Action) Label() string {
	return [...]string{"APPROVE", "SCORE", "FLAG", "REVIEW", "BLOCK"}[a]
}

// Severity orders rules of one rank, from 0 for LOW to 3 for CRITICAL.
type Severity uint8

// Rule is one rule, with every default filled in.
type Rule struct {
	Pos
	ID, Name, Description string
	Tags                  []string
	Label, ReasonCode     string
	Action                Action
	Severity              Severity
	Priority              int64
	// Weight is what a match adds to the score, given or derived from severity.
	Weight float64
	// ScoreCap applies when it is above 0.
	ScoreCap  float64
	Shadow    bool
	Condition Cond
	// Suppress, if set, is a pattern whose one step is Condition.
	Suppress *Window
	// Rank is the place of Label in the file's precedence. Ranks are only ever compared.
	Rank int
}
