package cases

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/yamlfile"
)

const maxRepeat = 100_000

var (
	caseKeys = []string{"name", "description", "now", "event", "events", "expect"}
	stepKeys = []string{"event", "at", "repeat", "wait", "expect"}
)

// testCase is a sequence of events that starts with empty windows.
type testCase struct {
	name, file string
	line       int
	// now is zero when the case does not pin the clock.
	now   time.Time
	steps []step
}

type step struct {
	line  int
	event []byte
	// The event arrives at at, or when that is zero, later after the one before.
	at     time.Time
	later  time.Duration
	repeat int
	checks []check
	// wait, in a step that has no event, is how long nothing arrives.
	wait time.Duration
}

type parser struct {
	yamlfile.Reader
	vocabulary
	// lines has the line of each case, by name.
	lines map[string]int
}

// parse returns the cases of a rule file or, with alone, of a file that holds nothing else.
func parse(file string, src []byte, alone bool, known vocabulary) (cases []testCase, _ error) {
	p := &parser{yamlfile.Reader{File: file}, known, map[string]int{}}
	var keys []string
	if alone {
		keys = []string{"tests", "fixtures"}
	}
	if tests := p.Fields(p.Document(src), "the file", keys...)["tests"]; tests != nil && !yamlfile.IsNull(tests) {
		for i, n := range p.List(tests, "tests") {
			cases = append(cases, p.testCase(n, i))
		}
	}
	if len(p.Problems) > 0 {
		return nil, p.Err()
	}
	return cases, nil
}

func (p *parser) testCase(n *yaml.Node, index int) testCase {
	before := len(p.Problems)
	m := p.Fields(n, "a case", caseKeys...)
	wellFormed := len(p.Problems) == before
	c := testCase{name: fmt.Sprintf("case %d", index+1), file: p.File, line: n.Line, now: p.time(m["now"], "now", "")}
	if name, ok := p.Text(m["name"], "name"); ok {
		c.name = name
	}
	if line, taken := p.lines[c.name]; taken {
		p.Errorf(n.Line, "the case on line %d is also named %q", line, c.name)
	}
	p.lines[c.name] = n.Line
	p.Text(m["description"], "description")

	if m["event"] != nil {
		c.steps = []step{{line: n.Line, event: p.event(m["event"]), repeat: 1}}
	}
	for _, item := range p.List(m["events"], "events") {
		c.steps = append(c.steps, p.step(item))
	}
	checks, expects := p.expect(m["expect"]), m["expect"] != nil
	for _, s := range c.steps {
		expects = expects || s.checks != nil
	}
	switch last := len(c.steps) - 1; {
	case !wellFormed:
	case m["event"] != nil && m["events"] != nil:
		p.Errorf(n.Line, "give event or events, not both")
	case len(p.Problems) > before:
	case last < 0:
		p.Errorf(n.Line, "the case needs an event, or a list of events")
	case !expects:
		p.Errorf(n.Line, "the case has no expect, so it could never fail")
	case checks != nil && c.steps[last].checks != nil:
		p.Errorf(m["expect"].Line, "this expect is for the last event, which has its own")
	case checks != nil:
		p.fitsStep(m["expect"], c.steps[last], checks)
		c.steps[last].checks = checks
	}
	return c
}

func (p *parser) step(n *yaml.Node) step {
	before := len(p.Problems)
	m := p.Fields(n, "each of events", stepKeys...)
	if m["wait"] != nil {
		return p.waitStep(n, m)
	}
	if m["event"] == nil {
		p.Problems = p.Problems[:before]
		p.Errorf(n.Line, "each of events needs the key event, as in: - event: {amount: 5}")
		return step{}
	}
	s := step{line: n.Line, event: p.event(m["event"]), repeat: 1, checks: p.expect(m["expect"])}
	const spans = ", or a span after the event before, such as +30s or +1h5m"
	if at := m["at"]; at == nil || !strings.HasPrefix(at.Value, "+") {
		s.at = p.time(at, "at", spans)
	} else if later, err := time.ParseDuration(at.Value); err != nil {
		p.Errorf(at.Line, "at is %q; it takes a time%s", at.Value, spans)
	} else {
		s.later = later
	}
	if text, ok := p.Text(m["repeat"], "repeat"); ok {
		s.repeat, _ = strconv.Atoi(text)
		if s.repeat < 1 || s.repeat > maxRepeat {
			p.Errorf(m["repeat"].Line, "repeat is %q; it takes a whole number from 1 to %d", text, maxRepeat)
		}
	}
	return s
}

func (p *parser) event(n *yaml.Node) []byte {
	if n.Kind != yaml.MappingNode {
		p.Errorf(n.Line, "event must be a map of fields")
	}
	return p.appendJSON(nil, n, 0)
}

func (p *parser) time(n *yaml.Node, what, otherwise string) time.Time {
	text, given := p.Text(n, what)
	at, err := host.ParseTime(text)
	if given && err != nil {
		p.Errorf(n.Line, "%s takes a time%s: %v", what, otherwise, err)
	}
	return at
}
