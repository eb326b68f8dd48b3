package syntax

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/budget"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// MaxFileSize is the size of the largest rule file, in bytes.
const MaxFileSize = 32 << 20

const (
	maxDepth    = 128
	maxRules    = 100_000
	maxProblems = 1000
)

// Problem is one thing that is wrong with a rule file.
type Problem struct {
	Pos
	// Rule is the id of the rule that holds the problem, or "".
	Rule    string
	Message string
	// Suggestion is the nearest valid word, or "".
	Suggestion string
}

// parser reports a problem and carries on with a harmless stand-in, so that one
// pass finds every problem and the tree never holds a nil.
type parser struct {
	account  *budget.Account
	source   sources
	file     *File
	problems []Problem
	reported map[Problem]bool

	includes Includes
	// seen has the identity of each file that has been read.
	seen map[string]bool
	// documents has the top map of each file, in the order of File.Paths.
	documents []mapping
	// yamlBytes is what the documents are charged.
	yamlBytes int

	hints      map[string]HintType
	hintPlaces map[string]Pos
	// A faulty declaration is nil here, so that its uses are not blamed too.
	lookups  map[string]*Lookup
	plugins  map[string]*Plugin
	patterns map[string]*regexp.Regexp

	values map[string]*Value
	// defining are the values whose definitions are being read, each used by the one before.
	defining []*Value
	// expanded adds up what [parser.expand] has counted.
	expanded int

	ruleID string
	place
}

// place is where the parser is within one rule or value.
type place struct {
	depth int // of conditions and expressions
	scope int // the number of enclosing quantifiers
	// size counts the parts so far, with those that are shared written out. uses are the values named so far.
	size int
	uses []*Value
	// arrays has the full name of what each enclosing quantifier, in YAML or SQL, runs over.
	arrays []string
	// inWindow is set within the where of a window.
	inWindow bool
}

// Parse reads the rule file at path with all that it includes, and lists their problems in file
// order. The account, which may be nil, pays for that and may stop it. The File is nil only when a
// file cannot be read, or is not YAML within the limits. Beside problems it holds what was valid,
// with false for each faulty condition, and must not be evaluated.
func Parse(path string, src []byte, includes Includes, account *budget.Account) (*File, []Problem) {
	p := &parser{
		account:    account,
		includes:   includes,
		seen:       map[string]bool{},
		source:     sources{},
		file:       &File{Name: "ruleset", Version: "1.0.0", Zone: time.UTC, Medium: 40, High: 80, timeHints: map[string]timestamp.Hint{}},
		reported:   map[Problem]bool{},
		hints:      map[string]HintType{},
		hintPlaces: map[string]Pos{},
		lookups:    map[string]*Lookup{},
		plugins:    map[string]*Plugin{},
		patterns:   map[string]*regexp.Regexp{},
	}
	defer func() { account.Refund(p.yamlBytes) }()
	if p.readFiles(path, src, 0) {
		p.sections()
	} else {
		p.file = nil
	}
	slices.SortStableFunc(p.problems, func(a, b Problem) int { return comparePlaces(a.Pos, b.Pos) })
	if p.full() {
		last := p.problems[maxProblems-1].Pos
		p.problems = append(p.problems, Problem{Pos: last, Message: fmt.Sprintf("only the first %d problems are listed", maxProblems)})
	}
	return p.file, p.problems
}

func (p *parser) full() bool { return len(p.problems) >= maxProblems }

func (p *parser) report(at Pos, message, suggestion string) {
	p.record(&p.problems, at, message, suggestion)
}

// record adds a problem to a list, once, unless that is full.
func (p *parser) record(list *[]Problem, at Pos, message, suggestion string) {
	problem := Problem{at, p.ruleID, message, suggestion}
	if len(*list) < maxProblems && !p.reported[problem] {
		p.reported[problem] = true
		*list = append(*list, problem)
	}
}

func (p *parser) errorf(at Pos, format string, args ...any) {
	p.report(at, fmt.Sprintf(format, args...), "")
}

// invalid reports a problem and returns the stand-in for a condition.
func (p *parser) invalid(at Pos, format string, args ...any) Cond {
	p.errorf(at, format, args...)
	return &Const{Pos: at}
}

// unknown reports a word that is not among the valid ones.
func (p *parser) unknown(at Pos, what, word string, valid []string) {
	if p.full() {
		return
	}
	const mostListed = 16
	message, nearest := "unknown "+what+" "+quote(word), human.Nearest(word, valid)
	if nearest == "" && len(valid) > 0 && len(valid) <= mostListed {
		message += "; expected " + alternatives(valid)
	}
	p.report(at, message, nearest)
}

// descend enters a level of nesting, which the caller leaves with ascend, unless
// that is too deep.
func (p *parser) descend(at Pos) bool {
	p.account.Charge(valueBytes, "the conditions")
	if p.depth > maxDepth {
		p.errorf(at, "nested more than %d levels deep", maxDepth)
		return false
	}
	p.depth++
	p.size++
	return true
}

func (p *parser) ascend() { p.depth-- }

// quote makes a user's text short and safe to print.
func quote(s string) string { return human.Quote(s) }

// printable is quote for a text that needs no quotation marks.
func printable(s string) string {
	q := strconv.Quote(s)
	return q[1 : len(q)-1]
}

func alternatives(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return printable(words[0])
	}
	return printable(strings.Join(words[:last], ", ") + " or " + words[last])
}
