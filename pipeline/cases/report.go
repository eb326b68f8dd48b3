package cases

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/internal/words"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// Report holds the results of a run.
type Report struct {
	Suites   []Suite
	coverage bool
}

// Suite holds the results of one rule file.
type Suite struct {
	File  string
	Cases []Result
	// Err is why not all of its cases could be run.
	Err      error
	Coverage Coverage
}

// Result is that of one case.
type Result struct {
	Name, File string
	// Line is that of the case or, when Event is set, of the step that failed.
	Line int
	// Event counts from 1, and is set when an event of a sequence failed.
	Event int
	// Wrong has a line for each expectation that failed, and Detail the conditions behind them.
	Wrong  []string
	Detail string
	// Notes tell where the windows did not run as the case may assume. They fail nothing.
	Notes []Note
}

// Note is a remark on the step at a line.
type Note struct {
	Line int
	Text string
}

// Failed counts the cases that failed.
func (r *Report) Failed() (n int) {
	for _, suite := range r.Suites {
		n += suite.failed()
	}
	return n
}

func (s *Suite) failed() (n int) {
	for _, c := range s.Cases {
		n += min(len(c.Wrong), 1)
	}
	return n
}

func line(format string, args ...any) string {
	return output.Printable(fmt.Sprintf(format, args...)) + "\n"
}

// String gives each note and failure, and a line for each rule file, as text that is safe for a terminal.
func (r *Report) String() string {
	var b strings.Builder
	for _, suite := range r.Suites {
		for _, c := range suite.Cases {
			for _, note := range c.Notes {
				b.WriteString(line("note  %s:%d: %s: %s", c.File, note.Line, c.Name, note.Text))
			}
			if c.Wrong != nil {
				b.WriteString("FAIL  " + c.failure() + "\n")
			}
		}
		switch all, failed := words.Plural(int64(len(suite.Cases)), "case"), suite.failed(); {
		case suite.Err != nil:
			b.WriteString(line("ERROR %s: could not be tested", suite.File))
			continue
		case failed > 0:
			b.WriteString(line("FAIL  %s: %d of %s failed", suite.File, failed, all))
		default:
			b.WriteString(line("ok    %s: %s passed", suite.File, all))
		}
		if r.coverage {
			suite.writeCoverage(&b)
		}
	}
	return b.String()
}

func (c *Result) failure() string {
	text := line("%s:%d: %s", c.File, c.Line, c.Name)
	if c.Event > 0 {
		text = line("%s:%d: %s: event %d", c.File, c.Line, c.Name, c.Event)
	}
	for _, wrong := range c.Wrong {
		text += line("      %s", wrong)
	}
	for detail := range strings.Lines(c.Detail) {
		text += "      " + detail
	}
	return text
}

func (s *Suite) writeCoverage(b *strings.Builder) {
	c := s.Coverage
	b.WriteString(line("      seen both true and false: %d of %d rules, %d of %d branches", c.CoveredRules, c.Rules, c.CoveredBranches, c.Branches))
	for _, gap := range c.Gaps {
		what, never := gap.Condition, [...]string{"never true or false", "never true", "never false"}
		if what == "" {
			never = [...]string{"never ran", "never matched", "always matched"}
		} else {
			what += ": "
		}
		lack := never[0]
		if gap.SeenFalse {
			lack = never[1]
		} else if gap.SeenTrue {
			lack = never[2]
		}
		b.WriteString(line("      %s:%d: %s: %s%s", gap.File, gap.Line, gap.Rule, what, lack))
	}
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string      `xml:"name,attr"`
	Class   string      `xml:"classname,attr"`
	File    string      `xml:"file,attr"`
	Line    int         `xml:"line,attr,omitempty"`
	Failure *junitFault `xml:"failure"`
	Error   *junitFault `xml:"error"`
}

type junitFault struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes the report as JUnit XML. A rule file that could not be tested
// appears as a case with an error.
func (r *Report) WriteJUnit(w io.Writer) error {
	var all junitSuites
	for _, suite := range r.Suites {
		s := junitSuite{Name: suite.File}
		for _, c := range suite.Cases {
			entry := junitCase{Name: c.Name, Class: suite.File, File: c.File, Line: c.Line}
			if c.Wrong != nil {
				entry.Failure = &junitFault{strings.Join(c.Wrong, "; "), c.failure()}
			}
			s.Cases = append(s.Cases, entry)
		}
		if suite.Err != nil {
			first, _, _ := strings.Cut(suite.Err.Error(), "\n")
			s.Cases = append(s.Cases, junitCase{Name: "loading", Class: suite.File, File: suite.File, Error: &junitFault{first, suite.Err.Error()}})
			s.Errors = 1
		}
		s.Tests, s.Failures = len(s.Cases), suite.failed()
		all.junitCounts = junitCounts{all.Tests + s.Tests, all.Failures + s.Failures, all.Errors + s.Errors}
		all.Suites = append(all.Suites, s)
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
